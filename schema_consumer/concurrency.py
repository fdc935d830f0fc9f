"""Cancellation and background jobs."""

import threading
import time
from collections.abc import Callable
from concurrent.futures import Future

_POLL_SECONDS = 0.2


class CancellationToken:
    """Interrupts the waits of all threads that work for one session."""

    def __init__(self) -> None:
        self._checks: list[Callable[[], None]] = []

    def add_check(self, check: Callable[[], None]) -> None:
        """Register a function that raises when the work must end."""
        self._checks.append(check)

    def raise_if_cancelled(self) -> None:
        """Run the registered checks."""
        for check in self._checks:
            check()

    def sleep(self, seconds: float) -> None:
        """Sleep for `seconds`, or raise as soon as the work is cancelled."""
        deadline = time.monotonic() + seconds
        self.raise_if_cancelled()
        while (remaining_seconds := deadline - time.monotonic()) > 0:
            time.sleep(min(remaining_seconds, _POLL_SECONDS))
            self.raise_if_cancelled()


class Job[Result](Future[Result]):
    """A call on a daemon thread, which unlike an executor's does not delay the process's exit."""

    def __init__(self, function: Callable[[], Result]) -> None:
        super().__init__()
        self._started_at = time.monotonic()
        threading.Thread(target=self._run_function, args=[function], daemon=True).start()

    @property
    def elapsed_seconds(self) -> float:
        """The time since the job started."""
        return time.monotonic() - self._started_at

    def _run_function(self, function: Callable[[], Result]) -> None:
        """Store the result or the exception of `function`."""
        try:
            self.set_result(function())
        except Exception as error:
            self.set_exception(error)


class ShutdownRequest:
    """Set from a signal handler or another thread. `deadline` is a monotonic time."""

    deadline: float | None = None
