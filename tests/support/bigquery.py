"""The BigQuery emulator fixture. Import `emulator` in a package's conftest.py."""

import pytest

from etl_common.sandbox import HOST, run_service


@pytest.fixture(scope="session")
def emulator(tmp_path_factory):
    """The REST endpoint of an emulator that runs for the test session."""
    with run_service("bigquery", tmp_path_factory.mktemp("bigquery")) as port:
        yield f"http://{HOST}:{port}"
