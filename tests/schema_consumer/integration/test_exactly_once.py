"""Crashes at each step of the commit protocol, and at random."""

import json
import os
import random
import signal
import threading
import time
from collections import Counter
from itertools import batched

import pytest

from schema_consumer.amqp.acknowledger import Acknowledger
from schema_consumer.amqp.queue_source import QueueSource
from schema_consumer.bigquery.checkpoint_store import CheckpointStore
from schema_consumer.bigquery.storage_client import WriteStream
from schema_consumer.bigquery.table_writer import UNCERTAIN_ROW_REASON
from tests.schema_consumer.harness import CLASSIC, QUORUM
from tests.schema_consumer.storage_proxy import Abort
from tests.support import wait_until
from tests.support.proxy import build_error_response

QUEUE_TYPES = pytest.mark.parametrize("arguments", [CLASSIC, QUORUM], ids=["classic", "quorum"])
# The manual gives the command for the full form: 100,000 rows, 20 kills and two restarts.
IS_FULL_RUN = bool(os.environ.get("FULL_CRASH_TEST"))


class SimulatedCrashError(Exception):
    pass


def run_until_crash(harness, monkeypatch, method, call_number, is_after_call):
    """Run a consumer that ends without any cleanup at one call of `method`."""
    owner, name = method
    original, call_numbers = getattr(owner, name), iter(range(1, 10**6))

    def call_or_crash(*arguments):
        if next(call_numbers) != call_number:
            return original(*arguments)
        if is_after_call:
            original(*arguments)
            time.sleep(0.1)  # lets the broker deliver further messages
        raise SimulatedCrashError

    with monkeypatch.context() as patch, pytest.raises(SimulatedCrashError):
        patch.setattr(owner, name, call_or_crash)
        harness.consume_until_empty(prefetch=12)


@pytest.mark.parametrize("is_after_call", [False, True], ids=["before", "after"])
@pytest.mark.parametrize(
    ("method", "call_number"),
    [
        ((CheckpointStore, "write_checkpoint"), 4),
        ((WriteStream, "append_rows"), 5),
        ((QueueSource, "publish_dead_letters"), 1),
        ((Acknowledger, "commit_acknowledgements"), 2),
    ],
    ids=["checkpoint", "append", "dead letter", "acknowledgement"],
)
def test_equal_messages_are_stored_once_each_after_two_crashes(
    harness, monkeypatch, method, call_number, is_after_call
):
    messages = [harness.build_insert_without_ids(1, "invalid", 1)] * 30
    harness.publish_messages(harness.build_create(), *messages)
    run_until_crash(harness, monkeypatch, method, call_number, is_after_call)
    run_until_crash(harness, monkeypatch, (CheckpointStore, "write_checkpoint"), 2, False)
    harness.consume_until_empty(prefetch=12)
    assert (harness.read_ids(), len(harness.list_dead_letters())) == ([1] * 60, 30)


def test_redelivered_delete_is_not_executed_again(harness, monkeypatch):
    harness.apply_messages(harness.build_create())
    harness.publish_messages(harness.build_table_message("delete"))
    run_until_crash(harness, monkeypatch, (Acknowledger, "commit_acknowledgements"), 1, False)
    harness.apply_messages(harness.build_create(), harness.build_insert(1))
    assert harness.consume_until_empty()["messages"] == 1
    assert harness.read_ids() == [1]


def test_rows_on_an_expired_stream_become_dead_letters(harness, monkeypatch):
    harness.apply_messages(harness.build_create())
    harness.publish_messages(harness.build_insert_without_ids(1))
    run_until_crash(harness, monkeypatch, (CheckpointStore, "write_checkpoint"), 3, False)
    harness.storage_proxy.intercept = lambda call: (
        call.method == "FinalizeWriteStream" and Abort("NOT_FOUND")
    )
    harness.consume_until_empty()
    assert harness.read_ids() == [1]
    assert [letter["reason"] for letter in harness.list_dead_letters()] == [UNCERTAIN_ROW_REASON]


def test_suspended_consumer_adds_no_rows_after_a_standby_takes_over(harness):
    harness.publish_messages(harness.build_create(), harness.build_insert_without_ids(1, 2))
    harness.amqp_url += "?heartbeat=2"
    release, delayed_responses = threading.Event(), []

    def delay_append(call):
        release.wait(300)
        delayed_responses.append(call.forward_request())
        return delayed_responses[0]

    harness.fail_appends(1, delay_append)
    with harness.run_consumer_process() as process:
        wait_until(lambda: harness.appended_ids)
        process.send_signal(signal.SIGSTOP)
        with harness.run_consumer_thread() as totals:
            wait_until(lambda: totals["messages"] == 1)
            process.send_signal(signal.SIGCONT)
            release.set()
            wait_until(lambda: delayed_responses and "connecting again" in harness.log)
    assert harness.read_ids() == [1, 2]


def test_acknowledgements_that_a_killed_broker_loses_add_no_rows(harness, node):
    inserts = map(harness.build_insert_without_ids, range(600))
    harness.publish_messages(harness.build_create(), *inserts)
    with harness.run_consumer_thread(prefetch=90) as totals:
        wait_until(lambda: totals["messages"] > 200)
        node.restart(kill=True)
        wait_until(lambda: totals["reconnects"])
    harness.consume_until_empty()
    assert harness.read_ids() == list(range(600))


@pytest.mark.timeout(3600)
@QUEUE_TYPES
def test_each_row_is_stored_once_through_kills_restarts_and_an_outage(harness, node, arguments):
    row_count, kill_count, restart_count = (100_000, 20, 2) if IS_FULL_RUN else (6000, 3, 1)
    rng = random.Random(18)
    # No message or row has an id, every 50th message is published twice, and 0.5% are invalid.
    ids = [f"invalid {n}" if n % 200 == 7 else n for n in range(row_count)]
    groups = list(batched(ids, 4, strict=False))
    groups = [group for n, group in enumerate(groups) for _ in range(1 + (n % 50 == 0))]
    groups = groups[: row_count // 4]
    harness.declare_queue(arguments)
    inserts = [harness.build_insert_without_ids(*group) for group in groups]
    harness.publish_messages(harness.build_create(), *inserts)
    faults = ["kill"] * kill_count + ["restart"] * restart_count + ["outage"]
    rng.shuffle(faults)
    prefetch = "--prefetch", len(groups) // (2 * len(faults))

    def wait_for_calls(process, count):
        expected_count = len(harness.storage_proxy.calls) + count
        wait_until(
            lambda: len(harness.storage_proxy.calls) >= expected_count or process.poll(), 600
        )
        assert process.poll() is None, harness.log
        time.sleep(rng.uniform(0, 0.05))

    while faults:
        with harness.run_consumer_process(*prefetch) as process:
            wait_for_calls(process, rng.randint(3, 12))
            while faults and (fault := faults.pop()) != "kill":
                if fault == "restart":
                    node.restart()
                else:
                    harness.storage_proxy.intercept = lambda call: Abort(
                        "UNAVAILABLE", forward=True
                    )
                    harness.intercept_rest = lambda _: build_error_response(503, "backendError")
                    wait_for_calls(process, 4)
                    harness.clear_faults()
                wait_for_calls(process, rng.randint(3, 8))
    assert harness.count_messages() > 0, "the faults must occur while messages remain"
    with harness.run_consumer_process("--until-empty") as process:
        assert process.wait(3000) == 0, harness.log

    query = f"select id, count(*) from {harness.name}.t group by id"
    actual = Counter(dict(row.values() for row in harness.client.query_and_wait(query)))
    for letter in harness.list_dead_letters():
        rows = json.loads(letter["message"])["data"]["schema"]["rows"]
        actual.update(row["json"]["id"] for row in rows)
    expected = Counter(n for group in groups for n in group)
    assert (actual - expected, expected - actual) == (Counter(), Counter())
    assert (actual.total(), harness.count_messages()) == (row_count, 0)
    assert "connecting again" in harness.log and "UNAVAILABLE" in harness.log
