"""Consume a queue for the lifetime of one connection."""

import logging
import threading
import time
from contextlib import closing, suppress
from functools import partial

import pika

from etl_common.errors import LockHeldError
from schema_consumer.amqp.acknowledger import Acknowledger
from schema_consumer.amqp.connection import RPC_TIMEOUT_SECONDS, Channel
from schema_consumer.amqp.dead_letters import find_published_ids
from schema_consumer.amqp.queue_source import QueueSource
from schema_consumer.amqp.queues import (
    CLASSIC_QUEUE_ARGUMENTS,
    ensure_queue,
    inspect_queue,
    try_lock_queue,
)
from schema_consumer.amqp.subscription import PrefetchController, Subscription
from schema_consumer.bigquery.client import BigQueryClient
from schema_consumer.bigquery.writer import Writer
from schema_consumer.concurrency import ShutdownRequest
from schema_consumer.config import ConsumerConfig
from schema_consumer.errors import ShutdownError

log = logging.getLogger(__name__)

LOCK_GRACE_SECONDS = 5  # lets the broker notice that the previous consumer has exited
_IDLE_POLL_SECONDS, _BUSY_POLL_SECONDS = 0.05, 0.005
_STANDBY_POLL_SECONDS = 1
_REDELIVERY_GRACE_SECONDS = 60


class Session:
    """Takes the queue's lock, recovers, and passes messages to a Writer.

    The broker delivers whatever a session leaves unacknowledged to the next one.
    """

    def __init__(
        self,
        connection: pika.Connection,
        client: BigQueryClient,
        config: ConsumerConfig,
        prefetch: PrefetchController,
        shutdown: ShutdownRequest,
    ) -> None:
        self._connection, self._client, self._config = connection, client, config
        self._prefetch, self._shutdown, self._metrics = prefetch, shutdown, client.metrics
        ensure_queue(connection, config.queue)
        self._profile = inspect_queue(connection, config.queue, config.delivery_limit)
        ensure_queue(connection, config.dead_letter_queue, CLASSIC_QUEUE_ARGUMENTS)
        self._channel, self._status_channel = Channel(connection), Channel(connection)
        self._status_lock = threading.Lock()
        self._subscription = Subscription(self._channel, config.queue, self._profile, prefetch)
        self._ended = threading.Event()
        client.cancellation.add_check(self._raise_if_ended)

    def wait_for_lock(self) -> None:
        """Stand by until no other consumer has the queue, because two would break the order."""
        queue, started_at, has_logged = self._config.queue, time.monotonic(), False
        while self._get_queue_counts()[1] or not try_lock_queue(self._connection, queue):
            if self._config.until_empty and time.monotonic() - started_at > LOCK_GRACE_SECONDS:
                raise LockHeldError(f"another consumer is active on --queue={queue}")
            if not has_logged:
                log.warning("Queue %s has another consumer; standing by", queue)
                has_logged = True
            self._metrics.record_progress()
            self._client.cancellation.sleep(_STANDBY_POLL_SECONDS)

    def consume_queue(self, publishing_connection: pika.Connection, virtual_host: str) -> None:
        """Work until shutdown, an empty queue with `--until-empty`, or a new prefetch count."""
        connection, config = self._connection, self._config
        acknowledger = Acknowledger(connection, self._channel, publishing_connection, config.queue)
        source = QueueSource(
            acknowledger,
            self._prefetch,
            publishing_connection,
            config.dead_letter_queue,
            self._client.cancellation,
        )
        # One batch is being written and one is being parsed while the broker delivers a third.
        batch_size = max(1, self._prefetch.current_count // 3)
        writer = Writer(self._client, source, f"{virtual_host} {config.queue}", batch_size)
        with closing(writer):
            try:
                threading.Thread(target=self._report_progress, args=[writer], daemon=True).start()
                writer.ensure_checkpoint_table()
                writer.recover_session(
                    acknowledger.read_broker_state,
                    partial(find_published_ids, connection, config.dead_letter_queue),
                )
                writer.start_writing()
                acknowledger.publish_initial_tokens()
                # Only now, so that a run during a BigQuery outage uses up no deliveries.
                self._subscription.start_consuming()
                log.info("Consuming %s", config.queue)
                self._dispatch_messages(writer)
            finally:
                self._ended.set()
                self._metrics.oldest_timestamp = None

    def _dispatch_messages(self, writer: Writer) -> None:
        """Pass messages to `writer`, and submit a batch after `--batch-seconds` at the latest."""
        coordinator, batch_deadline = writer.coordinator, 0.0
        started_at = time.monotonic()
        while not self._shutdown.deadline:
            timeout = _BUSY_POLL_SECONDS if coordinator.unacknowledged else _IDLE_POLL_SECONDS
            groups = writer.parse_next_chunk(self._subscription.take_deliveries(timeout))
            if not groups and self._handle_idle_time(writer):
                break
            for group in groups:
                if self._shutdown.deadline:  # The remaining groups return to the queue.
                    break
                self._prefetch.processed_bytes += sum([len(parsed[0].body) for parsed in group])
                if not writer.batch_message_count:
                    batch_deadline = time.monotonic() + self._config.batch_seconds
                    first_delivery, _, _ = group[0]
                    is_recovered = time.monotonic() - started_at > _REDELIVERY_GRACE_SECONDS
                    if is_recovered and not first_delivery.is_redelivered:
                        coordinator.redeliveries.clear()
                writer.add_group(group)
            if writer.batch_message_count and time.monotonic() >= batch_deadline:
                writer.submit_batch()
        else:
            log.info("Stopping: finishing %d messages", len(coordinator.unacknowledged))
        writer.flush_messages()

    def _handle_idle_time(self, writer: Writer) -> bool:
        """Advance `writer` while no message is buffered. Return whether the session is over."""
        self._client.cancellation.raise_if_cancelled()
        coordinator, buffer = writer.coordinator, self._subscription.buffer
        if self._prefetch.next_count and buffer.empty():
            log.info("Prefetching %d messages, to suit their size", self._prefetch.next_count)
            return True
        if coordinator.is_stalled:
            self._subscription.renew_if_exhausted(coordinator.unacknowledged)
        if coordinator.has_completed_job:
            coordinator.run_step()
        if not self._config.until_empty or (
            coordinator.unacknowledged and not writer.batch_message_count
        ):
            return False
        for _ in range(2):  # A delivery can arrive after the first count, but not the second.
            if self._get_queue_counts()[0] or not buffer.empty():
                return False
            if writer.batch_message_count:
                writer.submit_batch()
                return False
            time.sleep(_IDLE_POLL_SECONDS)
        return buffer.empty()

    def _get_queue_counts(self) -> tuple[int, int]:
        """Return the numbers of ready messages and of consumers."""
        with self._status_lock:
            self._status_channel.raise_if_closed()
            status = self._status_channel.api.queue_declare(
                self._config.queue, passive=True, timeout=RPC_TIMEOUT_SECONDS
            ).method
        self._metrics.queued_count = (status.message_count or 0) + self._subscription.buffer.qsize()
        return status.message_count or 0, status.consumer_count or 0

    def _report_progress(self, writer: Writer) -> None:
        """Update the gauges and log progress, also while the main thread is waiting."""
        interval, metrics = self._config.log_seconds, self._metrics
        next_log_time, previous_summary = time.monotonic() + interval, None
        while not self._ended.wait(min(1, interval)):
            with suppress(Exception):  # The main thread gets the same error and reports it.
                self._get_queue_counts()
            metrics.oldest_timestamp = None
            for oldest in writer.coordinator.unacknowledged[:1]:
                received_at = time.time() - (time.monotonic() - oldest.received_at)
                metrics.oldest_timestamp = oldest.properties.timestamp or received_at
            if not (metrics.oldest_timestamp or metrics.queued_count):
                metrics.record_progress()
            if time.monotonic() >= next_log_time:
                if (summary := metrics.format_summary()) != previous_summary:
                    log.info("Progress: %s", summary)
                next_log_time, previous_summary = time.monotonic() + interval, summary

    def _raise_if_ended(self) -> None:
        """Raise if messages can no longer be acknowledged, or if shutdown cannot wait."""
        self._channel.raise_if_closed()
        self._subscription.raise_if_cancelled()
        if self._ended.is_set():
            raise ConnectionError("the session has ended")
        deadline = self._shutdown.deadline
        if deadline and (not self._subscription.is_started or time.monotonic() > deadline):
            raise ShutdownError
