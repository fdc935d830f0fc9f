"""Prepare the beeline script that copies the recorded steps to the Hive log table."""

from itertools import batched
from pathlib import Path

from zomato_etl.app.context import JobContext
from zomato_etl.app.hadoop import table_ddl
from zomato_etl.app.hadoop.hive_client import write_script
from zomato_etl.app.hadoop.hql_templates import quote_literal, render_template
from zomato_etl.app.state.runs import LogStatus, Step, format_timestamp

_ROW_BATCH_SIZE = 200


def write_insert_script(context: JobContext) -> Path | None:
    """Write the script for the unlogged steps. Return None if there are none or Hive is stopped."""
    steps = context.history.list_unlogged_steps()
    if not steps or not context.backend.is_running():
        return None
    context.backend.get_hive_endpoint()  # raises if the server does not start
    config, table = context.config, context.tables.log
    may_be_logged = any(step.log_status is LogStatus.SENDING for step in steps)
    statements = []
    if may_be_logged or context.partitions.get_extra_column_count(context.tables.raw) is None:
        statements = [
            table_ddl.build_create_database(config),
            table_ddl.build_create_table(config, table),
        ]
    template_name = "dml/insert_missing_log_rows" if may_be_logged else "dml/insert_log_rows"
    for batch in batched(steps, _ROW_BATCH_SIZE, strict=False):
        rows = ",\n".join(map(_format_row, batch))
        statements.append(
            render_template(
                config, template_name, table=table.qualified_name, count=str(len(batch)), rows=rows
            )
        )
    script_path = context.workspace.scratch_directory / "insert_log_rows.hql"
    write_script(script_path, statements)
    context.history.set_log_status(steps, LogStatus.SENDING)
    return script_path


def confirm_insert(context: JobContext) -> None:
    """Record that beeline has run the script."""
    steps = [
        step
        for step in context.history.list_unlogged_steps()
        if step.log_status is LogStatus.SENDING
    ]
    context.history.set_log_status(steps, LogStatus.SENT)


def _format_row(step: Step) -> str:
    """Return the six values of the row for `step`."""
    texts = map(quote_literal, (step.job_id, step.name, step.command))
    times = (
        f"cast({quote_literal(format_timestamp(timestamp))} as timestamp)"
        for timestamp in (step.started_at, step.ended_at)
    )
    return ", ".join([*texts, *times, quote_literal(step.status)])
