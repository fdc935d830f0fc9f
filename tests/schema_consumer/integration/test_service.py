"""`schema-consumer run` and `demo` as processes: signals, monitoring and notifications."""

import threading
import time

import requests

from tests.support import find_free_port, run_command, wait_until


def get_health(port):
    try:
        response = requests.get(f"http://127.0.0.1:{port}/health")
    except requests.ConnectionError:
        return ""
    return f"{response.status_code} {response.text}"


def test_metrics_show_lag_and_sigterm_drains(harness):
    messages = harness.build_create(), harness.build_insert(1, 2), b"invalid"
    harness.publish_messages(*messages, timestamp=int(time.time()) - 100)
    release, port = threading.Event(), find_free_port()
    harness.fail_appends(1, lambda call: release.wait(300) and None)
    options = "--metrics-port", port, "--log-seconds", 0.1, "--drain-seconds", 300
    with harness.run_consumer_process(*options) as process:
        wait_until(lambda: harness.appended_ids and "Progress: messages 2, rows 0" in harness.log)
        lines = requests.get(f"http://127.0.0.1:{port}/metrics").text.splitlines()
        process.terminate()
        wait_until(lambda: "Stopping" in harness.log)
        release.set()
        assert process.wait(120) == 0
    metrics = dict(line.split() for line in lines if line.startswith("schema_consumer"))
    assert float(metrics["schema_consumer_messages_total"]) == 2
    assert float(metrics["schema_consumer_lag_seconds"]) >= 100
    assert harness.read_ids() == [1, 2]
    assert (harness.count_messages(), harness.count_messages(".dead")) == (0, 1)
    assert "Done: messages 3, rows 2, dead letters 1" in harness.log
    assert "guest" not in harness.log


def test_sigterm_interrupts_a_hanging_request(harness):
    harness.publish_messages(harness.build_create())
    received, release = threading.Event(), threading.Event()
    harness.fail_rest_requests(
        1,
        lambda _: received.set() or (release.wait(300) and None),
        lambda r: harness.name in r.path,
    )
    with harness.run_consumer_process("--drain-seconds", 0) as process:
        assert received.wait(120)
        process.terminate()
        assert process.wait(60) == 0
    release.set()
    assert "stay on the queue" in harness.log
    wait_until(lambda: harness.count_messages() == 1)


def test_stall_fails_the_health_check_and_notifies(harness, httpserver, monkeypatch):
    httpserver.expect_request("/").respond_with_data("")
    harness.publish_messages(harness.build_create(), harness.build_insert(1), b"invalid")
    release, port = threading.Event(), find_free_port()
    harness.fail_appends(1, lambda call: release.wait(300) and None)
    monkeypatch.setenv("SCHEMA_CONSUMER_NOTIFY_URLS", f"json://127.0.0.1:{httpserver.port}/")

    def is_notified(subject):
        return any(request.json["title"].endswith(subject) for request, _ in httpserver.log)

    options = "--metrics-port", port, "--stall-seconds", 2
    with harness.run_consumer_process(*options):
        wait_until(lambda: harness.appended_ids and is_notified("1 new dead letters"))
        wait_until(lambda: "503 no message was acknowledged" in get_health(port))
        wait_until(lambda: is_notified("stalled"))
        release.set()
        wait_until(lambda: get_health(port) == "200 ok\n" and is_notified("recovered"))


def test_health_check_fails_without_a_broker(bigquery_harness):
    port = find_free_port()
    bigquery_harness.amqp_url = bigquery_harness.rest_proxy.url.replace("http", "amqp")
    with bigquery_harness.run_consumer_process("--metrics-port", port):
        assert wait_until(lambda: get_health(port)) == "503 not connected to RabbitMQ\n"


def test_demo_prints_rows_and_dead_letters(rabbitmq_installed, tmp_path):
    stdout = run_command("schema-consumer", "demo", cwd=tmp_path).stdout
    assert "9007199254740993" in stdout and "Gulliver's Travels" in stdout
    assert "data.schema.rows[2].json.due" in stdout
    assert list(tmp_path.iterdir()) == []
