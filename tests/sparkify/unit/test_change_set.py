import pytest
from msgspec.structs import replace

from sparkify.ingestion.change_set import build_change_set
from sparkify.lake.layout import TimeRange
from sparkify.lake.manifest import Delivery, Snapshot
from sparkify.storage.base import FileVersion


def make_log(row_count, first, last, *, name="log_data/a.json", checksum=None):
    version, time_range = (
        FileVersion(row_count, last),
        TimeRange(first, last) if row_count else None,
    )
    return Delivery(name, "log_data", version, row_count, checksum or hash(version), time_range)


def apply_deliveries(old_deliveries, new_deliveries):
    listing = {"log_data": {delivery.name: delivery.version for delivery in new_deliveries}}
    snapshot = Snapshot(dict(enumerate(old_deliveries, 1)))
    return build_change_set(snapshot, dict(enumerate(new_deliveries, 10)), listing)


@pytest.mark.parametrize(
    ("new_version", "old_state", "warnings"),
    [
        pytest.param(make_log(120, 0, 12), None, [], id="appended"),
        pytest.param(make_log(50, 0, 10), None, [], id="half"),
        pytest.param(make_log(100, 20, 30), None, [], id="timestamps corrected"),
        pytest.param(make_log(49, 0, 5), "truncated", ["truncated_file"], id="under half"),
        pytest.param(make_log(0, 0, 0), "truncated", ["truncated_file"], id="empty"),
        pytest.param(make_log(90, 11, 20), "archived", ["reused_name"], id="next day"),
        pytest.param(make_log(90, 9, 20), "archived", ["reused_name"], id="next day, overlapping"),
        pytest.param(
            replace(make_log(100, 11, 20), session_id_sum=1),
            "archived",
            ["reused_name"],
            id="next batch of one size",
        ),
    ],
)
def test_only_a_correction_replaces_the_previous_version(new_version, old_state, warnings):
    change_set = apply_deliveries([make_log(100, 0, 10)], [new_version])
    assert getattr(change_set.deliveries.get(1), "state", None) == old_state
    assert change_set.removed_ids == (set() if old_state else {1})
    assert change_set.loaded_ids == {10}
    assert [warning.name for warning in change_set.warnings] == warnings


def test_touched_file_keeps_its_delivery():
    change_set = apply_deliveries([make_log(5, 0, 1, checksum=9)], [make_log(5, 0, 2, checksum=9)])
    assert (list(change_set.deliveries), change_set.loaded_ids) == ([1], set())


def test_compressed_log_keeps_its_delivery():
    compressed = make_log(5, 0, 1, name="log_data/a.json.gz", checksum=9)
    change_set = apply_deliveries([make_log(5, 0, 1, checksum=9)], [compressed])
    assert (change_set.deliveries, change_set.loaded_ids) == ({1: compressed}, set())
