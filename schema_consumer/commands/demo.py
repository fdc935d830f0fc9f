"""`demo`: run sample messages through a temporary broker and emulator."""

import logging
import signal
import tempfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

from etl_common.bigquery.client import create_client
from etl_common.output import print_table, show_progress
from etl_common.sandbox import HOST, run_service
from schema_consumer.amqp.connection import open_connection, parse_amqp_url
from schema_consumer.amqp.consumer import Consumer
from schema_consumer.amqp.dead_letters import open_dead_letter_queue
from schema_consumer.commands.publish import publish_file
from schema_consumer.config import ConsumerConfig, WriterConfig

log = logging.getLogger(__name__)

SAMPLE_PATH = Path(__file__).with_name("sample_messages.txt")
_CONFIG = ConsumerConfig(queue="bigquery", dead_letter_queue="bigquery.dead", until_empty=True)


def run_demo() -> None:
    """Publish the sample messages, consume them, and print the table and the dead letters."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with ExitStack() as stack:
        directory = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="consumer_demo_")))
        with (
            show_progress("Starting RabbitMQ and the BigQuery emulator; a first run installs them"),
            ThreadPoolExecutor() as pool,
        ):
            amqp_port, http_port = pool.map(
                lambda name: stack.enter_context(run_service(name, directory / name)),
                ("rabbitmq", "bigquery"),
            )
        parameters = parse_amqp_url(f"amqp://guest:guest@{HOST}:{amqp_port}")
        client = create_client(None, f"http://{HOST}:{http_port}")
        writer_config = WriterConfig(retry_for=60)
        with SAMPLE_PATH.open("rb") as file:
            log.info(publish_file(file, parameters, _CONFIG.queue, writer_config))
        Consumer(parameters, client, _CONFIG, writer_config).consume_messages()

        rows = client.list_rows("library.loans")
        print("\nlibrary.loans")
        print_table([field.name for field in rows.schema], (row.values() for row in rows))
        print(f"\n{_CONFIG.dead_letter_queue}")
        with (
            open_connection(parameters) as connection,
            open_dead_letter_queue(connection, _CONFIG.dead_letter_queue) as letters,
        ):
            columns = ("path", "reason", "detail")
            print_table(columns, ([*map(letter.get_header, columns)] for letter in letters))
