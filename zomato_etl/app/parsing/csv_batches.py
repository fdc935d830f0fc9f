"""Convert chunks of JSON to CSV text, with the statistics that the checks require."""

import csv
import io
from collections import Counter
from collections.abc import Iterator, Sequence
from io import BufferedIOBase
from itertools import islice

import msgspec

from zomato_etl.app.parsing.extra_fields import ExtraColumn
from zomato_etl.app.parsing.json_chunks import ByteRange, decode_chunks
from zomato_etl.app.parsing.lenient_records import (
    InvalidExtraValue,
    Item,
    Record,
    decode_irregular_chunk,
    iterate_records,
)
from zomato_etl.app.parsing.restaurants import (
    IrregularInputError,
    Reject,
    Row,
    SkippedEntry,
    decode_regular_chunk,
)
from zomato_etl.spark.schema import COLUMNS, FIELDS

KEY_SAMPLE_SIZE = 200
_COUNTRY_CODE_INDEX = COLUMNS.index("country_code")
_MAX_API_MESSAGE_LENGTH = 100


class InputStatistics(msgspec.Struct):
    """The counts of a file or of a part of one. Fields are named by their JSON path."""

    row_count: int = 0
    rejected_count: int = 0
    empty_page_count: int = 0
    api_messages: Counter[str] = msgspec.field(default_factory=Counter)
    present_counts: Counter[str] = msgspec.field(default_factory=Counter)
    invalid_extra_counts: Counter[str] = msgspec.field(default_factory=Counter)
    country_codes: set[int] = msgspec.field(default_factory=set)
    # The keys that are not columns, among the first `sampled_count` restaurants.
    unknown_key_counts: Counter[str] = msgspec.field(default_factory=Counter)
    sampled_count: int = 0

    def add_statistics(self, other: InputStatistics) -> None:
        """Add the counts of `other`."""
        for name in self.__struct_fields__:
            total, increment = getattr(self, name), getattr(other, name)
            setattr(self, name, total | increment if isinstance(total, set) else total + increment)


class CsvBatch(msgspec.Struct):
    """The rows of one chunk. Each reject has its 1-based position among the chunk's records."""

    csv_bytes: bytes
    rejects: list[tuple[int, Reject]]
    statistics: InputStatistics


def convert_stream(
    stream: BufferedIOBase, extra_columns: Sequence[ExtraColumn], *, sample_keys: bool = True
) -> Iterator[CsvBatch]:
    """Yield a batch for each chunk of `stream`."""
    paths = [
        *(field.json_path for field in FIELDS),
        *(column.json_path for column in extra_columns),
    ]
    remaining_samples = KEY_SAMPLE_SIZE if sample_keys else 0
    chunks = decode_chunks(stream, lambda chunk: (chunk, _decode_chunk(chunk, extra_columns)))
    for chunk, items in chunks:
        batch = _build_batch(items, paths)
        if remaining_samples and batch.statistics.row_count:
            records = (item for item in iterate_records(chunk) if isinstance(item, Record))
            for record in islice(records, remaining_samples):
                batch.statistics.unknown_key_counts.update(_find_unknown_keys(record, paths))
                batch.statistics.sampled_count += 1
            remaining_samples -= batch.statistics.sampled_count
        yield batch


def convert_range(byte_range: ByteRange, extra_columns: Sequence[ExtraColumn]) -> list[CsvBatch]:
    """Return the batches of `byte_range`."""
    stream = io.BytesIO(byte_range.read_json())
    return list(convert_stream(stream, extra_columns, sample_keys=byte_range.start == 0))


def _decode_chunk(chunk: bytes, extra_columns: Sequence[ExtraColumn]) -> Sequence[Item]:
    """Decode `chunk` with the typed decoder if possible, which is several times faster."""
    if not extra_columns:
        try:
            return decode_regular_chunk(chunk)
        except IrregularInputError:
            pass
    return decode_irregular_chunk(chunk, extra_columns)


def _build_batch(items: Sequence[Item], json_paths: Sequence[str]) -> CsvBatch:
    """Encode the rows among `items`, and count all items."""
    statistics = InputStatistics()
    rows: list[Row] = []
    rejects: list[tuple[int, Reject]] = []
    for item in items:
        if type(item) is tuple:
            rows.append(item)
        elif isinstance(item, Reject):
            rejects.append((len(rows) + len(rejects) + 1, item))
        elif isinstance(item, InvalidExtraValue):
            statistics.invalid_extra_counts[item.column] += 1
        elif isinstance(item, SkippedEntry) and item.api_error is not None:
            statistics.api_messages[item.api_error[:_MAX_API_MESSAGE_LENGTH]] += 1
        else:
            statistics.empty_page_count += 1
    statistics.row_count, statistics.rejected_count = len(rows), len(rejects)
    if rows:
        columns = list(zip(*rows, strict=True))
        for json_path, values in zip(json_paths, columns, strict=True):
            statistics.present_counts[json_path] = len(values) - values.count(None)
        statistics.country_codes = set(columns[_COUNTRY_CODE_INDEX]) - {None}
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(rows)
    return CsvBatch(text.getvalue().encode(), rejects, statistics)


def _find_unknown_keys(record: Record, json_paths: Sequence[str]) -> set[str]:
    """Return the keys of `record`, `location` and `user_rating` that are not in `json_paths`."""
    keys = set(record.fields) - {"R", "location", "user_rating"}
    for parent_key in ("location", "user_rating"):
        if isinstance(parent := record.fields.get(parent_key), dict):
            keys.update(f"{parent_key}.{key}" for key in parent)
    return keys.difference(json_paths)
