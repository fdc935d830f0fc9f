"""Output directories that are unusual, locked, foreign or empty."""

import json
import os

import pyarrow as pa
import pytest
from deltalake import write_deltalake

from etl_common.locks import hold_exclusive_lock
from tests.bing_news.support import (
    count_commits,
    list_rows,
    run_cli,
    run_pipeline,
)


def test_output_directory_can_have_any_name(tmp_path, first_file, second_file):
    directory = tmp_path / "my `news` é%20[1]#?"
    run_pipeline(directory, first_file)
    run_pipeline(directory, second_file, scorer="vader")
    assert set(tmp_path.iterdir()) == {first_file, second_file, directory}
    assert [row["scorer"] for row in list_rows(directory.rename(tmp_path / "plain"))] == [
        "vader"
    ] * 3


def test_user_files_in_the_output_directory_are_kept(output_directory, first_file, second_file):
    run_pipeline(output_directory, first_file)
    paths = [
        output_directory / name / "notes.txt" for name in (".", "scratch", "tmp", "raw", "articles")
    ]
    for path in paths:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text("mine")
        os.utime(path, (0, 0))
    run_pipeline(output_directory, second_file, options=["--mode", "overwrite"])
    assert [path.read_text() for path in paths] == ["mine"] * 5


def test_table_is_not_created_among_user_files(output_directory, first_file):
    (output_directory / "articles").mkdir(parents=True)
    path = first_file.rename(output_directory / "articles" / first_file.name)
    result = run_pipeline(output_directory, path, exit_code=1)
    assert f"{path} is in the table's directory" in result.stderr
    assert list(path.parent.iterdir()) == [path]
    path.rename(path.with_name("part-00001-of-a-killed-write.parquet"))
    assert "2 added" in run_cli("clean", "--output", output_directory).stdout


def test_locked_directory_is_rejected(output_directory, first_file):
    with hold_exclusive_lock(output_directory / ".lock"):
        assert (
            "another run is active"
            in run_pipeline(output_directory, first_file, exit_code=3).stderr
        )


def test_foreign_table_is_rejected(output_directory, first_file):
    write_deltalake(output_directory / "articles", pa.table({"id": [1]}))
    result = run_pipeline(
        output_directory, first_file, options=["--mode", "overwrite"], exit_code=1
    )
    assert "is another table" in result.stderr
    assert count_commits(output_directory) == 1


def test_newer_format_is_rejected(output_directory, first_file):
    (output_directory / "raw").mkdir(parents=True)
    (output_directory / "raw/state.json").write_text(json.dumps({"version": 3}))
    assert "has format version 3" in run_pipeline(output_directory, first_file, exit_code=1).stderr


@pytest.mark.parametrize("command", ["clean", "score", "dashboard", "export"])
def test_step_without_its_input_names_the_first_command(output_directory, command):
    assert "start with" in run_cli(command, "--output", output_directory, exit_code=1).stderr
    output_directory.mkdir()
    assert "start with" in run_cli(command, "--output", output_directory, exit_code=1).stderr
