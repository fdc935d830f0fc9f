"""Validate the staged summary before it is published."""

from __future__ import annotations

from dataclasses import replace

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from zomato_etl.spark.contract import GroupCount, RowCounts
from zomato_etl.spark.schema import PARTITION_COLUMNS
from zomato_etl.spark.transforms import TEXT_COLUMNS

_GROUP_COLUMNS = [*PARTITION_COLUMNS, "m_rating_colour", "m_cuisines"]


class QualityCheckError(Exception):
    """The staged summary violates a rule."""


def validate_staged_summary(staged_rows: DataFrame, counts: RowCounts) -> list[GroupCount]:
    """Check `staged_rows` in one query, and return the row count of each group.

    `counts` has every count except `rows_out`.
    """
    text_columns = [*TEXT_COLUMNS, *_GROUP_COLUMNS, "user_id"]
    has_blank = " or ".join(f"coalesce(trim({column}), '') = ''" for column in text_columns)
    groups = (
        staged_rows.selectExpr(*_GROUP_COLUMNS, "restaurant_id", f"{has_blank} as has_blank")
        .selectExpr("*", "count(*) over (partition by restaurant_id, p_filedate) as copy_count")
        .groupBy(*_GROUP_COLUMNS)
        .agg(
            F.expr("count(*) as row_count"),
            F.expr("count_if(has_blank) as blank_count"),
            F.expr("count_if(restaurant_id is null) as null_id_count"),
            F.expr("max(if(copy_count > 1, restaurant_id, null)) as repeated_id"),
        )
        .collect()
    )
    if blank_count := sum(group.blank_count for group in groups):
        raise QualityCheckError(f"{blank_count:,} rows have a blank string")
    for group in groups:
        if group.null_id_count:
            raise QualityCheckError(f"restaurant_id is null in filedate {group.p_filedate}")
        if group.repeated_id is not None:
            raise QualityCheckError(
                f"restaurant_id {group.repeated_id} is repeated in filedate {group.p_filedate}"
            )

    counts = replace(counts, rows_out=sum(group.row_count for group in groups))
    if counts.rows_in != counts.sum_outcomes():
        raise QualityCheckError(
            f"module 1 read {counts.rows_in:,} records, but {counts.format_outcomes()} make"
            f" {counts.sum_outcomes():,}; if files of the raw table were changed, run"
            " `zomato rebuild`"
        )
    return [GroupCount(*group[: len(GroupCount._fields)]) for group in groups]
