"""Decide how decoded files change the lake: which deliveries are added, replaced or kept.

A delivery keeps its rows when its file disappears. Only a new version of the same file replaces
them, and only if that version is a correction: not much shorter, and not other data.
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence, Set
from dataclasses import dataclass, field

from msgspec.structs import replace

from etl_common.checks import CheckLevel, CheckResult, is_truncated
from sparkify.ingestion.decoding import SplitSummary, Statistics, TaskResult
from sparkify.ingestion.discovery import InputFile, InputListing, get_unrotated_name
from sparkify.lake.manifest import Delivery, Snapshot
from sparkify.lake.rejects import Reject


@dataclass(frozen=True)
class DecodedInput:
    """The files that a run has read, by delivery id."""

    deliveries: dict[int, Delivery]
    rejects: list[Reject] = field(default_factory=list)
    statistics: dict[int, Statistics] = field(default_factory=dict)
    errors: dict[int, str] = field(default_factory=dict)  # unreadable files: name and cause


@dataclass(frozen=True)
class ChangeSet:
    """The deliveries of the next snapshot, and how they differ from those of the current one."""

    deliveries: dict[int, Delivery]
    withdrawn_files: dict[str, Delivery]
    loaded_ids: set[int]  # their newly decoded rows are stored
    removed_ids: set[int]  # their stored rows are deleted
    warnings: list[CheckResult]


def combine_results(files: Sequence[InputFile], results: Iterable[TaskResult]) -> DecodedInput:
    """Combine the `results` for the splits of each of `files`."""
    summaries: dict[int, list[SplitSummary]] = defaultdict(list)
    decoded = DecodedInput({})
    for result in results:
        for summary in result.summaries:
            summaries[summary.delivery_id].append(summary)
        for key, statistics in result.statistics.items():
            decoded.statistics.setdefault(key, Statistics()).add_statistics(statistics)
    for name, kind, version, delivery_id in files:
        line_count = row_count = checksum = 0
        rejects: list[Reject] = []
        for summary in sorted(summaries[delivery_id]):
            if summary.error:
                decoded.errors[delivery_id] = f"{name}: {summary.error}"
                break
            rejects += (
                reject._replace(line=reject.line + line_count) for reject in summary.rejects
            )
            line_count += summary.line_count
            row_count += summary.row_count
            checksum = (31 * checksum + summary.checksum) % 2**64
        else:
            file_statistics = decoded.statistics.get(delivery_id)
            delivery = Delivery(name, kind, version, row_count, checksum)
            if file_statistics:
                time_range, id_sum = file_statistics.time_range, file_statistics.session_id_sum
                delivery = replace(delivery, time_range=time_range, session_id_sum=id_sum)
            decoded.deliveries[delivery_id] = delivery
            decoded.rejects.extend(rejects)
    return decoded


def build_change_set(
    snapshot: Snapshot,
    new_deliveries: Mapping[int, Delivery],
    listing: InputListing,
    invalid_ids: Set[int] = frozenset(),
) -> ChangeSet:
    """Apply `new_deliveries` to `snapshot`. The stored rows of `invalid_ids` cannot be reused."""
    change_set = ChangeSet(
        dict(snapshot.deliveries), dict(snapshot.withdrawn_files), set(), set(), []
    )
    pending = _match_known_content(change_set, new_deliveries, invalid_ids)
    pending = _match_renamed_logs(change_set, pending, listing, invalid_ids)
    replaceable_ids = defaultdict(list)
    for delivery_id, delivery in change_set.deliveries.items():
        if delivery.state != "archived":
            replaceable_ids[delivery.name].append(delivery_id)
    rotated_names = _find_rotated_names(listing) if replaceable_ids else set()
    for delivery_id, delivery in pending.items():
        for old_id in replaceable_ids.get(delivery.name, ()):
            _supersede_delivery(change_set, old_id, delivery, delivery.name in rotated_names)
        change_set.deliveries[delivery_id] = delivery
        change_set.loaded_ids.add(delivery_id)
        change_set.withdrawn_files.pop(delivery.name, None)
    return change_set


def _match_known_content(
    change_set: ChangeSet, new_deliveries: Mapping[int, Delivery], invalid_ids: Set[int]
) -> dict[int, Delivery]:
    """Apply the reloaded, withdrawn and merely touched files, and return the others."""
    deliveries = change_set.deliveries
    current_ids = {
        (delivery.name, delivery.checksum): delivery_id
        for delivery_id, delivery in deliveries.items()
        if delivery.state == "current" and delivery_id not in invalid_ids
    }
    withdrawn_checksums = {
        delivery.checksum for delivery in change_set.withdrawn_files.values() if delivery.row_count
    }
    pending = {}
    for delivery_id, delivery in new_deliveries.items():
        if delivery_id in deliveries:
            withdrawn_ranges = deliveries[delivery_id].withdrawn_ranges
            deliveries[delivery_id] = replace(delivery, withdrawn_ranges=withdrawn_ranges)
            change_set.loaded_ids.add(delivery_id)
            change_set.removed_ids.add(delivery_id)
        elif old_id := current_ids.get((delivery.name, delivery.checksum)):
            deliveries[old_id] = replace(deliveries[old_id], version=delivery.version)
        elif delivery.checksum in withdrawn_checksums:
            change_set.withdrawn_files[delivery.name] = delivery
        else:
            pending[delivery_id] = delivery
    return pending


def _match_renamed_logs(
    change_set: ChangeSet,
    new_deliveries: Mapping[int, Delivery],
    listing: InputListing,
    invalid_ids: Set[int],
) -> dict[int, Delivery]:
    """Apply the logs that were only renamed or compressed, and return the other files."""
    deliveries, logs = change_set.deliveries, listing.get("log_data", {})
    departed_ids = {
        delivery.checksum: delivery_id
        for delivery_id, delivery in deliveries.items()
        if delivery.time_range
        and delivery_id not in invalid_ids
        and logs.get(delivery.name) != delivery.version
    }
    pending, renamed = {}, {}
    for delivery_id, delivery in new_deliveries.items():
        if old_id := departed_ids.pop(delivery.checksum, None):
            withdrawn_ranges = deliveries[old_id].withdrawn_ranges
            renamed[old_id] = replace(delivery, withdrawn_ranges=withdrawn_ranges)
        else:
            pending[delivery_id] = delivery
    # The same content under the same name is a restored file, which supersedes the later one.
    restored_ids = [key for key, new in renamed.items() if deliveries[key].name == new.name]
    new_names = {delivery.name for delivery in renamed.values()}
    restored_names = {deliveries[key].name for key in restored_ids}
    for delivery_id, delivery in list(deliveries.items()):
        if delivery.state == "current" and delivery.name in new_names:
            if delivery.name in restored_names and delivery_id not in renamed:
                [restored] = (new for new in renamed.values() if new.name == delivery.name)
                _supersede_delivery(change_set, delivery_id, restored, is_rotated=False)
            else:
                deliveries[delivery_id] = replace(delivery, state="archived")
    deliveries.update(renamed)
    return pending


def _supersede_delivery(
    change_set: ChangeSet, old_id: int, new: Delivery, is_rotated: bool
) -> None:
    """Remove the delivery `old_id`, or keep it if its successor `new` is not a correction."""
    old = change_set.deliveries[old_id]
    if _is_name_reused(old, new, is_rotated):
        change_set.deliveries[old_id] = replace(old, state="archived")
        check, cause = "reused_name", "now holds the events of a later period"
    elif is_truncated(old.row_count, new.row_count):
        change_set.deliveries[old_id] = replace(old, state="truncated")
        check, cause = "truncated_file", f"has {new.row_count:,} rows instead of {old.row_count:,}"
    else:
        del change_set.deliveries[old_id]
        change_set.removed_ids.add(old_id)
        return
    if not is_rotated or check == "truncated_file":
        message = (
            f"{old.name} {cause}, so the earlier rows are kept; "
            "`sparkify withdraw --superseded --file NAME` removes them"
        )
        change_set.warnings.append(CheckResult(check, CheckLevel.WARN, message))


def _is_name_reused(old: Delivery, new: Delivery, is_rotated: bool) -> bool:
    """Return whether `new` is other data under the name of `old`, rather than its correction."""
    if not (old.time_range and new.time_range):
        return is_rotated and old.row_count > 0 and (old.kind == "song_data" or not new.row_count)
    if is_rotated:
        return new.time_range.first > old.time_range.first
    # Consecutive logs may overlap a little, since a session continues past the end of its day.
    first, last = old.time_range
    is_later = new.time_range.first > (first + last) / 2 and new.time_range.last > last
    # A correction of wrong timestamps also moves the range, but keeps the rows and the sessions.
    return is_later and (new.row_count, new.session_id_sum) != (old.row_count, old.session_id_sum)


def _find_rotated_names(listing: InputListing) -> set[str]:
    """Return the names in `listing` that have a rotation suffix, or a sibling with one."""
    rotated_names = set()
    for files in listing.values():
        for name in files:
            if not name.endswith(".json") and (base_name := get_unrotated_name(name)) != name:
                rotated_names |= {name, base_name}
    return rotated_names
