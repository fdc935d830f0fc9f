"""Print the result of a command as text or JSON."""

import logging

from bing_news.results import LoadResult, RunResult
from etl_common.errors import PipelineError
from etl_common.output import print_json, print_table

log = logging.getLogger(__name__)


def report_result(result: RunResult, as_json: bool) -> None:
    """Print `result`, and raise PipelineError if it has errors."""
    for source in result.sources or []:
        for check in source.checks:
            log.warning("%s", check)
    if as_json:
        print_json(result)
    else:
        _print_text(result)
    if result.errors:
        raise PipelineError("\nerror: ".join(result.errors))


def format_load_result(load: LoadResult) -> str:
    """Describe a change to the table in one line."""
    optional_counts = {"removed": load.removed_count, "relabelled": load.relabelled_count}
    counts = [
        f"{load.added_count} added",
        f"{load.updated_count} updated",
        *(f"{count} {label}" for label, count in optional_counts.items() if count),
    ]
    return f"{load.article_count} articles in {load.table}: {', '.join(counts)}"


def _print_text(result: RunResult) -> None:
    """Print a table of the sources, and one line for each other step that ran."""
    if result.sources is not None:
        print_table(
            ("source", "articles", "skipped", "status"),
            ((s.name, s.entry_count, s.skipped_count, s.status) for s in result.sources),
        )
    if result.load:
        print(format_load_result(result.load))
    if score := result.score:
        note = f"; {score.unscored_count} unscored, in another language or refused by it"
        print(
            f"{score.scored_count} scored by {score.scorer}{note if score.unscored_count else ''}"
        )
    if result.dashboard:
        print(f"Dashboard: {result.dashboard}")
    if result.sent_alert_count:
        print(f"Alerts sent: {result.sent_alert_count}")
