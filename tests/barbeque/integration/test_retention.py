"""A summary outlives the partitions of its source."""

from datetime import date

import pytest
from google.cloud import bigquery

from tests.barbeque.support import BY_BRAND, build_date_options, get_amounts

DAY_MILLISECONDS = 86_400_000


@pytest.fixture
def job_path(harness):
    harness.create_orders((1, "a", 1), (1, "a", 1), (2, "a", 3), (3, "a", 4), (4, "a", 5))
    path = harness.write_job(**BY_BRAND)
    harness.run_bbq("sync", path)
    return path


def test_backfill_keeps_days_before_oldest_partition_and_clears_gap(harness, job_path):
    harness.delete_day(1)
    harness.delete_day(3)
    [result] = harness.run_json(job_path, *build_date_options(1, 5))
    assert get_amounts(harness.read_rows()) == {1: 2, 2: 3, 4: 5}
    assert [warning.partition(":")[0] for warning in result["warnings"]] == [
        "kept 2018-06-01",
        f"deleted 1 rows of 2018-06-03 from {harness.dataset}.summary",
    ]


def test_days_older_than_partition_expiry_are_kept(harness, job_path, time_machine):
    time_machine.move_to(date(2018, 6, 14))
    table = harness.get_table("sales")
    table.time_partitioning.expiration_ms = 10 * DAY_MILLISECONDS
    harness.client.update_table(table, ["time_partitioning"])
    harness.delete_day(2)  # June 1 is still listed, but it is older than the expiry too
    harness.insert_orders((4, "a", 10))
    assert harness.sync_days(job_path) == {4: "source_changed"}
    assert get_amounts(harness.read_rows()) == {1: 2, 2: 3, 3: 4, 4: 15}


def test_late_row_in_deleted_partition_does_not_erase_history(harness, job_path):
    harness.delete_day(1)
    harness.delete_day(2)
    harness.run_bbq("sync", job_path)
    harness.insert_orders((1, "a", 100))
    assert harness.sync_days(job_path) == {}
    assert get_amounts(harness.read_rows()) == {1: 2, 2: 3, 3: 4, 4: 5}


def test_restored_partition_is_recomputed(harness, job_path):
    harness.delete_day(1)
    harness.run_bbq("sync", job_path)
    harness.insert_orders((1, "a", 10), (1, "a", 10))
    assert harness.sync_days(job_path) == {1: "source_changed"}
    assert get_amounts(harness.read_rows())[1] == 20


def test_partly_expired_month_is_kept(harness):
    harness.create_orders((10, "a", 1), (20, "a", 2))
    path = harness.write_job(**BY_BRAND, period="month")
    harness.run_bbq("sync", path)
    harness.insert_orders((21, "a", 4))
    harness.run_bbq("sync", path)
    harness.delete_day(10)
    assert harness.sync_days(path) == {}
    assert get_amounts(harness.read_rows()) == {1: 7}


def test_target_does_not_inherit_dataset_expiry(harness, write_sales_job, proxy):
    dataset = bigquery.Dataset(f"local.{harness.dataset}")
    dataset.default_table_expiration_ms = DAY_MILLISECONDS
    dataset.default_partition_expiration_ms = 2 * DAY_MILLISECONDS
    properties = ["default_table_expiration_ms", "default_partition_expiration_ms"]
    harness.client.update_dataset(dataset, properties)

    def inherit_partition_expiry(request):
        if request.method == "POST":
            expiry = f'"type": "DAY", "expirationMs": "{2 * DAY_MILLISECONDS}"'
            request.body = request.body.replace(b'"type": "DAY"', expiry.encode())

    proxy.intercept = inherit_partition_expiry
    harness.run_bbq(write_sales_job(), *build_date_options(1, 2))
    assert any(b"expirationMs" in request.body for request in proxy.requests)
    assert harness.get_table().time_partitioning.expiration_ms is None
    assert (harness.get_table().expires, harness.get_table("_bbq_state_summary").expires) == (
        None,
        None,
    )


def test_rollup_outlives_purged_upstream_summary(harness):
    harness.create_orders((1, "a", 0), (2, "a", 2), (3, "a", 3))
    harness.write_job(**BY_BRAND, condition_sql="amount > 0")
    harness.write_job("total", "summary", aggr={"field": "amount_sum", "func": "sum"})
    harness.run_bbq("sync", harness.directory)
    harness.run_sql(
        "delete from @.sales where amount < 3; delete from @.summary where amount_sum < 3"
    )
    harness.run_bbq("sync", harness.directory)
    assert get_amounts(harness.read_rows("total")) == {2: 2, 3: 3}
