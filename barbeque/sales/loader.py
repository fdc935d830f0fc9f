"""Load sales into an ingestion-time partitioned table, each row into the partition of its day.

No column can be named `_PARTITIONTIME`, and a load job writes one such partition at a time, so
the rows are uploaded to a staging table and then merged.
"""

import hashlib
import logging
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import UTC, date, datetime
from io import BufferedRandom
from itertools import batched
from pathlib import Path

import msgspec
from google.cloud import bigquery

from barbeque.bigquery import table_schema
from barbeque.bigquery.client import BigQueryClient
from barbeque.bigquery.errors import translate_errors
from barbeque.bigquery.queries import DmlResult, QueryExecutor
from barbeque.config.date_range import DAY, MAX_PARTITIONS_PER_QUERY
from barbeque.config.identifiers import TableName
from barbeque.sales.csv_reader import Sale, read_sales
from barbeque.sales.schema import COLUMN_TYPES
from barbeque.sales.statements import LoadStatements, build_create_table
from etl_common.errors import PipelineError
from etl_common.output import show_progress

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class LoadOptions:
    """The options of `bbq load`. None means that neither flag of a pair was passed."""

    # True for --append, False for --replace.
    append: bool | None = None
    # True for --update, False for --no-update.
    update: bool | None = None
    day_first: bool | None = None
    location: str | None = None


def load_file(
    client: BigQueryClient, path: Path, name: TableName, options: LoadOptions
) -> Iterator[tuple[int, DmlResult]]:
    """Load `path` into the table `name`. Yield the day count and the result of each merge."""
    with tempfile.TemporaryFile(prefix="bbq_") as json_lines, translate_errors(path):
        with show_progress(f"Checking {path}"):
            file_days = _write_json_lines(read_sales(path, options.day_first), json_lines)
        if not file_days:
            raise PipelineError(f"{path}: no rows below the header")
        existing_table = client.get_table(name)
        table = existing_table or _create_table(client, name, options.location)
        expected = table_schema.build_partitioned_table(table.reference, COLUMN_TYPES, None)
        if differences := table_schema.format_differences(table, expected):
            raise PipelineError(f"--table: {name} cannot hold sales:{differences}")
        table_schema.warn_of_expiry(table, min(file_days))
        executor = QueryExecutor(client, name, table.location)
        executor.wait_for_earlier_jobs()
        with _stage_rows(executor, json_lines, name) as staging_table:
            statements = LoadStatements(name, staging_table, file_days)
            days = set(file_days)
            if existing_table:
                days |= _check_existing_rows(executor, statements, options, path)
            for batch in batched(sorted(days), MAX_PARTITIONS_PER_QUERY, strict=False):
                replacement = statements.build_replacement(
                    batch, replace_days=options.append is False, replace_ids=bool(options.update)
                )
                with show_progress(f"Loading {batch[0]} to {batch[-1]} into {name}"):
                    result = executor.replace_rows(replacement)
                yield len(batch), result


def _write_json_lines(sales: Iterable[Sale], file: BufferedRandom) -> list[date]:
    """Write `sales` to the binary `file`, and return their distinct days in order."""
    days: set[date] = set()
    encoder = msgspec.json.Encoder()
    for batch in batched(sales, 10_000, strict=False):
        days.update(sale.day for sale in batch)
        file.write(encoder.encode_lines(batch))
    return sorted(days)


def _create_table(client: BigQueryClient, name: TableName, location: str | None) -> bigquery.Table:
    """Create the sales table with DDL, because only then the emulator adds `_PARTITIONTIME`."""
    location = client.ensure_dataset(name, location).location
    QueryExecutor(client, name, location).run_query(build_create_table(name))
    if (table := client.get_table(name)) is None:
        raise PipelineError(f"--table: {name} was deleted during the load")
    return table


@contextmanager
def _stage_rows(
    executor: QueryExecutor, json_lines: BufferedRandom, name: TableName
) -> Iterator[TableName]:
    """Upload to a table named after the content, so that a rerun deletes what a kill left."""
    client = executor.client
    json_lines.seek(0)
    digest = hashlib.file_digest(json_lines, "sha256").hexdigest()
    staging_name = name.add_suffix(f"__bbq_{digest[:12]}")
    schema = table_schema.build_schema(COLUMN_TYPES | {"day": "DATE"})
    table = bigquery.Table(client.get_reference(staging_name), schema)
    table.expires, table.labels = datetime.now(UTC) + DAY, table_schema.MANAGED_LABELS
    try:
        with show_progress("Uploading"):
            executor.upload_rows(json_lines, client.create_table(table))
        yield staging_name
    finally:
        client.delete_table(staging_name)


def _check_existing_rows(
    executor: QueryExecutor, statements: LoadStatements, options: LoadOptions, path: Path
) -> set[date]:
    """Reject the load if `options` do not say whether an existing row is kept.

    Return the days on which `--update` deletes rows.
    """
    counts = executor.read_rows(statements.build_overlap_counts())
    file_days, table = set(statements.file_days), statements.table
    if options.append is False:
        counts = [row for row in counts if row.day not in file_days]
    same_id_counts = [row for row in counts if row.has_file_id]
    same_id_count = sum(row.row_count for row in same_id_counts)
    other_id_count = sum(row.row_count for row in counts) - same_id_count
    if same_id_count and options.update is None:
        message = f"{table} has {same_id_count:,} other rows with an id that is in this file"
        if not options.append:
            keep_flag = "--append" if options.append is None else "--no-update"
            raise PipelineError(
                f"{path}: {message}; pass --update if the file corrects those sales, "
                f"or {keep_flag} if it has different sales with the same ids"
            )
        log.warning("%s: %s; they are kept, and --update would delete them", path, message)
    if other_id_count and options.append is None and not options.update:
        raise PipelineError(
            f"{path}: on the same days, {table} has {other_id_count:,} rows whose id is not in "
            "this file; pass --append to keep them or --replace to delete them"
        )
    return {row.day for row in same_id_counts} if options.update else set()
