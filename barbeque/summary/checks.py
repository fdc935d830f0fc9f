"""Run a job's checks on new rows before they replace the old ones."""

import uuid
from collections.abc import Iterator
from contextlib import contextmanager

from barbeque.bigquery.queries import QueryExecutor
from barbeque.bigquery.table_schema import MANAGED_LABELS
from barbeque.config.identifiers import TableName
from barbeque.config.models import Check, Job
from barbeque.sql.summary_query import build_check_query
from barbeque.summary.results import JobResult
from etl_common.checks import CheckFailedError, CheckResult, enforce_checks
from etl_common.errors import PipelineError

_FAILURE_HINT = "The days were not replaced. To write them anyway, pass --accept-check NAME."


@contextmanager
def stage_checked_rows(
    executor: QueryExecutor, job: Job, query: str, result: JobResult
) -> Iterator[str]:
    """Check the rows of `query`, and yield a query for exactly the rows that were checked.

    They are stored in a temporary table, so the source is scanned once for all checks.
    """
    if not job.checks:
        yield query
        return
    table = job.target.add_suffix(f"__bbq_check_{uuid.uuid4().hex[:8]}")
    try:
        executor.run_query(
            f"create table `{table}` options (labels = {list(MANAGED_LABELS.items())}, "
            "expiration_timestamp = timestamp_add(current_timestamp(), interval 1 day))\n"
            f"as {query}"
        )
        violations = list(filter(None, (_run_check(executor, item, table) for item in job.checks)))
        result.checks += violations
        try:
            warnings = enforce_checks(violations, hint=_FAILURE_HINT)
        except CheckFailedError as error:
            raise PipelineError(f"{job.path}: {error}") from error
        for warning in warnings:
            result.add_warning(str(warning))
        yield f"select * from `{table}`"
    finally:
        executor.client.delete_table(table)


def _run_check(executor: QueryExecutor, check: Check, table: TableName) -> CheckResult | None:
    """Return the violation of `check` by the rows of `table`, or None."""
    if not (rows := executor.read_rows(build_check_query(check, table))):
        return None
    samples = ", ".join(row["sample"] for row in rows)
    message = f"{rows[0]['row_count']:,} offending rows, such as {samples}"
    return CheckResult(check.name, check.level, message)
