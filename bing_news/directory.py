"""An output directory: its paths, its remembered settings, and access to its table."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec

from bing_news.articles.location import get_table_version
from bing_news.articles.removals import Removals
from bing_news.articles.topics import Topic
from bing_news.ingestion.raw_store import RawResponseStore
from bing_news.state_files import read_state, write_state
from etl_common.errors import PipelineError
from etl_common.locks import hold_exclusive_lock
from etl_common.spark.paths import create_literal_path
from etl_common.spark.session import is_under_spark_submit, open_spark_session

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

    from bing_news.articles.reader import ArticleReader
    from bing_news.articles.writer import ArticleWriter


class ScorerSettings(msgspec.Struct, frozen=True):
    """The values of `--scorer`, `--labels` and `--languages`."""

    name: str = "e5"
    labels: tuple[str, ...] = ()
    languages: tuple[str, ...] = ()


class CompletedRun(msgspec.Struct):
    """The table after a run in which every step succeeded. A run can skip an unchanged table."""

    release: str
    table_version: int
    model_id: str | None
    has_alerts: bool
    article_count: int
    unscored_count: int


class DirectoryState(msgspec.Struct):
    """The content of `.state/settings.json`. The field names are stored format.

    `needs_reload` and `needs_relabel` are set with a change of settings, and cleared once the
    table reflects it.
    """

    scorer: ScorerSettings | None = None
    complete_only: bool = False
    topics: dict[str, Topic] = {}
    needs_reload: bool = False
    needs_relabel: bool = False
    completed_run: CompletedRun | None = None


class OutputDirectory:
    """The parts of one output directory. The table's libraries and Spark load on first use."""

    def __init__(self, path: Path, engine: str, resources: ExitStack) -> None:
        self.path = path.absolute()
        self._engine, self._resources = engine, resources
        self.dashboard_path = self.path / "dashboard.html"
        self.settings_path = self.path / ".state/settings.json"
        self.health_path = self.path / ".state/health.json"
        self.alerts_path = self.path / ".state/alerts.json"
        self.score_cache_path = self.path / ".state/scores.sqlite"
        self.removals_path = self.path / "raw/removed.json"
        self.raw_store = RawResponseStore(self.path)
        self.state = read_state(self.settings_path, DirectoryState)
        self.removals = read_state(self.removals_path, Removals)

    @property
    def table_version(self) -> int | None:
        """The number of the table's last commit, or None if there is no table."""
        return get_table_version(self.path)

    @cached_property
    def reader(self) -> ArticleReader:
        """The table's reader."""
        from bing_news.articles.reader import ArticleReader

        return ArticleReader(self.path, self._literal_path)

    @cached_property
    def writer(self) -> ArticleWriter:
        """The table's writer."""
        from bing_news.articles.writer import ArticleWriter

        return ArticleWriter(self.path, self._literal_path, lambda: self._spark_session)

    def save_state(self) -> None:
        """Write `state`."""
        write_state(self.settings_path, self.state)

    def save_removals(self) -> None:
        """Write `removals`."""
        write_state(self.removals_path, self.removals)

    def needs_migration(self) -> bool:
        """Return whether the directory has format version 1, even if its `raw/` was deleted."""
        if self.raw_store.format_version == 1:
            return True
        has_unknown_table = self.table_version is not None and self.state.completed_run is None
        return has_unknown_table and self.reader.has_format_1()

    @cached_property
    def _literal_path(self) -> Path:
        """The directory by a path that every engine interprets literally."""
        return self._resources.enter_context(create_literal_path(self.path))

    @cached_property
    def _spark_session(self) -> SparkSession:
        """The engine's session. A cluster's `spark-submit` or Connect server provides Delta."""
        from bing_news.articles.writer import build_delta_settings

        is_local_spark = self._engine == "spark" and not is_under_spark_submit()
        settings = build_delta_settings() if is_local_spark else {}
        return self._resources.enter_context(
            open_spark_session(self._engine, "bing-news", settings)
        )


@contextmanager
def open_directory(
    path: Path, engine: str = "sail", *, create: bool = False, lock: bool = True
) -> Iterator[OutputDirectory]:
    """Open the output directory `path`. Without `lock`, the caller must not change it."""
    if not create and not path.is_dir():
        raise PipelineError(f"{path} does not exist: start with `bing-news run` or `pull`")
    with ExitStack() as resources:
        if lock:
            resources.enter_context(hold_exclusive_lock(path / ".lock"))
        yield OutputDirectory(path, engine, resources)
