"""The names and locations of the Hive tables."""

import os
import re
from typing import NamedTuple

from etl_common.errors import UsageError
from zomato_etl.app.config.settings import DEFAULT_DATABASE, DEFAULT_LOG_TABLE, Settings
from zomato_etl.app.config.workspace import Workspace

# Hadoop interprets a path as a URI and as a glob pattern.
_RESERVED_CHARACTER = re.compile(r"[:*?\[\]{}\\]")


class Table(NamedTuple):
    """A Hive table. `location` is a URI."""

    name: str
    qualified_name: str
    location: str

    @property
    def key(self) -> str:
        """The table's key in the state database. It changes if the table is renamed or moved."""
        return f"{self.name} {self.location}"


class TableSet(NamedTuple):
    """The four tables. `dataset_id` identifies the raw table wherever the workspace is moved."""

    dataset_id: str
    root_location: str
    database_location: str
    raw: Table
    countries: Table
    summary: Table
    log: Table


def build_table_set(workspace: Workspace, settings: Settings, user: str) -> TableSet:
    """Compute the tables' locations from `settings.hdfs_root`."""
    root = settings.hdfs_root.replace("{user}", user).rstrip("/")
    if settings.database != DEFAULT_DATABASE:
        root += f"/{settings.database}"
    location = root if ":/" in root else f"file:{os.path.normpath(workspace.resolve_path(root))}"
    for path in (str(workspace.root), re.sub(r"^\w+:(//[^/]*)?", "", location)):
        if match := _RESERVED_CHARACTER.search(path):
            raise UsageError(f"{path}: Spark cannot work under a path with {match[0]}")

    def build_table(name: str, directory: str) -> Table:
        """Return the table `name`, which is stored in `directory` under the root."""
        return Table(name, f"`{settings.database}`.`{name}`", f"{location}/{directory}")

    log_directory = "log" if settings.log_table == DEFAULT_LOG_TABLE else settings.log_table
    return TableSet(
        dataset_id=f"{root}/{settings.raw_table}",
        root_location=location,
        database_location=f"{location}/zomato_ext",
        raw=build_table(settings.raw_table, f"zomato_ext/{settings.raw_table}"),
        countries=build_table(settings.country_table, f"zomato_ext/{settings.country_table}"),
        summary=build_table(settings.summary_table, settings.summary_table),
        log=build_table(settings.log_table, log_directory),
    )
