"""Local directories, S3 and Hadoop file systems behind one interface."""

import os
import re
from collections.abc import Callable
from typing import TYPE_CHECKING

from etl_common.errors import UsageError
from sparkify.storage.base import Storage
from sparkify.storage.hadoop import HadoopStorage
from sparkify.storage.local import LocalStorage
from sparkify.storage.s3 import S3Storage, is_s3_url

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

type Location = str | os.PathLike[str]
type SessionFactory = Callable[[], SparkSession]

_URL = re.compile(r"([A-Za-z][A-Za-z0-9+.-]*)://(.*)", re.DOTALL)


def open_storage(location: Location, get_session: SessionFactory) -> Storage:
    """Select the storage by the scheme of `location`. Only a Hadoop URL calls `get_session`."""
    location = os.fspath(location)
    if not location.strip():
        raise UsageError("a path is empty: give a directory or an s3:// prefix")
    url = _URL.fullmatch(location)
    if url is None:
        return LocalStorage(location)
    if is_s3_url(location):
        return S3Storage(url[2])
    return LocalStorage(url[2]) if url[1] == "file" else HadoopStorage(location, get_session())
