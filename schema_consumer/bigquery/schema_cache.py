"""Look up datasets and tables despite eventual consistency, and cache the tables' schemas."""

import threading
import time
from dataclasses import dataclass
from typing import Any

from schema_consumer.bigquery.client import PROPAGATION_TIMEOUT_SECONDS, Backoff, BigQueryClient
from schema_consumer.bigquery.deletion_log import DeletionLog
from schema_consumer.bigquery.row_encoder import RowEncoder
from schema_consumer.errors import BigQueryRequestError
from schema_consumer.messages.models import format_resource, is_within
from schema_consumer.messages.table_schema import get_table_fields

NOT_FOUND_GRACE_SECONDS = 3
_SCHEMA_TTL_SECONDS = 60
_MAX_TABLE_COUNT = 10_000


@dataclass(frozen=True, slots=True)
class TableInfo:
    """A table at the monotonic time `fetched_at`. It has a `problem` if it accepts no rows."""

    fetched_at: float
    encoder: RowEncoder
    identity: bytes  # differs between a table and a later one of the same name
    deleted_at: float
    problem: str | None


class SchemaCache:
    """The tables of one project. All methods are thread-safe."""

    def __init__(self, client: BigQueryClient) -> None:
        self.deletion_log = DeletionLog(f"{client.base_url}/{client.project}")
        self._client = client
        self._lock = threading.Lock()
        self._tables: dict[str, TableInfo] = {}
        self._visibility_deadlines: dict[str, float] = {}

    def get_table(self, resource: str, received_at: float, *, refresh: bool = False) -> TableInfo:
        """Return a table. A problem, or a `refresh` result, is no older than `received_at`."""
        cached, now = self._tables.get(resource), time.monotonic()
        if cached and cached.fetched_at >= (
            received_at if refresh or cached.problem else now - _SCHEMA_TTL_SECONDS
        ):
            return cached
        # Another client may have just created the table, so the first 404 is retried briefly.
        deadline = 0 if cached and cached.problem else received_at + NOT_FOUND_GRACE_SECONDS
        name = format_resource(resource)
        try:
            metadata = self.find_resource(resource, deadline) or {}
            problem = None if metadata else f"table {name} does not exist"
        except BigQueryRequestError as error:
            is_denied = error.status_code == 403
            metadata, problem = {}, format_denied_reason(resource) if is_denied else error.reason
        if metadata.get("type", "TABLE") != "TABLE":
            problem = f"{name} is of type {metadata['type']}, which accepts no rows"
        fields = get_table_fields(metadata)
        table = TableInfo(
            now,
            cached.encoder if cached and cached.encoder.fields == fields else RowEncoder(fields),
            f"{resource}@{metadata.get('creationTime')}/".encode(),
            self.deletion_log.get_deletion_time(resource),
            problem,
        )
        with self._lock:
            if len(self._tables) > _MAX_TABLE_COUNT:
                self._tables.clear()
            self._tables[resource] = table
        return table

    def find_resource(self, resource: str, deadline: float = 0) -> dict[str, Any] | None:
        """Return a dataset or table. Retry a 404 until `deadline`, or if it was just created."""
        backoff = Backoff(self._client)
        while (metadata := self._client.find_resource(resource)) is None:
            if time.monotonic() >= deadline and not self.is_recently_created(resource):
                return None
            backoff.wait_for_retry(f"{format_resource(resource)} is not found yet")
        self.shorten_visibility_deadline(resource)
        return metadata

    def is_recently_created(self, resource: str) -> bool:
        """Return whether this session created `resource` so recently that a 404 is expected."""
        return time.monotonic() < self._visibility_deadlines.get(resource, 0)

    def record_creation(self, resource: str) -> None:
        """Expect 404 responses for `resource` until the creation has propagated."""
        with self._lock:
            now = time.monotonic()
            self._visibility_deadlines = {
                key: deadline
                for key, deadline in self._visibility_deadlines.items()
                if deadline > now
            } | {resource: now + PROPAGATION_TIMEOUT_SECONDS}

    def shorten_visibility_deadline(self, resource: str) -> None:
        """Expect 404 responses only briefly, because one may now mean a deletion."""
        with self._lock:
            if deadline := self._visibility_deadlines.get(resource):
                earlier_deadline = time.monotonic() + 3 * NOT_FOUND_GRACE_SECONDS
                self._visibility_deadlines[resource] = min(deadline, earlier_deadline)

    def invalidate_table(self, resource: str) -> None:
        """Remove one table from the cache."""
        with self._lock:
            self._tables.pop(resource, None)

    def remove_deleted_resource(self, resource: str) -> None:
        """Remove a deleted table, or a deleted dataset and its tables."""
        with self._lock:
            for entries in (self._tables, self._visibility_deadlines):
                for key in [key for key in entries if is_within(key, resource)]:
                    del entries[key]


def format_denied_reason(resource: str) -> str:
    """Return the reason for a 403, which BigQuery also returns for a missing dataset."""
    return f"access to {format_resource(resource)} is denied, or it does not exist"
