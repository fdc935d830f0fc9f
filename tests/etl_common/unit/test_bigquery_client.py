import pytest
from google.auth.credentials import AnonymousCredentials
from google.auth.exceptions import DefaultCredentialsError

from etl_common.bigquery.client import create_client
from etl_common.errors import UsageError


def test_emulator_client_has_anonymous_credentials(monkeypatch):
    monkeypatch.setattr("google.auth.default", None)
    client = create_client(None, "http://127.0.0.1:9050/")
    assert client.project == "local"
    assert isinstance(client._credentials, AnonymousCredentials)


@pytest.mark.parametrize("endpoint", [None, "https://bigquery.europe-west3.rep.googleapis.com"])
def test_google_endpoint_requires_credentials(monkeypatch, endpoint):
    def raise_missing_credentials(**_):
        raise DefaultCredentialsError("none found")

    monkeypatch.setattr("google.auth.default", raise_missing_credentials)
    with pytest.raises(UsageError, match="no Google credentials: run `gcloud auth"):
        create_client("shop", endpoint)


def test_default_endpoint_ignores_emulator_host_variable(monkeypatch):
    monkeypatch.setenv("BIGQUERY_EMULATOR_HOST", "http://127.0.0.1:9050")
    monkeypatch.setattr("google.auth.default", lambda **_: (AnonymousCredentials(), "shop"))
    client = create_client(None, None)
    assert client.project == "shop"
    assert client._connection.API_BASE_URL == "https://bigquery.googleapis.com"


@pytest.mark.parametrize("endpoint", ["localhost:9050", "http://", "http://127.0.0.1:port"])
def test_malformed_endpoint_is_rejected(endpoint):
    with pytest.raises(UsageError, match="is not an address like"):
        create_client(None, endpoint)
