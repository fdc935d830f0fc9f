"""The immutable configuration of one command."""

import os
import pwd
from collections.abc import Iterable
from typing import NamedTuple

from zomato_etl.app.config.settings import Settings, load_settings
from zomato_etl.app.config.tables import TableSet, build_table_set
from zomato_etl.app.config.workspace import Workspace


class JobConfig(NamedTuple):
    """A workspace and its settings. `overrides` are the command line's `key=value` settings."""

    workspace: Workspace
    settings: Settings
    overrides: tuple[str, ...]
    tables: TableSet
    user: str

    @property
    def environment(self) -> dict[str, str]:
        """The environment of a subprocess, with the variables that the settings override."""
        return {**os.environ, **self.workspace.variables, **self.settings.environment}


def load_job_config(
    workspace: Workspace, overrides: Iterable[str] = (), *, use_environment: bool = True
) -> JobConfig:
    """Read the settings of `workspace` and apply `overrides`."""
    overrides = tuple(overrides)
    settings = load_settings(workspace.properties_path, overrides, use_environment=use_environment)
    user = pwd.getpwuid(os.getuid()).pw_name
    return JobConfig(
        workspace, settings, overrides, build_table_set(workspace, settings, user), user
    )
