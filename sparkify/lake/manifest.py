"""The manifest: what a lake was built from and which files it consists of.

All field names are stored format. Instances are immutable; a change builds a new manifest.
"""

from collections import Counter
from datetime import datetime
from typing import Literal, get_args

from msgspec import Struct

from etl_common.checks import CheckResult, FieldProfile
from sparkify.lake.layout import REJECTS_FILE, TABLES, Month, TimeRange
from sparkify.storage.base import FileVersion

FORMAT_VERSION = 2

InputKind = Literal["song_data", "log_data"]
PartKind = Literal["song_data", "log_data", "rejects"]
INPUT_KINDS: tuple[InputKind, ...] = get_args(InputKind)


class Delivery(Struct, frozen=True, omit_defaults=True, gc=False):
    """One version of an input file. Its id is its key in `Snapshot.deliveries`; ids ascend.

    The `state` of the newest version of a file is "current". An earlier version keeps its rows
    if the next one was much shorter ("truncated") or reused the name for other data ("archived").
    """

    name: str
    kind: InputKind
    version: FileVersion
    row_count: int
    checksum: int | None  # of the decompressed content; None if format 1 loaded the file
    time_range: TimeRange | None = None
    session_id_sum: int = 0  # tells the same sessions at corrected times from other sessions
    state: Literal["current", "truncated", "archived"] = "current"
    withdrawn_ranges: tuple[TimeRange, ...] = ()


class Part(Struct, frozen=True, omit_defaults=True):
    """A Parquet file of decoded input. A part of events lies within one month."""

    kind: PartKind
    row_counts: dict[int, int]  # by delivery id, in the order of the rows in the file
    size: int
    checksum: int
    time_range: TimeRange | None = None

    @property
    def row_count(self) -> int:
        """The number of rows in the file."""
        return sum(self.row_counts.values())

    @property
    def month(self) -> Month | None:
        """The month of a part of events."""
        return Month.from_timestamp(self.time_range.first) if self.time_range else None


class TableFile(Struct, frozen=True, omit_defaults=True):
    """A file that is derived from the parts. Format 1 recorded no size or checksum."""

    size: int | None = None
    checksum: int | None = None
    row_count: int = 0
    matched_count: int = 0  # rows of `songplays` that have a song_id


class Snapshot(Struct, frozen=True):
    """The decoded input at one time. Every table is a function of its `parts`."""

    deliveries: dict[int, Delivery] = {}
    parts: dict[str, Part] = {}
    withdrawn_files: dict[str, Delivery] = {}  # versions that a run must not load again
    input_roots: dict[InputKind, str] = {}
    profiles: dict[InputKind, FieldProfile] = {}  # the baselines of the checks

    def select_parts(self, kind: PartKind) -> dict[str, Part]:
        """Return the parts of `kind`."""
        return {name: part for name, part in self.parts.items() if part.kind == kind}

    def count_rows(self, kind: PartKind) -> int:
        """Return the number of decoded rows of `kind`, duplicates included."""
        return sum(part.row_count for part in self.select_parts(kind).values())

    def count_rows_by_delivery(self) -> Counter[int]:
        """Return the number of stored rows and rejects of each delivery."""
        row_counts: Counter[int] = Counter()
        for part in self.parts.values():
            row_counts.update(part.row_counts)
        return row_counts

    def list_plays_only_logs(self) -> list[str]:
        """Return the logs that format 1 loaded, and of which the lake has only the plays."""
        return sorted(
            delivery.name
            for delivery in self.deliveries.values()
            if delivery.kind == "log_data" and delivery.checksum is None
        )


class Change(Struct, frozen=True):
    """The record of a command that changed the lake."""

    command: str
    time: datetime
    warnings: list[CheckResult] = []


class Manifest(Struct, frozen=True):
    """The content of `_sparkify/state.json`."""

    version: int = FORMAT_VERSION
    current: Snapshot = Snapshot()
    previous: Snapshot | None = None  # what `sparkify rollback` restores
    files: dict[str, TableFile] = {}
    forgotten_digests: frozenset[str] = frozenset()  # see `sparkify.lake.erasure`
    last_change: Change | None = None
    renames: dict[str, str] | None = None  # destination -> staged file; None once published

    @property
    def parts(self) -> dict[str, Part]:
        """The parts of both snapshots."""
        return (self.previous.parts if self.previous else {}) | self.current.parts

    @property
    def all_files(self) -> dict[str, Part | TableFile]:
        """The table files and the parts."""
        return {**self.files, **self.parts}

    def count_rows(self) -> dict[str, int]:
        """Return the row count of each table, and the counts "matched" and "rejected"."""
        counts: Counter[str] = Counter()
        for name, file in self.files.items():
            counts["rejected" if name == REJECTS_FILE else name.partition("/")[0]] += file.row_count
            counts["matched"] += file.matched_count
        return {name: counts[name] for name in (*TABLES, "matched", "rejected")}
