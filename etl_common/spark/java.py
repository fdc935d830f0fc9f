"""Locate the Java runtime that Spark will use, and check its version."""

import os
import re
import shutil
import subprocess
from collections.abc import Mapping
from functools import cache
from pathlib import Path

from etl_common.errors import UsageError

MINIMUM_JAVA_VERSION = 25

_INSTALL_INSTRUCTIONS = (
    f"install Java {MINIMUM_JAVA_VERSION} or newer with 'apt install openjdk-25-jre-headless' "
    "(Debian 13, Ubuntu 24.04), or run 'micromamba create -p ~/jdk25 -c conda-forge openjdk=25' "
    "and set JAVA_HOME=~/jdk25/lib/jvm"
)


def find_java(environment: Mapping[str, str] = os.environ) -> Path:
    """Return the `java` executable under the JAVA_HOME of `environment`, or else on its PATH."""
    java_home = environment.get("JAVA_HOME")
    java = shutil.which("java", path=f"{java_home}/bin" if java_home else environment.get("PATH"))
    if java is None:
        search_path = f"under JAVA_HOME={java_home}" if java_home else "on the PATH"
        raise UsageError(f"no Java {search_path}: {_INSTALL_INSTRUCTIONS}")
    return Path(java).resolve()


@cache
def get_java_version(java: Path) -> str:
    """Return the version of the executable `java`, such as `25.0.3`."""
    output = subprocess.run([java, "-version"], capture_output=True, text=True)
    if match := re.search(r'version "(\d[^"]*)"', output.stderr):
        return match[1]
    raise UsageError(f"{java} -version failed: {output.stderr.strip()}")


def require_supported_java(environment: Mapping[str, str] = os.environ) -> Path:
    """Return the Java of `environment`. Raise UsageError if it is below `MINIMUM_JAVA_VERSION`."""
    java = find_java(environment)
    version = get_java_version(java)
    if int(re.split(r"\D", version)[0]) < MINIMUM_JAVA_VERSION:
        raise UsageError(f"{java} is version {version}: {_INSTALL_INSTRUCTIONS}")
    return java
