"""`sparkify report`: what is played and when, on which plan, and whether users return."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from datetime import UTC, date, datetime, timedelta
from pathlib import Path
from typing import Any

from pyspark.sql import Column, DataFrame, Row, Window
from pyspark.sql import functions as F

from etl_common.errors import PipelineError
from etl_common.report import Figure, build_bar_chart, write_page
from sparkify.commands.sql import open_lake_with_tables
from sparkify.lake.layout import COLUMN_TYPES, merge_time_ranges
from sparkify.storage import Location, SessionFactory
from sparkify.tables import transforms
from sparkify.tables.reader import read_table

_TOP_ROW_COUNT = 10
_RETENTION_WEEK_COUNT = 4
_WEEKDAYS = ("Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun")
_FIRST_MONDAY = date(1969, 12, 29)  # week 0


def write_report(get_session: SessionFactory, output: Location, path: Path) -> None:
    """Write the page for the lake `output` to `path`."""
    lake = open_lake_with_tables(get_session, output, COLUMN_TYPES)
    counts = lake.manifest.count_rows()
    time_range = merge_time_ranges(part.time_range for part in lake.manifest.current.parts.values())
    if not (time_range and counts["songplays"]):
        raise PipelineError(f"{lake.storage.location} has no plays to report on")
    tables = {
        table: read_table(get_session(), lake, table) for table in COLUMN_TYPES if table != "time"
    }
    named_plays = transforms.filter_plays(tables["events"]).select("song", "artist").dropna()
    first, last = (datetime.fromtimestamp(bound // 1000, UTC).date() for bound in time_range)
    write_page(
        path,
        Path(__file__).with_name("report.html"),
        counts=counts,
        first_date=first,
        last_date=last,
        warnings=lake.manifest.last_change.warnings if lake.manifest.last_change else [],
        top_songs=_select_top_rows(named_plays.groupBy("song", "artist").count(), "song", "artist"),
        top_artists=_select_top_rows(named_plays.groupBy("artist").count(), "artist"),
        sessions=tables["sessions"]
        .agg(
            F.count("*").alias("total"),
            F.avg("duration_seconds").alias("mean_seconds"),
            F.avg("play_count").alias("mean_plays"),
        )
        .collect()[0],
        retention=_compute_retention(tables["events"]),
        **_summarize_plays(tables["songplays"], tables["users"]),
        **_summarize_level_changes(tables["user_levels"], first, last),
        **_rank_catalogue(tables["songplays"], tables["songs"], tables["artists"]),
    )


def _summarize_plays(plays: DataFrame, users: DataFrame) -> dict[str, Any]:
    """Count the plays by hour, weekday and level."""
    level = F.coalesce("level", F.lit("unknown")).alias("level")
    hour = F.hour("start_time").alias("hour")
    weekday = (transforms.get_iso_weekday(F.col("start_time")) - 1).alias("weekday")
    groups = plays.groupBy(level, hour, weekday).count().collect()
    user_counts = dict(map(tuple, users.groupBy(level).count().collect()))
    play_counts: Counter[str] = Counter(dict.fromkeys(user_counts, 0))
    for group in groups:
        play_counts[group["level"]] += group["count"]
    return {
        "hours": _build_level_chart(groups, "hour", [f"{hour:02}" for hour in range(24)]),
        "weekdays": _build_level_chart(groups, "weekday", _WEEKDAYS),
        "levels": [
            (name, user_counts.get(name, 0), count, round(100 * count / play_counts.total(), 1))
            for name, count in sorted(play_counts.items())
        ],
    }


def _summarize_level_changes(user_levels: DataFrame, first: date, last: date) -> dict[str, Any]:
    """Count the upgrades and the downgrades in each week from `first` to `last`."""
    week = _get_week_number(F.unix_millis("valid_from")).alias("week")
    groups = user_levels.groupBy("previous_level", "level", week).count().collect()
    counts = {tuple(group[:3]): group["count"] for group in groups}
    weeks = range((first - _FIRST_MONDAY).days // 7, (last - _FIRST_MONDAY).days // 7 + 1)
    series = {
        "upgrades": [counts.get(("free", "paid", week), 0) for week in weeks],
        "downgrades": [counts.get(("paid", "free", week), 0) for week in weeks],
    }
    return {
        "change_counts": {name: sum(values) for name, values in series.items()},
        "level_changes": build_bar_chart(
            list(map(_get_monday, weeks)), series, horizontal=True, unit="changes"
        ),
    }


def _compute_retention(events: DataFrame) -> list[tuple[Any, ...]]:
    """Return, for the users first seen in each week, the share that is active in later weeks."""
    week = _get_week_number(F.col("ts")).alias("week")
    activity = events.where(F.col("userId").isNotNull()).select("userId", week).distinct()
    cohort = F.min("week").over(Window.partitionBy("userId")).alias("cohort")
    groups = activity.select(cohort, "week").groupBy("cohort", "week").count().collect()
    counts: Mapping[tuple[int, int], int] = {tuple(group[:2]): group["count"] for group in groups}
    last_week = max((week for _, week in counts), default=0)
    return [
        (
            _get_monday(first_week),
            counts[first_week, first_week],
            *(
                f"{counts.get((first_week, week), 0) / counts[first_week, first_week]:.0%}"
                if week <= last_week
                else None
                for week in range(first_week + 1, first_week + 1 + _RETENTION_WEEK_COUNT)
            ),
        )
        for first_week in sorted({first_week for first_week, _ in counts})
    ]


def _rank_catalogue(plays: DataFrame, songs: DataFrame, artists: DataFrame) -> dict[str, Any]:
    """Rank the songs and the artists of the matched plays."""
    song_counts = plays.where(F.col("song_id").isNotNull()).groupBy("song_id", "artist_id").count()
    song_counts = song_counts.join(songs.select("song_id", "title"), "song_id", "left")
    artist_counts = plays.where(F.col("artist_id").isNotNull()).groupBy("artist_id").count()
    song_counts, artist_counts = (
        counts.join(artists, "artist_id", "left") for counts in (song_counts, artist_counts)
    )
    return {
        "matched_songs": _select_top_rows(song_counts, "title", "artist_name"),
        "matched_artists": _select_top_rows(artist_counts, "artist_name"),
    }


def _select_top_rows(counts: DataFrame, *name_columns: str) -> list[tuple[Any, ...]]:
    """Return the `name_columns` and the count of the top rows, with ties in order of name."""
    top_rows = counts.orderBy(F.desc("count"), *name_columns).limit(_TOP_ROW_COUNT)
    return list(map(tuple, top_rows.select(*name_columns, "count").collect()))


def _build_level_chart(groups: list[Row], axis_column: str, labels: Sequence[str]) -> Figure:
    """Chart the plays along `axis_column`, with a segment for each level."""
    series: dict[str, list[float]] = defaultdict(lambda: [0] * len(labels))
    for group in groups:
        series[group["level"]][group[axis_column]] += group["count"]
    return build_bar_chart(labels, dict(sorted(series.items())), unit="plays")


def _get_week_number(milliseconds: Column) -> Column:
    """Return the number of whole weeks from `_FIRST_MONDAY` to the epoch time `milliseconds`."""
    return F.floor((milliseconds / 86_400_000 + 3) / 7)


def _get_monday(week_number: int) -> date:
    """Return the first day of the week `week_number`."""
    return _FIRST_MONDAY + timedelta(weeks=week_number)
