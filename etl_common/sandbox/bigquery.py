"""Install and run `local-bigquery`, which needs Python 3.13 and so an environment of its own."""

import hashlib
import logging
import os
import subprocess
from pathlib import Path

from etl_common.bigquery.client import EMULATOR_PROJECT
from etl_common.errors import PipelineError, UsageError
from etl_common.filesystem import get_cache_directory
from etl_common.sandbox import HOST
from etl_common.sandbox.installation import ensure_installed

log = logging.getLogger(__name__)

_PYTHON_VERSION = "3.13"
_REQUIREMENTS_PATH = Path(__file__).with_name("bigquery_requirements.txt")
_SERVER_PATH = Path(__file__).with_name("bigquery_server.py")
_INSTALL_EXTENSION_SCRIPT = "import duckdb, sys; duckdb.install_extension(sys.argv[1])"


def run_server(port: int, data_directory: Path) -> None:
    """Replace this process with the emulator, so that it receives every signal."""
    if "'" in str(data_directory):
        raise UsageError(f"--data-dir={data_directory}: the emulator rejects a path with a quote")
    python_path = install_emulator()
    data_directory.mkdir(parents=True, exist_ok=True)
    log.info(
        "BigQuery emulator: --project %s --endpoint http://%s:%d", EMULATOR_PROJECT, HOST, port
    )
    environment = {
        "HOME": str(python_path.parents[1]),
        "DATA_DIR": str(data_directory),
        "DEFAULT_PROJECT_ID": EMULATOR_PROJECT,
    }
    os.execve(python_path, (python_path, "-I", _SERVER_PATH, HOST, str(port)), environment)


def install_emulator() -> Path:
    """Return the Python executable of the emulator's environment, which is created if needed."""
    requirements = [
        line for line in _REQUIREMENTS_PATH.read_text().splitlines() if not line.startswith("#")
    ]
    version = hashlib.sha256(" ".join(requirements).encode()).hexdigest()[:12]
    directory = get_cache_directory("bigquery-emulator") / version
    return ensure_installed("the BigQuery emulator", directory, "bin/python", _create_environment)


def _create_environment(directory: Path) -> None:
    """Create a virtual environment with the emulator and its DuckDB extensions in `directory`."""
    from uv import find_uv_bin

    uv, python_path = find_uv_bin(), directory / "bin" / "python"
    search_path = _build_python_search_path()
    _run_step(uv, "venv", "--no-project", "--python", _PYTHON_VERSION, directory, PATH=search_path)
    _run_step(uv, "pip", "install", "--python", python_path, "--requirement", _REQUIREMENTS_PATH)
    # DuckDB verifies the signature of an extension and stores it under HOME.
    for extension in sorted(directory.rglob("*.duckdb_extension")):
        _run_step(
            python_path, "-I", "-c", _INSTALL_EXTENSION_SCRIPT, extension, HOME=str(directory)
        )


def _build_python_search_path() -> str:
    """Return a PATH on which uv finds a Python that pyenv has installed but not selected."""
    pyenv_root = Path(os.environ.get("PYENV_ROOT") or Path.home() / ".pyenv")
    directories = sorted(pyenv_root.glob(f"versions/{_PYTHON_VERSION}.*/bin"))
    return os.pathsep.join([*map(str, directories), *os.get_exec_path()])


def _run_step(*command: str | Path, **environment: str) -> None:
    """Run one installation command. Its output is shown only if it fails."""
    result = subprocess.run(command, env=os.environ | environment, capture_output=True, text=True)
    if result.returncode:
        raise PipelineError(f"cannot install the BigQuery emulator:\n{result.stderr.strip()}")
