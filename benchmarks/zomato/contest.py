"""Run the wrapper and the stock job on the same input, and compare their output."""

import csv
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterable
from pathlib import Path

import pyarrow.dataset

from benchmarks.harness import BIN, Measurement, measure_command
from etl_common.errors import PipelineError
from zomato_etl.app.commands.init import initialize_workspace
from zomato_etl.app.config.workspace import SAMPLE_DIRECTORY, Workspace
from zomato_etl.app.embedded import controller

STOCK_JOB = Path(__file__).with_name("stock_job.py")
ALL_STEPS = ["convert", "log", "load", "log", "summarise", "log"]


class Contest:
    """Input files, with a workspace for the wrapper and a directory for the stock job."""

    def __init__(
        self, scratch_directory: Path, input_paths: list[Path], country_path: Path
    ) -> None:
        self._input_paths = input_paths
        directory = Path(tempfile.mkdtemp(dir=scratch_directory))
        self.workspace, self._stock_directory = (
            Workspace(directory / "wrapper"),
            directory / "stock",
        )
        initialize_workspace(self.workspace)
        shutil.copy(country_path, self.workspace.root / SAMPLE_DIRECTORY.name)
        (self._stock_directory / "json").mkdir(parents=True)
        for path in (country_path, self.workspace.find_resource("script/indian_cuisines.txt")):
            shutil.copy(path, self._stock_directory)

    def create_tables(self) -> None:
        """Load an earlier filedate of 60 rows on both sides, and save that as the initial state."""
        for directory in (self.workspace.json_directory, self._stock_directory / "json"):
            shutil.copy2(SAMPLE_DIRECTORY / "file4.json", directory)
        self.measure_wrapper("all")
        self._run_stock_job(ALL_STEPS)
        (self._stock_directory / "json" / "file4.json").unlink()
        self.save_initial_state()

    def save_initial_state(self) -> None:
        """Save the state that each measurement starts from."""
        for directory in (self.workspace.root, self._stock_directory):
            shutil.copytree(directory, directory.with_suffix(".initial"))

    def measure_load(self, module: str = "all", *, is_warm: bool = False) -> Measurement:
        """Time a load of the input. With `is_warm`, the server has already run one load."""
        _restore_initial_state(self.workspace.root)
        try:
            if is_warm:
                self._run_zomato("warehouse", "start")
                self.measure_wrapper("all", "--historical")
            link_files(self._input_paths, self.workspace.json_directory)
            return self.measure_wrapper(module)
        finally:
            self._run_zomato("warehouse", "stop")

    def measure_wrapper(self, module: str, *options: str) -> Measurement:
        """Time the wrapper on the current state of the workspace."""
        pid_file = self.workspace.warehouse_directory / controller.SERVER_LOCK
        return measure_command(
            [self.workspace.wrapper_path, "-m", module, *options], pid_file=pid_file
        )

    def measure_stock_job(self, step_lists: list[list[str]]) -> Measurement:
        """Time the stock job, with one JVM for each of `step_lists`."""
        _restore_initial_state(self._stock_directory)
        link_files(self._input_paths, self._stock_directory / "json")
        parts = list(map(self._run_stock_job, step_lists))
        return Measurement(sum(part.seconds for part in parts), max(part.peak_mb for part in parts))

    def compare_summaries(self) -> None:
        """Compare every value of every row, except create_datetime."""
        summary_directory = next(self.workspace.root.glob("hdfs/*/zomato_summary"))
        actual, expected = (
            pyarrow.dataset.dataset(directory, format="orc", partitioning="hive")
            .to_table()
            .drop_columns("create_datetime")
            .sort_by([("p_filedate", "ascending"), ("restaurant_id", "ascending")])
            for directory in (
                summary_directory,
                self._stock_directory / "spark-warehouse/zomato_summary",
            )
        )
        if not actual.num_rows or actual.columns != expected.columns:
            raise PipelineError("the summaries differ")

    def compare_csv_files(self) -> None:
        """Compare module 1's rows with Spark's."""
        actual_paths = self.workspace.csv_directory.glob("*.csv")
        expected_paths = self._stock_directory.glob(
            "csv/filedate=201906[01][019]/*.csv"
        )  # file1 to 3
        actual = sum(_compute_checksum(path, has_header=True) for path in actual_paths)
        if not actual or actual != sum(
            _compute_checksum(path, has_header=False) for path in expected_paths
        ):
            raise PipelineError("the CSV files differ")

    def _run_stock_job(self, steps: list[str]) -> Measurement:
        """Time one session of the stock job."""
        environment = {**os.environ, "SPARK_LOCAL_IP": "127.0.0.1"}
        command = [sys.executable, str(STOCK_JOB), str(self._stock_directory), *steps]
        return measure_command(command, cwd=self._stock_directory, env=environment)

    def _run_zomato(self, *arguments: str) -> None:
        """Run `zomato` on the workspace, untimed."""
        command = [str(BIN / "zomato"), "-w", str(self.workspace.root), *arguments]
        subprocess.run(command, check=True, capture_output=True)


def link_files(paths: Iterable[Path], directory: Path) -> None:
    """Create a hard link to each of `paths` in `directory`."""
    for path in paths:
        os.link(path, directory / path.name)


def _restore_initial_state(directory: Path) -> None:
    """Replace `directory` by the copy that `save_initial_state` made."""
    shutil.rmtree(directory)
    shutil.copytree(directory.with_suffix(".initial"), directory)


def _compute_checksum(path: Path, *, has_header: bool) -> int:
    """Return the sum of the hashes of the rows in `path`, which is independent of their order."""
    with path.open(encoding="utf-8", newline="") as file:
        if has_header:
            next(file)
        return sum(hash(tuple(row)) for row in csv.reader(file))
