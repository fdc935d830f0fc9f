"""The consumer between a real RabbitMQ node and the emulator."""

import json
import pprint
import re
import time
from datetime import UTC, date, datetime
from datetime import time as time_of_day
from functools import reduce

import pytest
from google.cloud.bigquery import SchemaField

from etl_common.errors import PipelineError
from schema_consumer.amqp import subscription
from tests.schema_consumer.storage_proxy import Abort
from tests.schema_consumer.support import ID, build_message, invoke_command, write_message_file
from tests.support import run_command, wait_until
from tests.support.proxy import build_error_response


@pytest.mark.parametrize("serialize", [pprint.pformat, json.dumps])
def test_all_message_types_produce_the_expected_values(harness, serialize):
    stop_types = {"wait": "time", "at": "timestamp", "km": "float"}
    stop_fields = [{"name": name, "type": type_name} for name, type_name in stop_types.items()]
    stop_fields.append({"name": "seats", "type": "integer", "mode": "repeated"})
    types = {"paid": "boolean", "photo": "bytes", "day": "date", "booked": "datetime"}
    fields = [ID, *({"name": name, "type": type_name} for name, type_name in types.items())]
    fields.append({"name": "stops", "type": "record", "mode": "repeated", "fields": stop_fields})
    row = {"id": "7", "paid": "true", "photo": "aGk", "day": "2020-3-4"}
    row["booked"] = "2020-03-01 08:09:10.25"
    row["stops"] = [{"wait": "0:2:3.5", "at": "86401", "km": "12.5", "seats": ["4", "5"]}]
    messages = [
        harness.build_dataset_message("delete"),
        harness.build_dataset_message("create"),
        harness.build_dataset_message("update", newFriendlyName="Trips"),
        harness.build_create(fields=fields),
        build_message("table", "update", dataset=harness.name, table="t", newFriendlyName="Rides"),
        harness.build_table_message("insert", rows=[{"insertId": "a", "json": row}]),
        harness.build_create("spare"),
        harness.build_table_message("delete", "spare"),
    ]
    text = "".join(map(serialize, messages))
    result = run_command("schema-consumer", "publish", "-", *harness.broker_options, input=text)
    assert "8 messages published" in result.stdout
    assert harness.consume_until_empty()["messages"] == 8
    stop = {"wait": time_of_day(0, 2, 3, 500_000), "at": datetime(1970, 1, 2, 0, 0, 1, tzinfo=UTC)}
    assert harness.read_rows() == [
        {
            "id": 7,
            "paid": True,
            "photo": b"hi",
            "day": date(2020, 3, 4),
            "booked": datetime(2020, 3, 1, 8, 9, 10, 250_000),
            "stops": [stop | {"km": 12.5, "seats": [4, 5]}],
        }
    ]
    assert harness.client.get_dataset(harness.name).friendly_name == "Trips"
    assert [table.friendly_name for table in harness.client.list_tables(harness.name)] == ["Rides"]
    assert (harness.count_messages(), harness.list_dead_letters()) == (0, [])


def test_plain_rows_are_consumed_with_the_table_option(harness):
    harness.apply_messages(harness.build_create())
    harness.publish_messages({"id": 1}, [{"id": 2}, {"id": "x"}, {"id": 3}])
    harness.consume_until_empty(table=f"{harness.name}.t")
    assert harness.read_ids() == [1, 2, 3]
    assert [letter["message"] for letter in harness.list_dead_letters()] == ['{"id":"x"}']


def test_allow_turns_other_actions_into_dead_letters(harness):
    delete = harness.build_table_message("delete")
    harness.publish_messages(harness.build_create(), harness.build_insert(1), delete)
    harness.consume_until_empty(allow=("test_*:create+insert",))
    assert harness.read_ids() == [1]
    assert "no --allow rule for delete" in harness.list_dead_letters()[0]["reason"]


def test_oversized_and_deep_messages_become_dead_letters(harness):
    large = harness.build_insert(1, note="x" * 11_000_000)
    harness.publish_messages(harness.build_create(), b"[" * 100_000, large, harness.build_insert(2))
    harness.consume_until_empty()
    deep_reason, large_reason = (letter["reason"] for letter in harness.list_dead_letters())
    assert "nested too deeply" in deep_reason and "too large" in large_reason
    assert harness.read_ids() == [2]


def test_prefetch_count_follows_the_message_size(harness, monkeypatch, caplog):
    caplog.set_level("INFO", "schema_consumer")
    monkeypatch.setattr(subscription, "MAX_BUFFER_BYTES", 50_000)
    monkeypatch.setattr(subscription, "PREFETCH_RESTORE_SECONDS", 0)
    large = [harness.build_insert(n, note="x" * 10_000) for n in range(12)]
    small = map(harness.build_insert, range(12, 24))
    harness.publish_messages(harness.build_create(), *large, *small)
    harness.fail_rest_requests(1, lambda _: time.sleep(0.5), lambda r: harness.name in r.path)
    harness.consume_until_empty(prefetch=50)
    assert [n for ids in harness.appended_ids for n in ids] == list(range(24))
    *lowered_counts, restored_count = map(int, re.findall(r"Prefetching (\d+)", caplog.text))
    assert (lowered_counts[0] <= 3, restored_count) == (True, 50)


def test_repeated_message_id_and_body_is_dropped(harness):
    first, second = (harness.build_insert_without_ids(n, n) for n in (1, 2))
    harness.publish_messages(harness.build_create(), first, first, second, message_id="m")
    harness.publish_messages(first, message_id="n")
    harness.consume_until_empty()
    assert harness.read_ids() == [1, 1, 1, 1, 2, 2]


@pytest.mark.parametrize(
    ("status_code", "reason"),
    [
        (503, "backendError"),
        (401, "authError"),
        (403, "accessDenied"),
        (404, "notFound"),
        (400, "invalid"),
    ],
)
def test_outage_or_wrong_setup_leaves_the_queue_unchanged(harness, status_code, reason, caplog):
    delete = harness.build_table_message("delete")
    harness.publish_messages(harness.build_insert(1), harness.build_create(), delete)
    harness.intercept_rest = lambda request: build_error_response(status_code, reason)
    with pytest.raises(PipelineError, match="gave up"):
        harness.consume_until_empty(retry_for=0.2)
    assert "retrying" in caplog.text
    assert (harness.count_messages(), harness.count_messages(".dead")) == (3, 0)


def test_revoked_project_access_makes_no_dead_letters(harness):
    def revoke_access(_call):
        harness.storage_proxy.intercept = lambda call: Abort("PERMISSION_DENIED")
        return Abort("PERMISSION_DENIED")

    harness.publish_messages(harness.build_create(), harness.build_insert(1))
    harness.fail_appends(1, revoke_access)
    with harness.run_consumer_thread() as totals:
        wait_until(lambda: len(harness.appended_ids) >= 3)
        harness.clear_faults()
        wait_until(lambda: totals["messages"] == 2)
    assert (harness.read_ids(), harness.list_dead_letters()) == ([1], [])


def test_denied_table_gets_dead_letters_and_other_tables_get_rows(harness):
    inserts = [harness.build_insert(n, name="ab"[n % 2]) for n in range(4)]
    harness.publish_messages(*map(harness.build_create, "ab"), *inserts)
    harness.fail_appends(99, Abort("PERMISSION_DENIED"), lambda call: call.table == "b")
    harness.consume_until_empty()
    assert harness.read_ids("a") == [0, 2]
    reasons = [letter["reason"] for letter in harness.list_dead_letters()]
    assert reasons == [f"access to {harness.name}.b is denied, or it does not exist"] * 2


def test_throttled_table_does_not_stop_others_after_it_fills_the_prefetch_count(harness):
    harness.apply_messages(*map(harness.build_create, "ab"))
    throttled = [harness.build_insert(n, name="b") for n in range(25)]
    harness.publish_messages(*throttled, harness.build_insert(99, name="a"))
    harness.fail_appends(10**6, Abort("RESOURCE_EXHAUSTED"), lambda call: call.table == "b")
    with harness.run_consumer_thread(prefetch=10, drain_seconds=0) as totals:
        wait_until(lambda: totals["messages"] == 1)
    wait_until(lambda: harness.count_messages() == 25)
    harness.clear_faults()
    harness.consume_until_empty()
    assert (harness.read_ids("a"), harness.read_ids("b")) == ([99], list(range(25)))


def test_recreated_table_does_not_stop_others(harness):
    harness.apply_messages(*map(harness.build_create, "ab"))
    recreate = harness.build_table_message("delete", "b"), harness.build_create("b")
    inserts = harness.build_insert(1, name="b"), harness.build_insert(2, name="a")
    harness.publish_messages(*recreate, *inserts)
    with harness.run_consumer_thread(recreate_wait=1000, drain_seconds=0) as totals:
        wait_until(lambda: totals["messages"] == 3)
    assert (harness.read_ids("a"), harness.read_ids("b")) == ([2], [])


def test_heartbeats_continue_during_a_slow_append(harness):
    harness.publish_messages(harness.build_create(), harness.build_insert(1))
    harness.amqp_url += "?heartbeat=2"
    harness.fail_appends(1, lambda call: time.sleep(7))
    assert harness.consume_until_empty()["reconnects"] == 0
    assert harness.read_ids() == [1]


def test_running_consumer_follows_external_changes(harness):
    harness.publish_messages(harness.build_create(), harness.build_insert(1))
    with harness.run_consumer_thread() as totals, harness.connect_to_broker() as connection:
        wait_until(lambda: totals["messages"] == 2)
        table = harness.get_table()
        table.schema = [*table.schema, SchemaField("added", "STRING")]
        harness.client.update_table(table, ["schema"])
        connection.channel().queue_delete(harness.name)
        harness.publish_messages(harness.build_insert(2, added="x"))
        wait_until(lambda: totals["messages"] == 3)
        assert harness.read_ids() == [1, 2]
        harness.client.delete_table(table)
        harness.publish_messages(harness.build_insert(3))
        wait_until(lambda: totals["dead_letters"] == 1)
    assert "does not exist" in harness.list_dead_letters()[0]["reason"]


def test_publish_sends_nothing_from_a_malformed_file(harness):
    harness.declare_queue({})
    path = write_message_file(harness.directory, harness.build_create(), b"{broken")
    result = invoke_command("publish", path, *harness.broker_options, exit_code=1)
    assert "nothing was published" in result.stderr
    assert harness.count_messages() == 0


def test_publish_reports_a_full_queue(harness):
    harness.declare_queue({"x-max-length": 1, "x-overflow": "reject-publish"})
    path = write_message_file(harness.directory, harness.build_create(), b"{broken")
    result = invoke_command("publish", path, "--no-check", *harness.broker_options, exit_code=1)
    assert "it accepted 1 messages" in result.stderr


def test_status_counts_messages_and_dead_letters(harness):
    harness.publish_messages(b"invalid")
    harness.consume_until_empty()
    harness.publish_messages(b"1", b"2")
    assert json.loads(invoke_command("status", "--json", *harness.broker_options).stdout) == {
        "queue": harness.name,
        "queued_messages": 2,
        "consumers": 0,
        "dead_letter_queue": f"{harness.name}.dead",
        "dead_letters": 1,
    }


def test_message_with_deeply_nested_headers_is_not_discarded(harness, monkeypatch):
    headers = reduce(lambda inner, _: {"nested": inner}, range(40), {})
    with monkeypatch.context() as patch:
        patch.setattr("pika.data._MAX_FIELD_NESTING_DEPTH", 50)
        harness.publish_messages(harness.build_create(), harness.build_insert(1), headers=headers)
    harness.consume_until_empty()
    assert harness.read_ids() == [1]
