"""Receive the messages of a queue, and adapt the prefetch count to their size."""

import time
from collections.abc import Iterator
from contextlib import suppress
from queue import Empty, SimpleQueue
from typing import Any

from pika import frame, spec

from schema_consumer.amqp.connection import RPC_TIMEOUT_SECONDS, Channel
from schema_consumer.amqp.queues import QueueProfile
from schema_consumer.bigquery.deliveries import Delivery

MAX_BUFFER_BYTES = 128_000_000
PREFETCH_RESTORE_SECONDS = 60
_DELIVERY_TYPES = {spec.Basic.Deliver, frame.Header, frame.Body}
_DELIVERY_LIMIT_REASON = (
    "the message was near the queue's delivery limit, at which RabbitMQ drops it; "
    "set the policy delivery-limit=-1 and pass --delivery-limit=-1"
)


def _keep_undecodable_deliveries(raw_channel: Any, callback: Any) -> None:
    """Deliver a message whose headers are nested too deeply for pika, which would discard it."""
    handle_delivery = raw_channel._on_deliver

    def handle_any_delivery(method_frame: Any, header_frame: Any, body: bytes) -> None:
        """Pass the message on. pika has replaced undecodable properties with empty ones."""
        header_frame.decode_error = None
        handle_delivery(method_frame, header_frame, body)

    raw_channel._on_deliver = handle_any_delivery
    callback()


def _skip_callback_lookup(raw_channel: Any, callback: Any) -> None:
    """Pass the frames of deliveries straight to their channel.

    pika otherwise searches its RPC callbacks for each frame, in a quarter of its receiving time.
    """
    connection = raw_channel.connection
    process_frame, deliver_frame = connection._process_frame, connection._deliver_frame_to_channel

    def route_frame(received: Any) -> None:
        """Deliver a content frame or `basic.deliver`, and process any other frame as usual."""
        if type(received.method if type(received) is frame.Method else received) in _DELIVERY_TYPES:
            deliver_frame(received)
        else:
            process_frame(received)

    connection._process_frame = route_frame
    callback()


class PrefetchController:
    """Chooses the next session's prefetch count. RabbitMQ limits deliveries by count only."""

    def __init__(self, current_count: int, configured_count: int) -> None:
        self.current_count = current_count
        self.next_count: int | None = None
        self.received_bytes = 0  # written by the I/O thread only
        self.processed_bytes = 0  # written by the main thread only
        self._configured_count = configured_count
        self._started_at = time.monotonic()

    def restore_count(self, recent_deliveries: list[Delivery]) -> None:
        """Return to the configured count if it was lowered and the messages are small again."""
        is_lowered = self.current_count < self._configured_count
        if is_lowered and time.monotonic() - self._started_at > PREFETCH_RESTORE_SECONDS:
            max_size = max(len(delivery.body) for delivery in recent_deliveries)
            if max_size * self._configured_count < MAX_BUFFER_BYTES:
                self.next_count = self._configured_count


class Subscription:
    """An AMQP consumer that puts its deliveries in `buffer`."""

    def __init__(
        self, channel: Channel, queue: str, profile: QueueProfile, prefetch: PrefetchController
    ) -> None:
        self.buffer: SimpleQueue[Delivery] = SimpleQueue()
        self.is_started = False
        self._channel, self._queue, self._profile = channel, queue, profile
        self._prefetch = prefetch
        self._consumer_tag = ""
        self._last_tag_of_previous_consumer = 0
        self._is_cancelled = False

    def start_consuming(self) -> None:
        """Start consuming."""
        count = self._prefetch.current_count
        self._channel.api.basic_qos(prefetch_count=count, timeout=RPC_TIMEOUT_SECONDS)
        self._channel.api.add_on_cancel_callback(lambda _: setattr(self, "_is_cancelled", True))
        self._channel.call_on_io_thread(_keep_undecodable_deliveries)
        self._channel.call_on_io_thread(_skip_callback_lookup)
        self._channel.call_on_io_thread(self._send_consume)
        self.is_started = True

    def take_deliveries(self, timeout: float) -> Iterator[Delivery]:
        """Yield the buffered deliveries. Wait up to `timeout` seconds for the first one only."""
        with suppress(Empty):
            delivery = self.buffer.get(timeout=timeout)
            while True:
                if self._profile.is_near_delivery_limit(
                    delivery.is_redelivered, delivery.properties
                ):
                    delivery.rejection_reason = _DELIVERY_LIMIT_REASON
                yield delivery
                delivery = self.buffer.get_nowait()

    def raise_if_cancelled(self) -> None:
        """Raise if the broker has cancelled the consumer."""
        if self._is_cancelled:
            raise ConnectionError(f"queue {self._queue} was deleted or became unavailable")

    def renew_if_exhausted(self, unacknowledged: list[Delivery]) -> None:
        """Replace a consumer whose prefetch count is used up with one that has a new allowance.

        The messages of a stalled table would otherwise stop those of all other tables. An
        exhausted consumer has no delivery in transit, so the order of messages is preserved.
        """
        count = self._prefetch.current_count
        if self._profile.is_auto_delete or len(unacknowledged) < count:
            return
        if unacknowledged[-count].position > self._last_tag_of_previous_consumer:
            self._channel.call_on_io_thread(
                lambda raw_channel, callback: raw_channel.basic_cancel(self._consumer_tag, callback)
            )
            self._last_tag_of_previous_consumer = unacknowledged[-1].position
            self._channel.call_on_io_thread(self._send_consume)

    def _send_consume(self, raw_channel: Any, callback: Any) -> None:
        """Register a callback on the I/O thread, which avoids a thread handoff per message."""
        self._consumer_tag = raw_channel.basic_consume(
            self._queue,
            self._receive_message,
            exclusive=self._profile.allows_exclusive_consumer,
            callback=callback,
        )

    def _receive_message(self, _channel: object, method: Any, properties: Any, body: bytes) -> None:
        """Buffer a message. Once the buffer is too large, leave the rest to the next session."""
        prefetch = self._prefetch
        if prefetch.next_count:
            return
        prefetch.received_bytes += len(body)
        self.buffer.put(
            Delivery(method.delivery_tag, body, time.monotonic(), properties, method.redelivered)
        )
        if prefetch.received_bytes - prefetch.processed_bytes > MAX_BUFFER_BYTES:
            prefetch.next_count = max(1, self.buffer.qsize() // 2)
