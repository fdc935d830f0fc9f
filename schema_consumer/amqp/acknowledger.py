"""Acknowledge messages so that the next session can tell whether that happened.

After a kill, a redelivered message is either one whose acknowledgement was lost or an equal one
that was only prefetched. To tell them apart, each acknowledgement consumes a token from the queue
`Q.acks` in the same transaction. Tokens are published in advance on another connection, because a
broker alarm blocks every connection that publishes.
"""

import uuid
from concurrent.futures import wait
from typing import Any

import pika

from schema_consumer.amqp.connection import RPC_TIMEOUT_SECONDS, Channel
from schema_consumer.amqp.publisher import OutgoingMessage, Publisher
from schema_consumer.amqp.queues import CLASSIC_QUEUE_ARGUMENTS, ensure_queue
from schema_consumer.bigquery.deliveries import Delivery
from schema_consumer.bigquery.recovery import BrokerState
from schema_consumer.concurrency import Job

_TOKEN_BATCH_SIZE = 50
_FIRST_CONFIRM_TIMEOUT_SECONDS = 5
# Each batch of tokens ends with this transient message, which a restart of the broker deletes.
_RESTART_MARKER = OutgoingMessage(b"restart marker", pika.BasicProperties(delivery_mode=1))


class Acknowledger:
    """Commits the acknowledgements of the consuming `channel`."""

    def __init__(
        self,
        connection: pika.Connection,
        channel: Channel,
        publishing_connection: pika.Connection,
        queue: str,
    ) -> None:
        self._connection, self._channel = connection, channel
        self._token_queue = f"{queue}.acks"
        self._unused_count = 0
        self._token_tags: list[int] = []
        self._refill_job: Job[object] | None = None
        ensure_queue(connection, self._token_queue, CLASSIC_QUEUE_ARGUMENTS)
        self._publisher = Publisher(publishing_connection, self._token_queue)
        channel.call_on_io_thread(lambda raw_channel, callback: raw_channel.tx_select(callback))

    def read_broker_state(self) -> BrokerState:
        """Read the token queue without changing it."""
        channel = self._connection.channel()
        bodies: list[bytes] = []
        while (message := channel.basic_get(self._token_queue, timeout=RPC_TIMEOUT_SECONDS))[0]:
            bodies.append(message[2])
        channel.close()
        self._unused_count = len(bodies)
        return BrokerState({body.decode() for body in bodies}, _RESTART_MARKER.body not in bodies)

    def publish_initial_tokens(self) -> None:
        """Publish a restart marker and tokens. This also verifies the permission to publish."""
        if self._unused_count > 4 * _TOKEN_BATCH_SIZE:  # markers of sessions without messages
            self._channel.api.queue_purge(self._token_queue)
            self._unused_count = 0
        job = self._start_refill(0 if self._unused_count > _TOKEN_BATCH_SIZE else _TOKEN_BATCH_SIZE)
        if wait([job], _FIRST_CONFIRM_TIMEOUT_SECONDS).done:
            job.result()

    def take_token(self) -> str | None:
        """Fetch the token for the next transaction. During a long broker alarm there is none."""
        if self._refill_job and self._refill_job.done():
            self._refill_job.result()
            self._refill_job = None
        while True:
            self._channel.raise_if_closed()
            method, _, body = self._channel.api.basic_get(
                self._token_queue, timeout=RPC_TIMEOUT_SECONDS
            )
            if not self._refill_job and (not method or method.message_count < _TOKEN_BATCH_SIZE):
                self._start_refill(_TOKEN_BATCH_SIZE)
            if not method:
                return None
            self._token_tags.append(method.delivery_tag)
            if body != _RESTART_MARKER.body:
                return body.decode()

    def commit_acknowledgements(self, deliveries: list[Delivery], prefix_length: int) -> None:
        """Acknowledge `deliveries` and the token atomically."""
        tags = [delivery.position for delivery in deliveries[prefix_length:]] + self._token_tags
        self._token_tags = []

        def send_transaction(raw_channel: Any, callback: Any) -> None:
            """Send one cumulative acknowledgement, the individual ones, and the commit."""
            if prefix_length:
                raw_channel.basic_ack(deliveries[prefix_length - 1].position, multiple=True)
            for tag in tags:
                raw_channel.basic_ack(tag)
            raw_channel.tx_commit(callback)

        self._channel.call_on_io_thread(send_transaction)

    def _start_refill(self, token_count: int) -> Job[object]:
        """Publish `token_count` tokens and a restart marker in the background."""
        properties = pika.BasicProperties(delivery_mode=2)
        tokens = [
            OutgoingMessage(uuid.uuid4().hex.encode(), properties) for _ in range(token_count)
        ]
        self._refill_job = Job(lambda: self._publisher.publish_messages([*tokens, _RESTART_MARKER]))
        return self._refill_job
