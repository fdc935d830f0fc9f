"""Rename staged partitions into the summary, on any Hadoop file system."""

from __future__ import annotations

import uuid
from collections.abc import Iterable
from typing import Any

from pyspark.sql import SparkSession


class PartitionPublisher:
    """The summary's directory, and a staging directory beside it that no table reads."""

    def __init__(self, spark: SparkSession, summary_location: str) -> None:
        session: Any = spark
        self._jvm = session._jvm
        self._create_path = self._jvm.org.apache.hadoop.fs.Path
        configuration = session._jsc.hadoopConfiguration()
        self.file_system = self._create_path(summary_location).getFileSystem(configuration)
        self._summary_location = summary_location
        self._staging_root = f"{summary_location}.staging"
        # The name is unique because tasks of a killed load may still be writing.
        self.staging_location = f"{self._staging_root}/{uuid.uuid4().hex}"
        self._holds_only_copy = False

    def get_total_size(self, file_locations: Iterable[str]) -> int:
        """Return the size of the files in bytes."""
        paths = map(self._create_path, file_locations)
        return sum(self.file_system.getFileStatus(path).getLen() for path in paths)

    def publish_partition(self, filedate: str, country: str) -> None:
        """Replace `filedate`, or only its `country`, with the staged rows, which may be none."""
        name = f"p_filedate={filedate}"
        if country:
            catalog = self._jvm.org.apache.spark.sql.catalyst.catalog.ExternalCatalogUtils
            name += f"/p_country_name={catalog.escapePathName(country)}"
        live_path = self._create_path(f"{self._summary_location}/{name}")
        staged_path = self._create_path(f"{self.staging_location}/{name}")
        backup_path = self._create_path(f"{self.staging_location}/replaced_{filedate}")
        has_staged_rows = self.file_system.exists(staged_path)
        self.file_system.mkdirs(live_path.getParent())
        self._holds_only_copy = True
        try:
            if self.file_system.exists(live_path):
                self._rename_directory(live_path, backup_path)
            if has_staged_rows:
                self._rename_directory(staged_path, live_path)
        except BaseException:
            if self.file_system.exists(backup_path) and not self.file_system.exists(live_path):
                self._rename_directory(backup_path, live_path)
            self._holds_only_copy = False
            raise
        self._holds_only_copy = False

    def clear_staging(self) -> None:
        """Delete the staging files of all loads, unless an old partition could not be restored."""
        if not self._holds_only_copy:
            self.file_system.delete(self._create_path(self._staging_root), True)

    def _rename_directory(self, source_path: Any, destination_path: Any) -> None:
        """Rename a directory. Hadoop reports a failure by an exception or by returning false."""
        if not self.file_system.rename(source_path, destination_path):
            raise OSError(
                f"cannot rename {source_path.toString()} to {destination_path.toString()}"
            )
