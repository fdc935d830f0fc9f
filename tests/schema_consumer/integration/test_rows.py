"""Inserts against the emulator, with faults injected by the proxies."""

import re
import time

import pytest

from schema_consumer.bigquery import table_writer
from tests.schema_consumer.storage_proxy import Abort, build_append_error
from tests.schema_consumer.support import ID, NOTE, build_message
from tests.support.proxy import CLOSE_CONNECTION, build_error_response

SCHEMA_MISMATCH = Abort("INVALID_ARGUMENT", "Input schema has more fields than BigQuery schema")


@pytest.fixture
def harness(bigquery_harness):
    return bigquery_harness


def test_recreated_table_accepts_the_insert_ids_of_its_predecessor(harness):
    create, delete = harness.build_create(), harness.build_table_message("delete")
    harness.apply_messages(create, harness.build_insert(1, 2), delete)
    harness.apply_messages(
        create, harness.build_insert(1, 3), delete, create, harness.build_insert(1)
    )
    assert harness.read_ids() == [1]
    assert harness.appended_ids == [[1, 2], [1, 3], [1]]


def test_rows_for_a_recreated_table_wait_for_recreate_wait(harness):
    harness.apply_messages(harness.build_create())
    started_at, append_times = time.time(), []
    harness.fail_appends(1, lambda call: append_times.append(time.time()))
    messages = (
        harness.build_table_message("delete"),
        harness.build_create(),
        harness.build_insert(1),
    )
    harness.apply_messages(*messages, options=["--recreate-wait", 2.5])
    assert append_times[0] > started_at + 2.4


def test_requests_are_per_table_and_within_batch_rows(harness):
    inserts = [harness.build_insert(n, name="ab"[n % 2]) for n in range(10)]
    creates = map(harness.build_create, "ab")
    harness.apply_messages(*creates, *inserts, options=["--batch-rows", 3])
    assert sorted(harness.appended_ids) == [[0, 2, 4], [1, 3, 5], [6, 8], [7, 9]]


def test_requests_are_within_batch_bytes(harness):
    insert = harness.build_insert(*range(5), note="é" * 2000)
    harness.apply_messages(harness.build_create(), insert, options=["--batch-bytes", 10_000])
    assert harness.appended_ids == [[0, 1], [2, 3], [4]]


def test_equal_rows_without_ids_are_not_merged(harness):
    insert = harness.build_insert_without_ids(1, 1)
    harness.apply_messages(harness.build_create(), insert, insert)
    harness.apply_messages(insert)
    assert harness.read_ids() == [1] * 6


def test_repeated_insert_id_is_dropped_within_and_across_runs(harness):
    harness.apply_messages(harness.build_create(), harness.build_insert(1, 1, 2))
    result = harness.apply_messages(harness.build_insert(2, 3))
    assert "1 rows inserted, 1 dropped for a repeated insertId" in result.stdout
    assert harness.read_ids() == [1, 2, 3]


def test_different_row_with_a_used_insert_id_is_rejected(harness):
    inserts = harness.build_insert(1, note="first"), harness.build_insert(1, note="second")
    stderr = harness.apply_messages(harness.build_create(), *inserts, exit_code=1).stderr
    assert ":3: data.schema.rows[0].insertId: a different row has the same insertId" in stderr
    assert harness.read_rows() == [{"id": 1, "note": "first"}]


@pytest.mark.parametrize(
    "response",
    [
        Abort("UNAVAILABLE"),
        Abort("UNAVAILABLE", forward=True),
        Abort("RESOURCE_EXHAUSTED"),
        Abort("UNAUTHENTICATED"),
        Abort("NOT_FOUND"),
        SCHEMA_MISMATCH,
        build_append_error("INTERNAL"),
    ],
    ids=["outage", "lost response", "quota", "token", "new table", "new column", "internal"],
)
def test_transient_append_error_is_retried_and_rows_are_stored_once(harness, response):
    harness.fail_appends(2, response)
    harness.apply_messages(harness.build_create(), harness.build_insert_without_ids(1, 2))
    assert len(harness.appended_ids) == 3
    assert harness.read_ids() == [1, 2]


@pytest.mark.parametrize(
    "response",
    [
        build_error_response(500, "internalError"),
        build_error_response(403, "quotaExceeded"),
        build_error_response(400, "quotaExceeded"),
        build_error_response(429, "rateLimitExceeded"),
        build_error_response(401, "authError"),
        (200, "a page from a captive portal"),
        CLOSE_CONNECTION,
        lambda request: request.forward_request() and CLOSE_CONNECTION,
    ],
)
def test_transient_rest_error_is_retried(harness, response):
    harness.fail_rest_requests(2, response, lambda request: harness.name in request.path)
    harness.apply_messages(harness.build_create(), harness.build_insert(1))
    assert harness.read_ids() == [1]


def test_column_that_the_stream_never_accepts_is_rejected_after_the_timeout(harness, monkeypatch):
    monkeypatch.setattr(table_writer, "PROPAGATION_TIMEOUT_SECONDS", 0.2)
    harness.fail_appends(99, SCHEMA_MISMATCH)
    result = harness.apply_messages(harness.build_create(), harness.build_insert(1), exit_code=1)
    assert "rows[0]: BigQuery rejected the row" in result.stderr


def test_row_error_rejects_only_that_row_and_is_not_logged(harness):
    error = build_append_error("INVALID_ARGUMENT", row_errors={1: "bad value 4111111111111111"})
    harness.fail_appends(1, error)
    messages = harness.build_create(), harness.build_insert(1), harness.build_insert(2, 3, 4)
    result = harness.apply_messages(*messages, options=["--batch-rows", 2], exit_code=1)
    assert ":3: data.schema.rows[0].json: BigQuery rejected the row" in result.stderr
    assert "4111" not in result.output
    assert harness.read_ids() == [1, 3, 4]


def test_request_without_row_errors_is_bisected_to_its_invalid_row(harness):
    harness.fail_appends(99, Abort("INVALID_ARGUMENT"), lambda call: 5 in call.ids)
    messages = harness.build_create(), harness.build_insert(*range(8))
    result = harness.apply_messages(*messages, exit_code=1)
    assert "rows[5]: BigQuery rejected the row" in result.stderr
    assert harness.read_ids() == [0, 1, 2, 3, 4, 6, 7]


def test_missing_table_and_oversized_row_do_not_affect_other_rows(harness):
    invalid = harness.build_insert(1, name="missing"), harness.build_insert(2, note="x" * 10**7)
    messages = harness.build_create(), *invalid, harness.build_insert(3)
    stderr = harness.apply_messages(*messages, exit_code=1).stderr
    assert f":2: data.schema: table {harness.name}.missing does not exist" in stderr
    assert ":3: data.schema.rows[0]: the row is too large" in stderr
    assert harness.read_ids() == [3]


def test_dataset_that_responds_403_does_not_affect_other_rows(harness):
    denied = build_error_response(403, "accessDenied")
    harness.fail_rest_requests(99, denied, lambda request: "/datasets/secret" in request.path)
    insert = build_message("table", "insert", dataset="secret", name="t", rows=[{"json": {}}])
    result = harness.apply_messages(
        harness.build_create(), insert, harness.build_insert(1), exit_code=1
    )
    assert ":2: data.schema: access to secret.t is denied, or it does not exist" in result.stderr
    assert harness.read_ids() == [1]


def test_on_new_field_add_creates_typed_columns(harness):
    values = {"n": 3, "rate": 0.5, "ok": True, "tags": ["a"], "geo": {"x": 1}, "unset": None}
    messages = harness.build_create(), harness.build_insert(1), harness.build_insert(2, **values)
    harness.apply_messages(*messages, options=["--on-new-field", "add"])
    del values["unset"]
    assert harness.read_rows()[1] == {"id": 2, "note": None} | values
    types = [field.field_type for field in harness.get_table().schema[2:]]
    assert types == ["INTEGER", "FLOAT", "BOOLEAN", "STRING", "RECORD"]


def test_rows_after_a_new_column_share_one_append(harness):
    inserts = [harness.build_insert(n, **({"extra": 1} if n % 2 else {})) for n in range(5)]
    harness.apply_messages(harness.build_create(), *inserts, options=["--on-new-field", "add"])
    assert harness.appended_ids == [[0], [1, 2, 3, 4]]


def test_errors_of_interleaved_tables_are_reported_in_message_order(harness):
    creates = [harness.build_create(name) for name in ("a", "b")]
    inserts = [harness.build_insert(n, "x", name=name) for n, name in enumerate("abab")]
    result = harness.apply_messages(*creates, *inserts, exit_code=1)
    assert re.findall(r"messages\.json:(\d+):", result.stderr) == ["3", "4", "5", "6"]
    assert (harness.read_ids("a"), harness.read_ids("b")) == ([0, 2], [1, 3])


def test_invalid_row_adds_no_column(harness):
    messages = harness.build_create(), harness.build_insert("x", extra=1)
    harness.apply_messages(*messages, options=["--on-new-field", "add"], exit_code=1)
    assert [field.name for field in harness.get_table().schema] == ["id", "note"]


def test_column_names_need_not_be_identifiers(harness):
    values = {"größe": "L", "unit price": "3", "a_b": "x", "aB": "y"}
    create = harness.build_create(fields=[ID, *(NOTE | {"name": name} for name in values)])
    harness.apply_messages(create, harness.build_insert(1, **values))
    assert harness.read_rows() == [{"id": 1} | values]


def test_explicit_null_overrides_a_default_value(harness):
    create = harness.build_create(fields=[ID, NOTE | {"defaultValueExpression": "'none'"}])
    harness.apply_messages(create, harness.build_insert(1), harness.build_insert(2, note=None))
    missing, null = (call.request for call in harness.storage_proxy.calls if call.is_data_append)
    assert missing.default_missing_value_interpretation.name == "DEFAULT_VALUE"
    assert dict(missing.missing_value_interpretations) == {}
    assert dict(null.missing_value_interpretations) == {"note": 1}  # NULL_VALUE
