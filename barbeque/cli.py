"""The `bbq` command."""

import signal
from typing import Any, override

import click

from barbeque.commands.demo import demo
from barbeque.commands.load import load
from barbeque.commands.summarize import RUN_EXAMPLES, SYNC_EXAMPLES, run, status, sync
from barbeque.generate_data import generate
from etl_common.cli import CommandGroup, configure_logging, format_examples
from etl_common.process_setup import reduce_garbage_collection


class _BbqGroup(CommandGroup):
    """A command group whose default subcommand is `run`."""

    interrupt_message = "interrupted; it is safe to run the same command again"

    @override
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        """Insert `run` unless `args` name a subcommand."""
        first_argument = next((arg for arg in args if arg != "--debug"), "--help")
        group_arguments = (*self.commands, *ctx.help_option_names, "--version")
        return super().parse_args(
            ctx, args if first_argument in group_arguments else ["run", *args]
        )

    @override
    def invoke(self, ctx: click.Context) -> Any:
        """Handle SIGTERM like SIGINT, so that both cancel the running query."""
        previous_handler = signal.signal(signal.SIGTERM, signal.default_int_handler)
        try:
            return super().invoke(ctx)
        finally:
            signal.signal(signal.SIGTERM, previous_handler)


@click.group(
    "bbq",
    cls=_BbqGroup,
    extra="bbq",
    epilog=format_examples("bbq demo", *SYNC_EXAMPLES, *RUN_EXAMPLES),
)
def main() -> None:
    """Keep daily, weekly and monthly summaries of partitioned BigQuery tables up to date.

    `bbq JOB.yml` is short for `bbq run JOB.yml`; `bbq run --help` lists its options.
    """
    configure_logging("etl_common")
    reduce_garbage_collection()


for command in (run, sync, status, load, generate, demo):
    main.add_command(command)
