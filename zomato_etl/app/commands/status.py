"""`zomato status`: the health of the job. It starts no JVM."""

import time
from contextlib import nullcontext, suppress
from dataclasses import asdict
from typing import Any, Literal

import msgspec

from etl_common.checks import CheckResult
from etl_common.errors import PipelineError
from etl_common.locks import is_locked
from etl_common.output import print_table
from zomato_etl.app.commands.verify import REPAIR_ADVICE
from zomato_etl.app.context import JobContext
from zomato_etl.app.modules import input_discovery, verification
from zomato_etl.app.modules.check_policy import Check, assign_levels
from zomato_etl.app.modules.partition_selection import list_stale_filedates
from zomato_etl.app.modules.raw_changes import plan_raw_changes
from zomato_etl.app.orchestration.notifications import build_resume_command
from zomato_etl.app.parsing.filedates import add_days, convert_timestamp_to_filedate
from zomato_etl.app.state.deliveries import ChangeKind, ChangeStatus
from zomato_etl.app.state.runs import (
    KILLED_MESSAGE,
    Run,
    RunStatus,
    Step,
    build_failure,
    format_timestamp,
    get_duration_seconds,
)

_DEFAULT_RUN_COUNT = 5
_MAX_LISTED_NAMES = 8
_GAP_WINDOW_DAYS = 30

type HealthState = Literal["ok", "warning", "running", "failed", "stale"]


class StepReport(msgspec.Struct):
    """One module of a run."""

    module: int
    status: RunStatus
    seconds: float | None


class RunReport(msgspec.Struct):
    """The execution statistics of a run."""

    job_id: str
    operation: str
    status: RunStatus
    cause: str
    started: str
    ended: str | None
    seconds: float | None
    modules: list[StepReport]
    filedates: list[str]
    counts: dict[str, int]
    spark: dict[str, Any]
    checks: list[CheckResult]
    log: str


class FileReport(msgspec.Struct):
    """An input file whose rows are in the tables."""

    filedate: str
    name: str
    row_count: int


class StatusReport(msgspec.Struct):
    """The output of `zomato status --json`. Programs depend on these keys."""

    state: HealthState
    healthy: bool
    message: str
    last_load: str | None
    warehouse_running: bool
    waiting: dict[str, list[str]]
    missing_filedates: list[str]
    warnings: list[CheckResult]
    runs: list[RunReport]
    files: list[FileReport]


def build_status_report(context: JobContext, run_count: int = _DEFAULT_RUN_COUNT) -> StatusReport:
    """Return the state of the job and its last `run_count` runs."""
    is_active = is_locked(context.workspace.lock_path)
    # Only an active run changes the state, and then no slow call to Hive delays its commits.
    with context.database.read_transaction() if is_active else nullcontext():
        return _build_report(context, run_count, is_active)


def _build_report(context: JobContext, run_count: int, is_active: bool) -> StatusReport:
    """See `build_status_report`. `is_active` is whether a process holds the run lock."""
    runs = context.history.list_runs()
    steps = {run.id: context.history.list_steps(run) for run in runs[:run_count]}
    unlogged_steps = context.history.list_unlogged_steps()
    if not is_active and runs and runs[0].status is RunStatus.RUNNING:  # the next run records this
        run_id = runs[0].id
        runs[0], steps[run_id] = build_failure(runs[0], steps[run_id], KILLED_MESSAGE)
        unlogged_steps += [step for step in steps[run_id] if step.status is RunStatus.FAILED]
    changes = context.deliveries.list_changes(ChangeStatus.APPLIED)
    load_times = [
        change.created_at for change in changes if change.kind is not ChangeKind.WITHDRAWAL
    ]
    load_time = max(load_times, default=None)
    warnings = _list_warnings(context, runs)
    state, message = _get_health_state(context, runs[0] if runs else None, load_time, is_active)
    if state == "ok" and warnings:
        state = "warning"
    return StatusReport(
        state=state,
        healthy=state in ("ok", "warning", "running"),
        message=message,
        last_load=format_timestamp(load_time) or None,
        warehouse_running=context.settings.embedded and context.backend.is_running(),
        waiting={
            "json_files": [path.name for path in input_discovery.list_unconverted_files(context)],
            "csv_files": [
                delivery.csv_name for delivery in plan_raw_changes(context).stored_deliveries
            ],
            "filedates": list_stale_filedates(context),
            "log_rows": [f"{step.job_id} module {step.module}" for step in unlogged_steps],
        },
        missing_filedates=_list_missing_filedates(context, load_time if state == "stale" else None),
        warnings=warnings,
        runs=[_build_run_report(run, steps[run.id]) for run in runs[:run_count]],
        files=[
            FileReport(delivery.filedate, delivery.name, delivery.counts.row_count)
            for delivery in context.deliveries.list_active()
        ],
    )


def print_status(report: StatusReport) -> None:
    """Print `report` for a terminal."""
    print(f"{report.state.upper()}: {report.message}")
    for warning in report.warnings:
        print(f"Warning: {warning}")
    if report.missing_filedates:
        print(f"Missing filedates: {_format_names(report.missing_filedates)}")
    for kind, names in report.waiting.items():
        if names:
            print(f"Waiting {kind.replace('_', ' ')}: {_format_names(names)}")
    if not any(report.waiting.values()):
        print("Nothing is waiting.")
    if report.warehouse_running:
        print("The warehouse is running.")
    if report.runs:
        print()
        columns = ("started", "operation", "status", "modules", "seconds", "rows out")
        print_table(columns, map(_format_run_row, report.runs))


def _get_health_state(
    context: JobContext, last_run: Run | None, load_time: float | None, is_active: bool
) -> tuple[HealthState, str]:
    """Return the state, apart from warnings, and a sentence that explains it."""
    if last_run and last_run.status is RunStatus.RUNNING:
        return "running", f"A run has been active since {format_timestamp(last_run.started_at)}."
    if last_run and last_run.status is RunStatus.FAILED:
        advice = build_resume_command(context.workspace, last_run.overrides)
        return "failed", f"The last run failed: {last_run.error_message}\n{advice}"
    if context.workspace.start_failure_path.exists():
        return (
            "failed",
            f"A run could not start: {context.workspace.start_failure_path.read_text()}",
        )
    if not is_active and (differences := _find_differences(context)):
        return (
            "failed",
            f"The tables differ from the state: {_format_names(differences)}\n{REPAIR_ADVICE}",
        )
    if load_time is None:
        return "stale", "Nothing has been loaded yet."
    max_hours, timestamp = context.settings.stale_after_hours, format_timestamp(load_time)
    if time.time() - load_time > max_hours * 3600:
        return (
            "stale",
            f"The last new input, loaded at {timestamp}, is over {max_hours:g} hours old.",
        )
    return "ok", f"The last new input was loaded at {timestamp}."


def _find_differences(context: JobContext) -> list[str]:
    """Return the differences that can be found without starting a JVM."""
    differences = list(verification.compare_manifest(context))
    if context.file_system.is_local:
        differences += verification.compare_files(context, read_content=False)
    if context.settings.embedded and context.backend.is_running():
        # The server may be stopping.
        with suppress(PipelineError), context.backend.open_session() as session:
            differences += verification.compare_hive(context, session, count_rows=False)
    return differences


def _list_warnings(context: JobContext, runs: list[Run]) -> list[CheckResult]:
    """Return the warnings since module 1 last ran, or since an undo, and any ignored input."""
    results: list[CheckResult] = []
    for run in runs:
        results += [result for result in run.checks if result.name != Check.IGNORED_INPUT]
        if 1 in run.modules or len(run.modules) > 1:
            break
    return results + assign_levels(context, input_discovery.find_ignored_entries(context))


def _list_missing_filedates(context: JobContext, stale_since: float | None) -> list[str]:
    """Return the days without rows among the last 30, counting one for each day of staleness."""
    filedates = {delivery.filedate for delivery in context.deliveries.list_active()}
    if not filedates:
        return []
    last_filedate = max(filedates)
    if stale_since:
        overdue_filedate = add_days(last_filedate, int(time.time() - stale_since) // (24 * 3600))
        last_filedate = max(
            last_filedate, min(overdue_filedate, convert_timestamp_to_filedate(time.time()))
        )
    days = (add_days(last_filedate, offset) for offset in range(1 - _GAP_WINDOW_DAYS, 1))
    return [day for day in days if day > min(filedates) and day not in filedates]


def _build_run_report(run: Run, steps: list[Step]) -> RunReport:
    """Return the execution statistics of `run`."""
    return RunReport(
        job_id=run.job_id,
        operation=run.operation,
        status=run.status,
        cause=run.error_message,
        started=format_timestamp(run.started_at),
        ended=format_timestamp(run.ended_at) or None,
        seconds=get_duration_seconds(run),
        modules=[
            StepReport(step.module, step.status, get_duration_seconds(step))
            for step in steps
            if step.module
        ],
        filedates=run.filedates,
        counts=asdict(run.counts) if run.counts else {},
        spark=run.statistics,
        checks=run.checks,
        log=run.log_path,
    )


def _format_run_row(run: RunReport) -> tuple[object, ...]:
    """Return the table row of `run`."""
    modules = " ".join(str(step.module) for step in run.modules) or "nothing new"
    seconds = "" if run.seconds is None else run.seconds
    return run.started, run.operation, run.status, modules, seconds, run.counts.get("rows_out", "")


def _format_names(names: list[str]) -> str:
    """List the first of `names`, and count the others."""
    omitted_count = len(names) - _MAX_LISTED_NAMES
    return ", ".join(names[:_MAX_LISTED_NAMES]) + (
        f" and {omitted_count:,} more" if omitted_count > 0 else ""
    )
