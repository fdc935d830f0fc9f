"""The Spark distribution inside the installed PySpark."""

import sys
from collections.abc import Mapping
from importlib.util import find_spec
from pathlib import Path

from etl_common.spark.java import require_supported_java

# Short-lived JVMs spend their time loading classes and starting, not in hot code.
SHORT_LIVED_JVM_OPTIONS = ["-XX:TieredStopAtLevel=1", "-XX:-UsePerfData"]
# Machine learning, graphs and Kubernetes. MLlib's session extension takes 0.7 s to start, and
# each lookup of a resource searches every jar.
_UNUSED_JAR_PREFIXES = (
    *("spark-mllib", "spark-graphx", "breeze", "spire", "algebra", "cats-"),
    *("arpack", "blas", "lapack", "JTransforms", "JLargeArrays"),
    *("spark-kubernetes", "kubernetes-", "volcano-", "vertx-"),
)


def get_spark_home() -> Path:
    """Return the directory of the installed PySpark, without the cost of importing it."""
    spec = find_spec("pyspark")
    if spec is None or spec.origin is None:
        raise ModuleNotFoundError(name="pyspark")
    return Path(spec.origin).parent


def build_class_path() -> str:
    """Return the class path of the embedded server."""
    jar_paths = sorted((get_spark_home() / "jars").glob("*.jar"))
    return ":".join(
        str(path) for path in jar_paths if not path.name.startswith(_UNUSED_JAR_PREFIXES)
    )


def validate_installation(environment: Mapping[str, str]) -> None:
    """Raise an error that names what to install if PySpark or a supported Java is missing."""
    get_spark_home()
    require_supported_java(environment)


def build_environment() -> dict[str, str]:
    """Return the variables that make PySpark's scripts independent of the environment."""
    return {
        "SPARK_HOME": str(get_spark_home()),
        "SPARK_SCALA_VERSION": "2.13",
        "PYSPARK_PYTHON": sys.executable,
        "SPARK_LAUNCHER_OPTS": " ".join([*SHORT_LIVED_JVM_OPTIONS, "-XX:+UseSerialGC"]),
        "LC_ALL": "C.UTF-8",  # else Java cannot name a directory after a country with accents
    }


def hide_optional_packages() -> None:
    """Make this process unable to import the large packages that PySpark loads if it finds them."""
    for name in ("google.rpc", "grpc", "numpy", "pandas", "pyarrow"):
        sys.modules[name] = None  # type: ignore[assignment]
