import uuid

import pytest
import requests

from etl_common.errors import UsageError
from etl_common.sandbox import rabbitmq
from schema_consumer.bigquery import client, deletion_log, schema_cache
from tests.schema_consumer.harness import ConsumerHarness
from tests.schema_consumer.rabbitmq_node import RabbitMqNode
from tests.schema_consumer.storage_proxy import run_storage_proxy
from tests.support import skip_or_fail
from tests.support.bigquery import emulator  # noqa: F401
from tests.support.proxy import run_proxy


@pytest.fixture(autouse=True)
def _shorten_delays(monkeypatch, tmp_path):
    monkeypatch.setattr(deletion_log, "get_cache_directory", lambda name: tmp_path / name)
    monkeypatch.setattr(client, "_INITIAL_DELAY_SECONDS", 0.01)
    monkeypatch.setattr(schema_cache, "NOT_FOUND_GRACE_SECONDS", 0.1)


@pytest.fixture(scope="session")
def rabbitmq_installed():
    try:
        rabbitmq.install_server()
    except UsageError as error:
        skip_or_fail(str(error))


@pytest.fixture(scope="session")
def node(rabbitmq_installed, tmp_path_factory):
    with RabbitMqNode(tmp_path_factory.mktemp("rabbitmq")) as node:
        node.start()
        yield node


@pytest.fixture
def bigquery_harness(emulator, tmp_path):  # noqa: F811
    grpc_port = requests.get(f"{emulator}/sandbox/storage").json()["port"]
    with run_proxy(emulator) as rest_proxy, run_storage_proxy(grpc_port) as storage_proxy:
        name = f"test_{uuid.uuid4().hex[:8]}"
        harness = ConsumerHarness(name, rest_proxy, storage_proxy, tmp_path)
        harness.client.create_dataset(name)
        yield harness


@pytest.fixture
def harness(bigquery_harness, node):
    bigquery_harness.amqp_url = node.url
    return bigquery_harness
