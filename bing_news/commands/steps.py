"""The commands that run the pipeline's steps: run, pull, clean, score, dashboard and demo."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path

import click

from bing_news.commands import options
from bing_news.commands.printing import report_result
from bing_news.directory import OutputDirectory, ScorerSettings, open_directory
from bing_news.ingestion.sources import Input, Source, SourceOptions, list_sources
from bing_news.pipeline import LoadOptions, NewsPipeline, build_scorer, open_pipeline
from bing_news.results import RunResult
from etl_common.cli import dry_run_option, format_examples, json_option
from etl_common.errors import PipelineError, UsageError
from etl_common.output import print_json, print_table
from etl_common.spark.session import engine_option

_DEMO_ARTICLE_COUNT = 600


@click.command(
    epilog=format_examples(
        "bing-news run --config news.toml",
        "bing-news run --input https://example.com/feed.rss --input saved/ --output news",
        "bing-news run --query 'solar power' --search-feed google --output news",
    )
)
@options.add_directory_options
@options.add_source_options
@options.add_load_options
@options.add_scorer_options
@engine_option
@dry_run_option
@json_option
def run(
    source_options: SourceOptions,
    output: Path,
    load_options: LoadOptions,
    scorer_settings: ScorerSettings | None,
    engine: str,
    dry_run: bool,
    as_json: bool,
) -> None:
    """Pull, clean, score, draw the dashboard and send alerts.

    A source that fails does not stop the others, but makes the exit code 1.
    """
    sources, notify_urls = list_sources(source_options), options.read_notify_urls()
    if dry_run:
        _print_plan(output, sources, as_json, load_options, scorer_settings)
        return
    with open_pipeline(output, engine, create=True) as pipeline:
        result = pipeline.run_all_steps(
            sources, source_options, load_options, scorer_settings, notify_urls
        )
    report_result(result, as_json)


@click.command(
    epilog=format_examples("bing-news pull --input https://example.com/feed.rss --output news")
)
@options.add_directory_options
@options.add_source_options
@dry_run_option
@json_option
def pull(source_options: SourceOptions, output: Path, dry_run: bool, as_json: bool) -> None:
    """Store what is new in the sources under DIR/raw."""
    sources = list_sources(source_options)
    if dry_run:
        _print_plan(output, sources, as_json, LoadOptions(), None)
        return
    with open_pipeline(output, create=True) as pipeline:
        results = pipeline.pull_sources(sources, source_options)
    errors = [error for result in results for error in result.errors]
    report_result(RunResult(sources=results, errors=errors), as_json)


@click.command(
    epilog=format_examples("bing-news clean --output news", "bing-news clean -o news --rebuild")
)
@options.add_directory_options
@options.add_load_options
@click.option("--rebuild", is_flag=True, help="Load every stored response again.")
@engine_option
@dry_run_option
@json_option
def clean(
    output: Path,
    load_options: LoadOptions,
    rebuild: bool,
    engine: str,
    dry_run: bool,
    as_json: bool,
) -> None:
    """Load what has been pulled into the Delta table DIR/articles."""
    with open_for_change(output, engine, dry_run) as pipeline:
        directory = pipeline.directory
        if not directory.raw_store.directory.exists() and directory.table_version is None:
            raise PipelineError(f"{output} has no pull: start with `bing-news pull`")
        pipeline.apply_settings(load_options, dry_run=dry_run)
        load = pipeline.load_pulls(load_options.mode, rebuild=rebuild, dry_run=dry_run)
    report_result(RunResult(load=load), as_json)


@click.command(epilog=format_examples("bing-news score --output news --scorer vader"))
@options.add_directory_options
@options.add_scorer_options
@engine_option
@dry_run_option
@json_option
def score(
    output: Path, scorer_settings: ScorerSettings | None, engine: str, dry_run: bool, as_json: bool
) -> None:
    """Score the articles that are new, changed or scored by another scorer."""
    from bing_news.articles.scoring import build_pending_condition

    with open_for_change(output, engine, dry_run) as pipeline:
        reader = pipeline.directory.reader
        scorer = build_scorer(scorer_settings or pipeline.directory.state.scorer)
        if scorer and dry_run:
            count = reader.count_articles(build_pending_condition(reader, scorer))
            if as_json:
                print_json({"scorer": scorer.name, "pending_count": count})
            else:
                print(f"Up to {count} articles would be scored by {scorer.name}")
            return
        result = RunResult(
            score=pipeline.score_articles(scorer, scorer_settings) if scorer else None
        )
    report_result(result, as_json)


@click.command(epilog=format_examples("bing-news dashboard --output news"))
@options.add_directory_options
def dashboard(output: Path) -> None:
    """Write DIR/dashboard.html from the table."""
    with open_pipeline(output) as pipeline:
        report_result(RunResult(dashboard=pipeline.write_dashboard()), as_json=False)


@click.command(epilog=format_examples("bing-news demo --output news_demo"))
@click.option(
    "-o",
    "--output",
    metavar="DIR",
    default="news_demo",
    type=click.Path(file_okay=False, path_type=Path),
    help="The directory for the demo.",
)
@engine_option
def demo(output: Path, engine: str) -> None:
    """Run every step on generated articles, offline."""
    from bing_news.sample_data import SAMPLE_TOPICS, write_samples

    sample_directory = output.absolute() / "samples"
    with open_pipeline(output, engine, create=True) as pipeline:
        store = pipeline.directory.raw_store
        responses = store.read_responses(store.list_pulls())
        if any(Path(response.source).parent.name != "samples" for response in responses):
            raise UsageError(f"--output={output} has real articles: choose another directory")
        today = datetime.now(UTC).replace(hour=0, minute=0, second=0, microsecond=0)
        write_samples(sample_directory, _DEMO_ARTICLE_COUNT, end=today)
        source_options = SourceOptions([Input(str(sample_directory))])
        result = pipeline.run_all_steps(
            list_sources(source_options),
            source_options,
            LoadOptions(topics=SAMPLE_TOPICS),
            ScorerSettings("vader"),
        )
    report_result(result, as_json=False)


@contextmanager
def open_for_change(output: Path, engine: str, dry_run: bool) -> Iterator[NewsPipeline]:
    """Yield the pipeline of `output`, and compact the table afterwards unless `dry_run` is set."""
    if not dry_run:
        with open_pipeline(output, engine) as pipeline:
            yield pipeline
            pipeline.maintain_table()
        return
    with open_directory(output, engine) as directory:
        _require_current_format(directory)
        click.echo("Dry run: nothing is changed.", err=True)
        yield NewsPipeline(directory)


def _require_current_format(directory: OutputDirectory) -> None:
    """Refuse a dry run on a directory that would have to be migrated."""
    if directory.needs_migration():
        raise PipelineError(
            f"{directory.path} has format version 1, and --dry-run does not migrate it: "
            "run `bing-news status` first"
        )


def _print_plan(
    output: Path,
    sources: Sequence[Source],
    as_json: bool,
    load_options: LoadOptions,
    scorer_settings: ScorerSettings | None,
) -> None:
    """Print the sources and the settings that a run would use. No request is sent."""
    with open_directory(output, create=True, lock=False) as directory:
        _require_current_format(directory)
        NewsPipeline(directory).apply_settings(load_options, dry_run=True)
        state = directory.state
        names = [s.name for s in sources if not directory.removals.is_source_removed(s.name)]
        settings = {
            "output": directory.path,
            "mode": load_options.mode,
            "complete_only": state.complete_only,
            "scorer": (scorer_settings or state.scorer or ScorerSettings()).name,
            "topics": sorted(state.topics),
            "pending_pull_count": len(directory.raw_store.list_pending_pulls()),
        }
    if as_json:
        print_json({"sources": names, **settings})
        return
    print_table(["source to pull"], ([name] for name in names))
    for name, value in settings.items():
        print(f"{name}: {', '.join(value) if isinstance(value, list) else value}")
