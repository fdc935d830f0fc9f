"""Open a lake for queries."""

from collections.abc import Iterable

from etl_common.errors import PipelineError
from etl_common.locks import hold_exclusive_lock
from sparkify.lake.integrity import find_corrupt_files
from sparkify.lake.layout import LOCK_FILE, filter_by_directory
from sparkify.lake.transaction import StoredLake, recover_lake, require_manifest
from sparkify.storage.base import Storage


def open_published_lake(storage: Storage) -> StoredLake:
    """Return the lake in `storage`, after finishing a commit that is not fully published."""
    lake = StoredLake(storage)
    require_manifest(storage, lake.listing)
    if lake.manifest.renames is None:
        return lake
    with hold_exclusive_lock(storage.get_lock_path(LOCK_FILE), wait=True):
        return recover_lake(StoredLake(storage))


def require_intact_tables(lake: StoredLake, tables: Iterable[str]) -> None:
    """Raise PipelineError if a file of `tables` is missing or corrupt.

    A local file's checksum is always compared. For a remote file that would double the download.
    """
    files = {
        name: lake.manifest.files[name]
        for table in tables
        for name in filter_by_directory(table, lake.manifest.files)
    }
    verified_names = () if lake.storage.is_remote else files
    if corrupt_names := find_corrupt_files(lake.storage, lake.listing, files, verified_names):
        raise PipelineError(
            f"{lake.storage.location}/{min(corrupt_names)} is missing or corrupt: "
            "`sparkify run --verify` repairs the lake"
        )
