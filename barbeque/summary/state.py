"""The state table of a summary: how and from what each of its days was computed.

It is read with `tabledata.list` and replaced by a load job, so it needs no DML and is not billed.
"""

import io
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from datetime import date, datetime

import msgspec
from google.cloud import bigquery

from barbeque.bigquery.client import BigQueryClient
from barbeque.bigquery.queries import QueryExecutor
from barbeque.bigquery.table_schema import MANAGED_LABELS, build_schema
from barbeque.config.identifiers import TableName
from barbeque.summary.definition import Definition
from etl_common.versioned_state import decode_state

_STATE_TABLE_PREFIX = "_bbq_state_"
# The row whose `day` is null has the table's Definition as `record`. Other rows have a DayRecord.
_COLUMN_TYPES = {"generation": "STRING", "day": "DATE", "record": "STRING"}

type _StoredRecords = dict[tuple[str, date | None], str]


class DayRecord(msgspec.Struct, frozen=True):
    """The last write of one day. The field names are stored format."""

    definition: Definition
    row_count: int
    # A hash of the source partitions' versions. It is empty until a write is known to be complete.
    source_version: str = ""
    source_row_count: int | None = None
    oldest_partition_start: datetime | None = None
    # Unique per write, so that downstream jobs detect a change that keeps the row count.
    write_id: str = ""
    # Set once the day's source partitions have been seen to be expired.
    is_retained: bool = False


@dataclass(frozen=True)
class State:
    """The stored state of one summary table."""

    definition: Definition | None = None
    records: dict[date, DayRecord] = field(default_factory=dict)


@dataclass(frozen=True)
class StateStore:
    """The records of one `generation` of `target`.

    A generation is a random id in the table's labels. A table that is rebuilt, or dropped and
    created again, gets a new one, so the records of its predecessor never apply to it.
    """

    client: BigQueryClient
    target: TableName
    generation: str

    @property
    def table_name(self) -> TableName:
        """The name of the state table."""
        return replace(self.target, table=_STATE_TABLE_PREFIX + self.target.table)

    def read_state(self) -> State:
        """Return the stored state, which is empty if there is none."""
        table = self.client.get_table(self.table_name)
        definition, records = None, {}
        for (generation, day), record in (self._read_records(table) if table else {}).items():
            if generation == self.generation and day:
                records[day] = decode_state(record.encode(), DayRecord, self.table_name)
            elif generation == self.generation:
                definition = decode_state(record.encode(), Definition, self.table_name)
        return State(definition, records)

    def update_state(
        self,
        executor: QueryExecutor,
        records: Mapping[date, DayRecord | None],
        definition: Definition | None = None,
        preserved_generation: str | None = None,
    ) -> None:
        """Atomically store `records`, where None deletes one, and `definition` if provided.

        The table is read again first, to keep the records of a concurrent run on other days.
        Generations other than this one and `preserved_generation` are deleted.
        """
        table = self.client.get_table(self.table_name)
        rows = self._read_records(table) if table else {}
        for day, record in records.items():
            rows[self.generation, day] = _encode_json(record) if record else ""
        if definition:
            rows[self.generation, None] = _encode_json(definition)
        json_lines = msgspec.json.Encoder().encode_lines(
            {"generation": generation, "day": day, "record": record}
            for (generation, day), record in rows.items()
            if record and generation in (self.generation, preserved_generation)
        )
        table = table or self._create_table()
        if table.expires:
            table.expires = None
            self.client.update_table(table, ["expires"])
        executor.upload_rows(io.BytesIO(json_lines), table)

    def _read_records(self, table: bigquery.Table) -> _StoredRecords:
        """Return the encoded records of all generations in `table`."""
        return {(row.generation, row.day): row.record for row in self.client.list_rows(table)}

    def _create_table(self) -> bigquery.Table:
        """Create the state table."""
        reference = self.client.get_reference(self.table_name)
        table = bigquery.Table(reference, build_schema(_COLUMN_TYPES))
        table.labels = MANAGED_LABELS
        table.description = f"How bbq computed each day of {self.target.table}. Do not edit."
        return self.client.create_table(table)


def _encode_json(value: msgspec.Struct) -> str:
    """Return `value` as JSON text."""
    return msgspec.json.encode(value).decode()
