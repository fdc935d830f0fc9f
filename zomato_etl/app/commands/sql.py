"""`zomato sql`: run one statement."""

import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from etl_common.errors import UsageError
from etl_common.locks import is_locked
from zomato_etl.app.config.workspace import PACKAGED_WRAPPER
from zomato_etl.app.context import JobContext
from zomato_etl.app.hadoop.hive_client import HiveSession, QueryResult


@contextmanager
def execute_query(
    context: JobContext, statement: str, *, in_database: bool = True
) -> Iterator[QueryResult]:
    """Run `statement`. A stopped embedded server is started for the block."""
    statement = strip_statement(statement)
    with open_query_session(context) as (session, setup):
        yield session.run_query(statement, setup if in_database else [])


def strip_statement(statement: str) -> str:
    """Return `statement` without surrounding space and a final semicolon; reject an empty one."""
    if stripped := statement.strip().removesuffix(";").strip():
        return stripped
    raise UsageError("the query is empty")


@contextmanager
def open_query_session(context: JobContext) -> Iterator[tuple[HiveSession, list[str]]]:
    """Yield a session with no timeout, and the statements that select the job's database."""
    with context.backend.keep_running():
        insert_pending_log_rows(context)
        database_exists = not context.settings.embedded or context.history.has_steps()
        with context.backend.open_session(use_timeout=False) as session:
            yield session, [f"use `{context.settings.database}`"] if database_exists else []


def insert_pending_log_rows(context: JobContext) -> None:
    """Insert the log table rows that were recorded while the embedded server was stopped."""
    if not context.settings.embedded or is_locked(context.workspace.lock_path):
        return
    if context.history.list_unlogged_steps():
        subprocess.run(
            ["bash", PACKAGED_WRAPPER, "--send-log"],
            env=context.config.environment,
            stdout=sys.stderr,
            check=False,  # the rows stay pending, and the wrapper prints a warning
        )
