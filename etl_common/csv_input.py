"""Read CSV files as editors and spreadsheets save them.

A file is UTF-8, with or without a BOM. It can have title lines above the header, empty rows, any
line ending and any of `DELIMITERS`.
"""

import csv
import re
from collections.abc import Callable, Iterator
from itertools import islice
from pathlib import Path
from typing import NamedTuple, TextIO

from etl_common.errors import PipelineError

DELIMITERS = ",;\t|"
MAX_TITLE_LINES = 50

type HeaderPredicate = Callable[[list[str]], bool]


class Row(NamedTuple):
    """A record and the number of its first line. Cells keep their trailing whitespace."""

    line_number: int
    cells: list[str]


def normalize_column_name(name: str) -> str:
    """Return `name` in lower case, without whitespace and punctuation."""
    return re.sub(r"[\W_]", "", name.lower())


def read_rows(path: Path, is_header: HeaderPredicate, expected_columns: str) -> Iterator[Row]:
    """Yield the header of `path`, then each non-empty row below it.

    The header is the first line for whose normalized column names `is_header` is true.
    `expected_columns` describes those names in the error for a file without a header.
    """
    with path.open(encoding="utf-8-sig", newline="") as file:
        line_number = 1
        try:
            if (match := _find_header(file, is_header)) is None:
                raise PipelineError(
                    f"{path}:1: no header with the columns {expected_columns} "
                    f"in the first {MAX_TITLE_LINES} lines"
                )
            header, delimiter = match
            yield header
            reader = csv.reader(file, delimiter=delimiter, skipinitialspace=True, strict=True)
            line_number = header.line_number + 1
            for cells in reader:
                if "".join(cells).strip():
                    yield Row(line_number, cells)
                line_number = header.line_number + reader.line_num + 1
        except UnicodeDecodeError:
            raise PipelineError(f'{path}: not UTF-8 text; save it as "CSV UTF-8"') from None
        except csv.Error as error:
            raise PipelineError(f"{path}:{line_number}: {error}") from None


def _find_header(file: TextIO, is_header: HeaderPredicate) -> tuple[Row, str] | None:
    """Read `file` through its header line. Return the header and its delimiter."""
    for line_number, line in enumerate(islice(file, MAX_TITLE_LINES), 1):
        for delimiter in DELIMITERS:
            names = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])
            if is_header(list(map(normalize_column_name, names))):
                return Row(line_number, [name.strip() for name in names]), delimiter
    return None
