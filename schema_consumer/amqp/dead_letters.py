"""The dead-letter queue. The body of a dead letter is a message that can be published again."""

import hashlib
import time
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import pika

from schema_consumer.amqp.connection import RPC_TIMEOUT_SECONDS, Channel
from schema_consumer.amqp.publisher import OutgoingMessage, Publisher
from schema_consumer.amqp.queues import ensure_queue, get_queue_status, inspect_queue
from schema_consumer.bigquery.deliveries import DeadLetter

_HEADER_PREFIX = "x-error-"
_MAX_ERROR_HEADER_LENGTH = 1000
_MAX_COPIED_HEADER_COUNT, _MAX_COPIED_HEADER_LENGTH = 32, 256
_MOVE_BATCH_SIZE = 200
_FETCH_BATCH_SIZE, _FETCH_BATCH_BYTES = 200, 8_000_000


@dataclass(frozen=True)
class StoredLetter:
    """A dead letter that was fetched from its queue and is not acknowledged."""

    delivery_tag: int
    body: bytes
    properties: pika.BasicProperties

    @property
    def letter_id(self) -> str:
        """The header `x-error-id`, or a hash for a message that lacks it."""
        content = self.get_header("time").encode() + self.body
        return self.get_header("id") or hashlib.sha256(content).hexdigest()[:16]

    def get_header(self, name: str) -> str:
        """Return the header `x-error-<name>`, or an empty string."""
        return str((self.properties.headers or {}).get(_HEADER_PREFIX + name, ""))


def build_dead_letter_message(letter: DeadLetter) -> OutgoingMessage:
    """Return the AMQP message for a rejected message or row."""
    values = {
        "id": letter.letter_id,
        "reason": letter.error.reason,
        "detail": letter.error.detail,
        "path": letter.error.path,
        "time": time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime()),
    }
    return OutgoingMessage(letter.body, _copy_properties(letter.delivery.properties, values))


def find_published_ids(connection: pika.Connection, queue: str, letter_ids: set[str]) -> set[str]:
    """Return those of `letter_ids` that are in the dead-letter queue `queue`."""
    with open_dead_letter_queue(connection, queue) as dead_letter_queue:
        return letter_ids.intersection(letter.letter_id for letter in dead_letter_queue)


@contextmanager
def open_dead_letter_queue(connection: pika.Connection, queue: str) -> Iterator[DeadLetterQueue]:
    """Yield a reader of `queue`. Letters that the block does not move or delete stay in it."""
    dead_letter_queue = DeadLetterQueue(connection, queue)
    try:
        yield dead_letter_queue
    except BrokenPipeError:
        dead_letter_queue.close()
        raise
    dead_letter_queue.close()


class DeadLetterQueue:
    """Iterates over the letters that the queue had at the start.

    A quorum queue counts each reading as a delivery. Before the count reaches the queue's limit,
    all letters are replaced with copies, whose count starts at zero.
    """

    def __init__(self, connection: pika.Connection, queue: str) -> None:
        self._connection, self._queue = connection, queue
        status = get_queue_status(connection, queue)
        self._unread_count = status.message_count if status else 0
        self._profile = inspect_queue(connection, queue) if self._unread_count else None
        self._channel = Channel(connection)
        self._publishers: dict[str, Publisher] = {}
        self._pending_moves: dict[int, tuple[str, OutgoingMessage]] = {}
        self._is_renewing = False
        self._fetched_letters: deque[StoredLetter] = deque()

    def __iter__(self) -> Iterator[StoredLetter]:
        while self._fetched_letters or self._fetch_letters():
            if len(self._pending_moves) >= _MOVE_BATCH_SIZE:
                self._flush_moves()
            letter = self._fetched_letters.popleft()
            if self._is_renewing:
                values = {n: letter.get_header(n) for n in ("reason", "detail", "path", "time")}
                properties = _copy_properties(letter.properties, values | {"id": letter.letter_id})
                copy = OutgoingMessage(letter.body, properties)
                self._pending_moves[letter.delivery_tag] = self._queue, copy
            yield letter

    def move_letter(self, letter: StoredLetter, queue: str, body: bytes) -> None:
        """Publish `body` to `queue` in place of the current `letter`.

        Its message id is the letter's id, so a move that a kill causes to repeat adds no rows.
        """
        properties = _copy_properties(letter.properties, {})
        properties.message_id = letter.get_header("id") or properties.message_id
        self._pending_moves[letter.delivery_tag] = queue, OutgoingMessage(body, properties)

    def delete_letter(self, letter: StoredLetter) -> None:
        """Remove the current `letter` from the queue."""
        self._pending_moves.pop(letter.delivery_tag, None)
        self._channel.api.basic_ack(letter.delivery_tag)

    def close(self) -> None:
        """Complete the moves, and return the other letters to the queue."""
        if self._is_renewing:
            for _ in self:
                pass
        self._flush_moves()
        self._channel.api.close(timeout=RPC_TIMEOUT_SECONDS)

    def _fetch_letters(self) -> bool:
        """Fetch the next batch, and return whether it has any letters."""
        if not (self._profile and self._unread_count):
            return False
        max_count = min(self._unread_count, _FETCH_BATCH_SIZE)
        messages = self._channel.fetch_messages(self._queue, max_count, _FETCH_BATCH_BYTES)
        self._unread_count = self._unread_count - len(messages) if messages else 0
        for method, properties, body in messages:
            self._fetched_letters.append(StoredLetter(method.delivery_tag, body, properties))
            # Also a letter that the caller never reaches has used one of its deliveries.
            if self._profile.is_near_delivery_limit(method.redelivered, properties):
                self._is_renewing = True
        return bool(messages)

    def _flush_moves(self) -> None:
        """Acknowledge each moved letter after the broker has confirmed its replacement."""
        moves, self._pending_moves = self._pending_moves, {}
        for queue in {queue for queue, _ in moves.values()}:
            if queue not in self._publishers:
                ensure_queue(self._connection, queue)
                self._publishers[queue] = Publisher(self._connection, queue)
            messages = {tag: message for tag, (name, message) in moves.items() if name == queue}
            self._publishers[queue].publish_all(list(messages.values()))
            for tag in messages:
                self._channel.api.basic_ack(tag)


def _copy_properties(original: Any, error_values: dict[str, str]) -> pika.BasicProperties:
    """Copy what identifies a message, and nothing that could expire, reroute or block the copy."""
    headers = {
        name: value
        for name, value in list((original.headers or {}).items())[:_MAX_COPIED_HEADER_COUNT]
        if _is_copyable_header(name, value)
    }
    for name, value in error_values.items():
        if value or name != "detail":
            headers[_HEADER_PREFIX + name] = value[:_MAX_ERROR_HEADER_LENGTH]
    return pika.BasicProperties(
        delivery_mode=pika.DeliveryMode.Persistent,
        content_type=original.content_type,
        message_id=original.message_id,
        correlation_id=original.correlation_id,
        app_id=original.app_id,
        headers=headers,
    )


def _is_copyable_header(name: str | bytes, value: object) -> bool:
    """Return whether a header is short, can be encoded again, and has no effect on delivery."""
    if str(name).startswith((_HEADER_PREFIX, "x-delivery-", "x-acquired-")) or name in (
        "CC",
        "BCC",
    ):
        return False
    if isinstance(value, int):  # pika decodes a timestamp before 1970 as an unsigned integer.
        return -(2**63) <= value < 2**63
    return isinstance(value, str) and len(value) <= _MAX_COPIED_HEADER_LENGTH
