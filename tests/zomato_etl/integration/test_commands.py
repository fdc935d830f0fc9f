"""The `zomato` command and the wrapper, in subprocesses."""

import json
import os
import re
import subprocess

import pytest

from benchmarks.harness import measure_command
from tests.support import run_command
from tests.zomato_etl.support import (
    API_ERROR,
    ZomatoWorkspace,
    build_page,
    build_restaurant,
    list_names,
)

FAKE_CRONTAB = """#!/bin/sh
if [ "$1" = - ]; then cat >"$0.lines"; exit; fi
cat "$0.lines" 2>/dev/null || { echo "no crontab for you" >&2; exit 1; }
"""


def test_init_never_overwrites(workspace):
    workspace.properties_path.write_text("database=mine\n")
    workspace.country_path.unlink()
    assert "Created 1 files" in run_command("zomato", "init", workspace.root).stdout
    assert workspace.properties_path.read_text() == "database=mine\n"
    assert list_names(workspace.etl_directory) == [
        "archive",
        "hive",
        "logs",
        "script",
        "source",
        "spark",
    ]
    assert (
        "Nothing has been"
        in run_command("zomato", "status", cwd=workspace.json_directory, check=False).stdout
    )
    assert run_command("zomato", "status", cwd=workspace.root.parent, check=False).returncode == 2


@pytest.fixture
def crontab_path(tmp_path, monkeypatch):
    """The file in which a fake `crontab` on the PATH stores its lines."""
    (tmp_path / "crontab").touch(0o755)
    (tmp_path / "crontab").write_text(FAKE_CRONTAB)
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    return tmp_path / "crontab.lines"


def test_cron_install_and_remove_keep_other_lines(workspace, crontab_path):
    assert workspace.run_zomato("cron", "show", check=False).returncode == 1
    other_lines = b"# caf\xe9\nMAILTO=me\n\n5  4 * * *   backup # keep\n"
    crontab_path.write_bytes(other_lines)
    for _ in range(2):
        workspace.run_zomato("cron", "install")
    assert (
        crontab_path.read_bytes()
        == other_lines + workspace.run_zomato("cron", "show").stdout.encode()
    )
    workspace.run_zomato("cron", "remove")
    assert crontab_path.read_bytes() == other_lines


def test_cron_install_uses_the_setting_java_home(workspace, crontab_path, tmp_path):
    (tmp_path / "jdk/bin").mkdir(parents=True)
    (tmp_path / "jdk/bin/java").touch(0o755)
    workspace.properties_path.write_text(f"java_home={tmp_path}/jdk\n")
    assert f"JAVA_HOME={tmp_path}/jdk " in workspace.run_zomato("cron", "install").stdout


def test_wrapper_succeeds_in_cron_environment_and_after_a_move(workspace, crontab_path, tmp_path):
    line = workspace.run_zomato("cron", "install").stdout
    workspace.country_path.write_text("Country Code,Country\n1,Côte d'Ivoire\n")
    workspace.deliver_files("file1.json", build_restaurant(1))
    assert line.startswith("0 1 * * * ")
    process = subprocess.run(
        ["/bin/sh", "-c", line[10:]], env={"PATH": "/usr/bin:/bin"}, cwd="/", capture_output=True
    )
    assert (process.returncode, process.stdout + process.stderr) == (0, b"")
    assert workspace.list_server_processes() == []

    moved_workspace = ZomatoWorkspace(workspace.root.rename(tmp_path / "moved"))
    moved_workspace.run_wrapper()
    process = moved_workspace.run_zomato(
        "sql", "--csv", "select restaurant_id, p_country_name from zomato_summary"
    )
    assert process.stdout == "restaurant_id,p_country_name\n1,Côte d'Ivoire\n"
    assert moved_workspace.list_server_processes() == []


def test_dry_run_writes_nothing(workspace):
    workspace.deliver_files("file2.json", build_restaurant(1))

    def list_modification_times():
        return {path: path.stat().st_mtime_ns for path in workspace.root.rglob("*")}

    before = list_modification_times()
    output = workspace.run_wrapper("-m", "all", "--dry-run")
    assert list_modification_times() == before
    assert "file2.json: filedate 20190610 -> source/csv/zomato_20190610.csv" in output
    assert "p_filedate=20190610/p_country_name=*" in output
    assert "load_summary.py" in output


def test_doctor_names_the_failed_checks(running_workspace):
    assert "FAILED" not in running_workspace.run_zomato("doctor").stdout
    running_workspace.country_path.write_text("nothing")
    result = running_workspace.run_zomato(
        "doctor", check=False, JAVA_HOME="/nowhere", ZOMATO_NOTIFY_URLS="x://s3cret"
    )
    failed = re.findall(r"^(.*?) +FAILED", result.stdout, re.MULTILINE)
    assert (result.returncode, failed) == (1, ["java", "input rules", "notifications"])
    assert "s3cret" not in result.stdout + result.stderr


def test_status_exits_1_when_data_is_stale(job):
    job.deliver_files("file1.json", build_restaurant(1))
    assert job.get_status().waiting["json_files"] == ["file1.json"]
    job.run_modules()
    assert job.run_zomato("status", JAVA_HOME="/nowhere").stdout.startswith("OK: ")
    process = job.run_zomato("status", check=False, ZOMATO_STALE_AFTER_HOURS="0.000001")
    assert (process.returncode, process.stdout[:5]) == (1, "STALE")


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        (["rollback"], "Would roll back the load of file1.json"),
        (["withdraw", "--file", "file1.json"], "Would withdraw file1.json from filedate 20190609"),
        (["rebuild"], "Would rebuild from 1 archived files"),
    ],
)
def test_dry_run_of_an_undo_writes_nothing(job, arguments, expected):
    job.deliver_files("file1.json", build_restaurant(1))
    job.run_modules()
    modification_times = {path: path.stat().st_mtime_ns for path in job.root.rglob("*")}
    output = job.run_zomato(*arguments, "--dry-run").stdout
    assert {path: path.stat().st_mtime_ns for path in job.root.rglob("*")} == modification_times
    assert expected in output
    assert "p_filedate=20190609" in output


def test_memory_does_not_grow_with_the_file(workspace):
    block = (
        json.dumps(build_page(*[build_restaurant(7, photos="x" * 4000)] * 250)).encode() + b",\n"
    )
    with (workspace.json_directory / "file1.json").open("wb") as file:
        file.writelines([b"[", *[block] * 400, json.dumps(API_ERROR).encode(), b"]"])
    two_cores = ",".join(map(str, sorted(os.sched_getaffinity(0))[:2]))
    command = ["taskset", "-c", two_cores, workspace.wrapper_path, "-m", "1"]
    measurement = measure_command(command, env=workspace.build_environment())
    lines = (workspace.csv_directory / "zomato_20190609.csv").read_text().splitlines()
    for path in [*workspace.json_directory.iterdir(), *workspace.snapshot_directory.glob("*/*")]:
        path.unlink()
    assert measurement.peak_mb < 250  # the file has 440 MB, and there are three processes
    assert (len(lines), len(set(lines))) == (100_001, 2)


def test_malformed_large_file_is_reported_with_its_position(workspace):
    path = workspace.deliver_files("file1.json", *[build_restaurant(1, photos="x" * 20_000)] * 2000)
    content = path.read_bytes()
    index = content.index(b'"name"', 20_000_000)
    path.write_bytes(content[:index] + b"?" + content[index:])
    assert f"byte {index:,}: " in workspace.run_wrapper("-m", "1", exit_code=1)
