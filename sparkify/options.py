"""The command-line options that several `sparkify` commands share, and the settings file."""

from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

import click
import msgspec

from etl_common.config_file import convert_settings, create_config_option, read_config_file
from etl_common.notifications import get_notify_urls

ACCEPTABLE_CHECKS = (
    "missing_field",
    "renamed_page",
    "reject_rate",
    "different_input",
    "lost_rows",
)

_NOTIFY_URLS_KEY = "sparkify.notify_urls"


class Settings(msgspec.Struct):
    """The keys of the settings file."""

    input: str | None = None
    output: str | None = None
    engine: str | None = None
    workers: Annotated[int, msgspec.Meta(ge=1)] | None = None
    notify_urls: list[str] = []


def _load_defaults(context: click.Context, path: Path) -> dict[str, Any]:
    """Return the settings in the TOML file `path` as the defaults of the command's options."""
    values = read_config_file(path, Settings.__struct_fields__)
    settings = convert_settings(values, Settings, path)
    context.meta[_NOTIFY_URLS_KEY] = settings.notify_urls
    for key in values.keys() & {"input", "output"}:
        if "://" not in values[key]:
            values[key] = str(path.parent / Path(values[key]).expanduser())
    return values


def add_lake_options[Command: Callable[..., Any]](command: Command) -> Command:
    """Add `--output` and `--config` to `command`."""
    config_option = create_config_option("SPARKIFY_CONFIG", _load_defaults)
    output_option = click.option(
        "--output",
        required=True,
        metavar="PATH",
        envvar="SPARKIFY_OUTPUT",
        show_envvar=True,
        help="The lake: a directory, or an s3:// or hdfs:// path.",
    )
    return output_option(config_option(command))


def read_notify_urls(context: click.Context) -> list[str]:
    """Return the Apprise URLs from the environment or from the settings file."""
    return get_notify_urls("SPARKIFY_NOTIFY_URLS", context.meta.get(_NOTIFY_URLS_KEY, []))
