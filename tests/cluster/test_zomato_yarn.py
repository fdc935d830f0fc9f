"""The unchanged wrapper on HDFS, YARN and Apache Hive. Only its properties differ."""

import getpass
import json
import re
import shutil
import sqlite3
import sys
from urllib.request import urlopen

import pytest

from tests.support import ROOT, wait_until
from tests.zomato_etl.support import ZomatoWorkspace, build_restaurant

pytestmark = pytest.mark.cluster

# The executors get a Python in which neither this project nor PySpark is installed.
BARE_PYTHON = {"PYSPARK_PYTHON": sys._base_executable}
LOG_TABLE_WARNING = "log table was not updated"


def create_cluster_workspace(directory, hadoop, hive, spark, **overrides):
    workspace = ZomatoWorkspace(directory)
    settings = {
        "hdfs_root": f"{hadoop.url}/user/etl/zomato_etl_{{user}}",
        "hive_url": hive.url,
        "spark_submit": spark.submit,
        "hdfs": hadoop.hdfs,
        "hadoop_conf_dir": hadoop.conf_dir,
        "spark_conf_dir": spark.conf_dir,
        "spark.master": "yarn",
        "spark.executor.instances": 2,
        **overrides,
    }
    workspace.properties_path.write_text(
        "".join(f"{key}={value}\n" for key, value in settings.items())
    )
    return workspace


def test_cluster_tables_equal_embedded_tables(hadoop, hive, cluster_spark, tmp_path):
    source = ROOT.parent / "shared" / "data" / "zomato"
    if not source.is_dir():
        source = ROOT / "zomato_raw_files"
    embedded = ZomatoWorkspace(tmp_path / "embedded")
    workspace = create_cluster_workspace(
        tmp_path / "cluster", hadoop, hive, cluster_spark, beeline=hive.beeline
    )
    for target in (embedded, workspace):
        shutil.copy(source / "country_code.csv", target.country_path)
        for path in source.glob("file[123].json"):
            shutil.copy(path, target.json_directory)
    output = workspace.run_wrapper(**BARE_PYTHON, PYSPARK_DRIVER_PYTHON=sys.executable)
    assert LOG_TABLE_WARNING not in output
    assert not (workspace.warehouse_directory / "metastore").exists()

    embedded.run_zomato("warehouse", "start")
    try:
        embedded.run_wrapper()
        for table in ("zomato", "dim_country", "zomato_summary"):
            cluster_rows, embedded_rows = (
                hive.execute_query(f"select * from zomato.{table}"),
                embedded.run_query(f"from {table}"),
            )
            if table == "zomato_summary":  # less create_datetime
                cluster_rows, embedded_rows = (
                    [row[:22] + row[23:] for row in rows] for rows in (cluster_rows, embedded_rows)
                )
            assert embedded_rows
            assert sorted(cluster_rows, key=repr) == sorted(embedded_rows, key=repr)
    finally:
        embedded.run_zomato("warehouse", "stop")
    log = sorted(hive.execute_query("select * from zomato.zomato_summary_log"))
    assert [row[5] for row in log] == ["SUCCESS"] * 3
    assert log[2][2].startswith(str(cluster_spark.submit))

    root = f"/user/etl/zomato_etl_{getpass.getuser()}"
    tree = hadoop.run_dfs("-ls", "-R", "-C", root)
    assert f"{root}/zomato_ext/zomato/filedate=20190609/zomato_20190609.csv\n" in tree
    assert f"{root}/zomato_ext/dim_country/country_code.csv\n" in tree
    assert f"{root}/log/" in tree

    spark = workspace.get_status()["runs"][0]["spark"]
    assert (spark["master"], spark["executors"], spark["driver_memory"]) == ("yarn", 2, "768m")
    assert spark["application_url"] == f"{hadoop.web_url}/proxy/{spark['application_id']}"
    with urlopen(f"{hadoop.web_url}/ws/v1/cluster/apps/{spark['application_id']}") as response:
        assert json.load(response)["app"]["finalStatus"] == "SUCCEEDED"

    response = workspace.run_zomato(
        "sql", "--csv", "select 'São, \"Paulo\"' as a, null as b", LC_ALL="C"
    )
    assert response.stdout == 'a,b\n"São, ""Paulo""",\n'


def test_spark_35_recovers_from_lost_executor(hadoop, hive, spark_35, tmp_path):
    """This cluster has no beeline of its own. The names are long so that Spark must shuffle."""
    workspace = create_cluster_workspace(tmp_path, hadoop, hive, spark_35, database="old")
    country_name, name = "Côte d'Ivoire/Sud", 'a "b", \\c\t東' + "x" * 4000
    workspace.country_path.write_text(f"Country Code,Country\n1,{country_name}\n2,Gone\n")
    rows = [build_restaurant(key % 3000, name=name, votes=key) for key in range(8000)]
    workspace.deliver_files("file1.json", *rows, build_restaurant(9999, country=2))

    wrapper = workspace.start_wrapper("-m", "all")

    def has_shuffled():
        log_text = "".join(log.read_text() for log in workspace.log_directory.iterdir())
        return wrapper.poll() is not None or re.search(r"ShuffleMapStage \d+ .* finished", log_text)

    wait_until(has_shuffled, 400)
    hadoop.list_executors()[0].kill()
    output = wrapper.communicate()[0]
    assert (wrapper.returncode, LOG_TABLE_WARNING in output) == (0, False), output
    assert "8,001 rows in = 3,001 rows out + 5,000 duplicates" in output
    log = next(workspace.log_directory.iterdir()).read_text()
    assert "Running Spark version 3.5" in log
    assert "Lost executor" in log
    actual_rows = hive.execute_query(
        "select votes, restaurant_name, p_country_name from old.zomato_summary"
    )
    assert sorted(actual_rows)[1:] == [(votes, name, country_name) for votes in range(5000, 8000)]

    # The two remaining HQL files: a partition to drop, and log rows whose insert status is unknown.
    with sqlite3.connect(workspace.database_path) as ledger:
        ledger.execute("update run_steps set log_status = 'sending'")
    workspace.country_path.write_text(f"Country Code,Country\n1,{country_name}\n")
    assert LOG_TABLE_WARNING not in workspace.run_wrapper(
        "-m", "all", "--set", "spark.master=local[2]", "--accept-check", "removed_country"
    )
    assert [
        partition for (partition,) in hive.execute_query("show partitions old.zomato_summary")
    ] == [
        "p_filedate=20190609/p_country_name=Côte d%27Ivoire%2FSud",
        "p_filedate=20190609/p_country_name=NA",
    ]
    assert len(hive.execute_query("select * from old.zomato_summary_log")) == 6


def test_views_export_and_report_on_hive(hadoop, hive, cluster_spark, tmp_path):
    """The database of hive_url exists, and is neither `default` nor the job's."""
    hive.execute_query("create database landing")
    overrides = {"database": "views", "spark.master": "local[2]"}
    overrides["hive_url"] = hive.url.replace("/default", "/landing")
    workspace = create_cluster_workspace(tmp_path, hadoop, hive, cluster_spark, **overrides)
    workspace.deliver_files("file1.json", build_restaurant(1), build_restaurant(2, name="@Mango"))
    workspace.deliver_files("file2.json", build_restaurant(1, rating="4.5", cuisines="Thai, Goan"))
    workspace.run_wrapper()

    with workspace.open_context().backend.open_session() as session:
        assert list(session.run_query("select current_database()")[1]) == [("landing",)]
    query = "select restaurant_id, previous_filedate, rating_change from views.zomato_changes"
    assert hive.execute_query(query) == [(1, "20190609", 0.4)]
    query = "select restaurant_name, cuisine from zomato_cuisines order by cuisine"
    workspace.run_zomato("export", query, tmp_path / "cuisines.csv")
    assert (tmp_path / "cuisines.csv").read_text().splitlines()[1:] == [
        '"@Mango","Cafe"',
        '"Place 1","Goan"',
        '"Place 1","Thai"',
    ]
    assert workspace.run_zomato("report").stderr == ""
    assert "4.1 → 4.5" in (workspace.root / "zomato_report.html").read_text()
