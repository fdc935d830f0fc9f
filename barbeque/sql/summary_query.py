"""The queries of a summary job. The SELECT that `--sql` prints has upper-case keywords."""

from collections.abc import Sequence

from barbeque.config.date_range import DateRange, Period, merge_ranges
from barbeque.config.identifiers import TableName, quote_identifier
from barbeque.config.models import DAY_COLUMN, INGESTION_TIME, Check, Column, Job
from barbeque.sql.replacement import Replacement
from etl_common.errors import UsageError

_MAX_SAMPLE_ROWS = 3
_TRUNCATION_UNITS = {Period.WEEK: "ISOWEEK", Period.MONTH: "MONTH"}
_FUNCTION_TEMPLATES = {
    "sum": "SUM({})",
    "count": "COUNT({})",
    "min": "MIN({})",
    "max": "MAX({})",
    "avg": "AVG({})",
    "count_distinct": "COUNT(DISTINCT {})",
    "approx_count_distinct": "APPROX_COUNT_DISTINCT({})",
}


def build_select(job: Job, ranges: Sequence[DateRange]) -> str:
    """Return the query that summarises `ranges`, which consist of whole periods."""
    partition_column = _get_partition_column(job)
    time_column = quote_identifier(job.time_field) if job.time_field else partition_column
    source_ranges = merge_ranges(map(job.get_source_range, ranges))
    filters = [build_range_filter(partition_column, source_ranges)]
    day = f"DATE({time_column})"
    if job.timezone:
        if time_column == INGESTION_TIME:
            raise UsageError(
                f"{job.path}: timezone: {job.timezone} needs a TIMESTAMP column as time_field "
                f"or partition_field, because {INGESTION_TIME} has no exact time of day"
            )
        day = f'DATE({time_column}, "{job.timezone}")'
        filters.append(build_range_filter(day, ranges))
    elif job.time_field:
        filters.append(build_range_filter(time_column, ranges))
    if job.time_field:
        filters.append(_build_padding_filter(job))
    if job.condition:
        filters.append(f"({job.condition})")
    if unit := _TRUNCATION_UNITS.get(job.period):
        day = f"DATE_TRUNC({day}, {unit})"
    select_list = ",\n  ".join([f"{day} AS {DAY_COLUMN}", *map(_build_select_item, job.columns)])
    where_clause = "\n  AND ".join(filters)
    ordinals = ", ".join(map(str, range(1, len(job.keys) + 2)))
    return (
        f"SELECT\n  {select_list}\nFROM `{job.source}`\nWHERE {where_clause}\nGROUP BY {ordinals}"
    )


def build_excluded_row_count(job: Job, ranges: Sequence[DateRange]) -> str:
    """Return the query that counts rows stored in `ranges` that are outside the padding."""
    filters = [
        build_range_filter(_get_partition_column(job), ranges),
        f"not coalesce({_build_padding_filter(job)}, false)",
        *([f"({job.condition})"] if job.condition else []),
    ]
    return f"select count(*) from `{job.source}` where {' and '.join(filters)}"


def build_check_query(check: Check, summary_table: TableName) -> str:
    """Return the query for the count of offending rows, and the first of them as JSON."""
    return (
        f"with summary as (select * from `{summary_table}`)\n"
        "select count(*) over () as row_count, to_json_string(offending_row) as sample\n"
        f"from (\n{check.sql}\n) as offending_row limit {_MAX_SAMPLE_ROWS}"
    )


def build_replacement(
    job: Job, ranges: Sequence[DateRange], table: TableName, query: str | None = None
) -> Replacement:
    """Return the replacement of `ranges` in `table` with `query`, by default their summary."""
    columns = [DAY_COLUMN, *(column.name for column in job.columns)]
    delete_filter = build_range_filter(f"existing.{DAY_COLUMN}", ranges)
    return Replacement(table, delete_filter, query or build_select(job, ranges), columns, columns)


def build_range_filter(expression: str, ranges: Sequence[DateRange]) -> str:
    """Compare `expression` with literals, the form for which BigQuery prunes partitions.

    A literal without a time of day is valid for DATE, DATETIME and TIMESTAMP columns.
    """
    time = " 00:00:00" if expression == INGESTION_TIME else ""
    terms = [
        f'{expression} >= "{date_range.start}{time}" AND {expression} < "{date_range.end}{time}"'
        for date_range in ranges
    ]
    return terms[0] if len(terms) == 1 else "((" + ") OR (".join(terms) + "))"


def _get_partition_column(job: Job) -> str:
    """Return the source's partition column as SQL."""
    return quote_identifier(job.partition_field or INGESTION_TIME)


def _build_padding_filter(job: Job) -> str:
    """Apply the padding to each row, so that a day's result does not depend on the range."""
    time_column = quote_identifier(job.time_field or INGESTION_TIME)
    day_difference = f"DATE_DIFF(DATE({time_column}), DATE({_get_partition_column(job)}), DAY)"
    return f"ABS({day_difference}) <= {job.padding_days}"


def _build_select_item(column: Column) -> str:
    """Return the expression of `column` with its alias."""
    expression, name = _build_expression(column), quote_identifier(column.name)
    return expression if expression == name else f"{expression} AS {name}"


def _build_expression(column: Column) -> str:
    """Return the SQL expression of a key or an aggregate."""
    if column.operands:
        return f"SAFE_DIVIDE({', '.join(map(_build_expression, column.operands))})"
    if column.field is None:
        return f"COUNT(IF(({column.condition}), 1, NULL))" if column.condition else "COUNT(*)"
    value = quote_identifier(column.field)
    if column.condition:
        value = f"IF(({column.condition}), {value}, NULL)"
    if column.quantile is not None:
        index, quantile_count = column.quantile.as_integer_ratio()
        return f"APPROX_QUANTILES({value}, {quantile_count})[SAFE_OFFSET({index})]"
    return _FUNCTION_TEMPLATES[column.func].format(value) if column.func else value
