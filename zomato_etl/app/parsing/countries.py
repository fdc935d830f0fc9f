"""Read the country file, as editors and spreadsheets save it."""

import re
import unicodedata
from collections.abc import Iterator
from pathlib import Path

from etl_common.csv_input import Row, normalize_column_name, read_rows
from etl_common.errors import PipelineError

MAX_FILE_BYTES = 1 << 20
MAX_NAME_LENGTH = 60  # a name becomes a directory name
_CODE_HEADERS = ("countrycode", "countryid", "code", "id")
_NAME_HEADERS = ("country", "countryname", "name")
_EXPECTED_COLUMNS = "Country Code and Country"
_CODE = re.compile(r"'?([0-9]{1,9})(?:[.,]0+)?")
_INVISIBLE_CHARACTER = re.compile("[\u200b\u200e\u200f\ufeff]")


def read_countries(path: Path) -> dict[int, str]:
    """Return the name of each country code. If `x.csv` does not exist, `x.xlsx` is read."""
    if not path.exists() and path.with_suffix(".xlsx").exists():
        path = path.with_suffix(".xlsx")
    if path.stat().st_size > MAX_FILE_BYTES:
        raise PipelineError(f"{path}: a country file may have at most {MAX_FILE_BYTES >> 20} MB")
    is_workbook = path.suffix.lower() == ".xlsx"
    header, *rows = (
        _read_workbook_rows(path) if is_workbook else read_rows(path, _is_header, _EXPECTED_COLUMNS)
    )
    column_names = list(map(normalize_column_name, header.cells))
    code_index = next(column_names.index(name) for name in _CODE_HEADERS if name in column_names)
    name_index = next(column_names.index(name) for name in _NAME_HEADERS if name in column_names)

    countries: dict[int, str] = {}
    for row in rows:
        cells = list(map(_clean_cell, row.cells))
        if not any(cells) or _is_header(list(map(normalize_column_name, cells))):
            continue
        cells += [""] * (len(column_names) - len(cells))
        code_match, name = _CODE.fullmatch(cells[code_index]), cells[name_index]
        position = f"{path}, row {row.line_number}"
        if any(cells[len(column_names) :]):
            raise PipelineError(f"{position}: more cells than the header; put the name in quotes")
        if not code_match:
            raise PipelineError(f"{position}: the code {cells[code_index]!r} is not an integer")
        code = int(code_match[1])
        if not 0 < len(name) <= MAX_NAME_LENGTH or not name.isprintable():
            raise PipelineError(
                f"{position}: code {code} needs a name of 1 to {MAX_NAME_LENGTH} visible characters"
            )
        if countries.setdefault(code, name).casefold() != name.casefold():
            raise PipelineError(
                f"{position}: code {code} is both {countries[code]} and {name}; keep one"
            )
    if not countries:
        raise PipelineError(f"{path}: there are no countries below the header")
    return countries


def _is_header(column_names: list[str]) -> bool:
    """Return whether the normalized `column_names` include a code and a name column."""
    return all(set(names) & set(column_names) for names in (_CODE_HEADERS, _NAME_HEADERS))


def _clean_cell(cell: str) -> str:
    """Normalize the whitespace and the Unicode form of `cell`."""
    return unicodedata.normalize("NFC", " ".join(_INVISIBLE_CHARACTER.sub("", cell).split()))


def _read_workbook_rows(path: Path) -> Iterator[Row]:
    """Yield the header and the rows below it, from the first sheet that has the header."""
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        workbook = CalamineWorkbook.from_path(path)
        for sheet_name in workbook.sheet_names:
            sheet = workbook.get_sheet_by_name(sheet_name, load_merged_cells=False)
            values = sheet.to_python(skip_empty_area=False)
            rows = [Row(number, list(map(str, cells))) for number, cells in enumerate(values, 1)]
            for index, row in enumerate(rows):
                if _is_header(list(map(normalize_column_name, row.cells))):
                    yield from rows[index:]
                    return
    except CalamineError as error:
        raise PipelineError(f"{path}: not a readable workbook: {error}") from None
    raise PipelineError(f"{path}: no header with the columns {_EXPECTED_COLUMNS}")
