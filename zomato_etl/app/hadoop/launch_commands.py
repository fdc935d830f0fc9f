"""Command lines for spark-submit, beeline and hdfs: the cluster's, or those of PySpark."""

import shlex
from pathlib import Path

from etl_common.spark.java import find_java
from zomato_etl.app.config.job_config import JobConfig
from zomato_etl.app.hadoop import aot_cache
from zomato_etl.app.hadoop.pyspark_install import (
    SHORT_LIVED_JVM_OPTIONS,
    build_environment,
    get_spark_home,
)


def uses_embedded_spark(config: JobConfig) -> bool:
    """Return whether the Spark application runs in the JVM of the embedded server."""
    settings = config.settings
    is_local = settings.spark.get("spark.master", "local").startswith("local")
    return settings.embedded and not settings.spark_submit and is_local


def build_jar_options(config: JobConfig) -> list[str]:
    """Return the `--jars` option for the jars in the workspace."""
    jar_uris = [jar.as_uri() for jar in sorted(config.workspace.jar_directory.glob("*.jar"))]
    return ["--jars", ",".join(jar_uris)] if jar_uris else []


def build_conf_options(spark_settings: dict[str, str]) -> list[str]:
    """Return a `--conf` option for each setting."""
    return [argument for item in spark_settings.items() for argument in ("--conf", "=".join(item))]


def build_submit_command(
    config: JobConfig, app: Path, code_archive: Path, arguments: list[str]
) -> list[str]:
    """Return the command that runs `app`, which imports from `code_archive`."""
    settings = config.settings
    master = settings.spark.get("spark.master", "" if settings.spark_conf_dir else "local")
    variables = {"SPARK_LOCAL_IP": "127.0.0.1"} if master.startswith("local") else {}
    if settings.spark_submit:
        launcher = [settings.spark_submit]
    else:
        launcher = _build_pyspark_script_command("spark-submit", **variables)
    return [
        *_build_kerberos_prefix(config),
        *launcher,
        *("--deploy-mode", "client", "--py-files", code_archive.as_uri()),
        *build_jar_options(config),
        *build_conf_options(settings.spark),
        str(app),
        *arguments,
    ]


def build_hdfs_launcher(config: JobConfig) -> list[str]:
    """Return the command that starts `hdfs`, without its arguments."""
    return [*_build_kerberos_prefix(config), config.settings.hdfs]


def build_beeline_launcher(config: JobConfig) -> list[str]:
    """Return the command that starts beeline, without its arguments."""
    if config.settings.beeline:
        return [*_build_kerberos_prefix(config), config.settings.beeline]
    options = [
        *SHORT_LIVED_JVM_OPTIONS,
        "-XX:+UseSerialGC",
        f"-Duser.home={config.workspace.state_directory}",  # for its history file
        f"-Djava.io.tmpdir={config.workspace.state_directory}",
        "-Djline.terminal=none",  # or a background job of a terminal gets SIGTTOU
        "-Dorg.jline.terminal.dumb=true",
    ]
    if not config.settings.embedded:  # Spark's script adds HADOOP_CONF_DIR to the class path
        launcher = _build_pyspark_script_command("beeline", SPARK_BEELINE_OPTS=shlex.join(options))
        return [*_build_kerberos_prefix(config), *launcher]
    return [
        *("env", "LC_ALL=C.UTF-8", str(find_java(config.environment)), *options),
        *aot_cache.build_jvm_options("beeline", config.environment),
        *("--enable-native-access=ALL-UNNAMED", "--sun-misc-unsafe-memory-access=allow"),
        *("-cp", f"{get_spark_home()}/jars/*", "org.apache.hive.beeline.BeeLine"),
    ]


def _build_kerberos_prefix(config: JobConfig) -> list[str]:
    """Return the arguments that give a command a new ticket, if kerberos_keytab is set."""
    settings, workspace = config.settings, config.workspace
    if not settings.kerberos_keytab:
        return []
    return [
        *("bash", str(Path(__file__).with_name("run_with_ticket.sh"))),
        *(settings.kerberos_principal, str(workspace.resolve_path(settings.kerberos_keytab))),
        str(workspace.state_directory / "kerberos_tickets"),
    ]


def _build_pyspark_script_command(script_name: str, **variables: str) -> list[str]:
    """Return the command that starts one of PySpark's scripts with `variables` set."""
    assignments = [f"{name}={value}" for name, value in (build_environment() | variables).items()]
    return ["env", *assignments, str(get_spark_home() / "bin" / script_name)]
