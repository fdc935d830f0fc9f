"""Validate, compare and merge table schemas, represented as the REST API's field lists."""

import re
from collections.abc import Iterator
from typing import Any

from etl_common.bigquery.types import normalize_type_name
from schema_consumer.errors import InvalidMessageError, format_value
from schema_consumer.messages.value_conversion import CONVERTERS

type Fields = list[dict[str, Any]]

MAX_RECORD_DEPTH = 15
_TYPES = sorted([*CONVERTERS, "RANGE", "RECORD"])
_MODES = ("NULLABLE", "REQUIRED", "REPEATED")
_COLUMN_NAME = re.compile(r"[^\x00-\x1f!\"$()*,./;?@[\\\]^`{}~]{1,300}")
_RESERVED_PREFIX = re.compile(
    "_TABLE_|_FILE_|_PARTITION|_ROW_TIMESTAMP|__ROOT__|_COLIDENTIFIER"
    "|_CHANGE_(?:SEQUENCE_NUMBER|TYPE|TIMESTAMP)",
    re.IGNORECASE,
)


def get_type(field: dict[str, Any]) -> str:
    """Return the normalized type name of `field`."""
    return normalize_type_name(field.get("type", ""))


def get_mode(field: dict[str, Any]) -> str:
    """Return the mode of `field`, by default NULLABLE."""
    return (field.get("mode") or "NULLABLE").upper()


def get_table_fields(table_resource: dict[str, Any]) -> Fields:
    """Return the columns of a REST table resource."""
    return table_resource.get("schema", {}).get("fields", [])


def get_subfields(field: dict[str, Any]) -> Fields:
    """Return the members of a RECORD or the two bounds of a RANGE. A scalar has none."""
    if get_type(field) == "RANGE":
        element_type = (field.get("rangeElementType") or {}).get("type", "DATE")
        return [{"name": name, "type": element_type} for name in ("start", "end")]
    return field.get("fields") or []


def merge_fields(
    existing_fields: Fields, requested_fields: Fields, *, has_rows: bool, depth: int = 0
) -> Fields:
    """Return `existing_fields` with the additions and changes in `requested_fields`."""
    if depth > MAX_RECORD_DEPTH:
        raise InvalidMessageError(f"records are nested too deeply: over {MAX_RECORD_DEPTH} levels")
    merged_fields = {field["name"].lower(): field for field in existing_fields}
    requested_names = set()
    for index, field in enumerate(requested_fields):
        try:
            if (name := field["name"].lower()) in requested_names:
                reason = f"column {format_value(field['name'])} is listed twice"
                raise InvalidMessageError(reason, "name")
            requested_names.add(name)
            existing = merged_fields.get(name)
            merged = _update_field(existing, field) if existing else _create_field(field, has_rows)
            if get_type(merged) == "RECORD":
                merged["fields"] = merge_fields(
                    existing.get("fields", []) if existing else [],
                    field.get("fields", []),
                    has_rows=has_rows and bool(existing),
                    depth=depth + 1,
                )
                if not merged["fields"]:
                    raise InvalidMessageError("a RECORD needs fields", "fields")
            elif field.get("fields"):
                raise InvalidMessageError("only a RECORD has fields", "fields")
            merged_fields[name] = merged
        except InvalidMessageError as error:
            raise error.prefix_path(f"fields[{index}]") from None
    return list(merged_fields.values())


def list_columns(fields: Fields, prefix: str = "") -> Iterator[tuple[str, str]]:
    """Yield each column's dotted name, and its mode and parameterized type."""
    for field in fields:
        name = prefix + field["name"].lower()
        sizes = [int(field.get(key) or 0) for key in ("maxLength", "precision", "scale")]
        parameters = f"({', '.join(map(str, filter(None, sizes)))})" if any(sizes) else ""
        yield name, f"{get_mode(field)} {get_type(field)}{parameters}"
        yield from list_columns(field.get("fields") or [], f"{name}.")


def find_difference(actual_fields: Fields, expected_fields: Fields) -> str | None:
    """Describe the first column that differs. Column order and descriptions are ignored."""
    actual, expected = dict(list_columns(actual_fields)), dict(list_columns(expected_fields))
    for name in expected | actual:
        if actual.get(name) != expected.get(name):
            return (
                f"column {name} is {actual.get(name, 'absent')} in the table "
                f"and {expected.get(name, 'absent')} in the message"
            )
    return None


def check_same_schema(actual_fields: Fields, expected_fields: Fields) -> None:
    """Reject the creation of a table that exists with other columns."""
    if difference := find_difference(actual_fields, expected_fields):
        reason = f"the table exists with a different schema: {difference}"
        raise InvalidMessageError(reason, "fields")


def _create_field(field: dict[str, Any], has_rows: bool) -> dict[str, Any]:
    """Validate a new column, and return it with a normalized type and mode."""
    name, type_name, mode = field["name"], get_type(field), get_mode(field)
    if not _COLUMN_NAME.fullmatch(name):
        raise InvalidMessageError(f"{format_value(name)} is not a column name", "name")
    if prefix := _RESERVED_PREFIX.match(name):
        reason = f"{format_value(name)} starts with {prefix[0].upper()}, which BigQuery reserves"
        raise InvalidMessageError(reason, "name")
    if type_name not in _TYPES:
        reason = f"{format_value(field.get('type'))} is not a type; use one of {', '.join(_TYPES)}"
        raise InvalidMessageError(reason, "type")
    if mode not in _MODES:
        reason = f"{format_value(field['mode'])} is not a mode; use one of {', '.join(_MODES)}"
        raise InvalidMessageError(reason, "mode")
    if mode == "REQUIRED" and has_rows:
        raise InvalidMessageError("a column added to an existing table cannot be REQUIRED", "mode")
    return field | {"type": type_name, "mode": mode}


def _update_field(existing: dict[str, Any], field: dict[str, Any]) -> dict[str, Any]:
    """Return `existing` with a new description or default value, or relaxed to NULLABLE."""
    updated = dict(existing)
    for key in field.keys() - {"name", "fields"}:
        get_value = {"type": get_type, "mode": get_mode}.get(key)
        current = get_value(existing) if get_value else existing.get(key)
        requested = get_value(field) if get_value else field[key]
        is_relaxation = (key, current, requested) == ("mode", "REQUIRED", "NULLABLE")
        if is_relaxation or key in ("description", "defaultValueExpression"):
            updated[key] = requested
        elif str(current) != str(requested):
            reason = f"cannot change the {key} of {existing['name']} from {current}"
            raise InvalidMessageError(reason, key)
    return updated
