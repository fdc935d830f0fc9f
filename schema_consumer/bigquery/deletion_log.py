"""Record on this machine when a table or dataset was last deleted.

Metadata is eventually consistent: BigQuery can lose rows that are streamed into a table soon
after a table of the same name was deleted.
"""

import hashlib
import logging
import time
from contextlib import suppress
from pathlib import Path

from etl_common.filesystem import get_cache_directory

log = logging.getLogger(__name__)

_RETENTION_SECONDS = 3600


class DeletionLog:
    """One empty file per recent deletion in a project. Its mtime is the time of the deletion."""

    def __init__(self, project_url: str) -> None:
        self._project_url = project_url
        self._directory = get_cache_directory("consumer-deletions") / "v1"
        self._unsaved_times: dict[str, float] = {}

    def record_deletion(self, resource: str) -> None:
        """Record that `resource` is being deleted now, and remove the expired records."""
        try:
            self._directory.mkdir(parents=True, exist_ok=True)
            self._get_path(resource).touch()
        except OSError as error:
            log.warning("The deletion of %s is recorded in memory only: %s", resource, error)
            self._unsaved_times[resource] = time.time()
        with suppress(OSError):
            for path in self._directory.iterdir():
                if path.stat().st_mtime < time.time() - _RETENTION_SECONDS:
                    path.unlink()

    def get_deletion_time(self, table_resource: str) -> float:
        """Return when a table or its dataset was last deleted, or 0."""
        times = []
        for resource in (table_resource, table_resource.partition("/tables/")[0]):
            times.append(self._unsaved_times.get(resource, 0))
            with suppress(OSError):
                times.append(self._get_path(resource).stat().st_mtime)
        return max(times)

    def _get_path(self, resource: str) -> Path:
        """Return the path of the record for `resource`."""
        digest = hashlib.sha256(f"{self._project_url}/{resource}".encode()).hexdigest()
        return self._directory / digest
