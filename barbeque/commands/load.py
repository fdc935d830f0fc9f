"""The command `load`."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from barbeque.commands.connection import connect_client
from barbeque.commands.settings import config_option
from barbeque.config.identifiers import TableName
from etl_common.bigquery.client import endpoint_option, project_option
from etl_common.cli import format_examples, json_option
from etl_common.errors import UsageError
from etl_common.output import print_json, print_table

if TYPE_CHECKING:
    from barbeque.bigquery.client import BigQueryClient

# The JSON key and the table heading of each column.
_RESULT_COLUMNS = {
    "table": "table",
    "day_count": "days",
    "inserted_row_count": "rows",
    "deleted_row_count": "replaced",
    "bytes_processed": "bytes",
    "job_id": "job id",
}


@click.command(epilog=format_examples("bbq load barbeque_sales.csv --table barbeque.sales"))
@click.argument(
    "path", metavar="FILE", type=click.Path(exists=True, dir_okay=False, path_type=Path)
)
@click.option("--table", required=True, metavar="[PROJECT.]DATASET.TABLE", help="Table to load.")
@click.option(
    "--append/--replace",
    default=None,
    help="Keep or delete the table's other rows on the file's days.",
)
@click.option(
    "--update/--no-update",
    default=None,
    help="Delete or keep the table's other rows that have an id of the file, on any day.",
)
@click.option("--day-first/--month-first", default=None, help="How to read a date like 01/02/2018.")
@click.option("--location", help="Where to create a missing dataset, such as EU.")
@json_option
@config_option
@project_option
@endpoint_option
def load(path: Path, table: str, project: str | None, endpoint: str | None, **options: Any) -> None:
    """Load a CSV file of sales, each row into the partition of its day."""
    try:
        name = TableName.from_string(table)
    except ValueError as error:
        raise UsageError(f"--table: {error}") from None
    load_and_report(connect_client(project, endpoint), path, name, **options)


def load_and_report(
    client: BigQueryClient, path: Path, name: TableName, as_json: bool = False, **options: Any
) -> None:
    """Load `path` into `name`. Print the completed merges, also if a later one fails."""
    from barbeque.sales.loader import LoadOptions, load_file

    rows = []
    try:
        for day_count, result in load_file(client, path, name, LoadOptions(**options)):
            values = {"table": str(name), "day_count": day_count, **vars(result)}
            rows.append({key: values[key] for key in _RESULT_COLUMNS})
    finally:
        if as_json:
            print_json(rows)
        elif rows:
            print_table(list(_RESULT_COLUMNS.values()), [list(row.values()) for row in rows])
