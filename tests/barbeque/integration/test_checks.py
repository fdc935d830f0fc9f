"""Checks run before the replacement, and problems are notified."""

import pytest

from tests.barbeque.support import BY_BRAND, get_amounts

CHECK = {"name": "not negative", "sql": "select day, amount_sum from summary where amount_sum < 0;"}


@pytest.fixture
def list_notifications(httpserver, monkeypatch):
    httpserver.expect_request("/hook").respond_with_data("")
    monkeypatch.setenv("BBQ_NOTIFY_URLS", f"json://127.0.0.1:{httpserver.port}/hook")
    return lambda: [request.get_json() for request, _ in httpserver.log]


def test_failed_check_keeps_old_rows_and_notifies(harness, list_notifications):
    harness.create_orders((1, "a", 1))
    path = harness.write_job(**BY_BRAND, checks=[CHECK])
    harness.run_bbq("sync", path)
    assert list_notifications() == []
    harness.insert_orders((1, "a", -5))
    error = harness.run_bbq("sync", path, exit_code=1).stderr
    assert (
        'check not negative: 1 offending rows, such as {"day":"2018-06-01","amount_sum":-4}'
        in error
    )
    assert get_amounts(harness.read_rows()) == {1: 1}
    assert harness.list_tables() == ["sales", "summary"]
    [notification] = list_notifications()
    assert (notification["title"], notification["type"]) == ("bbq sync failed", "failure")
    assert "not negative" in notification["message"]


@pytest.mark.parametrize(
    ("level", "options"), [("warn", []), ("fail", ["--accept-check", "not negative"])]
)
def test_warning_check_publishes_and_notifies(harness, list_notifications, level, options):
    harness.create_orders((1, "a", -1))
    path = harness.write_job(**BY_BRAND, checks=[CHECK | {"level": level}])
    [result] = harness.run_json("sync", path, *options)
    assert [item["name"] for item in result["checks"]] == ["not negative"]
    assert get_amounts(harness.read_rows()) == {1: -1}
    assert [notification["type"] for notification in list_notifications()] == ["warning"]
