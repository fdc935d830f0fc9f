"""The command `demo`."""

import tempfile
from contextlib import ExitStack
from datetime import date
from pathlib import Path

import click

from barbeque import generate_data
from barbeque.commands.connection import connect_client
from barbeque.commands.load import load_and_report
from barbeque.commands.reports import print_writes
from barbeque.config.date_range import DateRange
from barbeque.config.models import RunOptions
from etl_common import sandbox
from etl_common.bigquery.client import project_option
from etl_common.cli import format_examples
from etl_common.output import print_table, show_progress

SAMPLE_JOB = Path(generate_data.__file__).with_name("sales.yml")
_SAMPLE_RANGE = DateRange(date(2018, 6, 17), date(2018, 6, 30))


@click.command(epilog=format_examples("bbq demo"))
@project_option
@click.option("--endpoint", metavar="URL", help="Use this running emulator, and keep the tables.")
def demo(project: str | None, endpoint: str | None) -> None:
    """Generate, load and summarise sample sales on an emulator, and print the summary."""
    from barbeque.config.yaml_loader import read_job

    job = read_job(SAMPLE_JOB)
    with ExitStack() as stack:
        directory = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="bbq_demo_")))
        if not endpoint:
            with show_progress("Starting the BigQuery emulator; the first start installs it"):
                port = stack.enter_context(sandbox.run_service("bigquery", directory / "bigquery"))
            endpoint = f"http://{sandbox.HOST}:{port}"
        client = connect_client(project, endpoint)
        from barbeque.bigquery.queries import QueryExecutor
        from barbeque.summary.runner import JobRunner

        sales_path = directory / generate_data.FILE_NAME
        generate_data.write_sales(sales_path, 1000, generate_data.JUNE, seed=0)
        load_and_report(client, sales_path, job.source)
        click.echo()
        runner = JobRunner(client, [job], RunOptions(_SAMPLE_RANGE))
        runner.run_jobs()
        if runner.errors:
            raise runner.errors[0]
        print_writes(list(runner.results.values()))
        click.echo()
        executor = QueryExecutor(client, job.target, None)
        rows = executor.read_rows(f"select * from `{job.target}` order by 1, 2")
        print_table(list(rows[0].keys()), [row.values() for row in rows])
