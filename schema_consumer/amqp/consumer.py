"""Run one session after another, and reconnect when the broker is unavailable."""

import gc
import logging
import time

import pika
from google.cloud import bigquery

from schema_consumer.amqp.connection import BrokerError, open_connection
from schema_consumer.amqp.session import Session
from schema_consumer.amqp.subscription import PrefetchController
from schema_consumer.bigquery.client import BigQueryClient
from schema_consumer.concurrency import CancellationToken, ShutdownRequest
from schema_consumer.config import ConsumerConfig, WriterConfig
from schema_consumer.errors import SessionExpiredError, ShutdownError
from schema_consumer.metrics import Metrics

log = logging.getLogger(__name__)

FIRST_CONNECTION_TIMEOUT_SECONDS = 15
_MIN_DELAY_SECONDS, _MAX_DELAY_SECONDS = 0.05, 5.0


class Consumer:
    """The consumer of one queue."""

    def __init__(
        self,
        parameters: pika.URLParameters,
        google_client: bigquery.Client,
        config: ConsumerConfig,
        writer_config: WriterConfig,
    ) -> None:
        self.metrics = Metrics()
        self.shutdown = ShutdownRequest()
        self._parameters, self._google_client = parameters, google_client
        self._config, self._writer_config = config, writer_config
        self._has_connected = False
        self._disconnected_at = time.monotonic()

    def request_shutdown(self) -> None:
        """Finish the messages in flight within `--drain-seconds`, and then stop consuming."""
        self.shutdown.deadline = time.monotonic() + self._config.drain_seconds

    def consume_messages(self) -> None:
        """Consume until shutdown or, with `--until-empty`, until the queue is empty."""
        prefetch_count: int | None = self._config.prefetch
        delay = _MIN_DELAY_SECONDS
        try:
            while prefetch_count and not self.shutdown.deadline:
                message_count = self.metrics.totals["messages"]
                try:
                    prefetch_count = self._run_session(prefetch_count)
                except (BrokerError, SessionExpiredError) as error:
                    if isinstance(error, BrokerError) and not self._should_reconnect(error):
                        raise
                    has_progressed = self.metrics.totals["messages"] > message_count
                    delay = min(
                        4 * (_MIN_DELAY_SECONDS if has_progressed else delay), _MAX_DELAY_SECONDS
                    )
                    log.warning("%s; connecting again in %.1f s", error, delay)
                    gc.collect()  # closes the sockets of a failed connection attempt
                    resume_at = time.monotonic() + delay
                    while not self.shutdown.deadline and time.monotonic() < resume_at:
                        time.sleep(_MIN_DELAY_SECONDS)
        except ShutdownError:
            log.warning("Stopped; any unfinished messages stay on the queue")
        finally:
            log.info("Done: %s", self.metrics.format_summary(since_start=True))

    def _run_session(self, prefetch_count: int) -> int | None:
        """Run one session, and return the prefetch count of the next one if another is needed."""
        client = BigQueryClient(
            self._google_client, self._writer_config, self.metrics, CancellationToken()
        )
        prefetch = PrefetchController(prefetch_count, self._config.prefetch)
        try:
            with open_connection(self._parameters) as connection:
                session = Session(connection, client, self._config, prefetch, self.shutdown)
                self._has_connected = self.metrics.is_connected = True
                session.wait_for_lock()
                with open_connection(self._parameters) as publishing_connection:
                    session.consume_queue(publishing_connection, self._parameters.virtual_host)
        except BrokerError as error:
            if self.metrics.is_connected and not error.is_permanent:
                self.metrics.increment_counter("reconnects")
            raise
        finally:
            if self.metrics.is_connected:
                self.metrics.is_connected, self._disconnected_at = False, time.monotonic()
        return prefetch.next_count

    def _should_reconnect(self, error: BrokerError) -> bool:
        """Return whether a new connection can succeed within the applicable timeout."""
        if error.is_permanent or (error.is_login_refused and not self._has_connected):
            return False
        timeout = self._writer_config.retry_for
        if self._config.until_empty and not self._has_connected:
            timeout = FIRST_CONNECTION_TIMEOUT_SECONDS
        return not self._config.until_empty or time.monotonic() - self._disconnected_at <= timeout
