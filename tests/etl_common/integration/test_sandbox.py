"""The sandbox services as processes."""

import subprocess
import sys
from contextlib import contextmanager

import psutil
import pytest
import requests

from etl_common.bigquery.client import create_client
from etl_common.errors import PipelineError, UsageError
from etl_common.sandbox import bigquery, rabbitmq, run_service
from tests.support import find_free_port, skip_or_fail, wait_until


def list_listening_addresses(process):
    try:
        processes = [process, *process.children(recursive=True)]
        sockets = [socket for member in processes for socket in member.net_connections()]
    except psutil.NoSuchProcess:
        return set()
    return {
        (socket.laddr.ip.removeprefix("::ffff:"), socket.laddr.port)
        for socket in sockets
        if socket.status == psutil.CONN_LISTEN
    }


def has_exited(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


@contextmanager
def run_sandbox_command(service, port, data_directory):
    options = [service, f"--port={port}", f"--data-dir={data_directory}"]
    with psutil.Popen(
        [sys.executable, "-m", "etl_common.sandbox", *options], stdin=subprocess.DEVNULL
    ) as process:

        def is_listening():
            assert process.poll() is None
            return ("127.0.0.1", port) in list_listening_addresses(process)

        try:
            wait_until(is_listening, 500)
            yield process
        finally:
            if process.poll() is None:
                process.kill()


def test_emulator_listens_on_loopback_only(tmp_path):
    port = find_free_port()
    with run_sandbox_command("bigquery", port, tmp_path) as process:
        grpc_port = requests.get(f"http://127.0.0.1:{port}/sandbox/storage").json()["port"]
        assert list_listening_addresses(process) == {("127.0.0.1", port), ("127.0.0.1", grpc_port)}


def test_emulator_keeps_its_data_after_sigterm(tmp_path):
    port, data_directory = find_free_port(), tmp_path / "with space"
    client = create_client(None, f"http://127.0.0.1:{port}")
    with run_sandbox_command("bigquery", port, data_directory) as process:
        client.query_and_wait("create schema kept; create table kept.t as select 7 as n")
        process.terminate()
        assert process.wait(120) == 0
    with run_service("bigquery", data_directory, port):
        assert [row.n for row in client.query_and_wait("select n from local.kept.t")] == [7]


def test_second_emulator_cannot_share_the_port_or_the_data_directory(tmp_path):
    with run_service("bigquery", tmp_path) as port:
        with (
            pytest.raises(UsageError, match="cannot listen"),
            run_service("bigquery", tmp_path, port),
        ):
            pass
        with pytest.raises(PipelineError, match="lock"), run_service("bigquery", tmp_path):
            pass


def test_emulator_installation_includes_the_duckdb_extensions():
    environment_directory = bigquery.install_emulator().parents[1]
    assert list(environment_directory.glob(".duckdb/**/ducklake.duckdb_extension"))


def test_rabbitmq_listens_on_loopback_and_exits_with_a_killed_parent(tmp_path):
    try:
        rabbitmq.install_server()
    except UsageError as error:
        skip_or_fail(str(error))
    with run_sandbox_command("rabbitmq", find_free_port(), tmp_path / "with space") as process:
        addresses = wait_until(lambda: list_listening_addresses(process))
        assert {host for host, _ in addresses} <= {"127.0.0.1", "::1"}
        descendants = process.children(recursive=True)
        assert {"epmd", "beam.smp"} <= {descendant.name() for descendant in descendants}
    wait_until(lambda: all(map(has_exited, descendants)))
