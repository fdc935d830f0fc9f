"""The Spark settings and the JVM command line of the embedded server."""

import os
import shlex
import subprocess
from pathlib import Path

from etl_common.spark.java import find_java
from zomato_etl.app.config.job_config import JobConfig
from zomato_etl.app.embedded.java_classes import get_class_name
from zomato_etl.app.hadoop import aot_cache, launch_commands, pyspark_install

# Only MLlib uses this module, and an incubator module disables the AOT cache's class linking.
_VECTOR_MODULE_OPTION = "--add-modules=jdk.incubator.vector"
_EXCLUDED_VARIABLE_PREFIXES = (
    "SPARK_",
    "PYSPARK_",
    "HADOOP_",
    "HIVE_",
    "YARN_",
    "ZOMATO_",
    "MASTER",
)


def get_temporary_directory(config: JobConfig) -> Path:
    """Return the server's temporary directory, which each start empties."""
    return config.workspace.warehouse_directory / "temp"


def build_spark_settings(config: JobConfig) -> dict[str, str]:
    """Merge the defaults, the user's settings and, last, those that restrict access."""
    temporary_directory = get_temporary_directory(config)
    hive_settings = {
        "javax.jdo.option.ConnectionURL": "jdbc:derby:metastore;create=true",
        "datanucleus.connectionPoolingType": "DBCP",
        "hive.exec.scratchdir": f"file:{temporary_directory}/hive",
        "hive.exec.local.scratchdir": f"{temporary_directory}/hive_local",
        "hive.downloaded.resources.dir": f"{temporary_directory}/resources",
        "hive.server2.logging.operation.enabled": "false",
        "hive.stats.autogather": "false",
        # No checksum files: they double the files to create, and Python writes beside them.
        "fs.file.impl": "org.apache.hadoop.fs.RawLocalFileSystem",
        "mapreduce.fileoutputcommitter.marksuccessfuljobs": "false",
    }
    defaults = {
        "spark.driver.memory": f"{max(2, len(os.sched_getaffinity(0)) // 4)}g",
        "spark.ui.enabled": "false",  # it has no password
        "spark.ui.showConsoleProgress": "false",
        "spark.sql.catalogImplementation": "hive",
        "spark.sql.warehouse.dir": str(config.workspace.warehouse_directory / "default"),
        "spark.local.dir": str(temporary_directory),
        "spark.shuffle.compress": "false",  # the files are local and short-lived
        "spark.shuffle.sort.bypassMergeThreshold": "32",  # or each task of a query opens 200 files
        "spark.sql.artifact.isolation.enabled": "false",
        "spark.sql.sources.parallelPartitionDiscovery.threshold": "1000000",
        "spark.sql.hive.filesourcePartitionFileCacheSize": "0",  # or a session misses new files
        "spark.sql.ui.explainMode": "simple",
        "spark.sql.icu.caseMappings.enabled": "false",  # its tables take half a second to load
        "spark.sql.maxConcurrentOutputFileWriters": "32",  # avoids a sort of the whole summary
        "spark.sql.thriftServer.incrementalCollect": "true",  # a result need not fit in memory
        "spark.python.sql.dataFrameDebugging.enabled": "false",
        **{f"spark.hadoop.{key}": value for key, value in hive_settings.items()},
    }
    user_settings = config.settings.spark if launch_commands.uses_embedded_spark(config) else {}
    access_settings = {
        "spark.driver.host": "127.0.0.1",
        "spark.driver.bindAddress": "127.0.0.1",
        "spark.authenticate": "true",
        "spark.hadoop.hive.server2.transport.mode": "binary",  # HTTP mode ignores the bind host
        "spark.hadoop.hive.server2.thrift.bind.host": "127.0.0.1",
        "spark.hadoop.hive.server2.thrift.port": "0",
        "spark.hadoop.hive.server2.enable.doAs": "false",
        "spark.hadoop.hive.server2.authentication": "CUSTOM",
    }
    return {"spark.master": "local[*]", **defaults, **user_settings, **access_settings}


def build_jvm_environment(config: JobConfig, is_large_input: bool) -> dict[str, str]:
    """Return the JVM's environment, without the variables of any other Hadoop or Spark."""
    options = [
        # The optimising compiler costs a small run more CPU time than it saves.
        f"-XX:TieredStopAtLevel={4 if is_large_input else 1}",
        "-XX:-UsePerfData",
        "-XX:+UseParallelGC",
        "-Xms1g",
        "-Xmn192m",  # a small young generation reuses pages instead of mapping new ones
        "-XX:MetaspaceSize=256m",
        "-XX:ReservedCodeCacheSize=256m",
        "-XX:+ExitOnOutOfMemoryError",
        # Without native libraries Hadoop starts `chmod` for every file that it creates.
        "-Djdk.lang.Process.launchMechanism=VFORK",
        # Hive reads this from a new configuration, which has no spark.hadoop.* setting.
        f"-Dhive.server2.custom.authentication.class={get_class_name('OwnerAuthenticator')}",
        f"-Djava.io.tmpdir={get_temporary_directory(config)}",
        f"-Dlog4j2.configurationFile={Path(__file__).with_name('log4j2.properties').as_uri()}",
        *aot_cache.build_jvm_options("warehouse", config.environment),
    ]
    inherited_variables = {
        name: value
        for name, value in os.environ.items()
        if not name.startswith(_EXCLUDED_VARIABLE_PREFIXES)
    }
    return {
        **inherited_variables,
        **config.settings.environment,
        **pyspark_install.build_environment(),
        "SPARK_LOCAL_IP": "127.0.0.1",
        "SPARK_SUBMIT_OPTS": shlex.join(options),
    }


def build_jvm_command(config: JobConfig, environment: dict[str, str]) -> list[str]:
    """Return the `java` command that Spark's launcher computes for `spark-submit pyspark-shell`."""
    output = subprocess.run(
        [
            *(str(find_java(environment)), *environment["SPARK_LAUNCHER_OPTS"].split()),
            *("-cp", f"{pyspark_install.get_spark_home()}/jars/*"),
            *("org.apache.spark.launcher.Main", "org.apache.spark.deploy.SparkSubmit"),
            *launch_commands.build_conf_options(build_spark_settings(config)),
            *launch_commands.build_jar_options(config),
            "pyspark-shell",
        ],
        env=environment,
        stdout=subprocess.PIPE,
        check=True,
    ).stdout
    # The launcher prints a line with one NUL, and then the arguments, each terminated by NUL.
    arguments = os.fsdecode(output).partition("\0\n")[2].split("\0")[:-1]
    all_jars = f"{pyspark_install.get_spark_home()}/jars/*"
    class_path_index = arguments.index("-cp") + 1
    arguments[class_path_index] = arguments[class_path_index].replace(
        all_jars, pyspark_install.build_class_path()
    )
    return [argument for argument in arguments if argument != _VECTOR_MODULE_OPTION]
