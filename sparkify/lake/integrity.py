"""Record the size and the checksum of a lake's files, and find the files that differ from them."""

from collections.abc import Collection, Mapping

import pyarrow as pa
import pyarrow.parquet as pq
from xxhash import xxh3_64_intdigest

from sparkify.lake.layout import MANIFEST_FILE
from sparkify.lake.manifest import Part, TableFile
from sparkify.storage.base import FileVersion, Storage


def inspect_table_file(table: str, content: bytes) -> TableFile:
    """Return the manifest entry of a Parquet file of `table` with the bytes `content`."""
    file = pq.ParquetFile(pa.BufferReader(content))
    row_count = file.metadata.num_rows
    matched_count = row_count - file.read(["song_id"])[0].null_count if table == "songplays" else 0
    return TableFile(len(content), xxh3_64_intdigest(content), row_count, matched_count)


def find_corrupt_files(
    storage: Storage,
    listing: Mapping[str, FileVersion],
    expected_files: Mapping[str, Part | TableFile],
    verified_names: Collection[str] = (),
) -> set[str]:
    """Return the `expected_files` that are missing from `listing` or have other content.

    Every size is compared. A checksum is compared for `verified_names`, and for each file that
    is not older than the manifest, since only another program modifies a file after the commit.
    """
    commit_time = listing[MANIFEST_FILE].modified if MANIFEST_FILE in listing else 0

    def is_corrupt(name: str, expected: Part | TableFile) -> bool:
        """Return whether the file `name` differs from `expected`."""
        if name not in listing:
            return True
        size, modified = listing[name]
        if expected.size is None:  # format 1
            return name.endswith(".parquet") and not _has_parquet_footer(storage, name)
        return size != expected.size or (
            (modified >= commit_time or name in verified_names)
            and xxh3_64_intdigest(storage.read_bytes(name)) != expected.checksum
        )

    return {name for name, expected in expected_files.items() if is_corrupt(name, expected)}


def _has_parquet_footer(storage: Storage, name: str) -> bool:
    """Return whether the metadata of the Parquet file `name` can be read."""
    with storage.open(name) as stream:
        try:
            pq.read_metadata(stream)
        except OSError, pa.ArrowException:
            return False
    return True
