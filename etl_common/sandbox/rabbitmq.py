"""Run a private RabbitMQ node, from the machine's installation or else from conda-forge."""

import logging
import os
import shutil
import signal
import subprocess
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from etl_common.errors import PipelineError, UsageError
from etl_common.filesystem import get_cache_directory
from etl_common.locks import hold_exclusive_lock
from etl_common.sandbox import HOST, find_available_port
from etl_common.sandbox.installation import ensure_installed

log = logging.getLogger(__name__)

_PACKAGE = "rabbitmq-server=4.2"  # the newest series on conda-forge
# Linux packages put a wrapper on the PATH that switches to the `rabbitmq` user; these do not.
_SYSTEM_DIRECTORIES = ("/usr/lib/rabbitmq/bin", "/usr/lib64/rabbitmq/bin")
_INSTALL_HINT = (
    "install RabbitMQ (apt install rabbitmq-server, or brew install rabbitmq), "
    "or put micromamba or conda on the PATH"
)
# Executes its arguments and sends them SIGTERM when stdin closes, also if the parent is killed.
_SUPERVISOR_SCRIPT = 'exec 3<&0; (read -r _ <&3; kill $$ 2>/dev/null) & exec "$@" </dev/null 3<&-'


def run_server(port: int, data_directory: Path) -> None:
    """Run the node until SIGINT or SIGTERM. It also reads `data_directory`/conf.d/*.conf."""
    with hold_exclusive_lock(data_directory / "lock"):
        server = install_server()
        environment = _configure_node(server, port, data_directory)
        signal.signal(signal.SIGTERM, signal.default_int_handler)
        log.info("RabbitMQ: --amqp-url amqp://guest:guest@%s:%d", HOST, port)
        try:
            # Otherwise Erlang starts epmd as a daemon that outlives the node.
            with (
                _run_child_process("epmd", environment),
                _run_child_process(server, environment) as node,
            ):
                exit_code = node.wait()
        except KeyboardInterrupt:
            return
    if exit_code:
        raise PipelineError(
            f"RabbitMQ exited with {exit_code}; its log is in {data_directory / 'log'}"
        )


def install_server() -> Path:
    """Return the system's `rabbitmq-server`, or else one that is installed from conda-forge."""
    search_path = os.pathsep.join([*_SYSTEM_DIRECTORIES, *os.get_exec_path()])
    if server_path := shutil.which("rabbitmq-server", path=search_path):
        return Path(server_path)
    directory = get_cache_directory("rabbitmq") / _PACKAGE.partition("=")[2]
    return ensure_installed("RabbitMQ", directory, "bin/rabbitmq-server", _create_environment)


def _create_environment(directory: Path) -> None:
    """Create a conda environment with RabbitMQ in `directory`."""
    conda = next(filter(None, map(shutil.which, ("micromamba", "mamba", "conda"))), None)
    if conda is None:
        raise UsageError(f"RabbitMQ is not installed: {_INSTALL_HINT}")
    channel_options = ["--override-channels", "--channel", "conda-forge"]
    command = [conda, "create", "--yes", "--prefix", str(directory), *channel_options, _PACKAGE]
    result = subprocess.run(command, capture_output=True, text=True)
    if result.returncode:
        raise UsageError(f"{conda} failed; {_INSTALL_HINT}:\n{result.stderr.strip()[-1000:]}")


def _configure_node(server: Path, port: int, data_directory: Path) -> dict[str, str]:
    """Write rabbitmq.conf, and return an environment that confines the node to `data_directory`."""
    (data_directory / "conf.d").mkdir(exist_ok=True)
    (data_directory / "rabbitmq.conf").write_text(f"listeners.tcp.1 = {HOST}:{port}\n")
    interface = HOST.replace(".", ",")
    settings = {
        "PATH": os.pathsep.join([str(server.parent), *os.get_exec_path()]),
        "HOME": data_directory,
        "LANG": "C.UTF-8",
        "ERL_CRASH_DUMP_SECONDS": 0,
        "ERL_EPMD_ADDRESS": HOST,
        "ERL_EPMD_PORT": find_available_port(0),
        "RABBITMQ_DIST_PORT": find_available_port(0),
        "RABBITMQ_NODENAME": "sandbox@localhost",
        "RABBITMQ_CONF_ENV_FILE": data_directory / "rabbitmq-env.conf",
        "RABBITMQ_CONFIG_FILE": data_directory / "rabbitmq.conf",
        "RABBITMQ_CONFIG_FILES": data_directory / "conf.d",
        "RABBITMQ_ADVANCED_CONFIG_FILE": data_directory / "advanced.config",
        "RABBITMQ_ENABLED_PLUGINS_FILE": data_directory / "enabled_plugins",
        "RABBITMQ_MNESIA_BASE": data_directory / "data",
        "RABBITMQ_LOG_BASE": data_directory / "log",
        "RABBITMQ_SERVER_ADDITIONAL_ERL_ARGS": f"-kernel inet_dist_use_interface {{{interface}}}",
    }
    return {name: str(value) for name, value in settings.items()}


@contextmanager
def _run_child_process(
    program: str | Path, environment: Mapping[str, str]
) -> Iterator[subprocess.Popen]:
    """Run `program` until the block or this process ends, and wait for it to stop."""
    command = ["/bin/sh", "-c", _SUPERVISOR_SCRIPT, "sh", program]
    streams: dict = {"stdin": subprocess.PIPE, "stdout": subprocess.DEVNULL}
    with subprocess.Popen(command, env=environment, **streams) as child:
        try:
            yield child
        finally:
            child.communicate()  # closes the pipe
