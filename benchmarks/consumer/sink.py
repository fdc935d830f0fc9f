"""A substitute for BigQuery that counts rows and stores nothing."""

import json
import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

import grpc
from google.cloud.bigquery_storage_v1 import types

from benchmarks.consumer.workload import FIELDS, TABLE
from etl_common.sandbox import HOST


@contextmanager
def run_instant_sink() -> Iterator[tuple[str, list[int]]]:
    """Yield an endpoint that accepts every append, and the row count of each request."""
    row_counts: list[int] = []
    grpc_server, grpc_port = _start_storage_server(row_counts)

    class Handler(BaseHTTPRequestHandler):
        """Serves the REST API for one table."""

        protocol_version = "HTTP/1.1"
        disable_nagle_algorithm = True

        def do_GET(self) -> None:
            """Respond with the table's schema and the gRPC port."""
            self._send_json({"schema": {"fields": FIELDS}, "port": grpc_port})

        def do_POST(self) -> None:
            """Respond to a query for checkpoints with no rows."""
            self.rfile.read(int(self.headers["Content-Length"]))
            self._send_json({"jobComplete": True, "totalRows": "0"})

        def _send_json(self, content: dict[str, Any]) -> None:
            """Send a 200 response without a log line."""
            body = json.dumps(content).encode()
            self.send_response_only(200)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

    with ThreadingHTTPServer((HOST, 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"http://{HOST}:{server.server_port}", row_counts
        finally:
            server.shutdown()
            grpc_server.stop(None)


def _start_storage_server(row_counts: list[int]) -> tuple[Any, int]:
    """Start a Storage Write API that appends the size of each request to `row_counts`."""

    def create_stream(data: bytes, _context: object) -> bytes:
        """Return a stream of the requested table."""
        parent = types.CreateWriteStreamRequest.deserialize(data).parent
        return types.WriteStream.serialize(types.WriteStream(name=f"{parent}/streams/sink"))

    def append_rows(requests: Iterator[bytes], _context: object) -> Iterator[bytes]:
        """Accept each request. An empty response has no error."""
        for request in map(types.AppendRowsRequest.pb().FromString, requests):
            if f"/tables/{TABLE}/" in request.write_stream:
                row_counts.append(len(request.proto_rows.rows.serialized_rows))
            yield b""

    methods = {
        "CreateWriteStream": grpc.unary_unary_rpc_method_handler(create_stream),
        "AppendRows": grpc.stream_stream_rpc_method_handler(append_rows),
    }
    service_name = "google.cloud.bigquery.storage.v1.BigQueryWrite"
    handlers = [grpc.method_handlers_generic_handler(service_name, methods)]
    server = grpc.server(ThreadPoolExecutor(4), handlers)
    port = server.add_insecure_port(f"{HOST}:0")
    server.start()
    return server, port
