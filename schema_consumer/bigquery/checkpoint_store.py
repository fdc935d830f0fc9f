"""Store checkpoints in a BigQuery table, where a standby on any machine can read them.

The broker is unsuitable: a memory or disk alarm blocks publishing until queues are consumed.
"""

import time
from collections.abc import Iterator
from datetime import UTC, datetime
from typing import Any

import msgspec
from google.cloud import bigquery

from etl_common.errors import PipelineError
from etl_common.versioned_state import check_format_version
from schema_consumer.bigquery.checkpoint import FORMAT_VERSION, Checkpoint, InsertIdEntry
from schema_consumer.bigquery.client import (
    PROPAGATION_TIMEOUT_SECONDS,
    REQUEST_TIMEOUT_SECONDS,
    Backoff,
    BigQueryClient,
)
from schema_consumer.bigquery.ddl_executor import DdlExecutor
from schema_consumer.bigquery.insert_ids import RETENTION_SECONDS
from schema_consumer.bigquery.row_encoder import RowEncoder
from schema_consumer.bigquery.storage_client import (
    AppendRequest,
    StorageClient,
    StorageError,
    WriteStream,
)
from schema_consumer.errors import InvalidMessageError, SessionExpiredError
from schema_consumer.messages import models

_TABLE = "checkpoints"
_COLUMN_TYPES = {
    "source": "STRING",
    "sequence_number": "INTEGER",
    "format_version": "INTEGER",
    "written_at": "TIMESTAMP",
    "stream_name": "STRING",
    "payload": "BYTES",
    "insert_ids": "BYTES",
}
_PARTITION_EXPIRY_MS = 7 * 86_400_000
_HISTORY_LENGTH = 20
_encode = msgspec.msgpack.Encoder().encode


class CheckpointStore:
    """The checkpoints of one `source`, which names a queue."""

    def __init__(self, client: BigQueryClient, storage: StorageClient, source: str) -> None:
        self._client, self._storage, self._source = client, storage, source
        self._dataset = client.config.state_dataset
        self._resource = f"datasets/{self._dataset}/tables/{_TABLE}"
        self._encoder = RowEncoder([{"name": n, "type": t} for n, t in _COLUMN_TYPES.items()])
        self._stream: WriteStream | None = None
        self._sequence_number = 0

    def ensure_table(self, executor: DdlExecutor) -> None:
        """Create the dataset and the table if they do not exist."""
        partitioning = models.TimePartitioning(
            type="HOUR", field="written_at", expiration_ms=_PARTITION_EXPIRY_MS
        )
        table = models.CreateTable(
            dataset=self._dataset,
            table=_TABLE,
            fields=[models.Field(name=n, type=t) for n, t in _COLUMN_TYPES.items()],
            description="Recovery state of schema-consumer. It contains no row values.",
            time_partitioning=partitioning,
            clustering=["source"],
        )
        try:
            if self._client.find_resource(self._resource) is None:
                if self._client.find_resource(f"datasets/{self._dataset}") is None:
                    executor.execute_message(models.CreateDataset(dataset=self._dataset))
                executor.execute_message(table)
        except InvalidMessageError as error:
            raise self._build_access_error(error.reason) from None

    def take_over(self) -> list[Checkpoint]:
        """Stop the previous writer from adding checkpoints, and return its last ones in order."""
        latest_rows = self._run_query(
            "select sequence_number, stream_name, written_at from {table} where source = @source "
            "order by sequence_number desc limit 1",
            source=self._source,
        )
        if not (latest := next(latest_rows, None)):
            return []
        try:
            self._storage.call_with_retries(
                lambda: self._storage.finalize_stream(latest.stream_name)
            )
        except StorageError as error:
            if not error.is_stream_unusable:
                raise self._build_access_error(str(error)) from None
        checkpoints = []
        for row in self._run_query(
            "select sequence_number, format_version, payload from {table} where source = @source "
            "and written_at >= @start and stream_name = @stream and sequence_number > @first "
            "order by sequence_number",
            source=self._source,
            start=datetime.fromtimestamp(latest.written_at.timestamp() - 600, UTC),
            stream=latest.stream_name,
            first=latest.sequence_number - _HISTORY_LENGTH,
        ):
            check_format_version(row.format_version, f"{self._dataset}.{_TABLE}", FORMAT_VERSION)
            checkpoints.append(msgspec.msgpack.decode(row.payload, type=Checkpoint))
            self._sequence_number = row.sequence_number
        return checkpoints

    def read_insert_ids(self) -> Iterator[tuple[float, list[InsertIdEntry]]]:
        """Yield the insertIds that any source has written recently, with the time of writing."""
        for row in self._run_query(
            "select written_at, insert_ids from {table} "
            "where written_at >= @start and insert_ids is not null",
            start=datetime.fromtimestamp(time.time() - RETENTION_SECONDS, UTC),
        ):
            entries = msgspec.msgpack.decode(row.insert_ids, type=list[tuple[int, int]])
            yield row.written_at.timestamp(), entries

    def write_checkpoint(self, checkpoint: Checkpoint, written_ids: list[InsertIdEntry]) -> None:
        """Store `checkpoint`, with the insertIds that were written since the previous one."""
        self._sequence_number += 1
        backoff, data = Backoff(self._client), None
        while True:
            try:
                stream = self._stream = self._stream or self._storage.create_stream(self._resource)
                data = (
                    data
                    or self._encoder.message_class(
                        source=self._source,
                        sequence_number=self._sequence_number,
                        format_version=FORMAT_VERSION,
                        written_at=time.time_ns() // 1000,
                        stream_name=stream.name,
                        payload=_encode(checkpoint),
                        insert_ids=_encode(written_ids) if written_ids else None,
                    ).SerializeToString()
                )
                stream.append_rows([AppendRequest([data], self._encoder.default_format)])
                return
            except StorageError as error:
                if error.is_stream_unusable and self._stream:
                    reason = f"another consumer took over, or the stream expired ({error})"
                    raise SessionExpiredError(f"cannot write a checkpoint: {reason}") from None
                is_new_table = (
                    error.is_stream_unusable
                    and backoff.elapsed_seconds < PROPAGATION_TIMEOUT_SECONDS
                )
                if not (error.is_transient or error.is_denied or is_new_table):
                    raise self._build_access_error(str(error)) from None
                backoff.wait_for_retry(
                    f"{self._dataset}.{_TABLE}: {error}", is_denied=error.is_denied
                )

    def check_access(self) -> None:
        """Raise StorageError if the Storage Write API denies access to the checkpoints too."""
        if self._stream:
            self._storage.check_stream(self._stream.name)

    def close(self) -> None:
        """End the AppendRows call."""
        if self._stream:
            self._stream.close()

    def _run_query(self, sql: str, **parameters: Any) -> Iterator[Any]:
        """Return the rows of `sql`. Unlike a table listing, a query includes every streamed row."""
        type_names = {str: "STRING", int: "INT64", datetime: "TIMESTAMP"}
        job_config = bigquery.QueryJobConfig(
            use_query_cache=False,
            query_parameters=[
                bigquery.ScalarQueryParameter(name, type_names[type(value)], value)
                for name, value in parameters.items()
            ],
        )
        query = sql.format(table=f"`{self._client.project}.{self._dataset}.{_TABLE}`")
        options: dict[str, Any] = {"retry": None, "job_retry": None}
        try:
            return self._client.call_with_retries(
                lambda: iter(
                    list(
                        self._client.google_client.query_and_wait(
                            query,
                            job_config=job_config,
                            api_timeout=REQUEST_TIMEOUT_SECONDS,
                            **options,
                        )
                    )
                )
            )
        except InvalidMessageError as error:
            raise self._build_access_error(error.reason) from None

    def _build_access_error(self, cause: str) -> PipelineError:
        """Return the error for a checkpoint table that cannot be created, read or written."""
        return PipelineError(
            f"cannot use --state-dataset={self._dataset}: {cause}; the account needs the role "
            "BigQuery Data Editor on that dataset, and BigQuery Job User on the project"
        )
