"""A directory on this machine."""

import os
import re
import shutil
import tempfile
from collections.abc import Iterable
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO, override

from pyarrow import fs

from etl_common.errors import UsageError
from etl_common.filesystem import sync_files, write_atomically
from sparkify.storage.base import FileVersion, Storage, has_jvm

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

_GLOB_CHARACTER = re.compile(r"[*?\[\]{}\\:]")


class LocalStorage(Storage):
    """A directory on this machine."""

    is_remote = False

    def __init__(self, path: str) -> None:
        super().__init__(path, str(Path(path).expanduser().resolve()))

    def __reduce__(self) -> tuple[Any, ...]:
        return LocalStorage, (self.root,)

    @override
    def list_files(self, directory: str = "") -> dict[str, FileVersion]:
        if Path(self.root).is_file():
            raise UsageError(f"{self.location} is a file: give a directory")
        selector = fs.FileSelector(f"{self.root}/{directory}", allow_not_found=True, recursive=True)
        return {
            info.path[len(self.root) + 1 :]: FileVersion(info.size, info.mtime_ns)
            for info in fs.LocalFileSystem().get_file_info(selector)
            if info.is_file
        }

    @override
    def has_root(self) -> bool:
        return Path(self.root).is_dir()

    @override
    def open(self, name: str) -> BinaryIO:
        return Path(self.root, name).open("rb")

    @override
    def read_prefix(self, name: str, byte_count: int) -> bytes:
        # For a one-song file, a Path or a file object takes as long as the system calls.
        descriptor = os.open(f"{self.root}/{name}", os.O_RDONLY)
        try:
            content = os.read(descriptor, byte_count)
        finally:
            os.close(descriptor)
        return content if len(content) == byte_count else super().read_prefix(name, byte_count)

    @override
    def write_bytes(self, name: str, content: bytes) -> None:
        self._create_parent(name).write_bytes(content)

    @override
    def replace_file(self, name: str, content: bytes) -> None:
        with write_atomically(Path(self.root, name)) as temporary_path:
            temporary_path.write_bytes(content)

    @override
    def sync_files(self, names: Iterable[str]) -> None:
        sync_files(Path(self.root, name) for name in names)

    @override
    def move_file(self, name: str, destination_name: str) -> None:
        Path(self.root, name).replace(self._create_parent(destination_name))

    @override
    def delete_file(self, name: str) -> None:
        Path(self.root, name).unlink()
        with suppress(OSError):  # raised by the first parent that is not empty
            for parent in Path(name).parents[:-1]:
                Path(self.root, parent).rmdir()

    @override
    def delete_directory(self, name: str) -> None:
        with suppress(FileNotFoundError):
            shutil.rmtree(Path(self.root, name))

    @override
    def get_url(self, name: str, spark: SparkSession) -> str:
        root = f"{self._link.name}/lake" if _GLOB_CHARACTER.search(self.root) else self.root
        # On a cluster, a path without a scheme would mean HDFS.
        return f"{'file://' if has_jvm(spark) else ''}{root}/{name}"

    @override
    def get_lock_path(self, name: str) -> Path:
        return Path(self.root, name)

    def _create_parent(self, name: str) -> Path:
        """Create the directory of the file `name`, and return the file's path."""
        path = Path(self.root, name)
        path.parent.mkdir(parents=True, exist_ok=True)
        return path

    @cached_property
    def _link(self) -> tempfile.TemporaryDirectory[str]:
        """A directory with a symbolic link to a root that an engine would read as a glob."""
        directory = tempfile.TemporaryDirectory(prefix="sparkify_")
        Path(directory.name, "lake").symlink_to(self.root)
        return directory
