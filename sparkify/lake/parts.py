"""Write, read and filter parts: the Parquet files that hold the decoded input.

In memory, a part's table has the column `delivery`. A part of events is stored without it, so
that the file can also serve as a file of the table `events`; `Part.row_counts` restores it.
"""

import itertools
import uuid
from collections.abc import Callable, Collection, Iterator, Mapping
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from xxhash import xxh3_64_intdigest

from etl_common.errors import PipelineError
from sparkify.lake.layout import COLUMN_TYPES, PARTS_DIRECTORY, Month, TimeRange
from sparkify.lake.manifest import Part, PartKind
from sparkify.storage.base import Storage

ARROW_TYPES = {
    "string": pa.string(),
    "int": pa.int32(),
    "bigint": pa.int64(),
    "double": pa.float64(),
    "timestamp": pa.timestamp("us", "UTC"),
}
# `position` orders the song records of one delivery.
PART_COLUMN_TYPES: dict[PartKind, dict[str, str]] = {
    "song_data": COLUMN_TYPES["songs"]
    | COLUMN_TYPES["artists"]
    | {"position": "bigint", "delivery": "bigint"},
    "log_data": {
        name: type_name
        for name, type_name in COLUMN_TYPES["events"].items()
        if name not in ("year", "month")
    },
    "rejects": {"line": "bigint", "reason": "string", "text": "string"},
}
_UNIQUE_COLUMNS = ("start_time", "ts", "song_id", "title", "position", "text")


class EncodedPart(NamedTuple):
    """A part that is not stored yet."""

    part: Part
    content: bytes


def encode_parts(kind: PartKind, table: pa.Table) -> Iterator[EncodedPart]:
    """Encode `table`, whose rows are grouped by delivery; events get one part per month."""
    if not table:
        return
    if kind != "log_data":
        yield _encode_part(kind, table, None)
        return
    time_range = get_time_range(table)
    month = Month.from_timestamp(time_range.first)
    if time_range.last <= month.time_range.last:
        yield _encode_part(kind, table, time_range)
        return
    months = pc.floor_temporal(table["ts"].cast(pa.timestamp("ms")), unit="month")
    for start in pc.unique(months).sort():
        yield from encode_parts(kind, table.filter(pc.equal(months, start)))


def get_time_range(events: pa.Table) -> TimeRange:
    """Return the range of the column `ts` of the non-empty table `events`."""
    return TimeRange(*pc.min_max(events["ts"]).as_py().values())


def add_delivery_column(table: pa.Table, row_counts: Mapping[int, int]) -> pa.Table:
    """Add the column `delivery`, which repeats each id of `row_counts` by its count."""
    delivery_ids = [delivery_id for delivery_id, count in row_counts.items() if count]
    run_ends = list(itertools.accumulate(filter(None, row_counts.values())))
    runs = pa.RunEndEncodedArray.from_arrays(
        pa.array(run_ends, pa.int64()), pa.array(delivery_ids, pa.int64())
    )
    return table.append_column("delivery", pc.run_end_decode(runs))


def match_deliveries(table: pa.Table, delivery_ids: Collection[int]) -> pa.ChunkedArray:
    """Return the mask of the rows of `table` that belong to one of `delivery_ids`."""
    return pc.is_in(table["delivery"], pa.array(delivery_ids, pa.int64()))


def match_time_range(events: pa.Table, time_range: TimeRange) -> pa.ChunkedArray:
    """Return the mask of the `events` within `time_range`."""
    return pc.and_(
        pc.greater_equal(events["ts"], time_range.first),
        pc.less_equal(events["ts"], time_range.last),
    )


class PartStore:
    """The parts of a lake. New parts go to `writable_storage`, which a dry run redirects."""

    def __init__(self, storage: Storage, writable_storage: Storage | None = None) -> None:
        self.storage = storage
        self.writable_storage = writable_storage or storage
        self.stored_names: Collection[str] = ()  # the parts to read from `storage`

    def store_part(self, encoded_part: EncodedPart) -> dict[str, Part]:
        """Store `encoded_part` under a new name. It is garbage until a manifest lists it."""
        name = f"{PARTS_DIRECTORY}/{uuid.uuid4().hex}.parquet"
        self.writable_storage.write_bytes(name, encoded_part.content)
        return {name: encoded_part.part}

    def write_table(self, kind: PartKind, table: pa.Table) -> dict[str, Part]:
        """Store the rows of `table` as new parts."""
        parts: dict[str, Part] = {}
        for encoded_part in encode_parts(kind, table):
            parts |= self.store_part(encoded_part)
        return parts

    def read_content(self, name: str, part: Part) -> bytes:
        """Return the bytes of the part `name`. Raise PipelineError if its checksum differs."""
        storage = self.storage if name in self.stored_names else self.writable_storage
        content = storage.read_bytes(name)
        if xxh3_64_intdigest(content) != part.checksum:
            raise PipelineError(
                f"{storage.location}/{name} is corrupt: `sparkify run --verify` repairs the lake"
            )
        return content

    def read_table(self, name: str, part: Part) -> pa.Table:
        """Return the rows of the part `name`, with the column `delivery`."""
        table = pq.ParquetFile(pa.BufferReader(self.read_content(name, part))).read()
        return table if part.kind == "song_data" else add_delivery_column(table, part.row_counts)

    def delete_rows(
        self, name: str, part: Part, build_mask: Callable[[pa.Table], pa.ChunkedArray]
    ) -> dict[str, Part]:
        """Return the parts that replace `name` without the rows that `build_mask` selects."""
        table = self.read_table(name, part)
        mask = build_mask(table)
        if not pc.any(mask).as_py():
            return {name: part}
        return self.write_table(part.kind, table.filter(pc.invert(mask)))

    def delete_deliveries(
        self, parts: Mapping[str, Part], delivery_ids: set[int]
    ) -> dict[str, Part]:
        """Return the parts that replace `parts` without the rows of `delivery_ids`."""
        remaining_parts: dict[str, Part] = {}
        for name, part in parts.items():
            if delivery_ids.isdisjoint(part.row_counts):
                remaining_parts[name] = part
            elif not delivery_ids.issuperset(part.row_counts):
                remaining_parts |= self.delete_rows(
                    name, part, lambda table: match_deliveries(table, delivery_ids)
                )
        return remaining_parts

    def delete_time_range(
        self, parts: Mapping[str, Part], time_range: TimeRange, delivery_ids: set[int]
    ) -> dict[str, Part]:
        """Return the parts that replace `parts` without `time_range` of `delivery_ids`."""

        def build_mask(table: pa.Table) -> pa.ChunkedArray:
            """Select the rows to delete."""
            in_range = match_time_range(table, time_range)
            return pc.and_(in_range, match_deliveries(table, delivery_ids))

        remaining_parts: dict[str, Part] = {}
        for name, part in parts.items():
            if part.time_range and part.time_range.overlaps(time_range):
                remaining_parts |= self.delete_rows(name, part, build_mask)
            else:
                remaining_parts[name] = part
        return remaining_parts


def _encode_part(kind: PartKind, table: pa.Table, time_range: TimeRange | None) -> EncodedPart:
    """Encode `table` as one Parquet file."""
    delivery_ids, counts = pc.value_counts(table["delivery"]).flatten()
    columns = list(PART_COLUMN_TYPES[kind])
    sink = pa.BufferOutputStream()
    pq.write_table(
        table.select(columns),
        sink,
        use_dictionary=[name for name in columns if name not in _UNIQUE_COLUMNS],
        column_encoding=dict.fromkeys(("start_time", "ts"), "DELTA_BINARY_PACKED"),
        write_statistics=["start_time", "ts"],
        store_schema=False,
    )
    content = sink.getvalue().to_pybytes()
    row_counts = dict(zip(delivery_ids.to_pylist(), counts.to_pylist(), strict=True))
    part = Part(kind, row_counts, len(content), xxh3_64_intdigest(content), time_range)
    return EncodedPart(part, content)
