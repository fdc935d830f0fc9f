import shutil

import pytest

from etl_common.checks import CheckFailedError
from tests.sparkify.helpers import (
    build_lake,
    make_play,
    make_plays,
    make_song,
    snapshot_files,
    write_lines,
)


@pytest.fixture(scope="module")
def built_directory(spark, tmp_path_factory):
    """An input and its lake, shared by the tests whose run fails and so changes nothing."""
    directory = tmp_path_factory.mktemp("checks")
    write_lines(directory / "input/song_data/a.json", make_song())
    write_lines(directory / "input/log_data/a.json", *make_plays(20))
    build_lake(spark, directory / "input", directory / "lake")
    return directory


def rename_field(records, old_name, new_name):
    return [
        {new_name if key == old_name else key: record[key] for key in record} for record in records
    ]


def remove_field(records, name):
    return [{key: record[key] for key in record if key != name} for record in records]


PLAYS = make_plays(30, "2018-11-06")


@pytest.mark.parametrize(
    ("kind", "records", "message"),
    [
        ("log", rename_field(PLAYS, "userId", "user_id"), "lack userId.*'user_id'"),
        ("log", rename_field(PLAYS[:1], "level", "tier"), "lack level and have 'tier'"),
        ("log", PLAYS[:28] + rename_field(PLAYS[28:], "level", "tier"), "lack level and have"),
        ("log", rename_field(PLAYS[:2], "ts", "timestamp"), "lack ts and have 'timestamp'"),
        ("log", rename_field(PLAYS, "page", "Page"), "lack page and have 'Page'"),
        ("log", rename_field(PLAYS, "gender", "sex"), "lack gender"),
        ("log", remove_field(PLAYS, "level"), "nearly all records lack level"),
        ("log", PLAYS[:15] + remove_field(PLAYS[15:], "userId"), "15 of 30 records lack userId"),
        ("log", make_plays(2, page="next_song"), "page='next_song', not 'NextSong'"),
        ("log", PLAYS + make_plays(15, ts="today"), r"15 of 45 records are rejected.*\$\.ts"),
        ("song", rename_field([make_song("S2")], "artist_name", "artist"), "lack artist_name"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_changed_format_fails_before_the_commit(spark, built_directory, kind, records, message):
    source, lake = built_directory / "input", built_directory / "lake"
    files_before = snapshot_files(lake)
    write_lines(source / f"{kind}_data/new.json", *records)
    try:
        with pytest.raises(CheckFailedError, match=message):
            build_lake(spark, source, lake)
    finally:
        (source / f"{kind}_data/new.json").unlink()
    assert snapshot_files(lake) == files_before


def test_renamed_field_fails_the_first_load(spark, tmp_path, lake):
    write_lines(tmp_path / "input/song_data/a.json", make_song())
    write_lines(tmp_path / "input/log_data/a.json", *rename_field(PLAYS, "userId", "uid"))
    with pytest.raises(CheckFailedError, match="lack userId"):
        build_lake(spark, tmp_path / "input", lake)


def test_added_field_passes(spark, source, lake):
    build_lake(spark, source, lake)
    write_lines(source / "log_data/new.json", *make_plays(30, "2018-11-06", device="phone"))
    assert build_lake(spark, source, lake).warnings == []


def test_accepted_missing_field_becomes_the_baseline(spark, source, lake):
    write_lines(source / "log_data/a.json", *make_plays(20, "2018-11-04"))
    build_lake(spark, source, lake)
    write_lines(source / "log_data/b.json", *remove_field(PLAYS, "gender"))
    [warning] = build_lake(spark, source, lake, accepted_checks=["missing_field"]).warnings
    assert warning.name == "missing_field"
    write_lines(source / "log_data/c.json", *remove_field(make_plays(20, "2018-11-07"), "gender"))
    assert build_lake(spark, source, lake).counts["songplays"] == 72


@pytest.mark.parametrize("log_name", ["a.json", "other.json"])
def test_another_data_set_is_refused(spark, built_directory, tmp_path, log_name):
    shutil.copytree(built_directory / "input/song_data", tmp_path / "song_data")
    write_lines(tmp_path / "log_data" / log_name, *make_plays(20, userId="8"))
    with pytest.raises(CheckFailedError, match="is not the data set that the lake was built from"):
        build_lake(spark, tmp_path, built_directory / "lake")


def test_copied_input_is_the_same_data_set(spark, source, lake, tmp_path):
    build_lake(spark, source, lake)
    shutil.copytree(source, tmp_path / "copy", copy_function=shutil.copyfile)
    write_lines(tmp_path / "copy/log_data/new.json", make_play("2018-12-06"))
    assert build_lake(spark, tmp_path / "copy", lake).counts["songplays"] == 3
