"""The start and the end of a run, and of each of its modules."""

import logging
import shlex
import shutil
import sys
import time
from typing import NamedTuple

from etl_common.checks import CheckLevel, CheckResult
from etl_common.errors import PipelineError
from zomato_etl.app.context import JobContext
from zomato_etl.app.modules import input_discovery, load_summary, verification
from zomato_etl.app.modules.check_policy import enforce_check_results, get_check_levels
from zomato_etl.app.modules.interface import MODULES
from zomato_etl.app.orchestration import archiving, planner, retention, undo
from zomato_etl.app.parsing.extra_fields import merge_extra_columns, parse_extra_fields
from zomato_etl.app.state.deliveries import Dataset
from zomato_etl.app.state.runs import (
    MODULE_NAMES,
    Operation,
    Run,
    RunStatus,
    create_step,
    format_timestamp,
    get_duration_seconds,
)

log = logging.getLogger(__name__)


class PreviousRunError(PipelineError):
    """The last run failed, and --resume was not passed."""

    exit_code = 4


class RunRequest(NamedTuple):
    """The wrapper's command line, apart from settings. The last two fields select a withdrawal."""

    modules: tuple[int, ...] = (1, 2, 3)
    resume: bool = False
    operation: Operation = Operation.LOAD
    log_path: str = ""
    filedate: str = ""
    file_name: str = ""


class RunPlan[Context: JobContext](NamedTuple):
    """A recorded run, its context with any resumed overrides, and the description of an undo."""

    context: Context
    run: Run
    description: str


def plan_run[Context: JobContext](context: Context, request: RunRequest) -> RunPlan[Context]:
    """Validate `request` and record its run. Except in a simulation, hold the run lock first."""
    if request.operation is Operation.REBUILD and not context.is_simulation:
        undo.replace_corrupt_database(context)
    context.history.record_killed_run()
    if request.resume:
        context = planner.restore_target_overrides(context)
    get_check_levels(context)  # validates the settings
    if request.operation is not Operation.REBUILD:
        for difference in verification.compare_manifest(context):
            raise PipelineError(f"{difference}: run `zomato rebuild`")
        removed_deliveries = input_discovery.record_removed_files(context)
        if not context.is_simulation:
            input_discovery.reconcile_files(context, removed_deliveries)
    if request.operation is Operation.LOAD:
        return _plan_load(context, request)
    context.backend.validate_installation()
    with context.database.open_transaction():
        run = _create_run(context, request, [2, 3])
        if request.operation is Operation.REBUILD:
            description = undo.restore_history(context)
        else:
            undo.validate_no_pending_load(context)
            description = (
                undo.roll_back_last_change(context)
                if request.operation is Operation.ROLLBACK
                else undo.withdraw_deliveries(
                    context, run.job_id, request.filedate, request.file_name
                )
            )
        _update_extra_columns(context)
        step = create_step(run, 0, description)
        step.status, step.ended_at = RunStatus.SUCCESS, step.started_at
        context.history.save_step(step)
    return RunPlan(context, run, description)


def start_run(plan: RunPlan[JobContext]) -> None:
    """Prepare the workspace for `plan`, and start the embedded server while module 1 runs."""
    context, run = plan.context, plan.run
    shutil.rmtree(context.workspace.scratch_directory)
    context.workspace.create_state_directories()
    if run.modules[-1:] > [1]:
        context.backend.start_servers()
    if context.is_trial:
        log.info("This is not the configured dataset, so the input stays in source/json.")
    if plan.description:
        log.info("Starting to %s.", plan.description)
    elif not run.modules:
        log.info("Nothing new: no input is waiting and the tables are up to date.")
    if run.operation is Operation.LOAD:
        enforce_check_results(context, run, input_discovery.find_ignored_entries(context))
    else:
        archiving.update_manifest(context)


def get_active_run(context: JobContext) -> Run | None:
    """Return the run that `plan_run` recorded, unless it has ended."""
    run = context.history.get_last_run()
    return run if run and run.status is RunStatus.RUNNING else None


def format_module_command(context: JobContext, module: int) -> str:
    """Return the command that does the work of `module`, for the log table."""
    if module == 3:
        return shlex.join(load_summary.build_command(context))
    return shlex.join(
        [sys.executable, "-P", "-m", "zomato_etl.app.wrapper_commands", "run-module", str(module)]
    )


def run_module(context: JobContext, run: Run, module: int) -> list[str]:
    """Run `module`. If it returns a command, the wrapper runs that and then `register_summary`."""
    step = create_step(run, module, format_module_command(context, module))
    context.history.save_step(step)
    log.info("Module %d started (%s).", module, MODULE_NAMES[module])
    if command := MODULES[module].run_module(context, run):
        return command
    if module == 3:
        step.command = "nothing to load"
        context.history.save_step(step)
    _complete_module(context, run)
    return []


def register_summary(context: JobContext, run: Run) -> None:
    """Complete module 3 after its Spark application has succeeded."""
    load_summary.register_result(context, run)
    _complete_module(context, run)


def complete_run(context: JobContext, run: Run) -> None:
    """Remove the archived inputs, apply the retention and record the success of `run`."""
    archiving.remove_archived_inputs(context)
    retention.apply_retention(context)
    archiving.update_manifest(context)
    # A failed check whose file was quarantined has not stopped the run.
    run.checks = [
        CheckResult(result.name, CheckLevel.WARN, result.message) for result in run.checks
    ]
    run.status, run.ended_at = RunStatus.SUCCESS, time.time()
    with context.database.open_transaction():
        undo.complete_rollbacks(context)
        context.history.save_run(run)
    archiving.update_manifest(context)
    if 3 in run.modules or not run.modules:
        context.workspace.start_failure_path.unlink(missing_ok=True)


def resolve_error_message(context: JobContext, run: Run, error_message: str) -> str:
    """Return the Spark application's error if it has one, or else `error_message`."""
    result = load_summary.read_result(context)
    run.statistics = result.statistics
    if result.error_message.startswith("Spark: "):
        return context.backend.annotate_spark_error(result.error_message)
    return result.error_message or error_message


def _plan_load[Context: JobContext](context: Context, request: RunRequest) -> RunPlan[Context]:
    """Select the modules of a load, and record its run."""
    requested, unfinished, warnings = list(request.modules), [], []
    if failed_run := planner.get_failed_run(context):
        unfinished = context.history.list_unfinished_modules(failed_run)
        if not request.resume:
            if not context.is_simulation:  # the next delivery may overwrite these files
                input_discovery.register_input_files(context)
            position = f" in module {unfinished[0]}" if unfinished else ""
            raise PreviousRunError(
                f"the previous run, of {format_timestamp(failed_run.started_at)}, failed{position}:"
                f" {failed_run.error_message} (its log: {failed_run.log_path})"
            )
        context = planner.restore_filters(context, failed_run, requested)
        pending_names = [delivery.name for delivery in context.deliveries.list_pending()]
        warnings = [  # about files that the failed run accepted and this one publishes
            result
            for result in failed_run.checks
            if result.level is CheckLevel.WARN and result.message.startswith(tuple(pending_names))
        ]
    planner.validate_filters(context, requested)
    with context.database.open_transaction():
        _update_extra_columns(context)
        modules = planner.select_modules(context, requested, unfinished)
        if modules[-1:] > [1] and not context.is_simulation:
            context.backend.validate_installation()  # a usage error, which is not a failed run
        run = _create_run(context, request, modules)
        run.checks = warnings
        context.history.save_run(run)
    return RunPlan(context, run, "")


def _create_run(context: JobContext, request: RunRequest, modules: list[int]) -> Run:
    """Record and return a new run of `modules`."""
    last_run = context.history.get_last_run(in_any_dataset=True)
    run = Run(
        id=last_run.id + 1 if last_run else 1,
        dataset_id=context.tables.dataset_id,
        operation=request.operation,
        modules=modules,
        overrides=[
            text for text in context.config.overrides if not text.startswith("accept_check=")
        ],
        log_path=request.log_path,
        started_at=time.time(),
    )
    context.history.save_run(run)
    return run


def _update_extra_columns(context: JobContext) -> None:
    """Append the new columns of the setting extra_fields to the dataset."""
    dataset = context.deliveries.get_dataset()
    columns = merge_extra_columns(
        dataset.extra_columns, parse_extra_fields(context.settings.extra_fields)
    )
    if columns != dataset.extra_columns:
        context.deliveries.save_dataset(Dataset(dataset.revision + 1, columns))


def _complete_module(context: JobContext, run: Run) -> None:
    """Record the success of the current module. Module 3 also publishes the deliveries."""
    step = context.history.list_steps(run)[-1]
    step.status, step.ended_at = RunStatus.SUCCESS, time.time()
    context.history.save_step(step)
    log.info("Module %d succeeded in %s s.", step.module, get_duration_seconds(step))
    if step.module == 3:
        archiving.publish_deliveries(context, run)
        archiving.update_manifest(context)
