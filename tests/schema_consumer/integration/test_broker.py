"""Queue types, delivery limits, standbys, permissions and alarms on a real RabbitMQ node."""

from contextlib import ExitStack

import pytest

from etl_common.errors import LockHeldError, PipelineError, UsageError
from schema_consumer.amqp import consumer, session
from schema_consumer.amqp.connection import BrokerError
from schema_consumer.amqp.queues import inspect_queue
from tests.schema_consumer.harness import CLASSIC, QUORUM
from tests.schema_consumer.support import invoke_command
from tests.support import wait_until
from tests.support.proxy import build_error_response

SINGLE_ACTIVE = {"x-single-active-consumer": True}


def deliver_without_acknowledging(harness, count):
    with harness.connect_to_broker() as connection:
        for _ in range(count):
            channel = connection.channel()
            wait_until(lambda channel=channel: channel.basic_get(harness.name)[0])
            channel.close()


def test_queue_declared_on_a_quorum_broker_has_no_delivery_limit(harness):
    harness.amqp_url += "/quorum"
    harness.publish_messages(harness.build_create())
    deliver_without_acknowledging(harness, 22)
    assert harness.consume_until_empty()["dead_letters"] == 0
    assert harness.get_table().table_id == "t"


def test_queue_declared_on_a_classic_broker_accepts_a_producers_declaration(harness):
    harness.publish_messages(b"1")
    harness.declare_queue({})
    assert harness.count_messages() == 1


def test_runs_during_an_outage_use_up_no_deliveries(harness):
    harness.declare_queue(QUORUM | {"x-delivery-limit": 2})
    harness.publish_messages(harness.build_create(), harness.build_insert(1))
    harness.intercept_rest = lambda request: build_error_response(503, "backendError")
    for _ in range(4):
        with pytest.raises(PipelineError, match="gave up"):
            harness.consume_until_empty(retry_for=0)
    harness.clear_faults()
    harness.consume_until_empty()
    assert harness.read_ids() == [1]


def test_message_near_the_delivery_limit_becomes_a_dead_letter(harness):
    harness.declare_queue(QUORUM)
    harness.publish_messages(harness.build_create())
    deliver_without_acknowledging(harness, 15)
    harness.consume_until_empty()
    [letter] = harness.list_dead_letters()
    assert "delivery-limit=-1" in letter["reason"]


def test_listing_a_quorum_dead_letter_queue_keeps_its_letters(harness):
    harness.declare_queue(QUORUM, ".dead")
    harness.publish_messages(b"first", b"second")
    harness.consume_until_empty()
    letters = harness.list_dead_letters()
    assert [letter["message"] for letter in letters] == ["first", "second"]
    for _ in range(22):
        wait_until(lambda: harness.count_messages(".dead") == 2)
        assert sorted(harness.list_dead_letters(), key=lambda letter: letter["message"]) == letters


def test_listing_with_a_limit_keeps_the_letters_that_were_fetched_ahead(harness):
    harness.declare_queue(QUORUM | {"x-delivery-limit": 4}, ".dead")
    harness.publish_messages(b"1", b"2", b"3")
    harness.consume_until_empty()
    for _ in range(7):
        wait_until(lambda: harness.count_messages(".dead") == 3)
        assert len(harness.list_dead_letters("--limit", 1)) == 1
    wait_until(lambda: harness.count_messages(".dead") == 3)
    assert sorted(letter["message"] for letter in harness.list_dead_letters()) == ["1", "2", "3"]


def test_inspection_finds_arguments_behind_other_mismatches(harness):
    harness.declare_queue(QUORUM | SINGLE_ACTIVE | {"x-max-length": 9, "x-delivery-limit": 7})
    with harness.connect_to_broker() as connection:
        profile = inspect_queue(connection, harness.name)
    assert (profile.delivery_limit, profile.allows_exclusive_consumer) == (7, False)


def test_stream_is_refused(harness):
    harness.declare_queue({"x-queue-type": "stream"})
    with pytest.raises(UsageError, match="is a stream"):
        harness.consume_until_empty()


@pytest.mark.parametrize(
    "arguments", [QUORUM, {"x-max-length": 99}, CLASSIC | SINGLE_ACTIVE, QUORUM | SINGLE_ACTIVE]
)
def test_one_of_two_simultaneous_consumers_stands_by(harness, arguments, caplog):
    caplog.set_level("INFO", "schema_consumer")
    harness.declare_queue(arguments)
    harness.publish_messages(harness.build_create(), *map(harness.build_insert, range(20)))
    with ExitStack() as stack:
        all_totals = [
            stack.enter_context(harness.run_consumer_thread(prefetch=9)) for _ in range(2)
        ]
        wait_until(lambda: sum(totals["messages"] for totals in all_totals) == 21)
        wait_until(lambda: "standing by" in caplog.text)
        assert caplog.text.count("Consuming") == 1
    assert harness.read_ids() == list(range(20))


def test_until_empty_exits_instead_of_standing_by(harness, monkeypatch):
    monkeypatch.setattr(session, "LOCK_GRACE_SECONDS", 0)
    harness.publish_messages(harness.build_create())
    with harness.run_consumer_thread() as totals:
        wait_until(lambda: totals["messages"] == 1)
        with pytest.raises(LockHeldError, match="another consumer is active"):
            harness.consume_until_empty()


def test_missing_publish_permission_ends_the_run_before_any_insert(harness):
    harness.publish_messages(harness.build_create(), harness.build_insert(1, "x"))
    harness.amqp_url = harness.amqp_url.replace("guest:", "reader:")
    with pytest.raises(BrokerError, match=r"ACCESS_REFUSED.*amq\.default"):
        harness.create_consumer().consume_messages()
    assert (harness.appended_ids, harness.count_messages()) == ([], 2)


def test_alarm_delays_only_the_message_with_a_dead_letter(harness, node):
    harness.apply_messages(harness.build_create())
    harness.consume_until_empty()
    harness.publish_messages(b"invalid", *map(harness.build_insert, range(30)))
    node.run_rabbitmqctl("set_vm_memory_high_watermark", "0")
    with ExitStack() as stack:
        try:
            totals = stack.enter_context(harness.run_consumer_thread(prefetch=10))
            wait_until(lambda: totals["messages"] == 30)
            assert totals["dead_letters"] == 0
        finally:
            node.run_rabbitmqctl("set_vm_memory_high_watermark", "0.6")
        wait_until(lambda: totals["messages"] == 31)
    assert (harness.read_ids(), len(harness.list_dead_letters())) == (list(range(30)), 1)


def test_amqps_verifies_the_certificate(harness, node, monkeypatch):
    harness.publish_messages(harness.build_create(), harness.build_insert(1))
    harness.amqp_url = f"amqps://guest:guest@localhost:{node.tls_port}"
    with pytest.raises(BrokerError, match="CERTIFICATE_VERIFY_FAILED"):
        harness.consume_until_empty()
    monkeypatch.setenv("SSL_CERT_FILE", str(node.certificate_path))
    harness.consume_until_empty()
    assert harness.read_ids() == [1]


@pytest.mark.parametrize(
    ("url", "exit_code", "expected"),
    [
        ("amqp://guest:s3cret@127.0.0.1:{port}", 1, "ACCESS_REFUSED"),
        ("amqp://guest:s3cret/x@127.0.0.1:{port}", 2, "percent-encoded"),
        ("amqp://guest:s3cret@127.0.0.1:{port}?s3cret=1", 2, "expected amqp://"),
    ],
)
def test_password_from_the_environment_is_never_printed(node, url, exit_code, expected):
    environment = {"AMQP_URL": url.format(port=node.port)}
    arguments = "dead-letters", "list", "--queue", "q"
    result = invoke_command(*arguments, env=environment, exit_code=exit_code)
    assert expected in result.stderr
    assert "s3cret" not in result.output


def test_until_empty_gives_up_on_a_broker_that_never_responds(harness, monkeypatch):
    monkeypatch.setattr(consumer, "FIRST_CONNECTION_TIMEOUT_SECONDS", 0.1)
    harness.amqp_url = harness.rest_proxy.url.replace("http", "amqp") + "?stack_timeout=0.2"
    with pytest.raises(BrokerError, match=r"RabbitMQ at amqp://127\.0\.0\.1"):
        harness.consume_until_empty()
