"""Decode splits to parts. The same code runs in-process, in workers and on Spark's executors.

The engine's JSON reader is not used: Sail cannot tell which file a line came from, and Apache
Spark spends minutes on opening thousands of one-song files.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc
from msgspec import Struct
from xxhash import xxh3_64

from etl_common.checks import FieldProfile, merge_profiles
from sparkify.ingestion.records import ROW_TYPES, RecordDecoder, Row
from sparkify.ingestion.splits import InputSplit, UnreadableFileError
from sparkify.lake.erasure import is_forgotten_text, match_forgotten_events
from sparkify.lake.events import PLAY_PAGE, normalize_events
from sparkify.lake.layout import TimeRange, merge_time_ranges
from sparkify.lake.manifest import InputKind
from sparkify.lake.parts import EncodedPart, add_delivery_column, encode_parts, get_time_range
from sparkify.lake.rejects import Reject

SONGS_KEY = 0  # in `TaskResult.statistics`; no delivery has this id

_ARRAY_ROW_COUNT = 1500  # rows converted at a time: few enough to stay in the CPU cache
_MAX_PART_ROW_COUNT = 250_000


class DecodingRules(NamedTuple):
    """The parameters that every task of a run shares."""

    max_timestamp: int
    forgotten_digests: frozenset[str] = frozenset()


class SplitSummary(Struct, frozen=True, order=True, gc=False):
    """What one split held. The line numbers of `rejects` count from the start of the split."""

    delivery_id: int
    start: int
    line_count: int
    row_count: int
    checksum: int
    rejects: list[Reject]
    error: str | None


@dataclass
class Statistics:
    """What the checks need to know of one log file, or of all song files of a run."""

    profile: FieldProfile = field(default_factory=FieldProfile)  # of the songs or the plays
    key_sets: Counter[frozenset[str]] = field(default_factory=Counter)
    song_pages: Counter[str] = field(default_factory=Counter)  # other pages that name a song
    time_range: TimeRange | None = None
    session_id_sum: int = 0

    def add_statistics(self, other: Statistics) -> None:
        """Add the records that `other` describes."""
        self.profile = merge_profiles([self.profile, other.profile])
        self.key_sets += other.key_sets
        self.song_pages += other.song_pages
        self.time_range = merge_time_ranges([self.time_range, other.time_range])
        self.session_id_sum = (self.session_id_sum + other.session_id_sum) % 2**63


class TaskResult(NamedTuple):
    """The result of a task apart from its parts. `statistics` is keyed by delivery id."""

    summaries: list[SplitSummary]
    statistics: dict[int, Statistics]


class SplitDecoder:
    """One task: decodes splits of one kind, and accumulates its `result`."""

    def __init__(self, kind: InputKind, rules: DecodingRules) -> None:
        self.result = TaskResult([], {})
        self._kind = kind
        self._rules = rules
        self._decoder = RecordDecoder(kind, rules.max_timestamp)
        self._rows: list[Row] = []
        self._arrays: list[pa.Array] = []
        self._positions: list[int] = []
        self._row_counts: dict[int, int] = defaultdict(int)
        self._buffered_row_count = 0

    def decode_splits(
        self, contents: Iterable[tuple[InputSplit, Iterable[bytes]]]
    ) -> Iterator[EncodedPart]:
        """Decode each split from its blocks, and yield the parts."""
        previous_ids = set[int]()
        last_id = None
        for split, blocks in contents:
            # The rows of a delivery must be contiguous within a part.
            if split.delivery_id != last_id and split.delivery_id in previous_ids:
                yield from self._flush_rows()
            previous_ids.add(last_id := split.delivery_id)
            yield from self._decode_split(split, blocks)
        yield from self._flush_rows()

    def _decode_split(self, split: InputSplit, blocks: Iterable[bytes]) -> Iterator[EncodedPart]:
        """Buffer the rows of `split`, and yield parts whenever the buffer is full."""
        checksum, line_count, row_count, error = xxh3_64(), 0, 0, None
        try:
            for block in blocks:
                checksum.update(block)
                rows = self._decoder.decode_block(block, split.delivery_id, line_count + 1)
                self._buffer_rows(split.delivery_id, rows, split.start + row_count)
                line_count += len(block) - len(block.replace(b"\n", b""))  # faster than `count`
                row_count += len(rows)
                if self._buffered_row_count >= _MAX_PART_ROW_COUNT:
                    yield from self._flush_rows()
        except UnreadableFileError as unreadable:
            error = str(unreadable)
        rejects, self._decoder.rejects = self._decoder.rejects, []
        if digests := self._rules.forgotten_digests:
            rejects = [reject for reject in rejects if not is_forgotten_text(reject.text, digests)]
        if self._decoder.key_sets:
            self._record_statistics(split.delivery_id, Statistics(key_sets=self._decoder.key_sets))
            self._decoder.key_sets = Counter()
        digest = checksum.intdigest()
        self.result.summaries.append(
            SplitSummary(
                split.delivery_id, split.start, line_count, row_count, digest, rejects, error
            )
        )

    def _buffer_rows(self, delivery_id: int, rows: list[Row], first_position: int) -> None:
        """Add `rows` to the next part."""
        if not rows:
            return
        self._rows += rows
        self._row_counts[delivery_id] += len(rows)
        self._buffered_row_count += len(rows)
        if self._kind == "song_data":
            self._positions += range(first_position, first_position + len(rows))
        if len(self._rows) >= _ARRAY_ROW_COUNT:
            self._arrays.append(pa.array(self._rows, ROW_TYPES[self._kind]))
            self._rows = []

    def _flush_rows(self) -> Iterator[EncodedPart]:
        """Empty the buffer, record its statistics and yield its parts."""
        if not self._buffered_row_count:
            return
        arrays = [*self._arrays, pa.array(self._rows, ROW_TYPES[self._kind])]
        table = pa.Table.from_batches([pa.RecordBatch.from_struct_array(pa.concat_arrays(arrays))])
        if self._kind == "song_data":
            self._record_statistics(SONGS_KEY, Statistics(_profile_rows(table)))
            table = table.append_column("position", pa.array(self._positions, pa.int64()))
            table = add_delivery_column(table, self._row_counts)
        else:
            table = self._finish_events(normalize_events(table))
        self._rows, self._arrays, self._positions = [], [], []
        self._row_counts.clear()
        self._buffered_row_count = 0
        yield from encode_parts(self._kind, table)

    def _finish_events(self, events: pa.Table) -> pa.Table:
        """Record the statistics of each delivery in `events`, and remove forgotten users."""
        offset = 0
        for delivery_id, count in self._row_counts.items():
            self._record_statistics(delivery_id, _describe_events(events.slice(offset, count)))
            offset += count
        events = add_delivery_column(events, self._row_counts)
        if digests := self._rules.forgotten_digests:
            return events.filter(pc.invert(match_forgotten_events(events, digests)))
        return events

    def _record_statistics(self, delivery_id: int, statistics: Statistics) -> None:
        """Merge `statistics` into those of the log `delivery_id`, or of all songs."""
        key = delivery_id if self._kind == "log_data" else SONGS_KEY
        self.result.statistics.setdefault(key, Statistics()).add_statistics(statistics)


def _describe_events(events: pa.Table) -> Statistics:
    """Return the statistics of the non-empty table `events`."""
    is_play = pc.equal(events["page"], PLAY_PAGE)
    names_song = pc.and_not(pc.is_valid(events["song"]), is_play)
    return Statistics(
        _profile_rows(events.drop_columns(["start_time", "extra"]), is_play),
        song_pages=Counter(events["page"].filter(names_song).to_pylist()),
        time_range=get_time_range(events),
        session_id_sum=pc.sum(events["sessionId"], min_count=0).as_py(),
    )


def _profile_rows(table: pa.Table, mask: pa.ChunkedArray | bool = True) -> FieldProfile:
    """Count the values in each column of `table`, in the rows that `mask` selects."""
    present_counts = {
        name: pc.sum(pc.and_(pc.is_valid(table[name]), mask)).as_py() for name in table.column_names
    }
    return FieldProfile(max(present_counts.values()), present_counts)  # one column is required
