"""The views `sessions` and `user_levels`, as pure functions of the table `events`."""

from pyspark.sql import DataFrame, Window
from pyspark.sql import functions as F

from sparkify.lake.events import PLAY_PAGE

# After this long without an event, a session id is taken to be reused for a new session.
_SESSION_TIMEOUT_MILLISECONDS = 24 * 3600 * 1000


def build_sessions_view(events: DataFrame) -> DataFrame:
    """Return one row per session of a logged-in user."""
    key = ["userId", "sessionId"]
    window = Window.partitionBy(*key).orderBy("ts")
    is_start = F.col("ts") - F.lag("ts").over(window) > _SESSION_TIMEOUT_MILLISECONDS
    marked_events = events.where(F.col("userId").isNotNull()).select(
        *key,
        "ts",
        (F.col("page") == PLAY_PAGE).cast("int").alias("is_play"),
        F.when(is_start, 1).otherwise(0).alias("is_start"),
    )
    numbered_events = marked_events.select("*", F.sum("is_start").over(window).alias("number"))
    sessions = numbered_events.groupBy(*key, "number").agg(
        F.min("ts").alias("first_ts"),
        F.max("ts").alias("last_ts"),
        F.count("*").alias("event_count"),
        F.sum("is_play").alias("play_count"),
    )
    return sessions.select(
        F.col("userId").alias("user_id"),
        F.col("sessionId").alias("session_id"),
        F.timestamp_millis("first_ts").alias("start_time"),
        F.timestamp_millis("last_ts").alias("end_time"),
        ((F.col("last_ts") - F.col("first_ts")) / 1000).alias("duration_seconds"),
        "event_count",
        "play_count",
    )


def build_user_levels_view(events: DataFrame) -> DataFrame:
    """Return one row per period in which a user has one level. The last period has no end."""
    order = ["ts", "itemInSession", "sessionId", "level"]
    window = Window.partitionBy("userId").orderBy(*order)
    levels = events.where(F.col("userId").isNotNull() & F.col("level").isNotNull()).select(
        "userId", *order, F.lag("level").over(window).alias("previous_level")
    )
    changes = levels.where(~F.col("level").eqNullSafe(F.col("previous_level")))
    return changes.select(
        F.col("userId").alias("user_id"),
        "level",
        "previous_level",
        F.timestamp_millis("ts").alias("valid_from"),
        F.timestamp_millis(F.lead("ts").over(window)).alias("valid_to"),
    )


VIEW_BUILDERS = {"sessions": build_sessions_view, "user_levels": build_user_levels_view}
