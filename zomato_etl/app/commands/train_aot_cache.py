"""The training run that writes the AOT caches. `aot_cache.start_training` starts it."""

import logging
import os
import shutil
import subprocess
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

from py4j.java_gateway import GatewayParameters, JavaGateway
from py4j.protocol import Py4JError

from etl_common.errors import LockHeldError
from etl_common.locks import hold_exclusive_lock
from zomato_etl.app.commands.init import initialize_workspace
from zomato_etl.app.config.job_config import load_job_config
from zomato_etl.app.config.workspace import SAMPLE_DIRECTORY, Workspace
from zomato_etl.app.embedded import controller
from zomato_etl.app.hadoop import aot_cache

# The run has the lowest priority, so it may wait long for a core.
_TRAINING_VARIABLES = {"ZOMATO_HIVE_TIMEOUT_SECONDS": "3600", "ZOMATO_SETTLE_SECONDS": "0"}


def train_caches(*, wait: bool) -> None:
    """Replace the cache directory's content with new caches, unless it is complete."""
    cache_directory = aot_cache.get_cache_path("warehouse").parent
    lock_path = cache_directory / "build.lock"
    with hold_exclusive_lock(lock_path, wait=wait):
        if aot_cache.is_complete():
            return
        output_directory = cache_directory / "training"
        shutil.rmtree(output_directory, ignore_errors=True)
        for stale_path in set(cache_directory.iterdir()) - {lock_path}:
            stale_path.unlink()
        output_directory.mkdir()
        os.environ.update(_TRAINING_VARIABLES)
        os.environ[aot_cache.OUTPUT_DIRECTORY_VARIABLE] = str(output_directory)
        try:
            with tempfile.TemporaryDirectory(prefix="zomato_training_") as root:
                _run_sample_job(Workspace(Path(root)))
            for program in aot_cache.PROGRAMS:
                (output_directory / f"{program}.aot").replace(aot_cache.get_cache_path(program))
        finally:
            shutil.rmtree(output_directory, ignore_errors=True)


def _run_sample_job(workspace: Workspace) -> None:
    """Load two sample files, then let the server's JVM exit normally."""
    initialize_workspace(workspace)
    config = load_job_config(workspace)
    with controller.hold_client_lock(config):
        controller.start_server(config)
        for name in ("file1.json", "file2.json"):
            shutil.copy(SAMPLE_DIRECTORY / name, workspace.json_directory)
        subprocess.run(["bash", workspace.wrapper_path, "-m", "all"], check=True)
        endpoint = controller.wait_until_ready(config)
        address = GatewayParameters(port=endpoint.gateway_port, auth_token=endpoint.gateway_secret)
        logging.disable()  # Py4J logs that the connection closes instead of a response
        with suppress(Py4JError):
            JavaGateway(gateway_parameters=address).jvm.System.exit(0)
        controller.wait_for_exit(config)


if __name__ == "__main__":
    with suppress(LockHeldError):
        train_caches(wait="--wait" in sys.argv)
