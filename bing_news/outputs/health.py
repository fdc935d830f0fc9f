"""The health of each source, stored in `.state/health.json`. Field names are stored format."""

from collections.abc import Iterable
from datetime import datetime, timedelta

import msgspec

from bing_news.ingestion.fetcher import SourceResult

DEAD_AFTER = timedelta(days=1)
# A source that no run has pulled for this long is no longer listed.
_RETENTION = timedelta(days=30)


class SourceHealth(msgspec.Struct):
    """The recent outcomes of one source."""

    last_attempt_at: datetime
    last_success_at: datetime | None = None
    last_new_entry_at: datetime | None = None
    failing_since: datetime | None = None
    failure_count: int = 0
    entry_count: int = 0
    error: str | None = None
    warnings: list[str] = []

    @property
    def state(self) -> str:
        """`ok`, `failing`, or `dead` once every attempt for `DEAD_AFTER` has failed."""
        if self.failing_since is None:
            return "ok"
        return "dead" if self.last_attempt_at - self.failing_since >= DEAD_AFTER else "failing"


class HealthLog(msgspec.Struct):
    """The health of the sources by name."""

    sources: dict[str, SourceHealth] = {}

    def list_failing_sources(self) -> set[str]:
        """Return the names of the sources whose last attempt failed."""
        return {name for name, health in self.sources.items() if health.failing_since}

    def record_results(self, results: Iterable[SourceResult], now: datetime) -> None:
        """Add the outcome of one pull."""
        for result in results:
            health = self.sources.setdefault(result.name, SourceHealth(now))
            health.last_attempt_at, health.entry_count = now, result.entry_count
            if result.has_new_entries:
                health.last_new_entry_at = now
                health.warnings = list(map(str, result.checks))
            if result.errors:
                health.failing_since = health.failing_since or now
                health.failure_count += 1
                health.error = result.errors[0].removeprefix(f"{result.name}: ")
            else:
                health.last_success_at = now
                health.failing_since, health.failure_count, health.error = None, 0, None
        self.sources = {
            name: health
            for name, health in self.sources.items()
            if now - health.last_attempt_at < _RETENTION
        }
