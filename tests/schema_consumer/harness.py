"""A test's own queue and dataset on the shared broker and emulator."""

import json
import subprocess
import threading
from contextlib import contextmanager

import pika

from etl_common.bigquery.client import create_client
from schema_consumer.amqp.connection import open_connection, parse_amqp_url
from schema_consumer.amqp.consumer import Consumer
from schema_consumer.amqp.publisher import OutgoingMessage, Publisher
from schema_consumer.amqp.queues import ensure_queue, get_queue_status
from schema_consumer.config import ConsumerConfig, WriterConfig
from schema_consumer.options import build_config
from tests.schema_consumer.support import (
    ID,
    NOTE,
    build_message,
    encode_body,
    invoke_command,
    write_message_file,
)
from tests.support import BIN, wait_until

QUORUM = {"x-queue-type": "quorum"}
CLASSIC = {"x-queue-type": "classic"}


def build_interceptor(count, response, condition):
    """Return an interceptor that gives `response`, or its result, to `count` matching requests."""
    remaining = iter(range(count))

    def intercept_request(request):
        if condition(request) and next(remaining, None) is not None:
            return response(request) if callable(response) else response

    return intercept_request


class ConsumerHarness:
    """A dataset and a queue called `name`. The product reaches BigQuery through two proxies."""

    def __init__(self, name, rest_proxy, storage_proxy, directory):
        self.name, self.directory = name, directory
        self.rest_proxy, self.storage_proxy = rest_proxy, storage_proxy
        self.client = create_client("local", rest_proxy.upstream)
        self.amqp_url = ""
        self.intercept_rest = lambda request: None
        rest_proxy.intercept = lambda request: (
            (200, {"port": storage_proxy.port})
            if request.path == "/sandbox/storage"
            else self.intercept_rest(request)
        )

    def build_table_message(self, action, name="t", **schema):
        return build_message("table", action, dataset=self.name, name=name, **schema)

    def build_dataset_message(self, action, **schema):
        return build_message("dataset", action, name=self.name, **schema)

    def build_create(self, name="t", fields=(ID, NOTE), **schema):
        return self.build_table_message("create", name, fields=list(fields), **schema)

    def build_insert(self, *ids, name="t", **values):
        rows = [{"insertId": str(n), "json": {"id": n, **values}} for n in ids]
        return self.build_table_message("insert", name, rows=rows)

    def build_insert_without_ids(self, *ids, name="t", **values):
        rows = [{"json": {"id": n, **values}} for n in ids]
        return self.build_table_message("insert", name, rows=rows)

    def read_rows(self, name="t"):
        rows = self.client.list_rows(f"{self.name}.{name}")
        return sorted(map(dict, rows), key=lambda row: row["id"])

    def read_ids(self, name="t"):
        return [row["id"] for row in self.read_rows(name)]

    def get_table(self, name="t"):
        return self.client.get_table(f"{self.name}.{name}")

    @property
    def appended_ids(self):
        return [call.ids for call in self.storage_proxy.calls if call.is_data_append]

    def fail_appends(self, count, response, condition=lambda call: True):
        self.storage_proxy.intercept = build_interceptor(
            count, response, lambda call: call.is_data_append and condition(call)
        )

    def fail_rest_requests(self, count, response, condition=lambda request: True):
        self.intercept_rest = build_interceptor(count, response, condition)

    def clear_faults(self):
        self.intercept_rest = self.storage_proxy.intercept = lambda request: None

    def apply_messages(self, *messages, options=(), exit_code=0):
        path = write_message_file(self.directory, *messages)
        endpoint = self.rest_proxy.url
        return invoke_command("apply", path, "--endpoint", endpoint, *options, exit_code=exit_code)

    @property
    def broker_options(self):
        return ["--amqp-url", self.amqp_url, "--queue", self.name]

    def connect_to_broker(self):
        return open_connection(parse_amqp_url(self.amqp_url))

    def declare_queue(self, arguments, suffix=""):
        with self.connect_to_broker() as connection:
            connection.channel().queue_declare(
                self.name + suffix, durable=True, arguments=arguments, timeout=120
            )

    def publish_messages(self, *messages, **properties):
        persistent = pika.BasicProperties(delivery_mode=2, **properties)
        with self.connect_to_broker() as connection:
            ensure_queue(connection, self.name)
            outgoing = [OutgoingMessage(encode_body(message), persistent) for message in messages]
            Publisher(connection, self.name).publish_all(outgoing)

    def count_messages(self, suffix=""):
        """Count the messages of a queue after its consumer has disconnected."""
        with self.connect_to_broker() as connection:
            wait_until(lambda: not get_queue_status(connection, self.name + suffix).consumer_count)
            return get_queue_status(connection, self.name + suffix).message_count

    def run_dead_letters(self, *arguments, exit_code=0):
        return invoke_command("dead-letters", *arguments, *self.broker_options, exit_code=exit_code)

    def list_dead_letters(self, *options):
        lines = self.run_dead_letters("list", "--json", *options).stdout.splitlines()
        return [json.loads(line) for line in lines]

    def create_consumer(self, **settings):
        queues = {"queue": self.name, "dead_letter_queue": f"{self.name}.dead"}
        settings = {"retry_for": 120, "batch_seconds": 0.1} | queues | settings
        return Consumer(
            parse_amqp_url(self.amqp_url),
            create_client("local", self.rest_proxy.url),
            build_config(ConsumerConfig, settings),
            build_config(WriterConfig, settings),
        )

    def consume_until_empty(self, **settings):
        consumer = self.create_consumer(until_empty=True, **settings)
        consumer.consume_messages()
        return consumer.metrics.totals

    @contextmanager
    def run_consumer_thread(self, **settings):
        consumer = self.create_consumer(**settings)
        thread = threading.Thread(target=consumer.consume_messages, daemon=True)
        thread.start()
        try:
            yield consumer.metrics.totals
        finally:
            consumer.request_shutdown()
            thread.join(120)
        assert not thread.is_alive()

    @contextmanager
    def run_consumer_process(self, *options, endpoint=None):
        """Run the real command, and kill it at the end. Its stderr is in `self.log`."""
        endpoint = endpoint or self.rest_proxy.url
        arguments = ["run", *self.broker_options, "--endpoint", endpoint, *map(str, options)]
        with (
            (self.directory / "log").open("a") as log_file,
            subprocess.Popen([BIN / "schema-consumer", *arguments], stderr=log_file) as process,
        ):
            try:
                yield process
            finally:
                process.kill()

    @property
    def log(self):
        return (self.directory / "log").read_text()
