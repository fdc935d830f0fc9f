"""Date ranges, and the calendar periods that a job groups by."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta, tzinfo
from enum import StrEnum

from etl_common.errors import UsageError

MAX_PARTITIONS_PER_QUERY = 4000
# Each range is one `or` term of a filter. The limit keeps a query far below BigQuery's 1 MB.
MAX_RANGES_PER_QUERY = 200
# BigQuery stores dates outside these bounds in the single partition __UNPARTITIONED__.
FIRST_DAY, LAST_DAY = date(1960, 1, 1), date(2159, 12, 31)
DAY = timedelta(days=1)


@dataclass(frozen=True, order=True)
class DateRange:
    """The days from `start` (inclusive) to `end` (exclusive)."""

    start: date
    end: date

    @classmethod
    def from_options(
        cls, start: date | None, end: date | None, today: date | None = None
    ) -> DateRange:
        """Apply the defaults: one bound selects one day, and none the day before `today`."""
        start = start or (end or today or datetime.now(UTC).date()) - DAY
        end = end or start + DAY
        if end <= start:
            raise UsageError(
                f"--end_dt {end} must be after --start_dt {start}; the end is exclusive, "
                f"so that one day is --start_dt={start} --end_dt={start + DAY}"
            )
        return cls(start, end)

    @classmethod
    def from_timestamps(cls, start: datetime, end: datetime) -> DateRange:
        """Return the UTC days that overlap the interval from `start` to `end` (exclusive)."""
        last_timestamp = end.astimezone(UTC) - timedelta.resolution
        return cls(start.astimezone(UTC).date(), last_timestamp.date() + DAY)

    def __len__(self) -> int:
        return (self.end - self.start).days

    def __iter__(self) -> Iterator[date]:
        return map(date.fromordinal, range(self.start.toordinal(), self.end.toordinal()))

    def __str__(self) -> str:
        return str(self.start) if len(self) == 1 else f"{self.start} to {self.end - DAY}"

    def add_padding(self, day_count: int) -> DateRange:
        """Return the range extended by `day_count` days at both ends."""
        return DateRange(self.start - day_count * DAY, self.end + day_count * DAY)


class Period(StrEnum):
    """The time span of a summary row. A period is identified by its first day."""

    DAY = "day"
    WEEK = "week"
    MONTH = "month"

    def get_range(self, day: date) -> DateRange:
        """Return the period that contains `day`. A week starts on Monday."""
        match self:
            case Period.DAY:
                return DateRange(day, day + DAY)
            case Period.WEEK:
                monday = day - day.weekday() * DAY
                return DateRange(monday, monday + 7 * DAY)
            case Period.MONTH:
                first_day = day.replace(day=1)
                return DateRange(first_day, (first_day + 31 * DAY).replace(day=1))

    def list_first_days(self, days: Iterable[date]) -> list[date]:
        """Return the first day of each period that contains one of `days`, in order."""
        return sorted({self.get_range(day).start for day in days})

    def list_ranges(self, days: Iterable[date]) -> list[DateRange]:
        """Return the fewest ranges that cover the periods of `days`."""
        return merge_ranges(map(self.get_range, days))

    def split_into_batches(self, first_days: Sequence[date]) -> Iterator[list[date]]:
        """Split the sorted `first_days` into the fewest batches that one query can write."""
        batch: list[date] = []
        range_count = 0
        for day in first_days:
            range_count += not batch or self.get_range(batch[-1]).end != day
            if len(batch) == MAX_PARTITIONS_PER_QUERY or range_count > MAX_RANGES_PER_QUERY:
                yield batch
                batch, range_count = [], 1
            batch.append(day)
        if batch:
            yield batch


def get_midnight(day: date, timezone: tzinfo = UTC) -> datetime:
    """Return the first instant of `day` in `timezone`."""
    return datetime.combine(day, time(), timezone)


def merge_ranges(ranges: Iterable[DateRange]) -> list[DateRange]:
    """Sort `ranges` and join those that overlap or are adjacent."""
    merged: list[DateRange] = []
    for date_range in sorted(ranges):
        if merged and date_range.start <= merged[-1].end:
            merged[-1] = DateRange(merged[-1].start, max(merged[-1].end, date_range.end))
        else:
            merged.append(date_range)
    return merged


def format_ranges(ranges: Sequence[DateRange], max_count: int = 3) -> str:
    """List the first `max_count` of `ranges`, and count the rest."""
    text = ", ".join(map(str, ranges[:max_count]))
    return f"{text} and {len(ranges) - max_count} more" if len(ranges) > max_count else text
