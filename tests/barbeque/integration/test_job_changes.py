"""A changed job keeps its history, and never mixes two meanings."""

import pytest

from tests.barbeque.support import BY_BRAND, build_date_options, get_amounts, get_june_date
from tests.support.proxy import build_error_response

SUM = BY_BRAND["aggr"][0]
ROWS_WITHOUT_KEY = [(get_june_date(1), 3, 2), (get_june_date(2), 4, 1)]


@pytest.fixture(autouse=True)
def summary_table(harness):
    harness.create_orders((1, "a", 1), (1, "a", 2), (2, "b", 4))
    harness.run_bbq(harness.write_job(**BY_BRAND), *build_date_options(1, 3))


def test_new_aggregate_is_added_in_place_and_filled_by_sync(harness):
    path = harness.write_job(keys=["brand_id"], aggr=[SUM, {"field": "amount", "func": "max"}])
    path = path.rename(path.with_name("renamed.yml"))
    harness.run_bbq(path, *build_date_options(2, 3))
    assert [row[2:] for row in harness.read_rows()] == [(3, 2, None), (4, 1, 4)]
    assert harness.sync_days(path) == {1: "column_added"}
    assert [row[2:] for row in harness.read_rows()] == [(3, 2, 2), (4, 1, 4)]


@pytest.mark.parametrize(
    "change",
    [{"condition_sql": "amount > 1"}, {"aggr": [SUM | {"func": "max", "alias": "amount_sum"}]}],
)
def test_changed_meaning_is_rejected_by_run_and_applied_by_sync(harness, change):
    path = harness.write_job(**BY_BRAND | change)
    error = harness.run_bbq(path, *build_date_options(2, 3), exit_code=1).stderr
    assert "2018-06-01 of" in error
    assert "would keep the previous definition" in error
    assert harness.sync_days(path) == {1: "definition_changed", 2: "definition_changed"}
    assert get_amounts(harness.read_rows()) == {1: 2, 2: 4}


def test_changed_meaning_is_carried_through_chain_by_rebuild(harness):
    harness.write_job("total", "summary", aggr={"field": "amount_sum", "func": "sum"})
    harness.run_bbq("sync", harness.directory)
    harness.write_job(**BY_BRAND, condition_sql="amount > 1")
    harness.run_bbq(harness.directory, *build_date_options(2, 3), "--rebuild")
    assert get_amounts(harness.read_rows("total")) == {1: 2, 2: 4}


def test_schema_change_needs_rebuild_which_keeps_all_days(harness):
    path = harness.write_job(aggr=SUM)
    error = harness.run_bbq(path, *build_date_options(2, 3), exit_code=1).stderr
    assert "  extra column brand_id STRING" in error
    harness.run_bbq(path, *build_date_options(2, 3), "--rebuild")
    assert (harness.read_rows(), harness.list_tables()) == (ROWS_WITHOUT_KEY, ["sales", "summary"])
    assert harness.sync_days(path) == {}


def test_period_change_rebuilds_whole_periods(harness):
    path = harness.write_job(**BY_BRAND, period="week")
    assert "its period is day" in harness.run_bbq("sync", path, exit_code=1).stderr
    harness.run_bbq("sync", path, "--rebuild")
    assert [(str(row[0]), row[2]) for row in harness.read_rows()] == [
        ("2018-05-28", 3),
        ("2018-05-28", 4),
    ]


def test_failed_rebuild_keeps_old_table(harness):
    rows = harness.read_rows()
    path = harness.write_job(aggr=SUM, condition_sql="if(amount = 4, error('burnt'), true)")
    harness.run_bbq("sync", path, "--rebuild", exit_code=1)
    assert (harness.read_rows(), harness.list_tables()) == (rows, ["sales", "summary"])


def test_next_run_completes_rebuild_after_failed_rename(harness, proxy):
    path = harness.write_job(aggr=SUM)
    proxy.intercept = lambda request: "rename" in request.sql and build_error_response(400, "bad")
    harness.run_bbq("sync", path, "--rebuild", exit_code=1)
    harness.run_bbq(path, *build_date_options(2, 3), exit_code=1)
    assert harness.read_rows("summary__bbq_rebuild") == ROWS_WITHOUT_KEY
    proxy.intercept = lambda request: None
    harness.run_bbq(path, *build_date_options(2, 3))
    assert (harness.read_rows(), harness.list_tables()) == (ROWS_WITHOUT_KEY, ["sales", "summary"])


@pytest.mark.parametrize("change", [{"keys": []}, {"condition_sql": "amount > 1"}])
@pytest.mark.parametrize(
    ("flag", "expected"), [("--keep-expired", {1: 3, 2: 4}), ("--drop-expired", {2: 4})]
)
def test_change_over_expired_days_needs_flag(harness, change, flag, expected):
    harness.delete_day(1)
    path = harness.write_job(**BY_BRAND | change)
    error = harness.run_bbq("sync", path, "--rebuild", exit_code=1).stderr
    assert "2018-06-01 of" in error
    assert "cannot be recomputed" in error
    harness.run_bbq("sync", path, "--rebuild", flag)
    assert harness.sync_days(path) == {}
    assert get_amounts(harness.read_rows()) == expected
