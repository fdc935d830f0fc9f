"""Write the selected days of one job, and keep its state table consistent with them."""

import uuid
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import date

from google.cloud import bigquery
from msgspec.structs import replace

from barbeque.bigquery.errors import QueryFailedError
from barbeque.bigquery.partitions import read_partitions
from barbeque.bigquery.queries import QueryExecutor
from barbeque.bigquery.table_schema import get_lower_case_column_types, warn_of_expiry
from barbeque.config.date_range import DateRange, Period, format_ranges
from barbeque.config.identifiers import TableName
from barbeque.config.models import DAY_COLUMN
from barbeque.sql import summary_query
from barbeque.sql.replacement import Replacement
from barbeque.summary import target
from barbeque.summary.checks import stage_checked_rows
from barbeque.summary.ownership import get_generation
from barbeque.summary.planner import Plan
from barbeque.summary.results import JobResult, WriteResult
from barbeque.summary.selection import Inventory, Selection
from barbeque.summary.state import DayRecord, StateStore
from etl_common.output import show_progress


def read_row_counts(executor: QueryExecutor, table: bigquery.Table | None) -> dict[date, int]:
    """Return the row count of each non-empty day of the summary `table`."""
    partitions = read_partitions(executor, table) if table else []
    return {partition.start.date(): partition.row_count for partition in partitions}


def _create_write_id() -> str:
    """Return a random id."""
    return uuid.uuid4().hex[:12]


@dataclass(frozen=True)
class SummaryWriter:
    """Applies `selection` to the target of `plan`, and reports to `result`."""

    executor: QueryExecutor
    plan: Plan
    inventory: Inventory
    selection: Selection
    result: JobResult

    def write_summary(self) -> None:
        """Update the target in place, or rebuild it if its schema cannot be altered."""
        plan, job, client = self.plan, self.plan.job, self.executor.client
        if self.selection.days or plan.needs_rename:
            self.executor.wait_for_earlier_jobs()
        if plan.needs_rename and client.get_table(job.target) is None:
            target.rename_staging_table(self.executor, job)
        if self.selection.days and not plan.target_matches_schema:  # validate before any DDL
            first_range = job.period.get_range(self.selection.days[0])
            self.executor.run_dry(summary_query.build_select(job, [first_range]))
        if plan.differences:
            self._rebuild_table()
        else:
            self._update_table()

    def _update_table(self) -> None:
        """Replace the days in batches.

        A batch's records are marked unverified before its merge and completed after it. A kill
        in between therefore leaves days that the next `sync` recomputes.
        """
        plan, executor = self.plan, self.executor
        table = target.prepare_target(executor.client, plan)
        store = StateStore(executor.client, plan.job.target, get_generation(table))
        records = {**self.inventory.records, **self._build_retained_records()}
        unsaved = {day: new for day, new in records.items() if new != plan.state.records.get(day)}
        if self.selection.days:
            warn_of_expiry(table, self.selection.days[0])
        elif unsaved or plan.state.definition != plan.definition:
            store.update_state(executor, unsaved, plan.definition)
        for days in plan.job.period.split_into_batches(self.selection.days):
            with self._prepare_replacement(days, plan.job.target) as replacement:
                pending = self._build_pending_records(days)
                definition = plan.state.definition or plan.definition
                store.update_state(executor, unsaved | pending, definition)
                try:
                    write = self._replace_days(days, replacement)
                except QueryFailedError:
                    store.update_state(executor, {day: records.get(day) for day in pending})
                    raise
            self.result.writes.append(write)
            store.update_state(executor, self._verify_write(table, days, write), plan.definition)
            unsaved = {}

    def _rebuild_table(self) -> None:
        """Fill a staging table, store its state, and only then swap it with the target.

        After the target is deleted, the planner treats the staging table as the target, so a
        failed rename loses nothing.
        """
        plan, job, executor, client = self.plan, self.plan.job, self.executor, self.executor.client
        assert plan.actual_table is not None
        client.delete_table(job.staging_table)
        table = target.create_summary_table(client, plan, job.staging_table)
        records = {day: item for day, item in plan.state.records.items() if not item.row_count}
        records |= self._build_retained_records()
        writes = []
        try:
            self._copy_retained_days(plan.actual_table)
            for days in job.period.split_into_batches(self.selection.days):
                with self._prepare_replacement(days, job.staging_table) as replacement:
                    writes.append(self._replace_days(days, replacement))
                records |= self._verify_write(table, days, writes[-1])
            store = StateStore(client, job.target, get_generation(table))
            store.update_state(
                executor, records, plan.definition, get_generation(plan.actual_table)
            )
        except BaseException:
            client.delete_table(job.staging_table)
            raise
        client.delete_table(job.target)
        target.rename_staging_table(executor, job)
        self.result.writes += writes

    def _copy_retained_days(self, previous_table: bigquery.Table) -> None:
        """Copy the retained days to the staging table, in the columns that keep their type."""
        job = self.plan.job
        previous_types = get_lower_case_column_types(previous_table)
        types = get_lower_case_column_types(self.plan.expected_table)
        columns = [name for name in types if previous_types.get(name) == types[name]]
        select_list = ", ".join(f"`{name}`" for name in columns)
        for days in Period.DAY.split_into_batches(self.selection.retained_days):
            ranges = Period.DAY.list_ranges(days)
            day_filter = summary_query.build_range_filter(f"existing.{DAY_COLUMN}", ranges)
            query = f"select {select_list} from `{job.target}` as existing where {day_filter}"
            self.executor.replace_rows(
                Replacement(job.staging_table, day_filter, query, columns, columns)
            )

    @contextmanager
    def _prepare_replacement(self, days: Sequence[date], table: TableName) -> Iterator[Replacement]:
        """Count the excluded rows, run the checks, and yield the replacement of `days`."""
        job, ranges = self.plan.job, self.plan.job.period.list_ranges(days)
        query = summary_query.build_select(job, ranges)
        with show_progress(f"Summarising {format_ranges(ranges)} into {job.target}"):
            if job.time_field:
                self._count_excluded_rows(ranges)
            with stage_checked_rows(self.executor, job, query, self.result) as checked_query:
                yield summary_query.build_replacement(job, ranges, table, checked_query)

    def _count_excluded_rows(self, ranges: Sequence[DateRange]) -> None:
        """Report the source rows in `ranges` that no day counts."""
        job = self.plan.job
        rows = self.executor.read_rows(summary_query.build_excluded_row_count(job, ranges))
        if row_count := rows[0][0]:
            self.result.excluded_row_count += row_count
            self.result.add_warning(
                f"{row_count:,} rows stored on {format_ranges(ranges)} count on no day: their "
                f"{job.time_field} is null or outside partition_padding day_{job.padding_days}"
            )

    def _replace_days(self, days: Sequence[date], replacement: Replacement) -> WriteResult:
        """Run `replacement`, which writes `days`."""
        result = self.executor.replace_rows(replacement)
        return WriteResult(
            self.plan.job.period.list_ranges(days),
            result.inserted_row_count,
            result.deleted_row_count,
            result.bytes_processed,
            result.job_id,
        )

    def _verify_write(
        self, table: bigquery.Table, days: Sequence[date], write: WriteResult
    ) -> dict[date, DayRecord]:
        """Return the records of the written `days`, and report those that became empty.

        If a concurrent run has added rows too, the counts differ and the days stay unverified.
        """
        row_counts = read_row_counts(self.executor, table)
        is_verified = sum(row_counts.get(day, 0) for day in days) == write.inserted_row_count
        previous_counts = self.inventory.row_counts
        if cleared := [day for day in days if day in previous_counts and day not in row_counts]:
            self.result.add_warning(
                f"deleted {sum(previous_counts[day] for day in cleared):,} rows of "
                f"{format_ranges(self.plan.job.period.list_ranges(cleared))} from "
                f"{self.plan.job.target}: the source has no matching rows"
            )
        return {
            day: self._build_record(day, row_counts.get(day, 0), is_verified)
            for day in days
            if day in row_counts or day in self.inventory.statuses
        }

    def _build_record(self, day: date, row_count: int, is_verified: bool) -> DayRecord:
        """Return the record of `day`, computed from the source snapshot."""
        day_input = self.inventory.source.get_input(day)
        return DayRecord(
            self.plan.definition,
            row_count,
            source_version=day_input.version if is_verified else "",
            source_row_count=day_input.row_count,
            oldest_partition_start=day_input.oldest_partition_start,
            write_id=_create_write_id(),
        )

    def _build_pending_records(self, days: Sequence[date]) -> dict[date, DayRecord]:
        """Return records that are true whether or not the merge of `days` commits."""
        records = {}
        for day in days:
            if day in self.inventory.row_counts:
                record = self.inventory.records[day]
                definition = record.definition.mark_uncertain(self.plan.definition)
                records[day] = replace(
                    record, definition=definition, source_version="", write_id=_create_write_id()
                )
            elif day in self.inventory.statuses:
                records[day] = self._build_record(day, 0, is_verified=False)
        return records

    def _build_retained_records(self) -> dict[date, DayRecord]:
        """Mark the retained days, and accept their values under the current definition."""
        records = {}
        for day in self.selection.retained_days:
            record = self.inventory.records[day]
            definition = self.plan.definition.select_columns(record.definition.columns)
            records[day] = replace(record, definition=definition, is_retained=True)
        return records
