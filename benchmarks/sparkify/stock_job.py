"""The job on PySpark with default settings: `python stock_job.py INPUT OUTPUT`.

Explicit schemas, cached input, a broadcast join, built-in functions and few output files.
"""

import sys

from pyspark.sql import Column, DataFrame, SparkSession, Window
from pyspark.sql import functions as F

SONG = """song_id string, title string, year int, duration double, artist_id string,
    artist_name string, artist_location string, artist_latitude double, artist_longitude double"""
EVENT = """page string, ts long, userId string, sessionId long, itemInSession long,
    firstName string, lastName string, gender string, level string, song string, artist string,
    length double, location string, userAgent string,
    auth string, method string, status long, registration double"""
KEY = ["ts", "userId", "sessionId", "itemInSession"]
ARTIST = ["artist_id", "artist_name", "artist_location", "artist_latitude", "artist_longitude"]


def keep_first_rows(rows: DataFrame, key: list[str], *order: Column | str) -> DataFrame:
    """Keep the first row of each key."""
    position = F.row_number().over(Window.partitionBy(*key).orderBy(*order))
    return rows.withColumn("position", position).where("position = 1").drop("position")


def main(source: str, target: str) -> None:
    """Build the six tables."""
    builder = SparkSession.builder.config("spark.sql.session.timeZone", "UTC")
    spark = builder.config("spark.driver.bindAddress", "127.0.0.1").getOrCreate()

    def read_json(directory: str, schema: str) -> DataFrame:
        """Read a directory of JSON at any depth."""
        return spark.read.json(f"{source}/{directory}", schema, recursiveFileLookup=True)

    def write_table(rows: DataFrame, table: str, *partitions: str) -> None:
        """Write a table with one file a partition."""
        repartitioned = rows.repartition(*partitions) if partitions else rows
        repartitioned.write.partitionBy(*partitions).parquet(f"{target}/{table}")

    records = read_json("song_data", SONG).coalesce(spark.sparkContext.defaultParallelism).cache()
    songs = records.select("song_id", "title", "artist_id", "year", "duration")
    write_table(songs.dropDuplicates(["song_id"]), "songs", "year")
    fullest = (
        F.expr("length(nullif(artist_name, ''))").asc_nulls_last(),
        F.expr("artist_latitude is null"),
        F.expr("nullif(artist_location, '') is null"),
        *(F.asc_nulls_last(name) for name in ARTIST),
    )
    write_table(keep_first_rows(records.select(*ARTIST), ["artist_id"], *fullest), "artists")

    events = read_json("log_data", EVENT).dropDuplicates([*KEY, "page"])
    columns = {"userId": F.expr("nullif(userId, '')"), "start_time": F.timestamp_millis("ts")}
    events = events.withColumns(columns).cache()
    plays = events.where("page = 'NextSong'")
    latest = keep_first_rows(events.join(plays, "userId", "left_semi"), ["userId"], F.desc("ts"))
    write_table(latest.select("userId", "firstName", "lastName", "gender", "level"), "users")
    month = ("year(start_time) as year", "month(start_time) as month")
    write_table(events.selectExpr("*", *month), "events", "year", "month")
    times = plays.select("start_time").distinct()
    parts = ("hour(start_time) as hour", "day(start_time) as day", "weekofyear(start_time) as week")
    weekday = "weekday(start_time) + 1 as weekday"
    write_table(times.selectExpr("start_time", *parts, weekday, *month), "time", "year", "month")

    name = ["song", "artist", "length"]
    candidates = plays.select(*name).join(
        F.broadcast(records), F.expr("song = title and artist = artist_name")
    )
    closest = keep_first_rows(
        candidates, name, F.expr("abs(duration - length)"), "duration", "song_id"
    )
    songplays = plays.join(
        F.broadcast(closest.select(*name, "song_id", "artist_id")), name, "left"
    ).selectExpr(
        f"concat_ws('-', {', '.join(KEY)}) as songplay_id",
        *("start_time", "userId as user_id", "level", "song_id", "artist_id"),
        *("sessionId as session_id", "location", "userAgent as user_agent", *month),
    )
    write_table(songplays, "songplays", "year", "month")


if __name__ == "__main__":
    main(*sys.argv[1:])
