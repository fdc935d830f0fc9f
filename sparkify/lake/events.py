"""The rules that every stored event satisfies, whether it was decoded or migrated."""

import re
import time
from decimal import Decimal

import pyarrow as pa
import pyarrow.compute as pc

PLAY_PAGE = "NextSong"
# In 1973. A time in seconds is below it, and a time in microseconds is in the future.
MIN_TIMESTAMP = 100_000_000_000

_MAX_CLOCK_SKEW_SECONDS = 24 * 3600
_DECIMAL_NUMBER = re.compile(r"[0-9]{1,30}\.[0-9]{1,30}([eE]\+?[0-9]{1,2})?")


def get_max_timestamp() -> int:
    """Return the latest `ts` that is not in the future, allowing for clock skew."""
    return int(time.time() + _MAX_CLOCK_SKEW_SECONDS) * 1000


def describe_invalid_timestamp(timestamp: int) -> str:
    """Return the reason for rejecting an event whose `ts` is `timestamp`."""
    return f"ts {timestamp} is not a time in milliseconds between 1973 and tomorrow"


def normalize_user_id(user_id: str) -> str | None:
    """Return `user_id` without spaces or a zero fraction (7.0 is 7), or None if it is blank."""
    user_id = user_id.strip()
    if _DECIMAL_NUMBER.fullmatch(user_id) and (number := Decimal(user_id)) == int(number):
        return str(int(number))
    return user_id or None


def normalize_events(events: pa.Table) -> pa.Table:
    """Normalize the column `userId` of `events`, and add `start_time`."""
    user_ids = events["userId"]
    distinct_ids = pc.unique(user_ids).drop_null()
    normalized_ids = pa.array(map(normalize_user_id, distinct_ids.to_pylist()), pa.string())
    user_ids = pc.take(normalized_ids, pc.index_in(user_ids, distinct_ids))
    start_times = pc.multiply(events["ts"], 1000).cast(pa.timestamp("us", "UTC"))
    events = events.set_column(events.schema.get_field_index("userId"), "userId", user_ids)
    return events.append_column("start_time", start_times)
