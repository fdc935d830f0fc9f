"""The composition root: the configuration, the backend, the file system and the state."""

from functools import cached_property
from hashlib import sha256
from pathlib import Path
from typing import Self, override

from etl_common.errors import UsageError
from zomato_etl.app.config.job_config import JobConfig, load_job_config
from zomato_etl.app.embedded.backend import EmbeddedBackend
from zomato_etl.app.hadoop.backend import Backend, ClusterBackend
from zomato_etl.app.hadoop.filesystem import open_file_system
from zomato_etl.app.state.database import Database
from zomato_etl.app.state.deliveries import Delivery, DeliveryStore
from zomato_etl.app.state.manifest import MANIFEST_SUFFIX
from zomato_etl.app.state.migration import open_database, open_read_only_database
from zomato_etl.app.state.partitions import PartitionStore
from zomato_etl.app.state.runs import RunHistory


class JobContext:
    """The dependencies of the modules and commands. With `read_only`, a state change raises."""

    is_simulation = False

    def __init__(self, config: JobConfig, *, read_only: bool = False) -> None:
        self.config, self.read_only = config, read_only
        self.workspace, self.settings, self.tables = (
            config.workspace,
            config.settings,
            config.tables,
        )
        backend_type = EmbeddedBackend if config.settings.embedded else ClusterBackend
        self.backend: Backend = backend_type(config)
        self.file_system = open_file_system(config)

    @cached_property
    def database(self) -> Database:
        """The state database, which is opened on first use."""
        if self.read_only:
            return open_read_only_database(self.workspace)
        self.workspace.create_state_directories()
        return open_database(self.workspace)

    @cached_property
    def deliveries(self) -> DeliveryStore:
        """The input history."""
        return DeliveryStore(self.database, self.tables.dataset_id)

    @cached_property
    def partitions(self) -> PartitionStore:
        """The state of the tables."""
        return PartitionStore(self.database, self.tables)

    @cached_property
    def history(self) -> RunHistory:
        """The run history."""
        return RunHistory(self.database, self.tables.dataset_id)

    @cached_property
    def is_trial(self) -> bool:
        """Whether a flag or a variable selects a dataset that must not consume source/json.

        That is so if the dataset that it overrides has input. With `--database` it is also so
        before any input, unless the selected dataset has consumed source/json before.
        """
        try:
            file_config = load_job_config(self.workspace, use_environment=False)
            default_config = load_job_config(self.workspace)
        except UsageError:
            return False
        if self.tables.dataset_id == file_config.tables.dataset_id:
            return False
        for config in (file_config, default_config):
            dataset_id = config.tables.dataset_id
            if (
                dataset_id != self.tables.dataset_id
                and DeliveryStore(self.database, dataset_id).list_all()
            ):
                return True
        archive_names = [delivery.archive_name for delivery in self.deliveries.list_all()]
        has_consumed_input = any(name and "/" not in name for name in archive_names)
        return self.settings.database != default_config.settings.database and not has_consumed_input

    @property
    def subdirectory_name(self) -> str:
        """The subdirectory of archive, source/csv and rejects that a trial uses; else ""."""
        return self.settings.database if self.is_trial else ""

    @property
    def csv_directory(self) -> Path:
        """The directory of module 1's output."""
        return self.workspace.csv_directory / self.subdirectory_name

    @property
    def snapshot_directory(self) -> Path:
        """The directory with the copies of the input files that are not yet archived."""
        name = sha256(self.tables.dataset_id.encode()).hexdigest()[:16]
        return self.workspace.snapshot_directory / name

    @property
    def manifest_path(self) -> Path:
        """The manifest of the dataset."""
        name = f"{self.settings.database}.{self.settings.raw_table}{MANIFEST_SUFFIX}"
        return self.workspace.archive_directory / self.subdirectory_name / name

    def get_reject_path(self, delivery: Delivery) -> Path:
        """Return the JSON Lines file with the rejected records of `delivery`."""
        name = Path(delivery.csv_name or f"zomato_{delivery.filedate}").with_suffix(".jsonl")
        return self.workspace.reject_directory / self.subdirectory_name / name

    def add_overrides(self, overrides: list[str]) -> Self:
        """Return a context with the further `key=value` settings `overrides`."""
        config = load_job_config(self.workspace, [*overrides, *self.config.overrides])
        context = type(self)(config, read_only=self.read_only)
        context.database = self.database
        return context


class SimulationContext(JobContext):
    """The context of `--dry-run`: the real planner runs on a copy of the state that is discarded.

    Files have no such copy, so the planner skips its file changes if `is_simulation` is set.
    """

    is_simulation = True

    @cached_property
    @override
    def database(self) -> Database:
        """An in-memory copy of the state database."""
        return open_database(self.workspace, is_copy=True)
