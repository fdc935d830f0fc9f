"""The date and size options of the commands."""

import re
from collections.abc import Callable
from contextlib import suppress
from datetime import date
from typing import Any

import click

from barbeque.config.date_range import FIRST_DAY, LAST_DAY
from etl_common.errors import UsageError

_YEAR_FIRST_DATE = re.compile(
    r"(?:(\d{4})[-/.](\d\d?)[-/.](\d\d?)|(\d{4})(\d\d)(\d\d))(?:[ T]00:00(?::00)?Z?)?"
)
_BYTE_SIZE = re.compile(r"(\d[\d_]{0,24}(?:\.\d+)?) ?(?:([KMGTP])(I?))?B?")


def create_date_option(name: str, **settings: Any) -> Callable:
    """Return the option `--{name}_dt`, which is also accepted with a hyphen."""
    flags = f"--{name}_dt", f"--{name}-dt"
    return click.option(*flags, name, metavar="YYYY-MM-DD", callback=_parse_date, **settings)


def parse_byte_size(_context: click.Context, _option: object, text: str | None) -> int | None:
    """Parse the value of `--max-bytes`: a number with an optional decimal or binary unit."""
    if text is None:
        return None
    if match := _BYTE_SIZE.fullmatch(text.upper()):
        number, prefix, binary_marker = match.groups()
        unit = (1024 if binary_marker else 1000) ** " KMGTP".index(prefix or " ")
        if 0 < (size := round(float(number.replace("_", "")) * unit)) < 2**63:
            return size
    raise UsageError(f"--max-bytes: {text!r} is not a size such as 50000000, 500MB or 2TiB")


def _parse_date(_context: click.Context, option: click.Parameter, text: str | None) -> date | None:
    """Parse a date that starts with the year. Other field orders are ambiguous."""
    if text is None:
        return None
    if match := _YEAR_FIRST_DATE.fullmatch(text.strip()):
        with suppress(ValueError):
            day = date(*map(int, filter(None, match.groups())))
            if FIRST_DAY <= day <= LAST_DAY:
                return day
    raise UsageError(
        f"{option.opts[0]}: {text!r} is ambiguous or not a day; write YYYY-MM-DD, "
        f"from {FIRST_DAY} to {LAST_DAY}"
    )
