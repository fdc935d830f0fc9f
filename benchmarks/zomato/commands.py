"""Time each Zomato command, on larger files and on a longer history.

The usual size is three files of 7,000 rows, like the real ones, or 36 filedates of 200 rows.
"""

import gzip
import shutil
from datetime import date, timedelta
from pathlib import Path

from benchmarks.harness import BIN, Measurement, measure_command
from zomato_etl.app.commands.generate import write_sample
from zomato_etl.app.commands.init import initialize_workspace
from zomato_etl.app.config.workspace import Workspace
from zomato_etl.app.embedded import controller
from zomato_etl.app.hadoop import aot_cache

_USUAL_ROW_COUNT = 7000
_USUAL_FILEDATE_COUNT = 36
_QUERY = "select p_country_name, count(*) from zomato_latest group by 1"


class _TimedWorkspace:
    """A new workspace, whose commands are measured together with the server's memory."""

    def __init__(self, root: Path) -> None:
        self._workspace = Workspace(root)
        initialize_workspace(self._workspace)

    def measure_load(self, *input_paths: Path) -> Measurement:
        """Time the wrapper on `input_paths`."""
        for path in input_paths:
            shutil.copy2(path, self._workspace.json_directory)
        return self._measure_with_server(
            self._workspace.wrapper_path, "-m", "all", "--set=settle_seconds=0"
        )

    def measure_zomato(self, *arguments: str) -> Measurement:
        """Time `zomato` with `arguments`."""
        return self._measure_with_server(BIN / "zomato", *arguments)

    def _measure_with_server(self, *command: str | Path) -> Measurement:
        """Time `command` in the workspace."""
        pid_file = self._workspace.warehouse_directory / controller.SERVER_LOCK
        return measure_command(command, cwd=self._workspace.root, pid_file=pid_file)


def measure_commands(scratch_directory: Path, scale: int) -> dict[str, Measurement]:
    """See `benchmarks.scaling`. After each first load, the server keeps running."""
    aot_cache.start_training(in_background=False)
    return {
        **_measure_file_size(scratch_directory / "files", _USUAL_ROW_COUNT * scale),
        **_measure_history(scratch_directory / "history", _USUAL_FILEDATE_COUNT * scale),
    }


def _measure_file_size(directory: Path, row_count: int) -> dict[str, Measurement]:
    """Time the commands on files of `row_count` rows."""
    workspace = _TimedWorkspace(directory / "workspace")
    measure_load, measure_zomato = workspace.measure_load, workspace.measure_zomato
    paths = [directory / f"file{number}.json" for number in range(1, 6)]
    for seed, path in enumerate(paths):
        write_sample(path, row_count, seed)
    compressed_path = directory / "file5.json.gz"
    compressed_path.write_bytes(gzip.compress(paths[4].read_bytes(), 1))
    try:
        return {
            "first load, three files": measure_load(*paths[:3]),
            "warehouse start": measure_zomato("warehouse", "start"),
            "rebuild": measure_zomato("rebuild"),
            "load of one file": measure_load(paths[3]),
            "load of one gzip file": measure_load(compressed_path),
            "rollback": measure_zomato("rollback"),
            "withdraw": measure_zomato("withdraw", "--file", "file4.json"),
            "rollback of the withdrawal": measure_zomato("rollback"),
            "verify": measure_zomato("verify"),
            "sql": measure_zomato("sql", _QUERY),
            "export to Parquet": measure_zomato("export", "zomato_summary", "summary.parquet"),
            "export to CSV": measure_zomato("export", "zomato_summary", "summary.csv"),
            "report": measure_zomato("report"),
        }
    finally:
        measure_zomato("warehouse", "stop")


def _measure_history(directory: Path, filedate_count: int) -> dict[str, Measurement]:
    """Time the commands after `filedate_count` small filedates."""
    workspace = _TimedWorkspace(directory / "workspace")
    measure_load, measure_zomato = workspace.measure_load, workspace.measure_zomato
    days = (date(2020, 1, 1) + timedelta(offset) for offset in range(filedate_count + 1))
    paths = [directory / f"{day:%Y%m%d}.json" for day in days]
    for seed, path in enumerate(paths):
        write_sample(path, 200, seed)
    try:
        return {
            "history: first load": measure_load(*paths[:-1]),
            "history: nothing new": measure_load(),
            "history: status": measure_zomato("status"),
            "history: warehouse start": measure_zomato("warehouse", "start"),
            "history: one more day": measure_load(paths[-1]),
            "history: rollback": measure_zomato("rollback"),
            "history: verify": measure_zomato("verify"),
            "history: sql": measure_zomato("sql", _QUERY),
            "history: report": measure_zomato("report"),
        }
    finally:
        measure_zomato("warehouse", "stop")
