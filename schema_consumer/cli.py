"""The `schema-consumer` command. Each subcommand imports its libraries when it runs."""

import math
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

import click

from etl_common.bigquery.client import create_client
from etl_common.cli import CommandGroup, dry_run_option, format_examples, json_option
from etl_common.errors import UsageError
from etl_common.process_setup import block_imports
from schema_consumer.config import ConsumerConfig, MessageConfig
from schema_consumer.options import (
    broker_options,
    build_config,
    build_writer_config,
    config_option,
    consumer_options,
    dead_letter_queue_option,
    filter_options,
    get_dead_letter_queue,
    message_options,
    resolve_notify_urls,
    table_option,
    writer_options,
)

_APPLY_RETRY_SECONDS, _UNTIL_EMPTY_RETRY_SECONDS = 60, 600
_file_argument = click.argument("file", type=click.File("rb"))
# Google's clients import these if they are installed, which doubles start-up time and memory.
_UNUSED_MODULES = ("pandas", "pyarrow")


@click.group(
    cls=CommandGroup,
    extra="consumer",
    epilog=format_examples(
        "schema-consumer demo",
        "schema-consumer publish messages.json --amqp-url amqp://localhost --queue bigquery",
        "schema-consumer run --amqp-url amqp://localhost --queue bigquery --project my-project",
    ),
)
def main() -> None:
    """Create, change and fill BigQuery tables from the messages on a RabbitMQ queue."""


@main.command(
    epilog=format_examples("schema-consumer run --queue bigquery --project shop --until-empty")
)
@broker_options
@dead_letter_queue_option
@writer_options
@consumer_options
@block_imports(*_UNUSED_MODULES)
def run(**options: Any) -> None:
    """Consume a queue until SIGTERM or Ctrl-C."""
    from schema_consumer.amqp.connection import parse_amqp_url
    from schema_consumer.amqp.consumer import Consumer
    from schema_consumer.commands.run import MonitoringConfig, run_consumer

    parameters = parse_amqp_url(options["amqp_url"])
    options["dead_letter_queue"] = get_dead_letter_queue(options)
    options["notify_urls"] = resolve_notify_urls()
    config = build_config(ConsumerConfig, options)
    retry_seconds = _UNTIL_EMPTY_RETRY_SECONDS if config.until_empty else math.inf
    writer_config = build_writer_config(options, retry_seconds)
    client = create_client(options["project"], options["endpoint"])
    consumer = Consumer(parameters, client, config, writer_config)
    run_consumer(consumer, config, build_config(MonitoringConfig, options))


@main.command(epilog=format_examples("schema-consumer publish messages.json --queue bigquery"))
@_file_argument
@broker_options
@table_option
@click.option("--check/--no-check", default=True, help="Send nothing if a message is malformed.")
def publish(file: BinaryIO, amqp_url: str, queue: str, table: str | None, check: bool) -> None:
    """Publish the messages in FILE, with confirms."""
    from schema_consumer.amqp.connection import parse_amqp_url
    from schema_consumer.commands.publish import publish_file

    config = MessageConfig(table=table) if check else None
    click.echo(publish_file(file, parse_amqp_url(amqp_url), queue, config))


@main.command(epilog=format_examples("schema-consumer validate messages.json"))
@_file_argument
@config_option
@message_options
def validate(file: BinaryIO, **options: Any) -> None:
    """Check the messages in FILE, offline."""
    from schema_consumer.commands.validate import validate_file

    click.echo(validate_file(file, build_config(MessageConfig, options)))


@main.command(epilog=format_examples("schema-consumer apply messages.json --project shop"))
@_file_argument
@config_option
@writer_options
@dry_run_option
@block_imports(*_UNUSED_MODULES)
def apply(file: BinaryIO, dry_run: bool, **options: Any) -> None:
    """Execute the messages in FILE, without a broker."""
    config = build_writer_config(options, _APPLY_RETRY_SECONDS)
    if dry_run:
        from schema_consumer.commands.validate import plan_file

        click.echo(plan_file(file, config))
        return
    from schema_consumer.commands.apply import apply_file

    click.echo(apply_file(file, create_client(options["project"], options["endpoint"]), config))


@main.command(epilog=format_examples("schema-consumer status --queue bigquery --json"))
@broker_options
@dead_letter_queue_option
@json_option
def status(as_json: bool, **options: Any) -> None:
    """Show the numbers of waiting messages, consumers and dead letters."""
    from schema_consumer.amqp.connection import parse_amqp_url
    from schema_consumer.commands.status import print_status

    parameters = parse_amqp_url(options["amqp_url"])
    print_status(parameters, options["queue"], get_dead_letter_queue(options), as_json)


@main.command(epilog=format_examples("schema-consumer systemd-unit > schema-consumer.service"))
def systemd_unit() -> None:
    """Print a systemd unit that runs this installation as a service."""
    template = Path(__file__).with_name("schema-consumer.service").read_text()
    executable = str(Path(sys.executable).with_name("schema-consumer")).replace("%", "%%")
    click.echo(template.format(executable=f'"{executable}"'), nl=False)


@main.command(epilog=format_examples("schema-consumer demo"))
def demo() -> None:
    """Run sample messages through a private RabbitMQ and an emulator."""
    from schema_consumer.commands.demo import run_demo

    run_demo()


@main.group(epilog=format_examples("schema-consumer dead-letters summary --queue bigquery"))
def dead_letters() -> None:
    """Inspect, correct, replay or delete rejected messages."""


def _declare_dead_letter_command(name: str, example_arguments: str) -> Callable:
    """Return the decorator of a `dead-letters` subcommand, with the options that all share."""
    example = f"schema-consumer dead-letters {name} --queue bigquery {example_arguments}"
    register = dead_letters.command(name, epilog=format_examples(example))
    return lambda command: register(
        broker_options(dead_letter_queue_option(filter_options(command)))
    )


@contextmanager
def _open_dead_letters(options: dict[str, Any]) -> Iterator[tuple[Any, Any]]:
    """Yield the dead-letter queue and the filter that `options` describe."""
    from schema_consumer.amqp.connection import open_connection, parse_amqp_url
    from schema_consumer.amqp.dead_letters import open_dead_letter_queue
    from schema_consumer.commands.dead_letters import LetterFilter

    with (
        open_connection(parse_amqp_url(options["amqp_url"])) as connection,
        open_dead_letter_queue(connection, get_dead_letter_queue(options)) as queue,
    ):
        yield queue, build_config(LetterFilter, options)


@_declare_dead_letter_command("list", "--table 'shop.*' --json")
@json_option
def list_letters(as_json: bool, **options: Any) -> None:
    """Show dead letters, and leave them in their queue."""
    from schema_consumer.commands.dead_letters import print_letters

    with _open_dead_letters(options) as (queue, selection):
        print_letters(queue, selection, as_json)


@_declare_dead_letter_command("summary", "--since 2026-01-31")
@json_option
def summarize_letters(as_json: bool, **options: Any) -> None:
    """Count dead letters by table, field and reason."""
    from schema_consumer.commands.dead_letters import print_summary

    with _open_dead_letters(options) as (queue, selection):
        print_summary(queue, selection, as_json)


@_declare_dead_letter_command("export", "--reason DATE letters.txt")
@click.argument("file", type=click.File("xb", lazy=False))
def export(file: BinaryIO, **options: Any) -> None:
    """Copy dead letters to the new FILE, for correction and `replay --from`."""
    from schema_consumer.commands.dead_letters import export_letters

    with _open_dead_letters(options) as (queue, selection):
        count = export_letters(queue, selection, file)
    click.echo(f"{count} dead letters exported to {file.name}", err=True)


@_declare_dead_letter_command("replay", "--from letters.txt")
@click.option(
    "--from", "file", type=click.File("rb"), help="Replay the corrected letters in this export."
)
@dry_run_option
def replay(file: BinaryIO | None, dry_run: bool, **options: Any) -> None:
    """Move dead letters to the end of the queue."""
    from schema_consumer.commands.dead_letters import read_corrections, replay_letters

    corrections = read_corrections(file) if file else None
    with _open_dead_letters(options) as (queue, selection):
        summary = replay_letters(queue, options["queue"], selection, corrections, dry_run)
    click.echo(summary)


@_declare_dead_letter_command("purge", "--table shop.drafts")
@click.option("--all", "purge_all", is_flag=True, help="Confirm a purge without any filter.")
@dry_run_option
def purge(purge_all: bool, dry_run: bool, **options: Any) -> None:
    """Delete dead letters permanently."""
    from schema_consumer.commands.dead_letters import LetterFilter, purge_letters

    if not (purge_all or dry_run) and not any(vars(build_config(LetterFilter, options)).values()):
        raise UsageError("select letters with a filter such as --id, or pass --all")
    with _open_dead_letters(options) as (queue, selection):
        summary = purge_letters(queue, selection, dry_run)
    click.echo(summary)
