"""Data checks that run before a pipeline publishes, and the statistics that they share."""

from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from enum import StrEnum

import msgspec

from etl_common.errors import PipelineError

# A field is missing if at most this share of the records has it, ...
_MAX_MISSING_SHARE = 0.05
# ... at least this share of the baseline had it, ...
_MIN_BASELINE_SHARE = 0.5
# ... and chance alone explains its absence with less than this probability.
_SIGNIFICANCE_LEVEL = 0.05
_MIN_SHARE_INCREASE = 0.2
_MIN_RECORDS_FOR_JUMP = 10
_MAX_LISTED_KEYS = 10


class CheckLevel(StrEnum):
    """`fail` stops the run before it publishes; `warn` is only reported."""

    FAIL = "fail"
    WARN = "warn"


class CheckResult(msgspec.Struct, frozen=True):
    """A violation of the check `name`. The field names are stored format."""

    name: str
    level: CheckLevel
    message: str

    def __str__(self) -> str:
        return f"check {self.name}: {self.message}"


class CheckFailedError(PipelineError):
    """At least one check at level `fail` was violated."""

    def __init__(self, failures: Sequence[CheckResult], hint: str = "") -> None:
        super().__init__("\n".join(filter(None, [*map(str, failures), hint])))
        self.failures = failures


class FieldProfile(msgspec.Struct):
    """For each field, how many of `record_count` records have a value. This is stored format."""

    record_count: int = 0
    present_counts: dict[str, int] = {}

    def get_share(self, field: str) -> float:
        """Return the share of the records that have a value for `field`."""
        return self.present_counts.get(field, 0) / max(self.record_count, 1)


def enforce_checks(
    results: Iterable[CheckResult], accepted_names: Collection[str] = (), hint: str = ""
) -> list[CheckResult]:
    """Raise CheckFailedError, ending in `hint`, if a result fails; else return the warnings.

    A failure of a check in `accepted_names` is returned as a warning.
    """
    effective_results = [
        msgspec.structs.replace(result, level=CheckLevel.WARN)
        if result.name in accepted_names
        else result
        for result in results
    ]
    if failures := [result for result in effective_results if result.level is CheckLevel.FAIL]:
        raise CheckFailedError(failures, hint)
    return effective_results


def merge_profiles(profiles: Iterable[FieldProfile]) -> FieldProfile:
    """Return the profile of all the records of `profiles`."""
    record_count = 0
    present_counts: Counter[str] = Counter()
    for profile in profiles:
        record_count += profile.record_count
        present_counts.update(profile.present_counts)
    return FieldProfile(record_count, dict(present_counts))


def find_missing_fields(baseline: FieldProfile, current: FieldProfile) -> list[str]:
    """Return the fields that most `baseline` records have and nearly all of `current` lack."""
    missing_fields = []
    for field, present_count in baseline.present_counts.items():
        # Laplace smoothing keeps a small baseline from making an optional field look required.
        absence_probability = 1 - (present_count + 1) / (baseline.record_count + 2)
        if (
            baseline.get_share(field) >= _MIN_BASELINE_SHARE
            and current.get_share(field) <= _MAX_MISSING_SHARE
            and absence_probability**current.record_count < _SIGNIFICANCE_LEVEL
        ):
            missing_fields.append(field)
    return missing_fields


def format_missing_fields(
    source: object, fields: Sequence[str], unknown_keys: Collection[str]
) -> str:
    """Describe the `fields` that are missing from `source`, and the keys that it has instead."""
    message = f"{source}: nearly all records lack {', '.join(fields)}"
    if not unknown_keys:
        return message
    listed_keys = ", ".join(map(repr, sorted(unknown_keys)[:_MAX_LISTED_KEYS]))
    return f"{message}; unknown keys: {listed_keys}" + (
        ", ..." if len(unknown_keys) > _MAX_LISTED_KEYS else ""
    )


def is_share_jump(baseline_share: float, count: int, record_count: int) -> bool:
    """Return whether `count` of `record_count` records is far above `baseline_share`.

    Use it for rejects and null values. Fewer than `_MIN_RECORDS_FOR_JUMP` records never count.
    """
    return (
        count >= _MIN_RECORDS_FOR_JUMP
        and count / record_count >= baseline_share + _MIN_SHARE_INCREASE
    )


def is_truncated(previous_row_count: int, row_count: int) -> bool:
    """Return whether a replacement with `row_count` rows has under half of the previous rows."""
    return 2 * row_count < previous_row_count
