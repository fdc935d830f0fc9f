"""The commands that only read: status, sql, export and evaluate."""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path

import click
import msgspec

from bing_news.commands import options
from bing_news.directory import OutputDirectory, ScorerSettings, open_directory
from bing_news.outputs.alerts import AlertLog
from bing_news.outputs.health import HealthLog
from bing_news.pipeline import build_scorer, open_pipeline
from bing_news.state_files import read_state
from etl_common.cli import csv_option, format_examples, json_option
from etl_common.errors import UsageError
from etl_common.export import iterate_rows
from etl_common.output import Printer, print_json, print_json_rows, print_table


@click.command(epilog=format_examples("bing-news status --config news.toml --json"))
@options.add_directory_options
@json_option
def status(output: Path, as_json: bool) -> None:
    """Show the health of each source, and the directory's counts and settings."""
    with _open_for_reading(output) as directory:
        state, reader = directory.state, directory.reader
        sources = {
            name: health
            for name, health in read_state(directory.health_path, HealthLog).sources.items()
            if not directory.removals.is_source_removed(name)
        }
        alerts = read_state(directory.alerts_path, AlertLog).alerts.values()
        summary = {
            "article_count": reader.count_articles(),
            "unscored_count": reader.count_articles("sentiment is null"),
            "pending_pull_count": len(directory.raw_store.list_pending_pulls()),
            "undelivered_alert_count": sum(not alert.is_delivered for alert in alerts),
            "scorer": (state.scorer or ScorerSettings()).name,
            "complete_only": state.complete_only,
            "topics": sorted(state.topics),
            "removed_sources": directory.removals.sources,
            "removed_articles": [article.canonical_url for article in directory.removals.articles],
        }
    if as_json:
        source_rows = [
            {"name": name, "state": health.state, **msgspec.structs.asdict(health)}
            for name, health in sources.items()
        ]
        print_json({**summary, "sources": source_rows})
        return
    print_table(
        ("source", "state", "articles", "last success (UTC)", "last new article", "problem"),
        (
            (
                name,
                health.state,
                health.entry_count,
                _format_timestamp(health.last_success_at),
                _format_timestamp(health.last_new_entry_at),
                health.error or "; ".join(health.warnings),
            )
            for name, health in sources.items()
        ),
    )
    for name, value in summary.items():
        if value != []:
            print(f"{name}: {', '.join(value) if isinstance(value, list) else value}")


@click.command(
    epilog=format_examples(
        "bing-news sql -o news 'select provider, count(*) from articles group by provider'"
    )
)
@click.argument("query")
@options.add_directory_options
@csv_option
@json_option
def sql(query: str, output: Path, show: Printer, as_json: bool) -> None:
    """Run the select statement QUERY on the table `articles`, in DataFusion's SQL dialect."""
    with _open_for_reading(output) as directory:
        result = directory.reader.execute_user_query(query)
    (print_json_rows if as_json else show)(result.column_names, iterate_rows(result))


@click.command(
    epilog=format_examples(
        "bing-news export --output news", "bing-news export -o news articles.hyper"
    )
)
@click.argument("file", required=False, type=click.Path(dir_okay=False, path_type=Path))
@options.add_directory_options
def export(file: Path | None, output: Path) -> None:
    """Write the table to FILE: .csv for spreadsheets, .hyper for Tableau, .parquet or .json.

    FILE is DIR/articles.csv by default.
    """
    from bing_news.outputs.export import export_articles

    file = file or output / "articles.csv"
    with open_pipeline(output) as pipeline:
        export_articles(pipeline.directory.reader, file)
        print(f"Exported {pipeline.directory.reader.count_articles():,} rows to {file}.")


@click.command(epilog=format_examples("bing-news evaluate headlines.csv --scorer vader"))
@click.argument("file", type=click.Path(dir_okay=False, path_type=Path))
@options.add_scorer_options
@json_option
def evaluate(file: Path, scorer_settings: ScorerSettings | None, as_json: bool) -> None:
    """Measure a scorer on FILE, a CSV file with the columns text and label."""
    from bing_news.sentiment.evaluate import evaluate_scorer, print_evaluation

    if (scorer := build_scorer(scorer_settings)) is None:
        raise UsageError("--scorer=none cannot be evaluated")
    (print_json if as_json else print_evaluation)(evaluate_scorer(file, scorer))


@contextmanager
def _open_for_reading(output: Path) -> Iterator[OutputDirectory]:
    """Open `output` without its lock, so that a run can be active. Only a migration locks it."""
    with open_directory(output, lock=False) as directory:
        if not directory.needs_migration():
            yield directory
            return
    with open_pipeline(output) as pipeline:
        yield pipeline.directory


def _format_timestamp(timestamp: datetime | None) -> str:
    """Format `timestamp` to the minute."""
    return f"{timestamp:%Y-%m-%d %H:%M}" if timestamp else "never"
