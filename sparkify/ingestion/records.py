"""Decode JSON text to rows, and reject what is not a valid record.

A block of regular lines is decoded by one msgspec call. A block with any irregularity is decoded
line by line, and only the irregular lines reach the slower, lenient parser.
"""

import io
import json
import re
from collections import Counter
from operator import attrgetter
from typing import Annotated, Any

import msgspec
import pyarrow as pa
from msgspec import Meta, Raw

from sparkify.lake.events import MIN_TIMESTAMP, PLAY_PAGE, describe_invalid_timestamp
from sparkify.lake.manifest import InputKind
from sparkify.lake.parts import ARROW_TYPES, PART_COLUMN_TYPES
from sparkify.lake.rejects import Reject

type Row = tuple[Any, ...]

Count = Annotated[int, Meta(ge=0, le=2**63 - 1)]
Measure = Annotated[float, Meta(ge=-1e15, le=1e15)]
Text = str | None


class Song(msgspec.Struct, gc=False, forbid_unknown_fields=True):
    """A record of `song_data`."""

    song_id: Annotated[str, Meta(min_length=1)]
    title: Text = None
    year: Annotated[int, Meta(ge=0, le=9999)] | None = None
    duration: Measure | None = None
    artist_id: Text = None
    artist_name: Text = None
    artist_location: Text = None
    artist_latitude: Measure | None = None
    artist_longitude: Measure | None = None
    num_songs: Count | None = None


class Event(msgspec.Struct, gc=False, forbid_unknown_fields=True, rename="camel"):
    """A record of `log_data`. `extra` receives the unknown fields as a JSON object."""

    page: str
    ts: int
    user_id: Text = None
    session_id: Count | None = None
    item_in_session: Count | None = None
    first_name: Text = None
    last_name: Text = None
    gender: Text = None
    level: Text = None
    song: Text = None
    artist: Text = None
    length: Measure | None = None
    location: Text = None
    user_agent: Text = None
    auth: Text = None
    method: Text = None
    status: Count | None = None
    registration: Measure | None = None
    extra: Text = msgspec.field(default=None, name="$extra")


_RECORD_TYPES: dict[InputKind, Any] = {"song_data": Song, "log_data": Event}
_COLUMN_TYPES = PART_COLUMN_TYPES["song_data"] | PART_COLUMN_TYPES["log_data"]
ROW_TYPES = {
    kind: pa.struct(
        (name, ARROW_TYPES[_COLUMN_TYPES.get(name, "bigint")])
        for name in (key.lstrip("$") for key in record_type.__struct_encode_fields__)
    )
    for kind, record_type in _RECORD_TYPES.items()
}
# A value of another type in one of these fields does not reject the record.
_SECONDARY_FIELDS = {"auth", "method", "status", "registration", "num_songs"}
_DECODE_ERRORS = (ValueError, msgspec.DecodeError, RecursionError)
_RAW_FIELDS_DECODER = msgspec.json.Decoder(dict[str, Raw])
# Numbers keep their spelling, so that the title 1.10 does not become 1.1.
_LENIENT_DECODER = json.JSONDecoder(parse_float=Raw, parse_int=Raw, parse_constant=lambda _: None)
# Skips white space, and the brackets and commas of an array of objects that is on one line.
_SEPARATOR = re.compile(r"[\s\ufeff]*+(?:[\[,]\s*+(?=\{)|(?<=[}\s])\]\s*+\Z)?")
_OBJECT_BOUNDARY = re.compile(r"\}\s*+,?\s*+\{")
_MAX_REJECT_LENGTH = 2000
_get_timestamp = attrgetter("ts")


class RecordDecoder:
    """Decodes the blocks of one kind, and accumulates `rejects` and `key_sets`.

    `key_sets` counts the keys of each song or play that has an unknown field.
    """

    def __init__(self, kind: InputKind, max_timestamp: int) -> None:
        self.rejects: list[Reject] = []
        self.key_sets: Counter[frozenset[str]] = Counter()
        self._is_log = kind == "log_data"
        self._max_timestamp = max_timestamp
        self._decoder = msgspec.json.Decoder(_RECORD_TYPES[kind], strict=False)
        self._known_keys = set(_RECORD_TYPES[kind].__struct_encode_fields__)
        self._text_keys = {key for key in self._known_keys if _COLUMN_TYPES.get(key) == "string"}

    def decode_block(self, block: bytes, delivery_id: int, first_line: int) -> list[Row]:
        """Return the rows of `block`, whose first line has the number `first_line`."""
        try:
            records = self._decode_strictly(block)
        except _DECODE_ERRORS:
            records = []
            for line_number, line in enumerate(io.BytesIO(block), first_line):
                try:
                    records += self._decode_regular_line(line)
                except _DECODE_ERRORS:
                    records += self._decode_leniently(line, delivery_id, line_number)
        return list(map(msgspec.structs.astuple, records))

    def _decode_strictly(self, content: bytes) -> list[Any]:
        """Return the records in `content`. Raise if any has an unknown field or a wrong value."""
        return self._check_timestamps(self._decoder.decode_lines(content))

    def _check_timestamps(self, records: list[Any]) -> list[Any]:
        """Return `records`. Raise ValueError if the `ts` of an event is out of range."""
        if self._is_log and records:
            timestamps = list(map(_get_timestamp, records))
            for timestamp in (min(timestamps), max(timestamps)):
                if not MIN_TIMESTAMP <= timestamp <= self._max_timestamp:
                    raise ValueError(describe_invalid_timestamp(timestamp))
        return records

    def _decode_regular_line(self, line: bytes) -> list[Any]:
        """Return the records of `line`, which may have unknown fields but no other fault."""
        try:
            return self._decode_strictly(line)
        except msgspec.ValidationError:
            return [self._convert_fields(_RAW_FIELDS_DECODER.decode(line))]

    def _decode_leniently(self, line: bytes, delivery_id: int, line_number: int) -> list[Any]:
        """Return the valid records of `line`, and reject each other object or fragment."""
        text = line.decode(errors="surrogateescape")
        records, position = [], 0

        def add_reject(error: Exception, fragment: str) -> None:
            """Reject `fragment`, with bytes that are not UTF-8 as escapes."""
            content = fragment.rstrip("\r\n")[:_MAX_REJECT_LENGTH].encode(errors="surrogateescape")
            fragment = content.decode(errors="backslashreplace")
            self.rejects.append(Reject(delivery_id, line_number, _get_reason(error), fragment))

        while (separator := _SEPARATOR.match(text, position)) and separator.end() < len(text):
            start = position = separator.end()
            try:
                fields, position = _LENIENT_DECODER.raw_decode(text, start)
                if not isinstance(fields, dict):
                    position = start
                    raise ValueError("not a JSON object")
                records.append(self._convert_lenient_fields(fields))
            except _DECODE_ERRORS as error:
                if position == start:  # the end of the value is unknown: resume at the next object
                    boundary = _OBJECT_BOUNDARY.search(text, start)
                    position = boundary.start() + 1 if boundary else len(text)
                add_reject(error, text[start:position])
        return records

    def _convert_lenient_fields(self, fields: dict[str, Any]) -> Any:
        """Return the record of `fields`; accept a number or a boolean as text, and "" as null."""
        for key in fields.keys() & self._known_keys:
            value = fields[key]
            if key not in self._text_keys:
                fields[key] = None if value == "" else value
            elif isinstance(value, Raw | bool):
                fields[key] = msgspec.json.encode(value).decode()
        try:
            return self._convert_fields(fields)
        except msgspec.ValidationError as error:
            invalid_keys = {key for key in _SECONDARY_FIELDS if f"`$.{key}`" in str(error)}
            if not invalid_keys:
                raise
            return self._convert_fields(fields, _SECONDARY_FIELDS)

    def _convert_fields(self, fields: dict[str, Any], ignored_keys: set[str] | None = None) -> Any:
        """Return the record of `fields`, with unknown fields and `ignored_keys` in `extra`."""
        known_keys = self._known_keys - ignored_keys if ignored_keys else self._known_keys
        known_fields = {key: value for key, value in fields.items() if key in known_keys}
        extra_fields = {key: value for key, value in fields.items() if key not in known_keys}
        if fields.keys() - self._known_keys and self._is_song_or_play(fields):
            self.key_sets[frozenset(fields)] += 1
        [record] = self._check_timestamps([self._decoder.decode(msgspec.json.encode(known_fields))])
        if self._is_log and extra_fields:
            record.extra = msgspec.json.encode(extra_fields).decode()
        return record

    def _is_song_or_play(self, fields: dict[str, Any]) -> bool:
        """Return whether `fields` is a song, a play, or an event without `page`."""
        page = msgspec.json.encode(fields.get("page", PLAY_PAGE))
        return not self._is_log or page == f'"{PLAY_PAGE}"'.encode()


def _get_reason(error: Exception) -> str:
    """Return the `reason` of a reject that caused `error`."""
    if isinstance(error, json.JSONDecodeError):
        return f"not valid JSON: {error.msg.removesuffix(' at')} at character {error.pos + 1}"
    if isinstance(error, UnicodeError):
        return "not UTF-8 text"
    if isinstance(error, RecursionError):
        return "nested too deeply"
    return str(error)
