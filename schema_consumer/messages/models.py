"""The seven message types."""

from typing import Annotated, Any

import msgspec
from msgspec import Meta, Struct

from schema_consumer.errors import InvalidMessageError, format_value
from schema_consumer.messages.table_schema import Fields, merge_fields

SCHEMA_PATH = "data.schema"
MAX_ROW_COUNT = 200_000


class _StrictStruct(
    Struct, kw_only=True, rename="camel", forbid_unknown_fields=True, omit_defaults=True
):
    """A part of a message. An unknown key is an error."""


class Field(_StrictStruct, kw_only=True):
    """A column, as BigQuery's API describes it."""

    name: str
    type: str | None = None
    mode: str | None = None
    description: str | None = None
    fields: list[Field] | None = None
    max_length: Annotated[int, Meta(ge=1)] | None = None
    precision: Annotated[int, Meta(ge=1, le=76)] | None = None
    scale: Annotated[int, Meta(ge=0, le=38)] | None = None
    default_value_expression: str | None = None
    range_element_type: dict[str, str] | None = None


class TimePartitioning(_StrictStruct, kw_only=True):
    """Partitions by a column, or by ingestion time if `field` is not set."""

    type: str = "DAY"
    field: str | None = None
    expiration_ms: int | None = None


class Range(_StrictStruct, kw_only=True):
    """The bounds and width of integer partitions."""

    start: int
    end: int
    interval: int


class RangePartitioning(_StrictStruct, kw_only=True):
    """Partitions by an integer column."""

    field: str
    range: Range


class Clustering(_StrictStruct, kw_only=True):
    """The columns by which rows are sorted."""

    fields: list[str]


class DatasetMessage(_StrictStruct, kw_only=True):
    """A message about a dataset, which is named by `name` or `dataset`."""

    name: str = ""
    dataset: str = ""

    @property
    def resource(self) -> str:
        """The dataset's path in the REST API, relative to the project."""
        return f"datasets/{self.dataset}"


class CreateDataset(DatasetMessage, kw_only=True):
    """Create a dataset."""

    friendly_name: str | None = None
    description: str | None = None
    location: str | None = None


class UpdateDataset(DatasetMessage, kw_only=True):
    """Set a dataset's friendly name or description."""

    new_friendly_name: str | None = None
    new_description: str | None = None
    description: str | None = None


class DeleteDataset(DatasetMessage, kw_only=True):
    """Delete a dataset."""

    delete_contents: bool = False


class TableMessage(_StrictStruct, kw_only=True):
    """A message about a table, which is named by `name` or `table`."""

    dataset: str
    name: str = ""
    table: str = ""

    @property
    def resource(self) -> str:
        """The table's path in the REST API, relative to the project."""
        return f"datasets/{self.dataset}/tables/{self.table}"


class CreateTable(TableMessage, kw_only=True):
    """Create a table."""

    fields: Annotated[list[Field], Meta(min_length=1)]
    friendly_name: str | None = None
    description: str | None = None
    time_partitioning: TimePartitioning | None = None
    range_partitioning: RangePartitioning | None = None
    clustering: Clustering | list[str] | None = None
    require_partition_filter: bool | None = None

    def build_schema(self) -> Fields:
        """Return the validated columns."""
        return merge_fields([], msgspec.to_builtins(self.fields), has_rows=False)

    def build_layout(self) -> dict[str, Any]:
        """Return the validated partitioning and clustering properties that the message sets."""
        layout: dict[str, Any] = {}
        if time_partitioning := self.time_partitioning:
            if (unit := time_partitioning.type.upper()) not in ("HOUR", "DAY", "MONTH", "YEAR"):
                raise InvalidMessageError("use HOUR, DAY, MONTH or YEAR", "timePartitioning.type")
            layout["timePartitioning"] = msgspec.to_builtins(time_partitioning) | {"type": unit}
        if self.range_partitioning:
            if time_partitioning:
                raise InvalidMessageError(
                    "a table has one kind of partitioning", "rangePartitioning"
                )
            layout["rangePartitioning"] = msgspec.to_builtins(self.range_partitioning)
        if self.clustering:
            layout["clustering"] = {"fields": getattr(self.clustering, "fields", self.clustering)}
        column_names = {field.name.lower() for field in self.fields}
        for key, part in layout.items():
            for column in filter(None, part.get("fields", [part.get("field")])):
                if column.lower() not in column_names:
                    raise InvalidMessageError(f"no column {format_value(column)} in the table", key)
        return layout


class UpdateTable(TableMessage, kw_only=True):
    """Set a table's friendly name or description, or add, describe or relax columns."""

    new_friendly_name: str | None = None
    new_description: str | None = None
    description: str | None = None
    fields: list[Field] | None = None
    new_fields: list[Field] | None = None

    def merge_schema(self, existing_fields: Fields) -> Fields:
        """Return the table's columns after this update."""
        requested_fields = (self.fields or []) + (self.new_fields or [])
        return merge_fields(existing_fields, msgspec.to_builtins(requested_fields), has_rows=True)


class DeleteTable(TableMessage, kw_only=True):
    """Delete a table."""


class Insert(TableMessage, kw_only=True):
    """Append rows. Each row is validated separately, so an invalid one does not affect others."""

    rows: Annotated[list, Meta(max_length=MAX_ROW_COUNT)]


Message = DatasetMessage | TableMessage
MESSAGE_TYPES: dict[str, dict[str, type[Message]]] = {
    "dataset": {"create": CreateDataset, "update": UpdateDataset, "delete": DeleteDataset},
    "table": {
        "create": CreateTable,
        "update": UpdateTable,
        "insert": Insert,
        "delete": DeleteTable,
    },
}


def format_resource(resource: str) -> str:
    """Return `dataset` or `dataset.table` for the REST path `resource`."""
    return ".".join(resource.split("/")[1::2])


def is_within(resource: str, parent_resource: str) -> bool:
    """Return whether `resource` is `parent_resource` or one of its tables."""
    return f"{resource}/".startswith(f"{parent_resource}/")
