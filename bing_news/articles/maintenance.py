"""Keep the number of table files, and the disk space, proportional to the articles."""

from pathlib import Path

from deltalake import DeltaTable

# An update rewrites each file that it touches, so files stay small.
_TARGET_FILE_BYTES = 16_000_000
MAX_SMALL_FILES = 24


def compact_table(table: DeltaTable) -> None:
    """Combine the small files if there are over `MAX_SMALL_FILES`, and expire old log entries."""
    sizes = table.get_add_actions().column("size_bytes").to_pylist()
    if sum(size < _TARGET_FILE_BYTES // 2 for size in sizes) > MAX_SMALL_FILES:
        table.optimize.compact(target_size=_TARGET_FILE_BYTES)
        table.create_checkpoint()
        table.cleanup_metadata()


def delete_unused_files(table: DeltaTable, table_path: Path, retained_version: int | None) -> None:
    """Delete the data files that neither the latest version nor `retained_version` uses.

    This includes the orphans of a killed write. The caller must hold the directory's lock.
    """
    names = table.vacuum(
        retention_hours=0,
        enforce_retention_duration=False,
        dry_run=True,
        full=True,
        keep_versions=[table.version()] + ([] if retained_version is None else [retained_version]),
    )
    # A real vacuum would add two commits, and would delete a user's own files too.
    for name in names:
        if name.startswith("part-") and name.endswith(".parquet"):
            (table_path / name).unlink(missing_ok=True)
            (table_path / f".{name}.crc").unlink(missing_ok=True)
