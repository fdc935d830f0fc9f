"""Publish to a queue with publisher confirms."""

import threading
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import pika

from etl_common.errors import PipelineError
from schema_consumer.amqp.connection import Channel

_POLL_SECONDS = 0.1


class OutgoingMessage(NamedTuple):
    """A body and its AMQP properties."""

    body: bytes
    properties: pika.BasicProperties


class Publisher:
    """Publishes to one queue through the default exchange, from one thread at a time."""

    def __init__(self, connection: pika.Connection, queue: str) -> None:
        self.confirmed_count = 0
        self._queue = queue
        self._condition = threading.Condition()
        self._unconfirmed: dict[int, OutgoingMessage] = {}
        self._refused: list[OutgoingMessage] = []
        self._is_queue_missing = False
        self._sequence_number = 0
        self._channel = Channel(connection)
        self._channel.api.add_on_return_callback(self._handle_return)
        self._channel.api.confirm_delivery(self._handle_confirm)

    def publish_messages(
        self,
        messages: Sequence[OutgoingMessage],
        check_cancelled: Callable[[], None] = lambda: None,
    ) -> list[OutgoingMessage]:
        """Publish `messages`, wait for their confirms, and return those that the broker refused."""
        self._refused, self._is_queue_missing = [], False
        for message in messages:
            self._sequence_number += 1
            with self._condition:
                self._unconfirmed[self._sequence_number] = message
            self._channel.api.basic_publish("", self._queue, *message, mandatory=True)
        with self._condition:
            while not self._condition.wait_for(lambda: not self._unconfirmed, _POLL_SECONDS):
                check_cancelled()
                self._channel.raise_if_closed()
        refused = list(messages) if self._is_queue_missing else self._refused
        self.confirmed_count += len(messages) - len(refused)
        return refused

    def publish_all(self, messages: Sequence[OutgoingMessage]) -> None:
        """Publish `messages`, or raise PipelineError if the broker refuses one."""
        if self.publish_messages(messages):
            raise PipelineError(
                f"queue {self._queue} is full or deleted: it accepted {self.confirmed_count} "
                "messages and refused more"
            )

    def _handle_return(self, *_: object) -> None:
        """Record that the queue does not exist. The broker still confirms the message."""
        self._is_queue_missing = True

    def _handle_confirm(self, frame: Any) -> None:
        """Settle the messages that an ack or a nack covers."""
        last_number = frame.method.delivery_tag
        with self._condition:
            numbers = [last_number]
            if frame.method.multiple:
                numbers = [number for number in self._unconfirmed if number <= last_number]
            messages = [self._unconfirmed.pop(number) for number in numbers]
            if isinstance(frame.method, pika.spec.Basic.Nack):
                self._refused += messages
            if not self._unconfirmed:
                self._condition.notify()
