"""`zomato report`: an offline page with the job's checks, the restaurants and the runs."""

import itertools
import logging
from collections import Counter
from pathlib import Path

import msgspec

from etl_common.checks import CheckLevel, CheckResult
from etl_common.errors import PipelineError, UsageError
from etl_common.report import Figure, build_bar_chart, write_page
from zomato_etl.app.commands import report_analysis
from zomato_etl.app.commands.report_queries import fetch_report_data
from zomato_etl.app.commands.status import RunReport, build_status_report
from zomato_etl.app.context import JobContext
from zomato_etl.app.parsing.filedates import find_filedate
from zomato_etl.app.state.runs import MODULE_NAMES

logger = logging.getLogger(__name__)

_MAX_RUNS, _MAX_FILEDATES, _MAX_FILES, _MAX_REJECTS = 60, 30, 1000, 100
_CUISINE_GROUP_COLOURS = {"Indian": "#f08c2e", "World Cuisines": "#2f6fde"}


def write_report(
    context: JobContext, output_path: Path, from_date: str = "", to_date: str = ""
) -> None:
    """Write the page. If Hive is unavailable, a warning replaces the part on the restaurants."""
    status = build_status_report(context, _MAX_RUNS)
    row_counts: Counter[tuple[str, str]] = Counter()
    for filedate, _, _, cuisine_group, row_count in context.partitions.list_summary_counts():
        row_counts[filedate, cuisine_group] += row_count
    filedates = sorted({filedate for filedate, _ in row_counts})
    compared_dates = select_compared_dates(filedates, from_date, to_date)
    warnings = list(status.warnings)
    data = None
    if filedates:
        try:
            data = fetch_report_data(context, compared_dates)
        except PipelineError as error:
            message = f"the report omits the restaurants, because Hive failed: {error}"
            logger.warning("%s", message)
            warnings.append(CheckResult("hive", CheckLevel.WARN, message))
    deliveries = context.deliveries.list_active()
    recent_filedates = next((run.filedates for run in status.runs if run.counts), [])
    write_page(
        output_path,
        Path(__file__).with_name("report.html"),
        database=context.settings.database,
        status=status,
        warnings=warnings,
        filedates=filedates,
        compared_dates=compared_dates,
        data=data,
        analysis=report_analysis.analyse_restaurants(data) if data and data.restaurants else None,
        limits=report_analysis,
        filedate_chart=_build_filedate_chart(filedates[-_MAX_FILEDATES:], row_counts),
        duration_chart=_build_duration_chart(status.runs),
        module_numbers=list(MODULE_NAMES),
        deliveries=deliveries[::-1][:_MAX_FILES],
        api_error_count=sum(delivery.counts.api_error_count for delivery in deliveries),
        rejected_count=sum(delivery.counts.rejected_count for delivery in deliveries),
        has_recent_input_errors=any(
            delivery.counts.api_error_count or delivery.counts.rejected_count
            for delivery in deliveries
            if delivery.filedate in recent_filedates
        ),
        rejects=_read_rejects(context),
    )


def select_compared_dates(
    filedates: list[str], from_date: str, to_date: str
) -> tuple[str, str] | None:
    """Return the two of the sorted `filedates` to compare: by default, the newest two."""

    def parse_option(flag: str, text: str) -> str:
        """Return the filedate that `text` names, which must be in the summary."""
        if (filedate := find_filedate(text)) and filedate in filedates:
            return filedate
        newest = ", ".join(filedates[-5:]) or "none"
        raise UsageError(f"{flag} {text}: the summary has no such filedate; its newest: {newest}")

    later = parse_option("--to", to_date) if to_date else max(filedates, default="")
    earlier_dates = [filedate for filedate in filedates if filedate < later]
    earlier = parse_option("--from", from_date) if from_date else max(earlier_dates, default="")
    if from_date and earlier >= later:
        raise UsageError(f"--from {earlier} must be before --to {later}")
    return (earlier, later) if earlier else None


def _build_filedate_chart(filedates: list[str], row_counts: Counter[tuple[str, str]]) -> Figure:
    """Return a bar for each of `filedates`, divided by cuisine group."""
    series = {
        group: [row_counts[filedate, group] for filedate in filedates]
        for group in _CUISINE_GROUP_COLOURS
    }
    return build_bar_chart(filedates, series, colours=_CUISINE_GROUP_COLOURS, unit="restaurants")


def _build_duration_chart(runs: list[RunReport]) -> Figure:
    """Return a bar for each run that ran a module, oldest first, divided by module."""
    active_runs = [run for run in reversed(runs) if run.modules]
    durations = [{step.module: step.seconds for step in run.modules} for run in active_runs]
    series = {
        f"{number} {name}": [seconds.get(number) or 0 for seconds in durations]
        for number, name in MODULE_NAMES.items()
    }
    labels = [run.started[5:] for run in active_runs]
    return build_bar_chart(labels, series, unit="seconds")


def _read_rejects(context: JobContext) -> list[tuple[str, int, str]]:
    """Return the first rejected records of the newest files, whether loaded or not."""
    paths = {
        context.get_reject_path(delivery)
        for delivery in context.deliveries.list_all()
        if delivery.csv_name
    }
    rejects: list[tuple[str, int, str]] = []
    for path in sorted(filter(Path.exists, paths), reverse=True):
        with path.open("rb") as lines:
            for line in itertools.islice(lines, _MAX_REJECTS - len(rejects)):
                record = msgspec.json.decode(line)
                rejects.append((record["file"], record["position"], record["reason"]))
    return rejects
