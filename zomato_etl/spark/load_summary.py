"""The Spark application of module 3: stage the summary, validate it, and then publish it.

    spark-submit --py-files zomato_etl.zip load_summary.py --plan plan.json --result result.json

`contract.py` defines both files. The application accesses files only. Partition changes go through
HiveServer2, so Spark's Hive client need not match the cluster's metastore.
"""

from __future__ import annotations

import argparse
import json
import re
from dataclasses import asdict
from functools import reduce
from pathlib import Path
from typing import Any

from pyspark.sql import DataFrame, Observation, SparkSession
from pyspark.sql import functions as F

from zomato_etl.spark import transforms
from zomato_etl.spark.contract import GroupCount, LoadPlan, LoadResult, RowCounts
from zomato_etl.spark.partition_publisher import PartitionPublisher
from zomato_etl.spark.quality_checks import QualityCheckError, validate_staged_summary
from zomato_etl.spark.schema import FIELDS, PARTITION_COLUMNS

_MAX_SINGLE_TASK_BYTES = 24 << 20  # below this, a shuffle costs more than a second core saves
_BYTES_PER_TASK = 64 << 20
_MIN_SPLITS_PER_CORE = 6
_ORC_OPTIONS = {
    "compression": "snappy",
    "orc.compress.size": "32768",  # every stream of every open file has a buffer of this size
    "orc.column.encoding.direct": "restaurant_name,address,cuisines",  # few values repeat
}


def load_partitions(spark: SparkSession, plan: LoadPlan) -> tuple[RowCounts, list[GroupCount]]:
    """Replace the partitions of `plan` and return the row counts."""
    publisher = PartitionPublisher(spark, plan.summary_location)
    input_size = publisher.get_total_size(plan.source_files)
    _configure_task_counts(spark, input_size)

    def coalesce_small_input(rows: DataFrame) -> DataFrame:
        """Keep a small load in one task."""
        return rows.coalesce(1) if input_size < _MAX_SINGLE_TASK_BYTES else rows

    extra_columns = list(plan.extra_columns)
    raw_rows = coalesce_small_input(_read_raw_rows(spark, plan))
    exclusions = Observation()
    classified_rows = transforms.classify_rows(
        raw_rows, plan.countries, plan.country_filters, extra_columns
    ).observe(
        exclusions,
        *(
            F.expr(f"count_if(exclusion_reason = '{reason}') as {reason}")
            for reason in transforms.EXCLUSION_REASONS
        ),
    )
    summary = transforms.build_summary(
        classified_rows, plan.indian_cuisines, plan.user, extra_columns
    )
    try:
        writer = summary.write.options(**_ORC_OPTIONS)
        writer.orc(publisher.staging_location, partitionBy=PARTITION_COLUMNS)
        counts = RowCounts(plan.record_count, rejected=plan.rejected_count, **exclusions.get)
        staged_rows = spark.read.schema(summary.schema).orc(publisher.staging_location)
        group_counts = validate_staged_summary(coalesce_small_input(staged_rows), counts)
        for filedate, country in plan.country_filters.items():
            publisher.publish_partition(filedate, country)
    finally:
        publisher.clear_staging()
    counts.rows_out = sum(group.row_count for group in group_counts)
    return counts, group_counts


def _configure_task_counts(spark: SparkSession, input_size: int) -> None:
    """Derive the task counts that the user has not set from `input_size` and the core count."""
    core_count = spark.sparkContext.defaultParallelism
    if spark.conf.get("spark.sql.shuffle.partitions") == "200":  # Spark's default
        task_count = max(core_count, input_size // _BYTES_PER_TASK)
        spark.conf.set("spark.sql.shuffle.partitions", task_count)
    if spark.conf.get("spark.sql.files.minPartitionNum", None) is None:
        # With about one split for each core, the last split runs while the other cores are idle.
        spark.conf.set("spark.sql.files.minPartitionNum", _MIN_SPLITS_PER_CORE * core_count)


def _read_raw_rows(spark: SparkSession, plan: LoadPlan) -> DataFrame:
    """Read the RFC 4180 files of `plan`. Extra columns that a file lacks are null."""
    base_columns = [f"{field.column} {field.type}" for field in FIELDS]
    extra_columns = [f"`{name}` {type_name}" for name, type_name in plan.extra_columns.items()]
    frames = []
    for extra_count in sorted({len(extra_columns), *plan.source_files.values()}, reverse=True):
        schema = ", ".join([*base_columns, *extra_columns[:extra_count], "filedate string"])
        locations = [name for name, count in plan.source_files.items() if count == extra_count]
        # Spark's default escape character is the backslash.
        reader = spark.read.options(escape='"', mode="FAILFAST", basePath=plan.raw_location)
        frames.append(reader.schema(schema).csv(locations))
    return reduce(lambda left, right: left.unionByName(right, allowMissingColumns=True), frames)


def collect_statistics(spark: SparkSession) -> dict[str, Any]:
    """Return the current execution statistics of the application."""
    context: Any = spark.sparkContext
    conf = dict(context.getConf().getAll())
    executor_count = len(context._jsc.sc().statusTracker().getExecutorInfos()) - 1  # no driver
    # The class name of YARN's proxy filter differs between Spark versions.
    proxy_urls = [url for key, url in conf.items() if key.endswith("PROXY_URI_BASES")]
    driver_url = context.uiWebUrl or "spark://{}:{}".format(
        conf.get("spark.driver.host"), conf.get("spark.driver.port")
    )
    return {
        "master": context.master,
        "executors": max(executor_count, 1),
        "cores": context.defaultParallelism,
        "driver_memory": conf.get("spark.driver.memory", "1g"),
        "application_id": context.applicationId,
        "application_url": proxy_urls[0].split(",")[0] if proxy_urls else driver_url,
    }


def main() -> None:
    """Run the plan and write the result file, also after an error."""
    parser = argparse.ArgumentParser(description="Load zomato_summary.")
    parser.add_argument("--plan", type=Path, required=True)
    parser.add_argument("--result", type=Path, required=True)
    parser.add_argument("--name", default="zomato_summary", help="shown in Spark's and YARN's UI")
    arguments = parser.parse_args()
    spark = SparkSession.builder.appName(arguments.name).getOrCreate()
    # Filedates, and country names such as "007", are strings.
    spark.conf.set("spark.sql.sources.partitionColumnTypeInference.enabled", False)
    result = LoadResult(collect_statistics(spark))
    try:
        plan = LoadPlan(**json.loads(arguments.plan.read_text()))
        result.counts, result.group_counts = load_partitions(spark, plan)
        if not result.statistics["master"].startswith("local"):  # executors may have been added
            result.statistics = collect_statistics(spark)
        result.is_complete = True
    except QualityCheckError as error:
        result.error_message = f"a check failed, so the old summary stays: {error}"
        raise SystemExit(1) from None
    except Exception as error:
        causes = re.findall(r"^(?:Caused by)?: (.+)", str(error), re.MULTILINE)
        result.error_message = f"Spark: {(causes[-1] if causes else str(error))[:1000]}"
        raise
    finally:
        arguments.result.write_text(json.dumps(asdict(result)))


if __name__ == "__main__":
    main()
