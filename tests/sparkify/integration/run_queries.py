"""Usage: run_queries.py ENGINE LAKE RESULT_PATH. Pickles the result of each query on stdin."""

import pickle
import sys
from pathlib import Path

from pyspark.errors import PySparkException

from sparkify.commands.sail_dialect import correct_query
from sparkify.lake.layout import COLUMN_TYPES
from sparkify.lake.reader import open_published_lake
from sparkify.session import open_lazy_session
from sparkify.storage import open_storage
from sparkify.tables.reader import read_table


def run_queries(engine, output, queries):
    """Return the Arrow table of each query, or None if the engine rejects the query."""
    results = {}
    with open_lazy_session(engine, output) as get_session:
        spark = get_session()
        lake = open_published_lake(open_storage(output, get_session))
        if engine == "spark":  # these only shorten the run
            spark.conf.set("spark.sql.shuffle.partitions", 1)
            spark.conf.set("spark.sql.adaptive.enabled", False)
            spark.conf.set("spark.sql.codegen.wholeStage", False)
        for table in COLUMN_TYPES:
            read_table(spark, lake, table).createOrReplaceTempView(table)
        for query in queries:
            try:
                text = correct_query(query) if engine == "sail" else query
                results[query] = spark.sql(text).toArrow()
            except PySparkException:
                results[query] = None
    return results


if __name__ == "__main__":
    engine, output, result_path = sys.argv[1:]
    results = run_queries(engine, output, sys.stdin.read().splitlines())
    Path(result_path).write_bytes(pickle.dumps(results))
