"""Divide input files into splits of similar size, and read a split in blocks of whole lines."""

import codecs
import importlib
import io
import lzma
import re
import sys
import zlib
from collections.abc import Iterable, Iterator
from compression.zstd import ZstdError
from typing import BinaryIO

import msgspec

from sparkify.ingestion.discovery import InputFile, get_compression_suffix

SPLIT_BYTES = 32 << 20
BLOCK_BYTES = 1 << 18  # small enough to stay in the CPU cache while it is decoded
MAX_LINE_BYTES = 256 << 20  # Amazon Firehose writes up to 128 MB of records without a line break

_COMPRESSION_MODULES = {".gz": "gzip", ".bz2": "bz2", ".xz": "lzma", ".zst": "compression.zstd"}
_TYPICAL_COMPRESSION_RATIO = 8
_DECOMPRESSION_ERRORS = (OSError, EOFError, zlib.error, lzma.LZMAError, ZstdError)
_STARTS_WITH_RECORD = re.compile(rb"\s*\{[^\r\n]*\}[ \t\r]*(\n|\Z)")


class UnreadableFileError(Exception):
    """A file cannot be decompressed or divided into lines."""


class InputSplit(msgspec.Struct, frozen=True, gc=False):
    """The lines of a file that begin in the byte range from `start` up to `end`."""

    name: str
    delivery_id: int
    start: int
    end: int
    file_size: int

    @property
    def decompressed_size(self) -> int:
        """An estimate of the number of bytes to decode."""
        ratio = _TYPICAL_COMPRESSION_RATIO if get_compression_suffix(self.name) else 1
        return ratio * (self.end - self.start)


def group_splits(files: Iterable[InputFile], *, divide_files: bool) -> Iterator[list[InputSplit]]:
    """Combine small files and, if `divide_files`, divide large ones, into groups of one size."""
    group: list[InputSplit] = []
    group_size = 0
    for name, _, (size, _), delivery_id in sorted(files):
        step = max(size, 1)
        if size > SPLIT_BYTES and divide_files and not get_compression_suffix(name):
            step = -(-size // -(-size // SPLIT_BYTES))
        for start in range(0, max(size, 1), step):
            split = InputSplit(name, delivery_id, start, min(start + step, size), size)
            split_size = split.decompressed_size
            if group and group_size + split_size > SPLIT_BYTES:
                yield group
                group, group_size = [], 0
            group.append(split)
            group_size += split_size
    if group:
        yield group


def read_blocks(split: InputSplit, stream: BinaryIO) -> Iterator[bytes]:
    """Yield the content of `split` from `stream`, which holds the whole file, and close it."""
    with stream:
        if suffix := get_compression_suffix(split.name):
            try:
                with importlib.import_module(_COMPRESSION_MODULES[suffix]).open(stream) as content:
                    if split.file_size:  # an empty file is not a valid archive
                        yield from _normalize_layout(_read_lines(content, sys.maxsize))
            except _DECOMPRESSION_ERRORS as error:
                raise UnreadableFileError(str(error)) from error
        elif split.file_size <= min(BLOCK_BYTES, SPLIT_BYTES):
            yield _convert_to_json_lines(stream.read(split.file_size))
        else:
            if split.start:
                stream.seek(split.start - 1)
                _read_rest_of_line(stream)
            blocks = _read_lines(stream, split.end - stream.tell())
            yield from _normalize_layout(blocks) if split.file_size <= SPLIT_BYTES else blocks


def _normalize_layout(blocks: Iterator[bytes]) -> Iterator[bytes]:
    """Yield the `blocks` of a file, converted if the file is small and not JSON Lines."""
    head = bytearray(next(blocks, b""))
    if not _STARTS_WITH_RECORD.match(head):
        for block in blocks:
            head += block
            if len(head) > SPLIT_BYTES:
                break
    yield _convert_to_json_lines(bytes(head)) if len(head) <= SPLIT_BYTES else bytes(head)
    yield from blocks


def _convert_to_json_lines(content: bytes) -> bytes:
    """Rewrite `content` that is an array or is indented as one record per line."""
    content = content.removeprefix(codecs.BOM_UTF8)
    if _STARTS_WITH_RECORD.match(content):
        return content
    try:
        if content.lstrip().startswith(b"["):
            records = msgspec.json.decode(content, type=list[msgspec.Raw])
        else:
            records = msgspec.json.Decoder(msgspec.Raw).decode_lines(content)
    except ValueError, msgspec.DecodeError, RecursionError:
        return content
    return b"\n".join(b" ".join(bytes(record).splitlines()) for record in records)


def _read_lines(stream: BinaryIO | io.BufferedIOBase, byte_count: int) -> Iterator[bytes]:
    """Yield blocks of the lines that begin in the next `byte_count` bytes of `stream`."""
    while byte_count > 0 and (block := stream.read(min(byte_count, BLOCK_BYTES, SPLIT_BYTES))):
        if not block.endswith(b"\n"):
            block += _read_rest_of_line(stream)
        byte_count -= len(block)
        yield block


def _read_rest_of_line(stream: BinaryIO | io.BufferedIOBase) -> bytes:
    """Read `stream` up to the next line break, at most `MAX_LINE_BYTES`."""
    rest = stream.readline(MAX_LINE_BYTES + 1)
    if len(rest) > MAX_LINE_BYTES:
        raise UnreadableFileError(
            f"a line is longer than {MAX_LINE_BYTES >> 20} MB: write one record per line"
        )
    return rest
