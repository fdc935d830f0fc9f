"""Print job results as tables."""

from collections.abc import Sequence
from itertools import groupby

import click

from barbeque.config.date_range import Period, format_ranges
from barbeque.summary.results import JobOutcome, JobResult
from etl_common.output import print_table

_NO_ESTIMATE = "source not built yet"


def print_writes(results: Sequence[JobResult]) -> None:
    """Print one row per merge, then the jobs that had nothing to write."""
    rows = [
        (
            result.table,
            format_ranges(write.ranges),
            sum(map(len, write.ranges)),
            write.inserted_row_count,
            write.bytes_processed,
            write.job_id,
        )
        for result in results
        for write in result.writes
    ]
    if rows:
        print_table(("table", "range", "days", "rows", "bytes", "job id"), rows)
    for result in _filter_succeeded(results):
        if not result.writes:
            click.echo(f"{result.table}: nothing to write")


def print_estimates(results: Sequence[JobResult]) -> None:
    """Print the bytes that each job would scan."""
    rows = [
        (
            result.table,
            format_ranges(result.ranges) or "nothing to write",
            sum(map(len, result.ranges)),
            _format_estimate(result.estimated_bytes),
        )
        for result in _filter_succeeded(results)
    ]
    if rows:
        print_table(("table", "range", "days", "bytes to scan"), rows)


def print_day_estimates(results: Sequence[JobResult]) -> None:
    """Print each day that `sync` would write with its reason, then the estimate of each job."""
    rows = [
        (result.table, day.day, day.status, _format_estimate(day.estimated_bytes))
        for result in _filter_succeeded(results)
        for day in result.days
    ]
    if rows:
        print_table(("table", "day", "reason", "bytes to scan"), rows)
        click.echo()
    print_estimates(results)


def print_statuses(results: Sequence[JobResult]) -> None:
    """Print one row per range of consecutive days that have the same status."""
    rows: list[tuple[object, ...]] = []
    for result in _filter_succeeded(results):
        for status, days in groupby(result.days, lambda day: day.status):
            ranges = Period(str(result.period)).list_ranges(day.day for day in days)
            rows += [(result.table, date_range, len(date_range), status) for date_range in ranges]
        if not result.days:
            rows.append((result.table, "none", 0, "the source is empty"))
    if rows:
        print_table(("table", "range", "days", "status"), rows)


def _filter_succeeded(results: Sequence[JobResult]) -> list[JobResult]:
    """Return the results of the jobs that ran to completion."""
    return [result for result in results if result.outcome is JobOutcome.SUCCEEDED]


def _format_estimate(estimated_bytes: int | None) -> int | str:
    """Return `estimated_bytes`, or the reason why there is no estimate."""
    return _NO_ESTIMATE if estimated_bytes is None else estimated_bytes
