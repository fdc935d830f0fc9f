"""The usual notebook: explode, collect as JSON, loop on the driver, write Delta.

Usage: collect_and_loop.py DELTA_JARS [INPUT TABLE]. With the jars alone, it only fetches them.
"""

import json
import os
import sys

from pyspark.sql import SparkSession
from pyspark.sql import functions as F

SCHEMA = (
    "title string, description string, category string, image string, url string, "
    "provider string, datePublished string"
)


def main(jars: str, *paths: str) -> None:
    """Start stock Spark, with only the heap raised so that the collected rows fit."""
    os.environ.update(PYSPARK_PYTHON=sys.executable, SPARK_LOCAL_IP="127.0.0.1")
    spark = (
        SparkSession.builder.config("spark.jars.packages", jars)
        .config("spark.sql.extensions", "io.delta.sql.DeltaSparkSessionExtension")
        .config(
            "spark.sql.catalog.spark_catalog", "org.apache.spark.sql.delta.catalog.DeltaCatalog"
        )
        .config("spark.sql.session.timeZone", "UTC")
        .config("spark.driver.memory", "4g")
        .getOrCreate()
    )
    if paths:
        clean_articles(spark, *paths)
    spark.stop()


def clean_articles(spark: SparkSession, input_path: str, table_path: str) -> None:
    """Keep the articles that have a category and a provider's logo."""
    responses = spark.read.option("multiline", "true").json(input_path)
    rows = []
    for text in responses.select(F.explode("value").alias("item")).toJSON().collect():
        item = json.loads(str(text))["item"]
        provider = item["provider"][0]
        logo = provider.get("image", {}).get("thumbnail", {}).get("contentUrl")
        if item.get("category") and logo:
            texts = (item["name"], item["description"], item["category"])
            rows.append((*texts, logo, item["url"], provider["name"], item["datePublished"]))
    day = F.date_format(F.to_date("datePublished"), "dd-MM-yyyy")
    cleaned = spark.createDataFrame(rows, SCHEMA).withColumn("datePublished", day)
    cleaned.write.format("delta").mode("overwrite").save(table_path)


if __name__ == "__main__":
    main(*sys.argv[1:])
