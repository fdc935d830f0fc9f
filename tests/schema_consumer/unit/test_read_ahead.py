"""How deliveries are divided into chunks and groups."""

from schema_consumer.bigquery.deliveries import Delivery
from schema_consumer.bigquery.read_ahead import MAX_CHUNK_BYTES, parse_next_chunk
from schema_consumer.config import MessageConfig
from schema_consumer.messages.parser import MessageParser
from tests.schema_consumer.support import build_message, encode_body

INSERT = encode_body(build_message("table", "insert", dataset="d", name="t", rows=[]))
DELETE = encode_body(build_message("table", "delete", dataset="d", name="t"))


def list_chunk_positions(bodies, max_count):
    deliveries = (Delivery(position, body, 0) for position, body in enumerate(bodies))
    parser, chunks = MessageParser(MessageConfig()), []
    while groups := parse_next_chunk(deliveries, parser, max_count):
        chunks.append([[delivery.position for delivery, _, _ in group] for group in groups])
    return chunks


def test_only_consecutive_inserts_share_a_group():
    bodies = [INSERT, INSERT, DELETE, DELETE, INSERT, b"{", b"{", INSERT]
    assert list_chunk_positions(bodies, 100) == [[[0, 1], [2], [3], [4], [5], [6], [7]]]


def test_chunk_ends_at_max_count():
    assert list_chunk_positions([INSERT] * 5, 2) == [[[0, 1]], [[2, 3]], [[4]]]


def test_chunk_ends_at_the_byte_limit():
    bodies = [INSERT, INSERT + b" " * MAX_CHUNK_BYTES, INSERT]
    assert list_chunk_positions(bodies, 100) == [[[0, 1]], [[2]]]
