"""The options that the subcommands of `zomato` share."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from zomato_etl.app.config.job_config import load_job_config
from zomato_etl.app.config.workspace import CONFIG_VARIABLE, Workspace, find_workspace
from zomato_etl.app.context import JobContext


def workspace_option(command: Callable[..., Any]) -> Callable[..., Any]:
    """Accept -w and --config before or after a subcommand."""

    def store_value(context: click.Context, option: click.Parameter, value: Path | None) -> None:
        """Keep the innermost value in `context.meta`, which nested contexts share."""
        if value:
            context.meta[f"zomato_etl.{option.name}"] = value

    command = click.option(
        "--config",
        type=click.Path(exists=True, dir_okay=False, resolve_path=True, path_type=Path),
        expose_value=False,
        callback=store_value,
        help=f"The settings file. By default, ${CONFIG_VARIABLE} or script/zomato.properties.",
    )(command)
    return click.option(
        "-w",
        "--workspace",
        type=click.Path(path_type=Path),
        metavar="DIR",
        expose_value=False,
        callback=store_value,
        help="The workspace. By default, the one that contains the working directory.",
    )(command)


def get_workspace() -> Workspace:
    """Return the workspace that the command line selects."""
    values = click.get_current_context().meta
    return find_workspace(values.get("zomato_etl.workspace"), values.get("zomato_etl.config"))


def open_context() -> JobContext:
    """Return a read-only context of the selected workspace. Only the wrapper writes the state."""
    return JobContext(load_job_config(get_workspace()), read_only=True)
