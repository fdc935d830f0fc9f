"""Java's ahead-of-time (AOT) caches, which halve the start-up time of Spark and of beeline.

After an installation's first run, `commands/train_aot_cache.py` repeats a run on the sample files
at low priority, and each JVM writes its cache as it exits. A cache can be deleted at any time.
"""

import hashlib
import os
import subprocess
import sys
from collections.abc import Mapping
from pathlib import Path

from etl_common import __version__
from etl_common.filesystem import get_cache_directory
from etl_common.spark.java import find_java
from zomato_etl.app.hadoop.pyspark_install import build_class_path, get_spark_home

PROGRAMS = ("beeline", "warehouse")
# Set only in the training run: the directory into which the JVMs write their caches.
OUTPUT_DIRECTORY_VARIABLE = "ZOMATO_AOT_OUTPUT_DIRECTORY"


def get_cache_path(program: str, environment: Mapping[str, str] = os.environ) -> Path:
    """Return the cache of `program`, named after the Java and the PySpark that it is valid for."""
    is_writable_venv = sys.prefix != sys.base_prefix and os.access(sys.prefix, os.W_OK)
    if is_writable_venv:
        directory = Path(sys.prefix, "var", "zomato")
    else:
        directory = get_cache_directory("zomato") / _compute_digest(sys.prefix)
    paths = [find_java(environment), get_spark_home() / "__init__.py"]
    versions = [(str(path), path.stat().st_mtime) for path in paths]
    digest = _compute_digest([__version__, versions, build_class_path()])
    return directory / f"{program}-{digest}.aot"


def is_complete(environment: Mapping[str, str] = os.environ) -> bool:
    """Return whether every program has a cache."""
    return all(get_cache_path(program, environment).exists() for program in PROGRAMS)


def build_jvm_options(program: str, environment: Mapping[str, str]) -> list[str]:
    """Return the options that use the cache of `program`, or write it in the training run."""
    if output_directory := environment.get(OUTPUT_DIRECTORY_VARIABLE):
        return [f"-XX:AOTCacheOutput={output_directory}/{program}.aot"]
    cache_path = get_cache_path(program, environment)
    # A JVM that cannot use the cache runs without it, and would report that on stdout.
    return [f"-XX:AOTCache={cache_path}", "-Xlog:disable"] if cache_path.exists() else []


def start_training(
    environment: Mapping[str, str] = os.environ, *, in_background: bool = True
) -> None:
    """Create missing caches. The training run inherits none of the user's settings."""
    if is_complete(environment) or OUTPUT_DIRECTORY_VARIABLE in environment:
        return
    inherited_names = environment.keys() & {"HOME", "JAVA_HOME", "PATH", "TMPDIR", "XDG_CACHE_HOME"}
    command = [sys.executable, "-P", "-m", "zomato_etl.app.commands.train_aot_cache"]
    process = subprocess.Popen(
        ["nice", "-n", "19", *command] if in_background else [*command, "--wait"],
        cwd="/",
        env={name: environment[name] for name in inherited_names},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL if in_background else None,
        start_new_session=in_background,
    )
    if not in_background and process.wait():
        raise subprocess.CalledProcessError(process.returncode, command)


def _compute_digest(value: object) -> str:
    """Return a short hash of `value`."""
    return hashlib.sha256(repr(value).encode()).hexdigest()[:12]
