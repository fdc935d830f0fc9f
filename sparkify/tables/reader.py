"""Read the files of a lake as DataFrames."""

import itertools
import posixpath
import re
from collections.abc import Iterable, Mapping

from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F
from pyspark.sql import types as T

from sparkify.lake.layout import COLUMN_TYPES, PARTITION_COLUMNS, filter_by_directory
from sparkify.lake.transaction import StoredLake
from sparkify.storage.base import Storage
from sparkify.tables.views import VIEW_BUILDERS

_SPARK_TYPES = {
    "string": T.StringType(),
    "int": T.IntegerType(),
    "bigint": T.LongType(),
    "double": T.DoubleType(),
    "timestamp": T.TimestampType(),
}


def read_files(
    spark: SparkSession, storage: Storage, names: Iterable[str], column_types: Mapping[str, str]
) -> DataFrame:
    """Read the columns `column_types` from exactly the Parquet files `names`."""
    urls = [storage.get_url(name, spark) for name in names]
    if not urls:
        nulls = (F.lit(None).cast(kind).alias(name) for name, kind in column_types.items())
        return spark.range(0).select(*nulls)
    fields = [T.StructField(name, _SPARK_TYPES[kind]) for name, kind in column_types.items()]
    return spark.read.schema(T.StructType(fields)).parquet(*urls)


def read_table(spark: SparkSession, lake: StoredLake, table: str) -> DataFrame:
    """Read a view, or the committed files of a table and no foreign file among them."""
    if table in VIEW_BUILDERS:
        return VIEW_BUILDERS[table](read_table(spark, lake, "events"))
    names = filter_by_directory(table, lake.manifest.files)
    if not names:
        return read_files(spark, lake.storage, names, COLUMN_TYPES[table])
    stored_types = {
        name: type_name
        for name, type_name in COLUMN_TYPES[table].items()
        if name not in PARTITION_COLUMNS.get(table, ())
    }
    partitions = []
    for directory, partition_names in itertools.groupby(names, posixpath.dirname):
        values = [F.lit(int(value)).alias(name) for name, value in _parse_partition(directory)]
        rows = read_files(spark, lake.storage, partition_names, stored_types)
        partitions.append(rows.select("*", *values))
    return _union_all(partitions).select(*COLUMN_TYPES[table])


def _parse_partition(directory: str) -> list[tuple[str, str]]:
    """Return the partition columns in the name of `directory`, with their values."""
    return re.findall(r"(\w+)=(\d+)", directory)


def _union_all(frames: list[DataFrame]) -> DataFrame:
    """Return the union as a balanced tree, because Spark Connect limits the depth of a plan."""
    half = len(frames) // 2
    return _union_all(frames[:half]).union(_union_all(frames[half:])) if half else frames[0]
