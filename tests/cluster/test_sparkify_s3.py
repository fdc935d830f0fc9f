"""Sparkify reads from and writes to SeaweedFS, a real S3 server, on both engines."""

import json
import shutil
import socket
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import SimpleNamespace

import pytest
from pyarrow import fs

from sparkify.commands.demo import write_input
from tests.cluster.daemon import Daemon, find_free_ports
from tests.cluster.downloads import create_conda_environment, get_cached_directory
from tests.sparkify.helpers import make_play, make_plays, read_tables, write_lines
from tests.support import run_command, skip_or_fail

pytestmark = pytest.mark.cluster

KEY, SECRET = "sparkify-tests", "not-a-secret"
SONG_COUNT = 1100  # S3 lists at most 1,000 keys at a time


def find_seaweedfs():
    """Return SeaweedFS from the PATH, or from conda-forge."""
    if executable := shutil.which("weed"):
        return executable
    if shutil.which("micromamba") is None:
        skip_or_fail("neither weed nor micromamba is on the PATH")

    def install_seaweedfs(directory):
        create_conda_environment(directory / "env", "seaweedfs=4.18")

    return get_cached_directory("seaweedfs-4.18", install_seaweedfs) / "env/bin/weed"


@pytest.fixture(scope="module")
def s3(tmp_path_factory):
    """A server on loopback with one bucket, a client for it, and the environment of a user."""
    directory = tmp_path_factory.mktemp("s3")
    user = {"name": "tests", "credentials": [{"accessKey": KEY, "secretKey": SECRET}]}
    (directory / "s3.json").write_text(json.dumps({"identities": [{**user, "actions": ["Admin"]}]}))
    roles = ("master", "volume", "filer", "s3")
    ports = find_free_ports(*(f"{role}.port{kind}" for role in roles for kind in ("", ".grpc")))
    command = [
        *(find_seaweedfs(), "server", "-ip=127.0.0.1", "-ip.bind=127.0.0.1", f"-dir={directory}"),
        *("-master.telemetry=false", "-master.volumeSizeLimitMB=64", "-volume.max=20"),
        *("-volume.minFreeSpace=0", "-s3", "-s3.config=s3.json", "-s3.port.iceberg=0"),
        *("-filer.localSocket=filer.sock", "-s3.localSocket=s3.sock"),
        *(f"-{name}={port}" for name, port in ports.items()),
    ]
    endpoint = f"http://127.0.0.1:{ports['s3.port']}"
    env = {
        "AWS_ACCESS_KEY_ID": KEY,
        "AWS_SECRET_ACCESS_KEY": SECRET,
        "AWS_REGION": "us-east-1",
        "AWS_ENDPOINT_URL": endpoint,
        "AWS_ENDPOINT_URL_S3": endpoint,
        "AWS_EC2_METADATA_DISABLED": "true",
        "_JAVA_OPTIONS": "-XX:TieredStopAtLevel=1",
    }

    def is_port_open():
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", ports["s3.port"])) == 0

    server = Daemon(command, directory)
    try:
        server.wait_until(is_port_open)
        assert {address for address, _port in server.list_listening_addresses()} == {"127.0.0.1"}
        with pytest.MonkeyPatch.context() as patch:
            for name, value in env.items():
                patch.setenv(name, value)
            client = fs.S3FileSystem(
                access_key=KEY,
                secret_key=SECRET,
                region="us-east-1",
                endpoint_override=endpoint,
                allow_bucket_creation=True,
            )
            client.create_dir("bucket")
            yield client
    finally:
        server.stop()


def upload_files(s3, directory, prefix):
    def upload_file(path):
        with s3.open_output_stream(f"{prefix}/{path.relative_to(directory)}") as stream:
            stream.write(path.read_bytes())

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(upload_file, Path(directory).rglob("*.json")))


@pytest.fixture(scope="module")
def raw(s3, tmp_path_factory):
    """Input in the bucket, and the tables that a local run makes of it."""
    directory = tmp_path_factory.mktemp("raw")
    write_input(directory / "input", song_count=SONG_COUNT, day_count=3, sessions_per_day=5)
    write_lines(directory / "input/log_data/bad.json", b"not JSON")
    upload_files(s3, directory / "input", "bucket/raw")
    run_command("sparkify", "run", "--input", directory / "input", "--output", directory / "lake")
    expected = read_tables(directory / "lake")
    assert len(expected["songs"]) == SONG_COUNT
    return SimpleNamespace(url="s3://bucket/raw", tables=expected)


@pytest.mark.parametrize("engine", ["sail", "spark"])
def test_lake_on_s3_equals_a_local_lake(s3, raw, engine):
    lake = f"bucket/{engine} lake"
    paths = ("--input", raw.url, "--output", f"s3://{lake}")
    command = ("sparkify", "run", "--engine", engine, *paths)
    assert "Rejected lines: 1" in run_command(*command).stdout
    assert read_tables(lake, s3) == raw.tables
    assert "Read 0 of" in run_command(*command).stdout
    result = run_command(
        "sparkify", "sql", "--output", f"s3a://{lake}", "select count(*) from songs"
    )
    assert result.stdout.split()[-1] == str(SONG_COUNT)


def test_next_run_reads_only_a_late_log(s3, tmp_path):
    write_input(tmp_path / "small", song_count=20, day_count=2, sessions_per_day=2)
    write_lines(tmp_path / "small/log_data/bad.json", b"not JSON")
    upload_files(s3, tmp_path / "small", "bucket/small")
    command = ("sparkify", "run", "--input", "s3://bucket/small", "--output")
    run_command(*command, "s3://bucket/grown")
    with s3.open_output_stream("bucket/grown/songs/_notes.txt") as stream:
        stream.write(b"mine")
    write_lines(tmp_path / "late/log_data/late.json", make_play("2018-11-01 00:01"), b"bad")
    upload_files(s3, tmp_path / "late", "bucket/small")
    assert "Read 1 of" in run_command(*command, "s3://bucket/grown").stdout
    assert "Rejected lines: 2" in run_command(*command, tmp_path / "rebuilt").stdout
    assert read_tables("bucket/grown", s3) == read_tables(tmp_path / "rebuilt")
    rejects = s3.open_input_file("bucket/grown/rejects.jsonl").read()
    assert rejects == (tmp_path / "rebuilt/rejects.jsonl").read_bytes()
    assert (
        "-1 events" in run_command("sparkify", "rollback", "--output", "s3://bucket/grown").stdout
    )
    run_command("sparkify", "status", "--output", "s3://bucket/grown", "--verify")
    assert s3.open_input_file("bucket/grown/songs/_notes.txt").read() == b"mine"


def test_workers_read_ranges_of_a_large_log(s3, tmp_path):
    write_input(tmp_path / "large", song_count=5, day_count=0, sessions_per_day=1)
    events = make_plays(1000, location="x" * 70_000)
    write_lines(tmp_path / "large/log_data/all.json", *events)
    upload_files(s3, tmp_path / "large", "bucket/large")
    paths = ("--input", "s3://bucket/large", "--output", "s3://bucket/large_lake")
    assert "of 1,000 plays" in run_command("sparkify", "run", *paths, "--workers", "2").stdout


def test_wrong_prefix_or_secret_is_an_error(raw, tmp_path):
    for source, env, message in [
        ("s3://bucket/ra", {}, "s3://bucket/ra is missing or empty"),
        (raw.url, {"AWS_SECRET_ACCESS_KEY": "mistyped"}, "SIGNATURE_DOES_NOT_MATCH"),
    ]:
        result = run_command(
            "sparkify", "run", "--input", source, "--output", tmp_path, env=env, check=False
        )
        assert result.returncode == 1
        assert message in result.stderr.splitlines()[-1]
    assert list(tmp_path.iterdir()) == []
