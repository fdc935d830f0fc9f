"""Read the partitions of a table from its metadata."""

from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from dateutil.relativedelta import relativedelta
from google.cloud import bigquery

from barbeque.bigquery.queries import QueryExecutor
from barbeque.config.date_range import FIRST_DAY
from barbeque.config.models import INGESTION_TIME

# The timestamp format and the duration of a partition, by the length of its id.
_PARTITION_ID_FORMATS = {
    4: ("%Y", relativedelta(years=1)),
    6: ("%Y%m", relativedelta(months=1)),
    8: ("%Y%m%d", relativedelta(days=1)),
    10: ("%Y%m%d%H", relativedelta(hours=1)),
}
# A partition that expires within this margin can be gone by the time a query reads it.
_EXPIRY_MARGIN = timedelta(hours=1)


@dataclass(frozen=True)
class Partition:
    """The rows from `start` to `end` (exclusive). `version` changes when they change."""

    start: datetime
    end: datetime
    row_count: int
    version: str


def read_partitions(executor: QueryExecutor, table: bigquery.Table) -> list[Partition]:
    """Return the non-empty time partitions of `table`, without scanning its columns."""
    dataset = f"{table.project}.{table.dataset_id}"
    rows = executor.read_rows(
        f"select * from `{dataset}.INFORMATION_SCHEMA.PARTITIONS` "
        f'where table_name = "{table.table_id}"',
        is_metadata=True,
    )
    if any(row["partition_id"] is None and row["total_rows"] for row in rows):
        # The emulator lists no ingestion-time partitions. This query reads only the pseudocolumn.
        rows = executor.read_rows(
            f'select format_timestamp("%Y%m%d", {INGESTION_TIME}) as partition_id, '
            f"count(*) as total_rows from `{dataset}.{table.table_id}` "
            f'where {INGESTION_TIME} >= "{FIRST_DAY}" group by 1',
            is_metadata=True,
        )
    # Ids such as __NULL__ and __UNPARTITIONED__ belong to no day.
    return [
        _parse_partition(row) for row in rows if row["total_rows"] and row["partition_id"].isdigit()
    ]


def get_partition_lifetime(table: bigquery.Table) -> timedelta | None:
    """Return how long `table` keeps a partition after its end, or None for no expiry."""
    milliseconds = table.time_partitioning and table.time_partitioning.expiration_ms
    return timedelta(milliseconds=milliseconds) if milliseconds else None


def is_partition_expired(table: bigquery.Table, partition_end: datetime) -> bool:
    """Return whether the partition of `table` that ends at `partition_end` is at its expiry."""
    lifetime = get_partition_lifetime(table)
    return lifetime is not None and datetime.now(UTC) + _EXPIRY_MARGIN - partition_end >= lifetime


def _parse_partition(row: bigquery.Row) -> Partition:
    """Convert a row of INFORMATION_SCHEMA.PARTITIONS. The emulator has no modification time."""
    timestamp_format, duration = _PARTITION_ID_FORMATS[len(row["partition_id"])]
    start = datetime.strptime(row["partition_id"], timestamp_format).replace(tzinfo=UTC)
    version = f"{row['total_rows']} {row.get('last_modified_time')}"
    return Partition(start, start + duration, row["total_rows"], version)
