import io
import json
import pprint

import pytest
from hypothesis import given
from hypothesis import strategies as st

from schema_consumer.errors import InvalidMessageError
from schema_consumer.messages.decoder import MAX_MESSAGE_BYTES, decode_body, encode_json
from schema_consumer.messages.splitter import split_messages

TEXT = st.text() | st.text("'\"\\{}[],: \nTrueNone\x00\U000e0001é")
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | TEXT,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(TEXT, inner, max_size=3),
    max_leaves=8,
)
OBJECTS = st.dictionaries(TEXT, VALUES, max_size=3)


@given(OBJECTS, st.sampled_from([repr, ascii, json.dumps]))
def test_json_and_python_literals_round_trip(value, serialize):
    assert decode_body(serialize(value).encode()) == value


@given(st.lists(OBJECTS, max_size=4), st.sampled_from(["", "\n", "\r\n\r\n", ",\n"]), st.booleans())
def test_file_splits_into_its_messages(values, separator, indented):
    texts = [json.dumps(value, indent=1) if indented else repr(value) for value in values]
    messages = split_messages(io.BytesIO(separator.join(texts).encode()))
    assert [body.decode() for _, body in messages] == texts


@given(st.binary(max_size=40) | TEXT.map(str.encode))
def test_any_bytes_are_decoded_or_rejected(data):
    for _, body in split_messages(io.BytesIO(data)):
        try:
            value = decode_body(body)
        except InvalidMessageError as error:
            assert error.reason.startswith("the message")
        else:
            assert decode_body(encode_json(value)) == value


def test_numbers_keep_their_digits():
    text = b"[12345678901234567890123456789.123456789,9007199254740993,1e-7,1.50]"
    assert encode_json(decode_body(text)) == text


def test_bom_trailing_commas_and_nan_are_accepted():
    assert decode_body(b"\xef\xbb\xbf{'a': [NaN, -inf,], 'b': 'x,]',}") == {
        "a": ["NaN", "-Infinity"],
        "b": "x,]",
    }


def test_captions_comments_and_arrays_are_skipped():
    text = "\ufeff# it's {\nCREATE TABLE:\n[{'a':\n1}INSERT INTO TABLE:\n{'b': 2}]\nstray\n"
    assert list(split_messages(io.BytesIO(text.encode()))) == [
        (3, b"{'a':\n1}"),
        (5, b"{'b': 2}"),
        (6, b"stray"),
    ]


@pytest.mark.parametrize("depth", [6, 7, 8, 30])
def test_deeply_nested_messages_on_one_line_are_separated(depth):
    body = b'{"}":' * depth + b"1" + b"}" * depth
    assert list(split_messages([body + body])) == [(1, body), (1, body)]


def test_unclosed_message_does_not_affect_the_next():
    unclosed = b'{"target": "table", "action": "insert", "data": [\n{"action": "click"}]'
    closed = unclosed + b"}"
    assert list(split_messages(io.BytesIO(unclosed + b"\n" + closed))) == [
        (1, unclosed),
        (3, closed),
    ]


def test_brackets_in_text_are_not_nesting():
    value = {"text": "[{" * 500, "rows": [{"a": []}] * 500}
    assert decode_body(pprint.pformat(value, width=10**6).encode()) == value


@pytest.mark.parametrize(
    ("body", "reason"),
    [
        (b" " * (MAX_MESSAGE_BYTES + 1), "too large"),
        (b"[" * 101 + b"]" * 101, "nested too deeply"),
        (b"{'a':" * 500_000, "nested too deeply"),
        (b"'" + b"\\'" * 200_000, "cannot be read"),
        (b'{"a": "caf\xe9"}', "not UTF-8"),
        (b"{'a': 1 'b': 2}", "near"),
        (b"{'a': len('x')}", "cannot be read"),
        (b"", "cannot be read"),
    ],
    ids=lambda value: str(value[:16]),
)
def test_invalid_body_is_rejected(body, reason):
    with pytest.raises(InvalidMessageError) as error_info:
        decode_body(body)
    assert reason in error_info.value.format_line(include_detail=True)
