import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sparkify.ingestion.decoding import DecodingRules, SplitDecoder
from sparkify.ingestion.splits import InputSplit
from tests.sparkify.helpers import encode_record, make_play, make_plays, to_milliseconds


def decode_lines(*lines, kind="log_data"):
    """Return the stored rows and the rejects of a file with `lines`."""
    decoder = SplitDecoder(kind, DecodingRules(to_milliseconds("2030-01-01")))
    block = b"\n".join(map(encode_record, lines))
    parts = decoder.decode_splits([(InputSplit("a.json", 1, 0, 0, 0), [block])])
    rows = [
        row
        for part in parts
        for row in pq.ParquetFile(pa.BufferReader(part.content)).read().to_pylist()
    ]
    return rows, decoder.result.summaries[0].rejects


@pytest.mark.parametrize(
    ("line", "reason"),
    [
        (b'{"page": "NextSong", "ts": 15', "not valid JSON: Expecting ',' delimiter at character"),
        (b"[1, 2]", "not a JSON object"),
        (b"null", "not a JSON object"),
        (b"1,2,3", "not a JSON object"),
        (b"{}", "missing required field `page`"),
        (b'{"page": "NextSong"}', "missing required field `ts`"),
        (make_play(ts="yesterday"), "`$.ts`"),
        (make_play(ts=1541105830), "not a time in milliseconds"),
        (make_play("2100-01-01"), "between 1973 and tomorrow"),
        (make_play(sessionId=2**70), "`$.sessionId`"),
        (make_play(title=["a"]), "`$.song`"),
        (make_play(title="\ud800"), "not UTF-8"),
        (encode_record(make_play()).replace(b"Tide", b"Caf\xe9"), "not UTF-8"),
        (b'{"a":' * 200_000, "nested too deeply"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_malformed_line_is_rejected_with_its_reason(line, reason):
    rows, [reject] = decode_lines(make_play(), b" \r", line, make_play())
    assert (len(rows), reject.line) == (2, 3)
    assert reason in reject.reason


@pytest.mark.parametrize("title", ["1888", "1.10", "-0", "1e3", "12345678901234567890123", "true"])
def test_non_string_title_keeps_its_spelling(title):
    [row], _ = decode_lines(b'{"song_id": "S", "title": %s}' % title.encode(), kind="song_data")
    assert (row["song_id"], row["title"]) == ("S", title)


@pytest.mark.parametrize(
    "fields",
    [
        {"ts": float(to_milliseconds("2018-11-05 10:00")), "userId": 7, "length": float("nan")},
        {"ts": str(to_milliseconds("2018-11-05 10:00")), "sessionId": "1", "length": ""},
        {"userId": 7.0, "sessionId": 1.0},
        {"userId": "7.00"},
        {"userId": "0.7E1"},
        {"userId": " 7 "},
    ],
)
def test_number_spelling_does_not_change_the_row(fields):
    expected = decode_lines(make_play(length=None))
    assert decode_lines(make_play(**{"length": None, **fields})) == expected


@pytest.mark.parametrize("user_id", ["007", "7.5", "12e3", "user.0"])
def test_textual_user_id_is_unchanged(user_id):
    [row], _ = decode_lines(make_play(userId=user_id))
    assert row["userId"] == user_id


@pytest.mark.parametrize("separator", [b"", b" ", b"\r"])
@pytest.mark.parametrize("user_id", ["7", 7])
def test_concatenated_objects_are_all_read(separator, user_id):
    line = separator.join(map(encode_record, make_plays(3, userId=user_id)))
    rows, rejects = decode_lines(line)
    assert ([row["itemInSession"] for row in rows], rejects) == ([0, 1, 2], [])


def test_broken_object_in_a_concatenation_is_the_only_reject():
    first, last = map(encode_record, make_plays(2))
    rows, [reject] = decode_lines(first + b'{"page": oops}' + last)
    assert (len(rows), reject.text) == (2, '{"page": oops}')


def test_invalid_element_of_an_array_on_one_line_is_the_only_reject():
    rows, [reject] = decode_lines([make_play(), {"page": "Home"}, make_play()])
    assert (len(rows), reject.text) == (2, '{"page": "Home"}')


def test_unknown_fields_are_kept_in_extra():
    [row], _ = decode_lines(make_play(device={"version": 1.5}))
    assert json.loads(row["extra"]) == {"device": {"version": 1.5}}


def test_secondary_field_of_another_type_does_not_reject_the_event():
    [row], _ = decode_lines(make_play(registration="2018-10-01"))
    assert (row["registration"], row["extra"]) == (None, '{"registration":"2018-10-01"}')


VALUES = st.none() | st.booleans() | st.integers() | st.floats() | st.text() | st.lists(st.none())


@settings(max_examples=60)
@given(st.dictionaries(st.sampled_from([*make_play(), "status", "other"]), VALUES, max_size=3))
def test_event_is_always_a_stored_row_or_a_reject(fields):
    rows, rejects = decode_lines({**make_play(), **fields})
    assert len(rows) + len(rejects) == 1
