import json
import shutil

import pyarrow.parquet as pq
import pytest

from etl_common.errors import PipelineError
from sparkify.lake.layout import TimeRange
from sparkify.operations.removal import (
    forget_users,
    roll_back_change,
    withdraw_files,
    withdraw_time_range,
)
from tests.sparkify.helpers import (
    apply_operation,
    assert_matches_clean_build,
    build_lake,
    encode_record,
    invoke_cli,
    make_play,
    make_plays,
    make_song,
    read_rejects,
    read_table,
    read_tables,
    snapshot_files,
    to_milliseconds,
    write_lines,
)

NOVEMBER_5 = TimeRange(to_milliseconds("2018-11-05"), to_milliseconds("2018-11-06") - 1)


def list_play_dates(lake):
    return [f"{row[1]:%m-%d}" for row in read_table(lake, "songplays")]


def read_all_text(lake):
    """Return the content of every file in the lake, with Parquet decoded."""
    return "".join(
        str(pq.ParquetFile(path).read().to_pylist())
        if path.suffix == ".parquet"
        else path.read_text()
        for path in lake.rglob("*")
        if path.is_file()
    )


def test_withdrawn_file_stays_out_until_it_is_reloaded(spark, source, lake):
    build_lake(spark, source, lake)
    removal = apply_operation(spark, lake, withdraw_files, ["log_data/nov*"])
    assert (removal.files, removal.event_change) == (["log_data/november.json"], -1)
    (source / "log_data/november.json").touch()
    build_lake(spark, source, lake, full_refresh=True)
    assert list_play_dates(lake) == ["12-05"]
    build_lake(spark, source, lake, reload_patterns=["log_data/november.json"])
    assert_matches_clean_build(spark, source, lake)


def test_withdrawal_keeps_an_event_that_another_file_also_has(spark, source, lake):
    shutil.copy(source / "log_data/november.json", source / "log_data/copy.json")
    build_lake(spark, source, lake)
    apply_operation(spark, lake, withdraw_files, ["log_data/november.json"])
    build_lake(spark, source, lake, full_refresh=True)
    assert list_play_dates(lake) == ["11-05", "12-05"]


def test_withdrawing_a_song_correction_restores_the_earlier_record(spark, source, lake):
    build_lake(spark, source, lake)
    tables_before = read_tables(lake)
    write_lines(source / "song_data/wrong.json", make_song(title="Wrong"))
    build_lake(spark, source, lake)
    apply_operation(spark, lake, withdraw_files, ["song_data/wrong.json"])
    assert read_tables(lake) == tables_before


def test_withdrawing_superseded_versions_accepts_a_shorter_file(spark, source, lake):
    write_lines(source / "log_data/november.json", *make_plays(5))
    build_lake(spark, source, lake)
    write_lines(source / "log_data/november.json", *make_plays(1))
    build_lake(spark, source, lake)
    apply_operation(spark, lake, withdraw_files, ["log_data/november.json"], True)
    assert_matches_clean_build(spark, source, lake)


def test_withdrawn_dates_stay_out_until_the_file_is_corrected(spark, source, lake):
    times = ["2018-11-04 23:59:59.999", "2018-11-05", "2018-11-05 23:59:59.999", "2018-11-06"]
    write_lines(source / "log_data/november.json", *map(make_play, times))
    build_lake(spark, source, lake)
    assert apply_operation(spark, lake, withdraw_time_range, NOVEMBER_5).event_change == -2
    build_lake(spark, source, lake, full_refresh=True)
    assert list_play_dates(lake) == ["11-04", "11-06", "12-05"]
    write_lines(source / "log_data/november.json", *map(make_play, times[1:]))
    build_lake(spark, source, lake)
    assert list_play_dates(lake) == ["11-05", "11-05", "11-06", "12-05"]


def test_rollback_restores_the_tables_and_the_next_run_does_not_undo_it(spark, source, lake):
    build_lake(spark, source, lake)
    tables_before = read_tables(lake)
    write_lines(source / "log_data/november.json", make_play("2018-10-01", userId="8"), b"bad")
    write_lines(source / "log_data/new.json", make_play("2019-01-01", level="paid"))
    write_lines(source / "song_data/A/B/one.json", make_song(title="Wrong"))
    build_lake(spark, source, lake)
    build_lake(spark, source, lake)
    apply_operation(spark, lake, roll_back_change)
    assert (read_tables(lake), read_rejects(lake)) == (tables_before, [])
    build_lake(spark, source, lake, full_refresh=True)
    assert read_tables(lake) == tables_before


def test_rollback_undoes_a_withdrawal_only_once(spark, source, lake):
    build_lake(spark, source, lake)
    apply_operation(spark, lake, withdraw_time_range, NOVEMBER_5)
    apply_operation(spark, lake, roll_back_change)
    with pytest.raises(PipelineError, match="nothing to roll back"):
        apply_operation(spark, lake, roll_back_change)
    assert_matches_clean_build(spark, source, lake)


def test_rollback_of_the_first_run_leaves_empty_tables(spark, source, lake):
    build_lake(spark, source, lake)
    assert not any(apply_operation(spark, lake, roll_back_change).counts.values())
    assert not any(build_lake(spark, source, lake).counts.values())
    assert invoke_cli("sql", "--output", lake, "--json", "select * from sessions").stdout == "[]\n"


def test_forgotten_user_is_in_no_file_even_after_a_resend_and_a_rollback(spark, source, lake):
    play = make_play(userId="4711", firstName="Secret", lastName="Person", location="Hidden")
    truncated_line = encode_record(play).partition(b', "userId"')[0]
    records = [play, {**play, "ts": "today"}, truncated_line, b"unrelated"]
    write_lines(source / "log_data/old.json", *records)
    build_lake(spark, source, lake)
    write_lines(source / "log_data/old.json", make_play("2018-11-04", userId="8"), b"unrelated")
    build_lake(spark, source, lake)  # only the previous snapshot has the user now
    write_lines(source / "log_data/resent.json", *records, {**play, "userId": 4711.0})
    assert "Secret" in read_all_text(lake)
    for change_lake in (
        lambda: apply_operation(spark, lake, forget_users, ["4711.0"]),
        lambda: apply_operation(spark, lake, roll_back_change),
        lambda: build_lake(spark, source, lake, full_refresh=True),
    ):
        change_lake()
        text = read_all_text(lake)
        assert not any(word in text for word in ("Secret", "Hidden", "'4711'", '"4711"'))
        assert "unrelated" in text


def test_forget_keeps_the_other_users(spark, source, lake):
    build_lake(spark, source, lake)
    tables_before = read_tables(lake)
    write_lines(source / "log_data/other.json", make_play("2018-11-09", userId="77"))
    build_lake(spark, source, lake)
    invoke_cli("forget", "--output", lake, "--user", "77")
    assert read_tables(lake) == tables_before


@pytest.mark.parametrize(
    ("arguments", "event_change"),
    [
        (["withdraw", "--file", "log_data/november.json"], -1),
        (["withdraw", "--from", "2018-11-05", "--to", "2018-11-05"], -1),
        (["rollback"], -3),
        (["forget", "--user", "7"], -2),
    ],
)
def test_dry_run_reports_the_change_and_writes_nothing(
    spark, source, lake, arguments, event_change
):
    write_lines(source / "log_data/other.json", make_play("2018-11-09", userId="8"))
    build_lake(spark, source, lake)
    files_before = snapshot_files(lake)
    result = invoke_cli(*arguments, "--output", lake, "--dry-run", "--json")
    assert json.loads(result.stdout)["event_change"] == event_change
    assert snapshot_files(lake) == files_before
