"""Decode a JSON or JSON Lines file of any size in chunks of a few megabytes.

A fast decoder requires complete JSON. The stream is therefore split between two objects, the
brackets that are open there are closed, and the next chunk reopens them. A split point is only a
candidate until the decoder accepts the chunk, which fails inside a string or at another depth.
"""

import codecs
import mmap
import re
from collections.abc import Callable, Iterator
from io import BufferedIOBase
from pathlib import Path
from typing import NamedTuple

import msgspec

from etl_common.errors import PipelineError

CHUNK_BYTES = 2 << 20
MAX_ENTRY_BYTES = 32 << 20
_SEARCH_BYTES = 128 << 10
_MAX_CANDIDATES = 64

_BETWEEN_RESTAURANTS = re.compile(rb'\}(\s*,\s*)(?=\{\s*"restaurant"\s*:)')
_BETWEEN_VALUES = re.compile(rb"[}\]](\s*(?:,\s*)?)(?=[{\[])")
_FIRST_KEY = re.compile(rb'\{\s*"[^"]*"')
# For each suffix that closes a chunk, the prefix that opens the next one.
_PREFIXES = {b"]}]": b'[{"restaurants":[', b"]}": b'{"restaurants":[', b"]": b"[", b"": b""}
_SYNTAX_DECODER = msgspec.json.Decoder(msgspec.Raw)

_STRING_OR_CONSTANT = re.compile(rb'("(?:[^"\\]++|\\.)*+"?)|-?Infinity|NaN', re.DOTALL)
_ESCAPE = re.compile(rb"\\ud[89ab]..\\ud[c-f]..|(\\ud[89a-f][0-9a-f]{2})|\\.", re.IGNORECASE)


class ByteRange(NamedTuple):
    """A part of a file, which is complete JSON between `prefix` and `suffix`."""

    path: Path
    start: int
    end: int
    prefix: bytes
    suffix: bytes

    def read_json(self) -> bytes:
        """Return the bytes of the range between its prefix and its suffix."""
        with (
            self.path.open("rb") as file,
            mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content,
        ):  # mapped, so that the bytes are copied only once
            return b"".join((self.prefix, memoryview(content)[self.start : self.end], self.suffix))


def decode_chunks[T](stream: BufferedIOBase, decode: Callable[[bytes], T]) -> Iterator[T]:
    """Yield `decode(chunk)` for each chunk. `decode` raises DecodeError for malformed JSON."""
    block = stream.read(max(CHUNK_BYTES, len(codecs.BOM_UTF8)))
    offset = len(codecs.BOM_UTF8) if block.startswith(codecs.BOM_UTF8) else 0
    buffer, last_suffix = block[offset:], b"]}]"
    try:
        while block := stream.read(max(CHUNK_BYTES, len(buffer) // 2)):
            for start, end, suffix in _find_split_points(buffer, last_suffix):
                try:
                    value = _decode_with_repair(decode, buffer[:start] + suffix)
                except msgspec.DecodeError:
                    continue
                yield value
                last_suffix = suffix
                offset += end - len(_PREFIXES[suffix])
                buffer = _PREFIXES[suffix] + buffer[end:]
                break
            else:
                _validate_incomplete_entry(buffer, offset)
            buffer += block
        if not buffer.strip():
            raise PipelineError("byte 0: the file is empty")
        yield _decode_with_repair(decode, buffer)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise _translate_error(error, stream, buffer, offset) from None


def split_file(path: Path, range_bytes: int) -> list[ByteRange]:
    """Divide `path` into ranges of about `range_bytes`, or return [] if it has no split points.

    Only the first split point is verified. The ranges are right if every one of them decodes.
    """
    size = path.stat().st_size
    with path.open("rb") as file:
        head = file.read(min(CHUNK_BYTES, range_bytes)).removeprefix(codecs.BOM_UTF8)
        for start, end, suffix in _find_split_points(head, b"]}]"):
            if (next_key := _FIRST_KEY.match(head, end)) and _is_valid_json(head[:start] + suffix):
                break
        else:
            return []
        separator = rb"\s*,\s*" if suffix else rb"\s*"
        pattern = re.compile(rb"\}(%b)(?=%b)" % (separator, re.escape(next_key[0])))
        ranges, start, prefix = [], 0, b""
        while start + range_bytes < size:
            offset = file.seek(start + range_bytes)
            window = file.read(_SEARCH_BYTES)
            match = pattern.search(window) or pattern.search(window + file.read(7 * _SEARCH_BYTES))
            if match:
                ranges.append(ByteRange(path, start, offset + match.start(1), prefix, suffix))
                start, prefix = offset + match.end(1), _PREFIXES[suffix]
            elif size - start > MAX_ENTRY_BYTES:
                return []
            else:
                break
    return [*ranges, ByteRange(path, start, size, prefix, b"")]


def _decode_with_repair[T](decode: Callable[[bytes], T], chunk: bytes) -> T:
    """Return `decode(chunk)`, accepting NaN, Infinity and lone surrogates as Python writes them."""
    try:
        return decode(chunk)
    except msgspec.DecodeError:
        if not any(token in chunk for token in (b"NaN", b"Infinity", rb"\ud", rb"\uD")):
            raise
    return decode(_STRING_OR_CONSTANT.sub(_repair_token, chunk))


def _repair_token(match: re.Match[bytes]) -> bytes:
    """Return valid JSON of the same length, so that error positions stay right."""
    if match[1] is None:
        return b'""'.ljust(len(match[0]))  # an empty string is read as null
    if b"\\" not in match[1]:
        return match[1]
    return _ESCAPE.sub(lambda escape: rb"\ufffd" if escape[1] else escape[0], match[1])


def _is_valid_json(chunk: bytes) -> bool:
    """Return whether `chunk` is a sequence of complete JSON values."""
    try:
        _decode_with_repair(_SYNTAX_DECODER.decode_lines, chunk)
    except msgspec.DecodeError, RecursionError:
        return False
    return True


def _find_split_points(buffer: bytes, likely_suffix: bytes) -> Iterator[tuple[int, int, bytes]]:
    """Yield candidates for the end of a chunk, the start of the next, and the closing suffix."""
    search_start = max(0, len(buffer) - _SEARCH_BYTES)
    # Searching from just before the last envelope avoids scanning the whole tail.
    envelope_start = max(search_start, buffer.rfind(b'"restaurant"', search_start) - 256)
    match = _BETWEEN_RESTAURANTS.search(buffer, envelope_start)
    if match := match or _BETWEEN_RESTAURANTS.search(buffer, search_start):
        for suffix in sorted((b"]}]", b"]}", b"]"), key=likely_suffix.__ne__):
            yield *match.span(1), suffix
    for match in reversed(list(_BETWEEN_VALUES.finditer(buffer, search_start))[-_MAX_CANDIDATES:]):
        yield *match.span(1), b"]" if b"," in match[1] else b""


def _validate_incomplete_entry(buffer: bytes, offset: int) -> None:
    """Raise an error if `buffer`, which has no split point, is malformed or too large."""
    try:
        _decode_with_repair(_SYNTAX_DECODER.decode_lines, buffer)
    except msgspec.DecodeError as error:
        # An incomplete number or escape at the end of the buffer is also reported as malformed.
        if _get_error_index(error, buffer) < len(buffer) - 16:
            raise
    if len(buffer) > MAX_ENTRY_BYTES:
        raise PipelineError(
            f"byte {max(offset, 0):,}: one entry is larger than {MAX_ENTRY_BYTES >> 20} MB"
        )


def _get_error_index(error: Exception, buffer: bytes) -> int:
    """Return the index in `buffer` that `error` refers to."""
    match = re.search(r"\(byte (\d+)\)", str(error))
    return int(match[1]) if match else len(buffer)


def _translate_error(
    error: Exception, stream: BufferedIOBase, buffer: bytes, offset: int
) -> PipelineError:
    """Return `error` with its line and byte position in the whole file."""
    if isinstance(error, RecursionError):
        return PipelineError(f"after byte {max(offset, 0):,}: the JSON is nested too deeply")
    index = _get_error_index(error, buffer)
    cause = re.sub(r" \(byte \d+\)", "", str(error))
    if "truncated" in cause:
        cause = "the file ends in the middle of the JSON: it is truncated"
    try:
        codecs.utf_8_decode(buffer[: index + 4])
    except UnicodeDecodeError as unicode_error:
        index, cause = unicode_error.start, "the text is not UTF-8; save the file as UTF-8"
    stream.seek(0)
    line_number, remaining_bytes = 1, offset + index
    while remaining_bytes > 0 and (block := stream.read(min(remaining_bytes, CHUNK_BYTES))):
        line_number += block.count(b"\n")
        remaining_bytes -= len(block)
    return PipelineError(f"line {line_number:,}, byte {offset + index:,}: {cause}")
