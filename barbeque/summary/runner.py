"""Run, estimate or inspect several jobs. A failure affects only the jobs that depend on it."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from datetime import date
from functools import partial
from pathlib import Path

from barbeque.bigquery.client import BigQueryClient
from barbeque.bigquery.errors import translate_errors
from barbeque.bigquery.queries import ByteBudget, QueryExecutor
from barbeque.config.date_range import format_ranges
from barbeque.config.dependencies import depends_on, sort_by_dependency
from barbeque.config.models import Job, RunOptions
from barbeque.sql import summary_query
from barbeque.summary.planner import Plan, SourceNotFoundError, plan_job
from barbeque.summary.results import DayResult, DayStatus, JobOutcome, JobResult
from barbeque.summary.selection import Inventory, Selection, build_inventory, select_days
from barbeque.summary.source import PendingDays, read_source
from barbeque.summary.writer import SummaryWriter, read_row_counts
from etl_common.errors import PipelineError, UsageError

_MAX_CONCURRENT_DRY_RUNS = 8


class JobRunner:
    """One invocation of `run`, `sync` or `status`. It collects `results` and `errors`."""

    def __init__(self, client: BigQueryClient, jobs: Sequence[Job], options: RunOptions) -> None:
        self._client, self._options = client, options
        self._jobs = sort_by_dependency(jobs, client.project)
        self._budget = ByteBudget(options.max_bytes)
        self._plans: dict[Path, Plan] = {}
        self._pending_days: dict[Path, Sequence[date]] = {}
        self.results = {
            job.path: JobResult(job.path, str(job.target), job.period) for job in self._jobs
        }
        self.errors: list[PipelineError] = []

    def run_jobs(self, *, dry_run: bool = False) -> None:
        """Write the selected days of every job, or with `dry_run` only estimate their bytes."""
        self._process_jobs(self._plan_job)
        if dry_run or self._options.max_bytes is not None:
            self._process_jobs(self._estimate_job)
        if dry_run:
            self._process_jobs(self._estimate_days, is_last_phase=True)
        self._check_estimates()
        if not dry_run:
            self._process_jobs(self._write_job, is_last_phase=True)

    def inspect_jobs(self) -> None:
        """Classify all days of every job, without writing."""
        self._process_jobs(self._plan_job)
        self._process_jobs(self._inspect_job, is_last_phase=True)

    def _process_jobs(
        self, process_job: Callable[[Job], None], *, is_last_phase: bool = False
    ) -> None:
        """Call `process_job` for each job that has no error and no dependency with an error."""
        for job in self._jobs:
            result = self.results[job.path]
            if result.error:
                continue
            dependencies = (other.path for other in self._list_dependencies(job))
            if failed_path := next(
                (path for path in dependencies if self.results[path].error), None
            ):
                result.outcome = JobOutcome.SKIPPED
                result.error = f"{job.path}: skipped, because it depends on {failed_path}"
                self.errors.append(PipelineError(result.error))
                continue
            try:
                with translate_errors(job.path):
                    process_job(job)
            except PipelineError as error:
                result.outcome, result.error = JobOutcome.FAILED, str(error)
                if self._is_fatal(error):
                    raise
                self.errors.append(error)
            else:
                if is_last_phase:
                    result.outcome = JobOutcome.SUCCEEDED

    def _is_fatal(self, error: PipelineError) -> bool:
        """Return whether `error` stops all jobs: `run` writes nothing if a job file is invalid."""
        is_invalid_job = isinstance(error, UsageError) and type(error) is not SourceNotFoundError
        return is_invalid_job and self._options.date_range is not None

    def _list_dependencies(self, job: Job) -> list[Job]:
        """Return the jobs whose targets `job` reads."""
        return [other for other in self._jobs if depends_on(job, other, self._client.project)]

    def _plan_job(self, job: Job) -> None:
        """Validate `job` and store its plan."""
        dependencies = [self._plans[other.path] for other in self._list_dependencies(job)]
        self._plans[job.path] = plan_job(self._client, job, dependencies, self._options)

    def _create_executor(self, plan: Plan) -> QueryExecutor:
        """Return the executor for the queries of `plan`."""
        return QueryExecutor(self._client, plan.job.target, plan.location, self._budget)

    def _read_inventory(self, plan: Plan, pending_days: PendingDays | None) -> Inventory:
        """Classify the days of `plan` from the current partition metadata."""
        executor = self._create_executor(plan)
        source = read_source(executor, plan, pending_days)
        return build_inventory(plan, source, read_row_counts(executor, plan.actual_table))

    def _select_days(self, plan: Plan, inventory: Inventory) -> Selection:
        """Select the days to write, and record them in the job's result."""
        selection = select_days(plan, inventory, self._options)
        result = self.results[plan.job.path]
        result.ranges = plan.job.period.list_ranges(selection.days)
        result.days = [
            DayResult(day, inventory.statuses[day])
            for day in selection.days
            if day in inventory.statuses
        ]
        for days, reason in (
            (selection.retained_days, "kept {}: {} no longer has the partitions"),
            (selection.deferred_days, "deferred {}: the streaming buffer of {} has rows for it"),
        ):
            ranges = format_ranges(plan.job.period.list_ranges(days))
            if days and (message := reason.format(ranges, plan.job.source)) not in result.warnings:
                result.add_warning(message)
        return selection

    def _inspect_job(self, job: Job) -> None:
        """Record the status of each day of `job`."""
        plan, result = self._plans[job.path], self.results[job.path]
        statuses = self._read_inventory(plan, self._pending_days).statuses
        if plan.differences:
            result.add_warning(f"{job.target} needs --rebuild:{plan.differences}")
        result.days = [DayResult(day, status) for day, status in statuses.items()]
        unchanged = DayStatus.CURRENT, DayStatus.SOURCE_EXPIRED, DayStatus.STREAMING_BUFFER
        self._pending_days[job.path] = [day for day in statuses if statuses[day] not in unchanged]

    def _estimate_job(self, job: Job) -> None:
        """Record the bytes that `job` would scan, if its inputs exist already."""
        plan = self._plans[job.path]
        days = self._select_days(plan, self._read_inventory(plan, self._pending_days)).days
        self._pending_days[job.path] = days
        if plan.are_inputs_ready:
            batches = job.period.split_into_batches(days)
            estimates = map(partial(self._estimate_batch, plan), batches)
            self.results[job.path].estimated_bytes = sum(estimates)

    def _estimate_days(self, job: Job) -> None:
        """For `sync`, record the bytes that each selected day would scan on its own."""
        plan, day_results = self._plans[job.path], self.results[job.path].days
        if plan.are_inputs_ready and self._options.date_range is None:
            with ThreadPoolExecutor(_MAX_CONCURRENT_DRY_RUNS) as pool:
                batches = ([day_result.day] for day_result in day_results)
                estimates = pool.map(partial(self._estimate_batch, plan), batches)
                for day_result, estimate in zip(day_results, estimates, strict=True):
                    day_result.estimated_bytes = estimate

    def _estimate_batch(self, plan: Plan, days: Sequence[date]) -> int:
        """Dry-run the merge of `days`, or only its query while the target cannot take it."""
        job, executor = plan.job, self._create_executor(plan)
        ranges = job.period.list_ranges(days)
        replacement = summary_query.build_replacement(job, ranges, job.target)
        queries = [replacement.build_merge() if plan.target_matches_schema else replacement.query]
        if job.time_field:
            queries.append(summary_query.build_excluded_row_count(job, ranges))
        return sum(executor.run_dry(query).total_bytes_processed or 0 for query in queries)

    def _check_estimates(self) -> None:
        """Reject the whole invocation if the sum of the estimates exceeds `max_bytes`."""
        total_bytes = sum(result.estimated_bytes or 0 for result in self.results.values())
        if (max_bytes := self._options.max_bytes) is not None and total_bytes > max_bytes:
            raise PipelineError(
                f"this run would scan {total_bytes:,} bytes, more than --max-bytes {max_bytes:,}; "
                "nothing was written"
            )

    def _write_job(self, job: Job) -> None:
        """Write the selected days of `job`. A requested day that is deferred is a failure."""
        plan, result = self._plans[job.path], self.results[job.path]
        inventory = self._read_inventory(plan, None)
        selection = self._select_days(plan, inventory)
        executor = self._create_executor(plan)
        SummaryWriter(executor, plan, inventory, selection, result).write_summary()
        if selection.deferred_days and self._options.date_range:
            ranges = format_ranges(job.period.list_ranges(selection.deferred_days))
            raise PipelineError(
                f"{job.path}: {ranges} was not written, because the streaming buffer of "
                f"{job.source} can still hold rows for it; retry in 90 minutes, or use `bbq sync`"
            )
