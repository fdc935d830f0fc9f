"""Report the outcome of a run: in the log, to notify_urls and in the file of `--json`."""

import logging
import shlex
import socket
from collections.abc import Sequence
from pathlib import Path

import msgspec

from etl_common.checks import CheckResult
from etl_common.filesystem import write_atomically
from etl_common.notifications import Severity, send_notification, split_notify_urls
from zomato_etl.app.config.settings import read_notify_urls
from zomato_etl.app.config.workspace import Workspace
from zomato_etl.app.modules.load_summary import format_reconciliation
from zomato_etl.app.state.runs import Operation, Run, get_duration_seconds
from zomato_etl.spark.contract import RowCounts

log = logging.getLogger(__name__)

_LOG_LEVELS = {"success": logging.INFO, "warning": logging.WARNING, "failure": logging.ERROR}
_MAX_LISTED_ITEMS = 20


class RunResult(msgspec.Struct):
    """The content of the file of `--json`. `status` is success, warning or failed."""

    status: str
    exit_code: int
    error: str | None = None
    job_id: str | None = None
    filedates: list[str] = []
    counts: RowCounts = msgspec.field(default_factory=RowCounts)
    checks: list[CheckResult] = []


def build_resume_command(workspace: Workspace, overrides: Sequence[str]) -> str:
    """Return the instruction for continuing a failed run that had `overrides`."""
    options = [word for override in overrides for word in ("--set", override)]
    if workspace.properties_path != workspace.default_properties_path:
        options += ["--config", str(workspace.properties_path)]
    command = shlex.join([str(workspace.wrapper_path), "-m", "all", "--resume", *options])
    return f"Fix the cause, then run: {command}"


def notify_workspace_owner(
    workspace: Workspace,
    subject: str,
    lines: list[str],
    severity: Severity,
    *,
    log_message: bool = True,
) -> None:
    """Send one message. It needs no valid settings other than notify_urls."""
    title = f"Zomato ETL on {socket.gethostname()}: {subject}"
    if log_message:
        log.log(_LOG_LEVELS[severity], "%s", "\n  ".join([title, *lines]))
    urls = split_notify_urls(read_notify_urls(workspace.properties_path))
    send_notification(urls, title, "\n".join(lines), severity)


def notify_success(workspace: Workspace, run: Run) -> None:
    """Report `run`, with the names of any violated checks in the title."""
    lines = list(map(str, run.checks[:_MAX_LISTED_ITEMS]))
    if run.modules:
        lines.append(
            f"Modules {', '.join(map(str, run.modules))} took {get_duration_seconds(run)} s."
        )
    if run.counts:
        filedates = run.filedates
        span = f"{filedates[0]} to {filedates[-1]} ({len(filedates)})"
        lines.append(f"Filedates: {', '.join(filedates) if len(filedates) <= 5 else span}")
        lines.append(format_reconciliation(run.counts))
        lines.append(
            "Spark: " + ", ".join(f"{key}={value}" for key, value in run.statistics.items())
        )
    elif 3 in run.modules:
        lines.append("No rows were loaded into the summary.")
    subject = "succeeded" if run.operation is Operation.LOAD else f"{run.operation} succeeded"
    if run.checks:
        subject += (
            f" with warnings: {', '.join(dict.fromkeys(result.name for result in run.checks))}"
        )
    notify_workspace_owner(
        workspace, subject, [*lines, f"Log: {run.log_path}"], "warning" if run.checks else "success"
    )


def write_result(
    path: Path, run: Run | None, exit_code: int, error_message: str | None = None
) -> None:
    """Write the outcome of `run`, which is None if no run has started, to `path` as JSON."""
    status = "failed" if exit_code else "warning" if run and run.checks else "success"
    result = RunResult(status, exit_code, error_message)
    if run:
        result.job_id, result.filedates, result.checks = run.job_id, run.filedates, run.checks
        result.counts = run.counts or RowCounts()
    content = msgspec.json.format(msgspec.json.encode(result)) + b"\n"
    if path.is_symlink() or (path.exists() and not path.is_file()):  # such as /dev/stdout
        path.write_bytes(content)
        return
    with write_atomically(path) as temporary_path:
        temporary_path.write_bytes(content)
