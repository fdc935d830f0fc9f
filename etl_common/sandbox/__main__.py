"""Run a local service in the foreground."""

import importlib
from pathlib import Path

import click

from etl_common.cli import CommandGroup, configure_logging, format_examples
from etl_common.sandbox import find_available_port


@click.group(
    cls=CommandGroup,
    extra="consumer",
    epilog=format_examples(
        "python -m etl_common.sandbox bigquery --port 9050 --data-dir bigquery_data"
    ),
)
def main() -> None:
    """Run a private service on 127.0.0.1 until Ctrl-C or SIGTERM."""
    configure_logging("etl_common")


def _add_service(name: str, default_port: int, summary: str) -> None:
    """Add the subcommand that calls `run_server` in the module of the same name."""

    @main.command(name, help=summary)
    @click.option(
        "--port", default=default_port, type=click.IntRange(1, 65535), help="Port to listen on."
    )
    @click.option(
        "--data-dir",
        "data_directory",
        required=True,
        type=click.Path(file_okay=False, resolve_path=True, path_type=Path),
        help="Directory that keeps the data between starts.",
    )
    def run_server(port: int, data_directory: Path) -> None:
        """Run the service until it is stopped."""
        service = importlib.import_module(f"etl_common.sandbox.{name}")
        service.run_server(find_available_port(port), data_directory)


_add_service("bigquery", 9050, "Run a BigQuery emulator for project `local`; install it if needed.")
_add_service("rabbitmq", 5672, "Run a private RabbitMQ node.")

if __name__ == "__main__":
    main()
