"""How dead letters are written, and the `dead-letters` commands."""

import json
import struct
from datetime import UTC, datetime

import pika.data
import pytest

from schema_consumer.amqp import dead_letters
from schema_consumer.amqp.connection import Channel
from tests.schema_consumer.support import build_message
from tests.support import wait_until

CARD_NUMBER = "4111-1111-1111-1111"


@pytest.fixture
def rejected(harness):
    """A harness with the dead letters of two invalid ids, an unknown column and a delete."""
    harness.publish_messages(
        harness.build_create(),
        harness.build_insert(1, "two", "three"),
        harness.build_insert(4, extra="x"),
        harness.build_dataset_message("delete"),
    )
    harness.consume_until_empty()
    return harness


def test_row_is_replayed_without_the_other_rows_of_its_message(harness):
    rows = [{"json": {"id": 1}}, {"json": {"id": 2, "extra": "x"}}, {"json": {"id": 3}}]
    insert = harness.build_table_message("insert", rows=rows)
    harness.publish_messages(harness.build_create(), insert, b"\xff{")
    harness.consume_until_empty()
    row_letter, binary_letter = harness.list_dead_letters()
    assert row_letter["path"] == "data.schema.rows[1].json.extra"
    assert row_letter["reason"] == "no such column in the table"
    assert "not UTF-8" in binary_letter["reason"]
    assert "rows[1].json.extra" in harness.run_dead_letters("list").stdout
    assert harness.read_ids() == [1, 3]

    update = harness.build_table_message("update", fields=[{"name": "extra", "type": "string"}])
    harness.publish_messages(update)
    assert "2 dead letters" in harness.run_dead_letters("replay").stdout
    harness.consume_until_empty()
    assert harness.read_ids() == [1, 2, 3]
    assert [letter["message"] for letter in harness.list_dead_letters()] == ["\\xff{"]


def test_dead_letter_is_persistent_and_does_not_expire(harness):
    harness.publish_messages(b"invalid", expiration="600000", headers={"trace": "t1"})
    harness.consume_until_empty()
    with harness.connect_to_broker() as connection:
        _, properties, _ = connection.channel().basic_get(f"{harness.name}.dead")
    assert (properties.delivery_mode, properties.expiration) == (2, None)
    assert properties.headers["trace"] == "t1"


def test_header_with_a_timestamp_before_1970_is_not_copied(harness, monkeypatch):
    encode_value = pika.data._encode_value

    def encode_like_the_java_client(pieces, value, depth):
        if not isinstance(value, datetime):
            return encode_value(pieces, value, depth)
        pieces.append(struct.pack(">cq", b"T", int(value.timestamp())))
        return 9

    with monkeypatch.context() as patch:
        patch.setattr(pika.data, "_encode_value", encode_like_the_java_client)
        messages = harness.build_create(), harness.build_insert_without_ids(1, "x")
        harness.publish_messages(*messages, headers={"born": datetime(1960, 1, 1, tzinfo=UTC)})
    totals = harness.consume_until_empty()
    assert (harness.read_ids(), totals["dead_letters"], totals["reconnects"]) == ([1], 1, 0)


def test_rejected_values_are_in_the_dead_letter_and_not_in_the_log(harness, caplog):
    malformed = f'{{"card": "{CARD_NUMBER}" "a": 1}}'.encode()
    harness.publish_messages(harness.build_create(), harness.build_insert(CARD_NUMBER), malformed)
    harness.consume_until_empty()
    assert caplog.text.count("Dead letter") == 2
    assert "1111-" not in caplog.text
    assert all(CARD_NUMBER in letter["detail"] for letter in harness.list_dead_letters())


def test_message_is_not_acknowledged_until_its_dead_letter_is_confirmed(harness, caplog):
    harness.declare_queue({"x-max-length": 0, "x-overflow": "reject-publish"}, ".dead")
    harness.publish_messages(b"invalid")
    with harness.run_consumer_thread() as totals, harness.connect_to_broker() as connection:
        wait_until(lambda: "refused 1 dead letters" in caplog.text)
        assert totals["messages"] == 0
        connection.channel().queue_delete(f"{harness.name}.dead")
        wait_until(lambda: totals["messages"] == 1)
    assert len(harness.list_dead_letters()) == 1


@pytest.mark.parametrize(
    ("max_count", "max_bytes", "expected"),
    [(2, 100, [b"a", b"b"]), (9, 1, [b"a"]), (9, 100, [b"a", b"b", b"c"])],
    ids=["count", "bytes", "empty queue"],
)
def test_fetch_stops_at_the_first_limit(harness, max_count, max_bytes, expected):
    harness.publish_messages(b"a", b"b", b"c")
    with harness.connect_to_broker() as connection:
        messages = Channel(connection).fetch_messages(harness.name, max_count, max_bytes)
    assert [body for _, _, body in messages] == expected


def test_letters_are_listed_in_order_across_fetch_batches(rejected, monkeypatch):
    monkeypatch.setattr(dead_letters, "_FETCH_BATCH_SIZE", 3)
    paths = [letter["path"].split(".")[-1] for letter in rejected.list_dead_letters()]
    assert paths == ["id", "id", "extra", "deleteContents"]


def test_filters_select_letters(rejected):
    def list_paths(*options):
        return [letter["path"].split(".")[-1] for letter in rejected.list_dead_letters(*options)]

    assert list_paths("--reason", "integer") == ["id", "id"]
    assert list_paths("--table", "*.t", "--limit", 3) == ["id", "id", "extra"]
    assert list_paths("--action", "delete") == ["deleteContents"]
    assert list_paths("--id", rejected.list_dead_letters()[2]["id"]) == ["extra"]
    assert list_paths("--since", "2999-01-01") == []


def test_summary_groups_letters_by_reason(rejected):
    groups = json.loads(rejected.run_dead_letters("summary", "--json").stdout)
    assert [group["count"] for group in groups] == [2, 1, 1]
    assert groups[0] == {
        "count": 2,
        "table": f"{rejected.name}.t",
        "path": "data.schema.rows[].json.id",
        "reason": "not a valid INTEGER",
    }


def test_corrected_export_replaces_its_letters(rejected):
    path = rejected.directory / "letters.txt"
    rejected.run_dead_letters("export", path, "--reason", "integer")
    path.write_text(
        path.read_text().replace('"id":"two"', '"id":2').replace('"id":"three"', '"id":3')
    )
    assert "2 dead letters replayed" in rejected.run_dead_letters("replay", "--from", path).stdout
    assert "0 dead letters replayed" in rejected.run_dead_letters("replay", "--from", path).stdout
    rejected.consume_until_empty()
    assert (rejected.read_ids(), len(rejected.list_dead_letters())) == ([1, 2, 3], 2)


def test_replay_moves_a_delete_only_when_it_is_named(rejected):
    assert "1 updates and deletes were kept" in rejected.run_dead_letters("replay").stdout
    [delete] = rejected.list_dead_letters()
    assert json.loads(delete["message"]) == build_message("dataset", "delete", name=rejected.name)
    rejected.run_dead_letters("replay", "--id", delete["id"])
    assert (rejected.count_messages(), rejected.list_dead_letters()) == (4, [])


def test_purge_deletes_only_the_selection(rejected):
    assert "pass --all" in rejected.run_dead_letters("purge", exit_code=2).stderr
    assert (
        "3 dead letters deleted" in rejected.run_dead_letters("purge", "--action", "insert").stdout
    )
    assert [letter["action"] for letter in rejected.list_dead_letters()] == ["delete"]


def test_dry_run_changes_no_queue(rejected):
    assert "3 dead letters would be" in rejected.run_dead_letters("replay", "--dry-run").stdout
    assert "4 dead letters would be" in rejected.run_dead_letters("purge", "--dry-run").stdout
    assert (rejected.count_messages(), len(rejected.list_dead_letters())) == (0, 4)
