"""The checks on which files a run finds: another data set, and lost or unreadable files."""

import logging
from collections import Counter
from collections.abc import Iterator

from etl_common.checks import CheckLevel, CheckResult
from etl_common.errors import PipelineError
from sparkify.ingestion.change_set import ChangeSet, DecodedInput
from sparkify.ingestion.discovery import InputListing
from sparkify.lake.manifest import Snapshot
from sparkify.storage.base import Storage

log = logging.getLogger(__name__)

_MAX_RESULTS_PER_CHECK = 5


def check_input_identity(
    snapshot: Snapshot, change_set: ChangeSet, listing: InputListing, input_root: str
) -> Iterator[CheckResult]:
    """Check that an input directory other than the last one holds the same data set."""
    moved_kinds = [kind for kind in listing if snapshot.input_roots.get(kind) != input_root]
    is_same_data = {}
    for kind in moved_kinds:
        votes: Counter[bool] = Counter()
        has_deliveries = False
        for delivery_id, old in snapshot.deliveries.items():
            if old.kind == kind and old.state == "current":
                has_deliveries = True
                new = change_set.deliveries.get(delivery_id)
                version = listing[kind].get((new or old).name)
                if version and old.checksum is None:  # format 1
                    votes[version.size == old.version.size] += 1
                elif version:
                    votes[new is not None and new.state == "current"] += 1
        if has_deliveries and listing[kind]:
            is_same_data[kind] = votes[True] > votes[False]
    for kind, is_same in is_same_data.items():
        # Format 1 did not record its input, whose old logs may all have been deleted since.
        if not is_same and (kind in snapshot.input_roots or not any(is_same_data.values())):
            yield CheckResult(
                "different_input",
                CheckLevel.FAIL,
                f"the {kind} in --input={input_root} is not the data set that the lake was built "
                f"from ({snapshot.input_roots.get(kind, 'location unknown')}); use a new --output",
            )


def limit_results(results: list[CheckResult]) -> list[CheckResult]:
    """Keep the first results of each check, and replace the others by their count."""
    counts: Counter[tuple[str, CheckLevel]] = Counter()
    kept_results = []
    for result in results:
        counts[result.name, result.level] += 1
        if counts[result.name, result.level] <= _MAX_RESULTS_PER_CHECK:
            kept_results.append(result)
    return kept_results + [
        CheckResult(name, level, f"and {count - _MAX_RESULTS_PER_CHECK:,} more")
        for (name, level), count in counts.items()
        if count > _MAX_RESULTS_PER_CHECK
    ]


def check_lost_rows(snapshot: Snapshot, delivery_ids: set[int]) -> Iterator[CheckResult]:
    """Fail for each of `delivery_ids`, whose stored rows are corrupt and cannot be read again."""
    for name in sorted(snapshot.deliveries[delivery_id].name for delivery_id in delivery_ids):
        message = (
            f"the decoded copy of {name} is missing or corrupt, and the input no longer has that "
            "file; restore the file, or restore _sparkify/parts from a backup"
        )
        yield CheckResult("lost_rows", CheckLevel.FAIL, message)


def describe_skipped_files(
    change_set: ChangeSet, decoded: DecodedInput, listing: InputListing
) -> Iterator[CheckResult]:
    """Warn of the unreadable files and of an input without files; log the withdrawn files."""
    for error in decoded.errors.values():
        message = f"{error}; the file is skipped, and every run tries it again"
        yield CheckResult("unreadable_file", CheckLevel.WARN, message)
    if not any(listing.values()):
        yield CheckResult("empty_input", CheckLevel.WARN, "the input has no JSON files")
    withdrawn_names = [
        name
        for name, delivery in change_set.withdrawn_files.items()
        if listing.get(delivery.kind, {}).get(name) == delivery.version
    ]
    if withdrawn_names:
        message = "Skipped %d withdrawn file(s), such as %s; --reload loads them again"
        log.info(message, len(withdrawn_names), min(withdrawn_names))


def require_valid_records(
    source: Storage, listing: InputListing, old: Snapshot, new: Snapshot, decoded: DecodedInput
) -> None:
    """Raise PipelineError if the first load of a kind finds no valid record."""
    for kind in listing:
        is_first_load = kind not in old.input_roots and not old.withdrawn_files
        if is_first_load and not new.select_parts(kind):
            causes = [
                f"; {decoded.deliveries[reject.delivery].name}, line {reject.line}: {reject.reason}"
                for reject in decoded.rejects
                if decoded.deliveries[reject.delivery].kind == kind
            ] or [f"; {error}" for error in decoded.errors.values()]
            record = "song" if kind == "song_data" else "event"
            raise PipelineError(
                f"{source.location}: {kind} holds no valid {record}{''.join(causes[:1])}"
            )
