"""Install a sandbox service once per user, also when several processes start it together."""

import logging
import shutil
from collections.abc import Callable
from pathlib import Path

from etl_common.locks import hold_exclusive_lock

log = logging.getLogger(__name__)


def ensure_installed(
    service_name: str, directory: Path, executable: str, install: Callable[[Path], None]
) -> Path:
    """Call `install(directory)` unless it has completed, and return the path of `executable`.

    An interrupted installation, or one whose `executable` is missing, is deleted and repeated.
    """
    marker_path, executable_path = directory / "finished", directory / executable
    with hold_exclusive_lock(directory.with_name(f"{directory.name}.lock"), wait=True):
        if not (marker_path.exists() and executable_path.exists()):
            log.info("Installing %s in %s", service_name, directory)
            shutil.rmtree(directory, ignore_errors=True)
            install(directory)
            marker_path.touch()
    return executable_path
