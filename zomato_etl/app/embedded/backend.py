"""The `Backend` of the embedded Spark and Hive server."""

import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path

from etl_common.output import show_progress
from zomato_etl.app.config.job_config import JobConfig
from zomato_etl.app.embedded import controller, spark_config
from zomato_etl.app.hadoop import aot_cache, hive_client, launch_commands, pyspark_install
from zomato_etl.app.hadoop.backend import StagedResult
from zomato_etl.app.hadoop.hive_client import HiveEndpoint, HiveSession
from zomato_etl.app.hadoop.hql_templates import quote_literal, render_template

# From these sizes, in bytes of CSV, the JVM's optimising compiler saves more time than it takes.
_LARGE_LOAD_BYTES = 200_000_000
_LARGE_TABLE_BYTES = 50_000_000
_CSV_BYTES_PER_JSON_BYTE = 0.1


class EmbeddedBackend:
    """One JVM in the workspace. With the setting `spark_submit`, it serves only Hive."""

    starts_beeline_early = True

    def __init__(self, config: JobConfig) -> None:
        self._config = config
        self._runs_spark_app = launch_commands.uses_embedded_spark(config)

    def validate_installation(self) -> None:
        """See `Backend`."""
        pyspark_install.validate_installation(self._config.environment)

    def start_servers(self) -> None:
        """See `Backend`."""
        workspace = self._config.workspace
        input_bytes = (
            _sum_file_sizes(workspace.json_directory) * _CSV_BYTES_PER_JSON_BYTE
            + _sum_file_sizes(workspace.csv_directory)
            + (self._measure_raw_table() if self._config.settings.historical else 0)
        )
        controller.start_server(self._config, is_large_input=input_bytes >= _LARGE_LOAD_BYTES)

    def is_running(self) -> bool:
        """See `Backend`."""
        return controller.is_running(self._config)

    @contextmanager
    def keep_running(self) -> Iterator[None]:
        """See `Backend`."""
        with controller.hold_client_lock(self._config):
            if not self.is_running():
                with show_progress("Starting the warehouse"):
                    is_large_input = self._measure_raw_table() >= _LARGE_TABLE_BYTES
                    controller.start_server(self._config, is_large_input=is_large_input)
                    controller.wait_until_ready(self._config)
            yield

    def get_hive_endpoint(self) -> HiveEndpoint:
        """See `Backend`."""
        port = controller.wait_until_ready(self._config).hive_port
        password_path = controller.get_server_path(self._config, controller.OWNER_PASSWORD_FILE)
        return HiveEndpoint(f"jdbc:hive2://127.0.0.1:{port}/", self._config.user, password_path)

    def open_session(self, *, use_timeout: bool = True) -> AbstractContextManager[HiveSession]:
        """See `Backend`."""
        return hive_client.open_session(
            self._config, self.get_hive_endpoint(), use_timeout=use_timeout
        )

    def build_submit_command(
        self, app: Path, code_archive: Path, arguments: list[str]
    ) -> list[str]:
        """See `Backend`."""
        if not self._runs_spark_app:
            return launch_commands.build_submit_command(self._config, app, code_archive, arguments)
        launcher = [sys.executable, "-P", "-m", "zomato_etl.app.embedded.submit"]
        return [*launcher, str(self._config.workspace.warehouse_directory), str(app), *arguments]

    def build_beeline_command(self, script: Path) -> list[str]:
        """See `Backend`."""
        return hive_client.build_beeline_command(self._config, self.get_hive_endpoint(), script)

    @contextmanager
    def stage_query_result(
        self, session: HiveSession, query: str, setup: Sequence[str]
    ) -> Iterator[StagedResult]:
        """See `Backend`."""
        parent_directory = spark_config.get_temporary_directory(self._config)
        with tempfile.TemporaryDirectory(dir=parent_directory) as directory:
            result_directory = Path(directory, "result")
            statement = render_template(
                self._config,
                "dml/export_to_directory",
                location=quote_literal(f"file:{result_directory}"),
                query=query,
            )
            timestamp_setting = "set spark.sql.parquet.outputTimestampType=TIMESTAMP_MICROS"
            session.run_statements([*setup, timestamp_setting, statement])
            yield StagedResult(result_directory, [])

    def annotate_spark_error(self, message: str) -> str:
        """See `Backend`."""
        if not self._runs_spark_app:
            return message
        return f"{message} (if the warehouse died, see {controller.get_log_path(self._config)})"

    def build_caches(self) -> None:
        """See `Backend`."""
        if self._runs_spark_app:
            aot_cache.start_training(self._config.environment)

    def wait_until_stopped(self) -> None:
        """See `Backend`."""
        controller.wait_until_stopped(self._config)

    def _measure_raw_table(self) -> int:
        """Return the size of the raw table in bytes, or 0 if it is not on the local disk."""
        scheme, _, path = self._config.tables.raw.location.partition(":")
        return _sum_file_sizes(Path(path)) if scheme == "file" else 0


def _sum_file_sizes(directory: Path) -> int:
    """Return the size of the files under `directory`, ignoring those that are moved meanwhile."""
    total_bytes = 0
    for path in directory.rglob("*"):
        with suppress(OSError):
            total_bytes += path.stat().st_size
    return total_bytes
