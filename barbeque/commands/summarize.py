"""The commands `run`, `sync` and `status`."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from datetime import UTC, date, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from barbeque.commands import reports
from barbeque.commands.connection import connect_client
from barbeque.commands.settings import NOTIFY_VARIABLE, config_option, read_notify_urls
from barbeque.config.date_range import DateRange
from barbeque.config.dependencies import sort_by_dependency
from barbeque.config.models import Job, RunOptions
from barbeque.options import create_date_option, parse_byte_size
from barbeque.sql.summary_query import build_select
from barbeque.summary.results import JobOutcome, JobResult
from etl_common.bigquery.client import endpoint_option, project_option
from etl_common.cli import create_accept_check_option, dry_run_option, format_examples, json_option
from etl_common.errors import PipelineError, UsageError, format_error
from etl_common.notifications import send_notification
from etl_common.output import print_json

if TYPE_CHECKING:
    from barbeque.summary.runner import JobRunner

RUN_EXAMPLES = (
    'bbq sales.yml --start_dt="2018-06-17" --end_dt="2018-06-30"',
    "bbq sales.yml --sql",
)
SYNC_EXAMPLES = ("bbq sync jobs/", "bbq sync jobs/ --dry-run --max-bytes 10GB --project my-project")

_COMMON_PARAMETERS = (
    click.argument(
        "paths",
        metavar="JOB.yml|DIRECTORY...",
        nargs=-1,
        required=True,
        type=click.Path(path_type=Path),
    ),
    json_option,
    config_option,
    project_option,
    endpoint_option,
)
_WRITE_PARAMETERS = (
    dry_run_option,
    click.option(
        "--max-bytes",
        metavar="SIZE",
        envvar="BBQ_MAX_BYTES",
        show_envvar=True,
        callback=parse_byte_size,
        help="Limit on the bytes billed for the whole run, such as 10GB.",
    ),
    click.option(
        "--rebuild",
        is_flag=True,
        help="After a change of the job, recompute every day that the target has.",
    ),
    click.option(
        "--keep-expired/--drop-expired",
        default=None,
        help="Keep the old values of, or delete, days whose source partitions no longer exist.",
    ),
    create_accept_check_option(),
    click.option("--adopt", is_flag=True, help="Take over a summary table of another job."),
)


def _add_parameters(*decorators: Callable) -> Callable:
    """Combine click's parameter `decorators` into one."""

    def decorate_command(function: Callable) -> Callable:
        """Apply the decorators, so that `--help` lists them in order."""
        for decorator in reversed(decorators):
            function = decorator(function)
        return function

    return decorate_command


@click.command(epilog=format_examples(*RUN_EXAMPLES))
@create_date_option("start", help="First day; by default the day before the end.")
@create_date_option("end", help="Day after the last; by default one day after the start, or today.")
@click.option("--sql", "show_sql", is_flag=True, help="Print the SELECT, without connecting.")
@_add_parameters(*_WRITE_PARAMETERS, *_COMMON_PARAMETERS)
def run(
    paths: Sequence[Path],
    start: date | None,
    end: date | None,
    show_sql: bool,
    dry_run: bool,
    as_json: bool,
    project: str | None,
    endpoint: str | None,
    **options: Any,
) -> None:
    """Replace the requested days of each job's summary; by default yesterday."""
    from barbeque.config.yaml_loader import list_job_files, read_job

    with _notify_of_problems("run", is_enabled=not (dry_run or show_sql)) as results:
        jobs = sort_by_dependency(list(map(read_job, list_job_files(paths))), project)
        today = min(datetime.now(job.timezone or UTC).date() for job in jobs)
        date_range = DateRange.from_options(start, end, today)
        if show_sql:
            queries = (build_select(job, job.period.list_ranges(date_range)) for job in jobs)
            click.echo(";\n\n".join(queries))
            return
        runner = _create_runner(jobs, RunOptions(date_range, **options), project, endpoint)
        print_tables = reports.print_estimates if dry_run else reports.print_writes
        with _report_results(runner, results, print_json if as_json else print_tables):
            runner.run_jobs(dry_run=dry_run)


@click.command(epilog=format_examples(*SYNC_EXAMPLES))
@_add_parameters(*_WRITE_PARAMETERS, *_COMMON_PARAMETERS)
def sync(
    paths: Sequence[Path],
    dry_run: bool,
    as_json: bool,
    project: str | None,
    endpoint: str | None,
    **options: Any,
) -> None:
    """Compute the days that are missing or out of date."""
    with _notify_of_problems("sync", is_enabled=not dry_run) as results:
        jobs = _read_valid_jobs(paths, results)
        runner = _create_runner(jobs, RunOptions(**options), project, endpoint)
        print_tables = reports.print_day_estimates if dry_run else reports.print_writes
        with _report_results(runner, results, print_json if as_json else print_tables):
            runner.run_jobs(dry_run=dry_run)


@click.command(epilog=format_examples("bbq status jobs/", "bbq status sales.yml --json"))
@_add_parameters(*_COMMON_PARAMETERS)
def status(paths: Sequence[Path], as_json: bool, project: str | None, endpoint: str | None) -> None:
    """Show which days are current, missing or out of date."""
    results: list[JobResult] = []
    jobs = _read_valid_jobs(paths, results)
    runner = _create_runner(jobs, RunOptions(rebuild=True), project, endpoint)
    with _report_results(runner, results, print_json if as_json else reports.print_statuses):
        runner.inspect_jobs()


def _read_valid_jobs(paths: Sequence[Path], results: list[JobResult]) -> list[Job]:
    """Return the valid jobs of `paths`, and add a failure to `results` for each other file."""
    from barbeque.config.yaml_loader import list_job_files, read_job

    jobs = []
    for path in list_job_files(paths):
        try:
            jobs.append(read_job(path))
        except (UsageError, OSError) as error:
            message = format_error(error, "bbq")
            results.append(JobResult(path, outcome=JobOutcome.FAILED, error=message))
    if not jobs:
        raise UsageError("\n".join(str(result.error) for result in results))
    return jobs


def _create_runner(
    jobs: Sequence[Job], options: RunOptions, project: str | None, endpoint: str | None
) -> JobRunner:
    """Connect to BigQuery, and return the runner of `jobs`."""
    client = connect_client(project, endpoint)
    from barbeque.summary.runner import JobRunner

    return JobRunner(client, jobs, options)


@contextmanager
def _report_results(
    runner: JobRunner, results: list[JobResult], print_results: Callable[[list[JobResult]], None]
) -> Iterator[None]:
    """Print the results after the block, also if it raises. Then raise the jobs' errors as one.

    On entry, `results` has the job files that could not be read.
    """
    has_usage_error = bool(results)
    results += runner.results.values()
    try:
        yield
    finally:
        print_results(results)
    if messages := [result.error for result in results if result.error]:
        has_usage_error |= any(isinstance(error, UsageError) for error in runner.errors)
        error_type = UsageError if has_usage_error else PipelineError
        raise error_type("\n".join(messages)) from next(iter(runner.errors), None)


@contextmanager
def _notify_of_problems(command_name: str, *, is_enabled: bool) -> Iterator[list[JobResult]]:
    """Yield a list for the results. Notify of a failure, or of checks that only warn."""
    urls = read_notify_urls() if is_enabled else []
    results: list[JobResult] = []
    try:
        yield results
    except (Exception, KeyboardInterrupt) as error:
        body = format_error(error, "bbq") or "interrupted"
        send_notification(urls, f"bbq {command_name} failed", body, "failure", NOTIFY_VARIABLE)
        raise
    if lines := [f"{result.file}: {item}" for result in results for item in result.checks]:
        title = f"bbq {command_name} has warnings"
        send_notification(urls, title, "\n".join(lines), "warning", NOTIFY_VARIABLE)
