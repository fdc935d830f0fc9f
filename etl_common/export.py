"""Stream Arrow record batches to Parquet, JSON Lines or CSV, without changing any value."""

from collections import Counter
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec

from etl_common.errors import UsageError
from etl_common.filesystem import write_atomically

if TYPE_CHECKING:
    import pyarrow as pa

EXPORT_FORMATS = ("parquet", "json", "csv")

_FORMAT_BY_SUFFIX = {".parquet": "parquet", ".json": "json", ".jsonl": "json", ".csv": "csv"}
_MICROSECOND = timedelta(microseconds=1)
_JSON_ENCODER = msgspec.json.Encoder(decimal_format="number")


def get_export_format(path: Path, requested_format: str | None = None) -> str:
    """Return `requested_format`, or else the format that the suffix of `path` names."""
    if export_format := requested_format or _FORMAT_BY_SUFFIX.get(path.suffix.lower()):
        return export_format
    raise UsageError(f"{path}: the file name must end in one of {', '.join(_FORMAT_BY_SUFFIX)}")


def export_batches(
    schema: pa.Schema, batches: Iterable[pa.RecordBatch], path: Path, export_format: str
) -> int:
    """Replace `path` atomically with `batches`, and return the row count.

    JSON has one object per line, and null for NaN and infinity. In CSV, a string is always
    quoted, null is an empty unquoted field, and a nested value is JSON text.
    """
    if duplicates := [name for name, count in Counter(schema.names).items() if count > 1]:
        raise UsageError(f"duplicate column names {', '.join(duplicates)}: give each an alias")
    row_count = 0

    def count_rows() -> Iterator[pa.RecordBatch]:
        """Yield `batches` and add their rows to `row_count`."""
        nonlocal row_count
        for batch in batches:
            row_count += batch.num_rows
            yield batch

    write = {"parquet": _write_parquet, "json": _write_json, "csv": _write_csv}[export_format]
    with write_atomically(path) as temporary_path:
        write(schema, count_rows(), temporary_path)
    return row_count


def iterate_rows(table: pa.Table) -> Iterator[tuple[object, ...]]:
    """Yield the rows of `table` as tuples of Python values. A map becomes a dict."""
    for batch in table.to_batches():
        yield from zip(*map(_convert_column, batch.columns), strict=True)


def _write_parquet(schema: pa.Schema, batches: Iterable[pa.RecordBatch], path: Path) -> None:
    """Write one row group per batch."""
    from pyarrow import parquet

    with parquet.ParquetWriter(path, schema) as writer:
        for batch in batches:
            writer.write_batch(batch)


def _write_json(schema: pa.Schema, batches: Iterable[pa.RecordBatch], path: Path) -> None:
    """Write one JSON object per row. Conversion by column is several times faster than by row."""
    names = {f"column_{index}": name for index, name in enumerate(schema.names)}
    try:
        row_type = msgspec.defstruct("Row", list(names), rename=names, gc=False)
    except ValueError as error:
        raise UsageError(f"invalid JSON column name: give the column an alias ({error})") from None
    with path.open("wb") as file:
        for batch in batches:
            rows = map(row_type, *map(_convert_column, batch.columns), strict=True)
            file.write(_JSON_ENCODER.encode_lines(rows))


def _convert_column(column: pa.Array) -> Iterable[object]:
    """Return the Python values of `column`."""
    import pyarrow as pa

    if pa.types.is_timestamp(column.type):  # to_pylist takes seven times as long
        zone = column.type.tz and pa.scalar(0, column.type).as_py().tzinfo
        epoch = datetime(1970, 1, 1, tzinfo=UTC if zone else None)
        microseconds = column.cast(pa.timestamp("us", column.type.tz), safe=False)
        offsets = microseconds.cast(pa.int64()).to_pylist()
        times = (None if offset is None else epoch + offset * _MICROSECOND for offset in offsets)
        return (time and time.astimezone(zone) for time in times) if zone else times
    return column.to_pylist(maps_as_pydicts="strict" if pa.types.is_nested(column.type) else None)


def _write_csv(schema: pa.Schema, batches: Iterable[pa.RecordBatch], path: Path) -> None:
    """Write RFC 4180 CSV with a header."""
    import pyarrow as pa
    from pyarrow import csv

    flat_schema = _encode_nested_columns(pa.RecordBatch.from_pylist([], schema)).schema
    with csv.CSVWriter(path, flat_schema) as writer:
        for batch in batches:
            writer.write_batch(_encode_nested_columns(batch))


def _encode_nested_columns(batch: pa.RecordBatch) -> pa.RecordBatch:
    """Replace each list, map and struct column of `batch` with JSON text."""
    import pyarrow as pa

    for index, field in enumerate(batch.schema):
        if pa.types.is_nested(field.type):
            texts = [
                None if value is None else _JSON_ENCODER.encode(value)
                for value in _convert_column(batch.column(index))
            ]
            batch = batch.set_column(index, field.name, pa.array(texts, pa.string()))
    return batch
