"""The interface to Spark and Hive, and its implementation for a cluster."""

import tempfile
import uuid
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from pathlib import Path
from typing import NamedTuple, Protocol

from zomato_etl.app.config.job_config import JobConfig
from zomato_etl.app.hadoop import hive_client, launch_commands
from zomato_etl.app.hadoop.filesystem import open_file_system
from zomato_etl.app.hadoop.hive_client import HiveEndpoint, HiveSession
from zomato_etl.app.hadoop.hql_templates import quote_literal, render_template


class StagedResult(NamedTuple):
    """A query's result as local Parquet files. `column_names` is needed only if there is none."""

    directory: Path
    column_names: list[str]


class Backend(Protocol):
    """Spark and HiveServer2: a cluster's, or the embedded server."""

    # Whether the wrapper starts beeline while Spark runs. A cluster may close an idle session.
    starts_beeline_early: bool

    def validate_installation(self) -> None:
        """Raise UsageError if a required program is not installed."""

    def start_servers(self) -> None:
        """Start the servers in the background. The wrapper keeps them running."""

    def is_running(self) -> bool:
        """Return whether `open_session` can succeed without a call of `start_servers`."""

    def keep_running(self) -> AbstractContextManager[None]:
        """Start the servers if necessary, and keep them running for a block."""

    def get_hive_endpoint(self) -> HiveEndpoint:
        """Return the address of HiveServer2, after it has started."""

    def open_session(self, *, use_timeout: bool = True) -> AbstractContextManager[HiveSession]:
        """Open a session. With `use_timeout`, each call is limited to hive_timeout_seconds."""

    def build_submit_command(
        self, app: Path, code_archive: Path, arguments: list[str]
    ) -> list[str]:
        """Return the command that runs the PySpark application `app`."""

    def build_beeline_command(self, script: Path) -> list[str]:
        """Return the command that runs the HQL file `script`."""

    def stage_query_result(
        self, session: HiveSession, query: str, setup: Sequence[str]
    ) -> AbstractContextManager[StagedResult]:
        """Run the statements `setup`, and provide the result of `query` for a block."""

    def annotate_spark_error(self, message: str) -> str:
        """Return `message` with the location of any further diagnostics."""

    def build_caches(self) -> None:
        """Start building start-up caches. It is called after a run that used all modules."""

    def wait_until_stopped(self) -> None:
        """Wait for servers that have no more clients to exit."""


class ClusterBackend:
    """The servers that `hive_url` and `spark.master` name. They run independently of the job."""

    starts_beeline_early = False

    def __init__(self, config: JobConfig) -> None:
        self._config = config

    def validate_installation(self) -> None:
        """Do nothing: the cluster's programs have their own requirements."""

    def start_servers(self) -> None:
        """Do nothing: the servers are running."""

    def is_running(self) -> bool:
        """See `Backend`."""
        return True

    def keep_running(self) -> AbstractContextManager[None]:
        """See `Backend`."""
        return nullcontext()

    def get_hive_endpoint(self) -> HiveEndpoint:
        """See `Backend`."""
        workspace, settings = self._config.workspace, self._config.settings
        password_file = settings.hive_password_file
        return HiveEndpoint(
            settings.hive_url,
            settings.hive_user or self._config.user,
            workspace.resolve_path(password_file) if password_file else None,
        )

    def open_session(self, *, use_timeout: bool = True) -> AbstractContextManager[HiveSession]:
        """See `Backend`."""
        return hive_client.open_session(
            self._config, self.get_hive_endpoint(), use_timeout=use_timeout
        )

    def build_submit_command(
        self, app: Path, code_archive: Path, arguments: list[str]
    ) -> list[str]:
        """See `Backend`."""
        return launch_commands.build_submit_command(self._config, app, code_archive, arguments)

    def build_beeline_command(self, script: Path) -> list[str]:
        """See `Backend`."""
        return hive_client.build_beeline_command(self._config, self.get_hive_endpoint(), script)

    @contextmanager
    def stage_query_result(
        self, session: HiveSession, query: str, setup: Sequence[str]
    ) -> Iterator[StagedResult]:
        """See `Backend`. Hive writes a temporary table under hdfs_root, which is downloaded."""
        name = f"export_{uuid.uuid4().hex}"
        staging_location = f"{self._config.tables.root_location}/exports/{name}"
        location = f"{staging_location}/result"
        statement = render_template(
            self._config,
            "dml/export_to_table",
            table=name,
            location=quote_literal(location),
            query=query,
        )
        file_system = open_file_system(self._config)
        file_system.create_directories([location])
        with tempfile.TemporaryDirectory() as directory:
            try:
                columns, _ = session.run_query(f"select * from {name} limit 0", [*setup, statement])
                file_system.copy_to_local(location, Path(directory, name))
            finally:
                file_system.remove_paths([staging_location])
            yield StagedResult(Path(directory), [item.removeprefix(f"{name}.") for item in columns])

    def annotate_spark_error(self, message: str) -> str:
        """Return `message`: the output of spark-submit is in the run's log."""
        return message

    def build_caches(self) -> None:
        """Do nothing: only the embedded server has caches."""

    def wait_until_stopped(self) -> None:
        """Do nothing: the servers keep running."""
