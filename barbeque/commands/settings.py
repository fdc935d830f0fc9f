"""The settings in the `--config` file."""

from pathlib import Path
from typing import Any

import click
import msgspec

from etl_common.config_file import convert_settings, create_config_option, read_config_file
from etl_common.notifications import get_notify_urls

NOTIFY_VARIABLE = "BBQ_NOTIFY_URLS"


class _Settings(msgspec.Struct):
    """The keys of the file."""

    project: str | None = None
    endpoint: str | None = None
    max_bytes: str | int | None = None
    notify_urls: list[str] = []


def read_notify_urls() -> list[str]:
    """Return the notification URLs from the environment, or else from the file."""
    defaults = click.get_current_context().default_map or {}
    return get_notify_urls(NOTIFY_VARIABLE, defaults.get("notify_urls", ()))


def _load_defaults(_context: click.Context, path: Path) -> dict[str, Any]:
    """Return the validated settings in `path`."""
    settings = read_config_file(path, _Settings.__struct_fields__)
    convert_settings(settings, _Settings, path)
    return settings


config_option = create_config_option("BBQ_CONFIG", _load_defaults)
