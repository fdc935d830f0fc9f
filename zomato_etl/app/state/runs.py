"""The run history. It is kept in the state database, so it survives a failure of Hive."""

import time
from enum import StrEnum, auto
from typing import Any

import msgspec

from etl_common.checks import CheckResult
from zomato_etl.app.state.database import Database
from zomato_etl.spark.contract import RowCounts

MODULE_NAMES = {1: "JSON to CSV", 2: "load Hive", 3: "load summary"}
KILLED_MESSAGE = "the run was killed, or could not record its end"
_IN_DATASET = "coalesce(dataset_id = ?, true)"


class RunStatus(StrEnum):
    """The status of a run or a step, as the log table has it."""

    RUNNING = "RUNNING"
    SUCCESS = "SUCCESS"
    FAILED = "FAILED"


class Operation(StrEnum):
    """The purpose of a run. Only `load` reads source/json."""

    LOAD = auto()
    ROLLBACK = auto()
    WITHDRAW = auto()
    REBUILD = auto()


class LogStatus(StrEnum):
    """Whether a step is in the log table. While it is `sending`, that is unknown."""

    PENDING = auto()
    SENDING = auto()
    SENT = auto()


class Run(msgspec.Struct):
    """One call of the wrapper that acquired the lock and passed validation."""

    id: int
    dataset_id: str | None
    operation: Operation
    modules: list[int]
    overrides: list[str]
    log_path: str
    started_at: float
    ended_at: float | None = None
    status: RunStatus = RunStatus.RUNNING
    error_message: str = ""
    statistics: dict[str, Any] = {}
    counts: RowCounts | None = None
    filedates: list[str] = []
    checks: list[CheckResult] = []

    @property
    def job_id(self) -> str:
        """The run's name in the log table."""
        return f"{time.strftime('%Y%m%d_%H%M%S', time.localtime(self.started_at))}_{self.id}"


class Step(msgspec.Struct):
    """A row of the log table: one module of a run, or as module 0 its operation."""

    run_id: int
    module: int
    job_id: str
    name: str
    command: str
    started_at: float
    ended_at: float | None = None
    status: RunStatus = RunStatus.RUNNING
    log_status: LogStatus = LogStatus.PENDING


def format_step_name(module: int) -> str:
    """Return the `job_step` of `module`, such as module_2_load_hive."""
    return f"module {module} {MODULE_NAMES[module]}".lower().replace(" ", "_")


def create_step(run: Run, module: int, command: str) -> Step:
    """Return a step of `run` that starts now."""
    name = format_step_name(module) if module else run.operation.value
    return Step(run.id, module, run.job_id, name, command, time.time())


def format_timestamp(timestamp: float | None) -> str:
    """Format a Unix time in the local time zone."""
    return time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(timestamp)) if timestamp else ""


def get_duration_seconds(span: Run | Step) -> float | None:
    """Return the duration of a run or a step, if it has ended."""
    return round(span.ended_at - span.started_at, 1) if span.ended_at else None


def build_failure(
    run: Run, steps: list[Step], error_message: str, ended_at: float | None = None
) -> tuple[Run, list[Step]]:
    """Return `run` and its `steps` as they are after a failure of its first unfinished module.

    `ended_at` defaults to the last activity of `run`. The arguments are not changed.
    """
    last_activity = max([run.started_at, *(step.ended_at or step.started_at for step in steps)])
    failure = {"status": RunStatus.FAILED, "ended_at": ended_at or last_activity}
    steps_by_module = {step.module: step for step in steps}
    for module in _list_unfinished_modules(run, steps)[:1]:
        step = steps_by_module.get(module) or create_step(run, module, "not started")
        started_at = min(step.started_at, last_activity)
        steps_by_module[module] = msgspec.structs.replace(step, started_at=started_at, **failure)
    failed_run = msgspec.structs.replace(run, error_message=error_message, **failure)
    return failed_run, list(steps_by_module.values())


def _list_unfinished_modules(run: Run, steps: list[Step]) -> list[int]:
    """Return the modules of `run` that have no successful step in `steps`."""
    finished_modules = {step.module for step in steps if step.status is RunStatus.SUCCESS}
    return [module for module in run.modules if module not in finished_modules]


class RunHistory:
    """The tables `runs` and `run_steps`, restricted to one dataset."""

    def __init__(self, database: Database, dataset_id: str) -> None:
        self._database, self._dataset_id = database, dataset_id

    def list_runs(self, limit: int = -1) -> list[Run]:
        """Return up to `limit` runs, newest first."""
        query = f"select * from runs where {_IN_DATASET} order by id desc limit ?"
        return self._database.select_records(Run, query, self._dataset_id, limit)

    def get_last_run(self, *, in_any_dataset: bool = False) -> Run | None:
        """Return the newest run."""
        query = "select * from runs order by id desc limit 1"
        runs = self._database.select_records(Run, query) if in_any_dataset else self.list_runs(1)
        return runs[0] if runs else None

    def save_run(self, run: Run) -> None:
        """Insert or update `run`."""
        self._database.save_record("runs", run)

    def list_steps(self, run: Run) -> list[Step]:
        """Return the steps that `run` has started."""
        query = "select * from run_steps where run_id = ? order by module"
        return self._database.select_records(Step, query, run.id)

    def save_step(self, step: Step) -> None:
        """Insert or update `step`."""
        self._database.save_record("run_steps", step)

    def list_unfinished_modules(self, run: Run) -> list[int]:
        """Return the modules of `run` that have not succeeded."""
        return _list_unfinished_modules(run, self.list_steps(run))

    def record_failure(self, run: Run, error_message: str, ended_at: float | None = None) -> None:
        """Store `run` and its steps as `build_failure` returns them."""
        run, steps = build_failure(run, self.list_steps(run), error_message, ended_at)
        with self._database.open_transaction():
            for step in steps:
                self.save_step(step)
            self.save_run(run)

    def record_killed_run(self) -> None:
        """Fail the newest run if it has not ended. The caller must know that no run is active."""
        run = self.get_last_run(in_any_dataset=True)
        if run and run.status is RunStatus.RUNNING:
            self.record_failure(run, KILLED_MESSAGE)

    def has_steps(self) -> bool:
        """Return whether any module has started."""
        query = f"select 1 from run_steps join runs on id = run_id where {_IN_DATASET} limit 1"
        return self._database.execute(query, self._dataset_id).fetchone() is not None

    def list_unlogged_steps(self) -> list[Step]:
        """Return the ended steps that are not known to be in the log table."""
        query = (
            f"select run_steps.* from run_steps join runs on id = run_id where {_IN_DATASET}"
            " and log_status != 'sent' and run_steps.status != 'RUNNING' order by run_id, module"
        )
        return self._database.select_records(Step, query, self._dataset_id)

    def set_log_status(self, steps: list[Step], log_status: LogStatus) -> None:
        """Set the `log_status` of `steps`."""
        with self._database.open_transaction():
            for step in steps:
                self.save_step(msgspec.structs.replace(step, log_status=log_status))

    def delete_runs_before(self, timestamp: float) -> None:
        """Delete the runs that started before `timestamp` and whose steps are in the log table."""
        with self._database.open_transaction():
            self._database.execute(
                "delete from runs where started_at < ? and id not in"
                " (select run_id from run_steps where log_status != 'sent')"
                " and id not in (select max(id) from runs group by dataset_id)",
                timestamp,
            )
            self._database.execute(
                "delete from run_steps where run_id not in (select id from runs)"
            )
