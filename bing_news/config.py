"""The TOML configuration file. Its keys are defaults for the flags of the same name."""

from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec

from bing_news.articles.topics import Topic
from bing_news.ingestion.sources import Input, is_url
from bing_news.text import remove_accents
from etl_common.config_file import convert_settings, read_config_file
from etl_common.errors import UsageError

type _Positive = Annotated[float, msgspec.Meta(gt=0, le=1e6)]


class _NamedFeed(msgspec.Struct, forbid_unknown_fields=True):
    """A feed with the name under which it is stored and printed."""

    name: Annotated[str, msgspec.Meta(pattern=r"^[^/\n]+$")]
    url: str


class Config(msgspec.Struct, forbid_unknown_fields=True):
    """The content of the file. None leaves a flag's default, or the directory's setting."""

    output: str | None = None
    feeds: list[str | _NamedFeed] = []
    queries: list[str] | None = None
    search_feed: str | None = None
    endpoint: str | None = None
    max_articles: Annotated[int, msgspec.Meta(ge=1)] | None = None
    timeout: _Positive | None = None
    max_mb: _Positive | None = None
    mode: Literal["merge", "overwrite"] | None = None
    complete_only: bool | None = None
    scorer: str | None = None
    labels: list[str] | None = None
    languages: list[str] | None = None
    engine: str | None = None
    notify_urls: list[str] = []
    topics: dict[str, list[str] | Topic] = {}

    def list_inputs(self, config_directory: Path) -> list[Input]:
        """Return `feeds`, with paths relative to `config_directory`."""
        inputs = [
            Input(feed) if isinstance(feed, str) else Input(feed.url, feed.name)
            for feed in self.feeds
        ]
        return [
            value
            if is_url(value.location) or "://" in value.location or not value.location
            else Input(str(config_directory / Path(value.location).expanduser()))
            for value in inputs
        ]

    def get_topics(self) -> dict[str, Topic]:
        """Return `topics`, with a list of terms converted to a `Topic`."""
        return {
            name: topic if isinstance(topic, Topic) else Topic(topic)
            for name, topic in self.topics.items()
        }

    def build_flag_defaults(self, config_path: Path) -> dict[str, Any]:
        """Return the defaults of the flags. `output` defaults to the file's name without suffix."""
        defaults = msgspec.structs.asdict(self)
        default_output = config_path.stem if config_path.suffix else f"{config_path.name}_output"
        defaults["output"] = config_path.parent / Path(self.output or default_output).expanduser()
        for name in ("labels", "languages"):
            defaults[name] = defaults[name] and ",".join(defaults[name])
        return {name: value for name, value in defaults.items() if value is not None}


def read_config(path: Path) -> Config:
    """Read and validate the file `path`."""
    keys = Config.__struct_fields__
    document = read_config_file(path, keys)
    topics = document.get("topics")
    if misplaced_keys := [key for key in keys if isinstance(topics, dict) and key in topics]:
        raise UsageError(
            f"{path}: {misplaced_keys[0]} is under [topics]; move it above that line, or "
            "capitalize it if it is a topic"
        )
    config = convert_settings(document, Config, path)
    for name, topic in config.get_topics().items():
        if not topic.include or not all(map(_has_visible_text, topic.include + topic.exclude)):
            raise UsageError(f"{path}: topics.{name} needs at least one term, and no blank one")
    return config


def _has_visible_text(term: str) -> bool:
    """Return whether `term` is not empty once it is normalized."""
    return bool(remove_accents(term).strip())
