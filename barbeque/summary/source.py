"""A snapshot of the metadata of everything that a job reads."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, date, datetime
from pathlib import Path

from google.cloud import bigquery

from barbeque.bigquery.partitions import Partition, is_partition_expired, read_partitions
from barbeque.bigquery.queries import QueryExecutor
from barbeque.config.date_range import DAY, FIRST_DAY, DateRange, get_midnight, merge_ranges
from barbeque.config.identifiers import TableName
from barbeque.config.models import Job
from barbeque.sql.summary_query import build_select
from barbeque.summary.definition import compute_hash
from barbeque.summary.planner import Plan, read_table_state
from barbeque.summary.state import DayRecord

# The version of data that an earlier job of a dry run would write.
_PENDING_VERSION = "pending"

# For each job file, the days that it would write in a dry run.
type PendingDays = Mapping[Path, Sequence[date]]


@dataclass(frozen=True)
class DayInput:
    """The source partitions that one day of the summary reads."""

    version: str
    row_count: int
    oldest_partition_start: datetime | None


class SourceSnapshot:
    """The `partitions` of the source `table`. `extra_version` covers all other inputs."""

    def __init__(
        self, job: Job, table: bigquery.Table, partitions: Sequence[Partition], extra_version: str
    ) -> None:
        self.table = table
        self._job, self._extra_version = job, extra_version
        self._partitions_by_day: dict[date, list[Partition]] = defaultdict(list)
        for partition in partitions:
            for day in DateRange.from_timestamps(partition.start, partition.end):
                self._partitions_by_day[day].append(partition)
        # The source has no data before this instant.
        self.retention_start = min(
            (item.start for item in partitions if not is_partition_expired(table, item.end)),
            default=datetime.max.replace(tzinfo=UTC),
        )

    def list_days(self) -> list[date]:
        """Return the first day of each period that reads at least one partition."""
        margin_days = self._job.padding_days + bool(self._job.timezone)
        ranges = merge_ranges(
            DateRange(day, day + DAY).add_padding(margin_days) for day in self._partitions_by_day
        )
        first_days = self._job.period.list_first_days(day for days in ranges for day in days)
        return [day for day in first_days if self.get_input(day).oldest_partition_start]

    def get_input(self, first_day: date) -> DayInput:
        """Describe the partitions that the period of `first_day` reads."""
        source_range = self._job.get_source_range(self._job.period.get_range(first_day))
        partitions = {item for day in source_range for item in self._partitions_by_day.get(day, ())}
        versions = sorted((partition.start, partition.version) for partition in partitions)
        return DayInput(
            compute_hash(versions, self._extra_version),
            sum(partition.row_count for partition in partitions),
            min((partition.start for partition in partitions if partition.row_count), default=None),
        )

    def is_buffered(self, first_day: date) -> bool:
        """Return whether the period has ended, but can still have rows in the streaming buffer.

        A buffered row of an ingestion-time partitioned table has a null `_PARTITIONTIME`, so no
        query counts it. A table partitioned by a column has no such delay.
        """
        buffer = self.table.streaming_buffer
        if buffer is None or buffer.oldest_entry_time is None or self.table.time_partitioning.field:
            return False
        end = get_midnight(self._job.period.get_range(first_day).end, self._job.timezone or UTC)
        return buffer.oldest_entry_time < end <= datetime.now(UTC)


def read_source(
    executor: QueryExecutor, plan: Plan, pending_days: PendingDays | None = None
) -> SourceSnapshot:
    """Read the metadata of the inputs of `plan`. `pending_days` is provided in a dry run."""
    job, client = plan.job, executor.client
    table = client.get_table(job.source) if plan.upstream else plan.source_table
    partitions: dict[datetime, Partition] = {}
    if table:
        partitions = {item.start: item for item in read_partitions(executor, table)}
        partitions |= _apply_records(
            partitions, read_table_state(client, job.source, table).records
        )
    if plan.upstream and pending_days:
        for day in pending_days[plan.upstream.job.path]:
            partition = partitions.get(get_midnight(day)) or _create_daily_partition(day, 1)
            partitions[partition.start] = replace(partition, version=_PENDING_VERSION)
    table = table or plan.source_table
    extra_version = f"{table.created} {_read_subquery_version(executor, plan, pending_days)}"
    return SourceSnapshot(job, table, list(partitions.values()), extra_version)


def _apply_records(
    partitions: Mapping[datetime, Partition], records: Mapping[date, DayRecord]
) -> dict[datetime, Partition]:
    """Return the `partitions` of a summary table, with the write ids of its `records`.

    A day that its job computed as empty gets an empty partition, so that it is not mistaken for
    an expired one. That does not apply before a day that was deleted from the table's start.
    """
    updated: dict[datetime, Partition] = {}
    has_seen_rows = False
    for day, record in sorted(records.items()):
        partition = partitions.get(get_midnight(day))
        has_seen_rows |= partition is not None
        is_interrupted = record.write_id and not record.source_version
        if partition or not record.row_count or is_interrupted:
            partition = partition or _create_daily_partition(day, 0)
            version = f"{partition.version} {record.write_id}"
            updated[partition.start] = replace(partition, version=version)
        elif not has_seen_rows:
            updated.clear()
    return updated


def _create_daily_partition(day: date, row_count: int) -> Partition:
    """Return a partition for `day` without a version."""
    return Partition(get_midnight(day), get_midnight(day + DAY), row_count, "")


def _read_subquery_version(
    executor: QueryExecutor, plan: Plan, pending_days: PendingDays | None
) -> str:
    """Return a hash of the metadata of the tables that the job's conditions read."""
    job, client = plan.job, executor.client
    if not re.search(r"(?i)\bselect\b", job.conditions):
        return ""
    if pending_days is not None and (
        not plan.are_inputs_ready
        or any(
            pending_days[dependency.job.path] and job.references_table(dependency.job.target)
            for dependency in plan.dependencies
        )
    ):
        return _PENDING_VERSION
    query = build_select(job, [job.period.get_range(FIRST_DAY)])
    excluded = [job.target] if job.references_table(job.source) else [job.target, job.source]
    excluded_keys = {name.get_comparison_key(client.project) for name in excluded}
    names = (
        TableName(reference.project, reference.dataset_id, reference.table_id)
        for reference in executor.run_dry(query).referenced_tables
    )
    tables: Iterable[bigquery.Table | None] = (
        client.get_table(name)
        for name in sorted(names, key=str)
        if name.get_comparison_key(client.project) not in excluded_keys
    )
    return compute_hash([(table.modified, table.num_rows) for table in tables if table])
