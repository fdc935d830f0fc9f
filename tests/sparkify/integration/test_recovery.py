"""Failures, kills, corrupt files and foreign files."""

import itertools
import json
import os
import shutil
import signal

import pytest

from etl_common.errors import LockHeldError, PipelineError
from etl_common.export import iterate_rows
from etl_common.locks import hold_exclusive_lock
from sparkify.commands.sql import execute_query
from sparkify.lake.layout import TimeRange
from sparkify.lake.reader import open_published_lake
from sparkify.operations.removal import forget_users, roll_back_change, withdraw_time_range
from sparkify.storage.local import LocalStorage
from sparkify.tables import transforms
from tests.sparkify.helpers import (
    apply_operation,
    assert_matches_clean_build,
    build_lake,
    invoke_cli,
    make_play,
    read_table,
    read_tables,
    snapshot_files,
    to_milliseconds,
    write_lines,
)
from tests.support import run_command

KILL_SCRIPT = """
import os, signal, sys
from sparkify import cli
from sparkify.storage.local import LocalStorage

method_name, name_prefix = sys.argv[1:3]
original_method = getattr(LocalStorage, method_name)

def kill_or_call(self, *arguments):
    if any(isinstance(name, str) and name.startswith(name_prefix) for name in arguments):
        os.kill(os.getpid(), signal.SIGKILL)
    original_method(self, *arguments)

setattr(LocalStorage, method_name, kill_or_call)
cli.main(sys.argv[3:])
"""


def query_rows(spark, lake, query):
    return list(iterate_rows(execute_query(lambda: spark, lake, query)))


def flip_byte(path):
    """Corrupt `path` without changing its size or its modification time."""
    metadata, content = path.stat(), bytearray(path.read_bytes())
    content[20] ^= 1
    path.write_bytes(content)
    os.utime(path, ns=(metadata.st_atime_ns, metadata.st_mtime_ns))


def test_failed_run_leaves_the_lake_unchanged(spark, source, lake, monkeypatch):
    build_lake(spark, source, lake)
    files_before = snapshot_files(lake)
    monkeypatch.setattr(transforms, "build_users_table", lambda _events: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        build_lake(spark, source, lake, full_refresh=True)
    assert snapshot_files(lake) == files_before


@pytest.mark.parametrize(
    ("method_name", "name_prefix", "play_count"),
    [("replace_file", "_sparkify/state.json", 2), ("move_file", "time/", 3)],
)
def test_sigkill_leaves_readable_tables(spark, source, lake, method_name, name_prefix, play_count):
    build_lake(spark, source, lake)
    time_before = read_table(lake, "time")
    write_lines(source / "log_data/more.json", make_play("2018-11-09 10:00"))
    arguments = (method_name, name_prefix, "run", "--input", source, "--output", lake)
    result = run_command("python", "-c", KILL_SCRIPT, *arguments, check=False)
    assert result.returncode == -signal.SIGKILL
    assert read_table(lake, "time") == time_before
    query = "select count(*) from songplays join time using (start_time)"
    assert query_rows(spark, lake, query) == [(play_count,)]
    assert_matches_clean_build(spark, source, lake)
    assert not (lake / "_sparkify/staging").exists()


@pytest.mark.parametrize(
    ("operation", "arguments"),
    [
        (withdraw_time_range, [TimeRange(0, to_milliseconds("2018-11-06"))]),
        (roll_back_change, []),
        (forget_users, [["7"]]),
    ],
)
def test_kill_before_any_write_leaves_the_old_or_the_new_lake(
    spark, source, lake, tmp_path, monkeypatch, operation, arguments
):
    """A copy of the directory before each write is what a kill at that point would leave."""
    build_lake(spark, source, lake)
    write_lines(source / "log_data/more.json", make_play("2018-11-09", userId="8"))
    build_lake(spark, source, lake)
    old_tables, copies = read_tables(lake), []
    numbers = itertools.count()

    def copy_before(method):
        def copy_and_call(*method_arguments):
            # The engine may be writing to the staging directory, which only a commit refers to.
            is_committed = json.loads((lake / "_sparkify/state.json").read_text())["renames"]
            ignore = None if is_committed else shutil.ignore_patterns("staging")
            copies.append(shutil.copytree(lake, tmp_path / f"copy{next(numbers)}", ignore=ignore))
            return method(*method_arguments)

        return copy_and_call

    with monkeypatch.context() as patch:
        for name in ("write_bytes", "replace_file", "move_file", "delete_file", "delete_directory"):
            patch.setattr(LocalStorage, name, copy_before(getattr(LocalStorage, name)))
        apply_operation(spark, lake, operation, *arguments)
    new_tables, outcomes = read_tables(lake), []
    for copy in copies:
        open_published_lake(LocalStorage(str(copy)))
        outcomes.append([old_tables, new_tables].index(read_tables(copy)))
        invoke_cli("status", "--output", copy, "--verify")
    assert outcomes == sorted(outcomes)
    assert set(outcomes) == {0, 1}


@pytest.mark.parametrize(
    "corrupt_file",
    [os.unlink, lambda path: path.write_bytes(b""), flip_byte],
    ids=["deleted", "empty", "bit"],
)
def test_corrupt_table_file_fails_a_query_and_is_rebuilt(spark, source, lake, corrupt_file):
    build_lake(spark, source, lake)
    tables_before = read_tables(lake)
    shutil.rmtree(source / "log_data")
    for path in [
        *lake.glob("*/*/month=11/*"),
        *lake.glob("songs/*/*"),
        lake / "users/sparkify-00000.parquet",
    ]:
        corrupt_file(path)
    with pytest.raises(
        PipelineError, match=r"songplays/year=2018/month=11/.* is missing or corrupt"
    ):
        query_rows(spark, lake, "select count(*) from songplays")
    build_lake(spark, source, lake, verify=corrupt_file is flip_byte)
    assert read_tables(lake) == tables_before


def test_corrupt_parts_are_restored_from_events_and_from_the_input(spark, source, lake):
    build_lake(spark, source, lake)
    tables_before = read_tables(lake)
    shutil.rmtree(source / "log_data")
    for path in lake.glob("_sparkify/parts/*"):
        path.write_bytes(b"")
    build_lake(spark, source, lake)
    assert read_tables(lake) == tables_before
    invoke_cli("status", "--output", lake, "--verify")


def test_corrupt_part_without_a_copy_fails_the_run_until_accepted(spark, source, lake):
    build_lake(spark, source, lake)
    (source / "log_data/november.json").unlink()
    for path in [*lake.glob("_sparkify/parts/*"), *lake.glob("events/*/*/*")]:
        path.write_bytes(b"")
    with pytest.raises(
        PipelineError, match=r"lost_rows: the decoded copy of log_data/november\.json"
    ):
        build_lake(spark, source, lake)
    assert len(read_table(lake, "songplays")) == 2
    assert build_lake(spark, source, lake, accepted_checks=["lost_rows"]).counts["songplays"] == 1


def test_silently_corrupt_part_is_never_used_in_a_rebuild(spark, source, lake):
    build_lake(spark, source, lake)
    for path in lake.glob("_sparkify/parts/*"):
        flip_byte(path)
    write_lines(source / "log_data/more.json", make_play("2018-11-09"))
    with pytest.raises(PipelineError, match="is corrupt: `sparkify run --verify` repairs"):
        build_lake(spark, source, lake)
    build_lake(spark, source, lake, verify=True)
    assert_matches_clean_build(spark, source, lake)


@pytest.mark.parametrize("corrupt_file", [os.unlink, lambda path: path.write_text("{")])
def test_corrupt_manifest_is_restored_from_its_backup(spark, source, lake, corrupt_file):
    counts = build_lake(spark, source, lake).counts
    shutil.rmtree(source / "log_data")
    corrupt_file(lake / "_sparkify/state.json")
    assert build_lake(spark, source, lake, full_refresh=True).counts == counts


def test_full_refresh_does_not_discard_history_without_a_manifest(spark, source, lake):
    build_lake(spark, source, lake)
    for path in lake.glob("_sparkify/state*"):
        path.write_text("{")
    with pytest.raises(PipelineError, match="restore it from a backup"):
        build_lake(spark, source, lake, full_refresh=True)


def test_corrupt_manifest_of_an_empty_lake_needs_a_full_refresh(spark, source, lake):
    write_lines(lake / "_sparkify/state.json", b"{")
    with pytest.raises(PipelineError, match=r"corrupt.*--full-refresh"):
        build_lake(spark, source, lake)
    assert build_lake(spark, source, lake, full_refresh=True).counts["songplays"] == 2


def test_newer_format_is_refused(spark, source, lake):
    write_lines(lake / "_sparkify/state.json", {"version": 3, "parts": "anything"})
    with pytest.raises(PipelineError, match=r"format version 3.*upgrade"):
        build_lake(spark, source, lake, full_refresh=True)


def test_foreign_files_are_kept_and_not_queried(spark, source, lake):
    write_lines(lake / "notes.txt", b"mine")
    build_lake(spark, source, lake)
    foreign_names = ["notes.txt", "songs/README", "songplays/year=2018/month=12/copy.parquet"]
    for name in foreign_names:
        write_lines(lake / name, b"mine")
    invoke_cli("withdraw", "--output", lake, "--file", "log_data/december.json")
    build_lake(spark, source, lake, full_refresh=True)
    assert [(lake / name).read_text() for name in foreign_names] == ["mine\n"] * 3
    assert query_rows(spark, lake, "select month from songplays") == [(11,)]


@pytest.mark.parametrize("name", ["songs/part-0.parquet", "users", "rejects.jsonl"])
def test_output_of_another_program_is_refused(spark, source, lake, name):
    write_lines(lake / name, b"mine")
    with pytest.raises(PipelineError, match=f"contains {name}, which is not in"):
        build_lake(spark, source, lake)
    assert (lake / name).read_text() == "mine\n"


def test_concurrent_run_is_refused(spark, source, lake):
    with hold_exclusive_lock(lake / "_sparkify/lock"), pytest.raises(LockHeldError):
        build_lake(spark, source, lake)
