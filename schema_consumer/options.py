"""The options of `schema-consumer`. Each is read from a flag, the environment or `--config`."""

import dataclasses
from collections.abc import Callable
from functools import reduce
from pathlib import Path
from typing import Any

import click

from etl_common.bigquery.client import endpoint_option, is_google_endpoint, project_option
from etl_common.config_file import convert_settings, create_config_option, read_config_file
from etl_common.errors import UsageError
from etl_common.notifications import get_notify_urls
from schema_consumer.config import DEFAULT_STATE_DATASET, ConsumerConfig, WriterConfig

_SECONDS = click.FloatRange(0)
_MAX_QUEUE_NAME_BYTES = 250  # AMQP allows 255, and the related queues have a suffix of five
_NOTIFY_URLS_KEY = "schema_consumer.notify_urls"
_setting_names = {"project", "endpoint", "notify_urls"}


def _declare_setting(flag: str, description: str, **attributes: Any) -> Callable:
    """Return an option that the environment and the `--config` file can also set."""
    name = flag.removeprefix("--").replace("-", "_")
    _setting_names.add(name)
    attributes = {"envvar": f"SCHEMA_CONSUMER_{name.upper()}"} | attributes
    return click.option(flag, help=description, show_envvar=True, **attributes)


def _combine_options(*options: Callable) -> Callable:
    """Return one decorator that applies `options`."""
    return lambda command: reduce(lambda inner, option: option(inner), reversed(options), command)


def _validate_queue_name(_context: object, _option: object, name: str | None) -> str | None:
    """Reject a queue name that AMQP cannot transmit."""
    if name is not None and not 0 < len(name.encode()) <= _MAX_QUEUE_NAME_BYTES:
        raise click.BadParameter(f"a queue name has 1 to {_MAX_QUEUE_NAME_BYTES} bytes")
    return name


def _load_defaults(context: click.Context, path: Path) -> dict[str, Any]:
    """Return the settings in the TOML file `path`. `notify_urls` has no option."""
    settings = read_config_file(path, _setting_names)
    context.meta[_NOTIFY_URLS_KEY] = convert_settings(
        settings.get("notify_urls", []), list[str], path
    )
    return settings


config_option = create_config_option("SCHEMA_CONSUMER_CONFIG", _load_defaults)
broker_options = _combine_options(
    config_option,
    _declare_setting(
        "--amqp-url",
        "The broker, as amqp[s]://user:password@host:port/vhost. Set a password in the "
        "environment, where other users cannot see it.",
        envvar=["SCHEMA_CONSUMER_AMQP_URL", "AMQP_URL"],
        required=True,
        metavar="URL",
    ),
    _declare_setting(
        "--queue", "Queue of messages.", required=True, metavar="Q", callback=_validate_queue_name
    ),
)
dead_letter_queue_option = _declare_setting(
    "--dead-letter-queue", "By default Q.dead.", metavar="NAME", callback=_validate_queue_name
)
table_option = _declare_setting(
    "--table", "Read each message as plain JSON rows for this table.", metavar="DATASET.TABLE"
)
message_options = _combine_options(
    table_option,
    _declare_setting(
        "--allow",
        "Permit only these datasets and actions, such as 'shop_*:create+insert'. Repeatable.",
        multiple=True,
        metavar="DATASET[:ACTIONS]",
    ),
    _declare_setting(
        "--on-new-field",
        "What a key without a column causes.",
        type=click.Choice(["dead-letter", "add"]),
        default=WriterConfig.on_new_field,
    ),
)
writer_options = _combine_options(
    project_option,
    endpoint_option,
    message_options,
    _declare_setting(
        "--state-dataset", "Dataset for checkpoints.", default=DEFAULT_STATE_DATASET, metavar="NAME"
    ),
    _declare_setting(
        "--batch-rows",
        "Maximum rows per request.",
        default=WriterConfig.batch_rows,
        type=click.IntRange(1, 50_000),
    ),
    _declare_setting(
        "--batch-bytes",
        "Maximum bytes per request.",
        default=WriterConfig.batch_bytes,
        type=click.IntRange(1, 9_900_000),
    ),
    _declare_setting(
        "--senders",
        "Tables written concurrently; by default 4, or 1 on an emulator.",
        type=click.IntRange(1, 8),
    ),
    _declare_setting(
        "--retry-for",
        "Seconds after which to give up on a request; by default 60 for `apply`, 600 with "
        "--until-empty, and otherwise never.",
        type=_SECONDS,
    ),
    _declare_setting(
        "--recreate-wait",
        "Seconds after a table's deletion before a new table of that name gets rows; by default "
        "300, or 0 on an emulator.",
        type=click.FloatRange(0, 1500),
    ),
)
consumer_options = _combine_options(
    click.option("--until-empty", is_flag=True, help="Exit when the queue is empty."),
    _declare_setting(
        "--batch-seconds",
        "Maximum wait for a batch to fill.",
        default=ConsumerConfig.batch_seconds,
        type=_SECONDS,
    ),
    _declare_setting(
        "--prefetch",
        "Messages fetched ahead.",
        default=ConsumerConfig.prefetch,
        type=click.IntRange(1, 65_535),
    ),
    _declare_setting(
        "--delivery-limit",
        "The delivery-limit that a policy sets on a quorum queue; -1 for none.",
        type=click.IntRange(-1),
    ),
    _declare_setting(
        "--drain-seconds",
        "Time to finish after SIGTERM.",
        default=ConsumerConfig.drain_seconds,
        type=click.FloatRange(0, 3600),
    ),
    _declare_setting(
        "--log-seconds",
        "Time between progress lines.",
        default=ConsumerConfig.log_seconds,
        type=click.FloatRange(0.1),
    ),
    _declare_setting(
        "--metrics-port", "Serve /metrics and /health here.", type=click.IntRange(1, 65_535)
    ),
    _declare_setting("--metrics-host", "Address for --metrics-port.", default="127.0.0.1"),
    _declare_setting(
        "--stall-seconds",
        "Time without progress after which /health fails.",
        default=360.0,
        type=click.FloatRange(2),
    ),
)
filter_options = _combine_options(
    click.option("--id", "ids", multiple=True, help="Only the letter with this id. Repeatable."),
    click.option("--reason", metavar="TEXT", help="Only if the path or reason contains TEXT."),
    click.option(
        "--table", "table_pattern", metavar="PATTERN", help="Only for this table, such as 'shop.*'."
    ),
    click.option(
        "--action",
        type=click.Choice(["create", "update", "insert", "delete"]),
        help="Only messages with this action.",
    ),
    click.option("--since", type=click.DateTime(), help="Only if rejected since this UTC time."),
    click.option("--limit", type=click.IntRange(1), help="Only so many, oldest first."),
)


def build_config[Config](config_type: type[Config], options: dict[str, Any]) -> Config:
    """Return the dataclass `config_type` with those of `options` that it has and that are set."""
    names = {field.name for field in dataclasses.fields(config_type)}  # type: ignore[arg-type]
    return config_type(
        **{name: value for name, value in options.items() if name in names and value is not None}
    )


def build_writer_config(options: dict[str, Any], default_retry_seconds: float) -> WriterConfig:
    """Return the writer's settings, with the defaults that depend on the command or endpoint."""
    from schema_consumer.messages.parser import MessageParser

    defaults: dict[str, Any] = {"retry_for": default_retry_seconds}
    if not options["endpoint"] or is_google_endpoint(options["endpoint"]):
        defaults |= {"senders": 4, "recreate_wait": 300}
    provided = {name: value for name, value in options.items() if value is not None}
    config = build_config(WriterConfig, defaults | provided)
    MessageParser(config)  # reports an invalid --table, --allow or --state-dataset
    return config


def resolve_notify_urls() -> list[str]:
    """Return the notification URLs from the environment or the `--config` file."""
    configured_urls = click.get_current_context().meta.get(_NOTIFY_URLS_KEY, [])
    return get_notify_urls("SCHEMA_CONSUMER_NOTIFY_URLS", configured_urls)


def get_dead_letter_queue(options: dict[str, Any]) -> str:
    """Return the name of the dead-letter queue."""
    if options["dead_letter_queue"] == options["queue"]:
        raise UsageError(f"--dead-letter-queue must differ from --queue={options['queue']}")
    return options["dead_letter_queue"] or f"{options['queue']}.dead"
