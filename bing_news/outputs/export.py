"""Write the table as a file for a spreadsheet, Tableau or another program."""

import os
from collections.abc import Iterator
from pathlib import Path

import pyarrow as pa

from bing_news.articles.reader import ArticleReader
from bing_news.articles.schema import KEY_COLUMN, PUBLIC_COLUMNS
from etl_common.errors import UsageError
from etl_common.export import export_batches, get_export_format
from etl_common.filesystem import write_atomically
from etl_common.output import write_csv

_FLAT_SUFFIXES = (".csv", ".hyper")
_NESTED_SUFFIXES = (".parquet", ".json", ".jsonl")
_LIST_COLUMNS = ("sources", "topics")


def export_articles(reader: ArticleReader, path: Path) -> None:
    """Write every article, newest first, in the format that the suffix of `path` names."""
    suffix = path.suffix.lower()
    if suffix not in _FLAT_SUFFIXES + _NESTED_SUFFIXES:
        suffixes = ", ".join(_FLAT_SUFFIXES + _NESTED_SUFFIXES)
        raise UsageError(f"{path}: the file name must end in one of {suffixes}")
    columns = ", ".join(
        f"array_to_string({name}, '; ') as {name}"
        if name in _LIST_COLUMNS and suffix in _FLAT_SUFFIXES
        else f'"{name}"'
        for name in PUBLIC_COLUMNS
    )
    batches = reader.execute_query(
        f"select {columns} from articles order by published_at desc nulls last, {KEY_COLUMN}"
    )
    if suffix in _NESTED_SUFFIXES:
        export_batches(batches.schema, batches, path, get_export_format(path))
        return
    with write_atomically(path) as temporary_path:
        (_write_csv if suffix == ".csv" else _write_hyper)(batches, temporary_path)


def _write_csv(batches: pa.RecordBatchReader, path: Path) -> None:
    """Write CSV with a byte order mark, from which Excel detects UTF-8."""
    with path.open("w", encoding="utf-8-sig", newline="") as file:
        write_csv(PUBLIC_COLUMNS, _iterate_rows(batches), file)


def _iterate_rows(batches: pa.RecordBatchReader) -> Iterator[tuple[object, ...]]:
    """Stream rows. Timestamps are UTC without a zone, which a spreadsheet can parse."""
    for batch in batches:
        columns = (
            column.cast(pa.timestamp("s"), safe=False)
            if pa.types.is_timestamp(column.type)
            else column
            for column in batch.columns
        )
        yield from zip(*(column.to_pylist() for column in columns), strict=True)


def _write_hyper(batches: pa.RecordBatchReader, path: Path) -> None:
    """Write a Tableau extract with the one table `articles`."""
    try:
        import pantab
    except ModuleNotFoundError:
        raise UsageError(
            ".hyper files require pantab; in the project directory run: pip install '.[tableau]'"
        ) from None
    pantab.frame_to_hyper(batches, os.fspath(path), table="articles", atomic=False)
