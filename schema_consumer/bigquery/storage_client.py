"""Committed streams of the Storage Write API, over gRPC."""

import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from queue import SimpleQueue
from typing import Any, NamedTuple
from urllib.parse import quote, urlsplit

import grpc
import requests
from google.auth.exceptions import GoogleAuthError
from google.cloud.bigquery_storage_v1 import BigQueryWriteClient, types
from google.cloud.bigquery_storage_v1.services.big_query_write.transports import (
    BigQueryWriteGrpcTransport,
)

from etl_common.bigquery.client import is_google_endpoint
from schema_consumer.bigquery.client import REQUEST_TIMEOUT_SECONDS, Backoff, BigQueryClient
from schema_consumer.bigquery.row_encoder import RowEncoder, RowFormat

_DEFAULT_EMULATOR_PORT = 9060
_MISSING_VALUE = types.AppendRowsRequest.MissingValueInterpretation
_STATUS_CODES = {code.value[0]: code for code in grpc.StatusCode}
_PERMANENT_CODES = {
    grpc.StatusCode.ALREADY_EXISTS,
    grpc.StatusCode.FAILED_PRECONDITION,
    grpc.StatusCode.INVALID_ARGUMENT,
    grpc.StatusCode.NOT_FOUND,
    grpc.StatusCode.OUT_OF_RANGE,
    grpc.StatusCode.PERMISSION_DENIED,
    grpc.StatusCode.UNIMPLEMENTED,
}


class StorageError(Exception):
    """A failed call or append. `row_errors` maps row indexes in the request to messages."""

    def __init__(
        self, code: grpc.StatusCode, message: str, row_errors: dict[int, str] | None = None
    ) -> None:
        self.message = " ".join(message.split())[:500]
        super().__init__(f"{code.name} {self.message}")
        self.code = code
        self.row_errors = row_errors or {}

    @property
    def is_transient(self) -> bool:
        """Whether the same request can succeed later. It may also have succeeded already."""
        return self.code not in _PERMANENT_CODES and not self.row_errors

    @property
    def is_denied(self) -> bool:
        """Whether the credentials or their permissions are the cause."""
        return self.code in (grpc.StatusCode.PERMISSION_DENIED, grpc.StatusCode.UNAUTHENTICATED)

    @property
    def is_stream_unusable(self) -> bool:
        """Whether the stream is finalized, expired or unknown, or its table is deleted."""
        if self.code in (grpc.StatusCode.NOT_FOUND, grpc.StatusCode.OUT_OF_RANGE):
            return True
        message = self.message.lower()
        return not self.row_errors and any(
            text in message for text in ("finalized", "invalid stream", "stream state")
        )


class AppendRequest(NamedTuple):
    """Serialized rows that are appended atomically."""

    rows: list[bytes]
    row_format: RowFormat


class StorageClient:
    """Calls the Storage Write API that belongs to the REST endpoint of `client`."""

    def __init__(self, client: BigQueryClient) -> None:
        self._client = client
        self._is_emulator = not is_google_endpoint(client.base_url)
        self._lock = threading.Lock()
        self._transport: Any = None

    def create_stream(self, table_resource: str) -> WriteStream:
        """Create a committed stream, whose rows are visible as soon as they are appended."""
        parent = f"projects/{self._client.project}/{table_resource}"
        request = types.CreateWriteStreamRequest(parent=parent, write_stream={"type_": "COMMITTED"})
        return WriteStream(
            self, self._call_method("create_write_stream", request, "parent", parent).name
        )

    def finalize_stream(self, stream_name: str) -> int:
        """Prevent all further appends to a stream, and return its row count."""
        request = types.FinalizeWriteStreamRequest(name=stream_name)
        return self._call_method("finalize_write_stream", request, "name", stream_name).row_count

    def check_stream(self, stream_name: str) -> None:
        """Raise StorageError unless a stream's metadata can be read."""
        request = types.GetWriteStreamRequest(name=stream_name)
        self._call_method("get_write_stream", request, "name", stream_name)

    def open_append_call(self, stream_name: str, request_iterator: Iterator[Any]) -> Any:
        """Start a bidirectional AppendRows call, and return its response iterator."""
        metadata = _build_routing_metadata("write_stream", stream_name)
        return self._get_transport().append_rows(request_iterator, metadata=metadata)

    def call_with_retries[Result](self, request: Callable[[], Result]) -> Result:
        """Call `request` until it succeeds or raises a permanent StorageError."""
        backoff = Backoff(self._client)
        while True:
            try:
                return request()
            except StorageError as error:
                if not error.is_transient:
                    raise
                backoff.wait_for_retry(str(error), is_denied=error.is_denied)

    def convert_error(self, error: Any) -> StorageError:
        """Return the StorageError for a gRPC or credentials error."""
        if isinstance(error, GoogleAuthError):
            return StorageError(grpc.StatusCode.UNAUTHENTICATED, str(error))
        if self._is_emulator and error.code() == grpc.StatusCode.UNAVAILABLE:
            self._transport = None  # A restarted emulator listens on another port.
        return StorageError(error.code(), error.details() or "")

    def close(self) -> None:
        """Close the channel, which cancels the calls in progress."""
        if self._transport:
            self._transport.close()

    def _call_method(self, method: str, request: Any, routing_key: str, routing_value: str) -> Any:
        """Make one unary call."""
        metadata = _build_routing_metadata(routing_key, routing_value)
        try:
            rpc = getattr(self._get_transport(), method)
            return rpc(request, metadata=metadata, timeout=REQUEST_TIMEOUT_SECONDS)
        except (grpc.RpcError, GoogleAuthError) as error:
            raise self.convert_error(error) from None

    def _get_transport(self) -> Any:
        """Return the transport of Google's client. Its methods have no retries of their own."""
        with self._lock:
            transport = self._transport = self._transport or self._create_transport()
            return transport

    def _create_transport(self) -> Any:
        """Connect to the real service with TLS and credentials, or to an emulator without."""
        host = str(urlsplit(self._client.base_url).hostname)
        if self._is_emulator:
            port = self._client.call_with_retries(self._fetch_emulator_port)
            address = f"[{host}]:{port}" if ":" in host else f"{host}:{port}"
            options = [("grpc.enable_http_proxy", 0), ("grpc.use_local_subchannel_pool", 1)]
            return BigQueryWriteGrpcTransport(channel=grpc.insecure_channel(address, options))
        options_by_name = {"api_endpoint": host.replace("bigquery", "bigquerystorage", 1)}
        credentials = self._client.google_client._credentials
        return BigQueryWriteClient(
            credentials=credentials, client_options=options_by_name
        ).transport

    def _fetch_emulator_port(self) -> int:
        """Return the gRPC port that the sandbox reports, or else the emulator's default."""
        url = f"{self._client.base_url}/sandbox/storage"
        response = requests.get(url, timeout=REQUEST_TIMEOUT_SECONDS)
        if response.status_code in (404, 501):
            return _DEFAULT_EMULATOR_PORT
        response.raise_for_status()
        return int(response.json()["port"])


class WriteStream:
    """A stream and its AppendRows call. `offset` is the number of rows known to be appended."""

    def __init__(self, storage: StorageClient, name: str) -> None:
        self.name = name
        self.offset = 0
        self._storage = storage
        self._request_queue: SimpleQueue[Any] = SimpleQueue()
        self._call: Any = None
        self._encoder: RowEncoder | None = None

    def append_rows(self, append_requests: Sequence[AppendRequest]) -> None:
        """Pipeline `append_requests`, which share one encoder, and advance `offset`.

        Each request has an explicit offset, so a repeated request appends nothing, and neither
        do the requests after a failed one. The first failure is raised.
        """
        self._send_requests(append_requests)
        call, first_error = self._call, None
        timer = threading.Timer(REQUEST_TIMEOUT_SECONDS, call.cancel)
        timer.daemon = True
        timer.start()
        try:
            for request in append_requests:
                error = _get_response_error(next(call))
                if not (first_error := first_error or error):
                    self.offset += len(request.rows)
        except (grpc.RpcError, GoogleAuthError) as rpc_error:
            first_error = first_error or self._storage.convert_error(rpc_error)
        except StopIteration:
            first_error = first_error or StorageError(grpc.StatusCode.UNAVAILABLE, "call ended")
        finally:
            timer.cancel()
        if first_error:
            self.close()
            raise first_error

    def close(self) -> None:
        """End the AppendRows call. The next append starts a new one."""
        if call := self._call:
            self._call = None
            self._request_queue.put(None)
            with suppress(Exception):
                call.cancel()

    def _send_requests(self, append_requests: Sequence[AppendRequest]) -> None:
        """Queue `append_requests`. The first request of a call carries the schema."""
        encoder = append_requests[0].row_format.encoder
        if self._call and (encoder is not self._encoder or self._call.done()):
            self.close()
        offset = self.offset
        for rows, row_format in append_requests:
            request = types.AppendRowsRequest.pb()(
                write_stream=self.name,
                offset={"value": offset},
                default_missing_value_interpretation=_MISSING_VALUE.DEFAULT_VALUE,
                missing_value_interpretations=dict.fromkeys(
                    row_format.null_columns, _MISSING_VALUE.NULL_VALUE
                ),
            )
            request.proto_rows.rows.serialized_rows.extend(rows)
            if not self._call:
                request.proto_rows.writer_schema.proto_descriptor.CopyFrom(encoder.descriptor)
                self._encoder, self._request_queue = encoder, SimpleQueue()
                request_iterator = iter(self._request_queue.get, None)
                self._call = self._storage.open_append_call(self.name, request_iterator)
            self._request_queue.put(types.AppendRowsRequest.wrap(request))
            offset += len(rows)


def _get_response_error(response: Any) -> StorageError | None:
    """Return the error in an AppendRows response. ALREADY_EXISTS is the success of a retry."""
    code = _STATUS_CODES.get(response.error.code, grpc.StatusCode.UNKNOWN)
    row_errors = {error.index: error.message for error in response.row_errors}
    if code in (grpc.StatusCode.OK, grpc.StatusCode.ALREADY_EXISTS) and not row_errors:
        return None
    return StorageError(code, response.error.message, row_errors)


def _build_routing_metadata(key: str, resource_name: str) -> list[tuple[str, str]]:
    """Return the header by which Google routes a call to the region of its table."""
    return [("x-goog-request-params", f"{key}={quote(resource_name)}")]
