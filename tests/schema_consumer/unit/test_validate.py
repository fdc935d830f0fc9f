import json
from functools import reduce

import pytest

from tests.schema_consumer.support import (
    ID,
    NOTE,
    build_message,
    invoke_command,
    write_message_file,
)
from tests.support import ROOT

SAMPLE = ROOT / "schema_consumer/commands/sample_messages.txt"


def build_table_message(action, **schema):
    return build_message("table", action, **{"dataset": "d", "name": "t"} | schema)


@pytest.fixture
def validate(tmp_path):
    def run_validate(*messages, exit_code, options=()):
        path = write_message_file(tmp_path, *messages)
        return invoke_command("validate", path, *options, exit_code=exit_code)

    return run_validate


DELETE = build_table_message("delete")
DEEP_RECORD = reduce(
    lambda inner, _: {"name": "r", "type": "record", "fields": [inner]}, range(16), ID
)


@pytest.mark.parametrize(
    ("invalid", "expected"),
    [
        (build_message("view", "create"), "target: 'view' is not one of dataset, table"),
        (
            build_message("dataset", "insert"),
            "action: 'insert' is not one of create, update, delete",
        ),
        ({"target": "table", "action": "create"}, "data: object missing required field"),
        (build_message("dataset", "create"), "data.schema.dataset: the dataset is not named"),
        (build_message("dataset", "delete", name="a/../b"), "data.schema.name: 'a/../b' is not a"),
        (build_message("dataset", "update", name="d", newName="e"), "data.schema.newName: object"),
        (build_table_message("delete", name="t$20240101"), "is not a table name"),
        (build_table_message("delete", name=".."), "is not a table name"),
        (build_table_message("delete", table="u"), "'name' and 'table' disagree"),
        (build_table_message("insert", rows={}), "data.schema.rows: expected `array`"),
        (
            build_table_message("insert", rows=[{"id": 1}]),
            "data.schema.rows[0]: a row is an object",
        ),
        (
            build_table_message("insert", rows=[{"json": {}, "insertID": 1}]),
            "rows[0].insertID: a row takes",
        ),
        (build_table_message("insert", rows=[{"json": {}, "insertId": "x" * 129}]), "at most 128"),
        (
            build_table_message("create", fields=[ID, ID | {"name": "ID"}]),
            "fields[1].name: column 'ID' is",
        ),
        (
            build_table_message("create", fields=[ID | {"type": "text"}]),
            "fields[0].type: 'text' is not a type",
        ),
        (
            build_table_message("create", fields=[ID | {"mode": "often"}]),
            "fields[0].mode: 'often' is not a",
        ),
        (build_table_message("create", fields=[ID | {"type": "record"}]), "a RECORD needs fields"),
        (build_table_message("create", fields=[DEEP_RECORD]), "over 15 levels"),
        (build_table_message("create", fields=[ID], clustering=["x"]), "clustering: no column 'x'"),
        (
            build_table_message("create", fields=[ID], timePartitioning={"type": "week"}),
            "use HOUR, DAY",
        ),
        (
            build_table_message("create", fields=[ID | {"name": "_partitionDay"}]),
            "starts with _PARTITION",
        ),
        (build_table_message("delete", dataset="schema_consumer_state"), "is the --state-dataset"),
        (DELETE | {"data": DELETE["data"] | {"where": "id = 1"}}, "data.where: object contains"),
        (DELETE | {"data": DELETE["data"] | {"rows": []}}, "data.rows: object contains"),
    ],
)
def test_malformed_message_is_named_with_its_line_and_path(validate, invalid, expected):
    result = validate(build_message("dataset", "create", name="d"), invalid, exit_code=1)
    [problem] = [line for line in result.stderr.splitlines() if ":2: " in line]
    assert expected in problem
    assert "1 of 2 messages" in result.stderr


def test_rows_are_checked_against_creates_and_updates(validate):
    insert = build_table_message("insert", rows=[{"json": {"id": 1, "note": "a"}}])
    create = build_table_message("create", fields=[ID])
    other = build_table_message("create", fields=[NOTE])
    messages = create, insert, build_table_message("update", fields=[NOTE]), insert, create, other
    problems = validate(*messages, build_table_message("delete"), other, exit_code=1).stderr
    assert ":2: data.schema.rows[0].json.note: no such column" in problems
    assert ":6: data.schema.fields: the table exists with a different schema" in problems
    assert "2 of 8" in problems


def test_rows_of_an_unknown_table_are_reported_as_unchecked(validate):
    result = validate(
        build_table_message("insert", name="données 2024-q1", rows=[{"json": {}}]), exit_code=0
    )
    assert "not checked for tables not created here: d.données 2024-q1" in result.stderr


def test_sample_has_one_invalid_date():
    problems = invoke_command("validate", SAMPLE, exit_code=1).stderr
    assert (
        f"{SAMPLE}:14: data.schema.rows[2].json.due: not a valid DATE (no such date): '2024-2-30'"
        in problems
    )
    assert "1 of 10" in problems


def test_utf16_file_is_rejected(validate):
    text = json.dumps(build_table_message("delete")).encode("utf-16")
    assert "save the file as UTF-8" in validate(text, exit_code=1).stderr


@pytest.mark.parametrize("content", [b"", b"[]\n", b"# a comment\n"])
def test_file_without_messages_is_an_error(validate, content):
    assert "messages.json contains no messages" in validate(content, exit_code=1).stderr


def test_on_new_field_add_accepts_an_unknown_key_and_then_enforces_its_type(validate):
    inserts = [
        build_table_message("insert", rows=[{"json": {"id": 1, "n": value}}]) for value in (2, "x")
    ]
    create = build_table_message("create", fields=[ID])
    stderr = validate(create, *inserts, options=["--on-new-field", "add"], exit_code=1).stderr
    assert ":3: data.schema.rows[0].json.n: not a valid INTEGER" in stderr
    assert "1 of 3" in stderr


def test_allow_restricts_datasets_and_actions(validate):
    messages = DELETE, build_message("dataset", "create", name="other")
    options = "--allow", "d:insert", "--allow", "oth*"
    stderr = validate(*messages, options=options, exit_code=1).stderr
    assert ":1: data.schema: dataset d has no --allow rule for delete" in stderr
    assert "1 of 2" in stderr


@pytest.mark.parametrize("option", ["--allow=d:drop", "--table=orders"])
def test_malformed_option_is_a_usage_error(validate, option):
    assert f"{option}: expected DATASET" in validate(DELETE, options=[option], exit_code=2).stderr
