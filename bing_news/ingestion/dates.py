"""Parse the dates of feeds. The result is the right instant, or None where it is ambiguous."""

import re
import zoneinfo
from collections import defaultdict
from datetime import UTC, datetime, timedelta, timezone
from functools import cache, lru_cache

_MAX_DATE_LENGTH = 100
_ENGLISH_MONTHS = "Jan Feb Mar Apr May Jun Jul Aug Sep Oct Nov Dec".split()  # noqa: SIM905
_MONTH_LANGUAGES = (
    "en en_GB bg ca cs da de de_AT el es et fi fr hr hu id it lt lv nb nl pl pt ro ru sk sl sv "
    "tr uk"
)
# RFC 822 defines the North American names, so they are not ambiguous in a feed. MEZ and MESZ are
# German. Every other abbreviation comes from the IANA time zone database.
_DEFINED_OFFSET_HOURS = {
    **dict.fromkeys(("Z", "UT", "UTC", "GMT"), 0),
    **{"EST": -5, "EDT": -4, "CST": -6, "CDT": -5, "MST": -7, "MDT": -6, "PST": -8, "PDT": -7},
    **{"MEZ": 1, "MESZ": 2},
}
# IANA has one meaning for each, but feeds also use them for Arabia and Singapore.
_AMBIGUOUS_ABBREVIATIONS = ("AST", "SST")
_TIME_AND_ZONE = re.compile(
    r"(?:(?<=\d)T|(?<![\d:]))(?P<hour>\d\d?):(?P<minute>\d\d)(?::(?P<second>\d\d)(?:[.,]\d+)?)?"
    r"\s*(?:(?P<meridiem>[ap])\.?\s?m\b\.?)?\s*(?:Uhr\s*)?"
    r"(?:(?:GMT|UTC?)?\s*(?P<sign>[+-])(?P<hours>\d\d?):?(?P<minutes>\d\d)?(?!\d)"
    r"(?:\s*\(.*\)|\s+[A-Z]{3,5}$)?|\(?(?P<zone>[A-Z]+/[A-Z_/]+|[A-Z]{1,5}\b)\)?)?",
    re.IGNORECASE,
)
_WORD = re.compile(r"[^\W\d_]+")
_NUMBER = re.compile(r"\d+")
# The word before a leading comma is a weekday. Spanish "mar," is Tuesday, and not March.
_LEADING_WEEKDAY = re.compile(r"^[^\d,]+,|^[^\W\d]+\.?\s+(?=\d\d?\.?\s+[^\W\d]{3})")
_FILLER_WORD = re.compile(r"\b(?:de|del|at|um|à|г)\b|(?<=\d)(?:st|nd|rd|th|er)\b")  # noqa: RUF001


@lru_cache(maxsize=4096)
def parse_date(text: str | None) -> str | None:
    """Return `text` as an ISO 8601 instant in UTC. A date without a time zone is taken as UTC."""
    text = (text or "").strip()
    if not 0 < len(text) <= _MAX_DATE_LENGTH:
        return None
    try:
        try:
            timestamp = datetime.fromisoformat(text)
        except ValueError:
            timestamp = _parse_free_form_date(text)
        timestamp = timestamp.replace(tzinfo=timestamp.tzinfo or UTC).astimezone(UTC)
    except ValueError, OverflowError, zoneinfo.ZoneInfoNotFoundError:
        return None
    return timestamp.isoformat(timespec="seconds").replace("+00:00", "Z")


def _parse_free_form_date(text: str) -> datetime:
    """Parse a date in any order of day, time and zone. Raise ValueError unless it is certain."""
    match = _TIME_AND_ZONE.search(text)
    if match is None:
        return _parse_day(text)
    day = _parse_day(f"{text[: match.start()]} {text[match.end() :]}")
    hour = int(match["hour"])
    if match["meridiem"] and hour <= 12:
        hour = hour % 12 + (12 if match["meridiem"].lower() == "p" else 0)
    timestamp = day.replace(
        hour=hour, minute=int(match["minute"]), second=int(match["second"] or 0)
    )
    if match["sign"]:
        offset = timedelta(hours=int(match["hours"]), minutes=int(match["minutes"] or 0))
        return timestamp.replace(tzinfo=timezone(offset if match["sign"] == "+" else -offset))
    if "/" in (match["zone"] or ""):
        return timestamp.replace(tzinfo=zoneinfo.ZoneInfo(match["zone"]))
    return timestamp.replace(tzinfo=timezone(_get_offset(match["zone"] or "UTC", day.year)))


def _parse_day(text: str) -> datetime:
    """Parse a calendar day. Raise ValueError if a part is missing or the order is ambiguous."""
    text = _FILLER_WORD.sub(" ", _LEADING_WEEKDAY.sub("", text.strip()).casefold())
    numbers = _NUMBER.findall(text)
    if words := _WORD.findall(text):
        # The month follows the weekday, and an unknown word after it could be a time zone.
        month = _get_month(words[-1])
        if len(numbers) != 2 or len(words) > 2:
            raise ValueError(text)
        year, day = numbers if len(numbers[0]) == 4 else numbers[::-1]
        century = 0 if len(year) > 2 else 1900 if int(year) >= 69 else 2000
        return datetime(century + int(year), month, int(day))
    first, second, third = map(int, numbers)
    if len(numbers[0]) == 4:
        return datetime(first, second, third)
    if len(numbers[2]) == 4 and ("." in text or first > 12 or first == second):
        return datetime(third, second, first)
    if len(numbers[2]) == 4 and second > 12:
        return datetime(third, first, second)
    raise ValueError(text)


def _get_month(name: str) -> int:
    """Return the number of the month `name`. Raise ValueError if it is unknown or ambiguous."""
    if name.title() in _ENGLISH_MONTHS:
        return _ENGLISH_MONTHS.index(name.title()) + 1
    (month,) = _load_month_names().get(name, set())
    return month


@cache
def _load_month_names() -> dict[str, set[int]]:
    """Map each CLDR month name to its numbers. "listopad" is 10 in Croatian and 11 in Polish."""
    from babel.dates import get_month_names

    months = defaultdict(set, {"mrz": {3}})
    for language in _MONTH_LANGUAGES.split():
        for width in ("wide", "abbreviated"):
            for context in ("format", "stand-alone"):
                for number, name in get_month_names(width, context, language).items():
                    months[name.casefold().split()[-1].rstrip(".")].add(number)
    return months


def _get_offset(abbreviation: str, year: int) -> timedelta:
    """Return the UTC offset of `abbreviation`. Raise ValueError if it is unknown or ambiguous."""
    abbreviation = abbreviation.upper()
    if abbreviation in _DEFINED_OFFSET_HOURS:
        return timedelta(hours=_DEFINED_OFFSET_HOURS[abbreviation])
    if abbreviation in _AMBIGUOUS_ABBREVIATIONS:
        raise ValueError(abbreviation)
    (offset,) = _load_zone_offsets(year).get(abbreviation, set())
    return offset


@cache
def _load_zone_offsets(year: int) -> dict[str | None, set[timedelta]]:
    """Map each abbreviation in use in `year` to its offsets. IST has three."""
    offsets = defaultdict(set)
    for zone in _load_zones():
        for month in (1, 7):
            timestamp = datetime(year, month, 15, tzinfo=zone)
            offsets[timestamp.tzname()].add(timestamp.utcoffset() or timedelta())
    return offsets


@cache
def _load_zones() -> list[zoneinfo.ZoneInfo]:
    """Return every IANA time zone."""
    return [zoneinfo.ZoneInfo(name) for name in zoneinfo.available_timezones()]
