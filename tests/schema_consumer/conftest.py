import os

import pytest


@pytest.fixture(autouse=True)
def _remove_settings_from_environment(monkeypatch):
    for name in list(os.environ):
        if name.startswith(("SCHEMA_CONSUMER_", "AMQP_", "BIGQUERY_", "GOOGLE_")):
            monkeypatch.delenv(name)
