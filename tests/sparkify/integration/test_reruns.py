"""Incremental runs, and the history that the lake keeps."""

import os
import shutil

import pytest

from sparkify.operations.load import RunOptions, update_lake
from tests.sparkify.helpers import (
    assert_matches_clean_build,
    build_lake,
    make_play,
    make_plays,
    make_song,
    read_table,
    read_tables,
    snapshot_files,
    write_lines,
)


def test_rerun_writes_nothing_and_starts_no_engine(spark, source, lake):
    first = build_lake(spark, source, lake)
    files_before = snapshot_files(lake)
    second = update_lake(lambda: pytest.fail("started the engine"), source, lake, RunOptions())
    assert (second.counts, second.files_read) == (first.counts, 0)
    assert snapshot_files(lake) == files_before


def test_late_and_duplicate_events_rewrite_only_their_month(spark, source, lake):
    build_lake(spark, source, lake)
    december = [f"{table}/year=2018/month=12" for table in ("songplays", "time", "events")]
    directories = [lake / name for name in ("songs", "artists", *december)]
    files_before = list(map(snapshot_files, directories))
    late_play = make_play("2018-11-01 08:00", level="paid")
    write_lines(source / "log_data/late.json", late_play, make_play("2018-11-05 10:00"), b"oops")
    summary = build_lake(spark, source, lake)
    assert (summary.files_read, summary.counts["songplays"]) == (1, 3)
    assert read_table(lake, "users")[0][-1] == "free"
    assert list(map(snapshot_files, directories)) == files_before
    assert_matches_clean_build(spark, source, lake)


def test_song_that_arrives_after_its_plays_is_matched(spark, source, lake):
    write_lines(source / "log_data/early.json", make_play("2018-11-07 10:00", "Soon"))
    assert build_lake(spark, source, lake).counts["matched"] == 2
    december = snapshot_files(lake / "songplays/year=2018/month=12")
    write_lines(source / "song_data/soon.json", make_song("S2", "Soon"))
    summary = build_lake(spark, source, lake)
    assert (summary.files_read, summary.counts["matched"]) == (1, 3)
    assert snapshot_files(lake / "songplays/year=2018/month=12") == december
    assert_matches_clean_build(spark, source, lake)


def test_later_delivery_of_a_song_wins_even_after_the_first_is_touched(spark, source, lake):
    build_lake(spark, source, lake)
    write_lines(
        source / "song_data/0.json", make_song(title="Neap", artist_name="Ebb 2", year=1990)
    )
    assert build_lake(spark, source, lake).counts["matched"] == 0
    (source / "song_data/A/B/one.json").touch()
    build_lake(spark, source, lake, full_refresh=True)
    assert read_table(lake, "songs") == [("S1", "Neap", "A1", 1990, 200.0)]
    assert read_table(lake, "artists")[0][1] == "Ebb 2"


def test_corrected_files_replace_their_rows_and_rejects(spark, source, lake):
    write_lines(source / "song_data/two.json", make_song("S2", "Two", year=1990), b"[")
    write_lines(source / "log_data/a.json", make_play("2018-10-01 10:00", userId="8"), b"bad")
    write_lines(source / "log_data/m.json", make_play("2018-09-01 10:00", "Two"), b"worse")
    build_lake(spark, source, lake)
    write_lines(source / "song_data/two.json", make_song("S2", "Renamed", year=1991), b"{")
    write_lines(source / "log_data/november.json", b"new", make_play("2018-11-06", userId="9"))
    write_lines(source / "log_data/a.json", make_play("2018-11-01 10:00", userId="8"))
    counts = build_lake(spark, source, lake).counts
    assert (counts["matched"], counts["rejected"]) == (3, 3)
    assert not (lake / "songplays/year=2018/month=10").exists()
    assert_matches_clean_build(spark, source, lake)


def test_only_a_full_refresh_reads_unchanged_files(spark, source, lake):
    build_lake(spark, source, lake)
    log = source / "log_data/december.json"
    metadata = log.stat()
    write_lines(log, make_play("2018-12-05 10:00", level="paid"))
    os.utime(log, ns=(metadata.st_atime_ns, metadata.st_mtime_ns))
    write_lines(source / "log_data/more.json", make_play("2018-12-01 10:00"))
    build_lake(spark, source, lake)
    assert read_table(lake, "users")[0][-1] == "free"
    assert build_lake(spark, source, lake, full_refresh=True).files_read == 4
    assert read_table(lake, "users")[0][-1] == "paid"


def test_parts_of_older_snapshots_are_deleted(spark, source, lake):
    for _ in range(3):
        build_lake(spark, source, lake, full_refresh=True)
    assert len(list(lake.glob("_sparkify/parts/*"))) == 2 * 3  # songs and two months, twice


@pytest.mark.parametrize("full_refresh", [False, True])
def test_rows_outlive_their_input_files(spark, source, lake, full_refresh):
    write_lines(source / "log_data/bad.json", b"bad")
    build_lake(spark, source, lake)
    tables_before = read_tables(lake)
    shutil.rmtree(source / "log_data")
    shutil.rmtree(source / "song_data")
    summary = build_lake(spark, source, lake, full_refresh=full_refresh)
    assert read_tables(lake) == tables_before
    assert summary.counts["rejected"] == 1


def test_truncated_file_keeps_its_rows_until_a_full_version_arrives(spark, source, lake):
    log = source / "log_data/november.json"
    write_lines(log, *make_plays(5))
    build_lake(spark, source, lake)
    write_lines(log)
    summary = build_lake(spark, source, lake)
    assert summary.counts["songplays"] == 6
    assert "november.json has 0 rows instead of 5" in summary.warnings[0].message
    write_lines(log, *make_plays(4, userId="8"))
    build_lake(spark, source, lake)
    assert_matches_clean_build(spark, source, lake)


def test_log_rotation_with_retention_keeps_every_day_once(spark, source, lake):
    current, rotated = source / "log_data/events.json", source / "log_data/events.json.1"
    for day in range(1, 5):
        if current.exists():
            current.replace(rotated)
        write_lines(current, make_play(f"2019-01-0{day}"))
        summary = build_lake(spark, source, lake)
        assert (summary.counts["songplays"], summary.warnings) == (2 + day, [])
