"""Decode JSON and Python-style literals, and preserve every digit of every number."""

import re
from array import array
from itertools import accumulate
from typing import Any

import msgspec

from schema_consumer.errors import InvalidMessageError, format_value

MAX_MESSAGE_BYTES = 10 * 1024 * 1024
MAX_DEPTH = 100


class Number(str):
    """A number with a fraction or an exponent, in its original notation."""

    __slots__ = ()


_decode_json = msgspec.json.Decoder(float_hook=Number).decode
encode_json = msgspec.json.Encoder(enc_hook=lambda number: msgspec.Raw(str(number))).encode

# The closing quote is optional, so that an unclosed string is scanned once.
STRING_PATTERN = rb"""'(?:[^'\\\n]++|\\.)*+'?|"(?:[^"\\\n]++|\\.)*+"?"""
_STRING_REGEX = re.compile(STRING_PATTERN)
_JSON_BY_PYTHON_TOKEN = {
    **{b"True": b"true", b"False": b"false", b"None": b"null", b",": b" "},
    **dict.fromkeys([b"NaN", b"nan"], b'"NaN"'),
    **dict.fromkeys([b"Infinity", b"inf"], b'"Infinity"'),
    **dict.fromkeys([b"-Infinity", b"-inf"], b'"-Infinity"'),
}
_TOKEN = re.compile(STRING_PATTERN + rb"|True|False|None|NaN|nan|-?Infinity|-?inf|,(?=\s*+[]}])")
_ESCAPE = re.compile(rb"""\\(?:x([0-9a-fA-F]{2})|U((?:000[0-9a-fA-F]|0010)[0-9a-fA-F]{4})|.)|\"""")
_DEPTH_CHANGES = bytes.maketrans(b"[{]}", b"\x01\x01\xff\xff")
_NOT_BRACKETS = bytes(set(range(256)) - set(b"[]{}"))
_TO_DOUBLE_QUOTES = bytes.maketrans(b"'", b'"')
_DOUBLE_QUOTE, _BACKSLASH = ord('"'), ord("\\")  # `in` finds an integer faster than a bytes object
_BOM = b"\xef\xbb\xbf"


def decode_body(body: bytes) -> Any:
    """Return the value that `body` encodes, or raise InvalidMessageError."""
    if len(body) > MAX_MESSAGE_BYTES:
        raise InvalidMessageError(
            f"the message is too large: {len(body):,} bytes, over {MAX_MESSAGE_BYTES:,}"
        )
    if len(body.translate(None, _NOT_BRACKETS)) > MAX_DEPTH and _measure_depth(body) > MAX_DEPTH:
        raise InvalidMessageError(f"the message is nested too deeply: over {MAX_DEPTH} levels")
    try:
        is_single_quoted = _DOUBLE_QUOTE not in body and _BACKSLASH not in body
        return _decode_json(body.translate(_TO_DOUBLE_QUOTES) if is_single_quoted else body)
    except ValueError, RecursionError:
        return _decode_python_literal(body)


def _decode_python_literal(body: bytes) -> Any:
    """Convert `body` to JSON token by token, and decode it."""
    try:
        body.decode()
    except UnicodeDecodeError as error:
        raise InvalidMessageError(f"the message is not UTF-8 text (byte {error.start})") from None
    text = _TOKEN.sub(_convert_token, body.removeprefix(_BOM))
    try:
        return _decode_json(text)
    except (ValueError, RecursionError) as error:
        reason, detail = str(error), ""
        if position := re.search(r"\(byte (\d+)\)", reason):
            context = text[max(0, int(position[1]) - 25) : int(position[1]) + 15].decode(
                errors="replace"
            )
            detail = f"near {format_value(context)}"
        raise InvalidMessageError(f"the message cannot be read: {reason}", detail=detail) from None


def _measure_depth(body: bytes) -> int:
    """Return how deeply brackets nest outside strings."""
    changes = _STRING_REGEX.sub(b"", body).translate(_DEPTH_CHANGES, _NOT_BRACKETS)
    return max(accumulate(array("b", changes)), default=0)


def _convert_token(match: re.Match[bytes]) -> bytes:
    """Convert one string, constant or trailing comma of a Python literal to JSON."""
    token = match[0]
    if token in _JSON_BY_PYTHON_TOKEN:
        return _JSON_BY_PYTHON_TOKEN[token]
    if len(token) < 2 or token[0] != token[-1]:
        return token
    return b'"%b"' % _ESCAPE.sub(_convert_escape, token[1:-1])


def _convert_escape(match: re.Match[bytes]) -> bytes:
    """Convert a quote, or an escape sequence that only Python has, to JSON."""
    if code := match[1] or match[2]:
        code_point = int(code, 16)
        return b"\\u%04x" % code_point if code_point <= 0xFFFF else chr(code_point).encode()
    return {b'"': b'\\"', b"\\'": b"'"}.get(match[0], match[0])
