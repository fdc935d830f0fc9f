"""Convert BigQuery failures to messages."""

from collections.abc import Iterator
from contextlib import contextmanager

import requests
from google.api_core import exceptions
from google.auth.exceptions import GoogleAuthError

from etl_common.errors import PipelineError

API_ERRORS = (exceptions.GoogleAPIError, GoogleAuthError, requests.RequestException)


class QueryFailedError(PipelineError):
    """A BigQuery job finished with an error, so it changed nothing."""


@contextmanager
def translate_errors(subject: object) -> Iterator[None]:
    """Convert a BigQuery failure to a PipelineError whose message starts with `subject`."""
    try:
        yield
    except (*API_ERRORS, QueryFailedError) as error:
        raise PipelineError(f"{subject}: {format_api_error(error)}") from error


def format_api_error(error: BaseException) -> str:
    """Return the service's message for `error`, without the request details."""
    if isinstance(error, exceptions.RetryError):
        return f"retries exhausted: {format_api_error(error.cause)}"
    if isinstance(error, exceptions.GoogleAPICallError):
        return (error.errors and error.errors[0].get("message")) or error.message
    if isinstance(error, requests.RequestException) and error.request:
        endpoint = str(error.request.url).partition("/bigquery/v2")[0].removesuffix("/upload")
        return f"no response from {endpoint} ({type(error).__name__})"
    if isinstance(error, GoogleAuthError):
        return f"cannot authenticate with Google: {error.args[0]}"
    return str(error)
