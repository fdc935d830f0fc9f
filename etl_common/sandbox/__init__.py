"""A private BigQuery emulator and RabbitMQ node on loopback, started on request."""

import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from etl_common.errors import PipelineError, UsageError

HOST = "127.0.0.1"
_START_TIMEOUT_SECONDS = 900  # a first start installs the service
_STOP_TIMEOUT_SECONDS = 60


@contextmanager
def run_service(service: str, data_directory: Path, port: int | None = None) -> Iterator[int]:
    """Run `bigquery` or `rabbitmq` during the block, and yield its loopback port."""
    port = find_available_port(port or 0)
    options = [f"--port={port}", f"--data-dir={data_directory}"]
    command = [sys.executable, "-m", __name__, service, *options]
    with tempfile.TemporaryFile("a+", errors="replace") as output:
        child = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=output, stderr=output)
        try:
            deadline = time.monotonic() + _START_TIMEOUT_SECONDS
            while not _is_port_open(port):
                if child.poll() is not None or time.monotonic() > deadline:
                    output.seek(0)
                    tail = output.read()[-3000:].strip()
                    raise PipelineError(f"the {service} sandbox did not start:\n{tail}")
                time.sleep(0.05)
            yield port
        finally:
            child.terminate()
            try:
                child.wait(_STOP_TIMEOUT_SECONDS)
            except subprocess.TimeoutExpired:
                child.kill()
                child.wait()


def find_available_port(port: int) -> int:
    """Return `port` if nothing listens on it, or any free port if `port` is 0."""
    try:
        with socket.create_server((HOST, port)) as probe:
            return probe.getsockname()[1]
    except OSError as error:
        raise UsageError(f"cannot listen on port {port}: {error.strerror}") from error


def _is_port_open(port: int) -> bool:
    """Return whether a server accepts connections on `port`."""
    with socket.socket() as probe:
        return probe.connect_ex((HOST, port)) == 0
