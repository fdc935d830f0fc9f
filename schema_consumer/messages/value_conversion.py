"""Convert one value from a producer's notation to the Storage Write API's, without loss.

A converter raises ValueError, TypeError or ArithmeticError for an invalid value. The message of
a ValueError never contains the value, because it is logged.
"""

import binascii
import math
import re
from collections.abc import Callable
from decimal import Decimal
from functools import partial
from typing import Any

from schema_consumer.messages import time_conversion
from schema_consumer.messages.decoder import decode_body, encode_json
from schema_consumer.messages.time_conversion import EXACT_CONTEXT, match_numeral

type Converter = Callable[[Any], Any]

_BOOLEANS = {
    **dict.fromkeys(["true", "t", "yes", "y", "1"], True),
    **dict.fromkeys(["false", "f", "no", "n", "0"], False),
}
_NON_FINITE_NAMES = {"nan", "inf", "infinity", "-inf", "-infinity"}
_URL_SAFE_TO_STANDARD = str.maketrans("-_", "+/", "\r\n")
_NUMERIC_LIMIT, _NUMERIC_SCALE = 10**29, 9
_BIGNUMERIC_LIMIT = Decimal(2**255).scaleb(-38, EXACT_CONTEXT)
_match_numeric_literal = re.compile(r"-?(?:0|[1-9]\d{0,28})(?:\.\d{1,9})?", re.ASCII).fullmatch


def convert_string(value: Any) -> str:
    """Return text unchanged, and a number or a boolean in its original notation."""
    if type(value) is str:
        return value
    if isinstance(value, dict | list):
        raise TypeError
    return str(value).lower() if isinstance(value, bool) else str(value)


def convert_boolean(value: Any) -> bool:
    """Accept true or false, yes or no, and 1 or 0, in any letter case."""
    result = _BOOLEANS.get(str(value).strip().lower())
    if result is None:
        raise ValueError
    return result


def convert_integer(value: Any) -> int:
    """Accept any numeral whose value is a 64-bit integer."""
    text = str(value)
    if len(text) < 19 and text.isdigit() and text.isascii():
        return int(text)
    number = _parse_decimal(text)
    if not -(2**63) <= number < 2**63:
        raise ValueError("out of range")
    if number != int(number):
        raise ValueError("it has a fraction")
    return int(number)


def convert_float(value: Any) -> float:
    """Accept a number, NaN or an infinity."""
    text = str(value)
    try:
        number = float(text)
    except ValueError:
        raise ValueError from None
    if "_" in text:
        raise ValueError
    if math.isfinite(number) or text.strip().lower().removeprefix("+") in _NON_FINITE_NAMES:
        return number
    raise ValueError("out of range")


def convert_decimal(value: Any, limit: Decimal | int, scale: int) -> str:
    """Return a decimal literal with every digit. Reject a value that BigQuery would round."""
    number = _parse_decimal(str(value))
    if number.copy_abs() >= limit:
        raise ValueError("out of range")
    integer_part, _, fraction = f"{number:f}".partition(".")
    if fraction[scale:].strip("0"):
        raise ValueError(f"more than {scale} decimal places")
    return f"{integer_part}.{fraction[:scale]}".rstrip(".")


def convert_numeric(value: Any) -> str:
    """Return a NUMERIC literal. Most values already are one."""
    if _match_numeric_literal(text := str(value)):
        return text
    return convert_decimal(text, _NUMERIC_LIMIT, _NUMERIC_SCALE)


def convert_bytes(value: Any) -> bytes:
    """Decode standard or URL-safe base64, with or without padding."""
    if type(value) is not str:
        raise TypeError
    if "-" in value or "_" in value or "\n" in value:
        value = value.translate(_URL_SAFE_TO_STANDARD)
    text = value.rstrip("=")
    return binascii.a2b_base64(text + "=" * (-len(text) % 4), strict_mode=True)


def convert_json(value: Any) -> str:
    """Return JSON text. As in BigQuery's APIs, a string must itself contain JSON text."""
    return encode_json(decode_body(value.encode()) if type(value) is str else value).decode()


def convert_geography(value: Any) -> str:
    """Return WKT or GeoJSON text, which BigQuery validates."""
    return encode_json(value).decode() if isinstance(value, dict) else convert_string(value)


CONVERTERS: dict[str, Converter] = {
    "BIGNUMERIC": partial(convert_decimal, limit=_BIGNUMERIC_LIMIT, scale=38),
    "BOOLEAN": convert_boolean,
    "BYTES": convert_bytes,
    "DATE": time_conversion.convert_date,
    "DATETIME": time_conversion.convert_datetime,
    "FLOAT": convert_float,
    "GEOGRAPHY": convert_geography,
    "INTEGER": convert_integer,
    "INTERVAL": convert_string,
    "JSON": convert_json,
    "NUMERIC": convert_numeric,
    "STRING": convert_string,
    "TIME": time_conversion.convert_time,
    "TIMESTAMP": time_conversion.convert_timestamp,
}


def _parse_decimal(text: str) -> Decimal:
    """Return the exact value of an ASCII numeral."""
    if not match_numeral(text.strip()):
        raise ValueError
    return Decimal(text)
