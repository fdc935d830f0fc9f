"""The input history of a dataset. It alone determines the rows that the tables should have.

The field names of these structs are stored format, in the database and in the manifest.
"""

import time
from enum import StrEnum, auto
from functools import cached_property

import msgspec

from zomato_etl.app.parsing.extra_fields import ExtraColumn
from zomato_etl.app.state.database import Database


class DeliveryStatus(StrEnum):
    """A delivery is `received` until module 1 has converted and checked it."""

    RECEIVED = auto()
    ACCEPTED = auto()
    DUPLICATE = auto()


class ChangeKind(StrEnum):
    """`migration` stands for all loads of format 1."""

    LOAD = auto()
    WITHDRAWAL = auto()
    MIGRATION = auto()


class ChangeStatus(StrEnum):
    """A change is `undoing` until the tables reflect its rollback."""

    APPLIED = auto()
    UNDOING = auto()
    UNDONE = auto()


class RecordCounts(msgspec.Struct, frozen=True):
    """The entries of an input file, by kind."""

    row_count: int = 0
    rejected_count: int = 0
    api_error_count: int = 0
    empty_page_count: int = 0


class Delivery(msgspec.Struct):
    """One content of one input file, with a filedate that never changes."""

    id: int
    name: str
    series: str
    filedate: str
    status: DeliveryStatus = DeliveryStatus.RECEIVED
    content_hash: str = ""  # SHA-256 of the uncompressed content
    size: int = 0
    modified_ns: int = 0
    is_in_source: bool = True  # whether source/json/<name> is still this file
    is_published: bool = False
    error_message: str = ""
    csv_name: str = ""
    csv_digest: str = ""  # SHA-256 of the CSV file without its header
    csv_size: int = 0
    extra_column_count: int = 0
    counts: RecordCounts = RecordCounts()
    country_codes: list[int] = []
    present_counts: dict[str, int] = {}
    unknown_keys: list[str] = []
    archive_name: str = ""
    load_change_id: int | None = None
    withdrawal_change_id: int | None = None

    @property
    def slot(self) -> tuple[str, str]:
        """The key under which a later delivery replaces an earlier one."""
        return self.filedate, self.series


class Change(msgspec.Struct):
    """The deliveries that one run has published or withdrawn."""

    id: int
    kind: ChangeKind
    status: ChangeStatus
    job_id: str
    created_at: float


class Dataset(msgspec.Struct):
    """The properties of a dataset. `revision` increases with each change of the manifest."""

    revision: int = 0
    extra_columns: list[ExtraColumn] = []


class DeliveryStore:
    """The tables `datasets`, `deliveries` and `changes`, with a write-through cache."""

    def __init__(self, database: Database, dataset_id: str) -> None:
        self._database, self._dataset_id = database, dataset_id

    @cached_property
    def _deliveries(self) -> dict[int, Delivery]:
        """The deliveries by id, in ascending order."""
        return {delivery.id: delivery for delivery in self._select_records(Delivery, "deliveries")}

    @cached_property
    def _changes(self) -> dict[int, Change]:
        """The changes by id, in ascending order."""
        return {change.id: change for change in self._select_records(Change, "changes")}

    def list_all(self) -> list[Delivery]:
        """Return every delivery, oldest first."""
        return list(self._deliveries.values())

    def list_pending(self) -> list[Delivery]:
        """Return the deliveries that are not yet published."""
        return [delivery for delivery in self.list_all() if not delivery.is_published]

    def list_effective(self) -> list[Delivery]:
        """Return the accepted deliveries with rows that are neither rolled back nor withdrawn."""
        applied_ids = {change.id for change in self.list_changes(ChangeStatus.APPLIED)}
        return [
            delivery
            for delivery in self.list_all()
            if delivery.status is DeliveryStatus.ACCEPTED
            and delivery.counts.row_count
            and (delivery.load_change_id is None or delivery.load_change_id in applied_ids)
            and delivery.withdrawal_change_id not in applied_ids
        ]

    def list_active(self) -> list[Delivery]:
        """Return the newest effective delivery of each slot: the input of the tables."""
        newest = {delivery.slot: delivery for delivery in self.list_effective()}
        return [newest[slot] for slot in sorted(newest)]

    def get_next_id(self) -> int:
        """Return the id for a new delivery."""
        return max(self._deliveries, default=0) + 1

    def save_delivery(self, delivery: Delivery) -> None:
        """Insert or update `delivery`."""
        self._deliveries[delivery.id] = delivery
        self._database.save_record("deliveries", delivery, dataset_id=self._dataset_id)

    def delete_delivery(self, delivery: Delivery) -> None:
        """Delete `delivery`."""
        del self._deliveries[delivery.id]
        self._database.execute(
            "delete from deliveries where (dataset_id, id) = (?, ?)", self._dataset_id, delivery.id
        )

    def list_changes(self, *statuses: ChangeStatus) -> list[Change]:
        """Return the changes that have one of `statuses`, oldest first."""
        return [change for change in self._changes.values() if change.status in statuses]

    def create_change(self, kind: ChangeKind, job_id: str) -> Change:
        """Insert and return an applied change."""
        change_id = max(self._changes, default=0) + 1
        change = Change(change_id, kind, ChangeStatus.APPLIED, job_id, time.time())
        self.save_change(change)
        return change

    def save_change(self, change: Change) -> None:
        """Insert or update `change`."""
        self._changes[change.id] = change
        self._database.save_record("changes", change, dataset_id=self._dataset_id)

    def get_dataset(self) -> Dataset:
        """Return the properties of the dataset."""
        query = "select * from datasets where dataset_id = ?"
        return next(
            iter(self._database.select_records(Dataset, query, self._dataset_id)), Dataset()
        )

    def list_extra_columns(self) -> list[ExtraColumn]:
        """Return the extra columns of the tables, in order."""
        return self.get_dataset().extra_columns

    def save_dataset(self, dataset: Dataset) -> None:
        """Store the properties of the dataset."""
        self._database.save_record("datasets", dataset, dataset_id=self._dataset_id)

    def increment_revision(self) -> None:
        """Mark the manifest as outdated."""
        dataset = self.get_dataset()
        self.save_dataset(Dataset(dataset.revision + 1, dataset.extra_columns))

    def delete_history(self) -> None:
        """Delete every delivery and change."""
        self._deliveries.clear()
        self._changes.clear()
        for table in ("deliveries", "changes"):
            self._database.execute(f"delete from {table} where dataset_id = ?", self._dataset_id)

    def _select_records[T](self, record_type: type[T], table: str) -> list[T]:
        """Return the dataset's rows of `table`."""
        query = f"select * from {table} where dataset_id = ? order by id"
        return self._database.select_records(record_type, query, self._dataset_id)
