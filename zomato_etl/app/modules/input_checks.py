"""The checks that compare a converted file with the data that is already loaded."""

import statistics
from collections import defaultdict
from collections.abc import Iterator

from etl_common.checks import (
    FieldProfile,
    find_missing_fields,
    format_missing_fields,
    is_share_jump,
    is_truncated,
    merge_profiles,
)
from zomato_etl.app.context import JobContext
from zomato_etl.app.modules.check_policy import Check, Violation
from zomato_etl.app.modules.snapshots import find_content_path
from zomato_etl.app.parsing.csv_batches import InputStatistics, convert_stream
from zomato_etl.app.parsing.filedates import split_extension
from zomato_etl.app.state.content_hash import open_content
from zomato_etl.app.state.deliveries import Delivery

_BASELINE_FILEDATE_COUNT = 7
_MIN_FILEDATES_FOR_SIZE = 3
_UNUSUAL_SIZE_FACTOR = 5
_MAX_LISTED_KEYS = 10


def check_delivery(
    delivery: Delivery, input_statistics: InputStatistics, active_deliveries: list[Delivery]
) -> Iterator[Violation]:
    """Yield the violations of `delivery`, which is not yet among `active_deliveries`."""
    if not delivery.counts.row_count:
        messages = "; ".join(repr(text) for text, _ in input_statistics.api_messages.most_common(3))
        content = f"only API errors ({messages})" if messages else "no restaurants"
        yield Violation(
            Check.NO_RESTAURANTS, f"{delivery.name} holds {content}; no partition changes"
        )
        return
    baseline = _select_baseline(delivery, active_deliveries)
    yield from _check_fields(delivery, input_statistics, baseline)
    yield from _check_size(delivery, active_deliveries, baseline)
    for column, count in input_statistics.invalid_extra_counts.items():
        message = f"{delivery.name}: {count:,} values of {column} have another type and are null"
        yield Violation(Check.EXTRA_FIELD, message)
    for other in reversed(active_deliveries):
        if other.content_hash == delivery.content_hash and other.filedate != delivery.filedate:
            message = f"{delivery.name} has the same content as {other.name} of {other.filedate}"
            yield Violation(Check.REPEATED_CONTENT, message)
            break


def check_overlap(
    context: JobContext, delivery: Delivery, replaced: Delivery | None
) -> Iterator[Violation]:
    """Yield a violation if `delivery` would replace a file of another name and content."""
    if not (replaced and delivery.counts.row_count):
        return
    if split_extension(delivery.name)[0] == split_extension(replaced.name)[0]:
        return
    old_ids, new_ids = (_read_restaurant_ids(context, version) for version in (replaced, delivery))
    if 2 * (shared_count := len(old_ids & new_ids)) < min(len(old_ids), len(new_ids)):
        yield Violation(
            Check.UNRELATED_FILE,
            f"{delivery.name} would replace {replaced.name}, but has only {shared_count:,} of its"
            f" {len(old_ids):,} restaurants: to load both, give it a distinct name, such as"
            f" part2_{delivery.filedate}.json",
        )


def _read_restaurant_ids(context: JobContext, delivery: Delivery) -> set[bytes]:
    """Return the first CSV field of each row of `delivery`."""
    with open_content(find_content_path(context, delivery)) as stream:
        batches = convert_stream(stream, [], sample_keys=False)
        return {
            line.partition(b",")[0] for batch in batches for line in batch.csv_bytes.splitlines()
        }


def _select_baseline(delivery: Delivery, active_deliveries: list[Delivery]) -> list[list[Delivery]]:
    """Return the deliveries of the latest filedates up to that of `delivery`, or else the next."""
    by_filedate = defaultdict(list)
    for other in active_deliveries:
        by_filedate[other.filedate].append(other)
    filedates = sorted(by_filedate)
    earlier_filedates = [filedate for filedate in filedates if filedate <= delivery.filedate]
    selected = earlier_filedates[-_BASELINE_FILEDATE_COUNT:] or filedates[:_BASELINE_FILEDATE_COUNT]
    return [by_filedate[filedate] for filedate in selected]


def _build_profile(deliveries: list[Delivery]) -> FieldProfile:
    """Return the field profile of `deliveries`."""
    return merge_profiles(
        FieldProfile(delivery.counts.row_count, delivery.present_counts)
        for delivery in deliveries
        if delivery.present_counts
    )


def _check_fields(
    delivery: Delivery, input_statistics: InputStatistics, baseline: list[list[Delivery]]
) -> Iterator[Violation]:
    """Yield the violations that concern missing, null and unknown fields."""
    baseline_deliveries = [other for group in baseline for other in group if other.present_counts]
    known_keys = {key for other in baseline_deliveries for key in other.unknown_keys}
    new_keys = sorted(
        key
        for key, count in input_statistics.unknown_key_counts.items()
        if key not in known_keys and 2 * count >= input_statistics.sampled_count
    )
    profile, baseline_profile = _build_profile([delivery]), _build_profile(baseline_deliveries)
    # A field is expected only while the latest filedate has it, so one --accept-check suffices.
    latest_profile = _build_profile(baseline[-1]) if baseline else FieldProfile()
    compared_fields = [
        field
        for field in profile.present_counts
        if field and latest_profile.get_share(field) >= 0.5  # "" is a removed extra field
    ]
    missing_fields = [
        field
        for field in find_missing_fields(baseline_profile, profile)
        if field in compared_fields
    ]
    if missing_fields:
        message = format_missing_fields(
            delivery.name, missing_fields, new_keys or delivery.unknown_keys
        )
        yield Violation(Check.MISSING_FIELD, message)
    if not profile.present_counts.get("cuisines") and "cuisines" not in missing_fields:
        message = format_missing_fields(delivery.name, ["cuisines"], delivery.unknown_keys)
        yield Violation(
            Check.NO_OUTPUT, f"{message}; none of {profile.record_count:,} reach the summary"
        )
    for field in compared_fields:
        null_count = profile.record_count - profile.present_counts[field]
        usual_share = 1 - baseline_profile.get_share(field)
        if field not in missing_fields and is_share_jump(
            usual_share, null_count, profile.record_count
        ):
            yield Violation(
                Check.NULL_SHARE,
                f"{delivery.name}: {field} is null in {null_count / profile.record_count:.0%} of"
                f" the records, and in {usual_share:.0%} of recent ones",
            )
    if new_keys and baseline_deliveries:
        listed_keys = ", ".join(map(repr, new_keys[:_MAX_LISTED_KEYS]))
        yield Violation(
            Check.NEW_KEYS, f"{delivery.name} has new keys that are not loaded: {listed_keys}"
        )


def _check_size(
    delivery: Delivery, active_deliveries: list[Delivery], baseline: list[list[Delivery]]
) -> Iterator[Violation]:
    """Yield the violations that concern the row count of the filedate."""
    row_count = delivery.counts.row_count
    siblings = [other for other in active_deliveries if other.filedate == delivery.filedate]
    if replaced := next((other for other in siblings if other.slot == delivery.slot), None):
        old_total = sum(other.counts.row_count for other in siblings)
        new_total = old_total - replaced.counts.row_count + row_count
        if is_truncated(old_total, new_total):
            yield Violation(
                Check.SHRUNK_FILEDATE,
                f"{delivery.name} would reduce filedate {delivery.filedate} from {old_total:,} to"
                f" {new_total:,} rows",
            )
        yield Violation(
            Check.REPLACED_FILE,
            f"{delivery.name} ({row_count:,} rows) replaces {replaced.name}"
            f" ({replaced.counts.row_count:,} rows) in filedate {delivery.filedate}",
        )
    elif not siblings and len(baseline) >= _MIN_FILEDATES_FOR_SIZE:
        sizes = [other.counts.row_count for group in baseline for other in group]
        median_size = statistics.median_low(sizes)
        if max(row_count / median_size, median_size / row_count) > _UNUSUAL_SIZE_FACTOR:
            yield Violation(
                Check.UNUSUAL_SIZE,
                f"{delivery.name} has {row_count:,} rows for filedate {delivery.filedate};"
                f" the median of recent files is {median_size:,}",
            )
