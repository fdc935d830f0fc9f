"""`zomato doctor`: check everything that a run depends on."""

import os
import shutil
from collections.abc import Callable, Iterator
from typing import NamedTuple

from etl_common.errors import PipelineError, format_error
from etl_common.notifications import split_notify_urls, validate_notify_urls
from etl_common.spark.java import find_java, get_java_version, require_supported_java
from zomato_etl.app.commands.sql import execute_query
from zomato_etl.app.commands.verify import REPAIR_ADVICE, find_differences
from zomato_etl.app.config.job_config import load_job_config
from zomato_etl.app.config.workspace import Workspace
from zomato_etl.app.context import JobContext
from zomato_etl.app.hadoop.pyspark_install import get_spark_home
from zomato_etl.app.modules.check_policy import get_check_levels
from zomato_etl.app.modules.partition_selection import read_country_file, read_indian_cuisines

_MIN_FREE_BYTES = 500 << 20


class Diagnosis(NamedTuple):
    """The outcome of one check."""

    name: str
    passed: bool
    detail: str


def run_checks(workspace: Workspace) -> Iterator[Diagnosis]:
    """Yield the outcome of each check."""
    try:
        context = JobContext(load_job_config(workspace), read_only=True)
        get_check_levels(context)
    except PipelineError as error:
        yield Diagnosis("settings", False, str(error))
        return
    yield Diagnosis("settings", True, str(workspace.properties_path))
    checks: dict[str, Callable[[JobContext], str]] = {
        "java": _check_java,
        "programs": _check_programs,
        "directories": _check_directories,
        "input rules": _check_input_rules,
        "notifications": _check_notifications,
        "storage": _check_storage,
        "hive": _check_hive,
    }
    for name, check in checks.items():
        try:
            yield Diagnosis(name, True, check(context))
        except (PipelineError, OSError, ModuleNotFoundError) as error:
            yield Diagnosis(name, False, format_error(error, "zomato"))


def _check_java(context: JobContext) -> str:
    """Find Java. A cluster's own Spark and beeline may use an older version than PySpark's."""
    settings = context.settings
    uses_cluster_programs = settings.hive_url and settings.spark_submit and settings.beeline
    java = (find_java if uses_cluster_programs else require_supported_java)(
        context.config.environment
    )
    return f"{get_java_version(java)} at {java}"


def _check_programs(context: JobContext) -> str:
    """Find the programs that the wrapper starts."""
    settings = context.settings
    programs = [
        settings.spark_submit or str(get_spark_home() / "bin" / "spark-submit"),
        settings.beeline or str(get_spark_home() / "bin" / "beeline"),
        *([] if context.file_system.is_local else [settings.hdfs]),
        *("flock", "setpriv", "timeout"),
    ]
    if missing_programs := [program for program in programs if not shutil.which(program)]:
        raise PipelineError(f"not found: {', '.join(missing_programs)}")
    return ", ".join(program.rpartition("/")[2] for program in programs)


def _check_directories(context: JobContext) -> str:
    """Check that each directory, or else its nearest existing parent, is writable and has space."""
    workspace = context.workspace
    directories = [
        *(workspace.json_directory, workspace.csv_directory, workspace.archive_directory),
        *(workspace.log_directory, workspace.reject_directory, workspace.state_directory),
    ]
    if context.file_system.is_local:
        directories.append(
            workspace.resolve_path(context.tables.root_location.removeprefix("file:"))
        )
    for directory in directories:
        existing_path = next(path for path in (directory, *directory.parents) if path.exists())
        if not (existing_path.is_dir() and os.access(existing_path, os.W_OK | os.X_OK)):
            raise PipelineError(f"{existing_path} is not a writable directory")
        if (free_bytes := shutil.disk_usage(existing_path).free) < _MIN_FREE_BYTES:
            raise PipelineError(f"{existing_path} has only {free_bytes >> 20} MB free")
    return f"writable, {shutil.disk_usage(workspace.root).free / 1e9:,.1f} GB free"


def _check_input_rules(context: JobContext) -> str:
    """Read the country file and the cuisine list."""
    countries, cuisines = read_country_file(context), read_indian_cuisines(context)
    return f"{len(countries)} countries, {len(cuisines)} Indian cuisines"


def _check_notifications(context: JobContext) -> str:
    """Parse notify_urls. Nothing is sent."""
    urls = split_notify_urls(context.settings.notify_urls)
    validate_notify_urls(urls)
    return f"{len(urls)} well-formed addresses" if urls else "to the log only; see notify_urls"


def _check_storage(context: JobContext) -> str:
    """List the raw table's directory."""
    filedate_count = len(context.file_system.list_names(context.tables.raw.location))
    return f"{filedate_count} filedates under {context.tables.root_location}"


def _check_hive(context: JobContext) -> str:
    """Run a query and `zomato verify`. A stopped embedded server is started."""
    with execute_query(context, "show databases", in_database=False) as (_, rows):
        database_count = len(list(rows))
        if differences := find_differences(context):
            raise PipelineError(
                f"{differences[0]} ({len(differences)} in `zomato verify`). {REPAIR_ADVICE}"
            )
    server = context.settings.hive_url or "the embedded warehouse"
    return f"{server} responds and matches the state; databases: {database_count}"
