"""Convert whole rows according to a table's schema, including nested and repeated records."""

from functools import partial
from typing import Any

from schema_consumer.errors import InvalidMessageError, format_value
from schema_consumer.messages.table_schema import Fields, get_mode, get_subfields, get_type
from schema_consumer.messages.value_conversion import (
    CONVERTERS,
    Converter,
    convert_decimal,
    convert_string,
)

MAX_INSERT_ID_LENGTH = 128
UNKNOWN_COLUMN_REASON = "no such column in the table"
_CONVERSION_ERRORS = (InvalidMessageError, ValueError, TypeError, ArithmeticError)


def get_insert_id(row: Any) -> str | None:
    """Validate the keys of an element of `rows`, and return its `insertId`, if any."""
    if type(row) is not dict or "json" not in row:
        raise InvalidMessageError("a row is an object with its columns under 'json'")
    if len(row) > 1 + ("insertId" in row):
        unknown_key = min(row.keys() - {"json", "insertId"})
        raise InvalidMessageError("a row takes only 'insertId' and 'json'", unknown_key)
    value = row.get("insertId")
    if value is None or value == "":
        return None
    if type(value) in (dict, list, bool) or len(insert_id := str(value)) > MAX_INSERT_ID_LENGTH:
        reason = f"expected text of at most {MAX_INSERT_ID_LENGTH} characters"
        raise InvalidMessageError(reason, "insertId")
    return insert_id


def get_protobuf_name(column_name: str) -> str:
    """Return `column_name`, or a substitute if it is not a valid protobuf field name."""
    is_valid = column_name.isascii() and column_name.isidentifier()
    return column_name if is_valid else f"column_{column_name.encode().hex()}"


def build_record_converter(fields: Fields) -> Converter:
    """Return the function that converts a row or a record. Its result has protobuf field names."""
    converters = {field["name"]: _build_column_converter(field) for field in fields}
    fields_by_lower_name = {field["name"].lower(): field for field in fields}
    required_names = [field["name"] for field in fields if get_mode(field) == "REQUIRED"]
    names_with_default = {field["name"] for field in fields if field.get("defaultValueExpression")}
    needs_renaming = any(get_protobuf_name(name) != name for name in converters)

    def normalize_keys(record: dict[str, Any]) -> dict[str, Any]:
        """Match keys to columns case-insensitively, as BigQuery does."""
        result = {}
        for key, value in record.items():
            if not (field := fields_by_lower_name.get(key.lower())):
                raise InvalidMessageError(UNKNOWN_COLUMN_REASON, key)
            if field["name"] in result:
                raise InvalidMessageError("the column is given twice", key)
            result[field["name"]] = value
        return result

    def convert_record(record: Any) -> dict[str, Any]:
        """Convert each member. A null is omitted unless its column has a default value."""
        if type(record) is not dict:
            raise InvalidMessageError("expected an object", detail=format_value(record))
        result = {}
        for name, value in record.items():
            if name not in converters:
                return convert_record(normalize_keys(record))
            if value is not None:
                try:
                    result[name] = converters[name](value)
                except _CONVERSION_ERRORS as error:
                    field = fields_by_lower_name[name.lower()]
                    raise _build_value_error(error, value, field).prefix_path(name) from None
            elif name in names_with_default:
                result[name] = None
        for name in required_names:
            if result.get(name) is None and (name in result or name not in names_with_default):
                raise InvalidMessageError("a required value is missing", name)
        if needs_renaming:
            return {get_protobuf_name(name): value for name, value in result.items()}
        return result

    return convert_record


def _build_column_converter(field: dict[str, Any]) -> Converter:
    """Return the function that converts a value of the column `field`."""
    type_name = get_type(field)
    if subfields := get_subfields(field):
        convert_element = build_record_converter(subfields)
    elif field.get("precision") and type_name.endswith("NUMERIC"):
        scale = int(field.get("scale") or 0)
        limit = 10 ** (int(field["precision"]) - scale)
        convert_element = partial(convert_decimal, limit=limit, scale=scale)
    else:
        convert_element = CONVERTERS.get(type_name, convert_string)

    def convert_list(values: Any) -> list[Any]:
        """Convert each element of a REPEATED column."""
        if type(values) is not list:
            raise InvalidMessageError("expected a list", detail=format_value(values))
        result: list[Any] = []
        try:
            for value in values:
                if value is None:
                    raise InvalidMessageError("a list cannot hold a null")
                result.append(convert_element(value))
        except _CONVERSION_ERRORS as error:
            raise _build_value_error(error, value, field).prefix_path(f"[{len(result)}]") from None
        return result

    return convert_list if get_mode(field) == "REPEATED" else convert_element


def _build_value_error(error: Exception, value: Any, field: dict[str, Any]) -> InvalidMessageError:
    """Return the error that reports why `value` is invalid for `field`."""
    if isinstance(error, InvalidMessageError):
        return error
    cause = f" ({error})" if str(error) else ""
    return InvalidMessageError(f"not a valid {get_type(field)}{cause}", detail=format_value(value))
