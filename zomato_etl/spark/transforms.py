"""The business rules of the summary, as pure DataFrame functions."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence

from pyspark.sql import Column, DataFrame, Window
from pyspark.sql import functions as F

from zomato_etl.spark.schema import COLUMNS, FIELDS, NOT_AVAILABLE

TEXT_COLUMNS = [field.column for field in FIELDS if field.type == "string"]
EXCLUSION_REASONS = ("duplicates", "blank_cuisines", "other_countries")

_COLOUR_UPPER_BOUNDS = ((2.5, "Red"), (3.5, "Amber"), (4.0, "Light Green"), (4.5, "Green"))


def classify_rows(
    raw_rows: DataFrame,
    countries: Mapping[str, str],
    country_filters: Mapping[str, str],
    extra_columns: Sequence[str] = (),
) -> DataFrame:
    """Add `p_country_name` and `exclusion_reason`, which is null for a row of the summary."""
    tie_breakers = [column for column in COLUMNS if column not in ("restaurant_id", "votes")]
    # restaurant_id is first because Spark's sort compares only the first key's prefix quickly.
    best_first = Window.partitionBy("restaurant_id", "filedate").orderBy(
        "is_blank", F.desc("votes"), F.desc("aggregate_rating"), *tie_breakers, *extra_columns
    )
    country_name = F.coalesce(_look_up(countries, F.col("country_code")), F.lit(NOT_AVAILABLE))
    reason = F.when(F.col("is_blank"), "blank_cuisines").when(F.col("rank_") > 1, "duplicates")
    if active_filters := {filedate: name for filedate, name in country_filters.items() if name}:
        selected_name = _look_up(active_filters, F.col("filedate"))
        reason = reason.when(country_name != selected_name, "other_countries")
    return (
        raw_rows.withColumn("is_blank", F.expr("coalesce(btrim(cuisines, ', \t'), '') = ''"))
        .withColumn("rank_", F.row_number().over(best_first))
        .withColumns({"p_country_name": country_name, "exclusion_reason": reason})
    )


def build_summary(
    classified_rows: DataFrame,
    indian_cuisines: Sequence[str],
    user: str,
    extra_columns: Sequence[str] = (),
) -> DataFrame:
    """Return the rows and columns of the summary."""
    # Module 1 trims values, so a blank string is an empty CSV field, which is read as null.
    base_columns = [
        F.expr(f"coalesce({column}, '{NOT_AVAILABLE}') as {column}")
        if column in TEXT_COLUMNS
        else F.col(column)
        for column in COLUMNS
    ]
    return classified_rows.where("exclusion_reason is null").select(
        *base_columns,
        derive_rating_colour(F.col("aggregate_rating")).alias("m_rating_colour"),
        derive_cuisine_group(F.col("cuisines"), indian_cuisines).alias("m_cuisines"),
        F.current_timestamp().alias("create_datetime"),
        F.lit(user).alias("user_id"),
        *extra_columns,
        F.col("filedate").alias("p_filedate"),
        "p_country_name",
    )


def derive_rating_colour(rating: Column) -> Column:
    """Map the numeric `rating`, since the text can be in any language. 0 means unrated."""
    colour = F.when(rating.isNull() | (rating <= 0), NOT_AVAILABLE)
    for upper_bound, name in _COLOUR_UPPER_BOUNDS:
        colour = colour.when(rating < upper_bound, name)
    return colour.otherwise("Gold")


def derive_cuisine_group(cuisines: Column, indian_cuisines: Sequence[str]) -> Column:
    """Return Indian if a name in `cuisines`, in lower case, is one of `indian_cuisines`."""
    listed_names = F.split(F.lower(cuisines), r"\s*,\s*")
    indian_names = F.split(F.lit(",".join(indian_cuisines) or "\n"), ",")
    is_indian = F.arrays_overlap(listed_names, indian_names)
    return F.when(is_indian, "Indian").otherwise("World Cuisines")


def _look_up(mapping: Mapping[str, str], key: Column) -> Column:
    """Return the value of `key` in `mapping`, or null. Unlike a join, this starts no Spark job."""
    # str_to_map would load ICU's case tables, which takes half a second.
    literal_map = F.map_from_arrays(_build_array(mapping), _build_array(mapping.values()))
    return F.try_element_at(literal_map, key.cast("string"))


def _build_array(texts: Iterable[str]) -> Column:
    """Return `texts`, which have no line breaks, as an array. One literal is one Py4J call."""
    return F.split(F.lit("\n".join(texts)), "\n")
