"""State that release 0.1.0 wrote, and state from a newer release."""

import pika
import pytest
from google.cloud.bigquery import Table

from etl_common.errors import PipelineError
from schema_consumer.amqp.publisher import OutgoingMessage, Publisher
from schema_consumer.bigquery import checkpoint_store
from tests.schema_consumer.harness import CLASSIC
from tests.schema_consumer.support import ID, build_message, read_version_1_state


def test_version_1_dead_letter_replays_into_a_version_1_table(harness):
    state = read_version_1_state()
    harness.client.create_dataset("release_one")
    reference = {"projectId": "local", "datasetId": "release_one", "tableId": "t"}
    table = Table.from_api_repr(state["updated_table"] | {"tableReference": reference})
    harness.client.create_table(table)
    harness.declare_queue(CLASSIC, ".dead")
    body = state["dead_letter"].pop("body").encode()
    with harness.connect_to_broker() as connection:
        message = OutgoingMessage(body, pika.BasicProperties(**state["dead_letter"]))
        Publisher(connection, f"{harness.name}.dead").publish_all([message])

    [letter] = harness.list_dead_letters()
    assert (letter["table"], letter["reason"]) == ("release_one.t", "no such column in the table")
    original_create = build_message("table", "create", dataset="release_one", name="t", fields=[ID])
    harness.publish_messages(original_create)
    harness.run_dead_letters("replay", "--id", letter["id"])
    assert harness.consume_until_empty()["dead_letters"] == 0
    assert list(map(dict, harness.client.list_rows(table))) == [{"id": 1, "note": "a"}]


def test_checkpoint_of_a_newer_release_is_refused(harness, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(checkpoint_store, "FORMAT_VERSION", 2)
        harness.consume_until_empty()
    with pytest.raises(PipelineError, match="format version 2"):
        harness.consume_until_empty()
