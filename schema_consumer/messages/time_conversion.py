"""Convert dates and times. Error messages never contain the value, because they are logged."""

import re
from collections.abc import Callable
from datetime import UTC, date, datetime, timedelta, tzinfo
from decimal import ROUND_FLOOR, Context, Decimal
from functools import lru_cache, wraps
from typing import Any
from zoneinfo import ZoneInfo

match_numeral = re.compile(r"[+-]?(?:\d++\.?\d*+|\.\d++)(?:[eE][+-]?\d{1,4})?", re.ASCII).fullmatch
EXACT_CONTEXT = Context(prec=100)

_DATE = r"(\d{4})[-/](\d\d?)[-/](\d\d?)"
_TIME = r"(\d\d?):(\d\d?)(?::(\d\d?)(?:\.(\d{1,12}))?)?"
_ZONE = r"(?: ?([Zz]|UTC|GMT|[+-]\d\d?(?::?\d\d)?)| ([A-Z][\w+-]+(?:/[\w+-]+){1,2}))?"
_match_date = re.compile(_DATE, re.ASCII).fullmatch
_match_time = re.compile(_TIME, re.ASCII).fullmatch
_match_datetime = re.compile(f"{_DATE}(?:[ Tt]{_TIME})?{_ZONE}", re.ASCII).fullmatch
_match_compact_datetime = re.compile(
    r"(?:19|20)\d\d(?:0[1-9]|1[0-2])(?:0[1-9]|[12]\d|3[01])"
    r"(?:(?:[01]\d|2[0-3])(?:[0-5]\d){1,2})?(?:\.0*)?"
).fullmatch

_MAX_TEXT_LENGTH = 80
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MICROSECOND = timedelta(microseconds=1)
_SECONDS_PER_YEAR = 366 * 86_400
# In seconds since 1970: the years 1 to 9999, and the years 1900 to 2199.
_MIN_SECONDS, _END_SECONDS = -62_135_596_800, 253_402_300_800
_MIN_PLAUSIBLE_SECONDS, _END_PLAUSIBLE_SECONDS = -2_208_988_800, 7_258_118_400


def _cache_converter[Result](convert_text: Callable[[str], Result]) -> Callable[[Any], Result]:
    """Cache a converter of text, because consecutive rows often have equal dates and times."""
    convert_cached = lru_cache(maxsize=4096)(convert_text)

    @wraps(convert_text)
    def convert_value(value: Any) -> Result:
        """Convert `value` as text, unless it is too long to be a date or time."""
        text = str(value).strip()
        if len(text) > _MAX_TEXT_LENGTH:
            raise ValueError
        return convert_cached(text)

    return convert_value


@_cache_converter
def convert_date(text: str) -> int:
    """Return the days since 1970 for a year, month and day, with or without zero padding."""
    if not (match := _match_date(text)):
        raise ValueError("expected YYYY-MM-DD")
    return (_build_date(*match.groups()) - _EPOCH.date()).days


@_cache_converter
def convert_time(text: str) -> str:
    """Return a TIME literal for a time of day, with or without zero padding."""
    if not (match := _match_time(text)):
        raise ValueError("expected HH:MM:SS")
    return _format_time(*match.groups())


@_cache_converter
def convert_datetime(text: str) -> str:
    """Return a DATETIME literal for a date and time without a zone."""
    local_datetime, zone_name = _parse_datetime(text)
    if zone_name:
        raise ValueError("a DATETIME has no time zone")
    return local_datetime


def convert_timestamp(value: Any) -> int:
    """Return the microseconds since 1970 for an epoch number, or a date and time."""
    text = str(value).strip()
    if len(text) == 10 and text < "7" and text.isdigit() and text.isascii():
        return int(text) * 1_000_000  # the most common format: seconds, from 2001 to 2191
    if len(text) > _MAX_TEXT_LENGTH:
        raise ValueError
    if match_numeral(text):
        microseconds = _convert_epoch(text)
    else:
        local_datetime, zone_name = _parse_datetime(text)
        timestamp = datetime.fromisoformat(local_datetime).replace(tzinfo=_find_zone(zone_name))
        microseconds = (timestamp - _EPOCH) // _MICROSECOND
    if not _MIN_SECONDS <= microseconds // 1_000_000 < _END_SECONDS:
        raise ValueError("out of range")
    return microseconds


def _convert_epoch(text: str) -> int:
    """Return the microseconds for a count of seconds, milliseconds or microseconds since 1970.

    A smaller unit applies if it gives a time from 1900 to 2199 that is over a year from
    1970-01-01. At most one unit does. Years 1 and 9999, which mark open intervals, stay seconds.
    """
    if _match_compact_datetime(text):
        raise ValueError("it could be a date or a count of seconds since 1970; write YYYY-MM-DD")
    number = Decimal(text)
    if number.copy_abs() > 10**17:
        raise ValueError("out of range")
    microseconds_per_unit = 1_000_000
    is_sentinel = any(
        abs(number - end) <= _SECONDS_PER_YEAR for end in (_MIN_SECONDS, _END_SECONDS)
    )
    for units_per_second in () if is_sentinel else (1000, 1_000_000):
        seconds = number / units_per_second
        is_plausible = _MIN_PLAUSIBLE_SECONDS <= seconds < _END_PLAUSIBLE_SECONDS
        if is_plausible and abs(seconds) > _SECONDS_PER_YEAR:
            microseconds_per_unit //= units_per_second
    microseconds = EXACT_CONTEXT.multiply(number, microseconds_per_unit)
    return int(microseconds.to_integral_value(ROUND_FLOOR))


def _build_date(year: str, month: str, day: str) -> date:
    """Return the date, or raise an error that does not quote it."""
    try:
        return date(int(year), int(month), int(day))
    except ValueError:
        raise ValueError("no such date") from None


def _format_time(hour: str, minute: str, second: str | None, fraction: str | None) -> str:
    """Return a zero-padded time of day, truncated to microseconds."""
    hour, minute, second = hour.zfill(2), minute.zfill(2), (second or "").zfill(2)
    if hour > "23" or minute > "59" or second > "59":
        raise ValueError("no such time of day")
    return f"{hour}:{minute}:{second}.{fraction[:6]}" if fraction else f"{hour}:{minute}:{second}"


def _parse_datetime(text: str) -> tuple[str, str | None]:
    """Return the date and time in ISO 8601 format, and the zone name or offset, if any."""
    if not (match := _match_datetime(text)):
        raise ValueError("expected YYYY-MM-DD HH:MM:SS")
    year, month, day, hour, minute, second, fraction, offset, region = match.groups()
    time_of_day = _format_time(hour, minute, second, fraction) if hour else "00:00:00"
    return f"{_build_date(year, month, day)}T{time_of_day}", offset or region


@lru_cache(maxsize=1024)
def _find_zone(name: str | None) -> tzinfo | None:
    """Return the zone for an offset such as +5:30 or a name such as Asia/Kolkata, or else UTC."""
    if name is None or name in ("Z", "z", "UTC", "GMT"):
        return UTC
    try:
        if offset := re.fullmatch(r"([+-])(\d\d??):?(\d\d)?", name):
            sign, hours, minutes = offset.groups("00")
            return datetime.strptime(f"{sign}{hours:0>2}{minutes}", "%z").tzinfo
        return ZoneInfo(name)
    except KeyError, OSError, ValueError:
        raise ValueError("unknown time zone") from None
