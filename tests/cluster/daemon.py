"""Start a Java server, wait for it, and stop it with its descendants."""

import contextlib
import os
import shlex
import socket
import subprocess
import time
from xml.sax.saxutils import escape

import psutil

from etl_common.spark.java import find_java

FAST_START_JVM_OPTIONS = ["-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-XX:-UsePerfData"]
START_TIMEOUT_SECONDS = 300
# The shell holds a pipe from pytest, so that the server ends even if pytest is killed.
EXIT_WITH_PARENT_SCRIPT = 'exec 3<&0; (read -r _ <&3; kill -KILL 0) & exec "$@" </dev/null'


def build_java_command(classpath, *arguments):
    return [
        find_java(),
        *FAST_START_JVM_OPTIONS,
        "-cp",
        os.pathsep.join(map(str, classpath)),
        *arguments,
    ]


def find_free_ports(*names):
    """Return a port for each name, all different."""
    with contextlib.ExitStack() as stack:
        probes = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in names]
        return {name: probe.getsockname()[1] for name, probe in zip(names, probes, strict=True)}


def write_site_xml(path, settings):
    """Write one of Hadoop's *-site.xml files."""
    properties = "".join(
        f"  <property><name>{name}</name><value>{escape(str(value))}</value></property>\n"
        for name, value in settings.items()
    )
    path.write_text(f"<configuration>\n{properties}</configuration>\n")


def write_script(path, command, *, prelude=""):
    """Write an executable that passes its arguments to `command`."""
    path.write_text(f'#!/bin/sh\n{prelude}\nexec {shlex.join(map(str, command))} "$@"\n')
    path.chmod(0o755)


class Daemon:
    """A server in a process group of its own, with its output in `directory`/daemon.log."""

    def __init__(self, command, directory, env=None):
        self.log = directory / "daemon.log"
        with self.log.open("w") as log:
            self.process = subprocess.Popen(
                ["sh", "-c", EXIT_WITH_PARENT_SCRIPT, "sh", *command],
                cwd=directory,
                env={**os.environ, **(env or {})},
                stdin=subprocess.PIPE,
                stdout=log,
                stderr=subprocess.STDOUT,
                start_new_session=True,
            )

    def wait_until(self, ready):
        deadline = time.monotonic() + START_TIMEOUT_SECONDS
        while not ready():
            if self.process.poll() is not None or time.monotonic() > deadline:
                raise RuntimeError(f"startup failed; {self.log}:\n{self.log.read_text()[-4000:]}")
            time.sleep(0.25)

    def list_processes(self):
        """Return the server's process and its descendants."""
        if self.process.poll() is not None:
            return []
        server = psutil.Process(self.process.pid)
        return [server, *server.children(recursive=True)]

    def list_listening_addresses(self):
        """Return the (address, port) of every listening TCP socket in the process tree."""
        addresses = set()
        for process in self.list_processes():
            with contextlib.suppress(psutil.NoSuchProcess):
                sockets = process.net_connections("tcp")
                addresses |= {tuple(s.laddr) for s in sockets if s.status == psutil.CONN_LISTEN}
        return addresses

    def stop(self):
        """Kill each process of the tree, because YARN's containers leave the process group."""
        for process in self.list_processes():
            with contextlib.suppress(psutil.NoSuchProcess):
                process.kill()
        self.process.stdin.close()
        self.process.wait()
