"""The interface to the files under one root."""

import hashlib
import re
from abc import ABC, abstractmethod
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO, NamedTuple

from etl_common.errors import UsageError
from etl_common.filesystem import get_cache_directory

if TYPE_CHECKING:
    from pyspark.sql import SparkSession


class FileVersion(NamedTuple):
    """The metadata that distinguishes one version of a file from the next."""

    size: int
    modified: int  # in the file system's unit; only compared within one storage


class Storage(ABC):
    """Files named by relative paths with forward slashes.

    `location` is the root as the user gave it, and `root` is its canonical form.
    """

    is_remote = True  # each file costs a network round trip
    supports_workers = True  # a worker process can read from any offset, and can write

    def __init__(self, location: str, root: str) -> None:
        self.location = location.rstrip("/")
        self.root = root.rstrip("/")

    @abstractmethod
    def list_files(self, directory: str = "") -> dict[str, FileVersion]:
        """List the files at any depth under `directory`; a missing directory has none."""

    @abstractmethod
    def open(self, name: str) -> BinaryIO:
        """Open the file `name` for reading."""

    @abstractmethod
    def write_bytes(self, name: str, content: bytes) -> None:
        """Create the file `name`. It is durable only after `sync_files`."""

    @abstractmethod
    def move_file(self, name: str, destination_name: str) -> None:
        """Rename the file `name`, replacing `destination_name` atomically."""

    @abstractmethod
    def delete_file(self, name: str) -> None:
        """Delete the file `name`."""

    @abstractmethod
    def delete_directory(self, name: str) -> None:
        """Delete the directory `name` and its content, if it exists."""

    def has_root(self) -> bool:
        """Return whether the root exists. An empty prefix on a server counts as existing."""
        return True

    def read_bytes(self, name: str) -> bytes:
        """Return the content of the file `name`."""
        with self.open(name) as stream:
            return stream.read()

    def read_prefix(self, name: str, byte_count: int) -> bytes:
        """Return the first `byte_count` bytes of the file `name`, or fewer if it is shorter."""
        with self.open(name) as stream:
            return stream.read(byte_count)

    def replace_file(self, name: str, content: bytes) -> None:
        """Create or replace the file `name` atomically and durably, as a server's write does."""
        self.write_bytes(name, content)

    def sync_files(self, names: Iterable[str]) -> None:  # noqa: B027
        """Make the files `names` durable. On a server they already are."""

    def get_url(self, name: str, spark: SparkSession) -> str:
        """Return the URL under which the engine `spark` finds the file `name`."""
        if re.search(r"[*?\[\]{}\\%#]", self.root):
            raise UsageError(f"{self.location}: choose an output path without * ? [ ] {{ }} \\ % #")
        return f"{self.root}/{name}"

    def get_lock_path(self, name: str) -> Path:
        """Return the lock file that serialises the writers on this machine."""
        digest = hashlib.sha256(self.root.encode()).hexdigest()
        return get_cache_directory("sparkify") / f"{digest}.lock"


def has_jvm(spark: SparkSession) -> bool:
    """Return whether `spark` has its own Java process, unlike a Spark Connect client."""
    return ".connect." not in type(spark).__module__
