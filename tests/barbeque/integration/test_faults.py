import signal
import subprocess
import threading

import pytest

from tests.barbeque.support import (
    BY_BRAND,
    add_statistics,
    build_date_options,
    filter_days,
    run_bbq,
    summarize_by_brand,
)
from tests.support import BIN, find_free_port
from tests.support.proxy import CLOSE_CONNECTION, build_error_response

LONG_RANGE = "--start_dt=2007-07-01", "--end_dt=2018-07-01"


def test_range_is_split_only_at_partition_limit(harness, write_sales_job, proxy, sales):
    harness.run_bbq(write_sales_job(**BY_BRAND), "--start_dt=2018-01-01", "--end_dt=2019-01-01")
    assert len(proxy.merges) == 1
    report = harness.run_bbq(write_sales_job(**BY_BRAND), *LONG_RANGE).stdout
    assert len(proxy.merges) == 3
    assert "2007-07-01 to 2018-06-12  4000" in report
    assert harness.read_rows() == summarize_by_brand(sales)


def test_rerun_completes_failed_second_batch(harness, write_sales_job, proxy, sales):
    proxy.intercept = lambda request: (
        request.is_merge
        and len(proxy.merges) == 2
        and request.build_job_response("DONE", "quotaExceeded")
    )
    result = harness.run_bbq(write_sales_job(**BY_BRAND), *LONG_RANGE, exit_code=1)
    assert "2018-06-12" in result.stdout
    assert "injected quotaExceeded" in result.stderr
    assert len(proxy.merges) == 2
    harness.run_bbq(write_sales_job(**BY_BRAND), *LONG_RANGE)
    assert harness.read_rows() == summarize_by_brand(sales)


def drop_response(request):
    request.forward_request()
    return CLOSE_CONNECTION


@pytest.mark.parametrize(
    ("fault", "job_ids"),
    [
        (lambda request: build_error_response(503, "backendError"), 1),
        (lambda request: build_error_response(403, "rateLimitExceeded"), 1),
        (drop_response, 1),
        (lambda request: request.build_job_response("DONE", "backendError"), 2),
    ],
)
def test_transient_errors_are_retried(harness, write_sales_job, proxy, sales, fault, job_ids):
    proxy.intercept = lambda request: request.is_merge and len(proxy.merges) == 1 and fault(request)
    harness.run_bbq(write_sales_job(**BY_BRAND), *build_date_options(1, 5))
    assert len(proxy.merges) == 2
    assert len({merge.job["jobReference"]["jobId"] for merge in proxy.merges}) == job_ids
    assert harness.read_rows() == summarize_by_brand(filter_days(sales, 1, 5))


def test_permanent_error_is_not_retried(harness, write_sales_job, proxy):
    proxy.intercept = lambda request: build_error_response(403, "accessDenied")
    assert (
        "summary.yml: injected accessDenied"
        in harness.run_bbq(write_sales_job(), exit_code=1).stderr
    )
    assert len(proxy.requests) == 1


def test_unreachable_endpoint_is_reported(write_sales_job, monkeypatch):
    monkeypatch.setattr("barbeque.bigquery.client.MAX_INITIAL_CONNECTION_ATTEMPTS", 2)
    endpoint = f"http://127.0.0.1:{find_free_port()}"
    assert (
        f"no response from {endpoint}"
        in run_bbq(write_sales_job(), "--endpoint", endpoint, exit_code=1).stderr
    )


def test_max_bytes_applies_to_sum_of_estimates(harness, write_sales_job, proxy):
    proxy.intercept = lambda request: (
        request.is_dry_run and add_statistics(request, totalBytesProcessed="600")
    )
    assert (
        harness.run_bbq(write_sales_job(), "--dry-run", "--max-bytes=1kB").stdout.split()[-1]
        == "600"
    )
    error = harness.run_bbq(
        write_sales_job("a"), write_sales_job("b"), "--max-bytes=1kB", exit_code=1
    ).stderr
    assert "1,200 bytes, more than --max-bytes 1,000" in error
    assert harness.list_tables() == []


def test_each_query_is_limited_to_remaining_bytes(harness, write_sales_job, proxy):
    def add_billed_bytes(request):
        if request.is_merge:
            request.forward_request()
            _, response = request.build_job_response("DONE")
            return 200, response | {"statistics": {"query": {"totalBytesBilled": "512"}}}

    proxy.intercept = add_billed_bytes
    result = harness.run_bbq(
        write_sales_job("a"),
        write_sales_job("b"),
        write_sales_job("c"),
        "--max-bytes=1KiB",
        exit_code=1,
    )
    limits = [merge.job["configuration"]["query"]["maximumBytesBilled"] for merge in proxy.merges]
    assert limits == ["1024", "512"]
    assert "used up --max-bytes" in result.stderr


@pytest.mark.parametrize("signal_number", [signal.SIGINT, signal.SIGTERM])
def test_signal_cancels_running_query(harness, write_sales_job, proxy, signal_number):
    polled = threading.Event()

    def keep_query_running(request):
        if request.is_merge:
            return request.build_job_response("RUNNING")
        if "/cancel" in request.path:
            return 200, {"job": proxy.merges[0].build_job_response("DONE", "stopped")[1]}
        if "/jobs/" in request.path and proxy.merges:
            polled.set()
            return proxy.merges[0].build_job_response("RUNNING")

    proxy.intercept = keep_query_running
    command = [BIN / "bbq", write_sales_job(), "--endpoint", proxy.url]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as child:
        assert polled.wait(120)
        child.send_signal(signal_number)
        error = child.communicate()[1]
    job_id = proxy.merges[0].job["jobReference"]["jobId"]
    assert child.returncode == 130
    assert f"cancel job {job_id}" in error
    assert any(f"/jobs/{job_id}/cancel" in request.path for request in proxy.requests)


def test_rerun_waits_for_query_of_killed_run(harness, write_sales_job, proxy):
    harness.run_bbq(write_sales_job(), *build_date_options(1, 2))
    orphaned_merge = proxy.merges[0]
    merges_at_poll = []

    def report_running(request):
        if "stateFilter" in request.path:
            return 200, {"jobs": [orphaned_merge.build_job_response("RUNNING")[1]]}
        if orphaned_merge.job["jobReference"]["jobId"] in request.path:
            merges_at_poll.append(len(proxy.merges))
            return orphaned_merge.build_job_response(
                "RUNNING" if len(merges_at_poll) < 2 else "DONE"
            )

    proxy.intercept = report_running
    harness.run_bbq(write_sales_job(), *build_date_options(1, 2))
    assert (merges_at_poll, len(proxy.merges)) == ([1, 1], 2)


def test_not_found_after_conflict_is_retried(harness, write_sales_job, proxy, sales):
    def hide_job(request):
        if request.is_merge:
            request.forward_request()
            return build_error_response(409, "duplicate")
        if proxy.merges and proxy.requests[-2].is_merge:
            return build_error_response(404, "notFound")

    proxy.intercept = hide_job
    harness.run_bbq(write_sales_job(**BY_BRAND), *build_date_options(1, 5))
    assert len(proxy.merges) == 1
    assert harness.read_rows() == summarize_by_brand(filter_days(sales, 1, 5))


def test_every_query_overrides_default_time_zone(harness, write_sales_job, proxy):
    harness.run_bbq(write_sales_job(), *build_date_options(1, 2))
    queries = [request.job["configuration"]["query"] for request in proxy.requests if request.sql]
    assert {str(query["connectionProperties"]) for query in queries} == {
        "[{'key': 'time_zone', 'value': 'UTC'}]"
    }
