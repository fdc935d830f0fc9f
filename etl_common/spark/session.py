"""Open a Spark session on Sail, local Apache Spark, spark-submit or Spark Connect."""

import os
import sys
import tempfile
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import TYPE_CHECKING, cast

import click

from etl_common.errors import PipelineError, UsageError
from etl_common.spark.java import find_java

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

_ENGINE_CHOICES = "sail, spark or a Spark Connect URL such as sc://host:15002"
_CONNECT_TIMEOUT_SECONDS = 10
# Accept only uncompressed responses. Over loopback, gzip triples the time of a large result.
_LOOPBACK_CHANNEL_OPTIONS = {"grpc.compression_enabled_algorithms_bitset": 1}

# PySpark 4.2 warns about pandas 3 on import. No pipeline uses its pandas API or pandas UDFs.
warnings.filterwarnings("ignore", "PySpark does not yet fully support pandas", FutureWarning)


def normalize_engine(engine: str) -> str:
    """Return `engine` in its canonical form. Raise UsageError if it is unknown."""
    if engine.startswith("sc://"):
        return engine
    if engine.lower() not in ("sail", "spark"):
        raise UsageError(f"unknown engine {engine!r}: use {_ENGINE_CHOICES}")
    return engine.lower()


def is_under_spark_submit() -> bool:
    """Return whether `spark-submit` started this process."""
    return "PYSPARK_GATEWAY_PORT" in os.environ or "SPARK_REMOTE" in os.environ


engine_option = click.option(
    "--engine",
    metavar="ENGINE",
    envvar="ETL_ENGINE",
    show_envvar=True,
    default=lambda: "spark" if is_under_spark_submit() else "sail",
    show_default="sail; spark under spark-submit",
    callback=lambda _context, _option, engine: normalize_engine(engine),
    help=f"What runs the job: {_ENGINE_CHOICES}.",
)


@contextmanager
def open_spark_session(
    engine: str, app_name: str, conf: Mapping[str, str] | None = None
) -> Iterator[SparkSession]:
    """Yield a session in UTC on `engine`, and stop it and any server started for it on exit.

    Settings that Java reads as it starts, such as `spark.jars.packages`, apply only to the
    first Apache Spark session of a process.
    """
    engine = normalize_engine(engine)
    settings = {"spark.app.name": app_name, "spark.sql.session.timeZone": "UTC", **(conf or {})}
    if engine == "sail":
        session_context = _open_sail_session(settings)
    elif engine != "spark":
        _check_reachable(engine)
        session_context = _open_remote_session(engine, settings, channel_options={})
    elif is_under_spark_submit():
        session_context = _open_submitted_session(settings)
    else:
        session_context = _open_local_session(settings)
    with session_context as spark:
        yield spark


@contextmanager
def _open_sail_session(settings: Mapping[str, str]) -> Iterator[SparkSession]:
    """Serve Sail from this process. It has no authentication, hence loopback and a random port."""
    os.environ.setdefault("RUST_LOG", "off")
    from pysail.spark import SparkConnectServer

    server = SparkConnectServer("127.0.0.1", 0)
    server.start(background=True)
    try:
        assert server.listening_address
        host, port = server.listening_address
        url = f"sc://{host}:{port}"
        with _open_remote_session(url, settings, _LOOPBACK_CHANNEL_OPTIONS) as spark:
            yield spark
    finally:
        server.stop()


def _check_reachable(url: str) -> None:
    """Raise if `url` is unreachable. The PySpark client would retry for ten minutes."""
    os.environ.setdefault("GRPC_VERBOSITY", "NONE")
    import grpc
    from pyspark.errors import PySparkValueError
    from pyspark.sql.connect.client import DefaultChannelBuilder

    try:
        builder = DefaultChannelBuilder(url)
    except PySparkValueError, ValueError:  # its message would repeat a token in the URL
        raise UsageError("write a Spark Connect URL as sc://host:15002/;name=value") from None
    with builder.toChannel() as channel:
        ready = grpc.channel_ready_future(channel)
        try:
            ready.result(_CONNECT_TIMEOUT_SECONDS)
        except grpc.FutureTimeoutError:
            ready.cancel()
            raise PipelineError(f"no Spark Connect server responds at {builder.endpoint}") from None


@contextmanager
def _open_remote_session(
    url: str, settings: Mapping[str, str], channel_options: Mapping[str, int]
) -> Iterator[SparkSession]:
    """Open a new session on the Spark Connect server at `url`, with gRPC `channel_options`."""
    os.environ.setdefault("GRPC_VERBOSITY", "NONE")
    from pyspark.sql.connect.client import DefaultChannelBuilder
    from pyspark.sql.connect.session import SparkSession as ConnectSession

    builder = ConnectSession.builder.config(map=dict(settings))
    builder.channelBuilder(DefaultChannelBuilder(url, list(channel_options.items())))
    with _set_environment(SPARK_CONNECT_MODE_ENABLED="1"):
        spark = builder.create()
        try:
            yield cast("SparkSession", spark)
        finally:
            spark.stop()


@contextmanager
def _open_submitted_session(settings: Mapping[str, str]) -> Iterator[SparkSession]:
    """Get the session that `spark-submit` has configured."""
    from pyspark.sql import SparkSession

    spark = SparkSession.builder.config(map=dict(settings)).getOrCreate()
    try:
        yield spark
    finally:
        spark.stop()


@contextmanager
def _open_local_session(settings: Mapping[str, str]) -> Iterator[SparkSession]:
    """Start Apache Spark on this machine, with its log and its files in a temporary directory."""
    find_java()
    from pyspark.sql import SparkSession

    with (
        tempfile.TemporaryDirectory(
            prefix="spark_", ignore_cleanup_errors=True
        ) as temporary_directory,
        tempfile.TemporaryFile("w+", errors="replace") as log,
        _set_environment(SPARK_LOCAL_IP="127.0.0.1", PYSPARK_PYTHON=sys.executable),
    ):
        defaults = {
            "spark.master": "local[*]",
            "spark.driver.host": "127.0.0.1",
            "spark.driver.bindAddress": "127.0.0.1",
            "spark.driver.memory": "2g",
            "spark.ui.enabled": "false",
            "spark.ui.showConsoleProgress": "false",
            "spark.sql.shuffle.partitions": str(2 * (os.cpu_count() or 1)),
            "spark.sql.warehouse.dir": f"{temporary_directory}/warehouse",
        }
        try:
            with _redirect_output(log.fileno()):
                spark = SparkSession.builder.config(map={**defaults, **settings}).getOrCreate()
        except RuntimeError as error:
            log.seek(0)
            raise PipelineError(f"Apache Spark did not start:\n{log.read()[-2000:]}") from error
        try:
            yield spark
        finally:
            spark.stop()


@contextmanager
def _set_environment(**variables: str) -> Iterator[None]:
    """Set environment variables for the duration of the block."""
    original_values = {name: os.environ.get(name) for name in variables}
    os.environ.update(variables)
    try:
        yield
    finally:
        for name, value in original_values.items():
            if value is None:
                os.environ.pop(name, None)
            else:
                os.environ[name] = value


@contextmanager
def _redirect_output(descriptor: int) -> Iterator[None]:
    """Redirect stdout and stderr to `descriptor`; child processes of the block inherit that."""
    sys.stdout.flush()
    original_descriptors = {stream: os.dup(stream) for stream in (1, 2)}
    try:
        for stream in original_descriptors:
            os.dup2(descriptor, stream)
        yield
    finally:
        for stream, original in original_descriptors.items():
            os.dup2(original, stream)
            os.close(original)
