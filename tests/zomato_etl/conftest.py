import itertools
import os
import shutil

import pytest

from tests.zomato_etl.fakes import FakeWorkspace
from tests.zomato_etl.support import ZomatoWorkspace
from zomato_etl.app.commands.init import initialize_workspace
from zomato_etl.app.config.job_config import load_job_config
from zomato_etl.app.config.workspace import SAMPLE_DIRECTORY
from zomato_etl.app.embedded import controller

_database_numbers = itertools.count()


@pytest.fixture
def workspace(tmp_path):
    """A new workspace whose embedded server is stopped."""
    workspace = ZomatoWorkspace(tmp_path / "my shop")
    config = load_job_config(workspace)
    yield workspace
    controller.kill_server(config)


@pytest.fixture
def job(tmp_path, monkeypatch):
    """A new workspace that runs the job in this process, on a fake Hive and a fake Spark."""
    monkeypatch.setattr(os, "fsync", lambda descriptor: None)
    return FakeWorkspace(tmp_path / "shop")


@pytest.fixture(scope="session")
def _session_workspace(tmp_path_factory):
    workspace = ZomatoWorkspace(tmp_path_factory.mktemp("session") / "José's 50% shop")
    workspace.run_zomato("warehouse", "start")
    yield workspace
    workspace.settings = {}
    workspace.run_zomato("warehouse", "stop")


@pytest.fixture
def running_workspace(_session_workspace):
    """A workspace with no history and its own database, whose embedded server is running."""
    workspace = _session_workspace
    for directory in (
        workspace.etl_directory,
        workspace.reject_directory,
        workspace.quarantine_directory,
        workspace.snapshot_directory,
    ):
        shutil.rmtree(directory, ignore_errors=True)
    for path in (workspace.database_path, workspace.start_failure_path):
        path.unlink(missing_ok=True)
    shutil.copy(SAMPLE_DIRECTORY / workspace.country_path.name, workspace.country_path)
    initialize_workspace(workspace)
    workspace.settings = {"settle_seconds": 0, "database": f"test_{next(_database_numbers)}"}
    return workspace
