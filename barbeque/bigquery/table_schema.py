"""Describe and compare the columns and the partitioning of tables."""

import logging
from collections.abc import Collection, Iterator, Mapping, Sequence
from datetime import date

from google.cloud import bigquery

from barbeque.bigquery.partitions import get_partition_lifetime, is_partition_expired
from barbeque.config.date_range import DAY, get_midnight
from barbeque.config.models import INGESTION_TIME
from etl_common.bigquery.types import normalize_type_name

log = logging.getLogger(__name__)

MANAGED_LABELS = {"managed_by": "bbq"}


def build_schema(column_types: Mapping[str, str]) -> list[bigquery.SchemaField]:
    """Return a nullable field for each entry of `column_types`."""
    return [bigquery.SchemaField(name, type_name) for name, type_name in column_types.items()]


def build_partitioned_table(
    reference: bigquery.TableReference, column_types: Mapping[str, str], field: str | None
) -> bigquery.Table:
    """Describe a table partitioned by day on `field`, or for None by ingestion time."""
    table = bigquery.Table(reference, build_schema(column_types))
    table.time_partitioning = bigquery.TimePartitioning("DAY", field)
    return table


def get_column_types(schema: Sequence[bigquery.SchemaField], prefix: str = "") -> dict[str, str]:
    """Map each column, and each nested field outside an array, to its type."""
    column_types = {}
    for field in schema:
        path, type_name = prefix + field.name, normalize_type_name(field.field_type)
        if field.mode == "REPEATED":
            column_types[path] = f"REPEATED {type_name}"
        else:
            column_types |= {path: type_name} | get_column_types(field.fields, f"{path}.")
    return column_types


def get_lower_case_column_types(table: bigquery.Table) -> dict[str, str]:
    """Map the lower-case name of each column of `table` to its type."""
    return {name.lower(): type_name for name, type_name in get_column_types(table.schema).items()}


def describe_partitioning(table: bigquery.Table) -> str:
    """Describe how `table` is partitioned, as a predicate for a message."""
    if table.table_type not in (None, "TABLE"):
        return f"a {table.table_type.lower().replace('_', ' ')}"
    if partitioning := table.time_partitioning:
        return f"partitioned by {partitioning.type_} on {partitioning.field or INGESTION_TIME}"
    return "partitioned by integer range" if table.range_partitioning else "not partitioned"


def format_differences(
    actual: bigquery.Table, expected: bigquery.Table, optional_columns: Collection[str] = ()
) -> str:
    """List the differences, one per line. `actual` may lack the lower-case `optional_columns`."""
    return "".join(f"\n  {line}" for line in _list_differences(actual, expected, optional_columns))


def warn_of_expiry(table: bigquery.Table, first_day: date) -> None:
    """Log a warning if the partition `first_day` of `table` expires as soon as it is written."""
    lifetime = get_partition_lifetime(table)
    if lifetime and is_partition_expired(table, get_midnight(first_day + DAY)):
        log.warning("%s keeps only the last %d days", table.table_id, lifetime.days)


def _list_differences(
    actual: bigquery.Table, expected: bigquery.Table, optional_columns: Collection[str]
) -> Iterator[str]:
    """Compare the partitioning, then the columns. Column order and letter case are ignored."""
    actual_partitioning, expected_partitioning = map(describe_partitioning, (actual, expected))
    if actual_partitioning.lower() != expected_partitioning.lower():
        yield f"it is {actual_partitioning}, but should be {expected_partitioning}"
    actual_types, expected_types = map(get_lower_case_column_types, (actual, expected))
    for name in actual_types | expected_types:
        if name not in actual_types:
            if name not in optional_columns:
                yield f"missing column {name} {expected_types[name]}"
        elif name not in expected_types:
            yield f"extra column {name} {actual_types[name]}"
        elif actual_types[name] != expected_types[name]:
            yield f"column {name} is {actual_types[name]}, but should be {expected_types[name]}"
