"""The file system of the tables: a local directory, or any URI that `hdfs dfs` supports."""

import re
import shutil
import subprocess
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Protocol

from etl_common.errors import PipelineError
from etl_common.filesystem import write_atomically
from zomato_etl.app.config.job_config import JobConfig
from zomato_etl.app.hadoop.launch_commands import build_hdfs_launcher

_NOT_FOUND_MESSAGE = "No such file or directory"
_JVM_NOTICE = re.compile(r"^(?:WARNING: |Picked up ).*\n", re.MULTILINE)
_FILE_LISTING = re.compile(r"-.*? (?P<size>\d+) \d{4}-\d\d-\d\d \d\d:\d\d (?P<path>.+)")


class FileSystem(Protocol):
    """Operations on locations, which are URIs. Names that start with `.` or `_` are hidden."""

    is_local: bool

    def move_from_local(self, files: Mapping[str, Path]) -> None:
        """Move local files to their locations. No reader sees a partial file."""

    def create_directories(self, directories: Sequence[str]) -> None:
        """Create `directories` as the job's user. Hive may create them as its own user."""

    def copy_to_local(self, directory: str, destination_path: Path) -> None:
        """Copy `directory` to the new local directory `destination_path`."""

    def list_names(self, directory: str) -> list[str]:
        """Return the names in `directory`, which need not exist."""

    def list_file_sizes(self, directory: str) -> dict[str, int]:
        """Return the size of each file at any depth under `directory`, by relative path."""

    def remove_paths(self, locations: Sequence[str]) -> None:
        """Delete files, or directories with their content. They need not exist."""


def open_file_system(config: JobConfig) -> FileSystem:
    """Return the file system for the scheme of hdfs_root."""
    return _LocalFileSystem() if config.tables.root_location.startswith("file:") else _Hdfs(config)


def _is_visible(relative_path: str) -> bool:
    """Return whether Hive and Spark read the file `relative_path`."""
    return not any(name.startswith((".", "_")) for name in relative_path.split("/"))


def _get_local_path(location: str) -> Path:
    """Return the path of a `file:` URI. As in Hadoop, it is not percent-encoded."""
    return Path(location.removeprefix("file:"))


class _LocalFileSystem:
    """A local directory in place of HDFS."""

    is_local = True

    def move_from_local(self, files: Mapping[str, Path]) -> None:
        """See `FileSystem`."""
        for location, source_path in files.items():
            with write_atomically(_get_local_path(location)) as temporary_path:
                shutil.move(source_path, temporary_path)

    def create_directories(self, directories: Sequence[str]) -> None:
        """See `FileSystem`."""
        for directory in directories:
            _get_local_path(directory).mkdir(parents=True, exist_ok=True)

    def copy_to_local(self, directory: str, destination_path: Path) -> None:
        """See `FileSystem`."""
        _get_local_path(directory).copy(destination_path)

    def list_names(self, directory: str) -> list[str]:
        """See `FileSystem`."""
        return [path.name for path in _get_local_path(directory).glob("[!._]*")]

    def list_file_sizes(self, directory: str) -> dict[str, int]:
        """See `FileSystem`."""
        root = _get_local_path(directory)
        paths = (parent / name for parent, _, names in root.walk() for name in names)
        relative_paths = {str(path).removeprefix(f"{root}/"): path for path in paths}
        return {
            name: path.stat().st_size for name, path in relative_paths.items() if _is_visible(name)
        }

    def remove_paths(self, locations: Sequence[str]) -> None:
        """See `FileSystem`."""
        for path in map(_get_local_path, locations):
            if path.is_dir():
                shutil.rmtree(path)
            else:
                path.unlink(missing_ok=True)


class _Hdfs:
    """The cluster's `hdfs` command. Each call starts a JVM, so paths are batched."""

    is_local = False

    def __init__(self, config: JobConfig) -> None:
        self._launcher, self._environment = build_hdfs_launcher(config), config.environment
        self._upload_directory = f"{config.tables.root_location}/.incoming"

    def move_from_local(self, files: Mapping[str, Path]) -> None:
        """See `FileSystem`. A file is visible during its upload, so it is renamed afterwards."""
        uploads: dict[str, list[str]] = {}
        for location, source_path in files.items():
            directory = location.rpartition("/")[0]
            uploads.setdefault(directory, []).append(f"{self._upload_directory}/{source_path.name}")
        self._run_dfs("-mkdir", "-p", self._upload_directory, *uploads)
        source_uris = [source_path.as_uri() for source_path in files.values()]
        self._run_dfs("-put", "-f", *source_uris, self._upload_directory)
        self._run_dfs("-rm", "-f", *files)
        for directory, locations in uploads.items():
            self._run_dfs("-mv", *locations, directory)
        for source_path in files.values():
            source_path.unlink()

    def create_directories(self, directories: Sequence[str]) -> None:
        """See `FileSystem`."""
        if directories:
            self._run_dfs("-mkdir", "-p", *directories)

    def copy_to_local(self, directory: str, destination_path: Path) -> None:
        """See `FileSystem`."""
        self._run_dfs("-get", directory, destination_path.as_uri())

    def list_names(self, directory: str) -> list[str]:
        """See `FileSystem`."""
        lines = self._run_dfs("-ls", "-C", directory, missing_ok=True).splitlines()
        return list(filter(_is_visible, (line.rpartition("/")[2] for line in lines if "/" in line)))

    def list_file_sizes(self, directory: str) -> dict[str, int]:
        """See `FileSystem`."""
        sizes = {}
        prefix = "/".join(directory.split("/")[-2:]) + "/"
        for line in self._run_dfs("-ls", "-R", directory, missing_ok=True).splitlines():
            if match := _FILE_LISTING.fullmatch(line):
                sizes[match["path"].rpartition(prefix)[2]] = int(match["size"])
        return {name: size for name, size in sizes.items() if _is_visible(name)}

    def remove_paths(self, locations: Sequence[str]) -> None:
        """See `FileSystem`."""
        if locations:
            self._run_dfs("-rm", "-r", "-f", *locations)

    def _run_dfs(self, *arguments: str, missing_ok: bool = False) -> str:
        """Run one `hdfs dfs` command and return its stdout."""
        command = [*self._launcher, "dfs", *arguments]
        process = subprocess.run(
            command, env=self._environment, stdin=subprocess.DEVNULL, capture_output=True, text=True
        )
        if process.returncode and not (missing_ok and _NOT_FOUND_MESSAGE in process.stderr):
            message = _JVM_NOTICE.sub("", process.stderr).strip()[-1000:]
            raise PipelineError(f"hdfs dfs {arguments[0]}: {message}")
        return process.stdout
