"""The `sparkify` command. Each subcommand imports what it needs, to keep start-up short."""

import os
import shlex
from datetime import datetime
from pathlib import Path
from typing import Any

import click
from click.core import ParameterSource

from etl_common.cli import (
    CommandGroup,
    create_accept_check_option,
    csv_option,
    dry_run_option,
    export_format_option,
    format_examples,
    json_option,
)
from etl_common.errors import UsageError
from etl_common.export import iterate_rows
from etl_common.output import Printer, print_json_rows, show_progress
from etl_common.process_setup import configure_native_libraries, reduce_garbage_collection
from etl_common.spark.session import engine_option, is_under_spark_submit
from sparkify.options import ACCEPTABLE_CHECKS, add_lake_options, read_notify_urls

_DATE = click.DateTime(["%Y-%m-%d", "%Y%m%d"])
_FILE = click.Path(dir_okay=False, path_type=Path)
_QUERY_SETTINGS = {"ignore_unknown_options": True}  # a query may begin with a -- comment


@click.group(
    cls=CommandGroup,
    extra="sparkify",
    epilog=format_examples(
        "sparkify demo",
        "sparkify run --input data --output lake",
        'sparkify sql --output lake "select level, count(*) from users group by level"',
        "sparkify report --output lake",
    ),
)
def main() -> None:
    """Build a star schema in Parquet from song files and listening logs, and query it."""
    configure_native_libraries()
    reduce_garbage_collection()


@main.command(
    epilog=format_examples(
        "sparkify run --input data --output lake",
        "sparkify run --input s3://bucket/raw --output s3://bucket/lake --engine spark",
    )
)
@click.option(
    "--input",
    required=True,
    metavar="PATH",
    envvar="SPARKIFY_INPUT",
    show_envvar=True,
    help="What holds song_data/ and log_data/: a directory, or an s3:// or hdfs:// path.",
)
@add_lake_options
@engine_option
@click.option("--full-refresh", is_flag=True, help="Read every input file again and rebuild.")
@click.option("--verify", is_flag=True, help="Compare every checksum, and repair what differs.")
@click.option(
    "--reload",
    "reload_patterns",
    multiple=True,
    metavar="PATTERN",
    help="Read the matching input files again, even if they were withdrawn.",
)
@create_accept_check_option(ACCEPTABLE_CHECKS)
@click.option(
    "--workers",
    type=click.IntRange(1),
    default=min(os.process_cpu_count() or 1, 16),
    envvar="SPARKIFY_WORKERS",
    show_envvar=True,
    help="Processes that decode large input.",
)
@dry_run_option
@json_option
@click.pass_context
def run(
    context: click.Context,
    input: str,
    output: str,
    engine: str,
    workers: int,
    as_json: bool,
    **options: Any,
) -> None:
    """Load new and changed input files. Rows stay in the lake when their file is deleted."""
    from sparkify.commands.run import run_and_report
    from sparkify.operations.load import RunOptions

    run_options = RunOptions(worker_count=workers, **options)
    run_and_report(input, output, engine, run_options, read_notify_urls(context), as_json=as_json)


@main.command(
    epilog=format_examples(
        "sparkify withdraw --output lake --file log_data/2018/11/2018-11-05-events.json",
        "sparkify withdraw --output lake --from 2018-11-05 --to 2018-11-07 --dry-run",
    )
)
@add_lake_options
@engine_option
@click.option(
    "--file",
    "patterns",
    multiple=True,
    metavar="PATTERN",
    help="An input file, relative to --input. It may contain * and ?.",
)
@click.option("--superseded", is_flag=True, help="Remove only the kept earlier versions of --file.")
@click.option("--from", "first_date", type=_DATE, metavar="DATE", help="The first day, in UTC.")
@click.option("--to", "last_date", type=_DATE, metavar="DATE", help="The last day, in UTC.")
@dry_run_option
@json_option
def withdraw(
    patterns: tuple[str, ...],
    superseded: bool,
    first_date: datetime | None,
    last_date: datetime | None,
    **options: Any,
) -> None:
    """Remove the rows of input files, or the events of a date range."""
    from sparkify.commands.removal import convert_to_time_range, run_removal
    from sparkify.operations import removal

    if patterns and not (first_date or last_date):
        run_removal(removal.withdraw_files, patterns, superseded, **options)
    elif first_date and last_date and not (patterns or superseded):
        time_range = convert_to_time_range(first_date, last_date)
        run_removal(removal.withdraw_time_range, time_range, **options)
    else:
        raise UsageError("give either --file, or both --from and --to")


@main.command(epilog=format_examples("sparkify rollback --output lake --dry-run"))
@add_lake_options
@engine_option
@dry_run_option
@json_option
def rollback(**options: Any) -> None:
    """Undo the last run or withdrawal. The files of that run stay out until they change."""
    from sparkify.commands.removal import run_removal
    from sparkify.operations.removal import roll_back_change

    run_removal(roll_back_change, **options)


@main.command(epilog=format_examples("sparkify forget --output lake --user 26"))
@add_lake_options
@engine_option
@click.option("--user", "user_ids", required=True, multiple=True, metavar="ID", help="A userId.")
@dry_run_option
@json_option
def forget(user_ids: tuple[str, ...], **options: Any) -> None:
    """Erase a user from the lake permanently, and from all input that is loaded later."""
    from sparkify.commands.removal import run_removal
    from sparkify.operations.removal import forget_users

    run_removal(forget_users, user_ids, **options)


@main.command(epilog=format_examples("sparkify status --output lake --verify --json"))
@add_lake_options
@engine_option
@click.option("--verify", is_flag=True, help="Compare the checksum of every file.")
@json_option
def status(output: str, engine: str, verify: bool, as_json: bool) -> None:
    """Show the lake's row counts, last change and warnings. Exit with 1 if a file is corrupt."""
    from sparkify.commands.status import show_status
    from sparkify.session import open_lazy_session

    with open_lazy_session(engine, output) as get_session:
        show_status(get_session, output, verify=verify, as_json=as_json)


@main.command(
    context_settings=_QUERY_SETTINGS,
    epilog=format_examples(
        'sparkify sql --output lake "select hour, count(*) from time group by hour order by hour"',
        'sparkify sql --output lake --csv "select * from users" > users.csv',
    ),
)
@add_lake_options
@engine_option
@csv_option
@json_option
@click.argument("query")
def sql(output: str, engine: str, show: Printer, as_json: bool, query: str) -> None:
    """Run a Spark SQL QUERY on the tables and views. Times are in UTC.

    Without --engine, a query that Sail is not known to answer correctly runs on Apache Spark.
    """
    from sparkify.commands import sql as sql_command

    result = sql_command.run_query(output, query, _get_explicit_engine(engine))
    (print_json_rows if as_json else show)(result.column_names, iterate_rows(result))


@main.command(
    context_settings=_QUERY_SETTINGS,
    epilog=format_examples(
        "sparkify export --output lake sessions sessions.parquet",
        'sparkify export --output lake "select * from artists limit 10" artists.json',
    ),
)
@add_lake_options
@engine_option
@export_format_option
@click.argument("source")
@click.argument("file", type=_FILE)
def export(output: str, engine: str, export_format: str | None, source: str, file: Path) -> None:
    """Write SOURCE, a table or a query, to FILE as Parquet, JSON Lines or CSV, exactly."""
    from sparkify.commands.sql import export_query

    row_count = export_query(output, source, _get_explicit_engine(engine), file, export_format)
    click.echo(f"Exported {row_count:,} rows to {file}.")


@main.command(epilog=format_examples("sparkify report --output lake --html listening.html"))
@add_lake_options
@engine_option
@click.option("--html", type=_FILE, default="sparkify_report.html", help="The page to write.")
def report(output: str, engine: str, html: Path) -> None:
    """Write an offline page on what users listen to, their plans and their retention."""
    from sparkify.commands.report import write_report
    from sparkify.session import open_lazy_session

    with open_lazy_session(engine, output) as get_session, show_progress("Writing the report"):
        write_report(get_session, output, html)
    click.echo(f"Report: {html}")


@main.command(epilog=format_examples("sparkify demo", "sparkify demo trial --engine spark"))
@click.argument(
    "directory", type=click.Path(file_okay=False, path_type=Path), default="sparkify_demo"
)
@engine_option
@click.pass_context
def demo(context: click.Context, directory: Path, engine: str) -> None:
    """Generate input in DIRECTORY (sparkify_demo), build a lake from it and write the report."""
    from sparkify.commands.demo import write_demo_input
    from sparkify.commands.run import run_and_report
    from sparkify.operations.load import RunOptions

    write_demo_input(directory)
    lake = str(directory / "lake")
    run_and_report(str(directory / "input"), lake, engine, RunOptions(), notify_urls=[])
    context.invoke(report, output=lake, engine=engine, html=directory / "report.html")
    click.echo(f'Try: sparkify sql --output {shlex.quote(lake)} "select * from songplays limit 5"')


def _get_explicit_engine(engine: str) -> str | None:
    """Return `engine`, or None if it is only the built-in default."""
    source = click.get_current_context().get_parameter_source("engine")
    return None if source is ParameterSource.DEFAULT and not is_under_spark_submit() else engine
