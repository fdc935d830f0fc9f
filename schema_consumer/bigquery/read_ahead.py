"""Hash and parse messages in chunks, and group the consecutive inserts.

One short loop for each step is faster than one loop with all the steps.
"""

from collections.abc import Iterator
from hashlib import blake2b

from schema_consumer.bigquery.deliveries import Delivery
from schema_consumer.errors import InvalidMessageError, map_catching_errors
from schema_consumer.messages.models import Insert, Message
from schema_consumer.messages.parser import MessageParser

# A delivery, the key that identifies it in checkpoints, and the result of parsing its body.
type ParsedDelivery = tuple[Delivery, bytes, Message | InvalidMessageError]

MAX_CHUNK_LENGTH, MAX_CHUNK_BYTES = 128, 100_000


def parse_next_chunk(
    deliveries: Iterator[Delivery], parser: MessageParser, max_count: int
) -> list[list[ParsedDelivery]]:
    """Parse up to `max_count` of `deliveries`, without side effects, and return them in order.

    Each group has either consecutive inserts, or one other message or error.
    """
    chunk = _take_chunk(deliveries, min(max_count, MAX_CHUNK_LENGTH))
    keys = [_compute_key(delivery) for delivery in chunk]
    messages = map_catching_errors(parser.parse_body, [delivery.body for delivery in chunk])
    groups: list[list[ParsedDelivery]] = []
    follows_insert = False
    for parsed in zip(chunk, keys, messages, strict=True):
        is_insert = type(parsed[2]) is Insert
        if is_insert and follows_insert:
            groups[-1].append(parsed)
        else:
            groups.append([parsed])
        follows_insert = is_insert
    return groups


def _take_chunk(deliveries: Iterator[Delivery], max_count: int) -> list[Delivery]:
    """Consume `deliveries` until `max_count` or `MAX_CHUNK_BYTES` is reached."""
    chunk, byte_count = [], 0
    for delivery in deliveries:
        chunk.append(delivery)
        byte_count += len(delivery.body)
        if len(chunk) >= max_count or byte_count >= MAX_CHUNK_BYTES:
            break
    return chunk


def _compute_key(delivery: Delivery) -> bytes:
    """Return the hash of the message id and the body. It is part of the stored format."""
    body, message_id = delivery.body, delivery.properties and delivery.properties.message_id
    return blake2b(b"%a%b" % (message_id, body) if message_id else body, digest_size=12).digest()
