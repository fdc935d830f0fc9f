"""Local paths that every Spark engine interprets literally."""

import re
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

_LITERAL_PATH = re.compile(r"[\w./-]+", re.ASCII)


@contextmanager
def create_literal_path(directory: Path) -> Iterator[Path]:
    """Yield an absolute path to `directory` that has no glob or URL-escaped characters.

    Spark and Sail differ on spaces, accents, `%` and wildcards, so a directory with such a path
    is accessed through a temporary symbolic link.
    """
    directory = directory.resolve()
    if _LITERAL_PATH.fullmatch(str(directory)):
        yield directory
        return
    with tempfile.TemporaryDirectory(prefix="spark_path_") as link_directory:
        link = Path(link_directory, "root")
        link.symlink_to(directory)
        yield link
