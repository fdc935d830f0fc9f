"""`sync` and `status` select exactly the days that are out of date."""

import signal
import subprocess
import threading
from datetime import UTC, datetime

import pytest

from tests.barbeque.support import (
    BY_BRAND,
    add_statistics,
    build_date_options,
    get_amounts,
    get_june_date,
    summarize_by_brand,
    supply_modification_times,
)
from tests.support import BIN
from tests.support.proxy import CLOSE_CONNECTION

TOTAL = {"aggr": [{"field": "amount_sum", "func": "sum"}]}


@pytest.fixture
def job_path(harness):
    harness.create_orders((1, "a", 1), (2, "a", 2), (4, "b", 4))
    return harness.write_job(**BY_BRAND)


def test_sync_fills_only_days_that_run_did_not_write(harness, job_path):
    harness.run_bbq(job_path, *build_date_options(2, 3))
    assert harness.sync_days(job_path) == {1: "missing", 4: "missing"}
    assert get_amounts(harness.read_rows()) == {1: 1, 2: 2, 4: 4}


def test_sync_without_changes_only_reads_metadata(harness, job_path, proxy):
    harness.run_bbq("sync", job_path)
    proxy.requests.clear()
    assert "nothing to write" in harness.run_bbq("sync", job_path).stdout
    writes = [request for request in proxy.requests if request.method != "GET"]
    assert ["INFORMATION_SCHEMA.PARTITIONS" in request.sql for request in writes] == [True, True]


def test_late_row_rewrites_one_day_of_ingestion_time_source(harness, sales_csv, sales):
    harness.load_sales(sales_csv)
    path = harness.write_job(**BY_BRAND)
    harness.run_bbq("sync", path)
    assert harness.read_rows() == summarize_by_brand(sales)
    harness.run_sql(
        "insert into @.sales (_PARTITIONTIME, brand_id, amount) values ('2018-06-09', 'late', 5)"
    )
    assert harness.sync_days(path) == {9: "source_changed"}
    assert (get_june_date(9), "late", 5, 1) in harness.read_rows()


def test_update_is_detected_by_modification_time(harness, job_path, proxy):
    versions = {2: 1}
    proxy.intercept = lambda request: supply_modification_times(request, versions)
    harness.run_bbq("sync", job_path)
    harness.run_sql("update @.sales set amount = 20 where amount = 2")
    versions[2] += 1
    assert harness.sync_days(job_path) == {2: "source_changed"}
    assert get_amounts(harness.read_rows()) == {1: 1, 2: 20, 4: 4}


def test_rows_deleted_from_target_are_restored(harness, job_path):
    harness.run_bbq("sync", job_path)
    harness.run_sql("delete from @.summary where day = '2018-06-02'")
    assert harness.sync_days(job_path) == {2: "target_changed"}


def test_dropped_target_does_not_reuse_old_state(harness, job_path):
    harness.run_bbq("sync", job_path)
    harness.run_sql("drop table @.summary")
    assert harness.sync_days(job_path) == {1: "missing", 2: "missing", 4: "missing"}


def test_change_reaches_chained_job_that_is_synced_separately(harness, job_path):
    total_path = harness.write_job("total", "summary", **TOTAL)
    harness.run_bbq("sync", harness.directory)
    harness.insert_orders((2, "a", 10))  # the summary's row count stays the same
    assert harness.sync_days(harness.directory, "--dry-run") == {2: "source_changed"}
    harness.run_bbq("sync", job_path)
    assert harness.sync_days(total_path) == {2: "source_changed"}
    assert get_amounts(harness.read_rows("total")) == {1: 1, 2: 12, 4: 4}


def test_change_of_subquery_table_recomputes_all_days(harness, job_path):
    harness.run_sql("create table @.brands as select 'a' as name")
    condition = f"brand_id in (select name from {harness.dataset}.brands)"
    harness.run_bbq("sync", harness.write_job(**BY_BRAND, condition_sql=condition))
    harness.run_sql("insert into @.brands values ('b')")
    harness.run_bbq("sync", job_path)
    assert get_amounts(harness.read_rows()) == {1: 1, 2: 2, 4: 4}


@pytest.mark.parametrize(("unit", "day_count"), [("hour", 1), ("month", 30)])
def test_partition_granularity_maps_to_days(harness, unit, day_count):
    harness.run_sql(
        f"create table @.sales partition by timestamp_trunc(sold, {unit}) as "
        "select timestamp '2018-06-05 23:30:00' as sold"
    )
    assert len(harness.sync_days(harness.write_job())) == day_count
    assert harness.read_rows() == [(get_june_date(5), 1)]


def test_dry_run_lists_days_with_reason_and_bytes(harness, job_path, proxy):
    proxy.intercept = lambda request: (
        request.is_dry_run and add_statistics(request, totalBytesProcessed="600")
    )
    lines = harness.run_bbq("sync", job_path, "--dry-run").stdout.splitlines()
    assert [line.split()[1:] for line in lines[2:5]] == [
        [f"2018-06-0{day}", "missing", "600"] for day in (1, 2, 4)
    ]
    error = harness.run_bbq("sync", job_path, "--max-bytes=599", exit_code=1).stderr
    assert "600 bytes, more than --max-bytes 599" in error
    assert [table.table_id for table in harness.client.list_tables(harness.dataset)] == ["sales"]


def test_status_shows_gaps_and_stale_days(harness, job_path):
    harness.run_bbq(job_path, *build_date_options(1, 3))
    harness.insert_orders((2, "b", 1), (5, "b", 1))
    lines = harness.run_bbq("status", job_path).stdout.splitlines()
    assert [" ".join(line.split()[1:]) for line in lines[2:]] == [
        "2018-06-01 1 current",
        "2018-06-02 1 source_changed",
        "2018-06-04 to 2018-06-05 2 missing",
    ]


def test_day_in_streaming_buffer_is_deferred(harness, write_sales_job, proxy):
    def add_streaming_buffer(request):
        if request.path.partition("?")[0].endswith("/tables/sales"):
            oldest_entry = datetime(2018, 6, 29, 23, 50, tzinfo=UTC).timestamp() * 1000
            buffer = {"oldestEntryTime": str(int(oldest_entry))}
            return 200, request.forward_request().json() | {"streamingBuffer": buffer}

    proxy.intercept = add_streaming_buffer
    path = write_sales_job()
    error = harness.run_bbq(path, *build_date_options(28, 30), exit_code=1).stderr
    assert "2018-06-29 was not written, because the streaming buffer" in error
    assert max(harness.sync_days(path)) == 27
    proxy.intercept = lambda request: None
    assert harness.sync_days(path) == {29: "missing", 30: "missing"}


@pytest.mark.parametrize("arguments", [["sync"], ["run", *build_date_options(1, 5)]])
def test_failed_job_stops_only_its_dependents(harness, job_path, arguments):
    harness.write_job("broken", condition_sql="if(amount = 2, error('burnt'), true)")
    harness.write_job("dependent", "broken")
    results = harness.run_json(*arguments, harness.directory, exit_code=1)
    assert [result["outcome"] for result in results] == ["failed", "succeeded", "skipped"]
    assert get_amounts(harness.read_rows()) == {1: 1, 2: 2, 4: 4}


def test_invalid_job_files_do_not_stop_sync(harness, job_path):
    harness.write_job("bad_column", keys=["colour"])
    harness.write_job("bad_key", colour="red")
    harness.write_job("bad_source", "nothing")
    error = harness.run_bbq("sync", harness.directory, exit_code=2).stderr
    assert all(f"bad_{name}.yml" in error for name in ("column", "key", "source"))
    assert harness.list_tables() == ["sales", "summary"]


def test_reverted_edit_after_sigkill_is_recomputed(harness, job_path, proxy):
    harness.run_bbq("sync", job_path)
    harness.write_job(**BY_BRAND, condition_sql="amount > 1")
    merged, killed = threading.Event(), threading.Event()

    def pause_after_merge(request):
        if request.is_merge and not merged.is_set():
            request.forward_request()
            merged.set()
            killed.wait(120)
            return CLOSE_CONNECTION

    proxy.intercept = pause_after_merge
    with subprocess.Popen([BIN / "bbq", "sync", job_path, "--endpoint", proxy.url]) as process:
        merged.wait(120)
        process.kill()
    killed.set()
    assert process.returncode == -signal.SIGKILL
    harness.run_bbq("sync", harness.write_job(**BY_BRAND))
    assert get_amounts(harness.read_rows()) == {1: 1, 2: 2, 4: 4}
