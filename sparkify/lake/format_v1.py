"""Read a lake of format version 1, and convert its decoded input to the current format.

Format 1 kept only plays, in parts that span months, and had the rejects only in `rejects.jsonl`.
"""

import logging
from collections.abc import Iterator

import msgspec
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from sparkify.lake.events import describe_invalid_timestamp, get_max_timestamp, normalize_events
from sparkify.lake.layout import REJECTS_FILE, merge_time_ranges
from sparkify.lake.manifest import Delivery, InputKind, Manifest, Part, Snapshot, TableFile
from sparkify.lake.parts import (
    ARROW_TYPES,
    PART_COLUMN_TYPES,
    PartStore,
    add_delivery_column,
    get_time_range,
)
from sparkify.lake.rejects import Reject, build_rejects_table
from sparkify.storage.base import FileVersion

log = logging.getLogger(__name__)


class PartV1(msgspec.Struct):
    """A part of format 1. `rows` has the row count of each input file, in row order."""

    kind: InputKind
    rows: dict[str, int]


class ManifestV1(msgspec.Struct):
    """The content of `state.json` in format 1."""

    version: int
    sources: dict[InputKind, dict[str, FileVersion]]
    parts: dict[str, PartV1]
    files: list[str]
    counts: dict[str, int]
    renames: dict[str, str]


def convert_manifest(manifest: ManifestV1) -> Manifest:
    """Return a manifest of version 1 that describes the input files and the table files."""
    row_counts: dict[str, int] = {}
    for part in manifest.parts.values():
        for name, count in part.rows.items():
            row_counts[name] = row_counts.get(name, 0) + count
    deliveries = [
        Delivery(name, kind, version, row_counts.get(name, 0), checksum=None)
        for kind, files in manifest.sources.items()
        for name, version in files.items()
    ]
    deliveries.sort(key=lambda delivery: (delivery.version.modified, delivery.name))
    # Format 1 has one row count per table, which is attributed to the table's first file.
    counts = dict(manifest.counts)
    files = {}
    for name in manifest.files:
        table = "rejected" if name == REJECTS_FILE else name.partition("/")[0]
        matched_count = counts.pop("matched", 0) if table == "songplays" else 0
        files[name] = TableFile(row_count=counts.pop(table, 0), matched_count=matched_count)
    current = Snapshot(dict(enumerate(deliveries, 1)))
    return Manifest(1, current, files=files, renames=manifest.renames or None)


def convert_parts(manifest: ManifestV1, store: PartStore) -> tuple[Snapshot, set[str]]:
    """Write the rows of `manifest` as new parts. Return their snapshot and its corrupt parts."""
    deliveries = dict(convert_manifest(manifest).current.deliveries)
    delivery_ids = {delivery.name: delivery_id for delivery_id, delivery in deliveries.items()}
    rejects = list(_read_rejects(store, delivery_ids))
    parts, corrupt_parts = {}, set()
    for name, old_part in manifest.parts.items():
        row_counts = {delivery_ids[file]: count for file, count in old_part.rows.items()}
        try:
            table = pq.ParquetFile(pa.BufferReader(store.storage.read_bytes(name))).read()
            table = add_delivery_column(table, row_counts)
        except OSError, pa.ArrowException:
            parts[name] = Part(old_part.kind, row_counts, size=0, checksum=0)
            corrupt_parts.add(name)
            continue
        if old_part.kind == "song_data":
            table = table.append_column("position", pa.array(range(len(table)), pa.int64()))
        else:
            _record_time_ranges(table, row_counts, deliveries)
            table = _convert_plays(table, rejects)
        parts |= store.write_table(old_part.kind, table)
    parts |= store.write_table("rejects", build_rejects_table(rejects))
    return Snapshot(deliveries, parts), corrupt_parts


def _record_time_ranges(
    plays: pa.Table, row_counts: dict[int, int], deliveries: dict[int, Delivery]
) -> None:
    """Extend the time ranges of `deliveries` by their rows in `plays`."""
    offset = 0
    for delivery_id, count in row_counts.items():
        delivery = deliveries[delivery_id]
        time_ranges = (delivery.time_range, get_time_range(plays.slice(offset, count)))
        time_range = merge_time_ranges(time_ranges)
        deliveries[delivery_id] = msgspec.structs.replace(delivery, time_range=time_range)
        offset += count


def _convert_plays(plays: pa.Table, rejects: list[Reject]) -> pa.Table:
    """Return `plays` with the current columns, and move those in the future to `rejects`."""
    is_future = pc.greater(plays["ts"], get_max_timestamp())
    for play in plays.filter(is_future).to_pylist():
        delivery_id, reason = play.pop("delivery"), describe_invalid_timestamp(play["ts"])
        rejects.append(Reject(delivery_id, 0, reason, msgspec.json.encode(play).decode()))
    events = normalize_events(plays.filter(pc.invert(is_future)))
    for name, type_name in PART_COLUMN_TYPES["log_data"].items():
        if name not in events.column_names:
            events = events.append_column(name, pa.nulls(len(events), ARROW_TYPES[type_name]))
    return events


def _read_rejects(store: PartStore, delivery_ids: dict[str, int]) -> Iterator[Reject]:
    """Yield the rejects in `rejects.jsonl`. If the file is unusable, log a warning."""
    try:
        for row in msgspec.json.Decoder().decode_lines(store.storage.read_bytes(REJECTS_FILE)):
            yield Reject(delivery_ids[row["file"]], row["line"], row["reason"], row["text"])
    except (FileNotFoundError, msgspec.DecodeError, KeyError, TypeError) as error:
        log.warning("%s is missing or was edited, and is not migrated: %s", REJECTS_FILE, error)
