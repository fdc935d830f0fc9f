"""Read a file of messages, and report its problems by line."""

import sys
from collections.abc import Callable, Iterator
from typing import BinaryIO

from etl_common.errors import PipelineError
from schema_consumer.errors import InvalidMessageError
from schema_consumer.messages.splitter import split_messages


def read_messages(file: BinaryIO, file_name: str) -> Iterator[tuple[int, bytes]]:
    """Yield the line number and the body of each message. A file without any is an error."""
    line_number = 0
    for line_number, body in split_messages(file):
        if line_number == 1 and (b"\0" in body[:8] or body.startswith((b"\xff\xfe", b"\xfe\xff"))):
            raise PipelineError(f"{file_name}:1: this is not UTF-8 text; save the file as UTF-8")
        yield line_number, body
    if not line_number:
        raise PipelineError(f"{file_name} contains no messages")


def check_messages(
    file: BinaryIO,
    file_name: str,
    find_errors: Callable[[bytes], list[InvalidMessageError]],
    *,
    include_detail: bool,
    consequence: str = "",
) -> int:
    """Return the number of messages, or print the errors of each and raise PipelineError."""
    message_count = invalid_count = 0
    for line_number, body in read_messages(file, file_name):
        errors = find_errors(body)
        message_count += 1
        invalid_count += bool(errors)
        for error in errors:
            print_error(file_name, line_number, error, include_detail=include_detail)
    if invalid_count:
        summary = f"{invalid_count} of {message_count} messages have problems"
        raise PipelineError(f"{file_name}: {summary}{consequence}")
    return message_count


def print_error(
    file_name: str, line_number: int, error: InvalidMessageError, *, include_detail: bool = False
) -> None:
    """Print `error` to stderr. A terminal is not a log, so there it always shows the value."""
    text = error.format_line(include_detail=include_detail or sys.stderr.isatty())
    print(f"{file_name}:{line_number}: {text}", file=sys.stderr)
