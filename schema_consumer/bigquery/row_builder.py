"""Convert the rows of an insert by the current schema of their table, which may have to grow."""

import zlib
from collections.abc import Iterable, Sequence
from hashlib import blake2b
from itertools import batched
from typing import Any

import msgspec

from schema_consumer.bigquery.ddl_executor import DdlExecutor
from schema_consumer.bigquery.deliveries import Delivery, Row
from schema_consumer.bigquery.row_encoder import EncodedRow
from schema_consumer.bigquery.schema_cache import SchemaCache, TableInfo
from schema_consumer.errors import InvalidMessageError
from schema_consumer.messages.models import SCHEMA_PATH, Field, Insert, UpdateTable
from schema_consumer.messages.row_conversion import (
    UNKNOWN_COLUMN_REASON,
    build_record_converter,
    get_insert_id,
)
from schema_consumer.messages.schema_inference import infer_new_fields, remove_empty_unknown_keys

type RowReference = tuple[Delivery, Insert, int]  # the last item is an index in `Insert.rows`
type RowErrors = list[tuple[Delivery, int, InvalidMessageError]]

_CHUNK_ROW_COUNT = 128


class RowBuilder:
    """Builds serialized rows. With `add_new_fields`, it adds a column for each unknown key."""

    def __init__(self, cache: SchemaCache, executor: DdlExecutor, add_new_fields: bool) -> None:
        self._cache, self._executor, self._add_new_fields = cache, executor, add_new_fields

    def get_writable_table(self, resource: str, received_at: float) -> TableInfo:
        """Return the table `resource`, or raise if it has accepted no rows since `received_at`."""
        table = self._cache.get_table(resource, received_at)
        if table.problem:
            raise InvalidMessageError(table.problem, SCHEMA_PATH)
        return table

    def build_rows(
        self, table: TableInfo, references: Iterable[RowReference]
    ) -> tuple[list[Row], RowErrors]:
        """Return the valid rows among `references` in order, and the errors of the others."""
        rows: list[Row] = []
        errors: RowErrors = []
        for chunk in batched(references, _CHUNK_ROW_COUNT, strict=False):
            table = self._build_chunk(table, chunk, rows, errors)
        return rows, errors

    def _build_chunk(
        self, table: TableInfo, chunk: Sequence[RowReference], rows: list[Row], errors: RowErrors
    ) -> TableInfo:
        """Append the results for `chunk` to `rows` and `errors`, and return the latest table."""
        candidates, records = [], []
        for delivery, message, index in chunk:
            row = message.rows[index]
            try:
                insert_id = get_insert_id(row) or derive_insert_id(delivery, index)
            except InvalidMessageError as error:
                errors.append((delivery, index, error))
            else:
                candidates.append((delivery, message, index, insert_id))
                records.append(row["json"])
        encoder = table.encoder
        results = zip(candidates, encoder.encode_rows(records), strict=True)
        for (delivery, message, index, insert_id), result in results:
            # Each change of encoder starts a new append, so later rows use the new schema too.
            if isinstance(result, InvalidMessageError) or table.encoder is not encoder:
                try:
                    table, result = self._retry_row(delivery, message, message.rows[index]["json"])
                except InvalidMessageError as error:
                    errors.append((delivery, index, error))
                    continue
            data, row_format = result
            id_entry = None
            if insert_id:
                id_hash = blake2b(table.identity + insert_id.encode(), digest_size=8).digest()
                id_entry = int.from_bytes(id_hash, signed=True), zlib.crc32(data)
            rows.append(Row(data, row_format, delivery, index, id_entry))
        return table

    def _retry_row(
        self, delivery: Delivery, message: Insert, record: Any
    ) -> tuple[TableInfo, EncodedRow]:
        """Encode `record` with a schema that is newer than its message, or with new columns."""
        table = self._cache.get_table(message.resource, delivery.received_at, refresh=True)
        if table.problem:
            raise InvalidMessageError(table.problem)
        try:
            return table, table.encoder.encode_row(record)
        except InvalidMessageError as error:
            if not self._add_new_fields or error.reason != UNKNOWN_COLUMN_REASON:
                raise
        if new_fields := infer_new_fields(table.encoder.fields, [record]):
            fields = msgspec.convert(new_fields, list[Field])
            update = UpdateTable(dataset=message.dataset, table=message.table, fields=fields)
            try:
                _check_row_after_update(update, table, record)
                self._executor.execute_message(update)
            except InvalidMessageError as error:
                reason = f"cannot add columns for this row: {error.reason}"
                raise InvalidMessageError(reason, "json", error.detail) from None
            table = self._cache.get_table(message.resource, delivery.received_at, refresh=True)
        record = remove_empty_unknown_keys(table.encoder.fields, record)
        return table, table.encoder.encode_row(record)


def _check_row_after_update(update: UpdateTable, table: TableInfo, record: Any) -> None:
    """Raise if `record` is invalid even after `update`, so that it adds no columns."""
    fields = update.merge_schema(table.encoder.fields)
    build_record_converter(fields)(remove_empty_unknown_keys(fields, record))


def derive_insert_id(delivery: Delivery, row_index: int) -> str | None:
    """Return an insertId from the message id, the body and `row_index`, if there is an id."""
    if delivery.properties is not None and delivery.properties.message_id:
        return f"{delivery.progress.key.hex()}-{row_index}"
    return None
