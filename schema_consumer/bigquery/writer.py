"""Apply messages to BigQuery in order, and store each row exactly once."""

import threading
import uuid
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import suppress

from schema_consumer.bigquery.checkpoint import WHOLE_MESSAGE
from schema_consumer.bigquery.checkpoint_store import CheckpointStore
from schema_consumer.bigquery.client import BigQueryClient
from schema_consumer.bigquery.commit_coordinator import CommitCoordinator, MessageSource
from schema_consumer.bigquery.ddl_executor import DdlExecutor
from schema_consumer.bigquery.deliveries import DeadLetter, Delivery, Row
from schema_consumer.bigquery.insert_ids import InsertIdIndex
from schema_consumer.bigquery.read_ahead import ParsedDelivery, parse_next_chunk
from schema_consumer.bigquery.recovery import BrokerState, recover_progress
from schema_consumer.bigquery.row_builder import RowBuilder, RowReference, derive_insert_id
from schema_consumer.bigquery.schema_cache import SchemaCache
from schema_consumer.bigquery.storage_client import StorageClient, StorageError
from schema_consumer.bigquery.table_writer import UNCERTAIN_ROW_REASON, WriteServices
from schema_consumer.errors import InvalidMessageError
from schema_consumer.messages.models import SCHEMA_PATH, DeleteDataset, DeleteTable, Insert, Message
from schema_consumer.messages.parser import MessageParser
from schema_consumer.messages.row_conversion import get_insert_id

_MAX_BATCH_BYTES = 8_000_000
# At one of these limits, no message is accepted until earlier ones are finished.
_MAX_UNACKNOWLEDGED_COUNT, _MAX_UNACKNOWLEDGED_BYTES, _MAX_PENDING_ROWS = (
    50_000,
    32_000_000,
    200_000,
)
_JOB_POLL_SECONDS = 0.2


class Writer:
    """Parses messages, batches their rows by table, and executes DDL between the batches.

    A create, update or delete waits for the earlier rows of its dataset or table, and is
    recorded in a checkpoint before any later message is processed.
    """

    def __init__(
        self, client: BigQueryClient, source: MessageSource, source_name: str, batch_size: int
    ) -> None:
        self.batch_message_count = 0
        self._batch_size, self._batch_bytes = batch_size, 0
        self._batch: defaultdict[str, list[Row]] = defaultdict(list)
        self._metrics = client.metrics
        self._parser = MessageParser(client.config)
        self._storage, cache = StorageClient(client), SchemaCache(client)
        self._checkpoints = CheckpointStore(client, self._storage, source_name)
        self._executor = DdlExecutor(client, cache)
        self._row_builder = RowBuilder(cache, self._executor, client.config.on_new_field == "add")
        self._insert_ids = InsertIdIndex()
        self._last_rejected: tuple[Delivery, Insert] | None = None
        sender_slots = threading.Semaphore(client.config.senders)
        services = WriteServices(client, self._storage, cache, self._checkpoints, sender_slots)
        self.coordinator = CommitCoordinator(services, source, self._reject_sent_row)

    def ensure_checkpoint_table(self) -> None:
        """Create the checkpoint table if needed."""
        self._checkpoints.ensure_table(self._executor)

    def recover_session(
        self,
        read_broker_state: Callable[[], BrokerState],
        find_dead_letters: Callable[[set[str]], set[str]],
    ) -> None:
        """Take over from the previous session of this queue."""
        checkpoints = self._checkpoints.take_over()
        self.coordinator.redeliveries, self.coordinator.written_ids = recover_progress(
            checkpoints, read_broker_state(), self._finalize_stream, find_dead_letters
        )

    def start_writing(self) -> None:
        """Store the first checkpoint, and load the insertIds that were written recently."""
        self.coordinator.run_step(force_checkpoint=True)
        for written_at, entries in self._checkpoints.read_insert_ids():
            self._insert_ids.restore_entries(entries, written_at)

    def parse_next_chunk(self, deliveries: Iterator[Delivery]) -> list[list[ParsedDelivery]]:
        """Consume some of `deliveries`, and return them in groups for `add_group`."""
        max_count = self._batch_size - self.batch_message_count
        return parse_next_chunk(deliveries, self._parser, max_count)

    def add_group(self, group: list[ParsedDelivery]) -> None:
        """Process the next messages: either consecutive inserts, or one other message."""
        coordinator = self.coordinator
        take_progress = coordinator.redeliveries.take_progress
        byte_count = sum([len(delivery.body) for delivery, _, _ in group])
        coordinator.unacknowledged_bytes += byte_count
        self._batch_bytes += byte_count
        self.batch_message_count += len(group)
        letter_count = len(coordinator.pending_letters)
        inserts: defaultdict[str, list[tuple[Delivery, Insert]]] = defaultdict(list)
        for delivery, key, message in group:
            delivery.progress = take_progress(key, delivery.is_redelivered)
            coordinator.unacknowledged.append(delivery)
            if WHOLE_MESSAGE in delivery.progress.finished_rows:
                continue
            if type(message) is Insert:
                inserts[message.resource].append((delivery, message))
            elif isinstance(message, InvalidMessageError):
                self._add_dead_letter(delivery, WHOLE_MESSAGE, message, delivery.body)
            else:
                self._process_ddl(delivery, message)
        # No step may run before the rows are counted, because it would acknowledge their messages.
        for resource, table_inserts in inserts.items():
            self._batch_rows(resource, table_inserts)
        if inserts:
            coordinator.pending_letters[letter_count:] = sorted(
                coordinator.pending_letters[letter_count:],
                key=lambda letter: (letter.delivery.position, letter.row_index),
            )
        if self.batch_message_count >= self._batch_size or self._batch_bytes >= _MAX_BATCH_BYTES:
            self.submit_batch()

    def submit_batch(self) -> None:
        """Start writing the batched rows. Wait only while a memory limit is exceeded."""
        batch, self._batch = self._batch, defaultdict(list)
        self.batch_message_count = self._batch_bytes = 0
        coordinator = self.coordinator
        for resource, rows in batch.items():
            if unique_rows := self._remove_duplicates(rows):
                coordinator.enqueue_rows(resource, unique_rows)
        coordinator.run_step()
        self._run_steps_while(
            lambda: (
                len(coordinator.unacknowledged) >= _MAX_UNACKNOWLEDGED_COUNT
                or coordinator.unacknowledged_bytes >= _MAX_UNACKNOWLEDGED_BYTES
                or coordinator.pending_row_count >= _MAX_PENDING_ROWS
            )
        )

    def flush_messages(self) -> None:
        """Finish and acknowledge every message."""
        self.submit_batch()
        self._run_steps_while(lambda: bool(self.coordinator.unacknowledged))

    def close(self) -> None:
        """Cancel the requests in progress."""
        self.coordinator.close_tables()
        self._checkpoints.close()
        self._storage.close()
        self._insert_ids.close()

    def _batch_rows(self, resource: str, inserts: list[tuple[Delivery, Insert]]) -> None:
        """Add the valid rows of `inserts` to the batch, and reject the others."""
        try:
            table = self._row_builder.get_writable_table(resource, inserts[-1][0].received_at)
        except InvalidMessageError as error:
            for delivery, message in inserts:
                self._reject_insert(delivery, message, error)
            return
        rows, errors = self._row_builder.build_rows(table, self._select_rows(inserts))
        for row in rows:
            row.delivery.unfinished_count += 1
        self._batch[resource] += rows
        for delivery, index, row_error in errors:
            self._reject_row(delivery, index, row_error)

    def _select_rows(self, inserts: list[tuple[Delivery, Insert]]) -> Iterator[RowReference]:
        """Yield the rows of `inserts` that need an append, and reject those that must have none."""
        for delivery, message in inserts:
            progress = delivery.progress
            if reason := delivery.rejection_reason:
                self._reject_insert(delivery, message, InvalidMessageError(reason))
            elif progress.finished_rows or progress.uncertain_rows:
                uncertain_rows = set(progress.uncertain_rows)
                for index in self._list_unfinished_rows(delivery, message):
                    if index in uncertain_rows:
                        self._reject_row(delivery, index, InvalidMessageError(UNCERTAIN_ROW_REASON))
                    else:
                        yield delivery, message, index
            else:
                for index in range(len(message.rows)):
                    yield delivery, message, index

    def _reject_insert(
        self, delivery: Delivery, message: Insert, error: InvalidMessageError
    ) -> None:
        """Reject all of `message`, or its unfinished rows if an earlier session stored others."""
        if delivery.progress.finished_rows:
            for index in self._list_unfinished_rows(delivery, message):
                self._reject_row(delivery, index, InvalidMessageError(error.reason))
        else:
            self._add_dead_letter(delivery, WHOLE_MESSAGE, error, delivery.body)

    def _list_unfinished_rows(self, delivery: Delivery, message: Insert) -> list[int]:
        """Return the indexes of the rows that no earlier session has stored."""
        return sorted(set(range(len(message.rows))).difference(delivery.progress.finished_rows))

    def _process_ddl(self, delivery: Delivery, message: Message) -> None:
        """Execute or reject a create, update or delete, and record that in a checkpoint."""
        try:
            if delivery.rejection_reason:
                raise InvalidMessageError(delivery.rejection_reason)
            self._execute_ddl(delivery, message)
        except InvalidMessageError as error:
            self._add_dead_letter(delivery, WHOLE_MESSAGE, error, delivery.body)
        self._wait_for_resource(message.resource)

    def _execute_ddl(self, delivery: Delivery, message: Message) -> None:
        """Execute a create, update or delete after the earlier rows of its resource."""
        delivery.unfinished_count += 1
        try:
            self._wait_for_resource(message.resource)
            if isinstance(message, DeleteTable | DeleteDataset):
                self.coordinator.close_tables(message.resource)
            self._executor.execute_message(message)
        finally:
            delivery.unfinished_count -= 1

    def _wait_for_resource(self, resource: str) -> None:
        """Submit the batch, and wait until the rows for `resource` are finished and recorded."""
        self.submit_batch()
        self._run_steps_while(lambda: self.coordinator.is_resource_busy(resource))

    def _run_steps_while(self, condition: Callable[[], bool]) -> None:
        """Collect the results of jobs until `condition` is false."""
        while condition():
            self.coordinator.wait_for_job(_JOB_POLL_SECONDS)
            self.coordinator.run_step()

    def _remove_duplicates(self, rows: list[Row]) -> list[Row]:
        """Drop each row that repeats an insertId. If its values differ, reject it instead."""
        rows_with_id = [row for row in rows if row.id_entry]
        first_checksums = self._insert_ids.add_entries(
            [row.id_entry for row in rows if row.id_entry]
        )
        for position, first_checksum in first_checksums.items():
            row = rows_with_id[position]
            row.delivery.unfinished_count -= 1
            if row.id_entry and row.id_entry[1] == first_checksum:
                row.delivery.progress.finished_rows.append(row.index)
                self._metrics.increment_counter("duplicates")
            else:
                error = InvalidMessageError("a different row has the same insertId", "insertId")
                self._reject_row(row.delivery, row.index, error)
        repeated_rows = {rows_with_id[position] for position in first_checksums}
        return [row for row in rows if row not in repeated_rows] if repeated_rows else rows

    def _reject_sent_row(self, row: Row, error: InvalidMessageError) -> None:
        """Replace a row that BigQuery rejected with a dead letter."""
        if row.id_entry:
            self._insert_ids.remove_entry(row.id_entry)
        row.delivery.unfinished_count -= 1
        self._reject_row(row.delivery, row.index, error)

    def _reject_row(self, delivery: Delivery, index: int, error: InvalidMessageError) -> None:
        """Add a dead letter that can be replayed without the other rows of its message."""
        if not self._last_rejected or self._last_rejected[0] is not delivery:
            parsed_message = self._parser.parse_body(delivery.body)
            assert isinstance(parsed_message, Insert)
            self._last_rejected = delivery, parsed_message
        message, insert_id = self._last_rejected[1], None
        with suppress(InvalidMessageError):
            insert_id = get_insert_id(message.rows[index]) or derive_insert_id(delivery, index)
        body = self._parser.encode_single_row(message, index, insert_id)
        self._add_dead_letter(
            delivery, index, error.prefix_path(f"{SCHEMA_PATH}.rows[{index}]"), body
        )

    def _add_dead_letter(
        self, delivery: Delivery, row_index: int, error: InvalidMessageError, body: bytes
    ) -> None:
        """Queue a dead letter. Its message is unfinished until the letter is stored."""
        delivery.unfinished_count += 1
        letter = DeadLetter(uuid.uuid4().hex[:16], delivery, row_index, error, body)
        self.coordinator.pending_letters.append(letter)

    def _finalize_stream(self, stream_name: str) -> int | None:
        """Return the final row count of a stream, or None if it can no longer be read."""
        try:
            return self._storage.call_with_retries(
                lambda: self._storage.finalize_stream(stream_name)
            )
        except StorageError:
            return None
