"""The operations that remove rows: withdraw, rollback and forget; and the format migration."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import repeat
from typing import NamedTuple

import pyarrow as pa
from msgspec.structs import replace

from etl_common.errors import PipelineError, UsageError
from sparkify.ingestion.discovery import matches_patterns
from sparkify.lake import erasure
from sparkify.lake.events import normalize_user_id
from sparkify.lake.layout import TimeRange
from sparkify.lake.manifest import Delivery, Manifest, Part, Snapshot
from sparkify.lake.transaction import LakeTransaction
from sparkify.operations.commit import commit_manifest
from sparkify.storage import SessionFactory

_MAX_CONCURRENT_REWRITES = 3  # each holds one decoded part in memory


class Removal(NamedTuple):
    """The result of a removal. The changes count decoded rows, duplicates included."""

    files: list[str]
    song_change: int
    event_change: int
    reject_change: int
    counts: dict[str, int]  # the rows by table; after a dry run, the unchanged ones


def withdraw_files(
    get_session: SessionFactory,
    transaction: LakeTransaction,
    patterns: Sequence[str],
    only_superseded: bool = False,
) -> Removal:
    """Remove the rows of the input files that match `patterns`, and keep those versions out."""
    old = transaction.base.current
    removed: dict[int, Delivery] = {}
    for pattern in patterns:
        matches = {
            delivery_id: delivery
            for delivery_id, delivery in old.deliveries.items()
            if matches_patterns(delivery.name, [pattern])
            and not (only_superseded and delivery.state == "current")
        }
        if not matches:
            example = next((delivery.name for delivery in old.deliveries.values()), "log_data/a")
            raise UsageError(
                f"--file={pattern} matches no {'superseded' if only_superseded else 'loaded'} "
                f"file; give the path relative to --input, such as {example}"
            )
        removed |= matches
    snapshot = replace(
        old,
        deliveries={key: value for key, value in old.deliveries.items() if key not in removed},
        parts=transaction.parts.delete_deliveries(old.parts, set(removed)),
        withdrawn_files=old.withdrawn_files
        | {delivery.name: delivery for delivery in removed.values() if delivery.state == "current"},
    )
    manifest = replace(transaction.base, current=snapshot, previous=old)
    return _commit_removal(get_session, transaction, manifest, "withdraw")


def withdraw_time_range(
    get_session: SessionFactory, transaction: LakeTransaction, time_range: TimeRange
) -> Removal:
    """Remove the events within `time_range`, and keep them out when their files are read again."""
    old = transaction.base.current
    affected = {
        delivery_id: replace(delivery, withdrawn_ranges=(*delivery.withdrawn_ranges, time_range))
        for delivery_id, delivery in old.deliveries.items()
        if delivery.time_range and delivery.time_range.overlaps(time_range)
    }
    parts = transaction.parts.delete_time_range(old.parts, time_range, set(affected))
    if parts == old.parts:  # a commit would replace what a rollback restores
        return Removal([], 0, 0, 0, transaction.base.count_rows())
    snapshot = replace(old, deliveries=old.deliveries | affected, parts=parts)
    manifest = replace(transaction.base, current=snapshot, previous=old)
    return _commit_removal(get_session, transaction, manifest, "withdraw")


def roll_back_change(get_session: SessionFactory, transaction: LakeTransaction) -> Removal:
    """Restore the snapshot before the last change, and withdraw the files that it loaded."""
    old, restored = transaction.base.current, transaction.base.previous
    if restored is None:
        raise PipelineError(
            f"{transaction.storage.location} has nothing to roll back: only the last run or "
            "withdrawal can be undone, and only once"
        )
    withdrawn_files = restored.withdrawn_files | {
        delivery.name: delivery
        for delivery_id, delivery in old.deliveries.items()
        if delivery_id not in restored.deliveries and delivery.state == "current"
    }
    snapshot = replace(restored, withdrawn_files=withdrawn_files)
    manifest = replace(transaction.base, current=snapshot, previous=None)
    return _commit_removal(get_session, transaction, manifest, "rollback")


def forget_users(
    get_session: SessionFactory, transaction: LakeTransaction, user_ids: Sequence[str]
) -> Removal:
    """Erase the events and rejects of `user_ids` from both snapshots, and from future input."""
    base, store = transaction.base, transaction.parts
    normalized_ids = [normalize_user_id(user_id) for user_id in user_ids]
    if None in normalized_ids:
        raise UsageError("--user is empty: give a userId")
    digests = {*base.forgotten_digests, *map(erasure.hash_identifier, filter(None, normalized_ids))}

    def match_events(events: pa.Table) -> pa.ChunkedArray:
        """Select the users' events, and add their full names to `digests`."""
        mask = erasure.match_forgotten_events(events, digests)
        digests.update(
            erasure.hash_full_names(events.select(["firstName", "lastName"]).filter(mask))
        )
        return mask

    def match_rejects(rejects: pa.Table) -> pa.ChunkedArray:
        """Select the users' rejected lines."""
        texts = rejects["text"].to_pylist()
        return pa.chunked_array([[erasure.is_forgotten_text(text, digests) for text in texts]])

    replacements: dict[str, dict[str, Part]] = {}
    for kind, build_mask in (("log_data", match_events), ("rejects", match_rejects)):
        with ThreadPoolExecutor(_MAX_CONCURRENT_REWRITES) as pool:
            parts = {
                name: part
                for name, part in base.parts.items()
                if part.kind == kind and name not in transaction.corrupt_parts
            }
            results = pool.map(store.delete_rows, parts, parts.values(), repeat(build_mask))
            replacements.update(zip(parts, results, strict=True))

    def replace_parts(snapshot: Snapshot) -> Snapshot:
        """Return `snapshot` with the filtered parts."""
        parts: dict[str, Part] = {}
        for name, part in snapshot.parts.items():
            parts |= replacements.get(name, {name: part})
        return replace(snapshot, parts=parts)

    manifest = replace(
        base,
        current=replace_parts(base.current),
        previous=base.previous and replace_parts(base.previous),
        forgotten_digests=frozenset(digests),
    )
    return _commit_removal(get_session, transaction, manifest, "forget")


def migrate_lake(get_session: SessionFactory, transaction: LakeTransaction) -> None:
    """Commit the lake in the current format version, if it has an earlier one."""
    if transaction.is_migration:
        commit_manifest(get_session, transaction, transaction.base, "migration")


def _commit_removal(
    get_session: SessionFactory, transaction: LakeTransaction, manifest: Manifest, command: str
) -> Removal:
    """Commit `manifest`, and describe how its rows differ from those before."""
    old, new = transaction.base.current, manifest.current
    old_counts, new_counts = old.count_rows_by_delivery(), new.count_rows_by_delivery()
    deliveries = new.deliveries | old.deliveries
    changed_ids = (old_counts - new_counts) + (new_counts - old_counts)
    return Removal(
        sorted({deliveries[delivery_id].name for delivery_id in changed_ids}),
        new.count_rows("song_data") - old.count_rows("song_data"),
        new.count_rows("log_data") - old.count_rows("log_data"),
        new.count_rows("rejects") - old.count_rows("rejects"),
        commit_manifest(get_session, transaction, manifest, command).count_rows(),
    )
