"""Publish deliveries: record them in the manifest, and plan their move to the archive."""

import gzip
import itertools
import shutil
from pathlib import Path

from etl_common.filesystem import write_atomically
from zomato_etl.app.context import JobContext
from zomato_etl.app.modules import input_discovery, snapshots
from zomato_etl.app.modules.partition_selection import list_stale_filedates
from zomato_etl.app.modules.raw_changes import plan_raw_changes
from zomato_etl.app.parsing.filedates import split_extension
from zomato_etl.app.state.content_hash import compute_content_hash, is_compressed
from zomato_etl.app.state.deliveries import ChangeKind, Delivery, DeliveryStatus
from zomato_etl.app.state.manifest import build_manifest, read_manifest_revision, write_manifest
from zomato_etl.app.state.runs import Run

_GZIP_LEVEL = 3


def list_unsynchronized_filedates(context: JobContext) -> set[str]:
    """Return the filedates in which a table does not reflect the active deliveries."""
    return plan_raw_changes(context).filedates.union(list_stale_filedates(context))


def publish_deliveries(context: JobContext, run: Run) -> None:
    """Record the pending deliveries that both tables reflect as one change of `run`."""
    store, unsynchronized = context.deliveries, list_unsynchronized_filedates(context)
    deliveries = [
        delivery
        for delivery in store.list_pending()
        if delivery.status is not DeliveryStatus.RECEIVED
        and delivery.filedate not in unsynchronized
    ]
    if not deliveries:
        return
    change = None
    with context.database.open_transaction():
        for delivery in deliveries:
            if delivery.status is DeliveryStatus.ACCEPTED:
                delivery.archive_name = _choose_archive_name(context, delivery)
                if delivery.counts.row_count:
                    change = change or store.create_change(ChangeKind.LOAD, run.job_id)
                    delivery.load_change_id = change.id
            delivery.is_published = True
            store.save_delivery(delivery)
        store.increment_revision()


def update_manifest(context: JobContext) -> None:
    """Write the manifest if the state has a later revision."""
    revision = context.deliveries.get_dataset().revision
    if read_manifest_revision(context.manifest_path) < revision:
        write_manifest(context.manifest_path, build_manifest(context.deliveries))


def list_archive_moves(context: JobContext) -> list[tuple[Path, Path]]:
    """Return the snapshot and the archive path of each published delivery that has a snapshot."""
    moves = []
    snapshot_ids = {path.stem for path in context.snapshot_directory.glob("[!.]*")}
    for delivery in context.deliveries.list_all():
        if not delivery.is_published or str(delivery.id) not in snapshot_ids:
            continue
        snapshot_path = snapshots.get_snapshot_path(context, delivery)
        if delivery.status is DeliveryStatus.DUPLICATE:
            snapshot_path.unlink()
            continue
        if is_compressed(delivery.archive_name):
            snapshot_path = _compress_snapshot(snapshot_path)
        archive_path = context.workspace.archive_directory / delivery.archive_name
        archive_path.parent.mkdir(exist_ok=True)
        moves.append((snapshot_path, archive_path))
    return moves


def remove_archived_inputs(context: JobContext) -> None:
    """Delete from source/json each published file whose snapshot has left for the archive."""
    for delivery in context.deliveries.list_all():
        if not (delivery.is_published and delivery.is_in_source) or context.is_trial:
            continue
        if not snapshots.get_snapshot_path(context, delivery).exists():
            if input_discovery.is_in_source(context, delivery):
                (context.workspace.json_directory / delivery.name).unlink()
            input_discovery.release_source_file(context, delivery)


def _choose_archive_name(context: JobContext, delivery: Delivery) -> str:
    """Return the first of `name`, `name.v2` and so on that does not belong to other content."""
    stem, extension = split_extension(delivery.name)
    if context.settings.archive_compression == "gzip" and not is_compressed(extension):
        extension += ".gz"
    hashes = {other.archive_name: other.content_hash for other in context.deliveries.list_all()}

    def is_available(name: str) -> bool:
        """Return whether `name` is unused or has the content of `delivery`."""
        if hashes.get(name, delivery.content_hash) != delivery.content_hash:
            return False
        path = context.workspace.archive_directory / name
        return not path.exists() or compute_content_hash(path) == delivery.content_hash

    suffixes = itertools.chain([""], (f".v{number}" for number in itertools.count(2)))
    names = (str(Path(context.subdirectory_name, stem + suffix + extension)) for suffix in suffixes)
    return next(filter(is_available, names))


def _compress_snapshot(snapshot_path: Path) -> Path:
    """Replace `snapshot_path` by a gzip file, unless it is one, and return that file."""
    plain_path, compressed_path = snapshot_path.with_suffix(""), snapshot_path.with_suffix(".gz")
    if not compressed_path.exists():
        with write_atomically(compressed_path) as temporary_path:
            with (
                plain_path.open("rb") as source,
                gzip.open(temporary_path, "wb", _GZIP_LEVEL) as copy,
            ):
                shutil.copyfileobj(source, copy)
            shutil.copystat(plain_path, temporary_path)
    plain_path.unlink(missing_ok=True)
    return compressed_path
