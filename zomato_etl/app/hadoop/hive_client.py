"""HiveServer2 clients: PyHive for a plain host and port, and beeline for any other URL."""

import csv
import io
import os
import re
import subprocess
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple, Protocol

from etl_common.errors import PipelineError
from etl_common.spark.errors import extract_error_message
from zomato_etl.app.config.job_config import JobConfig
from zomato_etl.app.hadoop import launch_commands

QueryResult = tuple[list[str], Iterable[Sequence[Any]]]

_PLAIN_URL = re.compile(r"jdbc:hive2://(?P<host>[\w.-]+):(?P<port>\d+)(?:/(?P<database>\w*))?")
_STATEMENT_ERROR = re.compile(r"Error (?:while (?:compiling|processing) statement|running query)")
_ERROR_LINE = re.compile(r"^Error: ", re.MULTILINE)
_QUOTED_UTF8_OPTIONS = (
    "-Ddisable.quoting.for.sv=false -Dfile.encoding=UTF-8 -Dstdout.encoding=UTF-8"
)


class StatementError(PipelineError):
    """HiveServer2 was reached, and it rejected a statement or failed to run it."""


class HiveEndpoint(NamedTuple):
    """The JDBC URL of HiveServer2 and the credentials for it."""

    url: str
    user: str
    password_file: Path | None


class HiveSession(Protocol):
    """A client that runs HQL statements."""

    def run_statements(self, statements: Sequence[str]) -> None:
        """Run statements in order, stopping at the first that fails."""

    def run_query(self, statement: str, before: Sequence[str] = ()) -> QueryResult:
        """Return the column names and rows of a statement, after running those `before` it."""


def build_beeline_command(config: JobConfig, endpoint: HiveEndpoint, script: Path) -> list[str]:
    """Return the command that runs `script`. The password is passed as a file."""
    password = ["-w", str(endpoint.password_file)] if endpoint.password_file else []
    return [
        *launch_commands.build_beeline_launcher(config),
        *("-u", endpoint.url, "-n", endpoint.user, *password),
        *("--silent=true", "--outputformat=csv2", "-f", str(script)),
    ]


def write_script(path: Path, statements: Sequence[str]) -> None:
    """Save statements for `beeline -f`."""
    path.write_text("".join(f"{statement};\n" for statement in statements), "utf-8")


@contextmanager
def open_session(
    config: JobConfig, endpoint: HiveEndpoint, *, use_timeout: bool
) -> Iterator[HiveSession]:
    """Open a session. With `use_timeout`, each call is limited to hive_timeout_seconds."""
    timeout = config.settings.hive_timeout_seconds if use_timeout else None
    address = _PLAIN_URL.fullmatch(endpoint.url)
    if address is None or (config.settings.beeline and not config.settings.embedded):
        yield _BeelineSession(config, endpoint, timeout)
        return
    client = _PyHiveSession(endpoint, address, timeout)
    try:
        yield client
    finally:
        client.close()


class _PyHiveSession:
    """A Thrift session."""

    def __init__(self, endpoint: HiveEndpoint, address: re.Match[str], timeout: int | None) -> None:
        from pyhive import hive
        from thrift.transport.TSocket import TSocket
        from thrift_sasl import TSaslClientTransport

        self._url = endpoint.url
        password = endpoint.password_file.read_text().strip() if endpoint.password_file else "none"
        host = address["host"]
        socket = TSocket(host, int(address["port"]))
        socket.setTimeout(timeout and timeout * 1000)
        transport = TSaslClientTransport(
            lambda: hive.get_installed_sasl(host, "PLAIN", None, endpoint.user, password),
            "PLAIN",
            socket,
        )
        with self._translate_errors():
            self._connection = hive.connect(
                username=endpoint.user,
                database=address["database"] or "default",
                thrift_transport=transport,
            )
        self._cursor = self._connection.cursor(arraysize=10_000)

    def run_statements(self, statements: Sequence[str]) -> None:
        """See `HiveSession`."""
        with self._translate_errors():
            for statement in statements:
                self._cursor.execute(statement)

    def run_query(self, statement: str, before: Sequence[str] = ()) -> QueryResult:
        """See `HiveSession`."""
        self.run_statements([*before, statement])
        with self._translate_errors():
            columns = [column[0] for column in self._cursor.description or ()]
        return columns, self._iterate_rows() if columns else []

    def close(self) -> None:
        """Close the session, ignoring a lost connection."""
        with suppress(PipelineError), self._translate_errors():
            self._connection.close()

    def _iterate_rows(self) -> Iterator[Sequence[Any]]:
        """Stream the result."""
        with self._translate_errors():
            yield from self._cursor

    @contextmanager
    def _translate_errors(self) -> Iterator[None]:
        """Raise Thrift's errors, which contain Java stack traces, as short PipelineErrors."""
        from pyhive.exc import OperationalError
        from thrift.Thrift import TException

        try:
            yield
        except OperationalError as error:
            raise StatementError(
                extract_error_message(error.args[0].status.errorMessage or "")
            ) from None
        except (TException, OSError, EOFError) as error:
            raise PipelineError(f"no response from HiveServer2 at {self._url}: {error}") from None


class _BeelineSession:
    """One beeline process for each call. It handles Kerberos, TLS, HTTP and ZooKeeper URLs."""

    def __init__(self, config: JobConfig, endpoint: HiveEndpoint, timeout: int | None) -> None:
        self._config, self._endpoint, self._timeout = config, endpoint, timeout

    def run_statements(self, statements: Sequence[str]) -> None:
        """See `HiveSession`."""
        if statements:
            self._run_script(statements)

    def run_query(self, statement: str, before: Sequence[str] = ()) -> QueryResult:
        """See `HiveSession`."""
        lines = csv.reader(io.StringIO(self._run_script([*before, statement])))
        columns, *rows = [row for row in lines if any(cell.strip() for cell in row)] or [[]]
        return columns, [[None if cell == "NULL" else cell for cell in row] for row in rows]

    def _run_script(self, statements: Sequence[str]) -> str:
        """Run `statements` in one beeline process and return its stdout."""
        with tempfile.NamedTemporaryFile(suffix=".hql") as script:
            write_script(Path(script.name), statements)
            command = build_beeline_command(self._config, self._endpoint, Path(script.name))
            options = f"{os.environ.get('JAVA_TOOL_OPTIONS', '')} {_QUOTED_UTF8_OPTIONS}"
            try:
                process = subprocess.run(
                    command,
                    env={**self._config.environment, "JAVA_TOOL_OPTIONS": options},
                    stdin=subprocess.DEVNULL,
                    capture_output=True,
                    encoding="utf-8",
                    errors="replace",
                    timeout=self._timeout,
                )
            except subprocess.TimeoutExpired:
                raise PipelineError(
                    f"beeline timed out after {self._timeout} s (hive_timeout_seconds)"
                ) from None
        # The beeline of Hive 4 exits with 0 if it cannot connect.
        if process.returncode or _ERROR_LINE.search(process.stderr):
            message = process.stderr.partition("Error: ")[2] or process.stderr[-1000:]
            error_class = StatementError if _STATEMENT_ERROR.search(message) else PipelineError
            raise error_class(f"beeline: {extract_error_message(message)}")
        return process.stdout
