"""The `--config` option and its TOML file. Flags and environment variables override the file."""

import tomllib
from collections.abc import Callable, Collection
from pathlib import Path
from typing import Any

import click
import msgspec

from etl_common.errors import UsageError


def create_config_option(
    variable: str, load_defaults: Callable[[click.Context, Path], dict[str, Any]]
) -> Callable:
    """Return `--config`, which the environment `variable` can set too.

    `load_defaults` reads the file and returns the defaults of the command's other options.
    """

    def set_defaults(context: click.Context, _option: click.Parameter, path: Path | None) -> None:
        """Set the defaults before click resolves the other options."""
        if path is not None:
            context.default_map = load_defaults(context, path)

    return click.option(
        "--config",
        type=click.Path(dir_okay=False, path_type=Path),
        envvar=variable,
        show_envvar=True,
        is_eager=True,
        expose_value=False,
        callback=set_defaults,
        help="A TOML file of settings. Flags and variables override it.",
    )


def read_config_file(path: Path, keys: Collection[str]) -> dict[str, Any]:
    """Return the settings in `path`, which must all be in `keys`. `a-b` is the key `a_b`."""
    try:
        document = tomllib.loads(path.read_text("utf-8-sig"))
    except OSError as error:
        raise UsageError(f"--config={path}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise UsageError(f"{path} is not UTF-8: save it with that encoding") from None
    except tomllib.TOMLDecodeError as error:
        raise UsageError(f"{path} is not valid TOML: {error}") from None
    settings = {key.replace("-", "_"): value for key, value in document.items()}
    if unknown_keys := [key for key in settings if key not in keys]:
        raise UsageError(
            f"{path}: unknown key {unknown_keys[0]!r}; the keys are {', '.join(sorted(keys))}"
        )
    return settings


def convert_settings[Settings](
    settings: dict[str, Any], settings_type: type[Settings], path: Path
) -> Settings:
    """Convert `settings`, which were read from `path`, to `settings_type`."""
    try:
        return msgspec.convert(settings, settings_type)
    except msgspec.ValidationError as error:
        raise UsageError(f"{path}: {error}") from None
