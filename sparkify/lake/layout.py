"""The directories, tables and columns of a lake."""

import re
from collections.abc import Iterable
from datetime import UTC, datetime
from typing import NamedTuple, Self

TABLES = ("songs", "artists", "users", "time", "songplays", "events")
REJECTS_FILE = "rejects.jsonl"
STATE_DIRECTORY = "_sparkify"
MANIFEST_FILE = "_sparkify/state.json"
MANIFEST_BACKUP_FILE = "_sparkify/state.backup.json"
LOCK_FILE = "_sparkify/lock"
PARTS_DIRECTORY = "_sparkify/parts"
STAGING_DIRECTORY = "_sparkify/staging"
LATEST_EVENTS = "_sparkify/latest"  # an internal table: each user's last events of each month

MONTHLY_TABLES = ("time", "songplays", "events", LATEST_EVENTS)
PARTITION_COLUMNS = {"songs": ("year",), **dict.fromkeys(MONTHLY_TABLES, ("year", "month"))}
MANAGED_FILE_PATTERN = re.compile(
    rf"({'|'.join((*TABLES, LATEST_EVENTS))})(?:/year=(\d+)(?:/month=(\d+))?)?"
    r"/sparkify-\d{5,}\.parquet"
)

_COLUMN_DEFINITIONS = {
    "songs": "song_id string, title string, artist_id string, year int, duration double",
    "artists": """artist_id string, artist_name string, artist_location string,
        artist_latitude double, artist_longitude double""",
    "users": "userId string, firstName string, lastName string, gender string, level string",
    "time": "start_time timestamp, hour int, day int, week int, month int, year int, weekday int",
    "songplays": """songplay_id string, start_time timestamp, user_id string, level string,
        song_id string, artist_id string, session_id bigint, location string, user_agent string,
        year int, month int""",
    "events": """start_time timestamp, ts bigint, page string, userId string, sessionId bigint,
        itemInSession bigint, firstName string, lastName string, gender string, level string,
        song string, artist string, length double, location string, userAgent string,
        auth string, method string, status bigint, registration double, extra string,
        year int, month int""",
    "sessions": """user_id string, session_id bigint, start_time timestamp, end_time timestamp,
        duration_seconds double, event_count bigint, play_count bigint""",
    "user_levels": """user_id string, level string, previous_level string, valid_from timestamp,
        valid_to timestamp""",
}
# Table or view -> column -> Spark SQL type, in the order that queries show.
COLUMN_TYPES: dict[str, dict[str, str]] = {
    table: dict(re.findall(r"(\w+) (\w+)", definition))
    for table, definition in _COLUMN_DEFINITIONS.items()
}


class TimeRange(NamedTuple):
    """The epoch milliseconds from `first` to `last`, both inclusive."""

    first: int
    last: int

    def overlaps(self, other: TimeRange) -> bool:
        """Return whether the two ranges have an instant in common."""
        return self.first <= other.last and other.first <= self.last


class Month(NamedTuple):
    """A calendar month in UTC."""

    year: int
    month: int

    @classmethod
    def from_timestamp(cls, milliseconds: int) -> Self:
        """Return the month that contains the epoch time `milliseconds`."""
        timestamp = datetime.fromtimestamp(milliseconds // 1000, UTC)
        return cls(timestamp.year, timestamp.month)

    @property
    def time_range(self) -> TimeRange:
        """The milliseconds of the month."""
        start = datetime(self.year, self.month, 1, tzinfo=UTC)
        end = datetime(self.year + self.month // 12, self.month % 12 + 1, 1, tzinfo=UTC)
        return TimeRange(int(start.timestamp()) * 1000, int(end.timestamp()) * 1000 - 1)

    @property
    def partition(self) -> str:
        """The month's directory within a table."""
        return f"year={self.year}/month={self.month}"


def merge_time_ranges(time_ranges: Iterable[TimeRange | None]) -> TimeRange | None:
    """Return the smallest range that contains all `time_ranges`, or None if there is none."""
    bounds = [bound for time_range in time_ranges for bound in time_range or ()]
    return TimeRange(min(bounds), max(bounds)) if bounds else None


def filter_by_directory(directory: str, names: Iterable[str]) -> list[str]:
    """Return the `names` that lie under `directory`, sorted."""
    return sorted(name for name in names if name.startswith(f"{directory}/"))
