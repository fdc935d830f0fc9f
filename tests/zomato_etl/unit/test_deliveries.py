"""The identity and the filedate of input files, across failures and corrections."""

import gzip
import shutil

import pytest

from etl_common.errors import PipelineError
from tests.zomato_etl.support import build_restaurants, list_names, set_modification_date
from zomato_etl.app.orchestration.run_lifecycle import PreviousRunError


def list_check_names(run):
    return [result.name for result in run.checks]


@pytest.mark.parametrize("kill_after", [1, 2, "spark"])
def test_file_overwritten_after_a_failed_run_keeps_both_days(job, kill_after):
    job.deliver_files("restaurants.json", *build_restaurants(1), modified="20200101")
    job.run_modules(kill_after=kill_after)
    job.deliver_files("restaurants.json", *build_restaurants(2), modified="20200102")
    job.run_modules(resume=True)
    job.assert_tables({"20200101": [1], "20200102": [2]})
    assert list_names(job.archive_directory) == ["restaurants.json", "restaurants.v2.json"]


def test_files_that_arrive_while_runs_are_refused_are_kept(job):
    job.deliver_files("restaurants.json", *build_restaurants(1), modified="20200101")
    job.run_modules(kill_after=1)
    for day in (2, 3):
        job.deliver_files("restaurants.json", *build_restaurants(day), modified=f"2020010{day}")
        with pytest.raises(PreviousRunError):
            job.run_modules()
    job.run_modules(resume=True)
    job.assert_tables({"20200101": [1], "20200102": [2], "20200103": [3]})


def test_completed_copy_of_a_truncated_file_keeps_its_filedate(job):
    path = job.json_directory / "export.json"
    path.write_text("[")
    set_modification_date(path, "20210304")
    with pytest.raises(PipelineError):
        job.run_modules()
    job.deliver_files(path.name, *build_restaurants(1))
    job.run_modules(resume=True)
    job.assert_tables({"20210304": [1]})


def test_other_content_does_not_take_the_filedate_of_a_malformed_file(job):
    path = job.json_directory / "export.json"
    path.write_text("<html>")
    set_modification_date(path, "20210304")
    with pytest.raises(PipelineError):
        job.run_modules()
    job.deliver_files(path.name, *build_restaurants(1), modified="20210305")
    job.run_modules(resume=True)
    job.assert_tables({"20210305": [1]})
    assert (job.quarantine_directory / "export.json").read_text() == "<html>"


@pytest.mark.parametrize("kill_after", [1, 2, "spark"])
def test_files_removed_after_a_failed_run_are_not_published(job, kill_after):
    job.deliver_files("file1.json", *build_restaurants(1))
    job.run_modules()
    paths = [
        job.deliver_files(name, *build_restaurants(9)) for name in ("file1.json", "file2.json")
    ]
    job.run_modules(kill_after=kill_after)
    for path in paths:
        path.unlink()
    job.run_modules(resume=True)
    job.assert_tables({"20190609": [1]})
    assert list_names(job.archive_directory) == ["file1.json"]


def test_symbolic_link_is_archived_as_its_content(job, tmp_path):
    target_path = job.deliver_files("file1.json", *build_restaurants(1)).rename(tmp_path / "target")
    (job.json_directory / "file1.json").symlink_to(target_path)
    job.run_modules()
    assert not (job.archive_directory / "file1.json").is_symlink()
    assert (job.archive_directory / "file1.json").read_bytes() == target_path.read_bytes()


@pytest.mark.parametrize(
    ("name", "copy_name"), [("file5.json", "file5 (1).json"), ("a.json", "b.json")]
)
def test_copy_of_a_loaded_file_makes_no_new_filedate(job, name, copy_name):
    job.deliver_files(name, *build_restaurants(1), modified="20190613")
    job.run_modules()
    job.deliver_files(copy_name, *build_restaurants(1), modified="20190614")
    assert list_check_names(job.run_modules()) == ["duplicate_file"]
    job.assert_tables({"20190613": [1]})
    assert (list_names(job.archive_directory), list_names(job.json_directory)) == ([name], [])


def test_equal_content_under_another_date_loads_with_a_warning(job):
    for name in ("20200101.json", "20200102.json"):
        job.deliver_files(name, *build_restaurants(1))
    assert list_check_names(job.run_modules()) == ["repeated_content"]
    job.assert_tables({"20200101": [1], "20200102": [1]})


def test_compressed_correction_replaces_the_original_with_a_warning(job):
    job.deliver_files("file1.json", *build_restaurants(1, 2))
    job.run_modules()
    path = job.deliver_files("file1.json", *build_restaurants(3))
    path.with_suffix(".json.gz").write_bytes(gzip.compress(path.read_bytes()))
    path.unlink()
    (result,) = job.run_modules().checks
    assert (
        result.message == "file1.json.gz (1 rows) replaces file1.json (2 rows) in filedate 20190609"
    )
    job.assert_tables({"20190609": [3]})


def test_two_versions_in_one_run_are_rejected(job):
    job.deliver_files("file1.json", *build_restaurants(1))
    job.deliver_files("file1 (1).json", *build_restaurants(2))
    with pytest.raises(PipelineError, match="two versions of one file"):
        job.run_modules()
    (job.json_directory / "file1.json").unlink()
    job.run_modules(resume=True)
    job.assert_tables({"20190609": [2]})


def test_copy_suffix_with_other_restaurants_does_not_replace_a_published_file(job):
    job.deliver_files("export.json", *build_restaurants(1, 2), modified="20200101")
    job.run_modules()
    path = job.deliver_files("export (1).json", *build_restaurants(3, 4), modified="20200101")
    with pytest.raises(
        PipelineError, match=r"unrelated_file: export \(1\)\.json would replace export\.json"
    ):
        job.run_modules()
    path.rename(path.with_name("part2_20200101.json"))
    job.run_modules(resume=True)
    job.assert_tables({"20200101": [1, 2, 3, 4]})


def test_copy_suffix_with_the_same_restaurants_is_a_correction(job):
    for name, ids in [("file5.json", (1, 2)), ("file5 (1).json", (1, 2, 3))]:
        job.deliver_files(name, *build_restaurants(*ids))
        job.run_modules()
    job.assert_tables({"20190613": [1, 2, 3]})


def test_changed_base_date_does_not_move_a_correction(job):
    for number in (1, 2):
        job.deliver_files(f"file{number}.json", *build_restaurants(number))
    job.run_modules()
    path = job.deliver_files("file1.json", *build_restaurants(1, 3))
    with pytest.raises(PipelineError, match=r"loaded as filedate 20190609.*file1_20190609\.json"):
        job.run_modules(base_date="20190610")
    path.rename(path.with_name("file1_20190609.json"))
    job.run_modules(resume=True)
    job.assert_tables({"20190609": [1, 3], "20190610": [2]})


def test_explicit_base_date_reuses_a_name_for_a_new_filedate(job):
    for restaurant_id, base_date in enumerate(["20200101", "20200108"]):
        job.deliver_files("file1.json", *build_restaurants(restaurant_id))
        job.run_modules(base_date=base_date)
    job.assert_tables({"20200101": [0], "20200108": [1]})


def test_file_that_is_open_for_writing_waits(job, caplog):
    with job.deliver_files("file1.json", *build_restaurants(1)).open("a"):
        job.run_modules()
        assert "still being written" in caplog.text
        assert job.read_raw_ids() == []
    job.run_modules()
    job.assert_tables({"20190609": [1]})


def test_trial_database_leaves_input_and_status_to_production(job):
    job.deliver_files("file1.json", *build_restaurants(1))
    job.run_modules(database="trial")
    assert job.read_summary_ids("trial") == [("20190609", 1)]
    assert job.run_modules(database="trial").modules == []
    status = job.get_status()
    assert (status.last_load, status.runs, status.waiting["json_files"]) == (
        None,
        [],
        ["file1.json"],
    )
    job.run_modules()
    job.assert_tables({"20190609": [1]})


def test_resume_restores_the_database(job):
    job.deliver_files("file1.json", *build_restaurants(1))
    job.run_modules(database="trial", kill_after=1)
    job.run_modules(resume=True)
    assert (job.read_summary_ids("trial"), job.read_summary_ids()) == ([("20190609", 1)], [])


def test_resume_drops_a_filter_that_matches_nothing(job):
    job.deliver_files("file1.json", *build_restaurants(1))
    path = job.deliver_files("file2.json", *build_restaurants(2))
    job.run_modules(filedate="20190610", kill_after=1)
    path.unlink()
    job.run_modules(resume=True)
    job.assert_tables({"20190609": [1]})


def test_country_filter_after_a_rename_leaves_no_old_partition(job):
    job.deliver_files("file1.json", *build_restaurants(1))
    job.run_modules()
    job.country_path.write_text("Country Code,Country\n1,Bharat\n")
    job.run_modules(country="Bharat")
    job.assert_tables({"20190609": [1]})
    assert job.hive.partitions["`zomato`.`zomato_summary`"] == {
        "p_filedate=20190609/p_country_name=Bharat"
    }


def test_restored_old_state_is_detected_and_rebuilt(job, tmp_path):
    job.deliver_files("north_20200101.json", *build_restaurants(1))
    job.run_modules()
    shutil.copy(job.database_path, tmp_path / "backup")
    job.deliver_files("north_20200102.json", *build_restaurants(2))
    job.run_modules()
    shutil.copy(tmp_path / "backup", job.database_path)
    job.deliver_files("south_20200102.json", *build_restaurants(3))
    with pytest.raises(PipelineError, match="old backup: run `zomato rebuild`"):
        job.run_modules()
    job.run_modules(operation="rebuild")
    job.run_modules()
    job.assert_tables({"20200101": [1], "20200102": [2, 3]})


def test_file_that_the_state_does_not_know_is_not_overwritten(job):
    job.deliver_files("file1.json", *build_restaurants(1))
    job.run_modules()
    path = job.get_table_directory("zomato_ext/zomato/filedate=20190610/zomato_20190610.csv")
    path.parent.mkdir()
    path.write_text("foreign")
    job.deliver_files("file2.json", *build_restaurants(2))
    with pytest.raises(PipelineError, match="does not know"):
        job.run_modules()
    assert path.read_text() == "foreign"
