"""The tables, as pure DataFrame functions that give the same rows on every engine.

`records` are decoded songs, `events` are decoded events and `plays` are the NextSong events among
them. Unless a docstring says otherwise, each may contain duplicates.
"""

from pyspark.sql import Column, DataFrame, Window
from pyspark.sql import functions as F

from sparkify.lake.events import PLAY_PAGE
from sparkify.lake.layout import COLUMN_TYPES

# Two deliveries of one play agree on these columns. Session ids alone are reused.
_PLAY_KEY = ("ts", "userId", "sessionId", "itemInSession")
_EVENT_KEY = (*_PLAY_KEY, "page")
# Where deliveries of an event disagree, the greatest of these wins: any fixed order would do.
_USER_COLUMNS = ("level", "firstName", "lastName", "gender")
_DETAIL_COLUMNS = (
    *(*_USER_COLUMNS, "song", "artist", "length", "location", "userAgent"),
    *("auth", "method", "status", "registration", "extra"),
)
_ARTIST_COLUMNS = tuple(COLUMN_TYPES["artists"])
LATEST_EVENT_COLUMNS = (*_EVENT_KEY, *_USER_COLUMNS)
_UNKNOWN_DURATION = 1e300


def select_current_records(records: DataFrame) -> DataFrame:
    """Keep the last record of each song: from the latest delivery, and the last within it."""
    return _keep_first_rows(records, ["song_id"], _order_descending("delivery", "position"))


def build_songs_table(current_records: DataFrame) -> DataFrame:
    """Return one row per song. Year 0 means unknown, as in the source."""
    year = F.coalesce("year", F.lit(0)).alias("year")
    return current_records.select("song_id", "title", "artist_id", year, "duration")


def build_artists_table(current_records: DataFrame) -> DataFrame:
    """Return one row per artist: the shortest name (longer ones add guests), then the fullest."""
    order = [
        F.length(_convert_blank_to_null("artist_name")).asc_nulls_last(),
        F.col("artist_latitude").isNull(),
        _convert_blank_to_null("artist_location").isNull(),
        *(F.col(name).asc_nulls_last() for name in _ARTIST_COLUMNS[1:]),
    ]
    artists = current_records.where(F.col("artist_id") != "").select(*_ARTIST_COLUMNS)
    return _keep_first_rows(artists, ["artist_id"], order)


def filter_plays(events: DataFrame) -> DataFrame:
    """Keep the NextSong events."""
    return events.where(_is_play())


def add_month_columns(events: DataFrame) -> DataFrame:
    """Add the partition columns `year` and `month`."""
    return events.select("*", *_get_month_columns())


def find_duplicate_timestamps(events: DataFrame) -> DataFrame:
    """Return each `ts` at which a session has several rows with one `itemInSession`."""
    counts = events.groupBy("ts", "sessionId", "itemInSession").count()
    return counts.where(F.col("count") > 1).select("ts").distinct()


def deduplicate_events(events: DataFrame) -> DataFrame:
    """Return one row per event. Only the few rows that may be duplicates are sorted."""
    timestamps = find_duplicate_timestamps(events)  # on the left, the side that Sail hashes
    candidates = timestamps.join(events, "ts", "inner")
    winners = _keep_first_rows(candidates, list(_EVENT_KEY), _order_descending(*_DETAIL_COLUMNS))
    marked = timestamps.withColumn("duplicate_ts", F.col("ts")).join(events, "ts", "right")
    unique_events = marked.where(F.col("duplicate_ts").isNull()).drop("duplicate_ts")
    return unique_events.unionByName(winners).select(*_get_stored_columns("events"))


def build_latest_events_table(events: DataFrame) -> DataFrame:
    """Return, for each user and month, at least the last play and the last event with a level."""
    groups = [_is_play().alias("is_play"), F.col("level").isNull().alias("has_no_level")]
    daily = events.groupBy("userId", *groups, _get_date()).agg(F.max("ts").alias("ts"))
    monthly = daily.groupBy("userId", "is_play", "has_no_level", *_get_month_columns())
    last_times = monthly.agg(F.max("ts").alias("ts")).select("userId", "ts").distinct()
    latest_events = last_times.join(events, ["userId", "ts"], "inner")
    return latest_events.select(*LATEST_EVENT_COLUMNS, *_get_month_columns())


def build_users_table(events: DataFrame) -> DataFrame:
    """Return one row per user with a play: the name of the last play, and the last level."""
    order = _order_descending("ts", "itemInSession", "sessionId", *_USER_COLUMNS)
    last_plays = _keep_first_rows(filter_plays(events), ["userId"], order).drop("level")
    last_levels = _keep_first_rows(events.where(F.col("level").isNotNull()), ["userId"], order)
    users = last_plays.join(last_levels.select("userId", "level"), "userId", "left")
    return users.select(*COLUMN_TYPES["users"])


def build_time_table(plays: DataFrame) -> DataFrame:
    """Return one row per instant. Week and weekday follow ISO 8601: Monday is day 1."""
    year, month = _get_month_columns()
    timestamps = plays.select("ts").distinct()
    return timestamps.select(
        F.timestamp_millis("ts").alias("start_time"),
        (F.expr("ts div 3600000") % 24).cast("int").alias("hour"),
        F.dayofmonth(_get_date()).alias("day"),
        _get_iso_week().alias("week"),
        month,
        year,
        get_iso_weekday(_get_date()).alias("weekday"),
    )


def get_iso_weekday(date: Column) -> Column:
    """Number the days from Monday, 1, to Sunday, 7. Sail's own `weekday` is wrong on Sundays."""
    return (F.dayofweek(date) + 5) % 7 + 1


def build_songplays_table(distinct_plays: DataFrame, current_records: DataFrame) -> DataFrame:
    """Return one row per play, with the ids of its song if the catalogue has the song."""
    length = F.coalesce("length", F.lit(0.0))
    is_same_song = (
        (F.col("song") == F.col("title"))
        & (F.col("artist") == F.col("artist_name"))
        & (length > F.col("min_length"))
        & (length <= F.col("max_length"))
    )
    key = [F.coalesce(F.col(name).cast("string"), F.lit("")) for name in _PLAY_KEY]
    matched = distinct_plays.join(_build_length_ranges(current_records), is_same_song, "left")
    return matched.select(
        F.concat_ws("-", *key).alias("songplay_id"),
        "start_time",
        F.col("userId").alias("user_id"),
        "level",
        "song_id",
        "artist_id",
        F.col("sessionId").alias("session_id"),
        "location",
        F.col("userAgent").alias("user_agent"),
        *_get_month_columns(),
    )


def select_changed_records(old_records: DataFrame, new_records: DataFrame) -> DataFrame:
    """Return the records, old and new, of each song that gained or lost a record."""
    records = old_records.unionByName(new_records)
    counts = records.groupBy("delivery", "position", "song_id").count()
    song_ids = counts.where(F.col("count") == 1).select("song_id")
    return records.join(song_ids, "song_id", "left_semi")


def filter_plays_of_records(plays: DataFrame, records: DataFrame) -> DataFrame:
    """Keep the plays that name one of `records`."""
    names = records.select(F.col("title").alias("song"), F.col("artist_name").alias("artist"))
    return plays.join(names, ["song", "artist"], "left_semi")


def filter_played_records(records: DataFrame, plays: DataFrame) -> DataFrame:
    """Keep the records whose title some play has. Only these need ranking by duration."""
    titles = plays.select(F.col("song").alias("title")).distinct()
    return records.join(titles, "title", "left_semi")


def _build_length_ranges(records: DataFrame) -> DataFrame:
    """Give each song the range of lengths to which it is closest among the songs of its name.

    The ranges of one name cover every length once, so a join on them cannot multiply plays.
    """
    name_columns = ["title", "artist_name"]
    unbounded = F.lit(_UNKNOWN_DURATION)
    timed_records = records.withColumn("duration", F.coalesce("duration", unbounded))
    candidates = _keep_first_rows(timed_records, [*name_columns, "duration"], [F.col("song_id")])
    window = Window.partitionBy(*name_columns).orderBy("duration")
    duration = F.col("duration")
    return candidates.select(
        *name_columns,
        "song_id",
        "artist_id",
        F.coalesce((F.lag(duration).over(window) + duration) / 2, -unbounded).alias("min_length"),
        F.coalesce((duration + F.lead(duration).over(window)) / 2, unbounded).alias("max_length"),
    )


def _keep_first_rows(rows: DataFrame, key: list[str], order: list[Column]) -> DataFrame:
    """Keep the first row, by `order`, of each `key`."""
    rank = F.row_number().over(Window.partitionBy(*key).orderBy(*order))
    return rows.select("*", rank.alias("rank")).where(F.col("rank") == 1).drop("rank")


def _order_descending(*names: str) -> list[Column]:
    """Order by the columns `names`, greatest first and nulls last."""
    return [F.col(name).desc_nulls_last() for name in names]


def _convert_blank_to_null(name: str) -> Column:
    """Return the column `name` with null for the empty string."""
    return F.when(F.col(name) != "", F.col(name))


def _is_play() -> Column:
    """Return whether an event is a play."""
    return F.col("page") == PLAY_PAGE


def _get_stored_columns(table: str) -> list[str]:
    """Return the columns in the files of the monthly `table`."""
    return [name for name in COLUMN_TYPES[table] if name not in ("year", "month")]


def _get_date() -> Column:
    """Return an event's date in UTC. Arithmetic is faster than a time zone conversion."""
    return F.date_from_unix_date(F.expr("ts div 86400000").cast("int"))


def _get_iso_week() -> Column:
    """Return an event's ISO 8601 week. Sail's `weekofyear` formats a string for every row."""
    # A week belongs to the year of its Thursday, and day 0 of the epoch is a Thursday.
    thursday = F.date_from_unix_date(F.expr("(ts div 86400000 + 3) div 7 * 7").cast("int"))
    return ((F.dayofyear(thursday) + 6) / 7).cast("int")


def _get_month_columns() -> list[Column]:
    """Return the partition columns of an event."""
    return [F.year(_get_date()).alias("year"), F.month(_get_date()).alias("month")]
