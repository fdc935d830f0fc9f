"""Shared options. A value comes from the flag, the environment, `--config` or the default."""

import functools
from collections.abc import Callable
from dataclasses import fields
from pathlib import Path
from typing import Any

import click

from bing_news.config import Config, read_config
from bing_news.directory import ScorerSettings
from bing_news.ingestion.redaction import expand_variables
from bing_news.ingestion.sources import SEARCH_FEED_TERMS, Input, SourceOptions
from bing_news.pipeline import LoadMode, LoadOptions, build_scorer
from bing_news.sentiment.registry import SCORER_CHOICES
from etl_common.config_file import create_config_option
from etl_common.errors import PipelineError, UsageError
from etl_common.notifications import get_notify_urls

type Command = Callable[..., Any]

NOTIFY_URLS_VARIABLE = "BING_NEWS_NOTIFY_URLS"
_CONFIG_KEY = "bing_news.config"
_POSITIVE = click.FloatRange(0, 1e6, min_open=True)


def add_directory_options(command: Command) -> Command:
    """Add `--output` and `--config`. The command receives `output`."""
    command = click.option(
        "-o",
        "--output",
        metavar="DIR",
        required=True,
        envvar="BING_NEWS_OUTPUT",
        show_envvar=True,
        type=click.Path(file_okay=False, path_type=Path),
        help="The directory for raw responses, the table and the dashboard.",
    )(command)
    return create_config_option("BING_NEWS_CONFIG", _load_config)(command)


def add_source_options(command: Command) -> Command:
    """Add the options that select what to pull. The command receives `source_options`."""

    @click.option(
        "-i",
        "--input",
        "inputs",
        metavar="SOURCE",
        multiple=True,
        help="A file, directory or URL with RSS, Atom, JSON Feed or Bing v7 JSON, or an OPML "
        "file. ${NAME} in a URL is read from the environment. Can be repeated.",
    )
    @click.option(
        "--query",
        "queries",
        metavar="TEXT",
        multiple=True,
        help="Search for TEXT through --search-feed or --endpoint. Can be repeated.",
    )
    @click.option(
        "--search-feed",
        metavar="FEED",
        show_default=False,
        help=f"bing, google or a feed URL that contains {{query}}. {SEARCH_FEED_TERMS}.",
    )
    @click.option(
        "--endpoint",
        metavar="URL",
        show_default=False,
        help="A service that implements Bing News Search v7. Its key is read from BING_NEWS_KEY.",
    )
    @click.option(
        "--max-articles",
        metavar="N",
        type=click.IntRange(1),
        default=SourceOptions.max_articles,
        help="The limit of paging through --endpoint, for each query.",
    )
    @click.option(
        "--timeout",
        metavar="SECONDS",
        type=_POSITIVE,
        default=SourceOptions.timeout,
        help="The time limit of one request.",
    )
    @click.option(
        "--max-mb",
        metavar="MB",
        type=_POSITIVE,
        default=SourceOptions.max_mb,
        help="The size limit of one decompressed response.",
    )
    @functools.wraps(command)
    def invoke_with_sources(**options: Any) -> Any:
        """Collect the options in a `SourceOptions`."""
        values = {field.name: options.pop(field.name) for field in fields(SourceOptions)}
        config, config_path = _get_config()
        values["inputs"] = [Input(location) for location in values["inputs"]] or (
            config.list_inputs(config_path.parent) if config else []
        )
        return command(source_options=SourceOptions(**values), **options)

    return invoke_with_sources


def add_load_options(command: Command) -> Command:
    """Add `--mode` and `--complete-only`. The command receives `load_options`."""

    @click.option(
        "--mode",
        type=click.Choice([mode.value for mode in LoadMode], case_sensitive=False),
        default=LoadMode.MERGE.value,
        help="Add to the table, or keep only what the last pull's sources have.",
    )
    @click.option(
        "--complete-only/--no-complete-only",
        default=None,
        help="Load only articles that have a category and a provider's logo. DIR remembers it.",
    )
    @functools.wraps(command)
    def invoke_with_load_options(mode: str, complete_only: bool | None, **options: Any) -> Any:
        """Collect the options and the configured topics in a `LoadOptions`."""
        config, _ = _get_config()
        topics = config.get_topics() if config else None
        return command(load_options=LoadOptions(LoadMode(mode), complete_only, topics), **options)

    return invoke_with_load_options


def add_scorer_options(command: Command) -> Command:
    """Add the options that select a scorer. The command receives `scorer_settings` or None."""

    @click.option(
        "--scorer",
        metavar="NAME",
        envvar="BING_NEWS_SCORER",
        show_envvar=True,
        help=f"One of {SCORER_CHOICES}. DIR remembers it; the first default is e5, which "
        "downloads its model once. vader needs no download.",
    )
    @click.option(
        "--labels",
        metavar="LIST",
        help="The meaning of an hf: model's classes, in order, such as negative,neutral,positive.",
    )
    @click.option(
        "--languages",
        metavar="LIST",
        help="The languages of an hf: model, such as en,de, if its card does not list them.",
    )
    @functools.wraps(command)
    def invoke_with_scorer(
        scorer: str | None, labels: str | None, languages: str | None, **options: Any
    ) -> Any:
        """Collect the options in a `ScorerSettings`, and validate them before any work."""
        settings = None
        if scorer or labels or languages:
            name = scorer or ScorerSettings().name
            settings = ScorerSettings(name, _split_list(labels), _split_list(languages))
            build_scorer(settings)
        return command(scorer_settings=settings, **options)

    return invoke_with_scorer


def read_notify_urls() -> list[str]:
    """Return the Apprise URLs from the environment, or else from the configuration file."""
    config, config_path = _get_config()
    templates = config.notify_urls if config else []
    try:
        configured_urls = [expand_variables(template)[0] for template in templates]
    except PipelineError as error:
        raise UsageError(f"{config_path}: notify_urls: {error}") from None
    return get_notify_urls(NOTIFY_URLS_VARIABLE, configured_urls)


def _load_config(context: click.Context, path: Path) -> dict[str, Any]:
    """Read `--config`, and return the defaults of the other options."""
    config = read_config(path)
    context.meta[_CONFIG_KEY] = (config, path)
    return config.build_flag_defaults(path)


def _get_config() -> tuple[Config | None, Path]:
    """Return the configuration of the running command, and its path."""
    return click.get_current_context().meta.get(_CONFIG_KEY, (None, Path()))


def _split_list(text: str | None) -> tuple[str, ...]:
    """Split a list that is separated by commas or spaces."""
    return tuple((text or "").lower().replace(",", " ").split())
