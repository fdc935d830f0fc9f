"""Detect the conditions that a user is alerted to, and deliver each alert once."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime, timedelta
from typing import TYPE_CHECKING

import msgspec

from bing_news.outputs.health import HealthLog
from bing_news.text import compute_digest
from etl_common.notifications import Severity, send_notification

if TYPE_CHECKING:
    from bing_news.articles.reader import ArticleReader

_DAY = timedelta(days=1)
# An older article is history, such as a new feed's backlog, and raises no alert.
_MAX_STORY_AGE = timedelta(days=2)
_ALERT_RETENTION = timedelta(days=30)
_BASELINE_DAYS = 14
_MIN_BASELINE_DAYS = 3
_SPIKE_FACTOR = 3
_MIN_SPIKE_STORIES = 5
_MAX_SEPARATE_MESSAGES = 10
_MAX_ALERTS_IN_DIGEST = 50


class Alert(msgspec.Struct):
    """One condition. It is not raised again before `expires_at`, which each detection extends.

    `recipients` has a digest of each URL that accepted it. The field names are stored format.
    """

    key: str
    title: str
    body: str
    expires_at: datetime
    severity: Severity = "warning"
    recipients: list[str] = []
    is_delivered: bool = False


class AlertLog(msgspec.Struct):
    """The alerts that have not expired, by key."""

    alerts: dict[str, Alert] = {}

    def add_alerts(self, alerts: Iterable[Alert], now: datetime) -> None:
        """Add the new `alerts`, extend the known ones, and drop the expired ones."""
        self.alerts = {key: alert for key, alert in self.alerts.items() if alert.expires_at > now}
        for alert in alerts:
            self.alerts.setdefault(alert.key, alert).expires_at = alert.expires_at

    def record_run_errors(self, errors: Sequence[str], now: datetime) -> None:
        """Raise one alert for consecutive failed runs. A run without `errors` resets it."""
        key = "failed run"
        if errors:
            body, expires_at = "\n".join(errors), now + _ALERT_RETENTION
            self.add_alerts([Alert(key, "bing-news run failed", body, expires_at, "failure")], now)
        else:
            self.alerts.pop(key, None)

    def deliver_alerts(self, urls: Sequence[str]) -> int:
        """Send the undelivered alerts, and return how many have now reached every URL."""
        pending = [alert for alert in self.alerts.values() if not alert.is_delivered]
        recipients = {compute_digest(url): url for url in urls}
        for recipient, url in recipients.items():
            unsent = [alert for alert in pending if recipient not in alert.recipients]
            is_flood = len(unsent) > _MAX_SEPARATE_MESSAGES
            for group in [unsent] if is_flood else [[alert] for alert in unsent]:
                setting_name = f"notify_urls[{urls.index(url)}]"
                if not send_notification([url], *_format_message(group), setting_name):
                    break
                for alert in group:
                    alert.recipients.append(recipient)
        for alert in pending:
            alert.is_delivered = recipients.keys() <= set(alert.recipients)
        return sum(alert.is_delivered for alert in pending)


def detect_dead_sources(health_log: HealthLog, now: datetime) -> Iterator[Alert]:
    """Yield an alert for each source that has failed for a day, once for each outage."""
    for name, health in health_log.sources.items():
        if health.state == "dead":
            yield Alert(
                f"dead {name} {health.failing_since}",
                f"Feed is dead: {name}",
                f"It has failed since {health.failing_since:%Y-%m-%d %H:%M} UTC: {health.error}",
                now + _ALERT_RETENTION,
                "failure",
            )


def detect_negative_stories(reader: ArticleReader, now: datetime) -> Iterator[Alert]:
    """Yield an alert for each recent story that has a negative article on a topic."""
    rows = reader.iterate_rows(
        "select story_id, coalesce(title, description) as headline, url, provider, topics "
        "from articles where sentiment = 'negative' and cardinality(topics) > 0 and "
        f"coalesce(published_at, first_seen) >= '{(now - _MAX_STORY_AGE).isoformat()}' "
        "order by first_seen, canonical_url"
    )
    for row in rows:
        yield Alert(
            f"story {row['story_id']}",
            f"Negative story on {', '.join(row['topics'])}",
            "\n".join(filter(None, (row["headline"][:300], row["provider"], row["url"]))),
            now + _ALERT_RETENTION,
        )


def detect_spikes(reader: ArticleReader, now: datetime) -> Iterator[Alert]:
    """Yield an alert for each topic with far more stories in 24 hours than its daily mean."""
    started_at = next(reader.iterate_rows("select min(first_seen) as t from articles"))["t"]
    baseline_days = min((now - (started_at or now)) / _DAY - 1, _BASELINE_DAYS)
    if baseline_days < _MIN_BASELINE_DAYS:
        return
    rows = reader.iterate_rows(
        "select story_id, topics, coalesce(published_at, first_seen) as time from articles "
        "where cardinality(topics) > 0 and coalesce(published_at, first_seen) >= "
        f"'{(now - _DAY * (baseline_days + 1)).isoformat()}'"
    )
    recent_stories: dict[str, set[str]] = defaultdict(set)
    earlier_stories: dict[str, set[str]] = defaultdict(set)
    for row in rows:
        stories = recent_stories if row["time"] >= now - _DAY else earlier_stories
        for topic in row["topics"]:
            stories[topic].add(row["story_id"])
    for topic, story_ids in sorted(recent_stories.items()):
        daily_mean = len(earlier_stories[topic]) / baseline_days
        if len(story_ids) >= max(_MIN_SPIKE_STORIES, _SPIKE_FACTOR * daily_mean):
            yield Alert(
                f"spike {topic}",
                f"Spike in stories on {topic}",
                f"{len(story_ids)} stories in 24 hours; the daily mean is {daily_mean:.1f}.",
                now + _DAY * 1.5,
            )


def _format_message(alerts: Sequence[Alert]) -> tuple[str, str, Severity]:
    """Return the title, body and severity of one alert, or of a digest of several."""
    if len(alerts) == 1:
        return alerts[0].title, alerts[0].body, alerts[0].severity
    # Failures come first, so that the limit drops only stories.
    alerts = sorted(alerts, key=lambda alert: alert.severity != "failure")
    sections = [f"{alert.title}\n{alert.body}" for alert in alerts[:_MAX_ALERTS_IN_DIGEST]]
    if len(alerts) > _MAX_ALERTS_IN_DIGEST:
        sections.append(f"And {len(alerts) - _MAX_ALERTS_IN_DIGEST} more; see the dashboard.")
    return f"{len(alerts)} news alerts", "\n\n".join(sections), alerts[0].severity
