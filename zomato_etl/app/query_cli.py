"""The subcommands of `zomato` that read the tables."""

from pathlib import Path

import click

from etl_common.cli import csv_option, export_format_option, format_examples, json_option
from etl_common.export import get_export_format
from etl_common.output import Printer, print_json_rows
from zomato_etl.app.cli_options import open_context, workspace_option
from zomato_etl.app.commands.sql import execute_query
from zomato_etl.app.commands.warehouse import start_warehouse, stop_warehouse


@click.command(
    context_settings={"ignore_unknown_options": True},  # a query may start with a -- comment
    epilog=format_examples(
        'zomato sql "select * from zomato_summary_log"',
        "zomato sql --csv \"select * from zomato_summary where p_country_name = 'India'\"",
    ),
)
@workspace_option
@csv_option
@json_option
@click.argument("query")
def sql(query: str, show: Printer, as_json: bool) -> None:
    """Run one HQL QUERY in the job's database."""
    with execute_query(open_context(), query) as (columns, rows):
        if as_json:
            print_json_rows(columns, rows)
        elif columns:
            show(columns, rows)


@click.command(
    context_settings={"ignore_unknown_options": True},
    epilog=format_examples(
        "zomato export zomato_latest restaurants.parquet",
        'zomato export "select * from zomato_changes where rating_change < 0" falling.csv',
    ),
)
@workspace_option
@export_format_option
@click.argument("query")
@click.argument("output_path", metavar="FILE", type=click.Path(dir_okay=False, path_type=Path))
def export(query: str, output_path: Path, export_format: str | None) -> None:
    """Write a table, a view or the result of a QUERY to FILE, with every value unchanged."""
    from zomato_etl.app.commands.export import export_query

    export_format = get_export_format(output_path, export_format)
    row_count = export_query(open_context(), query, output_path, export_format)
    click.echo(f"Exported {row_count:,} rows to {output_path}.")


@click.group(epilog=format_examples("zomato warehouse start", "zomato warehouse stop"))
@workspace_option
def warehouse() -> None:
    """Keep the embedded warehouse up between runs, for quick runs, beeline and BI tools."""


@warehouse.command()
@workspace_option
def start() -> None:
    """Start the warehouse and print how to connect."""
    click.echo(start_warehouse(open_context()))


@warehouse.command()
@workspace_option
def stop() -> None:
    """Stop the warehouse, as soon as no run or query is using it."""
    click.echo(stop_warehouse(open_context()))


@click.command(
    epilog=format_examples("zomato report", "zomato report --from 20190609 --html changes.html")
)
@workspace_option
@click.option(
    "--html",
    "output_path",
    type=click.Path(dir_okay=False, path_type=Path),
    help="The page to write. By default, zomato_report.html in the workspace.",
)
@click.option(
    "--from",
    "from_date",
    metavar="DATE",
    help="The earlier filedate to compare. By default, the one before --to.",
)
@click.option(
    "--to",
    "to_date",
    metavar="DATE",
    help="The later filedate to compare. By default, the newest.",
)
def report(output_path: Path | None, from_date: str | None, to_date: str | None) -> None:
    """Write an offline page: checks, ratings, costs, cuisines, changes and runs."""
    from zomato_etl.app.commands.report import write_report

    context = open_context()
    output_path = output_path or context.workspace.root / "zomato_report.html"
    write_report(context, output_path, from_date or "", to_date or "")
    click.echo(f"Report: {output_path}")


QUERY_COMMANDS = (sql, export, warehouse, report)
