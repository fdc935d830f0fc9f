"""Interpret JSON record by record: mistyped values, flattened keys, rejects and extra fields."""

import re
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import msgspec

from zomato_etl.app.parsing.extra_fields import ExtraColumn, extract_extra_value
from zomato_etl.app.parsing.restaurants import (
    Reject,
    Restaurant,
    Row,
    SkippedEntry,
    build_row,
    find_invalid_decimal,
)

_LIST_KEYS = ("restaurants", "nearby_restaurants", "best_rated_restaurant")
_RESTAURANT_KEYS = ("restaurant", "R", "user_rating", "cuisines")
_FLAG_KEYS = (
    "has_table_booking",
    "has_online_delivery",
    "is_delivering_now",
    "switch_to_order_menu",
)
_GROUPED_NUMBER_KEYS = ("average_cost_for_two", "votes")
_NUMERIC_KEYS = {
    *_FLAG_KEYS,
    *_GROUPED_NUMBER_KEYS,
    *("country_id", "longitude", "latitude", "price_range", "aggregate_rating"),
}
_FLAG_VALUES = {"true": "1", "yes": "1", "false": "0", "no": "0"}
_GROUPED_NUMBER = re.compile(r"\d{1,3}(,\d\d\d?)*,\d{3}")
_NON_FINITE_NUMBER = re.compile(r"[-+]?(nan|inf|infinity)", re.IGNORECASE)
_UNRECOGNIZED_REASON = "not a Zomato restaurant, response or API error"
_UNTYPED_DECODER = msgspec.json.Decoder(float_hook=str)


class Record(NamedTuple):
    """A restaurant's `fields`, without envelope or flattened keys, and its `original` JSON."""

    fields: dict[str, Any]
    original: Any


class InvalidExtraValue(NamedTuple):
    """A value that does not have the type of the extra column `column`. It is loaded as null."""

    column: str


type Item = Row | Reject | SkippedEntry | InvalidExtraValue


def decode_irregular_chunk(chunk: bytes, extra_columns: Sequence[ExtraColumn]) -> list[Item]:
    """Return the items of `chunk`, rejecting only the records that cannot be converted."""
    items: list[Item] = []
    for record in iterate_records(chunk):
        items += _convert_record(record, extra_columns) if isinstance(record, Record) else [record]
    return items


def iterate_records(chunk: bytes) -> Iterator[Record | Reject | SkippedEntry]:
    """Yield the restaurants of `chunk`, and its entries without any."""
    for value in _UNTYPED_DECODER.decode_lines(chunk):
        for entry in value if isinstance(value, list) else [value]:
            yield from _classify_entry(entry)


def _classify_entry(original: Any) -> Iterator[Record | Reject | SkippedEntry]:
    """Yield the items of one top-level entry."""
    if not isinstance(original, dict):
        yield Reject(_UNRECOGNIZED_REASON, original)
        return
    entry = _unflatten_keys(original)
    lists = [entry[key] for key in _LIST_KEYS if entry.get(key)]
    if lists and all(isinstance(records, list | dict) for records in lists):
        for records in lists:
            # Older responses number their restaurants: {"1": {...}, "2": {...}}.
            yield from map(
                _unwrap_record, records.values() if isinstance(records, dict) else records
            )
    elif any(entry.get(key) is not None for key in _RESTAURANT_KEYS):
        yield _unwrap_record(original)
    elif "code" in entry and "message" in entry:
        yield SkippedEntry(str(entry["message"]))
    elif "id" in entry and isinstance(entry.get("location"), dict):
        yield _unwrap_record(original)
    elif rejects := list(_reject_nested_records(entry, "")):
        yield from rejects
    elif not lists and any(key in entry for key in ("results_found", *_LIST_KEYS)):
        yield SkippedEntry()
    else:
        yield Reject(_UNRECOGNIZED_REASON, original)


def _reject_nested_records(entry: dict[str, Any], parent_path: str) -> Iterator[Reject]:
    """Reject each object of each list in `entry`, with the path of that list."""
    for key, value in entry.items():
        if isinstance(value, dict):
            yield from _reject_nested_records(value, f"{parent_path}{key}.")
        elif isinstance(value, list):
            reason = f"the record is under the unknown key {parent_path + key!r}"
            yield from (Reject(reason, record) for record in value if isinstance(record, dict))


def _unwrap_record(original: Any) -> Record | Reject:
    """Return the restaurant in `original`, which may be an envelope."""
    if not isinstance(original, dict):
        return Reject(_UNRECOGNIZED_REASON, original)
    fields = _unflatten_keys(original)
    if isinstance(fields.get("restaurant"), dict):
        fields = _unflatten_keys(fields["restaurant"])
    return Record(fields, original)


def _unflatten_keys(fields: dict[str, Any]) -> dict[str, Any]:
    """Nest keys such as `location.city`, as `pandas.json_normalize` writes them, by one level."""
    if "." not in "".join(fields):
        return fields
    nested_fields = {key: value for key, value in fields.items() if "." not in key}
    for key, value in fields.items():
        parent_key, separator, child_key = key.partition(".")
        if separator:
            parent = nested_fields.get(parent_key)
            siblings = parent if isinstance(parent, dict) else {}
            nested_fields[parent_key] = {**siblings, child_key: value}
    return nested_fields


def _convert_record(record: Record, extra_columns: Sequence[ExtraColumn]) -> Iterator[Item]:
    """Yield the row or the reject of `record`, and a marker for each invalid extra value."""
    try:
        row = _convert_leniently(record.fields)
    except msgspec.ValidationError as error:
        yield Reject(str(error).replace("`", "").replace("$.", ""), record.original)
        return
    if row[0] is None:
        yield Reject("the restaurant has no id", record.original)
        return
    extra_values = []
    for column in extra_columns:
        try:
            extra_values.append(extract_extra_value(record.fields, column))
        except msgspec.ValidationError:
            extra_values.append(None)
            yield InvalidExtraValue(column.name)
    yield (*row, *extra_values)


def _convert_leniently(fields: dict[str, Any]) -> Row:
    """Convert `fields` as they are, or else with their scalars normalized."""
    try:
        return _convert_fields(fields)
    except msgspec.ValidationError:
        return _convert_fields(_normalize_scalars(fields))


def _convert_fields(fields: dict[str, Any]) -> Row:
    """Return the row of `fields`. Raise ValidationError for an invalid value."""
    restaurant = msgspec.convert(fields, Restaurant, strict=False)
    if restaurant.id is None and restaurant.reference:
        restaurant.id = restaurant.reference.res_id
    row = build_row(restaurant)
    if json_path := find_invalid_decimal([row]):
        raise msgspec.ValidationError(f"Expected a number in range - at {json_path}")
    return row


def _normalize_scalars(value: Any, key: str = "") -> Any:
    """Replace each scalar by a trimmed string, which converts to a number or a string."""
    if isinstance(value, dict):
        return {name: _normalize_scalars(child, name) for name, child in value.items()}
    if isinstance(value, list):
        if key == "cuisines" and all(isinstance(name, str) for name in value):
            return ", ".join(value)
        return value or None
    if value is None:
        return None
    text = str(value).lower() if isinstance(value, bool) else str(value).strip()
    if key in _NUMERIC_KEYS and _NON_FINITE_NUMBER.fullmatch(text):
        return None
    if key in _FLAG_KEYS:
        return _FLAG_VALUES.get(text.lower(), text) or None
    if key in _GROUPED_NUMBER_KEYS and _GROUPED_NUMBER.fullmatch(text):
        return text.replace(",", "")
    return text or None
