"""The emulator process. It runs on the emulator's Python 3.13 and imports nothing of this project.

Usage: python -I bigquery_server.py HOST PORT
"""

import signal
import sys
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

_GRPC_OPTIONS = [("grpc.max_receive_message_length", 20_000_000), ("grpc.so_reuseport", 0)]
_MAX_GRPC_CALLS = 256


def main(host: str, port: int) -> None:
    """Serve the REST API on `port`, and the Storage API on a free port that REST reports."""
    for signal_number in signal.SIGINT, signal.SIGTERM:
        signal.signal(signal_number, lambda *_: sys.exit())
    import duckdb
    import local_bigquery
    import uvicorn
    from starlette.responses import JSONResponse
    from starlette.routing import Route

    try:  # The emulator would open its files, and find them locked, only at the first request.
        connection = local_bigquery.engine.database.connection()
        connection.execute("set autoinstall_known_extensions = false")
    except duckdb.IOException as error:
        sys.exit(f"error: {error}")
    grpc_server, grpc_port = _start_grpc_server(host)
    route = Route("/sandbox/storage", lambda _: JSONResponse({"port": grpc_port}))
    local_bigquery.app.router.routes.insert(0, route)
    try:
        uvicorn.run(local_bigquery.app, host=host, port=port, log_level="warning")
    finally:
        grpc_server.stop(None).wait()


def _start_grpc_server(host: str) -> tuple[Any, int]:
    """Start the Storage API with BigQuery's request size limit. Return the server and its port."""
    import grpc
    from local_bigquery.grpc import server, write

    _support_column_name_annotation(write)
    # In BigQuery, FinalizeWriteStream counts every append that will ever succeed. Without this
    # lock, the emulator's count omits an append that is in progress.
    lock = threading.Lock()
    write._append = _wrap_with_lock(write._append, lock)
    server.SERVICES["google.cloud.bigquery.storage.v1.BigQueryWrite"]["FinalizeWriteStream"] = (
        server._unary(
            _wrap_with_lock(write.finalize, lock),
            write.types.FinalizeWriteStreamRequest,
            write.types.FinalizeWriteStreamResponse,
        )
    )
    handlers = [grpc.method_handlers_generic_handler(*item) for item in server.SERVICES.items()]
    grpc_server = grpc.server(ThreadPoolExecutor(_MAX_GRPC_CALLS), handlers, options=_GRPC_OPTIONS)
    grpc_port = grpc_server.add_insecure_port(f"{host}:0")
    grpc_server.start()
    return grpc_server, grpc_port


def _wrap_with_lock(function: Callable, lock: Any) -> Callable:
    """Return a wrapper that calls `function` while it holds `lock`."""

    def call_with_lock(*arguments: Any) -> Any:
        """Call the wrapped function."""
        with lock:
            return function(*arguments)

    return call_with_lock


def _support_column_name_annotation(write: Any) -> None:
    """Honor the `column_name` field option, which names a column that is not an identifier."""
    from google.protobuf import unknown_fields

    column_name_option = 454943157
    column_names: dict[str, str] = {}
    build_message_class, convert_row = write._message_class, write._row

    def register_column_names(descriptor: Any) -> Any:
        """Record the annotations of `descriptor` and its nested types, and return it."""
        for field in descriptor.field:
            for option in unknown_fields.UnknownFieldSet(field.options):
                if option.field_number == column_name_option:
                    column_names[field.name] = bytes(option.data).decode()
        for nested_type in descriptor.nested_type:
            register_column_names(nested_type)
        return descriptor

    write._message_class = lambda descriptor: build_message_class(register_column_names(descriptor))
    write._row = lambda fields, row: convert_row(
        fields, {column_names.get(name, name): value for name, value in row.items()}
    )


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]))
