from datetime import UTC, datetime
from decimal import Decimal

import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pyarrow import parquet

from etl_common.errors import UsageError
from etl_common.export import export_batches, get_export_format, iterate_rows

TABLE = pa.table(
    {
        "name": ["@Mango", "", None],
        "price": [Decimal("0.10"), None, Decimal("12345678901234567890.25")],
        "tags": [["a"], [], None],
    }
)


def export_table(path, table=TABLE):
    return export_batches(table.schema, table.to_batches(2), path, get_export_format(path))


def test_parquet_round_trips(tmp_path):
    assert export_table(tmp_path / "t.parquet") == 3
    assert parquet.read_table(tmp_path / "t.parquet") == TABLE


def test_json_keeps_every_digit(tmp_path):
    export_table(tmp_path / "t.jsonl")
    assert (tmp_path / "t.jsonl").read_text() == (
        '{"name":"@Mango","price":0.10,"tags":["a"]}\n'
        '{"name":"","price":null,"tags":[]}\n'
        '{"name":null,"price":12345678901234567890.25,"tags":null}\n'
    )


def test_csv_distinguishes_null_from_empty_string(tmp_path):
    export_table(tmp_path / "t.CSV")
    assert (tmp_path / "t.CSV").read_text() == (
        '"name","price","tags"\n"@Mango",0.10,"[""a""]"\n"",,"[]"\n,12345678901234567890.25,\n'
    )


def test_duplicate_column_names_are_rejected(tmp_path):
    with pytest.raises(UsageError, match="duplicate column names a"):
        export_table(tmp_path / "t.json", pa.table([[1], [2]], names=["a", "a"]))


def test_unknown_suffix_is_rejected(tmp_path):
    with pytest.raises(UsageError, match=r"t\.xls: the file name must end in"):
        export_table(tmp_path / "t.xls")


def test_json_writes_timestamps_in_iso_format(tmp_path):
    timestamp = datetime(2024, 2, 29, 1, 2, 3, 4, UTC)
    export_table(tmp_path / "t.json", pa.table({"count(1)": [timestamp, None]}))
    assert (tmp_path / "t.json").read_text() == (
        '{"count(1)":"2024-02-29T01:02:03.000004Z"}\n{"count(1)":null}\n'
    )


def test_json_rejects_column_name_with_quote(tmp_path):
    with pytest.raises(UsageError, match="give the column an alias"):
        export_table(tmp_path / "t.json", pa.table({'a"b': [1]}))


@given(
    st.lists(st.none() | st.integers(-(10**9), 4 * 10**9)),
    st.sampled_from(["s", "ms", "us"]),
    st.sampled_from([None, "UTC", "Europe/Berlin", "+05:30"]),
)
def test_timestamps_equal_those_of_pyarrow(offsets, unit, zone):
    column = pa.array(offsets, pa.timestamp(unit, zone))
    actual = [str(value) for (value,) in iterate_rows(pa.table({"time": column}))]
    assert actual == list(map(str, column.to_pylist()))
