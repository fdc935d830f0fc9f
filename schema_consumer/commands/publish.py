"""`publish`: send a file of messages to a queue."""

import shutil
import tempfile
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import batched
from typing import BinaryIO

import pika

from schema_consumer.amqp.connection import open_connection
from schema_consumer.amqp.publisher import OutgoingMessage, Publisher
from schema_consumer.amqp.queues import ensure_queue
from schema_consumer.commands.message_files import check_messages, read_messages
from schema_consumer.config import MessageConfig
from schema_consumer.errors import InvalidMessageError
from schema_consumer.messages.parser import MessageParser

_PUBLISH_BATCH_SIZE = 1000


def publish_file(
    file: BinaryIO, parameters: pika.URLParameters, queue: str, config: MessageConfig | None
) -> str:
    """Publish each message of `file` unchanged. With `config`, check all of them first."""
    with _open_seekable(file) as seekable_file:
        if config:
            _check_file(seekable_file, file.name, MessageParser(config))
            seekable_file.seek(0)
        with open_connection(parameters) as connection:
            ensure_queue(connection, queue)
            publisher = Publisher(connection, queue)
            messages = (_build_message(body) for _, body in read_messages(seekable_file, file.name))
            for batch in batched(messages, _PUBLISH_BATCH_SIZE, strict=False):
                publisher.publish_all(batch)
    return f"{file.name}: {publisher.confirmed_count} messages published to {queue} and confirmed"


def _check_file(file: BinaryIO, file_name: str, parser: MessageParser) -> None:
    """Raise if a message is malformed. Rows are left to the consumer, which knows the schemas."""

    def find_errors(body: bytes) -> list[InvalidMessageError]:
        """Return the error of a malformed `body`."""
        try:
            parser.parse_body(body)
        except InvalidMessageError as error:
            return [error]
        return []

    consequence = "; nothing was published (see --no-check)"
    check_messages(file, file_name, find_errors, include_detail=False, consequence=consequence)


def _build_message(body: bytes) -> OutgoingMessage:
    """Return a persistent message with a new id and the current time."""
    properties = pika.BasicProperties(
        delivery_mode=2, message_id=uuid.uuid4().hex, timestamp=int(time.time())
    )
    return OutgoingMessage(body, properties)


@contextmanager
def _open_seekable(file: BinaryIO) -> Iterator[BinaryIO]:
    """Yield `file`, or a temporary copy if it is a pipe."""
    if file.seekable():
        yield file
        return
    with tempfile.TemporaryFile() as copy:
        shutil.copyfileobj(file, copy)
        copy.seek(0)
        yield copy
