"""Commands that only read the state, and the simulation of `--dry-run`."""

import sqlite3
import subprocess
import sys
from contextlib import closing

import msgspec
import pytest

from etl_common.locks import hold_exclusive_lock
from tests.zomato_etl.support import build_restaurants
from zomato_etl.app.commands.dry_run import simulate_run
from zomato_etl.app.context import SimulationContext
from zomato_etl.app.orchestration.run_lifecycle import RunRequest
from zomato_etl.app.state.runs import KILLED_MESSAGE, Operation

# With a small cache, SQLite writes to the database before the commit and leaves a hot journal.
KILLED_WRITER = """
import os, sqlite3, sys
connection = sqlite3.connect(sys.argv[1], isolation_level=None)
connection.executescript(
    "pragma cache_size = 1; begin; delete from deliveries;"
    " create table padding as select zeroblob(1000000)"
)
os._exit(0)
"""


def read_files(job):
    return {path: path.read_bytes() for path in job.root.rglob("*") if path.is_file()}


def test_read_only_context_rejects_a_write(job):
    job.run_modules()
    with pytest.raises(sqlite3.OperationalError, match="readonly"):
        job.open_context().deliveries.increment_revision()


def test_status_creates_no_database(job):
    assert job.get_status().message == "Nothing has been loaded yet."
    assert not job.database_path.exists()


@pytest.mark.parametrize(("kill_after", "failed_module"), [(0, 1), (1, 2), ("spark", 3)])
def test_status_shows_a_killed_run_as_the_next_run_records_it(job, kill_after, failed_module):
    job.deliver_files("file1.json", *build_restaurants(1))
    run = job.run_modules(kill_after=kill_after)
    files = read_files(job)
    status = job.get_status()
    assert read_files(job) == files
    assert (status.state, status.runs[0].cause) == ("failed", KILLED_MESSAGE)
    assert msgspec.structs.astuple(status.runs[0].modules[-1]) == (failed_module, "FAILED", 0)
    assert status.waiting["log_rows"][-1] == f"{run.job_id} module {failed_module}"
    job.open_context(read_only=False).history.record_killed_run()
    assert job.get_status() == status


def test_status_shows_an_active_run_and_does_not_block_its_commits(job):
    job.deliver_files("file1.json", *build_restaurants(1))
    job.run_modules(kill_after=1)
    with hold_exclusive_lock(job.lock_path):
        assert job.get_status().state == "running"
    with closing(sqlite3.connect(job.database_path, timeout=0)) as connection:
        connection.execute("begin exclusive")


def test_status_rolls_back_the_journal_of_a_killed_writer(job):
    job.deliver_files("file1.json", *build_restaurants(1))
    job.run_modules()
    subprocess.run([sys.executable, "-c", KILLED_WRITER, job.database_path], check=True)
    assert job.database_path.with_suffix(".db-journal").exists()
    assert [file.name for file in job.get_status().files] == ["file1.json"]


@pytest.mark.parametrize("operation", list(Operation))
def test_simulation_after_a_kill_and_a_removed_input_changes_no_file(job, operation):
    job.deliver_files("file1.json", *build_restaurants(1))
    job.run_modules()
    removed_path = job.deliver_files("file2.json", *build_restaurants(2))
    job.run_modules(kill_after=1)
    removed_path.unlink()
    files = read_files(job)
    request = RunRequest(resume=True, operation=operation, filedate="20190609")
    lines = list(simulate_run(SimulationContext(job.load_config()), request))
    assert lines[-1].startswith("Log: beeline would add")
    assert not [line for line in lines if "file2.json" in line]
    assert read_files(job) == files
