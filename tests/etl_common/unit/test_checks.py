import pytest

from etl_common.checks import (
    CheckFailedError,
    CheckLevel,
    CheckResult,
    FieldProfile,
    enforce_checks,
    find_missing_fields,
    format_missing_fields,
    is_share_jump,
    is_truncated,
    merge_profiles,
)

FAILURE = CheckResult("missing_field", CheckLevel.FAIL, "no rating")
WARNING = CheckResult("size", CheckLevel.WARN, "small file")


def test_failure_raises_with_check_name_and_hint():
    with pytest.raises(CheckFailedError, match=r"^check missing_field: no rating\nfix it$"):
        enforce_checks([WARNING, FAILURE], hint="fix it")


def test_accepted_failure_becomes_warning():
    assert enforce_checks([FAILURE], {"missing_field"}) == [
        CheckResult("missing_field", CheckLevel.WARN, "no rating")
    ]


@pytest.mark.parametrize(
    ("baseline", "current", "is_missing"),
    [
        ((1000, 1000), (100, 0), True),
        ((1000, 1000), (100, 5), True),
        ((1000, 1000), (100, 6), False),
        ((1000, 1000), (1, 0), True),
        ((3, 3), (3, 0), True),
        ((1000, 600), (2, 0), False),
        ((1000, 400), (1000, 0), False),
        ((1000, 1000), (0, 0), False),
        ((0, 0), (10, 0), False),
    ],
)
def test_field_is_missing_only_if_chance_does_not_explain_it(baseline, current, is_missing):
    profiles = (FieldProfile(total, {"rating": present}) for total, present in (baseline, current))
    assert find_missing_fields(*profiles) == (["rating"] if is_missing else [])


def test_merge_profiles_adds_counts():
    profiles = [FieldProfile(2, {"a": 1}), FieldProfile(3, {"a": 3, "b": 2})]
    assert merge_profiles(profiles) == FieldProfile(5, {"a": 4, "b": 2})


def test_missing_field_message_names_unknown_keys():
    assert (
        format_missing_fields("f.json", ["rating"], {"stars"})
        == "f.json: nearly all records lack rating; unknown keys: 'stars'"
    )


@pytest.mark.parametrize(
    ("count", "record_count", "expected"), [(40, 100, True), (25, 100, False), (9, 9, False)]
)
def test_share_jump_needs_large_increase_and_enough_records(count, record_count, expected):
    assert is_share_jump(0.1, count, record_count) is expected


def test_replacement_is_truncated_below_half():
    assert [is_truncated(10, row_count) for row_count in (0, 4, 5)] == [True, True, False]
