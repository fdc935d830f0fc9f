"""Parse filedates and input file names. A filedate is a day, as yyyymmdd, and names a partition."""

import calendar
import re
import unicodedata
from contextlib import suppress
from datetime import date, timedelta
from typing import NamedTuple

from etl_common.errors import PipelineError

_FORMAT = "%Y%m%d"
_MONTH_NUMBERS = {
    name: month.value
    for month in calendar.Month
    for name in (month.name.lower(), month.name.lower()[:3])
} | {"sept": 9}
_YEAR = r"(?P<year>(?:19|20)\d\d)"
_MONTH_NAME = rf"(?P<month>{'|'.join(_MONTH_NUMBERS)})(?![a-z])"
_DAY = r"(?P<day>\d\d?)(?:st|nd|rd|th)?"
_GAP = r"[-_./ ]"
# In order of precedence. The flag marks the formats in which day and month may be swapped.
_DATE_PATTERNS = [
    (re.compile(rf"(?<!\d){pattern}(?!\d)", re.IGNORECASE), is_swappable)
    for pattern, is_swappable in (
        (rf"{_YEAR}(?P<month>\d\d)(?P<day>\d\d)(?:\d{{4}}|\d{{6}})?", False),
        (rf"{_YEAR}{_GAP}(?P<month>\d\d?){_GAP}(?P<day>\d\d?)", False),
        (rf"{_DAY}{_GAP}?{_MONTH_NAME}{_GAP}?{_YEAR}", False),
        (rf"(?<![a-z]){_MONTH_NAME}{_GAP}?{_DAY},?{_GAP}{_YEAR}", False),
        (rf"{_YEAR}{_GAP}?{_MONTH_NAME}{_GAP}?{_DAY}", False),
        (rf"(?P<day>\d\d?){_GAP}(?P<month>\d\d?){_GAP}{_YEAR}", True),
        (rf"(?P<day>\d\d)(?P<month>\d\d){_YEAR}", True),
    )
]
# Six to eight digits, three short numbers, a year and a month, or a month's name and a number.
_PARTIAL_DATE = re.compile(
    rf"(?<![0-9])(?:\d{{6,8}}|\d\d?{_GAP}\d\d?{_GAP}\d\d|(?:19|20)\d\d{_GAP}\d\d?"
    rf"|\d\d?{_GAP}(?:19|20)\d\d|\d+{_GAP}?(?:{'|'.join(_MONTH_NUMBERS)})(?![a-z])"
    rf"|(?<![a-z])(?:{'|'.join(_MONTH_NUMBERS)}){_GAP}?\d+)(?![0-9])",
    re.IGNORECASE,
)
_NUMBERED_STEM = re.compile(r"(?:file|json)[-_ ]?(\d{1,4})(?:\..*)?", re.IGNORECASE)
_EXTENSION = re.compile(r"\.(?:json|jsonl|ndjson)(?:\.gz)?\Z", re.IGNORECASE)
# What browsers, file managers and the archive append to the stem of a copy.
_COPY_SUFFIX = re.compile(r"(?: ?\((?:\d{1,3}|copy)\)|(?: -)? copy(?: \d{1,3})?|\.v\d+)+\Z", re.I)


class InputName(NamedTuple):
    """The parts of an input file's name.

    `series` is the name without date, copy suffix, extension and letter case. A file replaces
    the earlier file with the same series and filedate. `number` is the N of `fileN`.
    """

    series: str
    filedate: str | None
    number: int | None


def split_extension(name: str) -> tuple[str, str]:
    """Return the stem and the JSON extension of `name`. The extension is "" for other files."""
    match = _EXTENSION.search(name)
    return (name[: match.start()], match[0]) if match else (name, "")


def parse_input_name(name: str) -> InputName:
    """Parse `name`. Raise PipelineError if it has an ambiguous, invalid or partial date."""
    stem = _COPY_SUFFIX.sub("", split_extension(name)[0])
    filedate = number = None
    if date_match := _search_date(stem):
        filedate, match = date_match
        if len(match[0]) > 8 and match[0].isdigit():  # the time of day distinguishes files
            stem = stem.replace(match[0][:8], " ", 1)
        else:
            stem = stem.replace(match[0], " ", 1)
    elif number_match := _NUMBERED_STEM.fullmatch(stem):
        number = int(number_match[1])
    elif partial_match := _PARTIAL_DATE.search(stem):
        raise PipelineError(
            f"{partial_match[0]!r} in the name is not a complete, valid date: write it as yyyymmdd"
        )
    words = re.split(r"[-_. ]+", unicodedata.normalize("NFC", stem).casefold())
    return InputName("_".join(filter(None, words)), filedate, number)


def find_filedate(text: str) -> str | None:
    """Return the date in `text`. Raise PipelineError if it is ambiguous or invalid."""
    date_match = _search_date(text)
    return date_match[0] if date_match else None


def add_days(filedate: str, day_count: int) -> str:
    """Return the filedate `day_count` days after `filedate`."""
    return (date.fromisoformat(filedate) + timedelta(day_count)).strftime(_FORMAT)


def convert_timestamp_to_filedate(timestamp: float) -> str:
    """Return the local date of the Unix time `timestamp`."""
    return date.fromtimestamp(timestamp).strftime(_FORMAT)


def _search_date(text: str) -> tuple[str, re.Match[str]] | None:
    """Return the first valid date in `text`, and its match."""
    invalid_date = None
    for pattern, is_swappable in _DATE_PATTERNS:
        for match in pattern.finditer(text):
            year, day = int(match["year"]), int(match["day"])
            month = _MONTH_NUMBERS.get(match["month"].lower()) or int(match["month"])
            filedates = set()
            for month_and_day in ((month, day), (day, month))[: 1 + is_swappable]:
                with suppress(ValueError):
                    filedates.add(date(year, *month_and_day).strftime(_FORMAT))
            if len(filedates) > 1:
                raise PipelineError(
                    f"{match[0]} could be {' or '.join(sorted(filedates))}: write it as yyyymmdd"
                )
            if filedates:
                return filedates.pop(), match
            invalid_date = invalid_date or match[0]
    if invalid_date:
        raise PipelineError(f"{invalid_date} is not a valid date: write one as yyyymmdd")
    return None
