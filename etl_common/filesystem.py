"""Atomic and durable file writes, and the cache directory."""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

_MAX_CONCURRENT_SYNCS = 32


@contextmanager
def write_atomically(destination_path: Path) -> Iterator[Path]:
    """Yield a temporary path, which is renamed to `destination_path` if the block succeeds."""
    destination_path.parent.mkdir(parents=True, exist_ok=True)
    temporary_path = destination_path.with_name(f".{destination_path.name}.{os.getpid()}.tmp")
    try:
        yield temporary_path
        _sync_file(temporary_path)
        temporary_path.replace(destination_path)
    finally:
        temporary_path.unlink(missing_ok=True)


def sync_files(paths: Iterable[Path]) -> None:
    """Call fsync on `paths` concurrently, so that the calls share disk flushes."""
    from concurrent.futures import ThreadPoolExecutor

    with ThreadPoolExecutor(_MAX_CONCURRENT_SYNCS) as pool:
        list(pool.map(_sync_file, paths))


def get_cache_directory(name: str) -> Path:
    """Return the per-user cache directory `name`. Its content can be deleted at any time."""
    from platformdirs import user_cache_path

    return user_cache_path("batch-pipelines") / name


def _sync_file(path: Path) -> None:
    """Call fsync on `path`."""
    with path.open("rb") as file:
        os.fsync(file.fileno())
