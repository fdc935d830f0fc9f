"""The checks on the fields, pages and rejects of a run's new records."""

from collections import Counter
from collections.abc import Iterator, Mapping, Set

from etl_common.checks import (
    CheckLevel,
    CheckResult,
    FieldProfile,
    find_missing_fields,
    format_missing_fields,
    is_share_jump,
    merge_profiles,
)
from sparkify.ingestion.change_set import DecodedInput
from sparkify.ingestion.decoding import SONGS_KEY, Statistics
from sparkify.ingestion.records import ROW_TYPES
from sparkify.lake.events import PLAY_PAGE
from sparkify.lake.manifest import INPUT_KINDS, InputKind, Snapshot
from sparkify.lake.rejects import Reject

_REQUIRED_FIELDS: dict[InputKind, tuple[str, ...]] = {
    "song_data": ("song_id", "title", "artist_id", "artist_name"),
    "log_data": ("page", "ts", "userId", "sessionId", "level", "song", "artist"),
}
# The event simulator's other pages. An event on one of them is never a renamed play.
_KNOWN_PAGES = {
    *("About", "Add Friend", "Add to Playlist", "Cancel", "Cancellation Confirmation", "Downgrade"),
    *("Error", "Help", "Home", "Login", "Logout", "Register", "Roll Advert", "Save Settings"),
    *("Settings", "Submit Downgrade", "Submit Registration", "Submit Upgrade", "Thumbs Down"),
    *("Thumbs Up", "Upgrade"),
}
_MIN_PROFILED_RECORDS = 10  # in fewer records, a field can be null throughout by chance
_MIN_KNOWN_KEYS = 3  # an object with fewer is not a record with a renamed field


def check_records(
    snapshot: Snapshot, decoded: DecodedInput, checked_ids: Set[int]
) -> Iterator[CheckResult]:
    """Check the fields, pages and rejects of each new log, and of the new song files together."""
    rejects: dict[int, list[Reject]] = {}
    for reject in decoded.rejects:
        if reject.delivery in checked_ids:
            is_log = decoded.deliveries[reject.delivery].kind == "log_data"
            rejects.setdefault(reject.delivery if is_log else SONGS_KEY, []).append(reject)
    reject_count = snapshot.count_rows("rejects")
    line_count = reject_count + sum(map(snapshot.count_rows, INPUT_KINDS))
    for kind in INPUT_KINDS:
        row_counts = _count_rows_by_key(decoded, checked_ids, kind)
        baseline = snapshot.profiles.get(kind) or _build_first_baseline(decoded, row_counts, kind)
        for key, row_count in row_counts.items():
            source = decoded.deliveries[key].name if kind == "log_data" else kind
            statistics = decoded.statistics.get(key, Statistics())
            yield from _check_fields(source, kind, baseline, statistics)
            yield from _check_pages(source, statistics)
            count = len(rejects.get(key, ()))
            if is_share_jump(reject_count / max(line_count, 1), count, count + row_count):
                first = rejects[key][0]
                yield _build_failure(
                    "reject_rate",
                    f"{source}: {count:,} of {count + row_count:,} records are rejected; "
                    f"{decoded.deliveries[first.delivery].name}, line {first.line}: {first.reason}",
                )


def update_profiles(
    snapshot: Snapshot, decoded: DecodedInput, loaded_ids: Set[int], *, reset: bool
) -> dict[InputKind, FieldProfile]:
    """Add the records of `loaded_ids` to the baselines; if `reset`, they replace the baselines."""
    profiles = dict(snapshot.profiles)
    for kind in INPUT_KINDS:
        profile = _merge_statistics(decoded, _count_rows_by_key(decoded, loaded_ids, kind))
        if profile.record_count:
            kept_profiles = [profiles[kind]] if kind in profiles and not reset else []
            profiles[kind] = merge_profiles([*kept_profiles, profile])
    return profiles


def _check_fields(
    source: str, kind: InputKind, baseline: FieldProfile, statistics: Statistics
) -> Iterator[CheckResult]:
    """Check that the fields that are usual in `baseline` are not renamed, missing or null."""
    profile, known_keys = statistics.profile, set(ROW_TYPES[kind].names)
    key_sets = [keys for keys in statistics.key_sets if len(keys & known_keys) >= _MIN_KNOWN_KEYS]
    unknown_keys = set[str]().union(*key_sets) - known_keys
    usual_fields = [name for name in baseline.present_counts if baseline.get_share(name) >= 0.5]
    # A new name never occurs in the same record as the field that it replaces.
    companions: dict[str, set[str]] = {key: set() for key in unknown_keys}
    for keys in key_sets:
        for key in keys & unknown_keys:
            companions[key] |= keys & known_keys
    new_names = [key for key in sorted(unknown_keys) if not companions[key] >= set(usual_fields)]
    missing_fields = []
    if profile.record_count >= _MIN_PROFILED_RECORDS:
        missing_fields = find_missing_fields(baseline, profile)
    if missing_fields:
        message = format_missing_fields(source, missing_fields, unknown_keys)
        yield _build_failure("missing_field", message)
    elif new_names:
        fields = [name for name in usual_fields if name not in companions[new_names[0]]]
        message = f"{source}: records lack {', '.join(fields)} and have {new_names[0]!r} instead"
        yield _build_failure("missing_field", message)
    else:
        for name in _REQUIRED_FIELDS[kind]:
            null_count = profile.record_count - profile.present_counts.get(name, 0)
            if is_share_jump(1 - baseline.get_share(name), null_count, profile.record_count):
                message = (
                    f"{source}: {null_count:,} of {profile.record_count:,} records lack {name}"
                )
                yield _build_failure("missing_field", message)


def _check_pages(source: str, statistics: Statistics) -> Iterator[CheckResult]:
    """Check that no unknown page has taken the place of the page of a play."""
    for page, count in statistics.song_pages.items():
        if page not in _KNOWN_PAGES:
            yield _build_failure(
                "renamed_page",
                f"{source}: {count:,} events name a song but have page={page!r}, not {PLAY_PAGE!r}",
            )


def _count_rows_by_key(
    decoded: DecodedInput, delivery_ids: Set[int], kind: InputKind
) -> Counter[int]:
    """Count the rows of the `delivery_ids` of `kind`, by their key in `decoded.statistics`."""
    row_counts: Counter[int] = Counter()
    for delivery_id, delivery in decoded.deliveries.items():
        if delivery.kind == kind and delivery_id in delivery_ids:
            row_counts[delivery_id if kind == "log_data" else SONGS_KEY] += delivery.row_count
    return row_counts


def _merge_statistics(decoded: DecodedInput, keys: Mapping[int, int]) -> FieldProfile:
    """Return the combined profile of the statistics with `keys`."""
    return merge_profiles(
        decoded.statistics[key].profile for key in decoded.statistics.keys() & keys
    )


def _build_first_baseline(
    decoded: DecodedInput, keys: Mapping[int, int], kind: InputKind
) -> FieldProfile:
    """Return the baseline of a first run: its own records, all with the required fields."""
    profile = _merge_statistics(decoded, keys)
    record_count = max(profile.record_count, _MIN_PROFILED_RECORDS)
    required_counts = dict.fromkeys(_REQUIRED_FIELDS[kind], record_count)
    return FieldProfile(record_count, profile.present_counts | required_counts)


def _build_failure(name: str, message: str) -> CheckResult:
    """Return a result of the check `name` that stops the run."""
    return CheckResult(name, CheckLevel.FAIL, message)
