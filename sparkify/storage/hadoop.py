"""HDFS, or any other file system of the Hadoop client inside Apache Spark."""

import tempfile
from typing import TYPE_CHECKING, Any, BinaryIO, cast, override

from etl_common.errors import UsageError
from sparkify.storage.base import FileVersion, Storage, has_jvm

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

_COPY_BUFFER_BYTES = 1 << 20


class HadoopStorage(Storage):
    """A directory that is accessed through the driver's JVM."""

    supports_workers = False

    def __init__(self, url: str, spark: SparkSession) -> None:
        if not has_jvm(spark):
            raise UsageError(f"{url}: this path needs --engine spark or spark-submit")
        context: Any = spark.sparkContext
        self._gateway = context._gateway
        self._hadoop = context._jvm.org.apache.hadoop
        self._path_class = self._hadoop.fs.Path
        self._copy_bytes = self._hadoop.io.IOUtils.copyBytes
        self._file_output_class = context._jvm.java.io.FileOutputStream
        path = self._path_class(url)
        self._filesystem = path.getFileSystem(context._jsc.hadoopConfiguration())
        super().__init__(url, self._filesystem.makeQualified(path).toString())

    @override
    def list_files(self, directory: str = "") -> dict[str, FileVersion]:
        files = {}
        start = self._get_path(directory)
        pending_directories = [start] if self._filesystem.exists(start) else []
        while pending_directories:
            for status in self._filesystem.listStatus(pending_directories.pop()):
                if status.isDirectory():
                    pending_directories.append(status.getPath())
                else:
                    name = status.getPath().toString()[len(self.root) + 1 :]
                    files[name] = FileVersion(status.getLen(), status.getModificationTime())
        return files

    @override
    def open(self, name: str) -> BinaryIO:
        # Reading a Java stream through Py4J is slow, so the JVM copies it to a local file.
        local_file = tempfile.NamedTemporaryFile(prefix="sparkify_")  # noqa: SIM115
        stream = self._filesystem.open(self._get_path(name))
        self._copy_bytes(stream, self._file_output_class(local_file.name), _COPY_BUFFER_BYTES, True)
        return cast("BinaryIO", local_file)

    @override
    def write_bytes(self, name: str, content: bytes) -> None:
        with tempfile.NamedTemporaryFile(prefix="sparkify_") as local_file:
            local_file.write(content)
            local_file.flush()
            source = self._path_class(local_file.name)
            self._filesystem.copyFromLocalFile(source, self._get_path(name))

    @override
    def replace_file(self, name: str, content: bytes) -> None:
        self.write_bytes(f"{name}.tmp", content)
        self.move_file(f"{name}.tmp", name)

    @override
    def move_file(self, name: str, destination_name: str) -> None:
        rename_class = self._hadoop.fs.Options.Rename
        options = self._gateway.new_array(rename_class, 1)
        options[0] = rename_class.OVERWRITE
        destination = self._get_path(destination_name)
        self._filesystem.mkdirs(destination.getParent())
        self._hadoop.fs.FileUtil.rename(
            self._filesystem, self._get_path(name), destination, options
        )

    @override
    def delete_file(self, name: str) -> None:
        self._filesystem.delete(self._get_path(name), False)

    @override
    def delete_directory(self, name: str) -> None:
        self._filesystem.delete(self._get_path(name), True)

    def _get_path(self, name: str) -> Any:
        """Return the Hadoop `Path` of `name`."""
        return self._path_class(f"{self.root}/{name}")
