"""Call BigQuery's REST API. Retry transient errors, and raise those that a request causes."""

import logging
import math
import random
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any
from urllib.parse import quote

from google.api_core.exceptions import GoogleAPICallError, PreconditionFailed
from google.auth.exceptions import GoogleAuthError, RefreshError
from google.cloud import bigquery

from etl_common.bigquery.errors import TRANSIENT_REASONS
from etl_common.errors import PipelineError
from schema_consumer.concurrency import CancellationToken
from schema_consumer.config import WriterConfig
from schema_consumer.errors import BigQueryRequestError
from schema_consumer.metrics import Metrics

log = logging.getLogger(__name__)

PROPAGATION_TIMEOUT_SECONDS = 300  # how long a metadata change can take to become visible
REQUEST_TIMEOUT_SECONDS = 90
_CONNECT_TIMEOUT_SECONDS = 10
_INITIAL_DELAY_SECONDS, _MAX_DELAY_SECONDS = 0.2, 15.0
_ACCESS_DENIED_TIMEOUT_SECONDS = 20
# A service outlasts a quota, so more reasons are retried here than in a batch job.
_RETRIED_REASONS = TRANSIENT_REASONS | {"quotaExceeded", "timeout"}
_REQUEST_ERROR_CODES = {400, 403, 404, 409, 413}


@dataclass
class BigQueryClient:
    """The REST API of one project, for one session."""

    google_client: bigquery.Client
    config: WriterConfig
    metrics: Metrics
    cancellation: CancellationToken

    @property
    def project(self) -> str:
        """The project id."""
        return self.google_client.project

    @property
    def base_url(self) -> str:
        """The URL of the REST API, without a path."""
        return str(self.google_client._connection.API_BASE_URL)

    def send_request(
        self, method: str, resource: str, body: Any = None, **options: Any
    ) -> dict[str, Any]:
        """Return the response to a request for `resource`, a path relative to the project."""
        return self.call_with_retries(lambda: self._send_once(method, resource, body, **options))

    def find_resource(self, resource: str) -> dict[str, Any] | None:
        """Return a dataset or table, or None if it does not exist."""
        try:
            return self.send_request("GET", resource)
        except BigQueryRequestError as error:
            if error.status_code != 404:
                raise
            return None

    def call_with_retries[Result](self, request: Callable[[], Result]) -> Result:
        """Call `request` until it succeeds, or raise BigQueryRequestError if it is invalid."""
        backoff, was_access_confirmed = Backoff(self), False
        while True:
            try:
                try:
                    return request()
                except GoogleAPICallError as error:
                    if error.code not in _REQUEST_ERROR_CODES or _is_transient_error(error):
                        raise
                    self._check_project_access(int(error.code))
                    if error.code == 403 and not was_access_confirmed:
                        was_access_confirmed = True
                        continue  # An outage may have ended between the request and the check.
                    raise BigQueryRequestError(int(error.code), _format_error(error)) from None
            except PreconditionFailed:
                raise
            except GoogleAPICallError as error:
                is_denied = error.code in (400, 401, 403, 404) and not _is_transient_error(error)
                hint = "; check the credentials, --project and --endpoint" if is_denied else ""
                backoff.wait_for_retry(
                    f"{error.code} {_format_error(error)}{hint}", is_denied=is_denied
                )
            except (GoogleAuthError, OSError, ValueError) as error:
                is_denied = isinstance(error, RefreshError) and not error.retryable
                backoff.wait_for_retry(f"{type(error).__name__}: {error}", is_denied=is_denied)

    def _check_project_access(self, status_code: int) -> None:
        """Raise if every request fails, in which case no message is the cause of `status_code`."""
        if status_code != 409:
            self._send_once("GET", "datasets", query_params={"maxResults": 1})
        if status_code == 403:  # Listing datasets succeeds also for an account without any role.
            try:
                self._send_once("GET", f"datasets/{self.config.state_dataset}")
            except GoogleAPICallError as error:
                if error.code != 404:
                    raise

    def _send_once(
        self, method: str, resource: str, body: Any = None, **options: Any
    ) -> dict[str, Any]:
        """Send one request. The client's public methods would add their own retries."""
        response = self.google_client._connection.api_request(
            method,
            quote(f"/projects/{self.project}/{resource}", safe="/:"),
            data=body,
            content_type="application/json" if body else None,
            timeout=(_CONNECT_TIMEOUT_SECONDS, REQUEST_TIMEOUT_SECONDS),
            **options,
        )
        if not isinstance(response, dict) and method != "DELETE":
            raise ValueError("the response is not a JSON object")
        return response


class Backoff:
    """Exponential, jittered and logged delays between the attempts of one operation."""

    def __init__(self, client: BigQueryClient) -> None:
        self.retry_count = 0
        self._client = client
        self._started_at = time.monotonic()
        self._delay = _INITIAL_DELAY_SECONDS

    @property
    def elapsed_seconds(self) -> float:
        """The time since the first attempt."""
        return time.monotonic() - self._started_at

    def wait_for_retry(self, problem: str, *, is_denied: bool = False) -> None:
        """Sleep before the next attempt, or raise PipelineError after `--retry-for` seconds."""
        self._client.cancellation.raise_if_cancelled()
        timeout = self._client.config.retry_for
        if is_denied and timeout != math.inf:
            timeout = min(timeout, _ACCESS_DENIED_TIMEOUT_SECONDS)
        if (elapsed := self.elapsed_seconds) >= timeout:
            raise PipelineError(f"gave up on BigQuery after {elapsed:.0f} s: {problem}")
        delay = min(self._delay * random.uniform(0.5, 1), timeout - elapsed)
        self._delay = min(self._delay * 2, _MAX_DELAY_SECONDS)
        self.retry_count += 1
        self._client.metrics.increment_counter("retries")
        level = logging.ERROR if is_denied or elapsed > 60 else logging.WARNING
        log.log(level, "BigQuery: %s; retrying in %.1f s", problem, delay)
        self._client.cancellation.sleep(delay)


def _is_transient_error(error: GoogleAPICallError) -> bool:
    """Return whether one of BigQuery's reason codes in `error` calls for a retry."""
    reasons = {detail.get("reason") for detail in error.errors if isinstance(detail, dict)}
    return bool(reasons & _RETRIED_REASONS)


def _format_error(error: GoogleAPICallError) -> str:
    """Return the message of `error` on one line, without the request that precedes it."""
    return " ".join((error.message.partition(": ")[2] or error.message).split())[:500]
