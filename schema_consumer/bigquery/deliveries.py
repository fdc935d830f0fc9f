"""The in-memory state of messages and rows between delivery and acknowledgement."""

from typing import Any

from msgspec import Struct

from schema_consumer.bigquery.checkpoint import InsertIdEntry, Progress
from schema_consumer.bigquery.row_encoder import RowFormat
from schema_consumer.errors import InvalidMessageError


class Delivery(Struct, eq=False):
    """A message. `position` is its delivery tag on a channel, or its line number in a file."""

    position: int
    body: bytes
    received_at: float
    properties: Any = None
    is_redelivered: bool = False
    rejection_reason: str | None = None  # makes even a valid message a dead letter
    progress: Progress = None  # type: ignore[assignment]  # set when the writer receives it
    unfinished_count: int = 0  # rows and dead letters that are not stored yet


class Row(Struct, eq=False, gc=False):
    """A serialized row, and its index in its message."""

    data: bytes
    row_format: RowFormat
    delivery: Delivery
    index: int
    id_entry: InsertIdEntry | None


class DeadLetter(Struct, eq=False):
    """A rejected message or row. For a row, `body` is a message that inserts only that row."""

    letter_id: str
    delivery: Delivery
    row_index: int
    error: InvalidMessageError
    body: bytes
