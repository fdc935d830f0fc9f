"""Divide the months to rebuild into batches, which bound the engine's memory."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import NamedTuple

from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F

from sparkify.lake.layout import Month, TimeRange
from sparkify.lake.manifest import Part

# Sail works in memory, so it gets this many events at a time. Apache Spark spills to disk.
MAX_BATCH_ROW_COUNT = 2_500_000

_DAY_MILLISECONDS = 24 * 3600 * 1000
_PERIOD_MILLISECONDS = 5 * 60 * 1000


class Batch(NamedTuple):
    """The events in the parts `part_names`; only those within `time_range`, if it is set."""

    part_names: list[str]
    time_range: TimeRange | None = None

    def read_events(self, read_parts: Callable[[list[str]], DataFrame]) -> DataFrame:
        """Return the events of the batch, given the function that reads parts."""
        events = read_parts(self.part_names)
        return events.where(F.col("ts").between(*self.time_range)) if self.time_range else events


def plan_batches(
    spark: SparkSession, parts: Mapping[str, Part], read_parts: Callable[[list[str]], DataFrame]
) -> Iterator[Batch]:
    """Cover `parts` with batches of whole months, or of sections of one oversized month."""
    if parts and spark.conf.get("spark.master", None):  # Sail has no master
        yield Batch(list(parts))
        return
    row_counts: Counter[Month] = Counter()
    for part in parts.values():
        assert part.month
        row_counts[part.month] += part.row_count
    for months in _pack_keys(row_counts):
        names = [name for name, part in parts.items() if part.month in months]
        if row_counts[months[0]] <= MAX_BATCH_ROW_COUNT:
            yield Batch(names)
            continue
        for starts in _pack_keys(_count_by_period(read_parts(names), _PERIOD_MILLISECONDS)):
            time_range = TimeRange(starts[0], starts[-1] + _PERIOD_MILLISECONDS - 1)
            yield Batch(
                [name for name in names if _overlaps_range(parts[name], time_range)], time_range
            )


def find_months(events: DataFrame) -> set[Month]:
    """Return the months of the column `ts` of `events`."""
    return set(map(Month.from_timestamp, _count_by_period(events, _DAY_MILLISECONDS)))


def _count_by_period(events: DataFrame, period_milliseconds: int) -> dict[int, int]:
    """Count `events` by period. A period's key is its first millisecond."""
    start = (F.col("ts") - F.col("ts") % period_milliseconds).alias("start")
    return dict(map(tuple, events.select(start).groupBy("start").count().collect()))


def _pack_keys[Key: (int, Month)](row_counts: Mapping[Key, int]) -> Iterable[list[Key]]:
    """Group consecutive keys for as long as their rows fit in `MAX_BATCH_ROW_COUNT`."""
    groups: list[list[Key]] = []
    group_row_count = 0
    for key in sorted(row_counts):
        if not groups or group_row_count + row_counts[key] > MAX_BATCH_ROW_COUNT:
            groups.append([])
            group_row_count = 0
        groups[-1].append(key)
        group_row_count += row_counts[key]
    return groups


def _overlaps_range(part: Part, time_range: TimeRange) -> bool:
    """Return whether `part` may hold events within `time_range`."""
    return part.time_range is not None and part.time_range.overlaps(time_range)
