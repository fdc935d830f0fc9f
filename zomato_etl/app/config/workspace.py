"""The paths of a workspace: the directory with one installation's input, settings and state."""

import os
import shutil
import sys
from pathlib import Path

from etl_common.errors import UsageError

PACKAGE_DIRECTORY = Path(__file__).resolve().parents[2]
SAMPLE_DIRECTORY = PACKAGE_DIRECTORY.parent / "zomato_raw_files"
PACKAGED_WRAPPER = PACKAGE_DIRECTORY / "script" / "zomato_wrapper.sh"
# The variable for `--config`, through which every subprocess reads the same settings.
CONFIG_VARIABLE = "ZOMATO_CONFIG"
_MIN_FREE_BYTES = 1 << 20


class Workspace:
    """The paths under the directory `root`. `properties_path` is the value of `--config`."""

    def __init__(self, root: Path, properties_path: Path | None = None) -> None:
        self.root = root.resolve()
        self.etl_directory = self.root / "zomato_etl"
        self.json_directory = self.etl_directory / "source" / "json"
        self.csv_directory = self.etl_directory / "source" / "csv"
        self.archive_directory = self.etl_directory / "archive"
        self.log_directory = self.etl_directory / "logs"
        self.jar_directory = self.etl_directory / "spark" / "jars"
        self.check_directory = self.etl_directory / "hive" / "checks"
        self.wrapper_path = self.etl_directory / "script" / PACKAGED_WRAPPER.name
        self.default_properties_path = self.etl_directory / "script" / "zomato.properties"
        self.properties_path = Path(
            properties_path or os.environ.get(CONFIG_VARIABLE) or self.default_properties_path
        )
        self.reject_directory = self.root / "rejects"
        self.quarantine_directory = self.root / "quarantine"
        self.state_directory = self.root / ".zomato"
        self.database_path = self.state_directory / "ledger.db"
        self.lock_path = self.state_directory / "wrapper.lock"
        self.start_failure_path = self.state_directory / "start_failure.txt"
        self.snapshot_directory = self.state_directory / "snapshots"
        self.scratch_directory = self.state_directory / "scratch"
        self.warehouse_directory = self.state_directory / "warehouse"

    @property
    def variables(self) -> dict[str, str]:
        """The variables that make a subprocess use this workspace, settings file and Python."""
        return {
            "ZOMATO_WORKSPACE": str(self.root),
            "ZOMATO_PYTHON": sys.executable,
            CONFIG_VARIABLE: str(self.properties_path.absolute()),
        }

    def find_resource(self, relative_path: str) -> Path:
        """Return the workspace's override of the packaged file `relative_path`, or that file."""
        override_path = self.etl_directory / relative_path
        return override_path if override_path.is_file() else PACKAGE_DIRECTORY / relative_path

    def resolve_path(self, path_setting: str) -> Path:
        """Resolve a path from the settings, which is relative to `root`."""
        return self.root / Path(path_setting).expanduser()

    def create_state_directories(self) -> None:
        """Create the state directories with mode 700, because they contain passwords."""
        for directory in (
            self.state_directory,
            self.snapshot_directory,
            self.scratch_directory,
            self.warehouse_directory,
        ):
            directory.mkdir(mode=0o700, exist_ok=True)

    def is_disk_full(self) -> bool:
        """Return whether the disk of `root` is full, which a JVM rarely reports."""
        return shutil.disk_usage(self.root).free < _MIN_FREE_BYTES


def find_workspace(directory: Path | None = None, properties_path: Path | None = None) -> Workspace:
    """Return the workspace at or above `directory`, which defaults to the working directory."""
    start = (directory or Path.cwd()).resolve()
    for candidate in (start, *start.parents) if start.is_dir() else ():
        if (workspace := Workspace(candidate, properties_path)).default_properties_path.is_file():
            return workspace
    raise UsageError(
        f"no workspace at or above {start}: pass -w DIR, or create one with `zomato init DIR`"
    )
