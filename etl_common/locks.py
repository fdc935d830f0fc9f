"""`flock` locks. The kernel releases them when the process exits, also after SIGKILL."""

import fcntl
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import TextIO

from etl_common.errors import LockHeldError


def hold_exclusive_lock(path: Path, *, wait: bool = False) -> AbstractContextManager[TextIO]:
    """Lock `path` for a block. Unless `wait` is set, raise LockHeldError if it is locked."""
    return _hold_lock(path, fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB))


def hold_shared_lock(path: Path) -> AbstractContextManager[TextIO]:
    """Hold a shared lock on `path` for a block, after any exclusive lock is released."""
    return _hold_lock(path, fcntl.LOCK_SH)


def is_locked(path: Path) -> bool:
    """Return whether any process holds an exclusive lock on `path`."""
    try:
        with path.open() as lock_file:
            fcntl.flock(lock_file, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except BlockingIOError:
        return True
    except FileNotFoundError:
        pass
    return False


@contextmanager
def _hold_lock(path: Path, operation: int) -> Iterator[TextIO]:
    """Apply the `flock` `operation` to `path` and yield the open lock file."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("a") as lock_file:
        try:
            fcntl.flock(lock_file, operation)
        except BlockingIOError:
            raise LockHeldError(f"another run is active: it holds the lock {path}") from None
        yield lock_file
