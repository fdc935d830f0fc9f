"""The writer's view of a queue: where it acknowledges messages and publishes dead letters."""

import logging

import pika

from schema_consumer.amqp.acknowledger import Acknowledger
from schema_consumer.amqp.dead_letters import build_dead_letter_message
from schema_consumer.amqp.publisher import Publisher
from schema_consumer.amqp.queues import CLASSIC_QUEUE_ARGUMENTS, ensure_queue
from schema_consumer.amqp.subscription import PrefetchController
from schema_consumer.bigquery.deliveries import DeadLetter, Delivery
from schema_consumer.concurrency import CancellationToken

log = logging.getLogger(__name__)

_MAX_LOGGED_LETTER_COUNT = 10
_RETRY_DELAY_SECONDS = 2


class QueueSource:
    """Implements `MessageSource`. Dead letters use `publishing_connection`."""

    def __init__(
        self,
        acknowledger: Acknowledger,
        prefetch: PrefetchController,
        publishing_connection: pika.Connection,
        dead_letter_queue: str,
        cancellation: CancellationToken,
    ) -> None:
        self._acknowledger, self._prefetch = acknowledger, prefetch
        self._connection, self._queue = publishing_connection, dead_letter_queue
        self._cancellation = cancellation
        self._publisher = Publisher(publishing_connection, dead_letter_queue)

    def take_ack_token(self) -> str | None:
        """Return the token of the next acknowledgement."""
        return self._acknowledger.take_token()

    def acknowledge_messages(self, deliveries: list[Delivery], prefix_length: int) -> None:
        """Commit the acknowledgements of `deliveries`."""
        self._acknowledger.commit_acknowledgements(deliveries, prefix_length)
        self._prefetch.restore_count(deliveries)

    def publish_dead_letters(self, letters: list[DeadLetter]) -> None:
        """Publish `letters`, and retry until the broker has confirmed all of them."""
        messages = [build_dead_letter_message(letter) for letter in letters]
        check_cancelled = self._cancellation.raise_if_cancelled
        check_cancelled()
        while messages := self._publisher.publish_messages(messages, check_cancelled):
            log.error(
                "Queue %s is full or deleted and refused %d dead letters",
                self._queue,
                len(messages),
            )
            self._cancellation.sleep(_RETRY_DELAY_SECONDS)
            ensure_queue(self._connection, self._queue, CLASSIC_QUEUE_ARGUMENTS)
        for letter in letters[:_MAX_LOGGED_LETTER_COUNT]:
            log.warning("Dead letter %s: %s", letter.letter_id, letter.error)
        if (unlogged_count := len(letters) - _MAX_LOGGED_LETTER_COUNT) > 0:
            log.warning("%d more dead letters in %s", unlogged_count, self._queue)
