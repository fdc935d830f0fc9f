"""Split a file into message bodies."""

import re
from collections.abc import Iterable, Iterator

from schema_consumer.messages.decoder import STRING_PATTERN


def _build_skip_pattern(max_depth: int) -> bytes:
    """Return a pattern for text without unmatched braces, in which objects nest to `max_depth`."""
    nested_object = rb"|\{%b\}" % _build_skip_pattern(max_depth - 1) if max_depth else b""
    return rb"(?:[^{}'\"]++|%b%b)*+" % (STRING_PATTERN, nested_object)


_NEXT_BRACE = re.compile(_build_skip_pattern(0) + rb"([{}]|\Z)")
# Within a message, skipping complete objects saves one loop iteration for each of their braces.
_NEXT_UNMATCHED_BRACE = re.compile(_build_skip_pattern(6) + rb"([{}]|\Z)")
_MESSAGE_START = re.compile(
    rb"\{\s*.target.:\s*.(?:table|dataset).,\s*.action.:\s*.\w+.,\s*.data.:"
)
_SEPARATOR = re.compile(
    rb"(?:[][,\s]|\xef\xbb\xbf|(?:#|//).*|(?:create|update|delete|insert)[a-z ]{0,20}:)*+", re.I
)


def split_messages(lines: Iterable[bytes]) -> Iterator[tuple[int, bytes]]:
    """Yield the first line number and the text of each message, and of any other text.

    Messages may span lines, be concatenated, or be elements of an array. Comments and captions
    such as `CREATE TABLE:` between them are skipped.
    """
    parts: list[bytes] = []
    first_line_number = depth = 0
    for line_number, line in enumerate(lines, 1):
        if depth and _MESSAGE_START.match(line):  # the previous message lacks a closing brace
            yield first_line_number, b"".join(parts).rstrip()
            depth = 0
        start = 0
        while start < len(line):
            if not depth:
                start = _SEPARATOR.match(line, start).end()  # type: ignore[union-attr]
                if start == len(line):
                    break
                parts, first_line_number = [], line_number
            end, depth = _scan_line(line, start, depth)
            parts.append(line[start:end])
            start = end
            if not depth:
                yield first_line_number, b"".join(parts).rstrip()
    if depth:
        yield first_line_number, b"".join(parts).rstrip()


def _scan_line(line: bytes, position: int, depth: int) -> tuple[int, int]:
    """Return the position and the brace depth at which the message or else `line` ends."""
    while True:
        match = (_NEXT_UNMATCHED_BRACE if depth else _NEXT_BRACE).match(line, position)
        assert match
        position, depth = match.end(), depth + (match[1] == b"{") - (match[1] == b"}")
        if depth <= 0 or not match[1]:
            return position, max(depth, 0)
