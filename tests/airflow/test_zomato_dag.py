"""The DAG under real Airflow, which is installed into a cached environment of its own."""

import json
import os
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest

from tests.cluster.downloads import get_cached_directory, run_checked
from tests.support import BIN, ROOT
from tests.zomato_etl.support import ZomatoWorkspace, build_restaurant

pytestmark = pytest.mark.airflow

AIRFLOW_VERSION = "3.3.2"
# Runs the real wrapper, and restores the country file after its first failure.
REPAIRING_WRAPPER = """#!/usr/bin/env bash
"${0%/*}/real_wrapper.sh" "$@" && exit
mv "$WORKSPACE/countries.csv" "$WORKSPACE/zomato_raw_files/country_code.csv"
exit 1
"""


def install_airflow():
    def populate_directory(directory):
        run_checked(BIN / "uv", "venv", "--python", sys.executable, directory)
        requirement = f"apache-airflow=={AIRFLOW_VERSION}"
        run_checked(BIN / "uv", "pip", "install", "--python", directory, requirement)

    name = f"airflow-{AIRFLOW_VERSION}-{sys.implementation.cache_tag}"
    return get_cached_directory(name, populate_directory) / "bin" / "airflow"


def test_dag_retries_failed_module_and_loads_each_row_once(tmp_path):
    workspace = ZomatoWorkspace(tmp_path / "my shop")
    workspace.deliver_files(
        "file1.json", build_restaurant(1), build_restaurant(2), build_restaurant(2)
    )
    workspace.country_path.rename(workspace.root / "countries.csv")
    workspace.wrapper_path.copy(
        workspace.wrapper_path.with_name("real_wrapper.sh"), preserve_metadata=True
    )
    workspace.wrapper_path.write_text(REPAIRING_WRAPPER)
    airflow, airflow_home = install_airflow(), tmp_path / "airflow"
    (airflow_home / "dags").mkdir(parents=True)
    shutil.copy(ROOT / "zomato_etl" / "script" / "zomato_dag.py", airflow_home / "dags")
    environment = {
        **os.environ,
        "AIRFLOW_HOME": str(airflow_home),
        "AIRFLOW__CORE__LOAD_EXAMPLES": "false",
        "AIRFLOW__CORE__DEFAULT_TASK_RETRY_DELAY": "1",
        "AIRFLOW_VAR_ZOMATO_WORKSPACE": str(workspace.root),
    }

    for arguments in (["db", "migrate"], ["dags", "test", "zomato_etl"]):
        subprocess.run([airflow, *arguments], env=environment, cwd=tmp_path, check=True)

    with closing(sqlite3.connect(airflow_home / "airflow.db")) as database:
        tasks = database.execute("select task_id, state, try_number from task_instance").fetchall()
        (xcom_value,) = database.execute(
            "select value from xcom where task_id = 'load_summary' and key = 'return_value'"
        ).fetchone()
    assert sorted(tasks) == [
        ("convert_json", "success", 1),
        ("load_hive", "success", 2),
        ("load_summary", "success", 1),
    ]
    result = json.loads(xcom_value)
    assert (result["status"], result["filedates"]) == ("success", ["20190609"])
    assert (result["counts"]["rows_in"], result["counts"]["rows_out"]) == (3, 2)
    assert [path.name for path in workspace.archive_directory.glob("*.json")] == ["file1.json"]
