"""The summary's rules, validation and publication, called directly on a local Spark."""

import pytest

from etl_common.spark.session import open_spark_session
from zomato_etl.spark import transforms
from zomato_etl.spark.contract import RowCounts
from zomato_etl.spark.partition_publisher import PartitionPublisher
from zomato_etl.spark.quality_checks import QualityCheckError, validate_staged_summary
from zomato_etl.spark.schema import FIELDS

DEFAULT_VALUES = {
    "restaurant_id": "1",
    "cuisines": "'Cafe'",
    "country_code": "1",
    "filedate": "'20190609'",
}


@pytest.fixture(scope="module")
def spark():
    with open_spark_session("spark", "rules", {"spark.sql.shuffle.partitions": "1"}) as session:
        yield session


def build_summary(spark, rows, country_filters=None):
    """Return the summary of `rows`, whose values are SQL literals by column name."""
    types = {field.column: field.type for field in FIELDS} | {"filedate": "string"}
    tuples = (
        ", ".join(
            f"cast({(DEFAULT_VALUES | row).get(name, 'null')} as {types[name]})" for name in types
        )
        for row in rows
    )
    raw_rows = spark.sql(f"select * from values ({'), ('.join(tuples)}) as raw({', '.join(types)})")
    classified_rows = transforms.classify_rows(
        raw_rows, {"1": "India", "14": "Australia"}, country_filters or {}
    )
    return transforms.build_summary(classified_rows, ["goan", "indian", "north indian"], "etl")


def derive_column(spark, source_column, values, derived_column):
    rows = [{"restaurant_id": index, source_column: value} for index, value in enumerate(values)]
    return [row[derived_column] for row in sorted(build_summary(spark, rows).collect())]


def test_rating_colour_at_each_boundary(spark):
    expected = {"null": "NA", 0: "NA", 1.8: "Red", 2.4: "Red", 2.5: "Amber", 3.4: "Amber"}
    expected |= {
        3.5: "Light Green",
        3.9: "Light Green",
        4: "Green",
        4.4: "Green",
        4.5: "Gold",
        5: "Gold",
    }
    assert derive_column(spark, "aggregate_rating", expected, "m_rating_colour") == list(
        expected.values()
    )


def test_cuisine_group_matches_whole_names_in_any_case(spark):
    values = ["'Cafe, NORTH indian'", "'Goan'", "'Indian Ocean, Indonesian'"]
    assert derive_column(spark, "cuisines", values, "m_cuisines") == [
        "Indian",
        "Indian",
        "World Cuisines",
    ]


def test_rows_with_blank_cuisines_are_excluded(spark):
    assert derive_column(spark, "cuisines", ["null", "' '", "', '", "'Cafe'"], "restaurant_id") == [
        3
    ]


def test_unknown_country_is_na(spark):
    assert derive_column(spark, "country_code", [14, 17, "null"], "p_country_name") == [
        "Australia",
        "NA",
        "NA",
    ]


def test_null_strings_become_na_and_null_numbers_stay_null(spark):
    (row,) = build_summary(spark, [{}]).collect()
    assert (row.restaurant_name, row.city, row.currency, row.votes) == ("NA", "NA", "NA", None)


def test_duplicate_with_most_votes_wins_and_ties_go_by_name(spark):
    rows = [
        {"restaurant_name": f"'{name}'", "votes": votes}
        for name, votes in [("a", 9), ("c", 10), ("b", 10)]
    ]
    assert [row.restaurant_name for row in build_summary(spark, rows).collect()] == ["b"]


def test_country_filter_applies_to_its_filedate_only(spark):
    rows = [
        {"restaurant_id": code, "country_code": code, "filedate": day}
        for code in (1, 14)
        for day in (1, 2)
    ]
    summary = build_summary(spark, rows, {"1": "India", "2": ""}).select(
        "p_filedate", "restaurant_id"
    )
    assert sorted(map(tuple, summary.collect())) == [("1", 1), ("2", 1), ("2", 14)]


def test_validation_rejects_a_repeated_key(spark):
    summary = build_summary(spark, [{}])
    with pytest.raises(QualityCheckError, match="restaurant_id 1 is repeated in filedate 20190609"):
        validate_staged_summary(summary.union(summary), RowCounts(2))


class FailingFileSystem:
    """Raises on the rename of the staged partition."""

    def __init__(self, file_system):
        self._file_system = file_system

    def __getattr__(self, name):
        return getattr(self._file_system, name)

    def rename(self, source_path, destination_path):
        if ".staging" in source_path.toString() and source_path.getName() == "p_filedate=1":
            raise OSError("injected")
        return self._file_system.rename(source_path, destination_path)


def test_rename_that_raises_keeps_the_old_partition(spark, tmp_path):
    publisher = PartitionPublisher(spark, str(tmp_path / "summary"))
    publisher.file_system = FailingFileSystem(publisher.file_system)
    (tmp_path / "summary/p_filedate=1/old").mkdir(parents=True)
    (tmp_path / publisher.staging_location / "p_filedate=1/new").mkdir(parents=True)
    with pytest.raises(OSError, match="injected"):
        publisher.publish_partition("1", "")
    publisher.clear_staging()
    assert [path.name for path in tmp_path.glob("*/*/*")] == ["old"]
