import tempfile
from datetime import UTC, datetime
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from etl_common.export import iterate_rows
from sparkify.commands.sql import execute_query
from sparkify.etl import process_log_data, process_song_data
from sparkify.tables import time_ranges
from tests.sparkify.helpers import (
    build_lake,
    compute_expected_songplays,
    compute_expected_time,
    make_event,
    make_play,
    make_song,
    read_table,
    read_tables,
    to_milliseconds,
    write_edge_case_input,
    write_lines,
)


@pytest.fixture(scope="module")
def edge_cases(spark, tmp_path_factory):
    directory = tmp_path_factory.mktemp("edge_cases")
    write_edge_case_input(directory / "input")
    build_lake(spark, directory / "input", directory / "lake")
    return directory


def test_each_play_matches_the_song_of_closest_duration(edge_cases):
    rows = read_table(edge_cases / "lake", "songplays")
    assert [(row[0], *row[2:6]) for row in rows] == [
        ("1541375999999-7-1-0", "7", "free", "S1", "A1"),
        ("1541376000000-7-1-1", "7", "free", "S0", "A1"),
        ("1541376000000-8--0", "8", "free", "S1", "A1"),
        ("1541466000000-9-1-0", "9", "paid", "S3", "A2"),
        ("1541469600000--1-0", None, "free", None, None),
        ("1541473200000-8-1-4", "8", "paid", "S6", "A4"),
        ("1541473200000-8-1-5", "8", "free", "S4", "A3"),
        ("1546257600000-7-1-0", "7", "paid", None, None),
    ]


def test_user_has_the_level_of_the_last_event_on_any_page(edge_cases):
    assert read_table(edge_cases / "lake", "users") == [
        ("7", "First", "Last", "F", "free"),
        ("8", "First", "Last", "F", "free"),
        ("9", "First", "Last", "F", "paid"),
    ]


@pytest.mark.parametrize("event", [make_play("2100-01-01"), make_event("2018-12-07", level=None)])
def test_future_event_or_null_level_does_not_set_the_level(spark, source, lake, event):
    write_lines(source / "log_data/more.json", make_event("2018-12-06", level="paid"), event)
    build_lake(spark, source, lake)
    assert read_table(lake, "users")[0][-1] == "paid"


def test_events_has_each_distinct_event_with_all_its_fields(edge_cases):
    rows = read_table(edge_cases / "lake", "events")
    assert len(rows) == 9
    assert rows[-1] == (
        *(1559390400000, "Logout", "7", 1, 0, "First", "Last", "F", "free", None, None, None),
        *("Here", '"Quoted/1.0"', None, None, None, None, '{"device":{"name": "phone"}}'),
        *(datetime(2019, 6, 1, 12, tzinfo=UTC), 2019, 6),
    )


def test_artist_has_the_shortest_name_and_then_the_fullest_record(edge_cases):
    assert read_table(edge_cases / "lake", "artists") == [
        ("A1", "Ebb", "", 1.5, 2.5),
        ("A2", "Flow", "", None, None),
        ("A3", "311", "4.6", None, None),
        ("A4", "Ünï", "", None, None),
    ]


def test_songs_are_unique_and_numeric_titles_are_text(edge_cases):
    assert read_table(edge_cases / "lake", "songs")[:5] == [
        ("S0", "Tide", "A1", 0, 300.0),
        ("S1", "Tide", "A1", 2001, 200.0),
        ("S2", "Tide", "A1", 2001, 300.0),
        ("S3", "Tide", "A2", 0, None),
        ("S4", "1888", "A3", 2001, 200.0),
    ]


def test_each_partition_is_one_file(edge_cases):
    lake = edge_cases / "lake"
    files = [path.relative_to(lake) for path in lake.glob("[a-z]*/**/*.parquet")]
    assert sorted(str(path.parent) for path in files) == [
        "artists",
        "events/year=2018/month=11",
        "events/year=2018/month=12",
        "events/year=2019/month=6",
        "songplays/year=2018/month=11",
        "songplays/year=2018/month=12",
        "songs/year=0",
        "songs/year=2001",
        "time/year=2018/month=11",
        "time/year=2018/month=12",
        "users",
    ]


def test_time_has_iso_weeks_around_each_kind_of_new_year(spark, source, lake):
    days = ("12-28", "12-29", "12-30", "12-31", "01-01", "01-02", "01-03", "01-04", "01-05")
    plays = [make_play(f"{year}-{day} 23:59") for year in range(2014, 2022) for day in days]
    (source / "log_data/december.json").unlink()
    write_lines(source / "log_data/november.json", *plays)
    build_lake(spark, source, lake)
    assert read_table(lake, "time") == compute_expected_time(plays)


def test_sessions_end_when_the_session_id_is_idle_for_a_day(spark, source, lake):
    events = [make_event("2018-11-05 09:59"), make_event("2018-11-05 09:58", userId="")]
    write_lines(source / "log_data/more.json", *events)
    build_lake(spark, source, lake)
    query = """select user_id, month(end_time), duration_seconds, event_count, play_count
        from sessions order by start_time"""
    rows = list(iterate_rows(execute_query(lambda: spark, lake, query)))
    assert rows == [("7", 11, 60.0, 2, 1), ("7", 12, 0.0, 1, 1)]


def test_user_levels_has_one_row_per_period(spark, source, lake):
    paid_events = [make_event(f"2018-11-{day}", level="paid") for day in (10, 20)]
    write_lines(source / "log_data/more.json", *paid_events)
    build_lake(spark, source, lake)
    query = """select level, previous_level, day(valid_from), day(valid_to)
        from user_levels order by valid_from"""
    rows = list(iterate_rows(execute_query(lambda: spark, lake, query)))
    assert rows == [("free", None, 5, 10), ("paid", "free", 10, 5), ("free", "paid", 5, None)]


def test_process_functions_build_the_same_lake_and_restore_the_session(spark, edge_cases, lake):
    spark.conf.set("spark.sql.session.timeZone", "America/Los_Angeles")
    try:
        process_song_data(spark, edge_cases / "input", lake)
        assert read_table(lake, "songs") == read_table(edge_cases / "lake", "songs")
        assert not (lake / "songplays").exists()
        assert process_log_data(spark, f"{edge_cases}/input/", f"{lake}/").files_read == 2
        assert spark.conf.get("spark.sql.session.timeZone") == "America/Los_Angeles"
    finally:
        spark.conf.set("spark.sql.session.timeZone", "UTC")
    assert read_tables(lake) == read_tables(edge_cases / "lake")


def test_process_log_data_loads_the_songs_of_a_new_lake(spark, source, lake):
    assert process_log_data(spark, source, lake).counts["matched"] == 2


def test_batch_size_does_not_change_any_row(spark, edge_cases, lake, monkeypatch):
    monkeypatch.setattr(time_ranges, "MAX_BATCH_ROW_COUNT", 3)
    build_lake(spark, edge_cases / "input", lake)
    assert len(list(lake.glob("songplays/year=2018/month=11/*"))) > 1
    assert read_tables(lake) == read_tables(edge_cases / "lake")


def test_weeks_and_weekdays_are_iso_around_every_new_year(spark, source, lake):
    starts = [to_milliseconds(f"{year}-12-26 23:30") for year in range(2014, 2022)]
    plays = [make_play(ts=start + day * 86_400_000) for start in starts for day in range(12)]
    write_lines(source / "log_data/november.json", *plays)
    (source / "log_data/december.json").unlink()
    build_lake(spark, source, lake)
    assert read_table(lake, "time") == compute_expected_time(plays)


TITLES, ARTISTS = st.sampled_from(["a", "A"]), st.sampled_from(["x", "y"])
SECONDS = st.integers(1, 7).map(float)
SONGS = st.lists(st.tuples(TITLES, ARTISTS, SECONDS), min_size=5, max_size=12)
PLAYS = st.lists(
    st.tuples(TITLES, ARTISTS, SECONDS, st.integers(-2, 2), st.integers(1, 3)),
    min_size=10,
    max_size=30,
)


@settings(max_examples=6)
@given(SONGS, PLAYS)
def test_any_order_of_arrival_gives_the_brute_force_result(spark, song_values, play_values):
    songs = [
        make_song(f"S{index}", *names, duration=duration)
        for index, (*names, duration) in enumerate(song_values)
    ]
    plays = [
        make_play(
            title=title,
            artist=artist,
            length=length,
            ts=to_milliseconds("2019-01-01") + offset,
            itemInSession=index,
            userId=str(user_id),
            level=("free", "paid")[index % 2],
        )
        for index, (title, artist, length, offset, user_id) in enumerate(play_values)
    ]
    with tempfile.TemporaryDirectory() as directory:
        source, lake = Path(directory, "input"), Path(directory, "lake")
        for step in (0, 1):
            write_lines(source / f"song_data/{step}.json", *songs[step::2])
            write_lines(source / f"log_data/{step}.json", *plays[step::2], *plays[:2])
            build_lake(spark, source, lake)
        tables = read_tables(lake)
    assert tables["songplays"] == compute_expected_songplays(songs, plays)
    assert tables["time"] == compute_expected_time(plays)
    assert len(tables["events"]) == len(plays)
    levels = {play["userId"]: play["level"] for play in sorted(plays, key=lambda play: play["ts"])}
    assert [(row[0], row[-1]) for row in tables["users"]] == sorted(levels.items())
