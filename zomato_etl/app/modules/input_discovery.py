"""Register the files in source/json as deliveries, each with its filedate and its snapshot."""

import hashlib
import logging
import os
from pathlib import Path

from etl_common.errors import PipelineError
from zomato_etl.app.context import JobContext
from zomato_etl.app.modules import snapshots
from zomato_etl.app.modules.check_policy import Check, Violation
from zomato_etl.app.parsing.filedates import (
    add_days,
    convert_timestamp_to_filedate,
    parse_input_name,
    split_extension,
)
from zomato_etl.app.state.deliveries import Delivery, DeliveryStatus

log = logging.getLogger(__name__)


def list_source_entries(context: JobContext) -> tuple[list[Path], list[Path]]:
    """Return the input files and the other entries of source/json, except hidden ones."""
    # By length first, so that `a.json` precedes its copy `a (1).json`.
    paths = sorted(context.workspace.json_directory.glob("[!.]*"), key=lambda p: (len(p.name), p))
    input_paths = [path for path in paths if split_extension(path.name)[1] and path.is_file()]
    return input_paths, sorted(set(paths) - set(input_paths))


def list_unconverted_files(context: JobContext) -> list[Path]:
    """Return the input files whose current content module 1 has not converted."""
    converted_names = {
        delivery.name
        for delivery in context.deliveries.list_all()
        if delivery.status is not DeliveryStatus.RECEIVED and is_in_source(context, delivery)
    }
    return [path for path in list_source_entries(context)[0] if path.name not in converted_names]


def find_ignored_entries(context: JobContext) -> list[Violation]:
    """Return a violation for each entry of source/json that is not an input file."""
    return [
        Violation(
            Check.IGNORED_INPUT,
            f"source/json/{_format_name(path)} is ignored: it is not a .json, .jsonl or .ndjson"
            " file, optionally with .gz",
        )
        for path in list_source_entries(context)[1]
    ]


def is_in_source(context: JobContext, delivery: Delivery) -> bool:
    """Return whether source/json still has the file from which `delivery` was copied."""
    if not delivery.is_in_source:
        return False
    version = snapshots.get_file_version(context.workspace.json_directory / delivery.name)
    return version == (delivery.size, delivery.modified_ns)


def record_removed_files(context: JobContext) -> list[Delivery]:
    """Update the state for the files that have left source/json. No file is changed.

    Return the deliveries that are deleted from the state, for `reconcile_files`.
    """
    deleted_deliveries = []
    for delivery in context.deliveries.list_all():
        if not delivery.is_in_source or (context.workspace.json_directory / delivery.name).exists():
            continue
        if delivery.is_published and delivery.status is not DeliveryStatus.DUPLICATE:
            release_source_file(context, delivery)
            continue
        if not delivery.is_published:
            log.info("%s was removed from source/json, so it is not loaded.", delivery.name)
        _delete_delivery(context, delivery)
        deleted_deliveries.append(delivery)
    return deleted_deliveries


def reconcile_files(context: JobContext, deleted_deliveries: list[Delivery]) -> None:
    """Delete the files of `deleted_deliveries`, and make the snapshots match the state."""
    for delivery in deleted_deliveries:
        _delete_derived_files(context, delivery)
    for delivery in context.deliveries.list_all():
        if not delivery.content_hash and is_in_source(context, delivery):
            # Migrated from format 1, which had no snapshots.
            delivery.content_hash = snapshots.create_snapshot(
                context.workspace.json_directory / delivery.name,
                snapshots.get_snapshot_path(context, delivery),
            )
            context.deliveries.save_delivery(delivery)
    snapshots.delete_orphaned_snapshots(context)


def release_source_file(context: JobContext, delivery: Delivery) -> None:
    """Record that source/json no longer has the file of `delivery`."""
    delivery.is_in_source = False
    context.deliveries.save_delivery(delivery)
    if delivery.status is DeliveryStatus.DUPLICATE and delivery.is_published:
        discard_delivery(context, delivery)


def discard_delivery(context: JobContext, delivery: Delivery) -> None:
    """Delete `delivery` with its snapshot and CSV file. Module 2 then removes any stored rows."""
    _delete_delivery(context, delivery)
    _delete_derived_files(context, delivery)


def record_input_error(context: JobContext, delivery: Delivery, error_message: str) -> None:
    """Mark `delivery` as failed. If the user cannot remove its file, it is quarantined."""
    delivery.error_message = error_message
    context.deliveries.save_delivery(delivery)
    if not delivery.is_in_source:
        _discard_to_quarantine(context, delivery)


def register_input_files(context: JobContext) -> dict[Path, str]:
    """Register each complete, unconverted input file. Return the error of each invalid one."""
    errors = {}
    for path in list_unconverted_files(context):
        try:
            _register_input_file(context, path)
        except PipelineError as error:
            errors[path] = f"{path.with_name(_format_name(path))}: {error}"
    return errors


def assign_filedate(context: JobContext, path: Path, content_hash: str = "") -> tuple[str, str]:
    """Return the filedate and the series for a new delivery of `path`. Nothing is written."""
    if not path.name.isprintable():
        raise PipelineError("the name has control characters or is not UTF-8; rename the file")
    name = parse_input_name(path.name)
    if name.filedate:
        return name.filedate, name.series
    earlier_deliveries = context.deliveries.list_all()[::-1]
    if name.number is not None:
        filedate = add_days(context.settings.base_date, name.number - 1)
        _validate_numbered_filedate(context, name.series, filedate)
        return filedate, name.series
    for earlier in earlier_deliveries:
        if content_hash and earlier.content_hash == content_hash:
            return earlier.slot
        is_same_file = earlier.is_in_source and earlier.name == path.name
        if is_same_file and (is_in_source(context, earlier) or _is_completion(path, earlier)):
            return earlier.slot
    return convert_timestamp_to_filedate(path.stat().st_mtime), name.series


def _delete_delivery(context: JobContext, delivery: Delivery) -> None:
    """Delete `delivery` from the state. Its pending duplicates then await conversion."""
    store = context.deliveries
    is_accepted = delivery.status is DeliveryStatus.ACCEPTED
    with context.database.open_transaction():
        store.delete_delivery(delivery)
        for other in store.list_pending():
            is_duplicate = other.status is DeliveryStatus.DUPLICATE
            if is_accepted and is_duplicate and other.content_hash == delivery.content_hash:
                other.status = DeliveryStatus.RECEIVED
                store.save_delivery(other)


def _delete_derived_files(context: JobContext, delivery: Delivery) -> None:
    """Delete the snapshot and the CSV file of `delivery`."""
    snapshots.get_snapshot_path(context, delivery).unlink(missing_ok=True)
    if delivery.status is DeliveryStatus.ACCEPTED and delivery.csv_name:
        (context.csv_directory / delivery.csv_name).unlink(missing_ok=True)


def _register_input_file(context: JobContext, path: Path) -> None:
    """Copy `path` to a snapshot and record it, unless it is still being written."""
    store = context.deliveries
    version = snapshots.get_file_version(path)
    if version is None:
        return
    assign_filedate(context, path)  # an invalid name fails before the file is copied
    delivery = Delivery(store.get_next_id(), path.name, "", "")
    delivery.size, delivery.modified_ns = version
    snapshot_path = snapshots.get_snapshot_path(context, delivery)
    if snapshots.wait_until_settled(path, version, context.settings.settle_seconds):
        delivery.content_hash = snapshots.create_snapshot(path, snapshot_path)
    if not delivery.content_hash or snapshots.get_file_version(path) != version:
        snapshot_path.unlink(missing_ok=True)
        log.warning("%s is still being written; it is left for the next run.", path.name)
        return
    delivery.filedate, delivery.series = assign_filedate(context, path, delivery.content_hash)
    earlier_deliveries = store.list_all()
    store.save_delivery(delivery)
    for earlier in earlier_deliveries:
        if earlier.is_in_source and earlier.name == path.name:
            _release_overwritten_delivery(context, earlier, delivery)


def _release_overwritten_delivery(context: JobContext, old: Delivery, new: Delivery) -> None:
    """Keep `old`, whose file is now `new`, unless it is unpublished and failed or is replaced."""
    if old.is_published or not (old.error_message or old.slot == new.slot):
        release_source_file(context, old)
    elif old.content_hash == new.content_hash:
        new.error_message = old.error_message
        context.deliveries.save_delivery(new)
        discard_delivery(context, old)
    else:
        _discard_to_quarantine(context, old)


def _discard_to_quarantine(context: JobContext, delivery: Delivery) -> None:
    """Discard `delivery`, whose file has been overwritten, and keep its content in quarantine."""
    snapshot_path = snapshots.get_snapshot_path(context, delivery)
    reason = delivery.error_message or "it was overwritten before it was published"
    if snapshot_path.exists():
        path = snapshots.copy_to_quarantine(context, snapshot_path, delivery.name, reason)
        log.warning("%s was overwritten; its earlier content is kept as %s.", delivery.name, path)
    discard_delivery(context, delivery)


def _is_completion(path: Path, earlier: Delivery) -> bool:
    """Return whether `path` starts with the content of `earlier`, a failed, truncated copy."""
    if not (earlier.error_message and 0 < earlier.size < path.stat().st_size):
        return False
    digest, remaining_bytes = hashlib.sha256(), earlier.size
    with path.open("rb") as file:
        while block := file.read(min(remaining_bytes, 1 << 20)):
            digest.update(block)
            remaining_bytes -= len(block)
    return digest.hexdigest() == earlier.content_hash


def _validate_numbered_filedate(context: JobContext, series: str, filedate: str) -> None:
    """Reject a `fileN` that an earlier base_date put in another filedate.

    An explicit `--base-date` may reuse the name for a filedate that has no rows.
    """
    active_deliveries = context.deliveries.list_active()
    used_filedates = [other.filedate for other in active_deliveries if other.series == series]
    if not used_filedates or filedate in used_filedates:
        return
    is_explicit = any(override.startswith("base_date=") for override in context.config.overrides)
    if is_explicit and all(other.filedate != filedate for other in active_deliveries):
        return
    raise PipelineError(
        f"this name was loaded as filedate {used_filedates[-1]}, but"
        f" base_date={context.settings.base_date} gives {filedate}: add the intended date to the"
        f" name, as in {series}_{used_filedates[-1]}.json"
    )


def _format_name(path: Path) -> str:
    """Return the name of `path` with any bytes that are not UTF-8 replaced."""
    return os.fsencode(path.name).decode(errors="replace")
