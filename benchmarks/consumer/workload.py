"""The generated messages."""

from itertools import batched
from typing import Any

import pika

from schema_consumer.amqp.connection import open_connection, parse_amqp_url
from schema_consumer.amqp.publisher import OutgoingMessage, Publisher
from schema_consumer.amqp.queues import ensure_queue

QUEUE, DATASET, TABLE = "bench", "shop", "orders"
FIELDS: list[dict[str, Any]] = [
    {"name": "id", "type": "INTEGER", "mode": "REQUIRED"},
    {"name": "paid", "type": "BOOLEAN"},
    {"name": "due", "type": "DATE"},
    {"name": "placedAt", "type": "TIMESTAMP"},
    {"name": "total", "type": "NUMERIC"},
    {
        "name": "lines",
        "type": "RECORD",
        "mode": "REPEATED",
        "fields": [{"name": "item", "type": "STRING"}, {"name": "weight", "type": "FLOAT"}],
    },
]


def build_create_message() -> bytes:
    """Return the message that creates the table."""
    schema = {"dataset": DATASET, "name": TABLE, "fields": FIELDS}
    return repr({"target": "table", "action": "create", "data": {"schema": schema}}).encode()


def build_message(n: int) -> bytes:
    """Return the nth insert, with every value as text."""
    row = {
        "id": str(n),
        "paid": "true" if n % 3 else "false",
        "due": f"{2000 + n % 25}-{1 + n % 12}-{1 + n % 28}",
        "placedAt": str(1_700_000_000 + 7 * n),
        "total": f"{n}.{n % 100:02}",
        "lines": [{"item": f"item {n + line}", "weight": f"{n % 977}.5"} for line in range(2)],
    }
    schema = {"dataset": DATASET, "name": TABLE, "rows": [{"insertId": str(n), "json": row}]}
    return repr({"target": "table", "action": "insert", "data": {"schema": schema}}).encode()


def fill_queue(url: str, count: int) -> None:
    """Publish `count` persistent messages."""
    persistent = pika.BasicProperties(delivery_mode=2)
    with open_connection(parse_amqp_url(url)) as connection:
        ensure_queue(connection, QUEUE)
        publisher = Publisher(connection, QUEUE)
        for numbers in batched(range(count), 10_000, strict=False):
            publisher.publish_all([OutgoingMessage(build_message(n), persistent) for n in numbers])
