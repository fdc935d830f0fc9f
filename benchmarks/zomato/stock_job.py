"""The Zomato job as plain PySpark with default settings: explicit schemas, no UDFs.

    python stock_job.py DIRECTORY STEP...

DIRECTORY has json/file<N>.json, country_code.csv and indian_cuisines.txt. A step is `convert`,
`load`, `summarise` or `log`; all the steps of one call share a session.
"""

import getpass
import sys
from datetime import date, timedelta
from pathlib import Path

from pyspark.sql import SparkSession, Window
from pyspark.sql import functions as F

# (column, path in the JSON, type in the summary)
FIELDS = [
    ("restaurant_id", "id", "bigint"),
    ("restaurant_name", "name", "string"),
    ("country_code", "location.country_id", "int"),
    *((n, f"location.{n}", "string") for n in ("city", "address", "locality", "locality_verbose")),
    *((n, f"location.{n}", "double") for n in ("longitude", "latitude")),
    ("cuisines", "cuisines", "string"),
    ("average_cost_for_two", "average_cost_for_two", "bigint"),
    ("currency", "currency", "string"),
    *((n, n, "int") for n in ("has_table_booking", "has_online_delivery", "is_delivering_now")),
    *((n, n, "int") for n in ("switch_to_order_menu", "price_range")),
    ("aggregate_rating", "user_rating.aggregate_rating", "double"),
    ("rating_text", "user_rating.rating_text", "string"),
    ("votes", "user_rating.votes", "int"),
]


def _build_struct_fields(parent: str) -> str:
    """Declare the required fields under `parent`. Numbers that the API may quote are strings."""
    quoted = ("id", "longitude", "latitude", "aggregate_rating", "votes")
    parts = [(*path.rpartition("."), type_name) for _, path, type_name in FIELDS]
    return ", ".join(
        f"{name}: {'string' if name in quoted else type_name}"
        for parent_path, _, name, type_name in parts
        if parent_path == parent
    )


def convert_json(spark: SparkSession, directory: Path) -> None:
    """Write every file's restaurants as CSV, in one job so that the files share the cores."""
    nested = ", ".join(
        f"{key}: struct<{_build_struct_fields(key)}>" for key in ("location", "user_rating")
    )
    schema = f"restaurants array<struct<restaurant: struct<{_build_struct_fields('')}, {nested}>>>"
    number = F.regexp_extract(F.input_file_name(), r"file(\d+)\.json", 1).cast("int")
    filedate = F.date_format(F.date_add(F.lit(date(2019, 6, 9) - timedelta(1)), number), "yyyyMMdd")
    pages = spark.read.json(str(directory / "json"), schema, multiLine=True)
    restaurants = pages.select(
        F.explode("restaurants.restaurant").alias("r"), filedate.alias("filedate")
    )
    values = (
        (
            F.trim(F.regexp_replace(f"r.{path}", r"\r\n|[\r\n]", " "))
            if type_name == "string"
            else F.col(f"r.{path}")
        ).alias(column)
        for column, path, type_name in FIELDS
    )
    writer = restaurants.select(*values, "filedate").write.partitionBy("filedate")
    writer = writer.option("partitionOverwriteMode", "dynamic")
    writer.csv(str(directory / "csv"), mode="overwrite", escape='"')


def load_tables(spark: SparkSession, directory: Path) -> None:
    """Put the raw table over the CSVs, and load the countries."""
    columns = ", ".join(f"{column} string" for column, _, _ in FIELDS)
    spark.sql(
        f"create table if not exists zomato ({columns}, filedate string) using csv"
        f" options (escape '\"') partitioned by (filedate) location '{directory / 'csv'}'"
    )
    spark.sql("msck repair table zomato")
    schema = "country_code int, country string"
    countries = spark.read.csv(str(directory / "country_code.csv"), schema, header=True).dropna()
    countries.write.saveAsTable("dim_country", mode="overwrite")


def load_summary(spark: SparkSession, directory: Path) -> None:
    """Apply the rules and overwrite the summary's partitions."""
    lines = (directory / "indian_cuisines.txt").read_text().splitlines()
    indian = F.array(*(F.lit(line) for line in lines if line and line[0] != "#"))
    rows = spark.table("zomato").where("trim(cuisines) != ''")
    typed = rows.select(
        *(F.col(column).cast(type_name) for column, _, type_name in FIELDS), "filedate"
    )
    best_first = Window.partitionBy("filedate", "restaurant_id").orderBy(
        F.desc("votes"), F.desc("aggregate_rating"), *(column for column, _, _ in FIELDS[1:-1])
    )
    unique = typed.withColumn("copy", F.row_number().over(best_first)).where("copy = 1")
    colour = F.expr(
        "case when coalesce(aggregate_rating, 0) = 0 then 'NA' when aggregate_rating < 2.5 then"
        " 'Red' when aggregate_rating < 3.5 then 'Amber' when aggregate_rating < 4 then"
        " 'Light Green' when aggregate_rating < 4.5 then 'Green' else 'Gold' end"
    )
    is_indian = F.arrays_overlap(F.split("cuisines", r"\s*,\s*"), indian)
    summary = unique.join(F.broadcast(spark.table("dim_country")), "country_code", "left").select(
        *(column for column, _, _ in FIELDS),
        colour.alias("m_rating_colour"),
        F.when(is_indian, "Indian").otherwise("World Cuisines").alias("m_cuisines"),
        F.current_timestamp().alias("create_datetime"),
        F.lit(getpass.getuser()).alias("user_id"),
        F.col("filedate").alias("p_filedate"),
        F.col("country").alias("p_country_name"),
    )
    filled = summary.fillna("NA")
    if spark.catalog.tableExists("zomato_summary"):
        filled.write.insertInto("zomato_summary", overwrite=True)
    else:
        filled.write.saveAsTable("zomato_summary", "orc", None, ["p_filedate", "p_country_name"])


def insert_log_row(spark: SparkSession, _directory: Path) -> None:
    """Add a row to the log table."""
    spark.sql(
        "create table if not exists zomato_summary_log (job_id string, job_step string, command"
        " string, started timestamp, ended timestamp, job_status string) using orc"
    )
    spark.sql("insert into zomato_summary_log values ('1', 'step', 'job', now(), now(), 'SUCCESS')")


def main() -> None:
    """Run the steps. Converting alone needs no Hive."""
    directory, *steps = sys.argv[1:]
    builder = SparkSession.builder
    spark = (builder if steps == ["convert"] else builder.enableHiveSupport()).getOrCreate()
    functions = {
        "convert": convert_json,
        "load": load_tables,
        "summarise": load_summary,
        "log": insert_log_row,
    }
    for step in steps:
        functions[step](spark, Path(directory))


if __name__ == "__main__":
    main()
