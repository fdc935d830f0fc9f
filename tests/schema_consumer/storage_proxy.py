"""A gRPC proxy in front of the emulator's Storage Write API that records and fails calls."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, field

import grpc
from google.cloud.bigquery_storage_v1 import types
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

SERVICE = "google.cloud.bigquery.storage.v1.BigQueryWrite"
UNARY_METHODS = {
    "CreateWriteStream": (types.CreateWriteStreamRequest, "parent"),
    "FinalizeWriteStream": (types.FinalizeWriteStreamRequest, "name"),
    "GetWriteStream": (types.GetWriteStreamRequest, "name"),
}
MESSAGE_SIZE_OPTIONS = [("grpc.max_receive_message_length", 20_000_000)]


@dataclass(frozen=True)
class Abort:
    """End the call with a status, after forwarding the request if `forward` is set."""

    code: str
    message: str = "injected error"
    forward: bool = False


@dataclass
class StorageCall:
    method: str
    table: str
    request: object
    channel: object
    rows: list = field(default_factory=list)

    @property
    def is_data_append(self):
        return self.method == "AppendRows" and self.table != "checkpoints"

    @property
    def ids(self):
        return [row.id for row in self.rows]

    def forward_request(self):
        path, data = f"/{SERVICE}/{self.method}", type(self.request).serialize(self.request)
        if self.method == "AppendRows":
            [response] = self.channel.stream_stream(path)(iter([data]))
            return response
        return self.channel.unary_unary(path)(data)


def build_append_error(code, message="injected error", row_errors=None):
    """Return an AppendRows response with an error. `row_errors` maps indexes to messages."""
    response = types.AppendRowsResponse(
        error={"code": grpc.StatusCode[code].value[0], "message": message},
        row_errors=[{"index": i, "message": text} for i, text in (row_errors or {}).items()],
    )
    return types.AppendRowsResponse.serialize(response)


class StorageProxy:
    """`intercept(call)` returns None to forward, a serialized response, or an Abort."""

    def __init__(self, channel):
        self.channel = channel
        self.calls = []
        self.intercept = lambda call: None
        self.port = None

    def build_handlers(self):
        handlers = {
            method: grpc.unary_unary_rpc_method_handler(self._build_unary_handler(method))
            for method in UNARY_METHODS
        }
        handlers["AppendRows"] = grpc.stream_stream_rpc_method_handler(self._handle_appends)
        return grpc.method_handlers_generic_handler(SERVICE, handlers)

    def _build_unary_handler(self, method):
        request_type, name_field = UNARY_METHODS[method]

        def handle_request(data, context):
            request = request_type.deserialize(data)
            table = getattr(request, name_field).split("/")[5]
            return self._handle_call(StorageCall(method, table, request, self.channel), context)

        return handle_request

    def _handle_appends(self, request_iterator, context):
        schema = None
        for data in request_iterator:
            request = types.AppendRowsRequest.deserialize(data)
            schema = schema or request.proto_rows.writer_schema
            request.proto_rows.writer_schema = schema
            row_class = _build_row_class(schema.proto_descriptor)
            rows = [row_class.FromString(row) for row in request.proto_rows.rows.serialized_rows]
            table = request.write_stream.split("/")[5]
            call = StorageCall("AppendRows", table, request, self.channel, rows)
            yield self._handle_call(call, context)

    def _handle_call(self, call, context):
        self.calls.append(call)
        try:
            response = self.intercept(call) or call.forward_request()
            if isinstance(response, Abort) and response.forward:
                call.forward_request()
        except grpc.RpcError as error:
            context.abort(error.code(), error.details())
        if isinstance(response, Abort):
            context.abort(grpc.StatusCode[response.code], response.message)
        return response


def _build_row_class(descriptor):
    pool = descriptor_pool.DescriptorPool()
    pool.Add(descriptor_pb2.FileDescriptorProto(name="row.proto", message_type=[descriptor]))
    return message_factory.GetMessageClass(pool.FindMessageTypeByName(descriptor.name))


@contextmanager
def run_storage_proxy(upstream_port):
    options = [("grpc.enable_http_proxy", 0)]
    with grpc.insecure_channel(f"127.0.0.1:{upstream_port}", options) as channel:
        proxy = StorageProxy(channel)
        server = grpc.server(
            ThreadPoolExecutor(32), [proxy.build_handlers()], options=MESSAGE_SIZE_OPTIONS
        )
        proxy.port = server.add_insecure_port("127.0.0.1:0")
        server.start()
        try:
            yield proxy
        finally:
            server.stop(None).wait()
