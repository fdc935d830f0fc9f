"""Create a client for BigQuery or an emulator. Google's libraries are imported on first use."""

from typing import TYPE_CHECKING
from urllib.parse import urlsplit

import click

from etl_common.errors import UsageError

if TYPE_CHECKING:
    from google.cloud import bigquery

EMULATOR_PROJECT = "local"

project_option = click.option(
    "--project",
    envvar="GOOGLE_CLOUD_PROJECT",
    show_envvar=True,
    metavar="ID",
    help=f"Google Cloud project; by default that of your credentials, or `{EMULATOR_PROJECT}` "
    "on an emulator.",
)
endpoint_option = click.option(
    "--endpoint",
    envvar="BIGQUERY_ENDPOINT",
    show_envvar=True,
    metavar="URL",
    help="Address of an emulator, such as http://127.0.0.1:9050; by default real BigQuery.",
)


def create_client(project: str | None, endpoint: str | None) -> bigquery.Client:
    """Return a client. Credentials are sent only to a Google `endpoint`, never to an emulator."""
    import google.auth
    from google.auth.credentials import AnonymousCredentials, Credentials
    from google.auth.exceptions import DefaultCredentialsError
    from google.cloud import bigquery

    credentials: Credentials
    default_project: str | None
    if endpoint and not is_google_endpoint(endpoint):
        credentials, default_project = AnonymousCredentials(), EMULATOR_PROJECT
    else:
        try:
            credentials, default_project = google.auth.default(scopes=bigquery.Client.SCOPE)
        except DefaultCredentialsError as error:
            raise UsageError(
                "no Google credentials: run `gcloud auth application-default login`, set "
                "GOOGLE_APPLICATION_CREDENTIALS to a key file, or pass --endpoint for an "
                f"emulator ({error.args[0]})"
            ) from error
    if not (project := project or default_project):
        raise UsageError("your credentials name no project: pass --project")
    # Without an explicit endpoint the library would use BIGQUERY_EMULATOR_HOST.
    api_endpoint = endpoint or f"https://bigquery.{credentials.universe_domain}"
    return bigquery.Client(
        project=project,
        credentials=credentials,
        client_options={"api_endpoint": api_endpoint.rstrip("/")},
    )


def is_google_endpoint(endpoint: str) -> bool:
    """Return whether `endpoint` is a global, regional or private URL of the real service."""
    try:
        url = urlsplit(endpoint)
        valid = url.scheme in ("http", "https") and url.hostname and url.port != 0
    except ValueError:
        valid = False
    if not valid:
        raise UsageError(f"--endpoint: {endpoint!r} is not an address like http://127.0.0.1:9050")
    return url.scheme == "https" and str(url.hostname).endswith(".googleapis.com")
