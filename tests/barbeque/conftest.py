# ruff: noqa: F811
import uuid

import pytest

from etl_common.bigquery.client import create_client
from tests.barbeque.support import BbqHarness, read_sales, run_bbq
from tests.support.bigquery import emulator  # noqa: F401
from tests.support.proxy import run_proxy


@pytest.fixture(autouse=True)
def clear_environment(monkeypatch):
    for name in (
        "BIGQUERY_ENDPOINT",
        "GOOGLE_CLOUD_PROJECT",
        "BBQ_CONFIG",
        "BBQ_MAX_BYTES",
        "BBQ_NOTIFY_URLS",
    ):
        monkeypatch.delenv(name, raising=False)


@pytest.fixture(scope="session")
def sales_csv(tmp_path_factory):
    path = tmp_path_factory.mktemp("sales") / "sales.csv"
    run_bbq("generate", "--rows", 600, "--seed", 3, "--output", path)
    return path


@pytest.fixture
def sales(sales_csv):
    return read_sales(sales_csv)


@pytest.fixture(scope="session")
def shared_table(emulator, sales_csv):
    """The sample sales, for tests that only read them."""
    run_bbq("load", sales_csv, "--table=shared.sales", "--project=local", "--endpoint", emulator)
    return "shared.sales"


@pytest.fixture
def harness(emulator, tmp_path, monkeypatch):
    monkeypatch.setattr("barbeque.bigquery.client.RETRY_TIMEOUT_SECONDS", 20)
    client, dataset = create_client("local", emulator), f"test_{uuid.uuid4().hex[:8]}"
    client.create_dataset(dataset)
    yield BbqHarness(client, emulator, dataset, tmp_path)
    client.delete_dataset(dataset, delete_contents=True)


@pytest.fixture
def write_sales_job(harness, shared_table):
    """Write a job that summarises the sample sales into the test's dataset."""
    return lambda name="summary", **settings: harness.write_job(
        name, shared_table, target_dataset=harness.dataset, **settings
    )


@pytest.fixture
def proxy(harness):
    with run_proxy(harness.endpoint) as server:
        harness.endpoint = server.url
        yield server
