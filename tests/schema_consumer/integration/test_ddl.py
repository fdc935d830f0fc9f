"""Creates, updates and deletes against the emulator."""

import json
from decimal import Decimal

import pytest
from google.cloud.bigquery import SchemaField

from tests.schema_consumer.support import ID, NOTE, build_message
from tests.support.proxy import build_error_response

DAY = {"name": "day", "type": "date"}


@pytest.fixture
def harness(bigquery_harness):
    return bigquery_harness


def test_repeated_ddl_messages_change_nothing(harness):
    new_fields = [{"name": "n", "type": "int64"}]
    messages = [
        harness.build_dataset_message("create"),
        harness.build_dataset_message("update", newFriendlyName="Shop", description="Orders"),
        harness.build_create(),
        harness.build_table_message("update", newFriendlyName="Orders", fields=new_fields),
        harness.build_create(),
        harness.build_create("deleted"),
        harness.build_table_message("delete", "deleted"),
        build_message("dataset", "delete", name=f"{harness.name}_missing"),
    ]
    harness.apply_messages(*(message for message in messages for _ in range(2)))
    dataset = harness.client.get_dataset(harness.name)
    assert (dataset.friendly_name, dataset.description) == ("Shop", "Orders")
    tables = harness.client.list_tables(dataset)
    assert [(table.table_id, table.friendly_name) for table in tables] == [("t", "Orders")]


def test_create_with_other_columns_or_clustering_is_rejected(harness):
    conflicts = harness.build_create(fields=[ID]), harness.build_create(clustering=["id"])
    stderr = harness.apply_messages(harness.build_create(), *conflicts, exit_code=1).stderr
    assert ":2: data.schema.fields: the table exists with a different schema: column no" in stderr
    assert ":3: data.schema.clustering: the table exists with" in stderr


def test_create_with_another_partition_expiry_is_rejected(harness):
    one_day, two_days = (
        harness.build_create(
            fields=[ID, DAY], timePartitioning={"field": "day", "expirationMs": ms}
        )
        for ms in (86_400_000, 172_800_000)
    )
    stderr = harness.apply_messages(one_day, one_day, two_days, exit_code=1).stderr
    assert ":3: data.schema.timePartitioning: the table exists with" in stderr
    assert "1 rejected" in stderr


def test_deleting_a_dataset_with_tables_requires_delete_contents(harness):
    messages = harness.build_create(), harness.build_insert(1)
    result = harness.apply_messages(*messages, harness.build_dataset_message("delete"), exit_code=1)
    assert "set deleteContents: true" in result.stderr
    assert harness.read_ids() == [1]
    harness.apply_messages(harness.build_dataset_message("delete", deleteContents=True))
    assert harness.name not in [dataset.dataset_id for dataset in harness.client.list_datasets()]


def test_create_sets_partitioning_and_clustering(harness):
    by_time = harness.build_create(
        "a", [ID, DAY], timePartitioning={"type": "month", "field": "day"}, clustering=["id"]
    )
    bounds = {"start": 0, "end": "100", "interval": 10}
    by_range = harness.build_create("b", rangePartitioning={"field": "id", "range": bounds})
    harness.apply_messages(by_time, by_range, by_time, by_range)
    a, b = map(harness.get_table, "ab")
    assert (a.time_partitioning.type_, a.time_partitioning.field) == ("MONTH", "day")
    assert (a.clustering_fields, b.range_partitioning.range_.end) == (["id"], 100)


def test_update_adds_columns_and_descriptions(harness):
    fields = [{"name": "note", "description": "Free text"}, {"name": "n", "type": "numeric"}]
    exact = "12345678901234567890123456789.123456789"
    harness.apply_messages(
        harness.build_create(),
        harness.build_insert(1),
        harness.build_table_message("update", description="Orders", fields=fields),
        harness.build_insert(2**63 - 1, n=exact),
    )
    table = harness.get_table()
    assert (table.description, table.schema[1].description) == ("Orders", "Free text")
    values = [(row["id"], row["n"]) for row in harness.read_rows()]
    assert values == [(1, None), (2**63 - 1, Decimal(exact))]


def test_update_relaxes_a_required_column(harness):
    create = harness.build_create(fields=[ID, NOTE | {"mode": "required"}])
    update = harness.build_table_message("update", fields=[NOTE | {"mode": "nullable"}])
    harness.apply_messages(create, update, harness.build_insert(1, note=None), create)
    assert harness.get_table().schema[1].mode == "NULLABLE"
    assert harness.read_rows() == [{"id": 1, "note": None}]


def test_column_with_a_default_value_is_added_in_two_requests(harness):
    fields = [NOTE | {"defaultValueExpression": "'none'"}]
    update = harness.build_table_message("update", fields=fields)
    harness.apply_messages(harness.build_create(fields=[ID]), update, update)
    patches = [json.loads(r.body) for r in harness.rest_proxy.requests if r.method == "PATCH"]
    defaults = [patch["schema"]["fields"][1].get("defaultValueExpression") for patch in patches]
    assert defaults == [None, "'none'"]


def test_impossible_updates_are_rejected(harness):
    record = {"name": "r", "type": "record", "fields": [ID]}
    changes = [ID | {"type": "string"}, ID | {"name": "other"}, record | {"fields": [NOTE]}]
    updates = [harness.build_table_message("update", fields=[change]) for change in changes]
    create = harness.build_create(fields=[ID, record])
    stderr = harness.apply_messages(create, *updates, exit_code=1).stderr
    assert ":2: data.schema.fields[0].type: cannot change the type of id" in stderr
    assert ":3: data.schema.fields[0].mode: a column added" in stderr
    # The emulator accepts a nested column and does not add it.
    assert ":4: data.schema.fields: BigQuery did not apply the update: column r.note" in stderr


def test_update_keeps_a_concurrently_added_column(harness):
    def add_column(_request):
        table = harness.get_table()
        table.schema = [*table.schema, SchemaField("concurrent", "STRING")]
        harness.client.update_table(table, ["schema"])

    harness.fail_rest_requests(1, add_column, lambda request: request.method == "PATCH")
    update = harness.build_table_message("update", fields=[NOTE])
    harness.apply_messages(harness.build_create(fields=[ID]), update)
    assert [field.name for field in harness.get_table().schema] == ["id", "concurrent", "note"]


def test_not_found_responses_after_a_create_are_retried(harness):
    harness.client.delete_dataset(harness.name)
    attempt_counts = {}

    def delay_visibility(request):
        attempt_counts[request.path] = attempt_counts.get(request.path, 0) + 1
        if f"{harness.name}/tables" in request.path and attempt_counts[request.path] < 5:
            return build_error_response(404, "notFound")

    harness.intercept_rest = delay_visibility
    messages = harness.build_create(), harness.build_insert(1)
    harness.apply_messages(harness.build_dataset_message("create"), *messages)
    assert harness.read_ids() == [1]


def test_apply_gives_up_after_retry_for(harness):
    harness.intercept_rest = lambda request: build_error_response(503, "backendError")
    options = ["--retry-for", 0.1]
    result = harness.apply_messages(harness.build_create(), options=options, exit_code=1)
    assert "error: gave up on BigQuery" in result.stderr
