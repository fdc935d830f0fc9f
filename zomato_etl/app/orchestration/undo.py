"""Rollback, withdrawal and rebuild. Each edits the input history; modules 2 and 3 then apply it."""

import re
import sqlite3
import time
from contextlib import closing
from pathlib import Path

from etl_common.errors import PipelineError, UsageError
from zomato_etl.app.config.settings import Settings
from zomato_etl.app.context import JobContext
from zomato_etl.app.modules import input_discovery, snapshots
from zomato_etl.app.modules.raw_changes import list_unknown_files, plan_raw_changes
from zomato_etl.app.orchestration.archiving import list_unsynchronized_filedates
from zomato_etl.app.parsing.filedates import find_filedate
from zomato_etl.app.state.content_hash import compute_content_hash
from zomato_etl.app.state.deliveries import (
    ChangeKind,
    ChangeStatus,
    Dataset,
    Delivery,
    DeliveryStatus,
)
from zomato_etl.app.state.manifest import (
    MANIFEST_SUFFIX,
    build_manifest,
    read_manifest,
    read_manifest_revision,
)
from zomato_etl.app.state.partitions import RawFile, SummaryPartition


def roll_back_last_change(context: JobContext) -> str:
    """Mark the last change as undoing, unless a killed rollback left one. Return a description."""
    store = context.deliveries
    changes = store.list_changes(ChangeStatus.UNDOING) or store.list_changes(ChangeStatus.APPLIED)
    if not changes:
        raise UsageError("there is no run to roll back")
    change = changes[-1]
    if change.kind is ChangeKind.MIGRATION:
        raise UsageError("the remaining loads were made by release 0.1.0: use `zomato withdraw`")
    change.status = ChangeStatus.UNDOING
    store.save_change(change)
    store.increment_revision()
    _validate_restored_content(context)
    names = [
        delivery.name
        for delivery in store.list_all()
        if change.id in (delivery.load_change_id, delivery.withdrawal_change_id)
    ]
    return f"roll back the {change.kind} of {_format_names(names)} by run {change.job_id}"


def complete_rollbacks(context: JobContext) -> None:
    """Mark the changes that are undoing as undone, if the tables reflect that."""
    changes = context.deliveries.list_changes(ChangeStatus.UNDOING)
    if changes and not list_unsynchronized_filedates(context):
        for change in changes:
            change.status = ChangeStatus.UNDONE
            context.deliveries.save_change(change)
        context.deliveries.increment_revision()


def withdraw_deliveries(context: JobContext, job_id: str, date_text: str, file_name: str) -> str:
    """Withdraw all versions of the files that match `date_text` and `file_name`."""
    store, filedate = context.deliveries, _parse_filedate(date_text)
    file_name = Path(file_name).name
    matches = [
        delivery
        for delivery in store.list_all()
        if delivery.is_published
        and filedate in ("", delivery.filedate)
        and (not file_name or file_name in (delivery.name, Path(delivery.archive_name).name))
    ]
    slots = {delivery.slot for delivery in matches}
    deliveries = [delivery for delivery in store.list_effective() if delivery.slot in slots]
    selection = " ".join(filter(None, [file_name, filedate and f"filedate {filedate}"]))
    if not deliveries:
        if {slot[0] for slot in slots} & list_unsynchronized_filedates(context):
            return f"complete the withdrawal of {selection}"
        raise UsageError(
            f"the tables have no rows of {selection}; `zomato status --json` lists the files"
        )
    filedates = sorted({delivery.filedate for delivery in deliveries})
    if len(filedates) > 1:
        raise UsageError(f"{file_name} was loaded for {_format_names(filedates)}: add --filedate")
    change = store.create_change(ChangeKind.WITHDRAWAL, job_id)
    for delivery in deliveries:
        delivery.withdrawal_change_id = change.id
        store.save_delivery(delivery)
    store.increment_revision()
    names = _format_names([delivery.name for delivery in deliveries])
    return f"withdraw {names} from filedate {filedates[0]}"


def replace_corrupt_database(context: JobContext) -> None:
    """Rename the state database if SQLite cannot read it, so that a rebuild starts a new one."""
    path = context.workspace.database_path
    try:
        with closing(sqlite3.connect(f"{path.as_uri()}?mode=rw", uri=True)) as connection:
            is_intact = connection.execute("pragma quick_check").fetchone() == ("ok",)
    except sqlite3.OperationalError:  # missing or locked
        return
    except sqlite3.DatabaseError:
        is_intact = False
    if not is_intact:
        path.rename(path.with_suffix(f".corrupt_{time.time_ns()}"))


def restore_history(context: JobContext) -> str:
    """Replace the published history by the manifest's, and invalidate all derived state."""
    store = context.deliveries
    manifest = build_manifest(store)
    if not manifest.deliveries or manifest.dataset.revision <= read_manifest_revision(
        context.manifest_path
    ):
        manifest = read_manifest(_find_manifest(context))
    pending_deliveries = store.list_pending()
    old_dataset = store.get_dataset()
    source_ids = {
        delivery.id
        for delivery in store.list_all()
        if delivery.is_in_source and delivery.is_published
    }
    store.delete_history()
    for change in manifest.changes:
        store.save_change(change)
    for delivery in manifest.deliveries:
        delivery.is_in_source, delivery.csv_digest = delivery.id in source_ids, ""
        store.save_delivery(delivery)
    extra_columns = max(old_dataset.extra_columns, manifest.dataset.extra_columns, key=len)
    store.save_dataset(
        Dataset(max(old_dataset.revision, manifest.dataset.revision) + 1, extra_columns)
    )
    _invalidate_tables(context)
    if not context.is_simulation:
        _discard_pending_snapshots(context, pending_deliveries)
    for delivery in store.list_active():
        snapshots.find_content_path(context, delivery)
    return f"rebuild from {len(store.list_active())} archived files"


def _discard_pending_snapshots(context: JobContext, pending_deliveries: list[Delivery]) -> None:
    """Delete the snapshots that the restored history lacks. Their files are read again.

    The snapshot of a file that has been overwritten in source/json is kept in quarantine.
    """
    for delivery in pending_deliveries:
        path = snapshots.get_snapshot_path(context, delivery)
        if path.exists() and not input_discovery.is_in_source(context, delivery):
            snapshots.copy_to_quarantine(context, path, delivery.name, "unpublished at a rebuild")
    hashes = {str(delivery.id): delivery.content_hash for delivery in context.deliveries.list_all()}
    for path in context.snapshot_directory.glob("[!.]*"):
        if path.stem not in hashes or hashes[path.stem] != compute_content_hash(path):
            path.unlink()


def _invalidate_tables(context: JobContext) -> None:
    """Make modules 2 and 3 rewrite or delete every file that the history accounts for."""
    store, tables, file_system = context.partitions, context.tables, context.file_system
    for table in (tables.raw, tables.countries, tables.summary):
        store.invalidate_table(table)
    deliveries = [delivery for delivery in context.deliveries.list_all() if delivery.csv_name]
    keys = {(delivery.filedate, delivery.csv_name) for delivery in deliveries}
    keys.update((raw_file.filedate, raw_file.csv_name) for raw_file in store.list_raw_files())
    for filedate, csv_name in keys:
        store.save_raw_file(RawFile(filedate, csv_name))
        store.save_raw_partitions([filedate], is_registered=False)
        store.save_summary_partition(SummaryPartition(filedate))
    for name in file_system.list_names(tables.summary.location):
        if match := re.fullmatch(r"p_filedate=(\d{8})", name):
            store.save_summary_partition(SummaryPartition(match[1]))
    if unknown_paths := list_unknown_files(
        context, file_system.list_file_sizes(tables.raw.location)
    ):
        raise PipelineError(
            f"{tables.raw.location} has files that are neither in the state nor in the manifest:"
            f" move them elsewhere: {_format_names(unknown_paths)}"
        )


def _find_manifest(context: JobContext) -> Path:
    """Return the dataset's manifest, or else the default dataset's, or else the only one."""
    directory, defaults = context.workspace.archive_directory, Settings()
    default_path = directory / f"{defaults.database}.{defaults.raw_table}{MANIFEST_SUFFIX}"
    other_paths = list(directory.glob(f"*{MANIFEST_SUFFIX}"))
    for path in (
        context.manifest_path,
        default_path,
        *(other_paths if len(other_paths) == 1 else ()),
    ):
        if path.exists():
            return path
    raise UsageError(f"{context.manifest_path} does not exist: copy the whole archive directory")


def _validate_restored_content(context: JobContext) -> None:
    """Raise PipelineError if the archive lacks a file that the raw table is about to need."""
    for delivery in plan_raw_changes(context).stored_deliveries:
        snapshots.find_content_path(context, delivery)


def validate_no_pending_load(context: JobContext) -> None:
    """Raise UsageError if a load has accepted input that it has not published."""
    pending = context.deliveries.list_pending()
    if names := [
        delivery.name for delivery in pending if delivery.status is DeliveryStatus.ACCEPTED
    ]:
        raise UsageError(
            f"the load of {_format_names(names)} is unfinished: run the wrapper with"
            " -m all --resume, after removing from source/json any file that must not be loaded"
        )


def _parse_filedate(text: str) -> str:
    """Return the value of --filedate as yyyymmdd, or "" if it is empty."""
    try:
        filedate = find_filedate(text)
    except PipelineError as error:
        raise UsageError(f"--filedate: {error}") from None
    if text and not filedate:
        raise UsageError(f"--filedate {text}: expected a date such as 20190609 or 2019-06-09")
    return filedate or ""


def _format_names(names: list[str]) -> str:
    """List the first few distinct `names`."""
    names = list(dict.fromkeys(names))
    return ", ".join(names[:5]) + (f" and {len(names) - 5} more" if len(names) > 5 else "")
