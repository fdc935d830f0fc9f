"""Start the engine on first use, with the settings that this job requires."""

import functools
import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from etl_common.spark.errors import translate_spark_errors
from etl_common.spark.session import is_under_spark_submit, open_spark_session
from sparkify.storage import SessionFactory
from sparkify.storage.s3 import get_s3_endpoint, get_s3_region, is_s3_url

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

_REQUIRED_SETTINGS = {
    "spark.sql.session.timeZone": "UTC",
    "spark.sql.parquet.outputTimestampType": "TIMESTAMP_MICROS",
}
# PySpark would otherwise inspect the Python stack for every column expression.
_SPEED_SETTINGS = {"spark.python.sql.dataFrameDebugging.enabled": "false"}


@contextmanager
def open_lazy_session(engine: str, output: str) -> Iterator[SessionFactory]:
    """Yield a function that returns the session, and raise engine errors as PipelineError."""
    with ExitStack() as stack, translate_spark_errors():

        @functools.cache
        def get_session() -> SparkSession:
            """Start the engine on the first call."""
            s3_settings = _configure_s3(engine) if is_s3_url(output) else {}
            settings = _REQUIRED_SETTINGS | _SPEED_SETTINGS | s3_settings
            return stack.enter_context(open_spark_session(engine, "sparkify", settings))

        yield get_session


@contextmanager
def use_existing_session(spark: SparkSession) -> Iterator[SessionFactory]:
    """Apply the required settings to the caller's session `spark`, and restore them on exit."""
    original_settings = {name: spark.conf.get(name) for name in _REQUIRED_SETTINGS}
    try:
        for name, value in _REQUIRED_SETTINGS.items():
            spark.conf.set(name, value)
        yield lambda: spark
    finally:
        for name, original_value in original_settings.items():
            spark.conf.set(name, str(original_value))


def _configure_s3(engine: str) -> dict[str, str]:
    """Pass the AWS_ variables on: to Sail in the environment, to Spark in the returned settings."""
    endpoint, region = get_s3_endpoint(), get_s3_region()
    if engine == "sail" and endpoint:
        os.environ["AWS_ENDPOINT"] = endpoint
        os.environ.setdefault("AWS_ALLOW_HTTP", "true")
        os.environ.setdefault("AWS_REGION", region or "us-east-1")
    if engine != "spark":
        return {}
    settings = {}
    if not is_under_spark_submit():
        settings["spark.jars.packages"] = f"org.apache.hadoop:hadoop-aws:{_get_hadoop_version()}"
    if region:
        settings["spark.hadoop.fs.s3a.endpoint.region"] = region
    if endpoint:
        settings["spark.hadoop.fs.s3a.endpoint"] = endpoint
        settings["spark.hadoop.fs.s3a.path.style.access"] = "true"
    return settings


def _get_hadoop_version() -> str:
    """Return the version of the Hadoop inside Spark, which its S3 connector must match."""
    from pyspark.find_spark_home import _find_spark_home

    jar = next(Path(_find_spark_home(), "jars").glob("hadoop-client-api-*.jar"))
    return jar.stem.rpartition("-")[2]
