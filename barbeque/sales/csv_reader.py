"""Read and validate a CSV file of sales."""

import logging
import re
from collections.abc import Iterator
from datetime import UTC, date, datetime
from functools import lru_cache
from pathlib import Path

import msgspec

from barbeque.config.date_range import FIRST_DAY, LAST_DAY
from barbeque.config.models import INGESTION_TIME
from barbeque.sales.schema import HEADER
from etl_common.csv_input import normalize_column_name, read_rows
from etl_common.errors import PipelineError

log = logging.getLogger(__name__)

_NORMALIZED_HEADER = tuple(map(normalize_column_name, HEADER))
# Three zeros after a point or a comma are rejected, because they can be a thousands group.
_WHOLE_NUMBER = re.compile(r"([+-]?\d{1,19})(?:[.,]00?)?")
# A UTC time of day cannot change the date. It is removed so that the date parser's cache hits.
_UTC_TIME_OF_DAY = re.compile(r"(?i),? +(?:[01]?\d|2[0-3])(?::[0-5]\d){1,2}(?:\.\d+)?(?: ?[AP]M)?$")


class Sale(msgspec.Struct):
    """One row of the file, with its time reduced to the UTC day."""

    id: int
    brand_id: str | None
    amount: int | None
    day: date


def read_sales(path: Path, day_first: bool | None = None) -> Iterator[Sale]:
    """Yield the rows of `path`. `day_first` is the field order of a date such as 01/02/2018."""
    rows = read_rows(path, _is_header, ", ".join(HEADER))
    line_number, header = next(rows)
    try:
        column_indexes = _find_column_indexes(header)
        unnamed_indexes = [index for index, name in enumerate(header) if not name]
        width = max(index for index, name in enumerate(header) if name) + 1
        for row in rows:
            line_number, cells = row
            if len(cells) != width or unnamed_indexes:
                _check_width(cells, width, unnamed_indexes)
            yield _parse_sale([cells[index].strip() for index in column_indexes], day_first)
    except ValueError as error:
        raise PipelineError(f"{path}:{line_number}: {error}") from None


def _is_header(names: list[str]) -> bool:
    """Return whether `names` contains at least two of the expected column names."""
    return len(set(names).intersection(_NORMALIZED_HEADER)) > 1


def _find_column_indexes(header: list[str]) -> list[int]:
    """Return the index in `header` of each column of `HEADER`, and warn of other columns."""
    names = list(map(normalize_column_name, header))
    if any(names.count(name) != 1 for name in _NORMALIZED_HEADER):
        actual = ", ".join(filter(None, header))
        raise ValueError(f"the columns are {actual}; expected {', '.join(HEADER)}, once each")
    indexes = [names.index(name) for name in _NORMALIZED_HEADER]
    if ignored := [name for index, name in enumerate(header) if name and index not in indexes]:
        log.warning("Not loading the columns %s", ignored)
    return indexes


def _check_width(row: list[str], width: int, unnamed_indexes: list[int]) -> None:
    """Allow only empty cells outside the named columns."""
    if len(row) < width:
        raise ValueError(f"the header has {width} columns, but this row has {len(row)}")
    for index, value in enumerate(row):
        if value.strip() and (index >= width or index in unnamed_indexes):
            raise ValueError(f"{value!r} is in column {index + 1}, which has no name")


def _parse_sale(values: list[str], day_first: bool | None) -> Sale:
    """Convert the cells of one row. An empty amount or brand is NULL."""
    sale_id, brand, amount, time = values
    return Sale(
        _parse_integer("id", sale_id),
        brand or None,
        _parse_integer("amount", amount) if amount else None,
        _parse_day(time, day_first),
    )


def _parse_integer(column: str, text: str) -> int:
    """Parse `text`, a value of `column`, as an INT64."""
    if (match := _WHOLE_NUMBER.fullmatch(text)) and -(2**63) <= (value := int(match[1])) < 2**63:
        return value
    raise ValueError(f"{column}: {text!r} is not a whole number such as 1250, without separators")


def _parse_day(text: str, day_first: bool | None) -> date:
    """Return the UTC day of the timestamp `text`, which is in UTC unless it has an offset."""
    text_without_zone = text.removesuffix(" UTC")
    try:
        timestamp = datetime.fromisoformat(text_without_zone)
    except ValueError:
        timestamp = _parse_free_form_timestamp(
            _UTC_TIME_OF_DAY.sub("", text_without_zone), day_first
        )
    day = timestamp.date()
    if not FIRST_DAY <= day <= LAST_DAY:
        raise ValueError(f"{INGESTION_TIME}: {text!r} is outside {FIRST_DAY} to {LAST_DAY}")
    return timestamp.astimezone(UTC).date() if timestamp.tzinfo else day


@lru_cache(maxsize=4096)
def _parse_free_form_timestamp(text: str, day_first: bool | None) -> datetime:
    """Parse a timestamp that is not ISO 8601. Reject an incomplete or ambiguous one."""
    from dateutil import parser

    def parse_timestamp(is_day_first: bool, default: datetime = datetime(2000, 1, 1)) -> datetime:
        """Parse `text`, taking missing fields from `default`."""
        normalized = re.sub(r"(?:UTC|GMT)(?=[+-])", "", text)  # dateutil negates UTC+2
        return parser.parse(
            normalized, default=default, dayfirst=is_day_first, tzinfos=_get_utc_offset
        )

    if re.match(r"\d{4}", text):
        day_first = False
    try:
        timestamp = parse_timestamp(bool(day_first))
        is_complete = timestamp == parse_timestamp(bool(day_first), datetime(2004, 3, 3))
    except ValueError, OverflowError:
        is_complete = False
    if not is_complete:
        raise ValueError(f"{INGESTION_TIME}: {text!r} is not a time such as 2018-06-17 14:30:00")
    if day_first is None and (
        timestamp != parse_timestamp(True) or str(timestamp.year) not in text
    ):
        raise ValueError(
            f"{INGESTION_TIME}: {text!r} is ambiguous; "
            "pass --day-first or --month-first, or write YYYY-MM-DD"
        )
    return timestamp


def _get_utc_offset(name: str | None, seconds: int | None) -> int | None:
    """Return `seconds`. Reject a `name` without an offset: zone abbreviations are ambiguous."""
    if name and seconds is None:
        raise ValueError(name)
    return seconds
