"""Infer the columns that a row has and its table lacks, for `--on-new-field add`."""

from typing import Any

from schema_consumer.messages.decoder import Number
from schema_consumer.messages.table_schema import Fields, get_type

_TYPE_NAMES = {bool: "BOOLEAN", int: "INTEGER", Number: "FLOAT", str: "STRING", dict: "RECORD"}


def infer_new_fields(fields: Fields, records: list[Any]) -> Fields:
    """Return the `fields` of an update that adds the unknown keys of `records`.

    A key whose values are all null or empty has no type, and is omitted.
    """
    existing_fields = {field["name"].lower(): field for field in fields}
    values_by_key: dict[str, list[Any]] = {}
    for record in records:
        for key, value in record.items() if type(record) is dict else ():
            values_by_key.setdefault(key, []).append(value)
    new_fields = []
    for key, values in values_by_key.items():
        elements = [
            element
            for value in values
            for element in (value if type(value) is list else [value])
            if element is not None
        ]
        if existing := existing_fields.get(key.lower()):
            is_record = get_type(existing) == "RECORD"
            if is_record and (subfields := infer_new_fields(existing["fields"], elements)):
                new_fields.append({"name": existing["name"], "fields": subfields})
        elif field := _infer_field(key, elements):
            is_repeated = any(type(value) is list for value in values)
            new_fields.append(field | {"mode": "REPEATED" if is_repeated else "NULLABLE"})
    return new_fields


def remove_empty_unknown_keys(fields: Fields, value: Any) -> Any:
    """Return `value` without the keys that have neither a column nor any data."""
    if type(value) is list:
        return [remove_empty_unknown_keys(fields, element) for element in value]
    if type(value) is not dict:
        return value
    fields_by_name = {field["name"].lower(): field for field in fields}
    record = {}
    for key, member in value.items():
        field = fields_by_name.get(key.lower())
        if field and get_type(field) == "RECORD":
            record[key] = remove_empty_unknown_keys(field["fields"], member)
        elif field or _has_data(member):
            record[key] = member
    return record


def _infer_field(name: str, elements: list[Any]) -> dict[str, Any] | None:
    """Return a column whose type can store all of `elements`, or None if they have no data."""
    if not _has_data(elements):
        return None
    type_names = {_TYPE_NAMES.get(type(element), "JSON") for element in elements}
    if type_names == {"RECORD"}:
        return {"name": name, "type": "RECORD", "fields": infer_new_fields([], elements)}
    if type_names == {"INTEGER", "FLOAT"}:
        return {"name": name, "type": "FLOAT"}
    if type_names & {"RECORD", "JSON"}:
        return {"name": name, "type": "JSON"}
    return {"name": name, "type": type_names.pop() if len(type_names) == 1 else "STRING"}


def _has_data(value: Any) -> bool:
    """Return whether `value` contains a scalar other than null."""
    if isinstance(value, dict | list):
        return any(map(_has_data, value.values() if isinstance(value, dict) else value))
    return value is not None
