"""Open the state database, and upgrade it from format 1 in one transaction."""

import itertools
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from etl_common.errors import PipelineError
from zomato_etl.app.config.workspace import Workspace
from zomato_etl.app.parsing.filedates import parse_input_name, split_extension
from zomato_etl.app.state.content_hash import compute_content_hash
from zomato_etl.app.state.database import FORMAT_VERSION, Database
from zomato_etl.app.state.deliveries import (
    ChangeKind,
    Delivery,
    DeliveryStatus,
    DeliveryStore,
    RecordCounts,
)
from zomato_etl.app.state.partitions import RawFile, RawFileStatus, SummaryPartition
from zomato_etl.app.state.runs import LogStatus, Operation, Run, RunStatus, Step, format_step_name
from zomato_etl.spark.contract import RowCounts

# A row of format 1 has all its fields in the JSON column `facts`.
type Facts = dict[str, Any]


def open_read_only_database(workspace: Workspace) -> Database:
    """Return a connection that rejects writes. A missing or older database is read from a copy."""
    path = workspace.database_path
    database = Database(path) if path.exists() else None
    if database is None or database.get_format_version() != FORMAT_VERSION:
        database = open_database(workspace, is_copy=True)
    database.disable_writes()
    return database


def open_database(workspace: Workspace, *, is_copy: bool = False) -> Database:
    """Return the state database of `workspace`, or an in-memory copy, in the current format."""
    database = Database(workspace.database_path, is_copy=is_copy)
    version = database.get_format_version()
    if version == FORMAT_VERSION:
        return database
    with database.open_transaction():
        if version == 1:
            database.execute("alter table runs rename to runs_v1")
        database.create_schema()
        if version == 1:
            last_load_time = _migrate_runs(database)
            query = "select store from stored union select store from inbox"
            for (dataset_id,) in database.execute(query).fetchall():
                _migrate_dataset(database, workspace, dataset_id, last_load_time)
            _migrate_marks(database)
            for table in ("runs_v1", "steps", "inbox", "stored", "marks", "tallies"):
                database.execute(f"drop table {table}")
    return database


def _migrate_runs(database: Database) -> float:
    """Copy the runs and steps. Return the end time of the last load."""
    last_load_time = 0.0
    for (content,) in database.execute("select facts from runs_v1 order by id").fetchall():
        facts = json.loads(content)
        overrides = [f"{key}={value}" for key, value in facts["filters"].items()]
        run = Run(
            facts["id"],
            None,
            Operation.LOAD,
            facts["modules"],
            overrides,
            facts["log"],
            facts["started"],
        )
        run.ended_at, run.status = facts["ended"], RunStatus(facts["status"])
        run.error_message, run.statistics = facts["cause"], facts["spark"]
        if facts["counts"]:
            run.counts, run.filedates = RowCounts(**facts["counts"]), facts["filedates"]
            last_load_time = run.ended_at or run.started_at
        database.save_record("runs", run)
    for content, sent in database.execute("select facts, sent from steps").fetchall():
        facts = json.loads(content)
        name = format_step_name(facts["module"])
        step = Step(
            facts["run"], facts["module"], facts["job_id"], name, facts["command"], facts["started"]
        )
        step.ended_at, step.status = facts["ended"], RunStatus(facts["status"])
        step.log_status = list(LogStatus)[sent]
        database.save_record("run_steps", step)
    return last_load_time


def _migrate_dataset(
    database: Database, workspace: Workspace, dataset_id: str, load_time: float
) -> None:
    """Create the deliveries and the raw files of one dataset."""
    store = DeliveryStore(database, dataset_id)
    change = store.create_change(ChangeKind.MIGRATION, "")
    change.created_at = load_time or change.created_at
    store.save_change(change)
    stored_rows, inbox_rows = (
        [json.loads(content) for (content,) in database.execute(query, dataset_id)]
        for query in (
            "select facts from stored where store = ? order by filedate, name",
            "select facts from inbox where store = ? order by filedate, name",
        )
    )
    for facts in stored_rows:
        delivery = _create_delivery(store, facts)
        delivery.status, delivery.is_published = DeliveryStatus.ACCEPTED, True
        delivery.load_change_id, delivery.is_in_source = change.id, False
        delivery.csv_name, delivery.csv_digest = facts["csv_name"], facts["digest"]
        delivery.country_codes = facts["country_codes"]
        delivery.counts = RecordCounts(
            facts["rows"], facts["rejected"], facts["api_errors"], facts["empty_pages"]
        )
        if facts in inbox_rows and _is_same_file(workspace.json_directory / delivery.name, facts):
            # Stored but not archived: the next run publishes it.
            delivery.is_published, delivery.is_in_source = False, True
            delivery.load_change_id = None
        elif archive_path := _find_archived_file(workspace.archive_directory, facts):
            delivery.archive_name = archive_path.name
            delivery.content_hash = "" if database.is_copy else compute_content_hash(archive_path)
        store.save_delivery(delivery)
        raw_file = RawFile(
            delivery.filedate,
            delivery.csv_name,
            RawFileStatus.STORED,
            delivery.name,
            delivery.csv_digest,
            row_count=facts["rows"],
            rejected_count=facts["rejected"],
            country_codes=delivery.country_codes,
        )
        database.save_record("raw_files", raw_file, dataset_id=dataset_id)
    for facts in inbox_rows:  # converted again, under the filedate that they were given
        source_path = workspace.json_directory / facts["name"]
        if facts["state"] != "stored" and source_path.is_file():
            delivery, stat = _create_delivery(store, facts), source_path.stat()
            delivery.size, delivery.modified_ns = stat.st_size, stat.st_mtime_ns
            store.save_delivery(delivery)
    store.increment_revision()


def _create_delivery(store: DeliveryStore, facts: Facts) -> Delivery:
    """Return a received delivery. As in format 1, it shares a slot only with its own name."""
    name, filedate = facts["name"], facts["filedate"]
    try:
        series = parse_input_name(name).series
    except PipelineError:
        series = name
    for other in store.list_all():
        if other.filedate == filedate and other.name == name:
            series = other.series
            break
        if other.slot == (filedate, series):
            series = name
    return Delivery(
        store.get_next_id(),
        name,
        series,
        filedate,
        size=facts["size"],
        modified_ns=facts["modified_ns"],
    )


def _is_same_file(path: Path, facts: Facts) -> bool:
    """Return whether `path` has the recorded size and modification time."""
    stat = path.stat() if path.is_file() else None
    return bool(stat and (stat.st_size, stat.st_mtime_ns) == (facts["size"], facts["modified_ns"]))


def _find_archived_file(archive_directory: Path, facts: Facts) -> Path | None:
    """Return the version with the recorded size and time, or else the last with that size."""
    paths = [
        path
        for path in _iterate_versions(archive_directory, facts["name"])
        if path.is_file() and path.stat().st_size == facts["size"]
    ]
    matches = [path for path in paths if _is_same_file(path, facts)] or paths
    return matches[-1] if matches else None


def _iterate_versions(archive_directory: Path, name: str) -> Iterator[Path]:
    """Yield the paths of `name` and of its existing later versions."""
    stem, extension = split_extension(name)
    yield archive_directory / name
    paths = (archive_directory / f"{stem}.v{number}{extension}" for number in itertools.count(2))
    yield from itertools.takewhile(Path.exists, paths)


def _migrate_marks(database: Database) -> None:
    """Distribute the key-value table `marks`, whose values differ in type by purpose."""
    for table_key, key, content in database.execute("select * from marks").fetchall():
        value = json.loads(content)
        if key == "location":
            database.execute("insert into hive_tables values (?, 0)", table_key)
        elif key == "countries":
            for country in value:
                database.execute("insert into countries values (?, ?, ?)", table_key, *country)
        elif key.isdigit() and value is True:
            database.execute("insert into raw_partitions values (?, ?, true)", table_key, key)
        elif key.isdigit():
            partition = SummaryPartition(key, value or "", is_complete=bool(value))
            query = "select distinct store from stored where filedate = ?"
            for (dataset_id,) in database.execute(query, key).fetchall():
                database.save_record(
                    "summary_partitions", partition, dataset_id=dataset_id, table_key=table_key
                )
    database.execute("insert or replace into summary_counts select * from tallies")
