"""`zomato export`: write a query's result to a file.

The engine writes the result as Parquet files, in parallel and with its types, which is several
times faster than fetching rows over Thrift. Their batches are then streamed to the output.
"""

import re
from pathlib import Path

import pyarrow as pa
from pyarrow import parquet

from etl_common.errors import UsageError
from etl_common.export import export_batches
from zomato_etl.app.commands.sql import open_query_session, strip_statement
from zomato_etl.app.context import JobContext

_TABLE_NAME = re.compile(r"[\w.`]+")
_BATCH_SIZE = 65_536


def export_query(context: JobContext, query: str, output_path: Path, export_format: str) -> int:
    """Write the result of `query`, or the table that it names, and return the row count."""
    query = strip_statement(query)
    if _TABLE_NAME.fullmatch(query):
        query = f"select * from {query}"
    if not output_path.parent.is_dir():
        raise UsageError(f"{output_path}: the directory {output_path.parent} does not exist")
    with (
        open_query_session(context) as (session, setup),
        context.backend.stage_query_result(session, query, setup) as (directory, column_names),
    ):
        # The names of the files sort in the order of the rows.
        paths = sorted(path for path in directory.rglob("[!._]*") if path.is_file())
        # Hive writes no file for an empty result.
        text_schema = pa.schema((name, pa.string()) for name in column_names)
        schema = _read_schema(paths[0]) if paths else text_schema
        batches = (
            batch.cast(schema)
            for path in paths
            for batch in _open_parquet_file(path).iter_batches(_BATCH_SIZE)
        )
        return export_batches(schema, batches, output_path, export_format)


def _open_parquet_file(path: Path) -> parquet.ParquetFile:
    """Open `path`. Hive's INT96 timestamps would overflow as nanoseconds after the year 2262."""
    return parquet.ParquetFile(path, coerce_int96_timestamp_unit="us")


def _read_schema(path: Path) -> pa.Schema:
    """Return the schema of `path`, in which INT96 timestamps are marked as UTC."""
    file = _open_parquet_file(path)
    int96_names = {column.path for column in file.schema if column.physical_type == "INT96"}
    return pa.schema(
        (field.name, pa.timestamp("us", "UTC") if field.name in int96_names else field.type)
        for field in file.schema_arrow
    )
