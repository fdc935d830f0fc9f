"""Start, find and stop the embedded server.

Its lifetime depends on `flock` locks, which the kernel also releases after SIGKILL. The server
holds `alive.lock`. Each client holds a shared lock on `users.lock`, and the server exits when the
last one is released, unless the file `keep` exists.
"""

import fcntl
import os
import re
import secrets
import signal
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import msgspec

from etl_common.errors import PipelineError
from etl_common.filesystem import write_atomically
from etl_common.locks import hold_exclusive_lock, hold_shared_lock, is_locked
from zomato_etl.app.config.job_config import JobConfig
from zomato_etl.app.hadoop import pyspark_install

SERVER_LOCK, CLIENT_LOCK, KEEP_ALIVE_FILE = "alive.lock", "users.lock", "keep"
ENDPOINT_FILE, READ_ONLY_ENDPOINT_FILE = "endpoint.json", "read_only_endpoint.json"
OWNER_PASSWORD_FILE, READ_ONLY_PASSWORD_FILE = "owner_secret", "secret"
_START_LOCK, _LOG_FILE = "start.lock", "server.log"
_POLL_INTERVAL_SECONDS = 0.02
_STOP_TIMEOUT_SECONDS = 20


class Endpoint(msgspec.Struct):
    """The owner's HiveServer2 port and the Py4J gateway of a server that is ready."""

    hive_port: int
    gateway_port: int
    gateway_secret: str


class ReadOnlyEndpoint(msgspec.Struct):
    """The port of the read-only listener, or the error that prevented its start."""

    port: int = 0
    error: str = ""


def get_server_path(config: JobConfig, name: str) -> Path:
    """Return the path of the server's file `name`."""
    return config.workspace.warehouse_directory / name


def get_log_path(config: JobConfig) -> Path:
    """Return the server's log, which each start replaces."""
    return get_server_path(config, _LOG_FILE)


def is_running(config: JobConfig) -> bool:
    """Return whether the server is ready or starting."""
    return is_locked(get_server_path(config, SERVER_LOCK))


@contextmanager
def hold_client_lock(config: JobConfig) -> Iterator[None]:
    """Hold a shared lock on `users.lock` for a block; then wait for an idle server to stop."""
    config.workspace.create_state_directories()
    try:
        with hold_shared_lock(get_server_path(config, CLIENT_LOCK)):
            yield
    finally:
        wait_until_stopped(config)


def start_server(config: JobConfig, *, is_large_input: bool = False) -> None:
    """Start the server in the background, unless it is running. Hold the client lock first."""
    pyspark_install.validate_installation(config.environment)
    with hold_exclusive_lock(get_server_path(config, _START_LOCK), wait=True):
        if is_running(config):
            return
        for name in (ENDPOINT_FILE, READ_ONLY_ENDPOINT_FILE):
            get_server_path(config, name).unlink(missing_ok=True)
        for name in (OWNER_PASSWORD_FILE, READ_ONLY_PASSWORD_FILE):
            if not get_server_path(config, name).exists():
                write_private_file(get_server_path(config, name), secrets.token_hex(24).encode())
        with (
            get_server_path(config, SERVER_LOCK).open("w") as lock_file,
            get_log_path(config).open("w") as log_file,
        ):
            fcntl.flock(lock_file, fcntl.LOCK_EX)
            server = subprocess.Popen(
                [
                    *(sys.executable, "-P", "-m", "zomato_etl.app.embedded.server"),
                    *(str(lock_file.fileno()), "large" if is_large_input else "small"),
                    *(str(config.workspace.root), *config.overrides),
                ],
                cwd=config.workspace.warehouse_directory,
                env=config.environment,
                stdin=subprocess.DEVNULL,
                stdout=log_file,
                stderr=log_file,
                pass_fds=[lock_file.fileno()],
                start_new_session=True,
            )
            lock_file.write(str(server.pid))


def write_private_file(path: Path, content: bytes) -> None:
    """Replace `path` atomically with a file of mode 600."""
    with write_atomically(path) as temporary_path:
        temporary_path.touch(0o600)
        temporary_path.write_bytes(content)


def wait_until_ready(config: JobConfig) -> Endpoint:
    """Return the endpoint of the server, which the caller or the wrapper has started."""
    return msgspec.json.decode(_wait_for_file(config, ENDPOINT_FILE), type=Endpoint)


def open_read_only_listener(config: JobConfig) -> int:
    """Make the ready server start its read-only listener if necessary, and return the port."""
    endpoint_path = get_server_path(config, READ_ONLY_ENDPOINT_FILE)
    with hold_exclusive_lock(get_server_path(config, _START_LOCK), wait=True):
        if not endpoint_path.exists():
            os.kill(_read_server_pid(config), signal.SIGUSR1)
        content = _wait_for_file(config, READ_ONLY_ENDPOINT_FILE)
        endpoint = msgspec.json.decode(content, type=ReadOnlyEndpoint)
        if endpoint.error:
            endpoint_path.unlink()
            raise PipelineError(endpoint.error)
    return endpoint.port


def set_keep_alive(config: JobConfig, enabled: bool) -> None:
    """Set whether the server keeps running when it has no clients."""
    if enabled:
        get_server_path(config, KEEP_ALIVE_FILE).touch()
    else:
        get_server_path(config, KEEP_ALIVE_FILE).unlink(missing_ok=True)


def wait_until_stopped(config: JobConfig) -> None:
    """Wait for the server to exit, unless it has clients or is kept alive."""
    keep_alive_path = get_server_path(config, KEEP_ALIVE_FILE)
    deadline = time.monotonic() + _STOP_TIMEOUT_SECONDS
    while is_running(config) and not keep_alive_path.exists() and not _has_clients(config):
        if time.monotonic() > deadline:
            kill_server(config)
        time.sleep(_POLL_INTERVAL_SECONDS)


def kill_server(config: JobConfig) -> None:
    """Send SIGKILL to the server and its JVM. The metastore recovers from its journal."""
    if is_running(config):
        with suppress(ProcessLookupError):
            os.killpg(_read_server_pid(config), signal.SIGKILL)
        wait_for_exit(config)


def wait_for_exit(config: JobConfig) -> None:
    """Block until the server and its JVM have released `alive.lock`."""
    with hold_shared_lock(get_server_path(config, SERVER_LOCK)):
        pass


def _read_server_pid(config: JobConfig) -> int:
    """Return the id of the server's process and process group."""
    return int(get_server_path(config, SERVER_LOCK).read_text())


def _wait_for_file(config: JobConfig, name: str) -> bytes:
    """Return the content of the file `name`, after the server has written it."""
    log_path, timeout = get_log_path(config), config.settings.hive_timeout_seconds
    deadline = time.monotonic() + timeout
    while is_running(config):
        with suppress(FileNotFoundError):
            return get_server_path(config, name).read_bytes()
        if config.workspace.is_disk_full():
            kill_server(config)
        elif time.monotonic() > deadline:
            kill_server(config)
            raise PipelineError(
                f"the warehouse did not start in {timeout} s (hive_timeout_seconds); see {log_path}"
            )
        time.sleep(_POLL_INTERVAL_SECONDS)
    log_text = log_path.read_text(errors="replace") if log_path.exists() else ""
    causes = re.findall(r"^(?:Caused by: |Error|error: |Invalid ).*", log_text, re.MULTILINE)
    cause = f" ({causes[-1][:300]})" if causes else ""
    raise PipelineError(f"the warehouse died or could not start{cause}; see {log_path}")


def _has_clients(config: JobConfig) -> bool:
    """Return whether `users.lock` is shared. A server that is exiting locks it exclusively."""
    lock_path = get_server_path(config, CLIENT_LOCK)
    if is_locked(lock_path):
        return False
    with lock_path.open("a") as lock_file:
        try:
            fcntl.flock(lock_file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return not is_locked(lock_path)
    return False
