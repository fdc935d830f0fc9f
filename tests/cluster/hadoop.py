"""HDFS and YARN on loopback, and their client configuration."""

import contextlib
import os
import subprocess
from pathlib import Path

import psutil
import pyspark

from etl_common.spark.java import find_java
from tests.cluster.daemon import (
    Daemon,
    build_java_command,
    find_free_ports,
    write_script,
    write_site_xml,
)
from tests.cluster.downloads import download_maven_jars

SPARK_JARS = Path(pyspark.__file__).parent / "jars"
SERVER_JARS = [
    "org.apache.hadoop:hadoop-client-minicluster:3.5.0",
    "org.bouncycastle:bcprov-jdk18on:1.82",
    "org.bouncycastle:bcpkix-jdk18on:1.82",
    "org.bouncycastle:bcutil-jdk18on:1.82",
]
LOGGING = """\
rootLogger.level = {level}
rootLogger.appenderRef.console.ref = console
appender.console.type = Console
appender.console.name = console
appender.console.target = SYSTEM_ERR
appender.console.layout.type = PatternLayout
appender.console.layout.pattern = %d{{HH:mm:ss}} %p %c{{1}}: %m%n
"""
DFS_ONLY_SCRIPT = '[ "$1" = dfs ] || { echo "usage: hdfs dfs ..." >&2; exit 2; }; shift'


def find_spark_jars(*patterns):
    return [jar for pattern in patterns for jar in sorted(SPARK_JARS.glob(f"{pattern}.jar"))]


def find_client_jars():
    """Return the Hadoop client jars inside pyspark, with the logging jars."""
    return find_spark_jars("hadoop-client-*", "snappy-java-*", "*slf4j*", "log4j-*")


def write_log_config(path, level):
    """Write a log configuration, and return the JVM option that selects it."""
    path.write_text(LOGGING.format(level=level))
    return f"-Dlog4j2.configurationFile={path}"


class Hadoop:
    """A NameNode, a DataNode, a ResourceManager and a NodeManager."""

    services = ("hdfs", "yarn")

    def __init__(self, directory):
        self.server_environment, self.client_environment = {}, {}
        self.directory = directory
        self.conf_dir = directory / "conf"
        self.hdfs = directory / "hdfs"
        self.ports = find_free_ports("namenode", "manager", "scheduler", "tracker", "web")
        self.url = f"hdfs://localhost:{self.ports['namenode']}"
        self.web_url = f"http://localhost:{self.ports['web']}"
        self.conf_dir.mkdir()
        write_site_xml(self.conf_dir / "core-site.xml", self.build_core_site())
        write_site_xml(self.conf_dir / "hdfs-site.xml", self.build_hdfs_site())
        write_site_xml(self.conf_dir / "yarn-site.xml", self.build_yarn_site())
        write_site_xml(self.conf_dir / "capacity-scheduler.xml", self.build_scheduler_config())
        log_option = write_log_config(directory / "client-log.properties", "error")
        shell = build_java_command(
            [self.conf_dir, *find_client_jars()],
            "-Xmx256m",
            log_option,
            "org.apache.hadoop.fs.FsShell",
        )
        write_script(self.hdfs, shell, prelude=DFS_ONLY_SCRIPT)

    def start(self):
        command = build_java_command(
            [self.conf_dir, *find_client_jars(), *download_maven_jars("hadoop", SERVER_JARS)],
            "-Xmx768m",
            "--add-opens=java.base/java.lang=ALL-UNNAMED",
            f"-Djava.io.tmpdir={self.directory}",
            write_log_config(self.directory / "server-log.properties", "info"),
            Path(__file__).with_name("HadoopDaemons.java"),
            *self.services,
        )
        environment = {"JAVA_HOME": str(find_java().parents[1]), **self.server_environment}
        self.daemon = Daemon(command, self.directory, environment)
        return self.daemon

    def wait_for_service(self, service):
        self.daemon.wait_until((self.directory / f"{service}.ready").exists)

    def run_dfs(self, *arguments):
        """Run `hdfs dfs` and return what it printed."""
        result = subprocess.run(
            [self.hdfs, "dfs", *arguments],
            env={**os.environ, **self.client_environment},
            capture_output=True,
            text=True,
        )
        assert result.returncode == 0, result.stderr
        return result.stdout

    def list_executors(self):
        """Return the JVMs of the Spark executors that this YARN is running, as psutil processes."""
        executors = []
        for process in self.daemon.list_processes():
            with contextlib.suppress(psutil.NoSuchProcess):
                if (
                    "org.apache.spark.executor.YarnCoarseGrainedExecutorBackend"
                    in process.cmdline()
                ):
                    executors.append(process)
        return executors

    def build_core_site(self):
        return {"fs.defaultFS": self.url, "hadoop.tmp.dir": self.directory / "data"}

    def build_hdfs_site(self):
        return {
            "dfs.replication": 1,
            "dfs.namenode.http-address": "localhost:0",
            "dfs.datanode.hostname": "localhost",
            "dfs.datanode.address": "localhost:0",
            "dfs.datanode.http.address": "localhost:0",
            "dfs.datanode.ipc.address": "localhost:0",
            # Closing a file waits this long for the DataNode's report; the default is 400 ms.
            "dfs.client.block.write.locateFollowingBlock.initial.delay.ms": 20,
            "dfs.client.block.write.locateFollowingBlock.retries": 12,
        }

    def build_yarn_site(self):
        manager = {
            "hostname": "localhost",
            "address": f"localhost:{self.ports['manager']}",
            "scheduler.address": f"localhost:{self.ports['scheduler']}",
            "resource-tracker.address": f"localhost:{self.ports['tracker']}",
            "webapp.address": f"localhost:{self.ports['web']}",
            "admin.address": "localhost:0",
            "nodemanagers.heartbeat-interval-ms": 200,
            # Containers stop retrying soon after the ResourceManager is killed.
            "connect.max-wait.ms": 2000,
            "connect.retry-interval.ms": 1000,
        }
        node = {
            "hostname": "localhost",
            "address": "localhost:0",
            "localizer.address": "localhost:0",
            "webapp.address": "localhost:0",
            "log-dirs": self.directory / "containers",
            "resource.memory-mb": 8192,
            "resource.cpu-vcores": 8,
            "pmem-check-enabled": "false",
            "vmem-check-enabled": "false",
            "container-monitor.enabled": "false",
            "disk-health-checker.max-disk-utilization-per-disk-percentage": 100,
        }
        return {
            "yarn.scheduler.minimum-allocation-mb": 128,
            **{f"yarn.resourcemanager.{name}": value for name, value in manager.items()},
            **{f"yarn.nodemanager.{name}": value for name, value in node.items()},
        }

    def build_scheduler_config(self):
        return {
            "yarn.scheduler.capacity.root.queues": "default",
            "yarn.scheduler.capacity.root.default.capacity": 100,
            "yarn.scheduler.capacity.maximum-am-resource-percent": 0.5,
        }
