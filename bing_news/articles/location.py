"""Where the table is, and its version. This module imports no Delta library, so it is fast."""

from pathlib import Path


def get_table_path(output_directory: Path) -> Path:
    """Return the directory of the Delta table."""
    return output_directory / "articles"


def get_table_version(output_directory: Path) -> int | None:
    """Return the number of the table's last commit, or None if there is no table."""
    names = (path.stem for path in get_table_path(output_directory).glob("_delta_log/*.json"))
    return max((int(name) for name in names if name.isdecimal()), default=None)
