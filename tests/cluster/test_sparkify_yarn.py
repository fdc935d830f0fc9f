"""Sparkify under `spark-submit` on YARN, from HDFS to HDFS."""

import json
import os
import subprocess
import sys
from urllib.request import urlopen

import pytest

from tests.sparkify.helpers import read_rejects, read_tables, write_edge_case_input
from tests.support import ROOT, run_command

pytestmark = pytest.mark.cluster


def test_executors_decode_and_the_driver_reads_no_input_file(hadoop, cluster_spark, tmp_path):
    script = ROOT / "tests/sparkify/integration/record_driver_reads.py"
    output = build_on_yarn(hadoop, cluster_spark, script, tmp_path, "/sparkify")
    assert "the driver opens _sparkify/" in output
    assert "the driver opens log_data/" not in output
    assert "the driver opens song_data/" not in output


def test_spark_3_5_builds_the_same_lake_on_the_driver(hadoop, spark_35, tmp_path):
    output = build_on_yarn(hadoop, spark_35, ROOT / "sparkify/etl.py", tmp_path, "/sparkify_35")
    assert "Decoding on the driver" in output


def build_on_yarn(hadoop, spark, script, directory, prefix):
    """Assert that `script` builds the lake of a local run, and return the driver's output."""
    write_edge_case_input(directory / "input")
    run_command("sparkify", "run", "--input", directory / "input", "--output", directory / "local")
    hadoop.run_dfs("-put", directory / "input", f"{prefix}_raw")
    environment = {"PYSPARK_DRIVER_PYTHON": sys.executable, "TZ": "America/Los_Angeles"}

    result = subprocess.run(
        [
            *(spark.submit, "--master", "yarn", "--conf", "spark.sql.shuffle.partitions=2"),
            *("--conf", f"spark.yarn.tags={prefix}", script),
            *("--input", f"hdfs://{prefix}_raw", "--output", f"hdfs://{prefix}_lake"),
        ],
        capture_output=True,
        text=True,
        cwd=directory,
        env={**os.environ, **spark.env, **environment},
    )

    (directory / "driver.log").write_text(result.stdout + result.stderr)
    assert result.returncode == 0, result.stdout + result.stderr[-5000:]
    hadoop.run_dfs("-get", f"{prefix}_lake", directory / "fetched")
    assert read_tables(directory / "fetched") == read_tables(directory / "local")
    assert read_rejects(directory / "fetched") == read_rejects(directory / "local")
    with urlopen(f"{hadoop.web_url}/ws/v1/cluster/apps?applicationTags={prefix}") as response:
        [application] = json.load(response)["apps"]["app"]
    assert (application["name"], application["finalStatus"]) == ("sparkify", "SUCCEEDED")
    return result.stdout + result.stderr
