"""The twenty fields of a restaurant, in the order of the CSV files and of both tables."""

from typing import NamedTuple


class Field(NamedTuple):
    """A CSV header, its Hive column, its type in the summary and its path in the API's JSON."""

    header: str
    column: str
    type: str
    json_path: str


FIELDS = (
    Field("Restaurant ID", "restaurant_id", "bigint", "id"),
    Field("Restaurant Name", "restaurant_name", "string", "name"),
    Field("Country Code", "country_code", "int", "location.country_id"),
    Field("City", "city", "string", "location.city"),
    Field("Address", "address", "string", "location.address"),
    Field("Locality", "locality", "string", "location.locality"),
    Field("Locality Verbose", "locality_verbose", "string", "location.locality_verbose"),
    Field("Longitude", "longitude", "double", "location.longitude"),
    Field("Latitude", "latitude", "double", "location.latitude"),
    Field("Cuisines", "cuisines", "string", "cuisines"),
    Field("Average Cost for two", "average_cost_for_two", "bigint", "average_cost_for_two"),
    Field("Currency", "currency", "string", "currency"),
    Field("Has Table booking", "has_table_booking", "int", "has_table_booking"),
    Field("Has Online delivery", "has_online_delivery", "int", "has_online_delivery"),
    Field("Is delivering now", "is_delivering_now", "int", "is_delivering_now"),
    Field("Switch to order menu", "switch_to_order_menu", "int", "switch_to_order_menu"),
    Field("Price range", "price_range", "int", "price_range"),
    Field("Aggregate rating", "aggregate_rating", "double", "user_rating.aggregate_rating"),
    Field("Rating text", "rating_text", "string", "user_rating.rating_text"),
    Field("Votes", "votes", "int", "user_rating.votes"),
)
COLUMNS = [field.column for field in FIELDS]
DERIVED_COLUMNS = ["m_rating_colour", "m_cuisines", "create_datetime", "user_id"]
PARTITION_COLUMNS = ["p_filedate", "p_country_name"]
NOT_AVAILABLE = "NA"
