"""The commands that zomato_wrapper.sh calls: `python -m zomato_etl.app.wrapper_commands COMMAND`.

A command logs to stdout and stderr. It replies on file descriptor 3 with NUL-terminated
`key=value` records, which `read_reply` in script/processes.sh assigns to a fixed set of variables.
"""

import argparse
import logging
import os
import signal
import sqlite3
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from etl_common.errors import LockHeldError, PipelineError, UsageError, format_error
from etl_common.locks import is_locked
from etl_common.process_setup import reduce_garbage_collection
from zomato_etl.app.commands.dry_run import simulate_run
from zomato_etl.app.config.job_config import load_job_config
from zomato_etl.app.config.workspace import Workspace
from zomato_etl.app.context import JobContext, SimulationContext
from zomato_etl.app.orchestration import archiving, audit_log, notifications, run_lifecycle
from zomato_etl.app.state.runs import Operation, Run

log = logging.getLogger("zomato_etl")

_REPLY_DESCRIPTOR = 3
_EARLY_SCRIPT_PATH = Path("/dev/fd/3")
_EXPECTED_ERRORS = (PipelineError, OSError, sqlite3.Error, ModuleNotFoundError)

type Options = argparse.Namespace


def send_reply(key: str, *values: object) -> None:
    """Send one record for each of `values` to the wrapper."""
    with suppress(OSError), open(_REPLY_DESCRIPTOR, "wb", closefd=False) as reply_file:
        reply_file.write(b"".join(os.fsencode(f"{key}={value}\0") for value in values))


def print_plan(options: Options) -> None:
    """Print what a run would do."""
    if is_locked(options.workspace.lock_path):
        raise LockHeldError("another run is active; try again when it has ended")
    config = load_job_config(options.workspace, options.overrides)
    print(*simulate_run(SimulationContext(config), _build_request(options)), sep="\n")


def begin_run(options: Options) -> None:
    """Record a run, and send its modules and settings."""
    plan = run_lifecycle.plan_run(_open_context(options), _build_request(options))
    send_reply("module", *plan.run.modules)
    _send_settings(plan.context)
    run_lifecycle.start_run(plan)
    if not plan.run.modules:
        _send_log_insert(plan.context)


def run_module(options: Options) -> None:
    """Run the module `options.argument`, or send the command that completes it."""
    context, module = _open_context(options), int(options.argument)
    run = _require_active_run(context)
    if command := run_lifecycle.run_module(context, run, module):
        send_reply("submit_argument", *command)
        if context.backend.starts_beeline_early:
            send_reply(
                "beeline_argument", *context.backend.build_beeline_command(_EARLY_SCRIPT_PATH)
            )
    elif module == run.modules[-1]:
        _send_final_actions(context)


def register_summary(options: Options) -> None:
    """Complete module 3 after spark-submit."""
    context = _open_context(options)
    run_lifecycle.register_summary(context, _require_active_run(context))
    _send_final_actions(context)


def finish_run(options: Options) -> None:
    """Record and report the success of the run."""
    context = _open_context(options)
    run = _require_active_run(context)
    if options.logged:
        audit_log.confirm_insert(context)
    run_lifecycle.complete_run(context, run)
    if run.modules or run.checks:
        notifications.notify_success(context.workspace, run)
    if options.result_path:
        notifications.write_result(options.result_path, run, 0)
    if run.counts and 2 in run.modules:
        context.backend.build_caches()
    context.backend.wait_until_stopped()


def fail_run(options: Options) -> None:
    """Record the error `options.argument` as far as the disk allows, and report it."""
    workspace, message = options.workspace, options.argument
    subject, context, run = "the run failed", None, None
    with suppress(*_EXPECTED_ERRORS):
        context = _open_context(options)
        if run := run_lifecycle.get_active_run(context):
            for module in context.history.list_unfinished_modules(run)[:1]:
                subject = f"module {module} failed"
                message = (
                    run_lifecycle.resolve_error_message(context, run, message)
                    if module == 3
                    else message
                )
            context.history.record_failure(run, message, time.time())
    if workspace.is_disk_full():
        message = f"the disk of {workspace.root} is full: {message}"
    if run is None and options.operation is Operation.LOAD:
        _record_start_failure(workspace, message)
    advice = notifications.build_resume_command(
        workspace, run.overrides if run else options.overrides
    )
    notifications.notify_workspace_owner(
        workspace, subject, [f"Cause: {message}", f"Log: {options.log_path}", advice], "failure"
    )
    if options.result_path:
        notifications.write_result(options.result_path, run, 1, message)
    if context and run and not options.skip_log_insert:
        _send_log_insert(context)


def report_refusal(options: Options) -> None:
    """Report that no run has started, because of the error `options.argument`."""
    workspace, message, exit_code = options.workspace, options.argument, options.exit_code
    if options.result_path:
        notifications.write_result(options.result_path, None, exit_code, message)
    is_usage_error = exit_code == UsageError.exit_code
    if options.operation is not Operation.LOAD or (
        is_usage_error and _is_command_line_error(options)
    ):
        return
    advice = notifications.build_resume_command(workspace, options.overrides)
    if exit_code == LockHeldError.exit_code:
        advice = "Wait for it to finish; `zomato status` shows it."
    elif is_usage_error:
        advice = "Fix the cause; `zomato doctor` checks the settings and the installation."
        _record_start_failure(workspace, message)
    lines = [f"Cause: {message}", f"Log: {options.log_path}", advice]
    notifications.notify_workspace_owner(
        workspace, "did not start", lines, "failure", log_message=not is_usage_error
    )


def prepare_log_insert(options: Options) -> None:
    """Send the settings and the beeline command for `--send-log`."""
    context = _open_context(options)
    _send_settings(context)
    _send_log_insert(context)


def release_backend(options: Options) -> None:
    """Record the outcome of the log insert, and wait for an unused embedded server to exit."""
    context = _open_context(options)
    if options.logged:
        audit_log.confirm_insert(context)
    context.backend.wait_until_stopped()


_COMMANDS: dict[str, Callable[[Options], None]] = {
    function.__name__.replace("_", "-"): function
    for function in (
        *(print_plan, begin_run, run_module, register_summary, finish_run),
        *(fail_run, report_refusal, prepare_log_insert, release_backend),
    )
}


def _open_context(options: Options) -> JobContext:
    """Return the context for the workspace and the overrides of `options`."""
    return JobContext(load_job_config(options.workspace, options.overrides))


def _build_request(options: Options) -> run_lifecycle.RunRequest:
    """Return the request for the module selection `options.argument`."""
    modules = (1, 2, 3) if options.argument == "all" else (int(options.argument),)
    return run_lifecycle.RunRequest(
        modules,
        options.resume,
        options.operation,
        options.log_path,
        options.withdraw_filedate,
        options.withdraw_file,
    )


def _require_active_run(context: JobContext) -> Run:
    """Return the active run."""
    if run := run_lifecycle.get_active_run(context):
        return run
    raise PipelineError("no run is active; call zomato_wrapper.sh")


def _send_settings(context: JobContext) -> None:
    """Send the settings that the wrapper applies."""
    settings = context.settings
    send_reply("step_timeout_seconds", settings.step_timeout_seconds)
    send_reply("hive_timeout_seconds", settings.hive_timeout_seconds)
    send_reply("log_retention_days", settings.log_retention_days)
    send_reply("variable", *map("=".join, settings.environment.items()))
    send_reply("override", *context.config.overrides)


def _send_final_actions(context: JobContext) -> None:
    """Send the archive moves and the log insert that follow the last module."""
    send_reply(
        "archive_path", *(path for move in archiving.list_archive_moves(context) for path in move)
    )
    _send_log_insert(context)


def _send_log_insert(context: JobContext) -> None:
    """Send the script and the beeline command for the unlogged steps, if Hive is reachable."""
    try:
        if script_path := audit_log.write_insert_script(context):
            send_reply("beeline_argument", *context.backend.build_beeline_command(script_path))
            send_reply("log_script", script_path)
    except _EXPECTED_ERRORS as error:
        log.warning(
            "The log table was not updated (%s); the next run will insert these rows.", error
        )


def _is_command_line_error(options: Options) -> bool:
    """Return whether overrides were passed, and the settings and the installation are valid."""
    try:
        JobContext(load_job_config(options.workspace)).backend.validate_installation()
    except _EXPECTED_ERRORS:
        return False
    return bool(options.overrides)


def _record_start_failure(workspace: Workspace, message: str) -> None:
    """Store `message` for `zomato status`. The next successful run deletes it."""
    with suppress(OSError):
        workspace.start_failure_path.write_text(message, errors="replace")


def _parse_options() -> Options:
    """Parse the command line. argparse is used because it imports faster than click."""
    parser = argparse.ArgumentParser(allow_abbrev=False)
    parser.add_argument("command", choices=_COMMANDS)
    parser.add_argument("argument", nargs="?", default="")
    parser.add_argument("--workspace", required=True, type=lambda root: Workspace(Path(root)))
    parser.add_argument("--set", dest="overrides", action="append", default=[])
    parser.add_argument("--operation", type=Operation, default=Operation.LOAD)
    parser.add_argument("--result-path", type=Path)
    parser.add_argument("--exit-code", type=int, default=0)
    for name in ("--log-path", "--withdraw-filedate", "--withdraw-file"):
        parser.add_argument(name, default="")
    for name in ("--resume", "--logged", "--skip-log-insert"):
        parser.add_argument(name, action="store_true")
    return parser.parse_args()


def _configure_logging() -> None:
    """Log progress to stdout, and warnings and errors to stderr, which cron mails."""
    progress_handler, error_handler = (
        logging.StreamHandler(sys.stdout),
        logging.StreamHandler(sys.stderr),
    )
    progress_handler.addFilter(lambda record: record.levelno < logging.WARNING)
    error_handler.setLevel(logging.WARNING)
    for handler in (progress_handler, error_handler):
        handler.setFormatter(
            logging.Formatter("%(asctime)s %(levelname)s %(message)s", "%Y-%m-%d %H:%M:%S")
        )
        log.addHandler(handler)
    logging.getLogger("etl_common").addHandler(error_handler)
    log.setLevel(logging.INFO)
    logging.getLogger().addHandler(logging.NullHandler())


def main() -> int:
    """Run one command and return its exit code."""
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(128 + signal.SIGTERM))
    reduce_garbage_collection()
    _configure_logging()
    options = _parse_options()
    try:
        _COMMANDS[options.command](options)
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
    except sqlite3.Error as error:
        send_reply("error", f"{options.workspace.database_path}: {error}")
        return 1
    except _EXPECTED_ERRORS as error:
        send_reply("error", format_error(error, "zomato").replace("\0", " "))
        return getattr(error, "exit_code", 1)
    return 0


if __name__ == "__main__":
    sys.exit(main())
