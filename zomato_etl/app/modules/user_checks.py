"""The user's checks: HQL files in hive/checks that select offending rows of the new input."""

import re
from collections.abc import Mapping
from itertools import islice
from pathlib import Path
from string import Template

from etl_common.errors import PipelineError
from zomato_etl.app.context import JobContext
from zomato_etl.app.hadoop.hive_client import HiveSession
from zomato_etl.app.hadoop.hql_templates import quote_literal
from zomato_etl.app.modules.check_policy import Violation, get_check_levels, list_user_checks
from zomato_etl.app.modules.hive_tables import build_partition_statements, create_raw_table_copy
from zomato_etl.app.state.partitions import RawFile
from zomato_etl.spark.schema import FIELDS

_MAX_EXAMPLE_ROWS = 3


def list_enabled_user_checks(context: JobContext) -> dict[str, Path]:
    """Return the user's checks whose level is not `off`."""
    levels = get_check_levels(context)
    return {name: path for name, path in list_user_checks(context).items() if name in levels}


def run_user_checks(
    context: JobContext, session: HiveSession, staged_files: Mapping[Path, RawFile]
) -> list[Violation]:
    """Move the local `staged_files` to a staging table, and run each check on a view of it."""
    database, raw_table = context.settings.database, context.tables.raw
    staging_table = raw_table._replace(
        qualified_name=f"`{database}`.`{raw_table.name}_check_staging`",
        location=f"{raw_table.location}.staging",
    )
    view_name = f"`{database}`.`{raw_table.name}_check_input`"
    cleanup = [
        f"drop view if exists {view_name}",
        f"drop table if exists {staging_table.qualified_name}",
    ]
    session.run_statements(cleanup)
    context.file_system.remove_paths([staging_table.location])
    context.file_system.move_from_local(
        {
            f"{staging_table.location}/{file.relative_path}": path
            for path, file in staged_files.items()
        }
    )
    filedates = sorted({raw_file.filedate for raw_file in staged_files.values()})
    column_types = {field.column: field.type for field in FIELDS}
    column_types |= {column.name: column.type for column in context.deliveries.list_extra_columns()}
    columns = ", ".join(
        f"cast(nullif(`{name}`, '') as {type_name}) as `{name}`"
        for name, type_name in column_types.items()
    )
    try:
        create_raw_table_copy(context, session, staging_table)
        specs = [f"filedate = {quote_literal(filedate)}" for filedate in filedates]
        session.run_statements(
            [
                *build_partition_statements(context, "add", staging_table, specs),
                f"create view {view_name} as select {columns}, filedate"
                f" from {staging_table.qualified_name}",
            ]
        )
        return [
            Violation(name, message)
            for name, path in list_enabled_user_checks(context).items()
            if (message := _run_check(context, session, path, view_name))
        ]
    finally:
        session.run_statements(cleanup)
        context.file_system.remove_paths([staging_table.location])


def _run_check(context: JobContext, session: HiveSession, path: Path, view_name: str) -> str:
    """Run the query in `path`. Return a description of its first rows, or "" if it has none."""
    tables = context.tables
    try:
        query = Template(re.sub(r"(?m)^\s*--.*", "", path.read_text("utf-8-sig"))).safe_substitute(
            input=view_name,
            summary_table=tables.summary.qualified_name,
            country_table=tables.countries.qualified_name,
        )
        setup = [f"use `{context.settings.database}`"]
        columns, rows = session.run_query(query.strip().removesuffix(";"), setup)
        examples = [
            dict(zip(columns, row, strict=False)) for row in islice(rows, _MAX_EXAMPLE_ROWS)
        ]
    except (PipelineError, UnicodeDecodeError) as error:
        raise PipelineError(f"{path}: {error}") from None
    return (
        f"{path.name} selects rows, such as {'; '.join(map(str, examples))[:1000]}"
        if examples
        else ""
    )
