"""Settings of a batch process that take effect before its libraries load."""

import atexit
import gc
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager

_ALLOCATION_THRESHOLD = 1_000_000


def reduce_garbage_collection() -> None:
    """Collect rarely, and not at exit: modules and decoded rows form no garbage cycles."""
    gc.set_threshold(_ALLOCATION_THRESHOLD)
    atexit.register(gc.freeze)


def configure_native_libraries() -> None:
    """Disable BLAS threads, which spin while idle, and huge pages, which are zeroed whole."""
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    os.environ.setdefault("MIMALLOC_ALLOW_THP", "0")


@contextmanager
def block_imports(*module_names: str) -> Iterator[None]:
    """Make an import of `module_names` fail in the block, unless the module is already loaded."""
    blocked_names = set(module_names) - sys.modules.keys()
    sys.modules.update(dict.fromkeys(blocked_names))  # type: ignore[arg-type]
    try:
        yield
    finally:
        for name in blocked_names:
            del sys.modules[name]
