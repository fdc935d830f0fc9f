"""`run`: the consumer as a process, with signals, monitoring and notifications."""

import gc
import signal
import threading
from dataclasses import dataclass

from etl_common.errors import LockHeldError, PipelineError
from schema_consumer.amqp.consumer import Consumer
from schema_consumer.commands.monitoring import Notifier, start_http_server
from schema_consumer.config import ConsumerConfig
from schema_consumer.errors import ShutdownError

_GC_THRESHOLD = 50_000


@dataclass(frozen=True)
class MonitoringConfig:
    """The monitoring options."""

    metrics_host: str
    stall_seconds: float
    notify_urls: list[str]
    metrics_port: int | None = None


def run_consumer(consumer: Consumer, config: ConsumerConfig, monitoring: MonitoringConfig) -> None:
    """Run `consumer` on the main thread until it ends or a signal stops it."""
    urls = monitoring.notify_urls
    notifier, stall_seconds = (
        Notifier(urls, config.queue, consumer.metrics),
        monitoring.stall_seconds,
    )
    if urls:
        threading.Thread(target=notifier.watch_metrics, args=[stall_seconds], daemon=True).start()
    if port := monitoring.metrics_port:
        start_http_server(consumer.metrics, monitoring.metrics_host, port, stall_seconds)

    def handle_signal(*_: object) -> None:
        """Drain at the first signal. A second one, or SIGALRM, interrupts a hanging request."""
        if consumer.shutdown.deadline:
            raise ShutdownError
        consumer.request_shutdown()
        signal.setitimer(signal.ITIMER_REAL, config.drain_seconds + 1)

    for signal_number in (signal.SIGTERM, signal.SIGINT, signal.SIGALRM):
        signal.signal(signal_number, handle_signal)
    # Messages allocate many short-lived objects and no cycles, so frequent collections only cost.
    gc.freeze()
    gc.set_threshold(_GC_THRESHOLD)
    try:
        consumer.consume_messages()
    except PipelineError as error:
        if not isinstance(error, LockHeldError):
            notifier.send_notification("failed", str(error), "failure")
        raise
    finally:
        signal.alarm(0)
        notifier.report_dead_letters()
