"""Create the tables, add their extra columns, and list and alter their partitions."""

from collections.abc import Iterable, Sequence
from itertools import batched
from typing import Literal
from urllib.parse import unquote

from etl_common.errors import PipelineError
from zomato_etl.app.config.tables import Table
from zomato_etl.app.context import JobContext
from zomato_etl.app.hadoop import table_ddl
from zomato_etl.app.hadoop.hive_client import HiveSession
from zomato_etl.app.hadoop.hql_templates import quote_literal, render_template

COUNTRY_CSV_NAME = "country_code.csv"
_PARTITION_BATCH_SIZE = 500
_MAX_FILTERED_LISTINGS = 5  # above this many filedates, one listing of all partitions is faster


def ensure_tables(context: JobContext, session: HiveSession) -> None:
    """Create the missing tables, columns and views. A recreated table will be filled again."""
    tables, store = context.tables, context.partitions
    present_names = table_ddl.list_table_names(context.config, session)
    all_tables = (tables.raw, tables.countries, tables.summary, tables.log)
    missing_tables = [table for table in all_tables if table.name not in present_names]
    for table in missing_tables:
        store.invalidate_table(table)
    if tables.countries in missing_tables:  # Spark does not create a managed table over a file
        context.file_system.remove_paths([f"{tables.countries.location}/{COUNTRY_CSV_NAME}"])
    table_ddl.create_tables(context.config, session, missing_tables)

    column_count = len(context.deliveries.list_extra_columns())
    outdated_tables = [
        table
        for table in (tables.raw, tables.summary)
        if store.get_extra_column_count(table) != column_count
    ]
    for table in outdated_tables:
        if table not in missing_tables and store.get_extra_column_count(table) is None:
            _validate_location(session, table)
        _add_extra_columns(context, session, table)
    table_ddl.create_views(context.config, session, set() if outdated_tables else present_names)
    for table in outdated_tables:
        store.save_table(table, column_count)


def create_raw_table_copy(context: JobContext, session: HiveSession, table: Table) -> None:
    """Create the empty external `table` with the columns of the raw table."""
    location = quote_literal(table.location)
    config = context.config
    session.run_statements(
        [
            render_template(
                config, "ddl/create_zomato", table=table.qualified_name, location=location
            )
        ]
    )
    _add_extra_columns(context, session, table)


def list_partitions(
    session: HiveSession, table: Table, specs: Sequence[str] | None = None
) -> set[tuple[str, ...]]:
    """Return the values of the partitions of `table`: at least those that match one of `specs`."""
    is_filtered = specs is not None and len(specs) <= _MAX_FILTERED_LISTINGS
    clauses = [f" partition ({spec})" for spec in specs or ()] if is_filtered else [""]
    return {
        tuple(unquote(part.partition("=")[2]) for part in name.split("/"))
        for clause in clauses
        for (name,) in session.run_query(f"show partitions {table.qualified_name}{clause}")[1]
    }


def build_partition_statements(
    context: JobContext, action: Literal["add", "drop"], table: Table, specs: Iterable[str]
) -> list[str]:
    """Return the statements that add or drop the partitions `specs`. No file is deleted."""
    separator = "\n" if action == "add" else ",\n"
    return [
        render_template(
            context.config,
            f"dml/{action}_partitions",
            table=table.qualified_name,
            partitions=separator.join(f"partition ({spec})" for spec in batch),
        )
        for batch in batched(specs, _PARTITION_BATCH_SIZE, strict=False)
    ]


def _add_extra_columns(context: JobContext, session: HiveSession, table: Table) -> None:
    """Append the extra columns that `table` lacks. In a CSV table they are strings."""
    if not (extra_columns := context.deliveries.list_extra_columns()):
        return
    existing_names = {
        str(row[0]).strip() for row in session.run_query(f"describe {table.qualified_name}")[1]
    }
    definitions = [
        f"`{column.name}` {column.type if table == context.tables.summary else 'string'}"
        for column in extra_columns
        if column.name not in existing_names
    ]
    if definitions:
        values = {"table": table.qualified_name, "columns": ", ".join(definitions)}
        session.run_statements([render_template(context.config, "ddl/add_columns", **values)])


def _validate_location(session: HiveSession, table: Table) -> None:
    """Raise PipelineError if the metastore has `table` at another location."""
    actual_location = table_ddl.get_table_location(session, table)
    if _strip_authority(actual_location) != _strip_authority(table.location):
        raise PipelineError(
            f"{table.qualified_name} already exists at {actual_location}, not at {table.location}:"
            " set hdfs_root to match it, or choose another database or table name"
        )


def _strip_authority(location: str) -> str:
    """Return the path of `location`. A server may add or rewrite the scheme and the host."""
    path = location.partition(":")[2]
    return "/" + path[2:].partition("/")[2] if path.startswith("//") else path
