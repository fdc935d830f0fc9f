"""Configure a decoding worker. This module imports no library, so it takes effect before any."""

import functools
import sys

from etl_common.process_setup import reduce_garbage_collection

# PyArrow imports these if it can, which takes longer than a small task.
_UNUSED_PACKAGES = ("numpy", "pandas")


class _UnusedPackageBlocker:
    """An import finder that hides `_UNUSED_PACKAGES`."""

    @staticmethod
    def find_spec(name: str, *_arguments: object) -> None:
        """Raise ImportError for an unused package, and leave any other to the next finder."""
        if name in _UNUSED_PACKAGES:
            raise ModuleNotFoundError(f"a decoding worker does not use {name}", name=name)


@functools.cache
def configure_worker() -> None:
    """Block the unused packages and reduce garbage collection in this process."""
    sys.meta_path.insert(0, _UnusedPackageBlocker)
    reduce_garbage_collection()
