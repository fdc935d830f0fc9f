"""The embedded server: one Spark JVM with a Derby metastore and HiveServer2.

`controller.start_server` runs this module in the warehouse directory, in a new process group.
SIGUSR1 starts the read-only listener, which a scheduled run does not need.
"""

import os
import shutil
import signal
import struct
import subprocess
import sys
import threading
import time
import traceback
from contextlib import suppress
from pathlib import Path
from typing import Any

import msgspec

from etl_common.filesystem import write_atomically
from etl_common.locks import hold_exclusive_lock
from zomato_etl.app.config.job_config import JobConfig, load_job_config
from zomato_etl.app.config.workspace import Workspace
from zomato_etl.app.embedded import controller, listeners, spark_config
from zomato_etl.app.embedded.controller import get_server_path
from zomato_etl.app.hadoop import pyspark_install

_METASTORE_SHUTDOWN_TIMEOUT_SECONDS = 10
_shutdown_requested = threading.Event()


def run_server(config: JobConfig, lock_descriptor: int, is_large_input: bool) -> None:
    """Start the JVM and its services, write the endpoint file, and return at shutdown."""
    temporary_directory = spark_config.get_temporary_directory(config)
    shutil.rmtree(temporary_directory, ignore_errors=True)
    temporary_directory.mkdir()
    owner_path = get_server_path(config, "metastore.owner")
    _discard_unusable_metastore(config, owner_path)
    gateway_path = temporary_directory / "gateway"
    jvm = _start_jvm(config, gateway_path, lock_descriptor, is_large_input)
    threading.Thread(target=_exit_with_jvm, args=[config, jvm], daemon=True).start()
    threading.Thread(target=_shut_down_when_idle, args=[config], daemon=True).start()

    pyspark_install.hide_optional_packages()
    from pyspark.sql import SparkSession  # imported while the JVM starts

    while not gateway_path.exists():
        time.sleep(0.01)
    gateway_info = gateway_path.read_bytes()
    port, secret = struct.unpack_from("!i", gateway_info)[0], gateway_info[8:].decode()
    os.environ.update(PYSPARK_GATEWAY_PORT=str(port), PYSPARK_GATEWAY_SECRET=secret)
    spark: Any = SparkSession.builder.appName("zomato_warehouse").getOrCreate()
    listener = listeners.start_owner_listener(spark)
    spark.sql("use default")  # opens the metastore, or creates it
    with write_atomically(owner_path) as temporary_path:
        temporary_path.write_bytes(bytes(config.workspace.root))

    signal.signal(signal.SIGTERM, lambda *_: _shutdown_requested.set())
    signal.signal(signal.SIGUSR1, lambda *_: _open_read_only_listener(config, spark, listener))
    endpoint = controller.Endpoint(listener.getPortNumber(), port, secret)
    controller.write_private_file(
        get_server_path(config, controller.ENDPOINT_FILE), msgspec.json.encode(endpoint)
    )
    # Python runs signal handlers on this thread, whichever thread received the signal.
    while not _shutdown_requested.wait(0.2):
        pass
    with suppress(Exception):  # Derby reports a clean shutdown with an exception
        spark._jvm.java.sql.DriverManager.getConnection("jdbc:derby:;shutdown=true")


def _discard_unusable_metastore(config: JobConfig, owner_path: Path) -> None:
    """Delete a metastore whose creation was interrupted, or rename that of a moved workspace.

    A moved metastore refers to the old directories. The next run registers the data again.
    """
    metastore = get_server_path(config, "metastore")
    if not owner_path.exists():
        shutil.rmtree(metastore, ignore_errors=True)
    elif owner_path.read_bytes() != bytes(config.workspace.root):
        with suppress(FileNotFoundError):
            metastore.rename(metastore.with_name(f"metastore.moved_{time.time_ns()}"))
        owner_path.unlink()


def _start_jvm(
    config: JobConfig, gateway_path: Path, lock_descriptor: int, is_large_input: bool
) -> subprocess.Popen[bytes]:
    """Start Spark's Py4J gateway. It exits when its stdin closes, so it ends with this process."""
    environment = spark_config.build_jvm_environment(config, is_large_input)
    return subprocess.Popen(
        spark_config.build_jvm_command(config, environment),
        env={
            **environment,
            "ZOMATO_OWNER_PASSWORD": _read_password(config, controller.OWNER_PASSWORD_FILE),
            "_PYSPARK_DRIVER_CONN_INFO_PATH": str(gateway_path),
        },
        stdin=subprocess.PIPE,
        pass_fds=[lock_descriptor],
    )


def _read_password(config: JobConfig, name: str) -> str:
    """Return the password in the server's file `name`."""
    return get_server_path(config, name).read_text().strip()


def _open_read_only_listener(config: JobConfig, spark: Any, owner_listener: Any) -> None:
    """Start the read-only listener, and write its port or the error for the controller."""
    from py4j.protocol import Py4JJavaError

    password = _read_password(config, controller.READ_ONLY_PASSWORD_FILE)
    port = config.settings.warehouse_port
    try:
        bound_port = listeners.start_read_only_listener(spark, owner_listener, password, port)
        endpoint = controller.ReadOnlyEndpoint(bound_port)
    except Py4JJavaError as error:
        cause = (error.java_exception.getCause() or error.java_exception).getMessage()
        endpoint = controller.ReadOnlyEndpoint(
            error=f"cannot listen on warehouse_port={port}: {cause}"
        )
    controller.write_private_file(
        get_server_path(config, controller.READ_ONLY_ENDPOINT_FILE), msgspec.json.encode(endpoint)
    )


def _exit_with_jvm(config: JobConfig, jvm: subprocess.Popen[bytes]) -> None:
    """End this process when `jvm` exits."""
    jvm.wait()
    _kill_process_group(config)


def _shut_down_when_idle(config: JobConfig) -> None:
    """Exit after the last client. Holding `users.lock` makes a new client wait for the exit."""
    keep_alive_path = get_server_path(config, controller.KEEP_ALIVE_FILE)
    while True:
        while keep_alive_path.exists():
            time.sleep(0.2)
        with hold_exclusive_lock(get_server_path(config, controller.CLIENT_LOCK), wait=True):
            if keep_alive_path.exists():
                continue
            if get_server_path(config, controller.ENDPOINT_FILE).exists():
                _shutdown_requested.set()
                time.sleep(_METASTORE_SHUTDOWN_TIMEOUT_SECONDS)
            _kill_process_group(config)


def _kill_process_group(config: JobConfig) -> None:
    """Kill this process and the JVM. Spark has no state to save, and its shutdown is slow."""
    try:
        for name in (controller.ENDPOINT_FILE, controller.KEEP_ALIVE_FILE):
            get_server_path(config, name).unlink(missing_ok=True)
    finally:
        os.killpg(0, signal.SIGKILL)


def main() -> None:
    """Serve the workspace that the command line names."""
    lock_descriptor, input_size, root, *overrides = sys.argv[1:]
    config = load_job_config(Workspace(Path(root)), overrides)
    try:
        run_server(config, int(lock_descriptor), input_size == "large")
    except Exception:
        traceback.print_exc()
    finally:
        _kill_process_group(config)


if __name__ == "__main__":
    main()
