"""What the state knows about the files and the Hive partitions of the tables."""

import hashlib
import json
from collections import defaultdict
from collections.abc import Iterable, Mapping
from enum import StrEnum, auto

import msgspec

from zomato_etl.app.config.tables import Table, TableSet
from zomato_etl.app.state.database import Database
from zomato_etl.spark.contract import GroupCount


class RawFileStatus(StrEnum):
    """A `writing` file has unknown content. An `expired` one was deleted by raw_retention_days."""

    WRITING = auto()
    STORED = auto()
    EXPIRED = auto()


class RawFile(msgspec.Struct):
    """A CSV file of the raw table. `size` is 0 if it was stored by format 1."""

    filedate: str
    csv_name: str
    status: RawFileStatus = RawFileStatus.WRITING
    input_name: str = ""
    csv_digest: str = ""
    size: int = 0
    extra_column_count: int = 0
    row_count: int = 0
    rejected_count: int = 0
    country_codes: list[int] = []

    @property
    def relative_path(self) -> str:
        """The path under the raw table's location."""
        return f"filedate={self.filedate}/{self.csv_name}"


class SummaryPartition(msgspec.Struct):
    """A filedate of the summary. `fingerprint` is "" if its rows may have several sources."""

    filedate: str
    fingerprint: str = ""
    is_complete: bool = False


def compute_fingerprints(
    raw_files: Iterable[RawFile], countries: Mapping[int, str], indian_cuisines: list[str]
) -> dict[str, str]:
    """Return for each filedate a digest of its summary's sources. The formula is stored format."""
    sources = defaultdict(list)
    for raw_file in sorted(raw_files, key=lambda raw_file: raw_file.input_name):
        country_names = [countries.get(code) for code in raw_file.country_codes]
        sources[raw_file.filedate].append([raw_file.csv_digest, country_names])
    return {
        filedate: hashlib.sha256(json.dumps([parts, indian_cuisines]).encode()).hexdigest()
        for filedate, parts in sources.items()
    }


class PartitionStore:
    """The state of the Hive tables in `tables`."""

    def __init__(self, database: Database, tables: TableSet) -> None:
        self._database, self._tables = database, tables
        self._summary_key = {"dataset_id": tables.dataset_id, "table_key": tables.summary.key}

    def list_raw_files(self) -> list[RawFile]:
        """Return the files of the raw table."""
        query = "select * from raw_files where dataset_id = ? order by filedate, csv_name"
        return self._database.select_records(RawFile, query, self._tables.dataset_id)

    def save_raw_file(self, raw_file: RawFile) -> None:
        """Insert or update `raw_file`."""
        self._database.save_record("raw_files", raw_file, dataset_id=self._tables.dataset_id)

    def delete_raw_file(self, raw_file: RawFile) -> None:
        """Delete the row of `raw_file`."""
        self._database.execute(
            "delete from raw_files where (dataset_id, filedate, csv_name) = (?, ?, ?)",
            *(self._tables.dataset_id, raw_file.filedate, raw_file.csv_name),
        )

    def get_raw_partitions(self) -> dict[str, bool]:
        """Return the filedates that may be partitions, each with whether it is registered."""
        query = "select filedate, is_registered from raw_partitions where table_key = ?"
        return dict(self._database.execute(query, self._tables.raw.key))

    def save_raw_partitions(self, filedates: Iterable[str], *, is_registered: bool) -> None:
        """Insert or update the raw table's partitions `filedates`."""
        statement = "insert or replace into raw_partitions values (?, ?, ?)"
        for filedate in filedates:
            self._database.execute(statement, self._tables.raw.key, filedate, is_registered)

    def delete_raw_partitions(self, filedates: Iterable[str]) -> None:
        """Delete the raw table's partitions `filedates`."""
        statement = "delete from raw_partitions where (table_key, filedate) = (?, ?)"
        for filedate in filedates:
            self._database.execute(statement, self._tables.raw.key, filedate)

    def get_summary_partitions(self) -> dict[str, SummaryPartition]:
        """Return the filedates that the summary may have."""
        query = "select * from summary_partitions where (dataset_id, table_key) = (?, ?)"
        rows = self._database.select_records(SummaryPartition, query, *self._summary_key.values())
        return {partition.filedate: partition for partition in rows}

    def save_summary_partition(self, partition: SummaryPartition) -> None:
        """Insert or update `partition`."""
        self._database.save_record("summary_partitions", partition, **self._summary_key)

    def delete_summary_partition(self, filedate: str) -> None:
        """Delete the summary's `filedate` and its counts."""
        self.replace_summary_counts({filedate: ""}, [])
        self._database.execute(
            "delete from summary_partitions where (dataset_id, table_key, filedate) = (?, ?, ?)",
            *(*self._summary_key.values(), filedate),
        )

    def list_summary_counts(self) -> list[GroupCount]:
        """Return the summary's row counts by partition, rating colour and cuisine group."""
        query = f"select {', '.join(GroupCount._fields)} from summary_counts where table_key = ?"
        return list(map(GroupCount._make, self._database.execute(query, self._tables.summary.key)))

    def list_populated_filedates(self) -> set[str]:
        """Return the filedates that have rows in the summary."""
        query = "select distinct filedate from summary_counts where table_key = ?"
        return {filedate for (filedate,) in self._database.execute(query, self._tables.summary.key)}

    def replace_summary_counts(
        self, country_filters: Mapping[str, str], group_counts: Iterable[GroupCount]
    ) -> None:
        """Replace the counts of each filedate's country in `country_filters`; "" means all."""
        table_key = self._tables.summary.key
        self._database.connection.executemany(
            "delete from summary_counts where (table_key, filedate) = (?, ?)"
            " and ? in ('', country)",
            [(table_key, *country_filter) for country_filter in country_filters.items()],
        )
        self._database.connection.executemany(
            "insert into summary_counts values (?, ?, ?, ?, ?, ?)",
            [(table_key, *group_count) for group_count in group_counts],
        )

    def get_countries(self) -> dict[int, str]:
        """Return the content of the country table."""
        query = "select code, name from countries where table_key = ?"
        return dict(self._database.execute(query, self._tables.countries.key))

    def replace_countries(self, countries: Mapping[int, str]) -> None:
        """Record `countries` as the content of the country table."""
        table_key = self._tables.countries.key
        with self._database.open_transaction():
            self._database.execute("delete from countries where table_key = ?", table_key)
            for country in countries.items():
                self._database.execute(
                    "insert into countries values (?, ?, ?)", table_key, *country
                )

    def get_extra_column_count(self, table: Table) -> int | None:
        """Return the number of extra columns of `table`, or None if it has not been verified."""
        query = "select max(extra_column_count) from hive_tables where table_key = ?"
        return self._database.execute(query, table.key).fetchone()[0]

    def save_table(self, table: Table, extra_column_count: int) -> None:
        """Record that `table` exists at its location with `extra_column_count` extra columns."""
        statement = "insert or replace into hive_tables values (?, ?)"
        self._database.execute(statement, table.key, extra_column_count)

    def invalidate_table(self, table: Table) -> None:
        """Make the next run verify `table` and register or load all its content again."""
        with self._database.open_transaction():
            for statement in (
                "delete from hive_tables",
                "delete from countries",
                "update raw_partitions set is_registered = false",
                "update summary_partitions set fingerprint = '', is_complete = false",
            ):
                self._database.execute(f"{statement} where table_key = ?", table.key)
