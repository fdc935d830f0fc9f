"""Validate a job against the schema of its source."""

from collections.abc import Sequence
from dataclasses import replace

from google.cloud import bigquery

from barbeque.bigquery.partitions import get_partition_lifetime
from barbeque.bigquery.table_schema import describe_partitioning, get_column_types
from barbeque.config.date_range import DAY, Period
from barbeque.config.models import COUNT_COLUMN, DAY_COLUMN, INGESTION_TIME, Column, Job
from barbeque.summary.definition import Definition
from etl_common.errors import UsageError

_TIME_TYPES = ("DATE", "DATETIME", "TIMESTAMP")
_NUMERIC_TYPES = ("INTEGER", "FLOAT", "NUMERIC", "BIGNUMERIC")
_ADDITIVE_TYPES = (*_NUMERIC_TYPES, "INTERVAL")
_SCALAR_TYPES = ("STRING", "BYTES", "BOOLEAN", *_ADDITIVE_TYPES, "TIME", *_TIME_TYPES)
_ACCEPTED_TYPES = {"sum": _ADDITIVE_TYPES, "avg": _ADDITIVE_TYPES, "count": None}
_MAX_PERIOD_DAYS = {Period.WEEK: 7, Period.MONTH: 31}

_DISTINCT_COUNTS = ("count_distinct", "approx_count_distinct")
_NON_ADDITIVE_FUNCTIONS = ("avg", "ratio", "approx_quantile")
# For each function, the upstream functions whose results it cannot combine.
_INVALID_UPSTREAM_FUNCTIONS = {
    "sum": (*_NON_ADDITIVE_FUNCTIONS, *_DISTINCT_COUNTS),
    "avg": _NON_ADDITIVE_FUNCTIONS,
    "approx_quantile": _NON_ADDITIVE_FUNCTIONS,
}


def resolve_job(job: Job, source: bigquery.Table) -> Job:
    """Validate the time settings of `job`, and return it with the source's partition field."""
    job = replace(job, partition_field=_get_partition_field(job, source))
    if job.time_field:
        _get_field_type(job, "time_field", job.time_field, source, _TIME_TYPES)
        if job.time_field.lower() == str(job.partition_field).lower():
            job = replace(job, time_field=None, padding_days=0)
    if job.timezone:
        time_field = job.time_field or str(job.partition_field)
        _get_field_type(job, "timezone", time_field, source, ["TIMESTAMP"])
    lifetime = get_partition_lifetime(source)
    if lifetime and lifetime < _MAX_PERIOD_DAYS.get(job.period, 0) * DAY:
        raise UsageError(
            f"{job.path}: period: {job.source} keeps only {lifetime.days} days, which is less "
            f"than a {job.period}; use a daily summary of it as this job's table"
        )
    return job


def get_summary_column_types(job: Job, source: bigquery.Table) -> dict[str, str]:
    """Validate the columns of `job`, and return the type of each column of its summary."""
    types = {column.name: _get_result_type(job, column, source) for column in job.columns}
    return {DAY_COLUMN: "DATE"} | types


def validate_rollup(job: Job, upstream: Definition) -> None:
    """Reject a job that would compute wrong values from the rows of the summary `upstream`."""
    if upstream.period not in (Period.DAY, job.period):
        raise UsageError(
            f"{job.path}: period: {job.source} has one row per {upstream.period}, which cannot "
            f"be regrouped by {job.period}; accepted: {upstream.period}"
        )
    upstream_keys = {name for name in upstream.columns if upstream.get_function(name) == "key"}
    keys = {str(key.field).lower() for key in job.keys}
    if upstream.period is job.period and upstream_keys <= keys and not job.time_field:
        return  # each group has exactly one upstream row
    for column in job.aggregates:
        upstream_function = upstream.get_function(column.field or "")
        if upstream_function in _INVALID_UPSTREAM_FUNCTIONS.get(str(column.func), ()):
            remedy = (
                "store sums and counts there, and use `func: ratio` on their sums"
                if upstream_function in ("avg", "ratio")
                else f"compute {upstream_function} from the original table"
            )
            raise UsageError(
                f"{job.path}: aggr: {column.func} of {column.field} would be wrong, because "
                f"{job.source} computes that column with {upstream_function}; {remedy}"
            )


def infer_definition(table: bigquery.Table) -> Definition:
    """Infer the functions of a summary without state from its default column names."""
    functions = (*_DISTINCT_COUNTS, "sum", "count", "min", "max", "avg")
    columns = {
        name: next((func for func in functions if name.endswith(f"_{func}")), "key")
        for name in (field.name.lower() for field in table.schema)
        if name not in (DAY_COLUMN, COUNT_COLUMN)
    }
    return Definition(Period.DAY, "", columns)


def _get_partition_field(job: Job, source: bigquery.Table) -> str:
    """Return the column that `source` is partitioned by."""
    partitioning = source.time_partitioning
    if not partitioning or (not partitioning.field and partitioning.type_ not in ("DAY", "HOUR")):
        raise UsageError(
            f"{job.path}: table: {job.source} is {describe_partitioning(source)}; accepted: a "
            "table partitioned by day of ingestion or by a DATE, DATETIME or TIMESTAMP column"
        )
    field = partitioning.field or INGESTION_TIME
    if job.partition_field and job.partition_field.lower() != field.lower():
        raise UsageError(
            f"{job.path}: partition_field: {job.source} is not partitioned by "
            f"{job.partition_field}; accepted: {field}"
        )
    if job.timezone and not (job.time_field or partitioning.field):
        raise UsageError(
            f"{job.path}: timezone: {job.timezone} needs time_field, "
            f"because {job.source} is partitioned by ingestion time"
        )
    return field


def _get_result_type(job: Job, column: Column, source: bigquery.Table) -> str:
    """Return the type of a key or an aggregate."""
    for operand in column.operands:
        if (operand_type := _get_result_type(job, operand, source)) not in _NUMERIC_TYPES:
            raise UsageError(
                f"{job.path}: aggr: ratio: {operand.name} is {operand_type}, "
                f"not one of {', '.join(_NUMERIC_TYPES)}"
            )
    if column.field is None:
        return "FLOAT" if column.operands else "INTEGER"
    key = f"aggr: {column.func}" if column.func else "keys"
    accepted_types = _ACCEPTED_TYPES.get(column.func or "", _SCALAR_TYPES)
    field_type = _get_field_type(job, key, column.field, source, accepted_types)
    if column.func in ("count", *_DISTINCT_COUNTS):
        return "INTEGER"
    return "FLOAT" if (column.func, field_type) == ("avg", "INTEGER") else field_type


def _get_field_type(
    job: Job, key: str, field: str, source: bigquery.Table, accepted_types: Sequence[str] | None
) -> str:
    """Return the type of `field` in `source`, which must be in `accepted_types` unless None."""
    types = get_column_types(source.schema)
    field_type = next((types[name] for name in types if name.lower() == field.lower()), None)
    if field_type is None:
        problem = f"{job.source} has no column {field}"
    elif accepted_types and field_type not in accepted_types:
        problem = f"{field} is {field_type}, not one of {', '.join(accepted_types)}"
    else:
        return field_type
    valid_names = [name for name in types if not accepted_types or types[name] in accepted_types]
    raise UsageError(f"{job.path}: {key}: {problem}; accepted: {', '.join(valid_names) or 'none'}")
