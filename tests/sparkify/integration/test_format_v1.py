"""A lake that release 0.1.0 wrote opens whole. See fixtures/format_v1/regenerate.py."""

import json
import shutil
import tarfile

import pytest

from etl_common.errors import PipelineError
from sparkify.tables import transforms
from tests.sparkify.helpers import (
    FIXTURES,
    assert_matches_clean_build,
    build_lake,
    invoke_cli,
    make_play,
    make_song,
    read_table,
    snapshot_files,
    write_lines,
)

FIRST_LOG = "log_data/2018/11/2018-11-01-events.json"


@pytest.fixture
def source(tmp_path):
    """The fixture's input directory. Extracting it also creates `lake`."""
    with tarfile.open(FIXTURES / "format_v1/lake.tar.gz") as archive:
        archive.extractall(tmp_path, filter="data")
    return tmp_path / "input"


def count_rows(lake, table):
    return int(
        invoke_cli("sql", "--output", lake, f"select count(*) from {table}").stdout.split()[-1]
    )


def test_query_and_status_read_it_without_a_migration(source, lake):
    files_before = snapshot_files(lake)
    assert [count_rows(lake, table) for table in ("songs", "songplays")] == [12, 88]
    status = json.loads(invoke_cli("status", "--output", lake, "--json").stdout)
    assert (status["format_version"], status["counts"]["matched"]) == (1, 69)
    assert snapshot_files(lake) == files_before


def test_run_fills_events_and_gives_the_tables_of_a_clean_build(spark, source, lake):
    write_lines(source / "log_data/new.json", make_play("2019-01-01"))
    summary = build_lake(spark, source, lake)
    assert (summary.counts["songplays"], summary.counts["events"], summary.warnings) == (89, 95, [])
    assert_matches_clean_build(spark, source, lake)


def test_deleted_logs_keep_their_plays_and_are_reported(spark, source, lake):
    plays_before = read_table(lake, "songplays")
    (source / FIRST_LOG).unlink()
    (source / "log_data/late.json").unlink()
    shutil.rmtree(source / "song_data")
    summary = build_lake(spark, source, lake)
    assert read_table(lake, "songplays")[:-1] == plays_before[:-1]
    assert "." in plays_before[-1][2]  # the user id that 0.1.0 stored as a float
    assert read_table(lake, "songplays")[-1][2] == plays_before[-1][2].removesuffix(".0")
    assert (summary.counts["events"], summary.counts["rejected"]) == (92, 1)
    assert "only the plays of 2 log file(s)" in summary.warnings[0].message


def test_report_migrates_it_and_a_later_run_fills_events(spark, source, lake, tmp_path):
    invoke_cli("report", "--output", lake, "--html", tmp_path / "report.html")
    assert count_rows(lake, "events") == 88
    build_lake(spark, source, lake)
    assert_matches_clean_build(spark, source, lake)


def test_failed_migration_leaves_it_unchanged(spark, source, lake, monkeypatch):
    files_before = snapshot_files(lake)
    monkeypatch.setattr(transforms, "build_users_table", lambda _events: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        build_lake(spark, source, lake)
    assert snapshot_files(lake) == files_before


def test_empty_parts_are_repaired_from_the_input(spark, source, lake):
    for path in lake.glob("_sparkify/parts/*"):
        path.write_bytes(b"")
    build_lake(spark, source, lake)
    assert_matches_clean_build(spark, source, lake)


def test_another_data_set_is_refused(spark, source, lake, tmp_path):
    write_lines(tmp_path / "other/song_data/a.json", make_song())
    write_lines(tmp_path / "other/log_data/a.json", make_play())
    with pytest.raises(PipelineError, match="different_input"):
        build_lake(spark, tmp_path / "other", lake)
