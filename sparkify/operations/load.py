"""One run: from the input files to a committed lake."""

import logging
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from msgspec.structs import replace

from etl_common.checks import CheckLevel, CheckResult, enforce_checks
from etl_common.errors import UsageError
from etl_common.output import show_progress
from sparkify.ingestion import discovery, file_checks, record_checks
from sparkify.ingestion.change_set import ChangeSet, DecodedInput, build_change_set, combine_results
from sparkify.ingestion.decoding import DecodingRules
from sparkify.ingestion.discovery import InputListing
from sparkify.ingestion.scheduling import decode_files
from sparkify.lake.events import get_max_timestamp
from sparkify.lake.manifest import INPUT_KINDS, Delivery, InputKind, Part, Snapshot
from sparkify.lake.rejects import build_rejects_table
from sparkify.lake.transaction import LakeTransaction
from sparkify.operations.commit import commit_manifest
from sparkify.storage import Location, SessionFactory, open_storage
from sparkify.storage.base import Storage

log = logging.getLogger(__name__)

_ACCEPT_HINT = "The lake is unchanged. To load this input anyway, add --accept-check NAME."


@dataclass(frozen=True)
class RunOptions:
    """The options of `sparkify run`."""

    kinds: tuple[InputKind, ...] = INPUT_KINDS
    full_refresh: bool = False
    verify: bool = False
    dry_run: bool = False
    reload_patterns: Sequence[str] = ()
    accepted_checks: Collection[str] = ()
    worker_count: int = 1


class Summary(NamedTuple):
    """The result of a run. `counts` has the rows by table, and "matched" and "rejected"."""

    counts: dict[str, int]
    files_read: int
    files: int
    warnings: Sequence[CheckResult] = ()


def update_lake(
    get_session: SessionFactory, input_data: Location, output_data: Location, options: RunOptions
) -> Summary:
    """Load the new and changed files of `input_data` into the lake `output_data`."""
    source, storage = open_storage(input_data, get_session), open_storage(output_data, get_session)
    relative_path = f"{storage.root}/".removeprefix(f"{source.root}/")
    if relative_path != f"{storage.root}/" and discovery.get_input_kind(relative_path):
        raise UsageError(f"--output={storage.location} is among the input files: choose another")
    with show_progress(f"Listing {source.location}"):
        listing = discovery.list_input_files(source, INPUT_KINDS)
    if not any(listing.values()) and not storage.list_files():
        discovery.require_input_files(source, listing, Snapshot())  # before the output is created
    with LakeTransaction.begin(
        storage,
        create=True,
        verify=options.verify or options.full_refresh,
        dry_run=options.dry_run,
        ignore_corrupt_manifest=options.full_refresh,
    ) as transaction:
        # Plays are matched against songs, so a lake without songs loads them in any case.
        has_songs = transaction.base.current.select_parts("song_data")
        kinds = {*options.kinds, *(() if has_songs else ["song_data"])}
        listing = {kind: files for kind, files in listing.items() if kind in kinds}
        discovery.require_input_files(source, listing, transaction.base.current)
        return _load_files(get_session, transaction, source, listing, options)


def _load_files(
    get_session: SessionFactory,
    transaction: LakeTransaction,
    source: Storage,
    listing: InputListing,
    options: RunOptions,
) -> Summary:
    """Decode, check and commit the files of `listing` that the lake does not have."""
    base = transaction.base
    old = discovery.release_withdrawn_files(base.current, options.reload_patterns)
    invalid_ids = {
        delivery_id
        for name in transaction.corrupt_parts & old.parts.keys()
        for delivery_id in old.parts[name].row_counts
    }

    def needs_reload(delivery_id: int, delivery: Delivery) -> bool:
        """Return whether the unchanged file of `delivery` must be read again."""
        is_incomplete = delivery.checksum is None or delivery_id in invalid_ids
        is_requested = discovery.matches_patterns(delivery.name, options.reload_patterns)
        return options.full_refresh or is_incomplete or is_requested

    files = discovery.select_input_files(listing, old, needs_reload)
    rules = DecodingRules(get_max_timestamp(), base.forgotten_digests)
    with show_progress(f"Reading {len(files):,} files"):
        outputs = decode_files(
            files, source, transaction.parts, rules, get_session, options.worker_count
        )
    decoded = combine_results(files, (result for result, _ in outputs))
    change_set = build_change_set(old, decoded.deliveries, listing, invalid_ids)
    new_ids = change_set.loaded_ids - old.deliveries.keys()
    results = [
        *file_checks.check_input_identity(old, change_set, listing, source.root),
        *record_checks.check_records(old, decoded, new_ids),
        *file_checks.check_lost_rows(old, invalid_ids - change_set.removed_ids),
        *change_set.warnings,
        *file_checks.describe_skipped_files(change_set, decoded, listing),
    ]
    warnings = enforce_checks(
        file_checks.limit_results(results), options.accepted_checks, _ACCEPT_HINT
    )
    has_new_fields = any(warning.name == "missing_field" for warning in warnings)
    new_parts = {name: part for _, parts in outputs for name, part in parts.items()}
    snapshot = Snapshot(
        change_set.deliveries,
        _merge_parts(transaction, change_set, decoded, new_parts),
        change_set.withdrawn_files,
        old.input_roots | dict.fromkeys(listing, source.root),
        record_checks.update_profiles(old, decoded, new_ids, reset=has_new_fields),
    )
    file_checks.require_valid_records(source, listing, old, snapshot, decoded)
    if plays_only_logs := snapshot.list_plays_only_logs():
        message = (
            f"`events` has only the plays of {len(plays_only_logs):,} log file(s) that were loaded "
            f"by release 0.1.0 and are no longer in the input, such as {plays_only_logs[0]}"
        )
        if transaction.is_migration or files:
            warnings.append(CheckResult("incomplete_events", CheckLevel.WARN, message))
    for warning in warnings:
        log.warning("%s", warning)
    if transaction.corrupt_files:
        log.warning("Rebuilding the missing or corrupt file %s", min(transaction.corrupt_files))
    manifest = base
    needs_repair = transaction.corrupt_files or transaction.corrupt_parts
    if snapshot != base.current or transaction.is_migration or needs_repair or options.full_refresh:
        previous = base.current if snapshot.parts != base.current.parts else base.previous
        manifest = replace(base, current=snapshot, previous=previous)
        manifest = commit_manifest(
            get_session,
            transaction,
            manifest,
            "run",
            warnings=warnings,
            rebuild_all=options.full_refresh,
        )
    return Summary(manifest.count_rows(), len(files), sum(map(len, listing.values())), warnings)


def _merge_parts(
    transaction: LakeTransaction,
    change_set: ChangeSet,
    decoded: DecodedInput,
    new_parts: dict[str, Part],
) -> dict[str, Part]:
    """Return the parts of the next snapshot: the stored and the new rows that it keeps."""
    store = transaction.parts
    stored_parts = {
        name: part
        for name, part in transaction.base.current.parts.items()
        if name not in transaction.corrupt_parts
    }
    unused_ids = (decoded.deliveries.keys() | decoded.errors.keys()) - change_set.loaded_ids
    new_parts = store.delete_deliveries(new_parts, unused_ids)
    for delivery_id in change_set.loaded_ids:
        for time_range in change_set.deliveries[delivery_id].withdrawn_ranges:
            new_parts = store.delete_time_range(new_parts, time_range, {delivery_id})
    if rejects := [reject for reject in decoded.rejects if reject.delivery not in unused_ids]:
        new_parts |= store.write_table("rejects", build_rejects_table(rejects))
    return store.delete_deliveries(stored_parts, change_set.removed_ids) | new_parts
