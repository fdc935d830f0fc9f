"""The setting `extra_fields`, which adds JSON fields as columns."""

import math
import re
from typing import Annotated, Any

import msgspec

from etl_common.errors import UsageError
from zomato_etl.app.parsing.restaurants import clean_text
from zomato_etl.spark.schema import COLUMNS, DERIVED_COLUMNS, PARTITION_COLUMNS

_PYTHON_TYPES: dict[str, Any] = {
    "string": str,
    "int": Annotated[int, msgspec.Meta(ge=-(2**31), le=2**31 - 1)],
    "bigint": Annotated[int, msgspec.Meta(ge=-(2**63), le=2**63 - 1)],
    "double": float,
    "boolean": bool,
}
_SPECIFICATION = re.compile(
    r"(?P<path>[^\s:]+)\s*:\s*(?P<type>\w+)(?:\s+as\s+(?P<alias>\S+))?", re.IGNORECASE
)
_COLUMN_NAME = re.compile(r"[a-z][a-z0-9_]{0,127}")
_RESERVED_NAMES = {
    *COLUMNS,
    *DERIVED_COLUMNS,
    *PARTITION_COLUMNS,
    *("filedate", "is_blank", "rank_", "exclusion_reason"),
}


class ExtraColumn(msgspec.Struct, frozen=True):
    """A column, its Hive type and its path in a restaurant. Without a path, it is always null."""

    name: str
    type: str
    json_path: str = ""


def parse_extra_fields(text: str) -> list[ExtraColumn]:
    """Parse comma-separated specifications of the form `path:type` or `path:type as name`."""
    columns: dict[str, ExtraColumn] = {}
    for specification in filter(None, map(str.strip, text.split(","))):
        prefix = f"extra_fields: {specification!r}"
        match = _SPECIFICATION.fullmatch(specification)
        if not match or match["type"].lower() not in _PYTHON_TYPES:
            raise UsageError(
                f"{prefix}: expected PATH:TYPE or PATH:TYPE as NAME, where TYPE is one of"
                f" {', '.join(_PYTHON_TYPES)}"
            )
        name = (match["alias"] or match["path"].rpartition(".")[2]).lower()
        if not _COLUMN_NAME.fullmatch(name) or name in _RESERVED_NAMES or name in columns:
            raise UsageError(
                f"{prefix}: the column name {name!r} is invalid or in use; append `as NAME`"
            )
        columns[name] = ExtraColumn(name, match["type"].lower(), match["path"])
    return list(columns.values())


def merge_extra_columns(
    existing_columns: list[ExtraColumn], configured_columns: list[ExtraColumn]
) -> list[ExtraColumn]:
    """Return `existing_columns` and then the new ones, because CSV columns are positional."""
    columns = {column.name: ExtraColumn(column.name, column.type) for column in existing_columns}
    for column in configured_columns:
        if (existing_type := columns.get(column.name, column).type) != column.type:
            raise UsageError(
                f"extra_fields: the column {column.name} has the type {existing_type}, which cannot"
                f" change to {column.type}; append `as NAME` to add a new column"
            )
        columns[column.name] = column
    return list(columns.values())


def extract_extra_value(fields: dict[str, Any], column: ExtraColumn) -> str | int | float | None:
    """Return the CSV value of `column`. Raise ValidationError if it has another type."""
    value: Any = fields
    for key in column.json_path.split("."):
        value = value.get(key) if isinstance(value, dict) else None
    if value is None or not column.json_path:
        return None
    text = clean_text(value if isinstance(value, str) else msgspec.json.encode(value).decode())
    if text is None:
        return None
    converted = msgspec.convert(text, _PYTHON_TYPES[column.type], strict=False)
    if isinstance(converted, bool):
        return str(converted).lower()
    return None if isinstance(converted, float) and not math.isfinite(converted) else converted
