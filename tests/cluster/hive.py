"""Apache Hive's HiveServer2 on the test HDFS, with a Derby metastore of its own."""

import contextlib
from pathlib import Path

from tests.cluster.daemon import (
    Daemon,
    build_java_command,
    find_free_ports,
    write_script,
    write_site_xml,
)
from tests.cluster.downloads import download_maven_jars
from tests.cluster.hadoop import SERVER_JARS, find_client_jars, write_log_config

OPENED_PACKAGES = [
    "lang",
    "net",
    "nio",
    "util",
    "util.concurrent",
    "util.concurrent.atomic",
    "util.regex",
]


def download_hive_jars():
    lines = Path(__file__).with_name("hive_jars.txt").read_text().splitlines()
    return download_maven_jars(
        "hive", [line for line in lines if not line.startswith("#")]
    ) + download_maven_jars("hadoop", SERVER_JARS)


class Hive:
    """HiveServer2 in binary mode. It takes any user name and no password."""

    host = "127.0.0.1"

    def __init__(self, directory, hadoop):
        self.directory = directory
        self.hadoop = hadoop
        self.conf_dir = directory / "conf"
        self.beeline = directory / "beeline"
        self.port = find_free_ports("thrift")["thrift"]
        self.url = f"jdbc:hive2://{self.host}:{self.port}/default"
        self.conf_dir.mkdir()
        write_site_xml(self.conf_dir / "hive-site.xml", self.build_hive_site())

    def start(self, jars):
        classpath = [self.conf_dir, self.hadoop.conf_dir, *find_client_jars(), *jars]
        options = [f"--add-opens=java.base/java.{name}=ALL-UNNAMED" for name in OPENED_PACKAGES]
        options += [f"-Djava.io.tmpdir={self.directory}"]
        log_option = write_log_config(self.directory / "client-log.properties", "error")
        client = [*options, "-Xmx256m", log_option, f"-Duser.home={self.directory}"]
        write_script(
            self.beeline, build_java_command(classpath, *client, "org.apache.hive.beeline.BeeLine")
        )
        logging = write_log_config(self.conf_dir / "hive-log4j2.properties", "info")
        server = [*options, "-Xmx1g", logging, "org.apache.hive.service.server.HiveServer2"]
        self.daemon = Daemon(
            build_java_command(classpath, "-Dfile.encoding=UTF-8", *server),
            self.directory,
            self.hadoop.server_environment,
        )
        return self.daemon

    def wait_until_ready(self):
        self.daemon.wait_until(
            lambda: any(p == self.port for _, p in self.daemon.list_listening_addresses())
        )

    def execute_query(self, *statements):
        """Run statements in one session through PyHive, and return the rows of the last."""
        from pyhive import hive

        with contextlib.closing(hive.connect(self.host, self.port)) as connection:
            cursor = connection.cursor()
            for statement in statements:
                cursor.execute(statement)
            return cursor.fetchall() if cursor.description else []

    def build_hive_site(self):
        return {
            "hive.server2.thrift.bind.host": self.host,
            "hive.server2.thrift.port": self.port,
            "hive.server2.webui.port": 0,
            "hive.async.log.enabled": "false",
            "hive.server2.enable.doAs": "false",
            "hive.server2.max.start.attempts": 1,
            "hive.server2.sleep.interval.between.start.attempts": "1s",
            "hive.metastore.warehouse.dir": "/user/hive/warehouse",
            "javax.jdo.option.ConnectionURL": "jdbc:derby:memory:metastore;create=true",
            # The jars hold no schema scripts, so the metastore makes its tables as it needs them.
            # That leaves out those of transactions, and what depends on them is turned off.
            "datanucleus.schema.autoCreateAll": "true",
            "hive.metastore.schema.verification": "false",
            "hive.notification.event.poll.interval": "0s",
            "hive.scheduled.queries.executor.enabled": "false",
            "hive.server2.materializedviews.registry.impl": "DUMMY",
            "hive.materializedview.rewriting": "false",
            "hive.query.results.cache.enabled": "false",
            # Both engines run inside the server. MapReduce starts sooner; a session may set Tez.
            "hive.execution.engine": "mr",
            "mapreduce.framework.name": "local",
            "mapreduce.task.io.sort.mb": 16,
            "hive.exec.submit.local.task.via.child": "false",
            "hive.exec.counters.pull.interval": 50,
            "hive.tez.container.size": 256,
            "tez.local.mode": "true",
            "tez.local.mode.without.network": "true",
            "tez.ignore.lib.uris": "true",
            "tez.am.tez-ui.webservice.enable": "false",
            "tez.runtime.optimize.local.fetch": "true",
            "tez.runtime.io.sort.mb": 16,
        }
