"""The checks that run before a table changes."""

import json

import pytest

from etl_common.errors import PipelineError, UsageError
from tests.zomato_etl.support import API_ERROR, build_restaurants, list_names


def rename_key(restaurants, old_key, new_key):
    return [
        {new_key if key == old_key else key: value for key, value in record.items()}
        for record in restaurants
    ]


@pytest.fixture
def loaded_job(job):
    job.deliver_files("file1.json", *build_restaurants(1, 2, 3))
    job.run_modules()
    return job


@pytest.mark.parametrize(
    ("name", "restaurants", "message"),
    [
        (
            "file2.json",
            rename_key(build_restaurants(4, 5, 6), "user_rating", "rating"),
            "missing_field.*aggregate_rating.*'rating'",
        ),
        (
            "file1.json",
            rename_key(build_restaurants(1, 2, 3), "cuisines", "cuisine"),
            "missing_field.*cuisines.*'cuisine'",
        ),
        ("file1.json", build_restaurants(1), "shrunk_filedate.*from 3 to 1 rows"),
    ],
    ids=["rating", "cuisines", "shrunk"],
)
def test_failed_check_changes_no_table_and_clears_when_the_file_is_removed(
    loaded_job, name, restaurants, message
):
    path = loaded_job.deliver_files(name, *restaurants)
    with pytest.raises(PipelineError, match=message):
        loaded_job.run_modules()
    loaded_job.assert_tables({"20190609": [1, 2, 3]})
    assert [result.level for result in loaded_job.get_status().runs[0].checks] == ["fail"]
    path.unlink()
    loaded_job.run_modules(resume=True)
    assert loaded_job.get_status().state == "ok"


def test_first_file_without_output_fails(job):
    job.deliver_files("file1.json", *rename_key(build_restaurants(1), "cuisines", "cuisine"))
    with pytest.raises(PipelineError, match=r"no_output.*lack cuisines.*'cuisine'"):
        job.run_modules()


def test_accepted_check_is_a_warning_for_one_run(loaded_job):
    loaded_job.deliver_files("file2.json", *build_restaurants(4, 5, 6, currency=None))
    (result,) = loaded_job.run_modules(accept_check="missing_field").checks
    assert (result.name, result.level) == ("missing_field", "warn")
    loaded_job.deliver_files("file3.json", *build_restaurants(7, 8, 9, currency=None))
    assert loaded_job.run_modules().checks == []
    loaded_job.deliver_files("file4.json", *build_restaurants(7, 8, 9, name=None))
    with pytest.raises(PipelineError, match="lack name"):
        loaded_job.run_modules()


def test_country_file_without_a_used_country_fails(loaded_job):
    loaded_job.country_path.write_text("Country Code,Country\n14,Australia\n")
    with pytest.raises(PipelineError, match=r"removed_country.*India \(1\)"):
        loaded_job.run_modules()
    assert loaded_job.hive.partitions["`zomato`.`zomato_summary`"] == {
        "p_filedate=20190609/p_country_name=India"
    }


@pytest.mark.parametrize(
    ("restaurants", "expected"),
    [
        (build_restaurants(*range(20)), "unusual_size: file4.json has 20 rows"),
        (
            build_restaurants(4, 5, delivery_fee=1),
            "new_keys: file4.json has new keys that are not loaded: 'delivery_fee'",
        ),
        (
            build_restaurants(*range(10), votes=None) + build_restaurants(11, 12),
            "null_share: file4.json: user_rating.votes is null in 83%",
        ),
    ],
    ids=["size", "keys", "nulls"],
)
def test_warning_loads_the_file_and_shows_in_status(loaded_job, restaurants, expected):
    for number in (2, 3):
        loaded_job.deliver_files(f"file{number}.json", *build_restaurants(1, 2, 10 + number))
    loaded_job.deliver_files("file4.json", *restaurants)
    loaded_job.run_modules()
    loaded_job.run_modules()
    status = loaded_job.get_status()
    (warning,) = status.warnings
    assert (status.state, status.healthy, status.files[-1].row_count) == (
        "warning",
        True,
        len(restaurants),
    )
    assert expected in str(warning)


def test_file_of_api_errors_warns_with_the_message(loaded_job):
    (loaded_job.json_directory / "file1.json").write_text(json.dumps([API_ERROR]))
    (result,) = loaded_job.run_modules().checks
    assert "holds only API errors ('API limit exceeded')" in result.message
    loaded_job.assert_tables({"20190609": [1, 2, 3]})


def test_ignored_entries_warn(loaded_job):
    (loaded_job.json_directory / "a.zip").touch()
    (loaded_job.json_directory / "june").mkdir()
    assert loaded_job.get_status().state == "warning"
    assert [result.name for result in loaded_job.run_modules().checks] == ["ignored_input"] * 2


def test_check_levels_change_the_defaults(loaded_job):
    loaded_job.deliver_files("file1.json", *build_restaurants(1))
    with pytest.raises(PipelineError, match="check replaced_file"):
        loaded_job.run_modules(check_levels="shrunk_filedate:warn, replaced_file:fail")
    assert (
        loaded_job.run_modules(
            resume=True, check_levels="shrunk_filedate:off,replaced_file:off"
        ).checks
        == []
    )


def test_unknown_check_name_is_a_usage_error(job):
    with pytest.raises(UsageError, match="unknown check nope; accepted: missing_field"):
        job.run_modules(accept_check="nope")


def test_quarantine_loads_the_other_files_and_warns(loaded_job):
    (loaded_job.json_directory / "file2.json").write_text("[{")
    loaded_job.deliver_files("2019-06-31.json", *build_restaurants(7))
    loaded_job.deliver_files("file1.json", *build_restaurants(1))
    loaded_job.deliver_files("file3.json", *build_restaurants(4))
    run = loaded_job.run_modules(on_bad_file="quarantine")
    assert [result.name for result in run.checks].count("quarantined_file") == 3
    loaded_job.assert_tables({"20190609": [1, 2, 3], "20190611": [4]})
    assert list_names(loaded_job.json_directory) == []
    assert list_names(loaded_job.quarantine_directory)[::2] == [
        "2019-06-31.json",
        "file1.json",
        "file2.json",
    ]
    assert "truncated" in (loaded_job.quarantine_directory / "file2.json.reason.txt").read_text()
