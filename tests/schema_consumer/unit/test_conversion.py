import base64
import math
from datetime import UTC, datetime, timedelta, timezone
from decimal import Decimal

import pytest
from hypothesis import given
from hypothesis import strategies as st

from schema_consumer.errors import InvalidMessageError
from schema_consumer.messages.decoder import Number
from schema_consumer.messages.row_conversion import build_record_converter


def convert_value(type_name, value, **field):
    return build_record_converter([{"name": "v", "type": type_name, **field}])({"v": value})["v"]


def count_microseconds(timestamp):
    return (timestamp - datetime.fromtimestamp(0, UTC)) // timedelta(microseconds=1)


@pytest.mark.parametrize(
    ("type_name", "value", "expected"),
    [
        ("boolean", "true", True),
        ("bool", "FALSE", False),
        ("bool", 0, False),
        ("integer", "-9223372036854775808", -(2**63)),
        ("int64", Number("12.0"), 12),
        ("float", "23768.55", 23768.55),
        ("float64", "-inf", -math.inf),
        ("numeric", Number("1.5e3"), "1500"),
        ("numeric", "1.5000000000000", "1.500000000"),
        ("bignumeric", "0." + "1" * 38, "0." + "1" * 38),
        ("bytes", "Cg0NDg0", b"\n\r\r\x0e\r"),
        ("date", "2017-5-16", 17_302),
        ("date", "2017/05/06", 17_292),
        ("time", "0:0:3.123", "00:00:03.123"),
        ("time", "9:05", "09:05:00"),
        ("datetime", "2017-5-16 21:52:21.12", "2017-05-16T21:52:21.12"),
        ("timestamp", "1494929154", "2017-05-16T10:05:54Z"),
        ("timestamp", Number("1494929154.000001"), "2017-05-16T10:05:54.000001Z"),
        ("timestamp", "-1.5", "1969-12-31T23:59:58.500000Z"),
        ("timestamp", "2017-05-16 10:05:54.123456789 UTC", "2017-05-16T10:05:54.123456Z"),
        ("timestamp", "2017-05-16 10:00-8", "2017-05-16T18:00:00Z"),
        ("timestamp", "2017-05-16 10:00:00+10", "2017-05-16T00:00:00Z"),
        ("timestamp", "2017-05-16 10:00:00 +0530", "2017-05-16T04:30:00Z"),
        ("timestamp", "2017-05-16 10:00 Asia/Kolkata", "2017-05-16T04:30:00Z"),
        ("timestamp", 1494929154123, "2017-05-16T10:05:54.123Z"),
        ("timestamp", "1494929154123456", "2017-05-16T10:05:54.123456Z"),
        ("timestamp", -315619200000, "1960-01-01T00:00:00Z"),
        ("timestamp", 200000000000, "1976-05-03T19:33:20Z"),
        ("timestamp", 253402300799, "9999-12-31T23:59:59Z"),
        ("timestamp", -62135596800, "0001-01-01T00:00:00Z"),
        ("string", Number("1.50"), "1.50"),
        ("string", " 007 ", " 007 "),
        ("json", {"a": [Number("0.10")]}, '{"a":[0.10]}'),
        ("json", '{"a": 1}', '{"a":1}'),
    ],
)
def test_value_is_converted(type_name, value, expected):
    if type_name == "timestamp":
        expected = count_microseconds(datetime.fromisoformat(expected))
    assert convert_value(type_name, value) == expected


@pytest.mark.parametrize(
    ("type_name", "values"),
    [
        ("boolean", ["maybe", 2, "", []]),
        ("integer", [2**63, "1.5", True, "1_000", "١٢", "", "1e9999", "NaN", "1,000", {}]),
        ("float", ["1e999", True, "1_0", "1,5", [1]]),
        ("numeric", ["0.0000000001", "1e29", "NaN", False]),
        ("bytes", ["A", "no good!", 12, "é"]),
        ("date", ["2017-2-30", "01/02/2024", "17-5-16", "2017-05-16 10:00", 20170516]),
        ("time", ["24:00:00", "1:60", "noon"]),
        ("datetime", ["2017-05-16T10:00:00+02:00", "1494929154"]),
        ("timestamp", ["14949291540000", "1e9999", "2017-05-16 10:00 Mars/Base", True]),
        ("timestamp", ["0001-01-01 00:00+05:00", "2017-05-16 10:00+99"]),
        ("timestamp", ["20240309", 20240309, "202403091230", "20240309123000", 10**18]),
        ("string", [{}, ["a"]]),
        ("json", ['{"a":']),
    ],
)
def test_invalid_value_is_rejected_without_quoting_it_in_the_reason(type_name, values):
    for value in values:
        with pytest.raises(InvalidMessageError) as error_info:
            convert_value(type_name, value)
        assert error_info.value.path == "v"
        assert len(str(value)) < 3 or str(value) not in str(error_info.value)


def test_precision_and_scale_are_enforced():
    assert convert_value("NUMERIC", "999.99", precision="5", scale="2") == "999.99"
    for value in ("1000", "0.001"):
        with pytest.raises(InvalidMessageError):
            convert_value("NUMERIC", value, precision="5", scale="2")


@given(st.integers(-(2**63), 2**63 - 1), st.integers(1 - 10**38, 10**38 - 1))
def test_int64_and_numeric_keep_every_digit(integer, billionths):
    assert convert_value("INT64", integer) == integer
    assert Decimal(convert_value("NUMERIC", f"{billionths}e-9")) == Decimal(f"{billionths}e-9")


@given(st.binary(), st.sampled_from([base64.b64encode, base64.urlsafe_b64encode]))
def test_unpadded_base64_keeps_its_bytes(data, encode):
    assert convert_value("BYTES", encode(data).decode().rstrip("=")) == data


@given(st.datetimes(datetime(2, 1, 1), datetime(9998, 1, 1)), st.integers(-840, 840))
def test_timestamps_keep_their_instant(local_datetime, minutes):
    timestamp = local_datetime.replace(tzinfo=timezone(timedelta(minutes=minutes)))
    assert convert_value("TIMESTAMP", timestamp.isoformat()) == count_microseconds(timestamp)


@given(st.datetimes(datetime(1972, 1, 1), datetime(2199, 1, 1), timezones=st.just(UTC)))
def test_epoch_seconds_and_microseconds_give_the_same_instant(timestamp):
    microseconds = count_microseconds(timestamp)
    for text in (f"{microseconds}e-6", microseconds):
        assert convert_value("TIMESTAMP", text) == microseconds


def test_range_bounds_are_converted_by_their_element_type():
    value = {"start": "1970-1-3", "end": None}
    assert convert_value("RANGE", value, rangeElementType={"type": "DATE"}) == {"start": 2}


convert_order = build_record_converter(
    [
        {"name": "id", "type": "INTEGER", "mode": "REQUIRED"},
        {"name": "at", "type": "DATE", "defaultValueExpression": "current_date()"},
        {
            "name": "lines",
            "type": "RECORD",
            "mode": "REPEATED",
            "fields": [
                {"name": "item", "type": "STRING", "mode": "REQUIRED"},
                {"name": "sizes", "type": "INTEGER", "mode": "REPEATED"},
            ],
        },
    ]
)


def test_records_ignore_letter_case_and_keep_null_only_for_columns_with_a_default():
    row = {"ID": 1, "at": None, "lines": [{"Item": "a", "sizes": None}]}
    assert convert_order(row) == {"id": 1, "at": None, "lines": [{"item": "a"}]}


@pytest.mark.parametrize(
    ("row", "path", "reason"),
    [
        ({"id": None}, "id", "required"),
        ({"id": 1, "ID": 2}, "ID", "twice"),
        ({"id": 1, "colour": "red"}, "colour", "no such column"),
        ({"id": 1, "lines": {}}, "lines", "expected a list"),
        ({"id": 1, "lines": [{"item": "a"}, {}]}, "lines[1].item", "required"),
        ({"id": 1, "lines": [7]}, "lines[0]", "expected an object"),
        ({"id": 1, "lines": [{"item": "a", "sizes": [1, "x"]}]}, "lines[0].sizes[1]", "INTEGER"),
        ({"id": 1, "lines": [{"item": "a", "sizes": [None]}]}, "lines[0].sizes[0]", "null"),
    ],
)
def test_error_has_the_path_of_its_field(row, path, reason):
    with pytest.raises(InvalidMessageError, match=reason) as error_info:
        convert_order(row)
    assert error_info.value.path == path
