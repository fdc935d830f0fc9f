"""Real daemons on loopback. Nothing is fetched or started until a test asks for a fixture here."""

import shutil
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

import pytest

from tests.cluster.downloads import install_spark_35
from tests.cluster.hadoop import Hadoop
from tests.cluster.hive import Hive, download_hive_jars
from tests.cluster.kerberos import Kdc, SecureHdfs, SecureHive
from tests.cluster.spark import Spark
from tests.support import skip_or_fail


@pytest.fixture(scope="session")
def startup_futures(request, tmp_path_factory):
    """Install and start concurrently the services that the selected tests use."""
    for program in ("mvn", "javac"):
        if shutil.which(program) is None:
            skip_or_fail(f"no {program} on the PATH")
    requested_fixtures = {name for item in request.session.items for name in item.fixturenames}
    hadoop = Hadoop(tmp_path_factory.mktemp("hadoop"))
    hive = Hive(tmp_path_factory.mktemp("hive"), hadoop)

    def start_hdfs():
        exit_stack.callback(hadoop.start().stop)
        hadoop.wait_for_service("hdfs")
        return hadoop

    def start_hive():
        jars = download_hive_jars()
        futures["hdfs"].result()
        exit_stack.callback(hive.start(jars).stop)
        hive.wait_until_ready()
        return hive

    with ExitStack() as exit_stack, ThreadPoolExecutor(3) as pool:
        futures = {"hdfs": pool.submit(start_hdfs)}
        for name, start in {"hive": start_hive, "spark_35": install_spark_35}.items():
            if name in requested_fixtures:
                futures[name] = pool.submit(start)
        yield futures


@pytest.fixture(scope="session")
def hadoop(startup_futures):
    """HDFS and YARN."""
    hadoop = startup_futures["hdfs"].result()
    hadoop.wait_for_service("yarn")
    return hadoop


@pytest.fixture(scope="session")
def hive(startup_futures):
    """HiveServer2 on that HDFS."""
    return startup_futures["hive"].result()


@pytest.fixture(scope="session")
def cluster_spark(hadoop, tmp_path_factory):
    """The project's own version of Spark, set up for that HDFS and YARN."""
    return Spark(Path(sys.prefix), tmp_path_factory.mktemp("spark"), hadoop)


@pytest.fixture(scope="session")
def spark_35(startup_futures, hadoop, tmp_path_factory):
    """Spark 3.5 with its own JDK 17 and Python, configured for that HDFS and YARN."""
    return Spark(startup_futures["spark_35"].result(), tmp_path_factory.mktemp("spark_35"), hadoop)


@pytest.fixture(scope="module")
def secure_hive(tmp_path_factory):
    """HiveServer2 on HDFS, both with Kerberos. `.hadoop` is the HDFS and `.hadoop.kdc` the KDC."""
    with ExitStack() as exit_stack:
        kdc = Kdc(tmp_path_factory.mktemp("kdc"))
        exit_stack.callback(kdc.start().stop)
        hadoop = SecureHdfs(tmp_path_factory.mktemp("secure_hdfs"), kdc)
        exit_stack.callback(hadoop.start().stop)
        hadoop.wait_for_service("hdfs")
        hive = SecureHive(tmp_path_factory.mktemp("secure_hive"), hadoop)
        exit_stack.callback(hive.start(download_hive_jars()).stop)
        hadoop.run_dfs("-mkdir", "-p", "/user/etl")
        hadoop.run_dfs("-chown", "etl:etl", "/user/etl")
        hive.wait_until_ready()
        yield hive
