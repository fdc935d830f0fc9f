"""HTTP GET with a deadline, a size limit, conditional requests and retries.

No error message contains the URL, which is secret.
"""

import json
import time
from collections.abc import Mapping
from dataclasses import dataclass, field
from email.utils import mktime_tz, parsedate_tz

import httpx
import tenacity

from bing_news.ingestion.bing_json import RETIREMENT_NOTICE, format_service_error
from etl_common import __version__
from etl_common.errors import PipelineError

MAX_ATTEMPTS = 4
MAX_RETRY_AFTER_SECONDS = 60
API_KEY_VARIABLE = "BING_NEWS_KEY"
LOOPBACK_HOSTS = ("localhost", "127.0.0.1", "::1")

_TRANSIENT_STATUS_CODES = (408, 429, 500, 502, 503, 504)
_exponential_backoff = tenacity.wait_exponential(multiplier=0.5)


class _TransientError(PipelineError):
    """A failure that a retry can resolve."""

    def __init__(self, message: str, retry_after: float = 0) -> None:
        super().__init__(message)
        self.retry_after = retry_after


@dataclass(frozen=True)
class Request:
    """A GET request. `search_parameters` is set only for a v7 endpoint."""

    url: str
    etag: str = ""
    last_modified: str = ""
    search_parameters: Mapping[str, str | int] | None = None
    api_key: str = field(default="", repr=False)
    max_attempts: int = MAX_ATTEMPTS


@dataclass(frozen=True)
class Download:
    """A response and its URL after redirects. `body` is None for 304 Not Modified."""

    body: bytes | None
    url: str = ""
    charset: str = ""
    etag: str = ""
    last_modified: str = ""


class HttpClient:
    """A thread-safe client that reuses its connections."""

    def __init__(self, timeout: float, max_bytes: int) -> None:
        self._timeout, self._max_bytes = timeout, max_bytes
        headers = {"User-Agent": f"bing-news/{__version__}"}
        self._client = httpx.Client(headers=headers, timeout=timeout)

    def close(self) -> None:
        """Close the connections."""
        self._client.close()

    def download_body(self, request: Request) -> Download:
        """Send `request`, and retry transient failures with exponential backoff."""
        retrying = tenacity.Retrying(
            retry=tenacity.retry_if_exception_type(_TransientError),
            stop=tenacity.stop_after_attempt(request.max_attempts),
            wait=_get_retry_delay,
            sleep=sleep_before_retry,
            reraise=True,
        )
        try:
            return retrying(self._send_request, request)
        except _TransientError as error:
            suffix = f", after {request.max_attempts} attempts" if request.max_attempts > 1 else ""
            raise PipelineError(f"{error}{suffix}") from None

    def _send_request(self, request: Request) -> Download:
        """Make one attempt. A request with an API key follows no redirect."""
        validators = {"If-None-Match": request.etag, "If-Modified-Since": request.last_modified}
        headers = {name: value for name, value in validators.items() if value and value.isascii()}
        deadline = time.monotonic() + self._timeout
        try:
            url = httpx.URL(request.url)
            if request.search_parameters:
                url = url.copy_merge_params(request.search_parameters)
            if request.api_key:
                if url.scheme != "https" and url.host not in LOOPBACK_HOSTS:
                    raise PipelineError(f"{API_KEY_VARIABLE} is sent only over https")
                headers["Ocp-Apim-Subscription-Key"] = request.api_key
            with self._client.stream(
                "GET", url, headers=headers, follow_redirects=not request.api_key
            ) as response:
                body = self._read_body(response, deadline)
        except httpx.TimeoutException:
            raise PipelineError(f"timed out after {self._timeout:g} s (--timeout)") from None
        except httpx.NetworkError as error:
            raise _TransientError(f"the connection failed: {error}") from None
        except httpx.RemoteProtocolError:
            raise _TransientError("the response is incomplete or is not valid HTTP") from None
        except (httpx.HTTPError, httpx.InvalidURL, UnicodeError) as error:
            # The library's message can quote the URL or the key.
            raise PipelineError(f"the request failed: {type(error).__name__}") from None
        if response.status_code == httpx.codes.NOT_MODIFIED and any(validators.values()):
            return Download(None)
        if not response.is_success:
            raise _build_status_error(response, body, request)
        return Download(
            body,
            str(response.url),
            response.charset_encoding or "",
            response.headers.get("ETag", ""),
            response.headers.get("Last-Modified", ""),
        )

    def _read_body(self, response: httpx.Response, deadline: float) -> bytes:
        """Read the decompressed body within the size limit and before `deadline`."""
        body = bytearray()
        for chunk in response.iter_bytes():
            body += chunk
            if len(body) > self._max_bytes:
                raise PipelineError(f"the response is over {self._max_bytes / 1e6:g} MB (--max-mb)")
            if time.monotonic() > deadline:
                raise httpx.ReadTimeout("deadline exceeded")
        return bytes(body)


def sleep_before_retry(seconds: float) -> None:
    """Block the calling thread between two attempts."""
    time.sleep(seconds)


def _get_retry_delay(state: tenacity.RetryCallState) -> float:
    """Return the exponential backoff, or the server's Retry-After if that is longer."""
    error = state.outcome and state.outcome.exception()
    return max(_exponential_backoff(state), getattr(error, "retry_after", 0))


def _build_status_error(response: httpx.Response, body: bytes, request: Request) -> PipelineError:
    """Return the error for an HTTP error status, with the remedy where one is known."""
    status_code, is_search = response.status_code, request.search_parameters is not None
    message = f"HTTP {status_code} {httpx.codes.get_reason_phrase(status_code)}".rstrip()
    # A feed's error body can repeat any part of its URL, so only an endpoint's is quoted.
    try:
        detail = format_service_error(json.loads(body))
    except ValueError, RecursionError:
        detail = None
    if status_code == httpx.codes.GONE and (is_search or detail):
        return PipelineError(f"{message}. {RETIREMENT_NOTICE}")
    if detail and is_search:
        message += f" ({detail.replace(request.api_key, '***') if request.api_key else detail})"
    if is_search and status_code in (401, 403):
        message += f"; check {API_KEY_VARIABLE} and its quota"
    if response.is_redirect and request.api_key:
        message += f"; {API_KEY_VARIABLE} is not forwarded, so set --endpoint to the final URL"
    if status_code not in _TRANSIENT_STATUS_CODES:
        return PipelineError(message)
    retry_after = _parse_retry_after(response.headers.get("Retry-After", ""))
    if retry_after > MAX_RETRY_AFTER_SECONDS:
        return PipelineError(f"{message}; Retry-After is {retry_after:.0f} s")
    return _TransientError(message, retry_after)


def _parse_retry_after(header: str) -> float:
    """Return the seconds of a Retry-After header, which is a number or a date."""
    if header.isdecimal():
        return float(header)
    date = parsedate_tz(header)
    return mktime_tz(date) - time.time() if date else 0
