"""Append the rows of one table to its stream in the background, exactly once."""

import threading
import time
from dataclasses import dataclass, field
from itertools import islice, takewhile

import grpc

from schema_consumer.bigquery.checkpoint_store import CheckpointStore
from schema_consumer.bigquery.client import PROPAGATION_TIMEOUT_SECONDS, Backoff, BigQueryClient
from schema_consumer.bigquery.deliveries import Row
from schema_consumer.bigquery.schema_cache import SchemaCache, format_denied_reason
from schema_consumer.bigquery.storage_client import (
    AppendRequest,
    StorageClient,
    StorageError,
    WriteStream,
)
from schema_consumer.concurrency import Job
from schema_consumer.errors import InvalidMessageError, SessionExpiredError
from schema_consumer.messages.models import format_resource

UNCERTAIN_ROW_REASON = "the row may be in the table already: its write stream is no longer readable"
_MIN_PLAN_ROW_LIMIT = 10_000
_SLOW_JOB_SECONDS = 10


@dataclass(frozen=True)
class WriteServices:
    """The objects that all table writers of a session share."""

    client: BigQueryClient
    storage: StorageClient
    cache: SchemaCache
    checkpoints: CheckpointStore
    sender_slots: threading.Semaphore


@dataclass
class AppendResult:
    """The rows that a job has finished. Its other rows are planned again."""

    written_rows: list[Row] = field(default_factory=list)
    rejected_rows: list[tuple[Row, InvalidMessageError]] = field(default_factory=list)


class TableWriter:
    """Runs one job at a time, so that a table that is retrying delays no other table.

    The caller alternates `plan_append`, a checkpoint, `start_append` and `collect_result`. While
    a job runs, only its thread uses the stream.
    """

    def __init__(self, resource: str, services: WriteServices, hold_until: float) -> None:
        self.pending_rows: list[Row] = []
        self.planned_rows: list[Row] = []
        self.planned_stream_name = ""
        self.planned_offset = 0
        self.job: Job[AppendResult] | None = None
        self.last_used_at = time.monotonic()
        self._resource, self._services, self._hold_until = resource, services, hold_until
        self._stream: WriteStream | None = None
        self._backoff = Backoff(services.client)
        self._stream_backoff: Backoff | None = None
        self._was_access_confirmed = False
        # A request was rejected without row errors: so many leading rows contain the cause.
        self._suspect_row_count = 0

    @property
    def is_idle(self) -> bool:
        """Whether every row has been collected."""
        return not (self.job or self.pending_rows)

    @property
    def is_stalled(self) -> bool:
        """Whether the rows are waiting for a retry, a slow response or `--recreate-wait`."""
        if not (job := self.job):
            return False
        is_waiting = self._backoff.retry_count > 0 or time.time() < self._hold_until
        return is_waiting or job.elapsed_seconds > _SLOW_JOB_SECONDS

    def plan_append(self) -> bool:
        """Select the rows of the next append, and return whether there are any.

        If the table has no stream yet, start the job that creates one instead.
        """
        if self.job or not self.pending_rows:
            return False
        self._backoff, self.last_used_at = Backoff(self._services.client), time.monotonic()
        if not self._stream:
            waiting_rows = list(self.pending_rows)
            self.job = Job(lambda: self._create_stream(waiting_rows))
            return False
        row_limit = max(_MIN_PLAN_ROW_LIMIT, self._services.client.config.batch_rows)
        if self._suspect_row_count:
            row_limit = max(1, self._suspect_row_count // 2)
        encoder = self.pending_rows[0].row_format.encoder
        candidates = islice(self.pending_rows, row_limit)
        self.planned_rows = list(takewhile(lambda row: row.row_format[0] is encoder, candidates))
        self.planned_stream_name, self.planned_offset = self._stream.name, self._stream.offset
        return True

    def start_append(self) -> None:
        """Send the planned rows, which a checkpoint has recorded."""
        self.job = Job(self._append_planned_rows)

    def collect_result(self) -> AppendResult | None:
        """Return the result of a completed job, and remove its rows from `pending_rows`."""
        if not (self.job and self.job.done()):
            return None
        result, self.job, self.planned_rows = self.job.result(), None, []
        del self.pending_rows[: len(result.written_rows)]
        if rejected_rows := {row for row, _ in result.rejected_rows}:
            self.pending_rows = [row for row in self.pending_rows if row not in rejected_rows]
        return result

    def close(self) -> None:
        """End the AppendRows call."""
        if stream := self._stream:
            stream.close()

    def _create_stream(self, waiting_rows: list[Row]) -> AppendResult:
        """Create the stream, or reject `waiting_rows` if the table cannot have one."""
        self._services.client.cancellation.sleep(self._hold_until - time.time())
        self._backoff = Backoff(self._services.client)
        while True:
            try:
                with self._services.sender_slots:
                    self._stream = self._services.storage.create_stream(self._resource)
                return AppendResult()
            except StorageError as error:
                reason = self._find_table_problem(error)
                if not (
                    reason or error.is_transient or error.is_denied or error.is_stream_unusable
                ):
                    reason = f"BigQuery rejected the request: {error}"
                if reason:
                    return AppendResult([], _reject_rows(waiting_rows, reason))
                self._wait_for_retry(error)

    def _append_planned_rows(self) -> AppendResult:
        """Append the planned rows, and retry until BigQuery accepts or rejects a request."""
        stream = self._stream
        assert stream
        rows, is_uncertain = self.planned_rows, False
        while True:
            requests = self._build_requests(rows[stream.offset - self.planned_offset :])
            try:
                with self._services.sender_slots:
                    self._services.client.cancellation.raise_if_cancelled()
                    stream.append_rows(requests)
            except StorageError as error:
                is_uncertain |= error.is_transient
                written_count = stream.offset - self.planned_offset
                rejected_rows = self._handle_error(error, rows[written_count:], is_uncertain)
                if rejected_rows is not None:
                    if is_uncertain:  # A delayed request must not fill the offsets of a new plan.
                        self._stream = None
                    return AppendResult(rows[:written_count], rejected_rows)
                self._wait_for_retry(error)
            else:
                self._suspect_row_count = max(0, self._suspect_row_count - len(rows))
                self._stream_backoff = None
                return AppendResult(rows)

    def _handle_error(
        self, error: StorageError, rows: list[Row], is_uncertain: bool
    ) -> list[tuple[Row, InvalidMessageError]] | None:
        """Return which of the unwritten `rows` are rejected, or None to retry the same request."""
        if error.is_transient:
            return None
        if error.row_errors:
            reason = "BigQuery rejected the row"
            return [
                (rows[index], InvalidMessageError(reason, "json", message))
                for index, message in error.row_errors.items()
            ]
        problem = self._find_table_problem(error)
        if error.is_denied and (is_uncertain or not problem):
            return None
        if problem:
            self._stream = None
            return _reject_rows(rows, problem)
        if error.is_stream_unusable:
            self._stream = None
            if is_uncertain:
                return _reject_rows(rows, UNCERTAIN_ROW_REASON)
            if self._stream_backoff:  # The previous stream failed too.
                self._stream_backoff.wait_for_retry(f"{format_resource(self._resource)}: {error}")
            self._stream_backoff = self._stream_backoff or Backoff(self._services.client)
            return []
        if "schema" in error.message.lower() and self._is_schema_propagating(rows[0]):
            return None
        self._suspect_row_count = len(self._build_requests(rows)[0].rows)
        if self._suspect_row_count > 1:
            return []
        self._suspect_row_count = 0
        return [(rows[0], InvalidMessageError("BigQuery rejected the row", detail=error.message))]

    def _find_table_problem(self, error: StorageError) -> str | None:
        """Return why the table accepts no rows, or None if `error` is not specific to the table."""
        if error.code == grpc.StatusCode.PERMISSION_DENIED:
            try:
                self._services.checkpoints.check_access()
            except StorageError:
                self._was_access_confirmed = False
                return None
            # An outage may have ended just before the check, so the denial must follow one.
            is_table_denied = self._was_access_confirmed and self._backoff.retry_count > 0
            self._was_access_confirmed = True
            return format_denied_reason(self._resource) if is_table_denied else None
        if error.is_stream_unusable:
            cache = self._services.cache
            return cache.get_table(self._resource, time.monotonic(), refresh=True).problem
        return None

    def _is_schema_propagating(self, row: Row) -> bool:
        """Return whether the stream may not know yet of columns that the table has."""
        table = self._services.cache.get_table(self._resource, time.monotonic(), refresh=True)
        current_names = [field["name"] for field in table.encoder.fields]
        if any(field["name"] not in current_names for field in row.row_format.encoder.fields):
            raise SessionExpiredError(f"a column of {format_resource(self._resource)} was dropped")
        return self._backoff.elapsed_seconds < PROPAGATION_TIMEOUT_SECONDS

    def _wait_for_retry(self, error: StorageError) -> None:
        """Log `error` and sleep."""
        self._backoff.wait_for_retry(
            f"{format_resource(self._resource)}: {error}", is_denied=error.is_denied
        )

    def _build_requests(self, rows: list[Row]) -> list[AppendRequest]:
        """Split `rows` by `--batch-rows`, `--batch-bytes` and their format."""
        config = self._services.client.config
        requests: list[AppendRequest] = []
        request, byte_count = None, 0
        for row in rows:
            byte_count += (row_size := len(row.data) + 5)  # with the field's tag and length
            if (
                request is None
                or byte_count > config.batch_bytes
                or len(request.rows) >= config.batch_rows
                or row.row_format != request.row_format
            ):
                requests.append(request := AppendRequest([], row.row_format))
                byte_count = row_size
            request.rows.append(row.data)
        return requests


def _reject_rows(rows: list[Row], reason: str) -> list[tuple[Row, InvalidMessageError]]:
    """Pair each of `rows` with an error that has `reason`."""
    error = InvalidMessageError(reason)
    return [(row, error) for row in rows]
