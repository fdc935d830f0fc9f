"""The metrics and health endpoints, and notifications."""

import socket
import threading
import time
from collections.abc import Iterator, Sequence
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any, override

from etl_common.errors import UsageError
from etl_common.notifications import Severity, send_notification
from schema_consumer.metrics import COUNTER_DESCRIPTIONS, Metrics

_POLL_SECONDS = 1
_DEAD_LETTER_INTERVAL_SECONDS = 3600


class _Collector:
    """Presents `metrics` to prometheus_client."""

    def __init__(self, metrics: Metrics) -> None:
        self._metrics = metrics

    def collect(self) -> Iterator[Any]:
        """Yield the current values."""
        from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily

        metrics = self._metrics
        for name, description in COUNTER_DESCRIPTIONS.items():
            yield CounterMetricFamily(f"schema_consumer_{name}", description, metrics.totals[name])
        for name, description, value in (
            ("messages_per_second", "Rate at the last log line.", metrics.messages_per_second),
            ("queued_messages", "Messages waiting at the broker.", metrics.queued_count),
            ("lag_seconds", "Age of the oldest unacknowledged message.", metrics.lag_seconds),
        ):
            yield GaugeMetricFamily(f"schema_consumer_{name}", description, value)


def start_http_server(metrics: Metrics, host: str, port: int, stall_seconds: float) -> None:
    """Serve `/health`, and Prometheus metrics on every other path, in the background."""
    from prometheus_client import REGISTRY, MetricsHandler

    class Handler(MetricsHandler):
        """Adds `/health` to the metrics handler."""

        @override
        def do_GET(self) -> None:
            """Respond to `/health` with 200, or with 503 and the problem."""
            if self.path.partition("?")[0] != "/health":
                return super().do_GET()
            problem = metrics.find_health_problem(stall_seconds)
            self.send_response(503 if problem else 200)
            self.send_header("Content-Type", "text/plain")
            self.end_headers()
            self.wfile.write(f"{problem or 'ok'}\n".encode())

    REGISTRY.register(_Collector(metrics))
    try:
        server = _HttpServer(host, port, Handler)
    except OSError as error:
        raise UsageError(f"cannot serve metrics on {host}:{port}: {error.strerror}") from None
    threading.Thread(target=server.serve_forever, daemon=True).start()


class _HttpServer(ThreadingHTTPServer):
    """An HTTP server on an IPv4 or IPv6 address."""

    def __init__(self, host: str, port: int, handler: type[BaseHTTPRequestHandler]) -> None:
        self.address_family = socket.AF_INET6 if ":" in host else socket.AF_INET
        super().__init__((host, port), handler)


class Notifier:
    """Notifies of a stall and its end, of a failure, and at most hourly of new dead letters."""

    def __init__(self, urls: Sequence[str], queue: str, metrics: Metrics) -> None:
        self._urls, self._queue, self._metrics = urls, queue, metrics
        self._reported_letter_count = 0

    def watch_metrics(self, stall_seconds: float) -> None:
        """Poll the metrics until the process exits."""
        was_stalled, next_letter_report_at = False, 0.0
        while True:
            time.sleep(_POLL_SECONDS)
            if (is_stalled := self._metrics.is_stalled(stall_seconds)) != was_stalled:
                problem = self._metrics.find_health_problem(stall_seconds)
                if was_stalled := is_stalled:
                    self.send_notification("stalled", str(problem), "failure")
                else:
                    self.send_notification(
                        "recovered", "Messages are acknowledged again.", "success"
                    )
            if time.monotonic() >= next_letter_report_at and self.report_dead_letters():
                next_letter_report_at = time.monotonic() + _DEAD_LETTER_INTERVAL_SECONDS

    def report_dead_letters(self) -> bool:
        """Notify of the dead letters since the last report, and return whether there were any."""
        total = self._metrics.totals["dead_letters"]
        count, self._reported_letter_count = total - self._reported_letter_count, total
        if count:
            command = f"schema-consumer dead-letters summary --queue {self._queue}"
            self.send_notification(
                f"{count} new dead letters", f"For the reasons, run: {command}", "warning"
            )
        return bool(count)

    def send_notification(self, subject: str, body: str, severity: Severity) -> None:
        """Send one notification."""
        title = f"schema-consumer {self._queue}: {subject}"
        send_notification(self._urls, title, body, severity)
