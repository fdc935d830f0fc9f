"""Every engine gives the same rows, under a time zone that would shift them."""

import gzip
import json
import os
import shutil
import sys
from collections import Counter
from pathlib import Path

import pytest
from pysail.spark import SparkConnectServer

from tests.sparkify.helpers import (
    COLUMNS,
    compute_expected_songplays,
    compute_expected_time,
    encode_record,
    invoke_cli,
    make_play,
    read_rejects,
    read_tables,
    write_edge_case_input,
)
from tests.support import BIN, run_command

ENVIRONMENT = {"TZ": "America/Los_Angeles", "_JAVA_OPTIONS": "-XX:TieredStopAtLevel=1"}


@pytest.fixture(scope="module")
def edge_cases(tmp_path_factory):
    directory = tmp_path_factory.mktemp("edge_cases")
    write_edge_case_input(directory / "input")
    content = gzip.compress(encode_record(make_play("2018-12-01")))
    (directory / "input/log_data/[a] 100%.json.gz").write_bytes(content)
    (directory / "input/log_data/incomplete.json.gz").write_bytes(content[:-20])
    invoke_cli("run", "--input", directory / "input", "--output", directory / "lake")
    return directory


@pytest.fixture(scope="module")
def real_lake(real_input, tmp_path_factory):
    lake = tmp_path_factory.mktemp("real_lake")
    run_command("sparkify", "run", "--input", real_input, "--output", lake, env=ENVIRONMENT)
    return lake


def test_real_data_gives_the_known_rows(real_input, real_lake):
    tables = read_tables(real_lake)
    assert [len(rows) for rows in tables.values()] == [14_896, 9_553, 96, 6_813, 6_820, 8_056]
    assert sum(row[4] is not None for row in tables["songplays"]) == 333
    assert Counter(row[-1] for row in tables["users"]) == {"free": 74, "paid": 22}
    songs, events = (
        [
            json.loads(line, parse_int=parse_number, parse_float=parse_number)
            for path in real_input.glob(f"{kind}/**/*.json")
            for line in path.read_bytes().splitlines()
        ]
        for kind, parse_number in (("song_data", str), ("log_data", None))
    )
    plays = [event for event in events if event["page"] == "NextSong"]
    titles = {play["song"] for play in plays}
    played_songs = [
        {**song, "duration": float(song["duration"])} for song in songs if song["title"] in titles
    ]
    assert tables["songplays"] == compute_expected_songplays(played_songs, plays)
    assert tables["time"] == compute_expected_time(plays)
    assert [row[:2] for row in tables["songs"]] == sorted(
        (song["song_id"], song["title"]) for song in songs
    )
    field_names = COLUMNS["events"].split()[:18]
    assert {row[:18] for row in tables["events"]} == {
        tuple({**event, "userId": event["userId"] or None}[name] for name in field_names)
        for event in events
    }


def test_real_data_keeps_its_rows_after_its_logs_are_deleted(real_input, real_lake, lake):
    shutil.copytree(real_lake, lake)
    hidden_directory = (real_input / "log_data").rename(real_input / ".log_data")
    try:
        invoke_cli("run", "--input", real_input, "--output", lake, "--full-refresh")
    finally:
        hidden_directory.rename(real_input / "log_data")
    assert read_tables(lake) == read_tables(real_lake)


def test_apache_spark_gives_the_same_rows_from_the_real_data(real_input, real_lake, lake):
    arguments = ("--engine", "spark", "--input", real_input, "--output", lake)
    result = run_command("sparkify", "run", *arguments, env=ENVIRONMENT, cwd=lake.parent)
    assert "333 of 6,820" in result.stdout
    assert "WARN" not in result.stderr
    assert list(lake.parent.iterdir()) == [lake]
    assert read_tables(lake) == read_tables(real_lake)


def test_executors_decode_hadoop_paths_to_the_same_rows_and_rejects(edge_cases, tmp_path):
    """`viewfs` mounts local directories, so that they are accessed as HDFS would be."""
    mount = "spark.hadoop.fs.viewfs.mounttable.site.link"
    result = run_command(
        "spark-submit",
        *("--master", "local[2]", "--conf", "spark.ui.enabled=false"),
        *(
            "--conf",
            f"{mount}./raw=file://{edge_cases}",
            "--conf",
            f"{mount}./out=file://{tmp_path}",
        ),
        *("--conf", "spark.sql.shuffle.partitions=2"),
        *("--conf", "spark.sql.files.maxPartitionBytes=1000"),
        Path(__file__).with_name("record_driver_reads.py"),
        *("--input", "viewfs://site/raw/input", "--output", "viewfs://site/out/lake"),
        cwd=tmp_path,
        env={
            **ENVIRONMENT,
            "PATH": f"{BIN}:{os.environ['PATH']}",
            "PYSPARK_PYTHON": sys.executable,
            "SPARK_LOCAL_IP": "127.0.0.1",
        },
    )
    assert read_tables(tmp_path / "lake") == read_tables(edge_cases / "lake")
    assert read_rejects(tmp_path / "lake") == read_rejects(edge_cases / "lake")
    assert "the driver opens _sparkify/" in result.stdout
    assert "the driver opens log_data/" not in result.stdout
    assert "incomplete.json.gz: Compressed file ended" in result.stdout + result.stderr


def test_spark_connect_url_gives_the_same_rows(edge_cases, lake):
    server = SparkConnectServer("127.0.0.1", 0)
    server.start()
    try:
        options = ("--output", lake, "--engine", "sc://{}:{}".format(*server.listening_address))
        run_command("sparkify", "run", "--input", edge_cases / "input", *options)
        query = "select min(start_time) from time"
        stdout = run_command("sparkify", "sql", *options, query, env=ENVIRONMENT).stdout
    finally:
        server.stop()
    assert "2018-11-04 23:59:59.999000+00:00" in stdout
    assert read_tables(lake) == read_tables(edge_cases / "lake")
