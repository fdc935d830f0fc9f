"""Pinned jars and an older Spark, fetched once into the cache."""

import hashlib
import shutil
import subprocess

from etl_common.filesystem import get_cache_directory
from etl_common.locks import hold_exclusive_lock
from tests.support import BIN, skip_or_fail

SPARK_35_VERSION = "3.5.10"
# Spark 3.5 fails on Java 25 with "getSubject is not supported".
SPARK_35_RUNTIME = ("openjdk=17", "python=3.9")
COPY_JARS = "org.apache.maven.plugins:maven-dependency-plugin:3.8.1:copy-dependencies"
POM = """<project><modelVersion>4.0.0</modelVersion>
<groupId>tests</groupId><artifactId>cluster</artifactId><version>1</version>
<dependencies>{}</dependencies></project>"""
DEPENDENCY = """<dependency><groupId>{}</groupId><artifactId>{}</artifactId><version>{}</version>
<exclusions><exclusion><groupId>*</groupId><artifactId>*</artifactId></exclusion></exclusions>
</dependency>"""


def get_cached_directory(name, populate_directory):
    """Return the cache directory `name`, and populate it again if it is incomplete."""
    directory = get_cache_directory("cluster") / name
    complete = directory / "complete"
    with hold_exclusive_lock(directory.parent / f"{name}.lock", wait=True):
        if not complete.exists():
            shutil.rmtree(directory, ignore_errors=True)
            directory.mkdir()
            populate_directory(directory)
            complete.touch()
    return directory


def run_checked(*command):
    result = subprocess.run(command, capture_output=True, text=True, stdin=subprocess.DEVNULL)
    assert result.returncode == 0, result.stdout + result.stderr


def download_maven_jars(name, coordinates):
    """Return the jars named group:artifact:version, in that order, without their dependencies."""
    artifacts = [coordinate.split(":") for coordinate in coordinates]

    def populate_directory(directory):
        pom = directory / "pom.xml"
        pom.write_text(POM.format("".join(DEPENDENCY.format(*parts) for parts in artifacts)))
        run_checked("mvn", "-B", "-q", "-f", pom, COPY_JARS, f"-DoutputDirectory={directory}")

    digest = hashlib.sha256(" ".join(coordinates).encode()).hexdigest()[:12]
    directory = get_cached_directory(f"{name}-{digest}", populate_directory)
    return [directory / f"{artifact}-{version}.jar" for _, artifact, version in artifacts]


def create_conda_environment(prefix, *packages):
    """Install `packages` from conda-forge under `prefix`."""
    if shutil.which("micromamba") is None:
        skip_or_fail("no micromamba on the PATH")
    channel = ("--override-channels", "--channel", "conda-forge")
    run_checked("micromamba", "create", "--quiet", "--yes", "--prefix", prefix, *channel, *packages)


def install_spark_35():
    """Return an environment with Spark 3.5, a JDK and a Python that it supports, and no project."""

    def populate_directory(directory):
        prefix = directory / "env"
        create_conda_environment(prefix, *SPARK_35_RUNTIME)
        install = (BIN / "uv", "pip", "install", "--no-cache", "--python", prefix / "bin/python")
        run_checked(*install, f"pyspark=={SPARK_35_VERSION}")

    return get_cached_directory(f"spark-{SPARK_35_VERSION}", populate_directory) / "env"
