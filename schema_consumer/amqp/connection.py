"""Connect to RabbitMQ, and report why the broker closes a channel or a connection."""

import logging
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any
from urllib.parse import urlsplit

import pika
from pika.adapters import thread_safe_connection
from pika.adapters.utils.connection_workflow import AMQPConnectorException
from pika.exceptions import AMQPError, ChannelClosedByBroker

from etl_common.errors import PipelineError, UsageError

log = logging.getLogger(__name__)

RPC_TIMEOUT_SECONDS = 120
_BROKER_ERRORS = (AMQPError, AMQPConnectorException, OSError)
_MAX_BODY_BYTES = 512 * 1024 * 1024
_CLOSE_TIMEOUT_SECONDS = 3
_POLL_SECONDS = 0.1

# pika sleeps this long, by default 50 ms, at least once for each channel that it closes.
thread_safe_connection._LIVENESS_POLL_INTERVAL = 0.002


class BrokerError(PipelineError):
    """The broker is unreachable or refused a request.

    `is_permanent` means that a retry has the same result. `is_login_refused` can also be
    transient, while a restarted broker imports its users.
    """

    def __init__(self, parameters: pika.URLParameters, error: BaseException) -> None:
        cause = " ".join(repr(error).split())
        super().__init__(f"RabbitMQ at {format_address(parameters)}: {cause}")
        self.is_login_refused = any(
            text in cause for text in ("ACCESS_REFUSED", "NOT_ALLOWED", "CERTIFICATE")
        )
        self.is_permanent = (
            isinstance(error, ChannelClosedByBroker)
            and error.reply_code in (403, 405, 406)
            and not any(text in cause for text in ("timed out", "exclusive use"))
        )


def parse_amqp_url(url: str) -> pika.URLParameters:
    """Return the connection parameters in `url`. No error quotes it, because it has a password."""
    try:
        parts = urlsplit(url)
        if parts.scheme in ("amqp", "amqps") and url.count("@") == parts.netloc.count("@"):
            parameters = pika.URLParameters(url)
            # A message that pika refuses to receive could never become a dead letter.
            parameters.max_inbound_message_body_size = _MAX_BODY_BYTES
            parameters.client_properties = {"connection_name": "schema-consumer"}
            return parameters
    except ValueError, TypeError, SyntaxError, AttributeError:
        pass
    except OSError as error:
        raise UsageError(f"--amqp-url: cannot load its TLS files: {error.strerror}") from None
    raise UsageError(
        "--amqp-url: expected amqp://user:password@host:port/vhost or amqps://..., with only "
        "pika's options after a ?, and with / ? # @ in a password percent-encoded"
    )


def format_address(parameters: pika.URLParameters) -> str:
    """Return the broker's URL without credentials."""
    scheme = "amqps" if parameters.ssl_options else "amqp"
    return f"{scheme}://{parameters.host}:{parameters.port}/{parameters.virtual_host.lstrip('/')}"


@contextmanager
def open_connection(parameters: pika.URLParameters) -> Iterator[pika.Connection]:
    """Yield a connection whose I/O thread sends heartbeats, however long the block waits."""
    logging.getLogger("pika").setLevel(logging.CRITICAL)  # BrokerError reports its errors once
    try:
        # A bounded work queue would block the I/O thread, and with it the heartbeats.
        connection = pika.Connection(parameters, work_queue_maxsize=0)
        try:
            connection.add_on_connection_blocked_callback(
                lambda _, frame: log.warning("RabbitMQ blocks publishing: %s", frame.method.reason)
            )
            yield connection
        finally:
            connection.abort(timeout=_CLOSE_TIMEOUT_SECONDS)
            if not connection._ioloop_thread.is_alive():
                connection._connection.ioloop.close()  # pika leaves its wake-up sockets open
    except BrokenPipeError:
        raise  # from stdout; pika reports a lost socket with its own exception types
    except _BROKER_ERRORS as error:
        raise BrokerError(parameters, error) from None


class Channel:
    """A pika channel with what its thread-safe API lacks: the close reason, and transactions."""

    def __init__(self, connection: pika.Connection) -> None:
        self.api = connection.channel(timeout=RPC_TIMEOUT_SECONDS)
        self._connection = connection
        self._close_reason: BaseException | None = None
        self.call_on_io_thread(self._register_close_callback)

    def raise_if_closed(self) -> None:
        """Raise the reason for which the channel or its connection was closed."""
        if self._close_reason:
            raise self._close_reason
        if not self._connection.is_open:
            raise ConnectionError("the connection was closed")

    def call_on_io_thread(self, request: Callable[[Any, Callable], object]) -> None:
        """Call `request(channel, callback)` with pika's asynchronous channel; await `callback`."""
        completed = threading.Event()

        def send_request() -> None:
            """Call `request`. An exception must not end the I/O loop."""
            try:
                request(self.api._channel, lambda *_: completed.set())
            except AMQPError as error:
                self._close_reason = self._close_reason or error

        self._connection.add_callback_threadsafe(send_request)
        deadline = time.monotonic() + RPC_TIMEOUT_SECONDS
        while not completed.wait(_POLL_SECONDS):
            self.raise_if_closed()
            if time.monotonic() > deadline:
                raise TimeoutError(f"no response within {RPC_TIMEOUT_SECONDS} s")

    def fetch_messages(
        self, queue: str, max_count: int, max_bytes: int
    ) -> list[tuple[Any, pika.BasicProperties, bytes]]:
        """Repeat `basic.get` on the I/O thread until a limit is reached or `queue` is empty."""
        messages: list[tuple[Any, pika.BasicProperties, bytes]] = []
        byte_count = 0

        def send_requests(raw_channel: Any, callback: Callable) -> None:
            """Send the first request. Each response sends the next one, or calls `callback`."""

            def handle_message(_channel: object, method: Any, properties: Any, body: bytes) -> None:
                """Store a message."""
                nonlocal byte_count
                messages.append((method, properties, body))
                byte_count += len(body)
                if len(messages) < max_count and byte_count < max_bytes and raw_channel.is_open:
                    raw_channel.basic_get(queue, handle_message)
                else:
                    raw_channel.remove_callback(callback, [pika.spec.Basic.GetEmpty])
                    callback()

            raw_channel.add_callback(callback, [pika.spec.Basic.GetEmpty])
            raw_channel.basic_get(queue, handle_message)

        self.call_on_io_thread(send_requests)
        return messages

    def _register_close_callback(self, channel: Any, callback: Callable) -> None:
        """Record the reason when `channel` closes."""
        channel.add_on_close_callback(lambda _, reason: setattr(self, "_close_reason", reason))
        callback()
