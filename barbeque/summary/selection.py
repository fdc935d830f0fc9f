"""Classify the days of a summary, and select those that a command writes."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from datetime import date

from barbeque.bigquery.partitions import get_partition_lifetime, is_partition_expired
from barbeque.bigquery.table_schema import get_lower_case_column_types
from barbeque.config.date_range import DAY, format_ranges, get_midnight
from barbeque.config.models import RunOptions
from barbeque.summary.planner import Plan
from barbeque.summary.results import DayStatus
from barbeque.summary.source import SourceSnapshot
from barbeque.summary.state import DayRecord
from etl_common.errors import PipelineError


@dataclass(frozen=True)
class Inventory:
    """The days of one summary. For weeks and months, a day stands for the period that it starts."""

    source: SourceSnapshot
    row_counts: Mapping[date, int]
    # The stored records, and an unverified one for each other day that has rows.
    records: Mapping[date, DayRecord]
    statuses: Mapping[date, DayStatus]

    def list_days(self, status: DayStatus) -> list[date]:
        """Return the days that have `status`, in order."""
        return [day for day, day_status in self.statuses.items() if day_status is status]


@dataclass(frozen=True)
class Selection:
    """The sorted days that a command writes, retains, or defers because of buffered rows."""

    days: list[date]
    retained_days: list[date]
    deferred_days: list[date]


def build_inventory(
    plan: Plan, source: SourceSnapshot, row_counts: Mapping[date, int]
) -> Inventory:
    """Classify each day that the source, the target (`row_counts`) or the state has."""
    existing_columns = get_lower_case_column_types(plan.actual_table or plan.expected_table)
    assumed_definition = plan.definition.select_columns(existing_columns)
    records = {day: DayRecord(assumed_definition, count) for day, count in row_counts.items()}
    records |= plan.state.records
    statuses = {}
    for day in sorted({*source.list_days(), *records}):
        if status := _classify_day(plan, source, day, records.get(day), row_counts.get(day, 0)):
            statuses[day] = status
    return Inventory(source, row_counts, records, statuses)


def select_days(plan: Plan, inventory: Inventory, options: RunOptions) -> Selection:
    """Select the days to write. Reject a change that would mix two meanings or lose a day."""
    statuses, period = inventory.statuses, plan.job.period
    expired_days = set(inventory.list_days(DayStatus.SOURCE_EXPIRED))
    # These days cannot stay as they are beside days of the current definition.
    conflicting_days = {
        day
        for day in inventory.row_counts
        if plan.differences or inventory.records[day].definition.conflicts_with(plan.definition)
    }
    if options.date_range is None:
        days = {day for day in statuses if statuses[day] is not DayStatus.CURRENT}
    else:
        days = set(period.list_first_days(options.date_range))
    if options.rebuild:
        days.update(inventory.list_days(DayStatus.COLUMN_ADDED), conflicting_days)
    if plan.differences:
        days.update(day for day in inventory.records if day in statuses)

    if other_days := conflicting_days - expired_days - days:
        raise PipelineError(
            f"{plan.job.path}: the job has changed, and {_format_days(plan, other_days)} of "
            f"{plan.job.target} would keep the previous definition. Run `bbq sync`, or pass "
            "--rebuild, to recompute those days too."
        )
    previous_period = (plan.state.definition or plan.definition).period
    blocking_days = conflicting_days & expired_days
    if blocking_days and options.keep_expired and previous_period is not period:
        raise PipelineError(
            f"{plan.job.path}: --keep-expired cannot keep rows of period {previous_period} in a "
            f"table of period {period}; give the changed job a new name"
        )
    if blocking_days and options.keep_expired is None:
        raise PipelineError(
            f"{plan.job.path}: the job has changed, but {_format_days(plan, blocking_days)} of "
            f"{plan.job.target} cannot be recomputed, because {plan.job.source} no longer has "
            "the partitions. Give the changed job a new name, or pass --keep-expired to keep "
            "the old values or --drop-expired to delete them."
        )
    days |= blocking_days
    retained_days = set() if options.keep_expired is False else days & expired_days
    days -= retained_days
    deferred_days = set(filter(inventory.source.is_buffered, days - conflicting_days))
    days -= deferred_days
    if previous_period is not period:
        days.update(day for old in inventory.row_counts for day in previous_period.get_range(old))
    return Selection(period.list_first_days(days), sorted(retained_days), sorted(deferred_days))


def _format_days(plan: Plan, days: Iterable[date]) -> str:
    """Format the periods of `days` as ranges."""
    return format_ranges(plan.job.period.list_ranges(days))


def _classify_day(
    plan: Plan, source: SourceSnapshot, day: date, record: DayRecord | None, row_count: int
) -> DayStatus | None:
    """Return the status of `day`, or None if it has no rows and needs none."""
    day_input = source.get_input(day)
    if not row_count:
        is_settled = record is None or record.source_version
        if day_input.oldest_partition_start is None and is_settled:
            return None
        if plan.actual_table and is_partition_expired(plan.actual_table, get_midnight(day + DAY)):
            return None
    elif record and _is_source_expired(plan, source, day, record):
        return DayStatus.SOURCE_EXPIRED
    if record and record.definition.conflicts_with(plan.definition):
        return DayStatus.DEFINITION_CHANGED
    if source.is_buffered(day):
        return DayStatus.STREAMING_BUFFER
    if record is None or not (record.source_version or row_count):
        return DayStatus.MISSING
    if not record.source_version:
        return DayStatus.UNVERIFIED
    if plan.definition.columns.keys() - record.definition.columns.keys():
        return DayStatus.COLUMN_ADDED
    if record.source_version != day_input.version or record.is_retained:
        return DayStatus.SOURCE_CHANGED
    return DayStatus.CURRENT if record.row_count == row_count else DayStatus.TARGET_CHANGED


def _is_source_expired(plan: Plan, source: SourceSnapshot, day: date, record: DayRecord) -> bool:
    """Return whether the source has lost a partition that `day` was computed from.

    A late row can recreate an old partition. A retained day therefore stays retained until the
    source has at least as many rows for it as it had before.
    """
    oldest_start = record.oldest_partition_start
    if oldest_start is None:
        padding_days = plan.job.padding_days if get_partition_lifetime(source.table) else 0
        oldest_start = get_midnight(day - padding_days * DAY)
    if oldest_start < source.retention_start:
        return True
    return record.is_retained and (
        record.source_row_count is None or source.get_input(day).row_count < record.source_row_count
    )
