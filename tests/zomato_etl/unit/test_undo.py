"""Rollback, withdrawal, rebuild and verification."""

import shutil

import pytest

from etl_common.errors import PipelineError, UsageError
from tests.zomato_etl.support import build_restaurants, list_names

AFTER_FIRST_RUN = {"20190609": [1, 2]}
AFTER_SECOND_RUN = {"20190609": [3], "20190610": [4]}


@pytest.fixture
def corrected_job(job):
    job.deliver_files("file1.json", *build_restaurants(1, 2))
    job.run_modules()
    job.deliver_files("file1.json", *build_restaurants(3))
    job.deliver_files("file2.json", *build_restaurants(4))
    job.run_modules()
    return job


def test_repeated_rollback_goes_further_back(corrected_job):
    for expected in (AFTER_FIRST_RUN, {}):
        corrected_job.run_modules(operation="rollback")
        corrected_job.assert_tables(expected)
    assert list_names(corrected_job.get_table_directory("zomato_ext/zomato")) == []
    with pytest.raises(UsageError, match="no run to roll back"):
        corrected_job.run_modules(operation="rollback")


def test_rollback_ignores_new_input(corrected_job):
    corrected_job.deliver_files("file3.json", *build_restaurants(5))
    corrected_job.run_modules(operation="rollback")
    corrected_job.assert_tables(AFTER_FIRST_RUN)
    assert list_names(corrected_job.json_directory) == ["file3.json"]


def test_rollback_without_the_archived_file_changes_nothing(corrected_job):
    (corrected_job.archive_directory / "file1.json").write_text("[]")
    with pytest.raises(PipelineError, match=r"file1\.json is missing or differs"):
        corrected_job.run_modules(operation="rollback")
    corrected_job.assert_tables(AFTER_SECOND_RUN)


def test_rollback_during_an_unfinished_load_is_rejected(corrected_job):
    corrected_job.deliver_files("file3.json", *build_restaurants(5))
    corrected_job.run_modules(kill_after=2)
    with pytest.raises(UsageError, match=r"load of file3\.json is unfinished"):
        corrected_job.run_modules(operation="rollback")


@pytest.mark.parametrize("selection", [{"filedate": "2019-06-09"}, {"file_name": "file1.json"}])
def test_withdrawn_rows_stay_out_after_historical_load_and_rebuild(corrected_job, selection):
    corrected_job.withdraw_input(**selection)
    corrected_job.run_modules(historical=True)
    corrected_job.assert_tables({"20190610": [4]})
    corrected_job.run_modules(operation="rebuild")
    corrected_job.assert_tables({"20190610": [4]})


def test_withdrawal_of_a_name_with_several_filedates_needs_one(job):
    for day in (1, 2):
        job.deliver_files("daily.json", *build_restaurants(day), modified=f"2020010{day}")
        job.run_modules()
    with pytest.raises(UsageError, match="20200101, 20200102: add --filedate"):
        job.withdraw_input(file_name="daily.json")
    job.withdraw_input("20200102", "daily.json")
    job.assert_tables({"20200101": [1]})


@pytest.mark.parametrize("content", [None, b"not a database" * 100], ids=["deleted", "corrupt"])
def test_rebuild_recovers_a_lost_state_database(corrected_job, content):
    corrected_job.database_path.unlink()
    if content:
        corrected_job.database_path.write_bytes(content)
    corrected_job.run_modules(operation="rebuild")
    corrected_job.assert_tables(AFTER_SECOND_RUN)
    corrected_job.run_modules(operation="rollback")
    corrected_job.assert_tables(AFTER_FIRST_RUN)


@pytest.mark.parametrize(
    "directory", ["zomato_ext/zomato/filedate=20190609", "zomato_summary/p_filedate=20190609"]
)
def test_deleted_directory_fails_status_and_the_next_run_restores_it(corrected_job, directory):
    shutil.rmtree(corrected_job.get_table_directory(directory))
    assert "20190609" in corrected_job.list_differences()[0]
    assert corrected_job.get_status().state == "failed"
    corrected_job.run_modules()
    corrected_job.assert_tables(AFTER_SECOND_RUN)


@pytest.mark.parametrize("table", ["zomato", "zomato_summary"])
def test_verify_finds_a_dropped_partition_and_historical_load_restores_it(corrected_job, table):
    corrected_job.hive.partitions[f"`zomato`.`{table}`"].pop()
    (difference,) = corrected_job.list_differences()
    assert difference.endswith("has no Hive partition")
    corrected_job.run_modules(historical=True)
    corrected_job.assert_tables(AFTER_SECOND_RUN)


def test_verify_finds_a_modified_raw_file_and_a_missing_archive_file(corrected_job):
    (corrected_job.archive_directory / "file2.json").unlink()
    path = corrected_job.get_table_directory(
        "zomato_ext/zomato/filedate=20190609/zomato_20190609.csv"
    )
    path.write_text(path.read_text().replace("Kochi", "Delhi"))
    archive_difference, raw_difference = corrected_job.list_differences()
    assert "file2.json is missing" in archive_difference
    assert raw_difference.endswith("zomato_20190609.csv has been modified")
