"""Order every side effect after the checkpoint that records it."""

import logging
import time
from collections.abc import Callable
from concurrent.futures import FIRST_COMPLETED, wait
from typing import Protocol

from schema_consumer.bigquery.checkpoint import (
    Checkpoint,
    InsertIdEntry,
    PlannedAppend,
    PlannedDeadLetter,
)
from schema_consumer.bigquery.deliveries import DeadLetter, Delivery, Row
from schema_consumer.bigquery.recovery import RedeliveryIndex
from schema_consumer.bigquery.table_writer import TableWriter, WriteServices
from schema_consumer.concurrency import Job
from schema_consumer.errors import InvalidMessageError
from schema_consumer.messages.models import format_resource, is_within

log = logging.getLogger(__name__)

_DEAD_LETTER_BATCH_SIZE = 5000
_SLOW_PUBLISH_SECONDS = 2
_IDLE_CONNECTION_SECONDS = 300


class MessageSource(Protocol):
    """Where messages come from: a queue or a file."""

    def take_ack_token(self) -> str | None:
        """Return the token that the next `acknowledge_messages` call consumes atomically."""

    def acknowledge_messages(self, deliveries: list[Delivery], prefix_length: int) -> None:
        """Acknowledge `deliveries`. No unfinished message precedes the first `prefix_length`."""

    def publish_dead_letters(self, letters: list[DeadLetter]) -> None:
        """Return when `letters` are stored. This method runs on a background thread."""


class CommitCoordinator:
    """Tracks the unacknowledged messages, and advances them in steps of one checkpoint."""

    def __init__(
        self,
        services: WriteServices,
        source: MessageSource,
        reject_row: Callable[[Row, InvalidMessageError], None],
    ) -> None:
        self.unacknowledged: list[Delivery] = []
        self.unacknowledged_bytes = 0
        self.pending_letters: list[DeadLetter] = []
        self.redeliveries = RedeliveryIndex()
        self.written_ids: list[InsertIdEntry] = []
        self._services, self._source, self._reject_row = services, source, reject_row
        self._metrics = services.client.metrics
        self._tables: dict[str, TableWriter] = {}
        self._planned_letters: list[DeadLetter] = []
        self._letter_job: Job[None] | None = None

    @property
    def pending_row_count(self) -> int:
        """The number of rows that are queued or being sent."""
        return sum(len(table.pending_rows) for table in self._tables.values())

    @property
    def is_stalled(self) -> bool:
        """Whether a table or the dead-letter queue is delaying its messages."""
        return self._is_publishing_slow() or any(t.is_stalled for t in self._tables.values())

    @property
    def has_completed_job(self) -> bool:
        """Whether a step would collect a result."""
        return any(job.done() for job in self._list_jobs())

    def enqueue_rows(self, resource: str, rows: list[Row]) -> None:
        """Queue `rows` for the table `resource`."""
        if resource not in self._tables:
            deleted_at = self._services.cache.deletion_log.get_deletion_time(resource)
            hold_until = deleted_at + self._services.client.config.recreate_wait
            if (seconds := hold_until - time.time()) > 0:
                name = format_resource(resource)
                log.warning("%s was re-created: holding its rows for %.0f s", name, seconds)
            self._tables[resource] = TableWriter(resource, self._services, hold_until)
        self._tables[resource].pending_rows += rows

    def is_resource_busy(self, resource: str) -> bool:
        """Return whether rows for `resource`, or dead letters that are not delayed, are pending."""
        if (self._letter_job or self.pending_letters) and not self._is_publishing_slow():
            return True
        return any(is_within(key, resource) and not t.is_idle for key, t in self._tables.items())

    def close_tables(self, resource: str | None = None) -> None:
        """Discard the streams of the tables in `resource`, or of all tables."""
        for key in [key for key in self._tables if resource is None or is_within(key, resource)]:
            self._tables.pop(key).close()

    def wait_for_job(self, timeout: float) -> None:
        """Wait until a job completes, for at most `timeout` seconds."""
        wait(self._list_jobs(), timeout, FIRST_COMPLETED)
        self._services.client.cancellation.raise_if_cancelled()

    def run_step(self, *, force_checkpoint: bool = False) -> None:
        """Collect results, store a checkpoint, then start new jobs and acknowledge messages."""
        self._services.client.cancellation.raise_if_cancelled()
        has_results = self._collect_results()
        planned_tables = [table for table in self._tables.values() if table.plan_append()]
        has_new_letters = bool(self.pending_letters) and not self._letter_job
        if has_new_letters:
            self._planned_letters = self.pending_letters[:_DEAD_LETTER_BATCH_SIZE]
            del self.pending_letters[:_DEAD_LETTER_BATCH_SIZE]
        finished = [delivery for delivery in self.unacknowledged if not delivery.unfinished_count]
        if not (has_results or planned_tables or has_new_letters or finished or force_checkpoint):
            return
        unfinished = [delivery for delivery in self.unacknowledged if delivery.unfinished_count]
        prefix_length = self.unacknowledged.index(unfinished[0]) if unfinished else len(finished)
        checkpoint = self._build_checkpoint(unfinished, finished)
        self._services.checkpoints.write_checkpoint(checkpoint, self.written_ids)
        self.written_ids = []
        for table in planned_tables:
            table.start_append()
        if has_new_letters:
            letters = self._planned_letters
            self._letter_job = Job(lambda: self._source.publish_dead_letters(letters))
        if finished:
            self._source.acknowledge_messages(finished, prefix_length)
            self.unacknowledged = unfinished
            self.unacknowledged_bytes -= sum([len(delivery.body) for delivery in finished])
            self._metrics.increment_counter("messages", len(finished))
            self._metrics.record_progress()

    def _collect_results(self) -> bool:
        """Mark the rows and dead letters of completed jobs as finished. Return whether any were."""
        has_results = False
        for resource, table in list(self._tables.items()):
            is_append = bool(table.planned_rows)
            if result := table.collect_result():
                has_results |= is_append
                for row in result.written_rows:
                    row.delivery.progress.finished_rows.append(row.index)
                    row.delivery.unfinished_count -= 1
                self.written_ids += [row.id_entry for row in result.written_rows if row.id_entry]
                self._metrics.increment_counter("rows", len(result.written_rows))
                for row, error in result.rejected_rows:
                    self._reject_row(row, error)
            elif table.is_idle and time.monotonic() - table.last_used_at > _IDLE_CONNECTION_SECONDS:
                self.close_tables(resource)
        if self._letter_job and self._letter_job.done():
            self._letter_job.result()
            for letter in self._planned_letters:
                letter.delivery.progress.finished_rows.append(letter.row_index)
                letter.delivery.unfinished_count -= 1
            self._metrics.increment_counter("dead_letters", len(self._planned_letters))
            self._letter_job, self._planned_letters, has_results = None, [], True
        return has_results

    def _build_checkpoint(self, unfinished: list[Delivery], finished: list[Delivery]) -> Checkpoint:
        """Return the current state. Messages without progress or a plan need no entry."""
        tables = [table for table in self._tables.values() if table.planned_rows]
        planned = {row.delivery for table in tables for row in table.planned_rows}
        planned.update(letter.delivery for letter in self._planned_letters)
        recorded = [
            delivery
            for delivery in unfinished
            if delivery in planned
            or delivery.progress.finished_rows
            or delivery.progress.uncertain_rows
        ]
        indexes = {delivery: index for index, delivery in enumerate(recorded)}
        return Checkpoint(
            messages=[delivery.progress for delivery in recorded]
            + self.redeliveries.list_entries(),
            appends=[
                PlannedAppend(
                    table.planned_stream_name,
                    table.planned_offset,
                    [indexes[row.delivery] for row in table.planned_rows],
                    [row.index for row in table.planned_rows],
                    [row.id_entry for row in table.planned_rows],
                )
                for table in tables
            ],
            dead_letters=[
                PlannedDeadLetter(letter.letter_id, indexes[letter.delivery], letter.row_index)
                for letter in self._planned_letters
            ],
            acknowledged_keys=[delivery.progress.key for delivery in finished],
            ack_token=self._source.take_ack_token() if finished else None,
            possibly_requeued_keys=self.redeliveries.possibly_requeued_keys,
        )

    def _list_jobs(self) -> list[Job]:
        """Return the jobs whose results have not been collected."""
        jobs: list[Job | None] = [self._letter_job, *(t.job for t in self._tables.values())]
        return [job for job in jobs if job]

    def _is_publishing_slow(self) -> bool:
        """Return whether the broker is delaying or refusing the dead letters."""
        return bool(self._letter_job and self._letter_job.elapsed_seconds > _SLOW_PUBLISH_SECONDS)
