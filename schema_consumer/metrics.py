"""Counters, rate, lag and health of one process."""

import threading
import time

COUNTER_DESCRIPTIONS = {
    "messages": "Messages acknowledged.",
    "rows": "Rows that BigQuery accepted.",
    "dead_letters": "Messages and rows rejected.",
    "retries": "Requests to BigQuery that were retried.",
    "reconnects": "Connections to the broker that were lost.",
    "duplicates": "Rows dropped because their insertId was repeated.",
}


class Metrics:
    """Thread-safe counters, and the gauges that the session keeps current."""

    def __init__(self) -> None:
        self.totals = dict.fromkeys(COUNTER_DESCRIPTIONS, 0)
        self.queued_count = 0
        self.oldest_timestamp: float | None = None
        self.messages_per_second = 0.0
        self.is_connected = False
        self._lock = threading.Lock()
        self._started_at = self._progressed_at = time.monotonic()
        self._previous_sample = (self._started_at, 0)

    def increment_counter(self, name: str, amount: int = 1) -> None:
        """Add `amount` to the counter `name`."""
        with self._lock:
            self.totals[name] += amount

    def record_progress(self) -> None:
        """Record that messages were acknowledged, or that there is nothing to do."""
        self._progressed_at = time.monotonic()

    def is_stalled(self, stall_seconds: float) -> bool:
        """Return whether no progress was recorded for `stall_seconds`."""
        return time.monotonic() - self._progressed_at > stall_seconds

    def find_health_problem(self, stall_seconds: float) -> str | None:
        """Return why the consumer is unhealthy, or None if it is healthy."""
        if not self.is_connected:
            return "not connected to RabbitMQ"
        if self.is_stalled(stall_seconds):
            return f"no message was acknowledged within --stall-seconds={stall_seconds:g}"
        return None

    @property
    def lag_seconds(self) -> float:
        """The time since the oldest unacknowledged message was published, or else received."""
        timestamp = self.oldest_timestamp
        return max(0.0, time.time() - timestamp) if timestamp else 0.0

    def format_summary(self, *, since_start: bool = False) -> str:
        """Return the totals, and the rate since the previous summary or since the start."""
        start, previous_count = (self._started_at, 0) if since_start else self._previous_sample
        self._previous_sample = now, message_count = time.monotonic(), self.totals["messages"]
        self.messages_per_second = (message_count - previous_count) / max(now - start, 1e-3)
        totals = ", ".join(f"{name.replace('_', ' ')} {n}" for name, n in self.totals.items())
        lag = f"{self.queued_count} queued, {self.lag_seconds:.1f} s"
        return f"{totals}; rate {self.messages_per_second:.0f} messages/s; lag {lag}"
