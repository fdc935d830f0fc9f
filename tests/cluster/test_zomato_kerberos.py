"""The wrapper on HDFS and HiveServer2 with Kerberos, from a keytab, in cron's environment."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from etl_common.spark.java import find_java
from tests.cluster.kerberos import USER_PRINCIPAL
from tests.cluster.spark import Spark
from tests.support import BIN
from tests.zomato_etl.support import ZomatoWorkspace, build_restaurant

pytestmark = pytest.mark.cluster


def create_workspace(directory, hive, **settings):
    hadoop, workspace = hive.hadoop, ZomatoWorkspace(directory / "shop")
    spark = Spark(Path(sys.prefix), directory, hadoop)
    settings = {
        "hdfs_root": f"{hadoop.url}/user/etl/zomato_etl",
        "hive_url": hive.url,
        "hdfs": hadoop.hdfs,
        "beeline": hive.beeline,
        "spark_submit": spark.submit,
        "java_home": find_java().parents[1],
        "hadoop_conf_dir": hadoop.conf_dir,
        "spark_conf_dir": spark.conf_dir,
        "spark.master": "local[2]",
        **settings,
    }
    lines = [f"{key}={value}\n" for key, value in settings.items()]
    workspace.properties_path.write_text("".join(lines))
    workspace.deliver_files(
        "file1.json", build_restaurant(1, name="NULL"), build_restaurant(2, name='@São, "P"')
    )
    return workspace


def run_as_cron(hive, home, *command):
    """Run with cron's variables, plus those that replace /etc/krb5.conf. There is no ticket."""
    environment = {
        "HOME": home,
        "LOGNAME": "etl",
        "PATH": os.defpath,
        "SHELL": "/bin/sh",
        "KRB5CCNAME": f"FILE:{home}/no_tickets",
        **hive.hadoop.kdc.client_environment,
    }
    return subprocess.run(
        command, env=environment, cwd=home, stdin=subprocess.DEVNULL, capture_output=True, text=True
    )


def test_job_loads_and_exports_with_keytab(secure_hive, tmp_path):
    """This Hive also has hive.strict.managed.tables, and runs as a user other than the job's."""
    keytab = secure_hive.hadoop.kdc.user_keytab
    workspace = create_workspace(
        tmp_path, secure_hive, kerberos_principal=USER_PRINCIPAL, kerberos_keytab=keytab
    )

    process = run_as_cron(secure_hive, tmp_path, workspace.wrapper_path, "-m", "all")

    assert process.returncode == 0, process.stdout + process.stderr
    assert "log table was not updated" not in process.stdout + process.stderr
    owners = secure_hive.hadoop.run_dfs("-stat", "%u", "/user/etl/zomato_etl/zomato_summary/*/*")
    assert owners.split() == ["etl"]
    assert (workspace.state_directory / "kerberos_tickets").stat().st_mode & 0o777 == 0o600

    query = "select restaurant_name, p_country_name as country from zomato_summary"
    process = run_as_cron(secure_hive, workspace.root, BIN / "zomato", "export", query, "a.json")
    assert process.returncode == 0, process.stderr
    lines = (workspace.root / "a.json").read_bytes().splitlines()
    assert list(map(json.loads, sorted(lines))) == [
        {"restaurant_name": '@São, "P"', "country": "India"},
        {"restaurant_name": "NULL", "country": "India"},
    ]


def test_hive_rejects_client_without_ticket(secure_hive, tmp_path):
    workspace = create_workspace(tmp_path, secure_hive)

    process = run_as_cron(secure_hive, workspace.root, BIN / "zomato", "sql", "select 1")

    assert process.returncode == 1
    assert "GSS initiate failed" in process.stderr


def test_wrong_keytab_is_reported_and_input_is_kept(secure_hive, tmp_path):
    keytab = secure_hive.hadoop.kdc.service_keytab
    workspace = create_workspace(
        tmp_path, secure_hive, kerberos_principal=USER_PRINCIPAL, kerberos_keytab=keytab
    )

    process = run_as_cron(secure_hive, tmp_path, workspace.wrapper_path, "-m", "all")

    assert process.returncode == 1
    assert f"no ticket for kerberos_principal={USER_PRINCIPAL}" in process.stdout + process.stderr
    assert (workspace.json_directory / "file1.json").exists()
