"""Workspaces of state format 1; fixtures/format_v1/generate.sh describes them."""

import sqlite3
from collections import Counter
from contextlib import closing

import pytest

from etl_common.errors import PipelineError, UsageError
from tests.zomato_etl.fakes import FakeWorkspace
from tests.zomato_etl.support import extract_format_v1, list_names
from zomato_etl.app.commands.generate import write_sample
from zomato_etl.app.modules.verification import compare_files
from zomato_etl.app.orchestration.run_lifecycle import PreviousRunError
from zomato_etl.app.state import migration

SAMPLES = {"file1.json": (30, 1), "file2.json": (24, 3), "file3.json": (10, 4)}


def load_clean_workspace(root):
    job = FakeWorkspace(root)
    for name, (row_count, seed) in SAMPLES.items():
        write_sample(job.json_directory / name, row_count, seed)
    job.run_modules()
    return job


def test_status_reads_format_1_without_writing(job):
    extract_format_v1("loaded", job)
    content = job.database_path.read_bytes()
    status = job.get_status()
    assert [(file.name, file.row_count) for file in status.files] == [
        ("file1.json", 30),
        ("file2.json", 24),
    ]
    assert list(compare_files(job.open_context(), read_content=True)) == []
    assert [run.counts["rows_in"] for run in status.runs] == [24, 50]
    assert status.waiting["filedates"] == status.waiting["log_rows"] == []
    assert job.database_path.read_bytes() == content


def test_unchanged_format_1_workspace_needs_no_load_and_gets_a_manifest(job):
    extract_format_v1("loaded", job)
    assert job.run_modules().modules == []
    assert (job.archive_directory / "zomato.zomato.manifest").exists()


@pytest.mark.parametrize("name", ["loaded", "failed"])
def test_format_1_with_new_input_gives_the_tables_of_a_clean_run(job, tmp_path, name):
    extract_format_v1(name, job)
    if name == "failed":
        with pytest.raises(PreviousRunError, match=r"file4\.json"):
            job.run_modules()
        (job.json_directory / "file4.json").unlink()
    else:
        write_sample(job.json_directory / "file3.json", *SAMPLES["file3.json"])
    job.run_modules(resume=True)
    clean_job = load_clean_workspace(tmp_path / "clean")
    assert Counter(day for day, _ in job.read_raw_ids()) == {
        "20190609": 30,
        "20190610": 24,
        "20190611": 10,
    }
    assert (job.read_raw_ids(), job.read_summary_ids()) == (
        clean_job.read_raw_ids(),
        clean_job.read_summary_ids(),
    )
    assert list_names(job.json_directory) == []


def test_rebuild_of_format_1_uses_the_corrected_version(job):
    extract_format_v1("loaded", job)
    job.run_modules(operation="rebuild")
    assert Counter(day for day, _ in job.read_raw_ids()) == {"20190609": 30, "20190610": 24}
    with pytest.raises(UsageError, match="use `zomato withdraw`"):
        job.run_modules(operation="rollback")


def test_interrupted_migration_leaves_format_1(job, monkeypatch):
    extract_format_v1("loaded", job)
    monkeypatch.setattr(migration, "_migrate_marks", lambda database: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        migration.open_database(job)
    with closing(sqlite3.connect(job.database_path)) as connection:
        assert connection.execute("pragma user_version").fetchone() == (1,)
        assert connection.execute("select count(facts) from runs").fetchone() == (2,)


def test_newer_format_is_rejected(job):
    job.run_modules()
    with closing(sqlite3.connect(job.database_path)) as connection:
        connection.execute("pragma user_version = 3")
    with pytest.raises(PipelineError, match="has format version 3"):
        job.run_modules()
