"""The steps of the pipeline on one locked output directory. Nothing here prints a result.

The table's libraries are imported inside the steps, because a run that finds nothing new
needs none of them.
"""

import logging
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime
from enum import StrEnum
from pathlib import Path

from bing_news.articles.location import get_table_path
from bing_news.articles.topics import Topic
from bing_news.directory import CompletedRun, OutputDirectory, ScorerSettings, open_directory
from bing_news.ingestion.fetcher import Fetcher, SourceResult
from bing_news.ingestion.sources import Source, SourceOptions
from bing_news.outputs import alerts
from bing_news.outputs.health import HealthLog
from bing_news.results import LoadResult, RunResult, ScoreResult
from bing_news.sentiment.base import Scorer
from bing_news.sentiment.registry import create_scorer
from bing_news.state_files import read_state, write_state
from etl_common import __version__
from etl_common.errors import PipelineError, format_error
from etl_common.output import show_progress

log = logging.getLogger(__name__)


class LoadMode(StrEnum):
    """The values of `--mode`."""

    MERGE = "merge"
    OVERWRITE = "overwrite"


@dataclass(frozen=True)
class LoadOptions:
    """How to load. None keeps the value that the directory remembers."""

    mode: LoadMode = LoadMode.MERGE
    complete_only: bool | None = None
    topics: Mapping[str, Topic] | None = None


@contextmanager
def open_pipeline(
    path: Path, engine: str = "sail", *, create: bool = False
) -> Iterator[NewsPipeline]:
    """Lock the output directory `path`, migrate it if necessary, and yield its pipeline."""
    with open_directory(path, engine, create=create) as directory:
        if directory.needs_migration():
            from bing_news.loading import migrate_directory

            with show_progress("Migrating the directory to format version 2"):
                migrate_directory(directory)
        yield NewsPipeline(directory)


def build_scorer(settings: ScorerSettings | None) -> Scorer | None:
    """Create the scorer of `settings`, or the default scorer."""
    settings = settings or ScorerSettings()
    return create_scorer(settings.name, settings.labels, settings.languages)


class NewsPipeline:
    """Pull, load, score, draw and alert."""

    def __init__(self, directory: OutputDirectory) -> None:
        self.directory = directory
        self._initial_version = directory.table_version

    def run_all_steps(
        self,
        sources: Sequence[Source],
        source_options: SourceOptions,
        load_options: LoadOptions,
        scorer_settings: ScorerSettings | None,
        notify_urls: Sequence[str] = (),
    ) -> RunResult:
        """Run every step. A failure of a source or of the scorer does not stop the others."""
        directory, result = self.directory, RunResult()
        scorer = build_scorer(scorer_settings or directory.state.scorer)
        self.apply_settings(load_options)
        new_alerts: list[alerts.Alert] = []
        with _collect_errors(result.errors):
            result.sources = self.pull_sources(sources, source_options)
            completed_run = directory.state.completed_run
            if completed_run and self._is_up_to_date(load_options, scorer, bool(notify_urls)):
                result.load = LoadResult(
                    get_table_path(directory.path), completed_run.article_count
                )
                if scorer:
                    result.score = ScoreResult(scorer.name, 0, completed_run.unscored_count)
                result.dashboard = directory.dashboard_path
            else:
                result.load = self.load_pulls(load_options.mode)
            if result.dashboard is None and directory.table_version is not None:
                with _collect_errors(result.errors):
                    if scorer:
                        result.score = self.score_articles(scorer, scorer_settings)
                self.maintain_table()
                result.dashboard = self.write_dashboard()
                if notify_urls:
                    now = datetime.now(UTC)
                    new_alerts += alerts.detect_negative_stories(directory.reader, now)
                    new_alerts += alerts.detect_spikes(directory.reader, now)
        if notify_urls:
            result.sent_alert_count = self._send_alerts(new_alerts, result.errors, notify_urls)
        if result.load and result.dashboard and not result.errors:
            self._record_completed_run(result.load, result.score, scorer, bool(notify_urls))
        result.errors[:0] = [error for source in result.sources or [] for error in source.errors]
        return result

    def apply_settings(self, options: LoadOptions, *, dry_run: bool = False) -> None:
        """Remember the settings that `options` has, and note the work that a change needs."""
        state = self.directory.state
        if options.complete_only is not None:
            state.needs_reload |= state.complete_only and not options.complete_only
            state.complete_only = options.complete_only
        if options.topics is not None and options.topics != state.topics:
            state.topics, state.needs_relabel = dict(options.topics), True
        if not dry_run:
            self.directory.save_state()

    def pull_sources(self, sources: Sequence[Source], options: SourceOptions) -> list[SourceResult]:
        """Store what is new in `sources`, and record their health."""
        directory = self.directory
        active_sources = []
        for source in sources:
            if directory.removals.is_source_removed(source.name):
                log.warning("Skipped %s, which is removed; see `bing-news restore`", source.name)
            else:
                active_sources.append(source)
        health_log = read_state(directory.health_path, HealthLog)
        fetcher = Fetcher(directory.raw_store, options, health_log.list_failing_sources())
        with show_progress("Pulling"):
            results = fetcher.pull_sources(active_sources)
        health_log.record_results(results, datetime.now(UTC))
        write_state(directory.health_path, health_log)
        return results

    def load_pulls(
        self, mode: LoadMode = LoadMode.MERGE, *, rebuild: bool = False, dry_run: bool = False
    ) -> LoadResult:
        """Load the pending pulls into the table, or all pulls for `rebuild`."""
        from bing_news.loading import load_responses

        overwrite = mode is LoadMode.OVERWRITE and not rebuild
        with show_progress("Cleaning"):
            return load_responses(
                self.directory, overwrite=overwrite, rebuild=rebuild, dry_run=dry_run
            )

    def score_articles(self, scorer: Scorer, settings: ScorerSettings | None) -> ScoreResult:
        """Score the pending articles, and remember `settings` unless the scorer is unusable."""
        from bing_news.articles.score_cache import PAID_SCORERS, CachingScorer
        from bing_news.articles.scoring import score_pending_articles

        directory, state = self.directory, self.directory.state
        if scorer.name in PAID_SCORERS:
            scorer = CachingScorer(scorer, directory.score_cache_path)
        previous_settings, previous_version = state.scorer, directory.table_version
        # Saved first, so that the run after a kill continues with this scorer.
        state.scorer = settings or state.scorer
        directory.save_state()
        try:
            with show_progress(f"Scoring with {scorer.name}"):
                scored_count = score_pending_articles(directory.reader, directory.writer, scorer)
        except PipelineError:
            if previous_settings and directory.table_version == previous_version:
                state.scorer = previous_settings
                directory.save_state()
            raise
        unscored_count = directory.reader.count_articles("sentiment is null")
        return ScoreResult(scorer.name, scored_count, unscored_count)

    def maintain_table(self) -> None:
        """Compact the table. The version at which this command started stays readable."""
        from bing_news.articles.maintenance import compact_table, delete_unused_files

        if self.directory.table_version is not None:
            reader = self.directory.reader
            table = reader.open_table()
            compact_table(table)
            delete_unused_files(table, reader.path, self._initial_version)

    def write_dashboard(self) -> Path:
        """Write the dashboard and return its path."""
        from bing_news.outputs.dashboard import write_dashboard

        write_dashboard(self.directory.reader, self.directory.dashboard_path)
        return self.directory.dashboard_path

    def _is_up_to_date(self, options: LoadOptions, scorer: Scorer | None, has_alerts: bool) -> bool:
        """Return whether the steps after the pull would change nothing."""
        directory, state = self.directory, self.directory.state
        run = state.completed_run
        return (
            run is not None
            and (run.release, run.table_version) == (__version__, directory.table_version)
            and (run.model_id, run.has_alerts) == (scorer and scorer.model_id, has_alerts)
            and options.mode is LoadMode.MERGE
            and not (state.needs_reload or state.needs_relabel)
            and directory.removals.is_applied
            and not directory.raw_store.list_pending_pulls()
            and directory.dashboard_path.exists()
        )

    def _record_completed_run(
        self, load: LoadResult, score: ScoreResult | None, scorer: Scorer | None, has_alerts: bool
    ) -> None:
        """Store what `_is_up_to_date` compares."""
        self.directory.state.completed_run = CompletedRun(
            __version__,
            self.directory.table_version or 0,
            scorer.model_id if scorer else None,
            has_alerts,
            load.article_count,
            score.unscored_count if score else 0,
        )
        self.directory.save_state()

    def _send_alerts(
        self, new_alerts: list[alerts.Alert], errors: list[str], urls: Sequence[str]
    ) -> int:
        """Deliver `new_alerts`, those for dead sources and `errors`, and any undelivered ones."""
        directory, now = self.directory, datetime.now(UTC)
        health_log = read_state(directory.health_path, HealthLog)
        alert_log = read_state(directory.alerts_path, alerts.AlertLog)
        alert_log.add_alerts([*new_alerts, *alerts.detect_dead_sources(health_log, now)], now)
        alert_log.record_run_errors(errors, now)
        try:
            return alert_log.deliver_alerts(urls)
        finally:
            write_state(directory.alerts_path, alert_log)


@contextmanager
def _collect_errors(errors: list[str]) -> Iterator[None]:
    """Append the message of a failure in the block to `errors`. Other exit codes propagate."""
    try:
        yield
    except (PipelineError, OSError) as error:
        if getattr(error, "exit_code", 1) != 1:
            raise
        errors.append(format_error(error, "news"))
