"""Stage the table files that a rebuild plan lists."""

import posixpath
from collections import Counter
from collections.abc import Iterable, Set
from concurrent.futures import Future, ThreadPoolExecutor

import pyspark
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F

from sparkify.lake.integrity import inspect_table_file
from sparkify.lake.layout import (
    LATEST_EVENTS,
    MONTHLY_TABLES,
    PARTITION_COLUMNS,
    REJECTS_FILE,
    Month,
    filter_by_directory,
)
from sparkify.lake.manifest import Part, PartKind, Snapshot, TableFile
from sparkify.lake.parts import PART_COLUMN_TYPES
from sparkify.lake.rebuild_plan import RebuildPlan
from sparkify.lake.transaction import LakeTransaction
from sparkify.tables import transforms
from sparkify.tables.reader import read_files
from sparkify.tables.time_ranges import find_months, plan_batches

type StagedFiles = list[tuple[str, str, TableFile]]  # partition directory, staged name, entry

_MAX_CONCURRENT_WRITES = 3  # the client builds one plan while the engine executes another
_LATEST_EVENT_TYPES = {
    name: PART_COLUMN_TYPES["log_data"][name] for name in transforms.LATEST_EVENT_COLUMNS
}


class TableWriter:
    """Builds the tables of `snapshot` within `transaction`."""

    def __init__(
        self, spark: SparkSession, transaction: LakeTransaction, snapshot: Snapshot
    ) -> None:
        self._spark = spark
        self._transaction = transaction
        self._snapshot = snapshot
        self._files = dict(transaction.base.files)
        self._file_numbers: Counter[str] = Counter()
        self._pool = ThreadPoolExecutor(_MAX_CONCURRENT_WRITES)
        self._pending_writes: list[Future[StagedFiles]] = []

    def write_tables(self, plan: RebuildPlan) -> dict[str, TableFile]:
        """Stage what `plan` lists, and return the files of the new manifest."""
        if plan.is_complete:
            self._files = {name: file for name, file in self._files.items() if name == REJECTS_FILE}
        song_parts = self._snapshot.select_parts("song_data")
        self._verify_parts(song_parts)
        records = transforms.select_current_records(self._read_parts("song_data", song_parts))
        months = set(plan.months)
        with self._pool:
            if plan.includes_songs:
                self._remove_directories("songs", "artists")
                if song_parts:
                    self._start_write("songs", transforms.build_songs_table(records))
                    self._start_write("artists", transforms.build_artists_table(records))
                months |= self._find_months_of_changed_songs(months)
            self._write_months(months, records)
            if plan.includes_users:
                self._write_users()
            self._finish_writes()
        return self._files

    def _find_months_of_changed_songs(self, rebuilt_months: Set[Month]) -> set[Month]:
        """Return the months, beyond `rebuilt_months`, with plays of songs that have changed."""
        event_parts = self._snapshot.select_parts("log_data")
        names = [name for name, part in event_parts.items() if part.month not in rebuilt_months]
        if not names:
            return set()
        old_parts = self._transaction.base.current.select_parts("song_data")
        self._verify_parts(old_parts)
        changed_records = transforms.select_changed_records(
            self._read_parts("song_data", old_parts),
            self._read_parts("song_data", self._snapshot.select_parts("song_data")),
        )
        plays = transforms.filter_plays(self._read_events(names))
        return find_months(transforms.filter_plays_of_records(plays, changed_records))

    def _write_months(self, months: Set[Month], records: DataFrame) -> None:
        """Rebuild the partitions `months` of the monthly tables."""
        self._remove_directories(
            *(f"{table}/{month.partition}" for table in MONTHLY_TABLES for month in months)
        )
        parts = {name: part for name, part in self._snapshot.parts.items() if part.month in months}
        self._verify_parts(parts)
        batches = [
            batch.read_events(self._read_events)
            for batch in plan_batches(self._spark, parts, self._read_events)
        ]
        duplicate_months = [
            find_months(transforms.find_duplicate_timestamps(events)) for events in batches
        ]
        # The parts of a month without duplicates are its files of `events`, byte for byte.
        is_remote = self._transaction.storage.is_remote
        written_months = set(months) if is_remote else set[Month]().union(*duplicate_months)
        for index, events in enumerate(batches):
            if index:
                self._finish_writes()  # one batch at a time is in the engine's memory
            distinct_events = (
                transforms.deduplicate_events(events) if duplicate_months[index] else events
            )
            plays = transforms.filter_plays(events)
            played_records = transforms.filter_played_records(records, plays)
            distinct_plays = transforms.filter_plays(distinct_events)
            self._start_write(LATEST_EVENTS, transforms.build_latest_events_table(events))
            self._start_write(
                "songplays", transforms.build_songplays_table(distinct_plays, played_records)
            )
            self._start_write("time", transforms.build_time_table(plays))
            if written_months:
                self._start_write("events", _filter_months(distinct_events, written_months))
        for name, part in parts.items():
            if part.month not in written_months:
                self._copy_part(name, part)

    def _write_users(self) -> None:
        """Rebuild `users` from the latest events of all months."""
        self._finish_writes()
        self._remove_directories("users")
        names = map(self._transaction.resolve_name, filter_by_directory(LATEST_EVENTS, self._files))
        if staged_names := list(names):
            storage = self._transaction.storage
            events = read_files(self._spark, storage, staged_names, _LATEST_EVENT_TYPES)
            self._start_write("users", transforms.build_users_table(events))

    def _copy_part(self, part_name: str, part: Part) -> None:
        """Make the part `part_name` a file of `events`, unless it is that file already."""
        assert part.month
        name = self._create_file_name(f"events/{part.month.partition}")
        self._files[name] = TableFile(part.size, part.checksum, part.row_count)
        transaction = self._transaction
        if transaction.base.files.get(name) != self._files[name] or (
            name in transaction.corrupt_files
        ):
            transaction.stage_content(name, transaction.parts.read_content(part_name, part))

    def _start_write(self, table: str, rows: DataFrame) -> None:
        """Start writing `rows` of `table` to the staging directory."""
        self._pending_writes.append(self._pool.submit(self._write_rows, table, rows))

    def _write_rows(self, table: str, rows: DataFrame) -> StagedFiles:
        """Write `rows` of `table` to a new staging directory, and return its files."""
        storage, directory = self._transaction.storage, self._transaction.create_staging_name()
        partition_columns = PARTITION_COLUMNS.get(table, ("partition",))
        if table not in PARTITION_COLUMNS:  # Sail writes a single file only into a partition
            rows = rows.select("*", F.lit(1).alias("partition"))
        writer = _rebalance_rows(rows, partition_columns).write.partitionBy(*partition_columns)
        writer.parquet(storage.get_url(directory, self._spark), compression="snappy")
        staged_files = []
        for name in sorted(storage.list_files(directory)):
            if name.endswith(".parquet"):
                partition = posixpath.dirname(name).removeprefix(directory)
                file = inspect_table_file(table, storage.read_bytes(name))
                destination = table + partition if table in PARTITION_COLUMNS else table
                staged_files.append((destination, name, file))
        return staged_files

    def _finish_writes(self) -> None:
        """Wait for the started writes, and give their files their names in the lake."""
        while self._pending_writes:
            for directory, staged_name, file in self._pending_writes.pop(0).result():
                name = self._create_file_name(directory)
                self._files[name] = file
                self._transaction.stage_file(name, staged_name)

    def _create_file_name(self, directory: str) -> str:
        """Return the name of the next file in the partition `directory`."""
        self._file_numbers[directory] += 1
        return f"{directory}/sparkify-{self._file_numbers[directory] - 1:05}.parquet"

    def _remove_directories(self, *directories: str) -> None:
        """Remove the files in `directories` from the new manifest."""
        prefixes = tuple(f"{directory}/" for directory in directories)
        self._files = {
            name: file for name, file in self._files.items() if not name.startswith(prefixes)
        }

    def _verify_parts(self, parts: dict[str, Part]) -> None:
        """Compare the checksums of the local, previously stored `parts` before they are used."""
        store = self._transaction.parts
        for name, part in parts.items():
            if name in store.stored_names and not store.storage.is_remote:
                store.read_content(name, part)

    def _read_events(self, names: Iterable[str]) -> DataFrame:
        """Read the parts of events `names`."""
        return self._read_parts("log_data", names)

    def _read_parts(self, kind: PartKind, names: Iterable[str]) -> DataFrame:
        """Read the parts `names` of `kind`."""
        return read_files(self._spark, self._transaction.storage, names, PART_COLUMN_TYPES[kind])


def _filter_months(events: DataFrame, months: Set[Month]) -> DataFrame:
    """Return the `events` of `months`, with their partition columns."""
    month_numbers = [12 * year + month for year, month in months]
    month_number = 12 * F.col("year") + F.col("month")
    return transforms.add_month_columns(events).where(month_number.isin(month_numbers))


def _rebalance_rows(rows: DataFrame, partition_columns: tuple[str, ...]) -> DataFrame:
    """Give each partition to one task, or to several if it is large."""
    if pyspark.__version__.startswith("3."):  # its `hint` cannot name columns
        query = f"select /*+ rebalance({', '.join(partition_columns)}) */ * from {{rows}}"
        return rows.sparkSession.sql(query, rows=rows)
    return rows.hint("rebalance", *partition_columns)
