"""The options, help format, logging and error handling that all commands share."""

import io
import logging
import sys
from collections.abc import Callable, Sequence
from typing import Any, override

import click

from etl_common import __version__
from etl_common.errors import PipelineError, format_error
from etl_common.export import EXPORT_FORMATS
from etl_common.output import print_table, write_csv

_DEBUG_KEY = "etl_common.debug"
_INTERRUPTED_EXIT_CODE = 130

csv_option = click.option(
    "--csv",
    "show",
    is_flag=True,
    callback=lambda _context, _option, as_csv: write_csv if as_csv else print_table,
    help="Print CSV instead of a table.",
)
json_option = click.option("--json", "as_json", is_flag=True, help="Print the result as JSON.")
dry_run_option = click.option(
    "--dry-run", is_flag=True, help="Print what would change, and change nothing."
)
export_format_option = click.option(
    "--format",
    "export_format",
    type=click.Choice(EXPORT_FORMATS, case_sensitive=False),
    help="By default, the suffix of FILE.",
)


class CommandGroup(click.Group):
    """A top-level command with `--version`, `--debug` and one-line errors.

    Use it as `@click.group(cls=CommandGroup, extra="zomato", epilog=format_examples(...))`.
    """

    interrupt_message = "interrupted"

    def __init__(self, *args: Any, extra: str, **kwargs: Any) -> None:
        kwargs["context_settings"] = {
            "help_option_names": ["-h", "--help"],
            "max_content_width": 100,
            "show_default": True,
            **kwargs.get("context_settings", {}),
        }
        super().__init__(*args, **kwargs)
        self.extra = extra
        click.version_option(__version__, message="%(prog)s %(version)s")(self)
        _add_debug_option(self)

    @override
    def add_command(self, cmd: click.Command, name: str | None = None) -> None:
        """Register `cmd`, and accept `--debug` after its name too."""
        _add_debug_option(cmd)
        super().add_command(cmd, name)

    @override
    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        """Return the subcommand. If it is a group, its own subcommands accept `--debug` too."""
        command = super().get_command(ctx, cmd_name)
        for subcommand in command.commands.values() if isinstance(command, click.Group) else ():
            _add_debug_option(subcommand)
        return command

    @override
    def invoke(self, ctx: click.Context) -> Any:
        """Run the subcommand and convert an expected error to a message and an exit code."""
        configure_logging(type(self).__module__, (self.callback or self).__module__)
        if isinstance(sys.stdout, io.TextIOWrapper):
            sys.stdout.reconfigure(errors="backslashreplace")  # for a terminal without UTF-8
        try:
            return super().invoke(ctx)
        except BrokenPipeError:
            raise  # click exits silently when a reader such as `head` closes the pipe
        except KeyboardInterrupt:
            click.echo(self.interrupt_message, err=True)
            ctx.exit(_INTERRUPTED_EXIT_CODE)
        except (PipelineError, OSError, ModuleNotFoundError) as error:
            if ctx.meta.get(_DEBUG_KEY):
                raise
            click.echo(f"error: {format_error(error, self.extra)}", err=True)
            ctx.exit(getattr(error, "exit_code", 1))


def create_accept_check_option[Command: Callable[..., Any]](
    check_names: Sequence[str] = (),
) -> Callable[[Command], Command]:
    """Return the option `--accept-check`. Without `check_names`, it takes any name."""
    return click.option(
        "--accept-check",
        "accepted_checks",
        multiple=True,
        type=click.Choice(check_names) if check_names else None,
        metavar=None if check_names else "NAME",
        help="Treat a failure of this check as a warning. Can be repeated.",
    )


def format_examples(*commands: str) -> str:
    """Format `commands` as the epilog of a `--help` page."""
    return "\b\nExamples:\n" + "\n".join(f"  {command}" for command in commands)


def configure_logging(*modules: str) -> None:
    """Log to stderr: INFO for the packages of `modules`, and WARNING for libraries."""
    log_format = "%(message)s" if sys.stderr.isatty() else "%(asctime)s %(levelname)s %(message)s"
    logging.basicConfig(format=log_format, datefmt="%Y-%m-%d %H:%M:%S")
    for module in modules:
        logging.getLogger(module.partition(".")[0]).setLevel(logging.INFO)


def _add_debug_option(command: click.Command) -> None:
    """Add the `--debug` flag to `command`, unless it has one."""
    if any(parameter.name == "debug" for parameter in command.params):
        return

    def store_flag(ctx: click.Context, _option: click.Parameter, value: bool) -> None:
        """Store the flag in `ctx.meta`, which all nested contexts share."""
        ctx.meta[_DEBUG_KEY] = value or ctx.meta.get(_DEBUG_KEY)

    click.option(
        "--debug",
        is_flag=True,
        expose_value=False,
        callback=store_flag,
        help="Show the traceback of an error.",
    )(command)
