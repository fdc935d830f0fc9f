"""A prefix in an S3 bucket. Credentials, region and endpoint come from the AWS_ variables."""

import io
import os
from contextlib import suppress
from typing import BinaryIO, override

from pyarrow import fs

from sparkify.storage.base import FileVersion, Storage

_REQUEST_BYTES = 8 << 20


class S3Storage(Storage):
    """The objects under `bucket/prefix`."""

    def __init__(self, prefix: str) -> None:
        # Hadoop, EMR and Sail all accept the scheme s3a.
        super().__init__(f"s3://{prefix}", f"s3a://{prefix}")
        self._prefix = prefix.rstrip("/")
        endpoint = get_s3_endpoint()
        if endpoint:
            region = get_s3_region() or "us-east-1"
        else:
            region = fs.resolve_s3_region(prefix.partition("/")[0])
        self._filesystem = fs.S3FileSystem(region=region, endpoint_override=endpoint)

    @override
    def list_files(self, directory: str = "") -> dict[str, FileVersion]:
        path = f"{self._prefix}/{directory}".rstrip("/")
        selector = fs.FileSelector(path, allow_not_found=True, recursive=True)
        return {
            info.path[len(self._prefix) + 1 :]: FileVersion(info.size, info.mtime_ns)
            for info in self._filesystem.get_file_info(selector)
            if info.is_file
        }

    @override
    def open(self, name: str) -> BinaryIO:
        stream = self._filesystem.open_input_file(f"{self._prefix}/{name}")
        return io.BufferedReader(stream, min(stream.size() + 1, _REQUEST_BYTES))

    @override
    def read_bytes(self, name: str) -> bytes:
        with self._filesystem.open_input_file(f"{self._prefix}/{name}") as stream:
            return stream.read()

    @override
    def write_bytes(self, name: str, content: bytes) -> None:
        with self._filesystem.open_output_stream(f"{self._prefix}/{name}", None) as stream:
            stream.write(content)

    @override
    def move_file(self, name: str, destination_name: str) -> None:
        self._filesystem.move(f"{self._prefix}/{name}", f"{self._prefix}/{destination_name}")

    @override
    def delete_file(self, name: str) -> None:
        self._filesystem.delete_file(f"{self._prefix}/{name}")

    @override
    def delete_directory(self, name: str) -> None:
        with suppress(FileNotFoundError):
            self._filesystem.delete_dir(f"{self._prefix}/{name}")


def is_s3_url(location: str) -> bool:
    """Return whether `location` has one of S3's schemes."""
    return location.lower().startswith(("s3://", "s3a://", "s3n://"))


def get_s3_endpoint() -> str | None:
    """Return the URL of the S3 server, if it is not Amazon's."""
    return os.environ.get("AWS_ENDPOINT_URL_S3") or os.environ.get("AWS_ENDPOINT_URL")


def get_s3_region() -> str | None:
    """Return the region that the environment names, if any."""
    return os.environ.get("AWS_REGION") or os.environ.get("AWS_DEFAULT_REGION")
