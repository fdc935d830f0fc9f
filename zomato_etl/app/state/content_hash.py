"""The identity of an input file's content."""

import gzip
import hashlib
import zlib
from io import BufferedIOBase
from pathlib import Path

GZIP_ERRORS = (EOFError, zlib.error, gzip.BadGzipFile)


def is_compressed(name: str) -> bool:
    """Return whether `name` is that of a gzip file."""
    return name.lower().endswith(".gz")


def open_content(path: Path) -> BufferedIOBase:
    """Open `path` for reading, and decompress it if it is a gzip file."""
    return gzip.open(path) if is_compressed(path.name) else path.open("rb")


def compute_content_hash(path: Path) -> str:
    """Return the SHA-256 of the uncompressed content, or of the bytes of a damaged gzip file."""
    try:
        with open_content(path) as stream:
            return hashlib.file_digest(stream, "sha256").hexdigest()
    except GZIP_ERRORS:
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
