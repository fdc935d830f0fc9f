"""The commands that take sources and articles out of the table, and put them back."""

from collections.abc import Sequence
from pathlib import Path

import click

from bing_news.articles.models import Article, compute_checksum
from bing_news.commands import options
from bing_news.commands.printing import report_result
from bing_news.commands.steps import open_for_change
from bing_news.directory import OutputDirectory
from bing_news.ingestion.redaction import get_source_name
from bing_news.ingestion.sources import format_path, is_url
from bing_news.outputs.health import HealthLog
from bing_news.results import LoadResult, RunResult
from bing_news.state_files import read_state
from bing_news.urls import canonicalize_url, unwrap_redirect
from etl_common.cli import dry_run_option, format_examples, json_option
from etl_common.errors import UsageError
from etl_common.spark.session import engine_option

_source_option = click.option(
    "--source",
    "sources",
    metavar="NAME",
    multiple=True,
    help="A source's name as `status` shows it, or its URL or path. Can be repeated.",
)
_article_option = click.option(
    "--article",
    "article_urls",
    metavar="URL",
    multiple=True,
    help="An article's url or canonical_url. Can be repeated.",
)


@click.command(
    epilog=format_examples(
        "bing-news remove -o news --source example.com-1a2b3c",
        "bing-news remove -o news --article https://example.com/story --dry-run",
    )
)
@options.add_directory_options
@_source_option
@_article_option
@engine_option
@dry_run_option
@json_option
def remove(
    output: Path,
    sources: Sequence[str],
    article_urls: Sequence[str],
    engine: str,
    dry_run: bool,
    as_json: bool,
) -> None:
    """Remove sources or articles, and keep them out of later runs and rebuilds."""
    from bing_news.articles.loader import ArticleLoader
    from bing_news.loading import apply_removals

    _require_selection(sources, article_urls)
    with open_for_change(output, engine, dry_run) as pipeline:
        directory, removals = pipeline.directory, pipeline.directory.removals
        reader, result = directory.reader, RunResult()
        article_count = reader.count_articles()
        names = [_find_source_name(directory, source) for source in sources]
        articles = [_find_stored_article(directory, url) for url in article_urls]
        removals.sources = list(dict.fromkeys(removals.sources + names))
        removals.articles += [
            Article(a.canonical_url, a.provenance, a.source, a.sources, a.first_seen, url=a.url)
            for a in articles
        ]
        if dry_run:
            changes = ArticleLoader(reader, directory.writer, {}).plan_removals(removals)
            removed_count = len(changes.deleted_keys)
        else:
            removals.is_applied = False
            directory.save_removals()
            removed_count = apply_removals(directory)
            result.dashboard = pipeline.write_dashboard() if reader.has_table() else None
        result.load = LoadResult(reader.path, article_count - removed_count, 0, 0, removed_count)
    report_result(result, as_json)


@click.command(epilog=format_examples("bing-news restore -o news --source example.com-1a2b3c"))
@options.add_directory_options
@_source_option
@_article_option
@engine_option
@dry_run_option
@json_option
def restore(
    output: Path,
    sources: Sequence[str],
    article_urls: Sequence[str],
    engine: str,
    dry_run: bool,
    as_json: bool,
) -> None:
    """Undo `remove`, and load the articles again from DIR/raw. The next run scores them."""
    _require_selection(sources, article_urls)
    with open_for_change(output, engine, dry_run) as pipeline:
        directory, removals = pipeline.directory, pipeline.directory.removals
        for source in sources:
            name = next((n for n in _list_spellings(source) if n in removals.sources), None)
            if name is None:
                raise UsageError(f"--source={_format_source(source)} is not removed")
            removals.sources.remove(name)
        for url in article_urls:
            removals.articles.remove(_select_article(removals.articles, url, "removed"))
        directory.state.needs_reload = True
        if not dry_run:
            directory.save_state()
            directory.save_removals()
        load = pipeline.load_pulls(dry_run=dry_run)
    report_result(RunResult(load=load), as_json)


def _require_selection(sources: Sequence[str], article_urls: Sequence[str]) -> None:
    """Reject a command that selects nothing."""
    if not (sources or article_urls) or not all(map(str.strip, [*sources, *article_urls])):
        raise UsageError("a --source or an --article is required, and neither can be empty")


def _list_spellings(source: str) -> list[str]:
    """Return the names under which the value of `--source` can be stored."""
    return [get_source_name(source)] if is_url(source) else [source, format_path(Path(source))]


def _format_source(source: str) -> str:
    """Return the value of `--source` without the secret parts of a URL."""
    return get_source_name(source) if is_url(source) else source


def _find_source_name(directory: OutputDirectory, source: str) -> str:
    """Return the stored name of the value of `--source`."""
    from bing_news.articles.loader import build_source_condition

    known_names = read_state(directory.health_path, HealthLog).sources
    for name in _list_spellings(source):
        if name in known_names or directory.reader.count_articles(build_source_condition([name])):
            return name
    raise UsageError(f"--source={_format_source(source)} is unknown; `status` lists the names")


def _find_stored_article(directory: OutputDirectory, url: str) -> Article:
    """Return the row that the value of `--article` names."""
    from bing_news.articles.reader import quote_literal

    checksum = compute_checksum(canonicalize_url(unwrap_redirect(url))[0])
    condition = f"canonical_url = {quote_literal(url)} or array_has(match_keys, {checksum})"
    return _select_article(directory.reader.read_articles(condition), url, "stored")


def _select_article(articles: list[Article], url: str, kind: str) -> Article:
    """Return the one of `articles` with the key `url`, else with that URL, else with its link."""
    link = canonicalize_url(unwrap_redirect(url))[0]
    matches = (
        [article for article in articles if article.canonical_url == url]
        or [article for article in articles if article.url == url]
        or [a for a in articles if any(s.link == link for s in a.provenance.sightings)]
    )
    if len(matches) != 1:
        raise UsageError(
            f"--article={url} matches {len(matches)} {kind} articles; use one's canonical_url"
        )
    return matches[0]
