"""Print results to stdout and progress to stderr."""

import csv
import logging
import os
import re
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from numbers import Number
from typing import TextIO

from rich.cells import cell_len

from etl_common.errors import UsageError

log = logging.getLogger(__name__)

type Printer = Callable[[Sequence[str], Iterable[Sequence[object]]], None]

_CONTROL_CHARACTER = re.compile(r"[\x00-\x1f\x7f-\x9f]")
_FORMULA_PREFIX = re.compile(r"[=+\-@\t\r]")
_NUMBER = re.compile(r"[+-]?\d+(\.\d+)?")


def print_table(columns: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Print aligned columns. Nothing is truncated or wrapped, to suit `less -S` and grep."""
    values = list(rows)
    cells = [[_format_cell(value) for value in row] for row in (columns, *values)]
    widths = [max(map(cell_len, column)) for column in zip(*cells, strict=True)]
    numeric = [any(isinstance(row[i], Number) for row in values) for i in range(len(columns))]
    cells.insert(1, ["-" * width for width in widths])
    for row in cells:
        padded = (
            " " * (width - cell_len(text)) + text
            if right
            else text + " " * (width - cell_len(text))
            for text, width, right in zip(row, widths, numeric, strict=True)
        )
        print("  ".join(padded).rstrip())


def write_csv(
    columns: Sequence[str], rows: Iterable[Sequence[object]], out: TextIO | None = None
) -> None:
    """Stream rows as CSV. Text that a spreadsheet would run as a formula gets a leading `'`."""
    writer = csv.writer(out or sys.stdout, lineterminator="\n")
    writer.writerow(map(_escape_formula, columns))
    writer.writerows(map(_escape_formula, row) for row in rows)


def print_json(value: object) -> None:
    """Print `value`, which may contain structs, dataclasses, dates and paths, as indented JSON."""
    import msgspec

    print(msgspec.json.format(msgspec.json.encode(value, enc_hook=os.fspath)).decode())


def print_json_rows(columns: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Stream rows as a JSON array of objects, with every digit of a decimal."""
    import msgspec

    if len(set(columns)) < len(columns):
        raise UsageError("the query has duplicate column names: give each an alias")
    encoder = msgspec.json.Encoder(decimal_format="number")
    output = sys.stdout.buffer  # JSON is UTF-8 in any locale
    output.write(b"[")
    for index, row in enumerate(rows):
        output.write(b",\n" if index else b"")
        output.write(encoder.encode(dict(zip(columns, row, strict=True))))
    output.write(b"]\n")


@contextmanager
def show_progress(message: str) -> Iterator[None]:
    """Show a spinner on a terminal, and a plain log line anywhere else."""
    if not sys.stderr.isatty():
        log.info(message)
        yield
        return
    from rich.console import Console
    from rich.text import Text

    with Console(stderr=True).status(Text(message)):
        yield


def _format_cell(value: object) -> str:
    """Format `value` on one line, without terminal control characters."""
    return "NULL" if value is None else _CONTROL_CHARACTER.sub(" ", str(value))


def _escape_formula(value: object) -> object:
    """Prefix `value` with `'` if a spreadsheet would evaluate it as a formula."""
    if isinstance(value, str) and _FORMULA_PREFIX.match(value) and not _NUMBER.fullmatch(value):
        return f"'{value}"
    return value
