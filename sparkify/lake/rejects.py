"""Rejected lines: stored as parts, and published as `rejects.jsonl`."""

from collections.abc import Iterable
from typing import NamedTuple

import msgspec
import pyarrow as pa

from sparkify.lake.manifest import Snapshot
from sparkify.lake.parts import PartStore


class Reject(NamedTuple):
    """A line, or a fragment of a line, that is not a valid record."""

    delivery: int
    line: int
    reason: str
    text: str


_ROW_TYPE = pa.struct(
    {"delivery": pa.int64(), "line": pa.int64(), "reason": pa.string(), "text": pa.string()}
)


def build_rejects_table(rejects: Iterable[Reject]) -> pa.Table:
    """Return `rejects` as the table of a part."""
    rows = pa.array(sorted(rejects, key=lambda reject: reject[:2]), _ROW_TYPE)
    return pa.Table.from_batches([pa.RecordBatch.from_struct_array(rows)])


def format_rejects_file(store: PartStore, snapshot: Snapshot) -> bytes:
    """Return the rejects of `snapshot` as JSON Lines: songs first, then by file and line."""
    rows = [
        (snapshot.deliveries[row.pop("delivery")], row)
        for name, part in snapshot.select_parts("rejects").items()
        for row in store.read_table(name, part).to_pylist()
    ]
    rows.sort(key=lambda pair: (pair[0].kind != "song_data", pair[0].name, pair[1]["line"]))
    records = [{"file": delivery.name, **row} for delivery, row in rows]
    return msgspec.json.Encoder().encode_lines(records)
