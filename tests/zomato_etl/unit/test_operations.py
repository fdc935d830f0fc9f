"""Retention, staleness and extra fields."""

import gzip
import os
import time

import pytest
import time_machine

from etl_common.errors import UsageError
from tests.zomato_etl.support import build_restaurant, build_restaurants, list_names

SECONDS_PER_DAY = 24 * 3600


def test_archive_is_compressed_by_the_setting(job):
    content = job.deliver_files("file1.json", *build_restaurants(1)).read_bytes()
    job.run_modules(archive_compression="gzip")
    assert list_names(job.archive_directory) == ["file1.json.gz"]
    assert gzip.decompress((job.archive_directory / "file1.json.gz").read_bytes()) == content


def test_retention_deletes_old_rejects_and_csv_files_only(job):
    job.deliver_files("file1.json", *build_restaurants(1))
    job.run_modules()
    old_paths = [
        job.reject_directory / "zomato_20180101.jsonl",
        job.csv_directory / "zomato_20180101.csv",
    ]
    kept_paths = [job.reject_directory / "notes.txt", job.archive_directory / "file1.json"]
    for path in old_paths + kept_paths:
        path.touch()
        os.utime(path, (0, time.time() - 91 * SECONDS_PER_DAY))
    kept_paths.append(job.reject_directory / "zomato_20190101.jsonl")
    kept_paths[-1].touch()
    job.run_modules()
    assert [path for path in old_paths + kept_paths if path.exists()] == kept_paths


def test_retention_deletes_old_runs_unless_their_log_rows_are_pending(job):
    job.deliver_files("file1.json", *build_restaurants(1))
    first_run = job.run_modules()
    job.run_modules()
    with time_machine.travel(time.time() + 401 * SECONDS_PER_DAY):
        last_run = job.run_modules()
    assert [run.job_id for run in job.get_status().runs] == [last_run.job_id, first_run.job_id]


def test_expired_raw_filedate_stays_in_the_summary_and_returns_for_a_reload(job):
    job.settings["raw_retention_days"] = 2
    for number in (1, 5, 6):
        job.deliver_files(f"file{number}.json", *build_restaurants(number))
        job.run_modules()
    assert job.read_raw_ids() == [("20190613", 5), ("20190614", 6)]
    assert (len(job.read_summary_ids()), job.list_differences(), job.run_modules().modules) == (
        3,
        [],
        [],
    )
    job.country_path.write_text("Country Code,Country\n1,Bharat\n")
    assert job.run_modules().filedates == ["20190609", "20190613", "20190614"]


def test_reload_does_not_reset_staleness_and_missing_days_are_named(job):
    for number in (1, 3):
        job.deliver_files(f"file{number}.json", *build_restaurants(number))
    job.run_modules()
    assert job.get_status().missing_filedates == ["20190610"]
    with time_machine.travel(time.time() + 2.5 * SECONDS_PER_DAY):
        job.deliver_files("file3.json", *build_restaurants(3))
        job.run_modules(historical=True)
        status = job.get_status()
    assert (status.state, status.missing_filedates) == (
        "stale",
        ["20190610", "20190612", "20190613"],
    )


def read_extra_values(job):
    return [row[21:] for row in sorted(job.hive.read_rows("`zomato`.`zomato`"))]


def test_extra_fields_fill_new_loads_and_rebuild_fills_the_history(job):
    job.deliver_files("file1.json", build_restaurant(1, url="a", R={"open": True}))
    job.run_modules()
    job.settings["extra_fields"] = "url:string, R.open:boolean as is_open"
    job.deliver_files("file2.json", build_restaurant(2, url="b\nc", R={"open": 0}))
    job.run_modules()
    assert read_extra_values(job) == [(), ("b c", "false")]
    job.run_modules(operation="rebuild")
    assert read_extra_values(job) == [("a", "true"), ("b c", "false")]


def test_reordered_or_removed_extra_fields_keep_their_positions(job):
    for number, extra_fields in enumerate(["a:int, b:int", "c:int, b:int"], 1):
        job.deliver_files(f"file{number}.json", build_restaurant(number, a=1, b=2, c=3))
        job.run_modules(extra_fields=extra_fields)
    assert read_extra_values(job) == [("1", "2"), ("", "2", "3")]


def test_extra_value_of_another_type_is_null_with_a_warning(job):
    job.deliver_files("file1.json", build_restaurant(1, rank="first"))
    (result,) = job.run_modules(extra_fields="rank:int").checks
    assert (result.name, read_extra_values(job)) == ("extra_field", [("",)])


def test_type_of_an_extra_column_cannot_change(job):
    job.deliver_files("file1.json", build_restaurant(1, rank=1))
    job.run_modules(extra_fields="rank:int")
    with pytest.raises(UsageError, match="cannot change to string"):
        job.run_modules(extra_fields="rank:string")
