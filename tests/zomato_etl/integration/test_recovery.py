"""Stop the real wrapper anywhere: `--resume` must end with the tables of a clean run."""

import os
import signal
import subprocess
from contextlib import suppress
from pathlib import Path

import psutil
import pytest

from tests.support import skip_or_fail, wait_until
from tests.zomato_etl.support import (
    build_restaurant,
    list_names,
)

PAUSE_POINTS = {
    "in module 1": "run-module 1|os.rename|zomato_20190610",
    "before module 2": "run-module 2|sqlite3.connect|",
    "in module 2": "run-module 2|os.rename|filedate=20190610",
    "before module 3": "run-module 3|sqlite3.connect|",
    "in module 3": "embedded.submit|open|result.json",
}
VERSION_HANDLER = """[ "$1" = -version ] && echo 'openjdk version "25"' >&2 && exit"""
# Root ignores permissions unless it gives up this capability.
UNPRIVILEGED_PREFIX = ["setpriv", "--bounding-set=-dac_override"] if os.geteuid() == 0 else []


def deliver_two_files(workspace):
    workspace.deliver_files(
        "file1.json", build_restaurant(1), build_restaurant(1), build_restaurant(2, country=14)
    )
    workspace.deliver_files("file2.json", build_restaurant(3))


def start_paused(workspace, pause_point, tmp_path, module="all"):
    """Return the wrapper and its suspended process."""
    marker_path = tmp_path / "paused"
    hook_directory = Path(__file__).with_name("pause")
    wrapper = workspace.start_wrapper(
        "-m", module, PYTHONPATH=hook_directory, PAUSE_POINT=pause_point, PAUSE_MARKER=marker_path
    )
    wait_until(lambda: marker_path.is_symlink() or wrapper.poll() is not None)
    assert wrapper.returncode is None, wrapper.stdout.read()
    return wrapper, psutil.Process(int(marker_path.readlink().name))


def wait_until_exited(process):
    with suppress(psutil.NoSuchProcess):
        wait_until(lambda: process.status() == psutil.STATUS_ZOMBIE, 20)


def resume_and_check(workspace, failure_count=1):
    workspace.run_wrapper("-m", "all", "--resume")
    assert workspace.read_summary() == [
        ("20190609", "Australia", 2),
        ("20190609", "India", 1),
        ("20190610", "India", 3),
    ]
    assert len(workspace.run_query("select * from zomato")) == 4
    log = workspace.run_query("select job_id, job_step, job_status from zomato_summary_log")
    assert len({row[:2] for row in log}) == len(log)
    assert sum(row[2] == "FAILED" for row in log) == failure_count
    assert list_names(workspace.archive_directory) == ["file1.json", "file2.json"]
    assert list_names(workspace.json_directory) == list_names(workspace.csv_directory) == []


@pytest.mark.parametrize(
    "signal_number", [signal.SIGKILL, signal.SIGTERM], ids=lambda signal_number: signal_number.name
)
@pytest.mark.parametrize("pause_point", PAUSE_POINTS)
def test_resume_after_signal_matches_clean_run(
    running_workspace, tmp_path, pause_point, signal_number
):
    deliver_two_files(running_workspace)
    wrapper, step = start_paused(running_workspace, PAUSE_POINTS[pause_point], tmp_path)
    wrapper.send_signal(signal_number)
    output = wrapper.communicate(timeout=120)[0]
    wait_until_exited(step)
    if signal_number == signal.SIGTERM:
        assert wrapper.returncode == 1
        assert f"module {pause_point[-1]} failed" in output
    assert running_workspace.get_status()["state"] == "failed"
    assert "-m all --resume" in running_workspace.run_wrapper(exit_code=4)
    resume_and_check(running_workspace)


def test_kill_after_beeline_does_not_duplicate_log_rows(running_workspace, tmp_path):
    deliver_two_files(running_workspace)
    wrapper, _ = start_paused(running_workspace, "finish-run|sqlite3.connect|", tmp_path)
    wrapper.kill()
    wrapper.communicate(timeout=120)
    resume_and_check(running_workspace, failure_count=0)


def test_second_wrapper_exits_3(running_workspace, tmp_path):
    deliver_two_files(running_workspace)
    first, step = start_paused(running_workspace, PAUSE_POINTS["in module 1"], tmp_path)
    assert "another run is active" in running_workspace.run_wrapper(exit_code=3)
    assert running_workspace.get_status()["state"] == "running"
    step.kill()
    first.communicate(timeout=120)
    assert first.returncode == 1


@pytest.mark.parametrize(
    "signal_number", [signal.SIGKILL, signal.SIGTERM], ids=lambda signal_number: signal_number.name
)
def test_workers_exit_with_the_wrapper(workspace, tmp_path, signal_number):
    if os.process_cpu_count() == 1:
        pytest.skip("module 1 starts no workers on one core")
    for name in ("file1.json", "file2.json"):
        workspace.deliver_files(name, *[build_restaurant(1, photos="x" * 20_000)] * 1000)
    wrapper, worker = start_paused(workspace, "spawn_main|open|snapshots", tmp_path, "1")
    wrapper.send_signal(signal_number)
    wrapper.communicate(timeout=120)
    wait_until_exited(worker)
    assert workspace.run_wrapper("-m", "1", "--resume").count("1,000 rows") == 2


def test_hanging_module_times_out(workspace, tmp_path):
    deliver_two_files(workspace)
    pause_variables = {
        "PAUSE_POINT": PAUSE_POINTS["in module 1"],
        "PAUSE_MARKER": tmp_path / "paused",
    }
    flags = ("-m", "1", "--set", "step_timeout_seconds=8")
    output = workspace.run_wrapper(
        *flags, exit_code=1, PYTHONPATH=Path(__file__).with_name("pause"), **pause_variables
    )
    assert "run-module 1 timed out after 8 s" in output


def test_resume_after_server_crash_matches_clean_run(workspace):
    deliver_two_files(workspace)
    wrapper = workspace.start_wrapper("-m", "all")
    wait_until(workspace.get_table_directory("zomato_summary.staging").exists)
    next(
        process for process in workspace.list_server_processes() if process.info["name"] == "java"
    ).kill()
    assert "module 3 failed" in wrapper.communicate(timeout=120)[0]
    assert wrapper.returncode == 1
    assert workspace.list_server_processes() == []
    workspace.run_zomato("warehouse", "start")
    resume_and_check(workspace)
    assert not workspace.get_table_directory("zomato_summary.staging").exists()


def test_killed_wrapper_leaves_no_jvm(workspace):
    deliver_two_files(workspace)
    wrapper = workspace.start_wrapper("-m", "all")
    wait_until(
        lambda: any(process.info["name"] == "java" for process in workspace.list_server_processes())
    )
    wrapper.kill()
    wait_until(lambda: not workspace.list_server_processes(), 30)
    wrapper.communicate(timeout=120)
    workspace.run_wrapper(exit_code=4)


@pytest.mark.parametrize(
    ("java", "cause"),
    [("sleep 300", "did not start in 2 s"), ("echo Error: no memory >&2; exit 1", "no memory")],
)
def test_server_start_failure_is_reported(workspace, tmp_path, java, cause):
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin" / "java").touch(0o755)
    (tmp_path / "bin" / "java").write_text(f"#!/bin/sh\n{VERSION_HANDLER}\n{java}\n")
    workspace.settings["hive_timeout_seconds"] = 2 if "sleep" in java else 60
    deliver_two_files(workspace)
    assert cause in workspace.run_wrapper(exit_code=1, JAVA_HOME=tmp_path)
    assert workspace.list_server_processes() == []
    assert list_names(workspace.json_directory) == ["file1.json", "file2.json"]
    assert len(workspace.get_status()["waiting"]["log_rows"]) == 2


@pytest.fixture
def unshare_prefix():
    """The command prefix that runs a bash script in a private mount namespace."""
    if subprocess.run(["unshare", "-rm", "true"]).returncode:
        skip_or_fail("no mount namespaces")
    return ["unshare", "-rm", "bash", "-c"]


def test_full_workspace_is_reported_before_the_server_starts(workspace, unshare_prefix):
    script = """
        cd "$0" && kept=$(tar c . | base64) && mount -t tmpfs -o size=4m none "$0" && cd "$0"
        base64 -d <<<"$kept" | tar x && "$1" -m 1 && cat /dev/zero >filler
        exec "$@"
    """
    deliver_two_files(workspace)
    assert f"the disk of {workspace.root} is full" in workspace.run_wrapper(
        exit_code=1, prefix=[*unshare_prefix, script, workspace.root]
    )


def test_resume_after_full_disk_matches_clean_run(running_workspace, unshare_prefix):
    """Module 1's directory fills up, and then module 2's."""
    script = 'mount -t tmpfs -o size=4k none "$0" && head -c 4096 /dev/zero >"$0/.x" && exec "$@"'
    deliver_two_files(running_workspace)
    partition = running_workspace.get_table_directory("zomato_ext/zomato")
    partition.mkdir(parents=True)
    for directory in (running_workspace.csv_directory, partition):
        full = [*unshare_prefix, script, directory]
        assert "No space left" in running_workspace.run_wrapper(
            "-m", "all", "--resume", exit_code=1, prefix=full
        )
    resume_and_check(running_workspace, failure_count=2)


def test_resume_after_unwritable_directories_matches_clean_run(running_workspace):
    deliver_two_files(running_workspace)
    for directory in (
        running_workspace.log_directory,
        running_workspace.csv_directory,
        running_workspace.archive_directory,
    ):
        directory.chmod(0o555)
        output = running_workspace.run_wrapper(
            "-m", "all", "--resume", exit_code=1, prefix=UNPRIVILEGED_PREFIX
        )
        directory.chmod(0o755)
        assert "Permission denied" in output
        assert str(directory) in output
    resume_and_check(running_workspace)
