"""spark-submit for the embedded warehouse: run a PySpark app in its running JVM.

    python -m zomato_etl.app.embedded.submit WAREHOUSE_DIRECTORY APP [ARGUMENT...]

spark-submit starts a JVM and passes the port and secret of its gateway to the app. This module
passes those of the embedded server, and creates a new session.
"""

import json
import os
import runpy
import sys
from pathlib import Path
from typing import Any

from zomato_etl.app.hadoop.pyspark_install import hide_optional_packages

_JOB_GROUP = "zomato_app"


def main() -> None:
    """Attach to the warehouse and run the app."""
    directory, *sys.argv = sys.argv[1:]
    endpoint = json.loads(Path(directory, "endpoint.json").read_text())
    os.environ["PYSPARK_GATEWAY_PORT"] = str(endpoint["gateway_port"])
    os.environ["PYSPARK_GATEWAY_SECRET"] = endpoint["gateway_secret"]
    for name in ("SPARK_REMOTE", "SPARK_CONNECT_MODE_ENABLED", "SPARK_API_MODE"):
        os.environ.pop(name, None)

    hide_optional_packages()
    from pyspark import SparkConf, SparkContext
    from pyspark.java_gateway import launch_gateway
    from pyspark.sql import SparkSession

    gateway: Any = launch_gateway()
    session = gateway.jvm.org.apache.spark.sql.classic.SparkSession.getDefaultSession().get()
    java_context = gateway.jvm.JavaSparkContext(session.sparkContext())
    context = SparkContext(
        gateway=gateway, jsc=java_context, conf=SparkConf(_jconf=java_context.getConf())
    )
    context.cancelJobGroup(_JOB_GROUP)  # jobs of an app that was killed
    context.setJobGroup(_JOB_GROUP, sys.argv[0])
    SparkSession(context, session.newSession())
    gateway.jvm.org.apache.spark.sql.classic.SparkSession.setDefaultSession(session)
    runpy.run_path(sys.argv[0], run_name="__main__")


if __name__ == "__main__":
    main()
