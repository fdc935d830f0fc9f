"""The types of the Zomato API's JSON, and the typed decoder for regular responses."""

import re
from collections.abc import Sequence
from typing import Annotated, Any

import msgspec
from msgspec import UNSET, Meta, Struct, UnsetType

from zomato_etl.spark.schema import COLUMNS, FIELDS

Id = Annotated[int, Meta(ge=0, le=2**63 - 1)]
Count = Annotated[int, Meta(ge=0, le=2**31 - 1)]
# A decimal that arrives as a string stays one, so the CSV has the digits that the API sent.
# `find_invalid_decimal` validates those strings, because a pattern in the type is slow per value.
Latitude = str | Annotated[int, Meta(ge=-90, le=90)] | Annotated[float, Meta(ge=-90, le=90)]
Longitude = str | Annotated[int, Meta(ge=-180, le=180)] | Annotated[float, Meta(ge=-180, le=180)]
RatingValue = str | Annotated[int, Meta(ge=0, le=5)] | Annotated[float, Meta(ge=0, le=5)]
type Row = tuple[str | int | float | None, ...]

_FRACTION = r"(?:\.[0-9]++)?+(?:[eE]-[0-9]{1,2})?+"
# For each decimal column, a pattern for any number of its values, each with a line break.
_DECIMAL_PATTERNS = {
    COLUMNS.index(column): re.compile(rf"(?:(?:{pattern})\n)*+")
    for column, pattern in {
        "longitude": rf"[-+]?0*(?:(?:1[0-7]|[1-9])?[0-9]{_FRACTION}|180(?:\.0+)?)",
        "latitude": rf"[-+]?0*(?:[1-8]?[0-9]{_FRACTION}|90(?:\.0+)?)",
        "aggregate_rating": r"[0-4](?:\.[0-9]+)?|5(?:\.0+)?",
    }.items()
}
# Hive's CSV reader cannot read a line break or NUL, and DEL is the table's escape character.
_UNSTORABLE_CHARACTER = re.compile(r"\r\n|[\r\n\x00\x7f]")


class Location(Struct, gc=False):
    """The `location` object of a restaurant."""

    country_id: Count | None = None
    city: str | None = None
    address: str | None = None
    locality: str | None = None
    locality_verbose: str | None = None
    longitude: Longitude | None = None
    latitude: Latitude | None = None


class Rating(Struct, gc=False):
    """The `user_rating` object of a restaurant."""

    aggregate_rating: RatingValue | None = None
    rating_text: str | None = None
    votes: Count | None = None


class Reference(Struct, gc=False):
    """The `R` object, which repeats the id."""

    res_id: Id | None = None


class Restaurant(Struct, gc=False):
    """The fields of a restaurant that become columns."""

    id: Id | None = None
    reference: Reference | None = msgspec.field(default=None, name="R")
    name: str | None = None
    location: Location | None = None
    cuisines: str | None = None
    average_cost_for_two: Id | None = None
    currency: str | None = None
    has_table_booking: Count | None = None
    has_online_delivery: Count | None = None
    is_delivering_now: Count | None = None
    switch_to_order_menu: Count | None = None
    price_range: Count | None = None
    user_rating: Rating | None = None


class _Entry(Restaurant, gc=False):
    """A response, an API error, a restaurant or the envelope `{"restaurant": ...}`."""

    restaurants: list[_Entry] | UnsetType = UNSET
    nearby_restaurants: list[_Entry] | UnsetType = UNSET
    best_rated_restaurant: list[_Entry] | UnsetType = UNSET
    code: Any = UNSET
    message: Any = UNSET
    restaurant: Restaurant | None = None


class Reject(Struct):
    """A record that cannot be converted to a row."""

    reason: str
    record: Any


class SkippedEntry(Struct):
    """An entry without restaurants: an API error with its message, or an empty page."""

    api_error: str | None = None


class IrregularInputError(Exception):
    """The JSON is valid, but only `lenient_records` can interpret it."""


_TYPED_DECODER = msgspec.json.Decoder(_Entry | list[_Entry], strict=False)
_EMPTY_LOCATION, _EMPTY_RATING = Location(), Rating()


def decode_regular_chunk(chunk: bytes) -> list[Row | SkippedEntry]:
    """Return the items of `chunk`. Raise IrregularInputError unless all have the API's form."""
    try:
        values = _TYPED_DECODER.decode_lines(chunk)
    except msgspec.ValidationError:
        raise IrregularInputError from None
    items: list[Row | SkippedEntry] = []
    for value in values:
        for entry in value if isinstance(value, list) else [value]:
            lists = (entry.restaurants, entry.nearby_restaurants, entry.best_rated_restaurant)
            if any(lists):
                for records in lists:
                    items += map(_build_regular_row, records or ())
            elif entry.restaurant or entry.user_rating or entry.cuisines is not None:
                items.append(_build_regular_row(entry))
            elif entry.code is not UNSET and entry.message is not UNSET:
                items.append(SkippedEntry(str(entry.message)))
            elif lists != (UNSET, UNSET, UNSET):
                items.append(SkippedEntry())
            else:
                raise IrregularInputError
    if find_invalid_decimal([item for item in items if isinstance(item, tuple)]):
        raise IrregularInputError
    return items


def _build_regular_row(entry: _Entry) -> Row:
    """Return the row of `entry`. A missing object may be present as flattened keys."""
    restaurant = entry.restaurant or entry
    if restaurant.id is None or restaurant.location is None or restaurant.user_rating is None:
        raise IrregularInputError
    return build_row(restaurant)


def build_row(restaurant: Restaurant) -> Row:
    """Return the values of `spark.schema.FIELDS`."""
    location = restaurant.location or _EMPTY_LOCATION
    rating = restaurant.user_rating or _EMPTY_RATING
    return (
        restaurant.id,
        clean_text(restaurant.name),
        location.country_id,
        clean_text(location.city),
        clean_text(location.address),
        clean_text(location.locality),
        clean_text(location.locality_verbose),
        location.longitude,
        location.latitude,
        clean_text(restaurant.cuisines),
        restaurant.average_cost_for_two,
        clean_text(restaurant.currency),
        restaurant.has_table_booking,
        restaurant.has_online_delivery,
        restaurant.is_delivering_now,
        restaurant.switch_to_order_menu,
        restaurant.price_range,
        rating.aggregate_rating,
        clean_text(rating.rating_text),
        rating.votes,
    )


def find_invalid_decimal(rows: Sequence[Row]) -> str | None:
    """Return the JSON path of a field with a string that is not a decimal in range, if any."""
    for index, pattern in _DECIMAL_PATTERNS.items():
        values = [value for row in rows if isinstance(value := row[index], str)]
        text = "\n".join([*values, ""])
        if text.count("\n") != len(values) or not pattern.fullmatch(text):
            return FIELDS[index].json_path
    return None


def clean_text(text: str | None) -> str | None:
    """Return `text` trimmed and on one line, or None if it is blank."""
    if not text:
        return None
    return (text if text.isprintable() else _UNSTORABLE_CHARACTER.sub(" ", text)).strip() or None
