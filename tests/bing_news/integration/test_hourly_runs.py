"""Simulated hourly runs over 50 feeds. BING_NEWS_SIMULATED_RUNS=200 gives the long form."""

import os
import random
from datetime import UTC, datetime, timedelta
from email.utils import format_datetime

import pytest
import time_machine

from tests.bing_news.support import (
    build_item,
    build_rss,
    count_commits,
    list_rows,
    read_files,
    run_pipeline,
)

RUN_COUNT = int(os.environ.get("BING_NEWS_SIMULATED_RUNS", 6))
FEED_COUNT = 50
FEED_LENGTH = 20


class SimulatedFeed:
    """Publishes, corrects and syndicates articles. Odd feeds send an ETag."""

    def __init__(self, number):
        self.number, self.entries, self.failure = number, [], None
        self.served_titles = {}

    def advance_hour(self, rng, now, other_feed):
        if rng.random() < 0.3:
            guid = f"{self.number}-{len(self.entries)}"
            page = "index" if self.number % 10 == 0 else guid
            link = f"https://site{self.number}.example.com/{page}"
            title = f"The council reviews plan {guid}"
            self.entries.append(
                {"link": link, "title": title, "guid": guid, "date": format_datetime(now)}
            )
        elif self.entries and self.entries[-1]["guid"] and rng.random() < 0.05:
            self.entries[-1]["title"] += " again"
        elif (
            other_feed.number % 10
            and other_feed.served_titles
            and other_feed is not self
            and rng.random() < 0.05
        ):
            link = f"https://site{other_feed.number}.example.com/{next(reversed(other_feed.served_titles))}"
            self.entries.append({"link": f"{link}?utm_source=x", "title": "A link", "guid": None})
        failures = [(503, b""), (404, b""), b"<rss><channel><item>", b"<html>Sign in</html>"]
        self.failure = rng.choice(failures) if self.number == 7 or rng.random() < 0.05 else None

    def handle_request(self, request):
        if self.failure:
            return self.failure
        entries = self.entries[-FEED_LENGTH:]
        self.served_titles |= {entry["guid"]: entry["title"] for entry in entries if entry["guid"]}
        headers = {"ETag": f'"{hash(str(entries))}"'} if self.number % 2 else {}
        if headers and request.headers.get("If-None-Match") == headers["ETag"]:
            return 304, b""
        channel = (
            f"<title>Site {self.number}</title><link>https://site{self.number}.example.com</link>"
            f"<lastBuildDate>{format_datetime(datetime.now(UTC))}</lastBuildDate>"
        )
        return 200, build_rss(*(build_item(**entry) for entry in entries), channel=channel), headers


@pytest.mark.timeout(600 + 20 * RUN_COUNT)
def test_hourly_runs_store_every_article_once(output_directory, server, retry_delays):
    rng, feeds = random.Random(1), [SimulatedFeed(number) for number in range(FEED_COUNT)]
    server.routes |= {f"/{feed.number}": feed.handle_request for feed in feeds}
    urls = [server.url + path for path in server.routes]
    with time_machine.travel(datetime.now(UTC) - timedelta(hours=RUN_COUNT + 1)) as clock:
        for _ in range(RUN_COUNT):
            clock.shift(timedelta(hours=1))
            for feed in feeds:
                feed.advance_hour(rng, datetime.now(UTC), rng.choice(feeds))
            run_pipeline(output_directory, *urls, scorer="vader", exit_code=1)
    rows, commit_count = list_rows(output_directory), count_commits(output_directory)
    expected_titles = [title for feed in feeds for title in feed.served_titles.values()]
    assert sorted(row["title"] for row in rows) == sorted(expected_titles)
    assert all(row["sentiment"] for row in rows)
    assert len(list(output_directory.glob("articles/*.parquet"))) < 60
    responses = read_files(output_directory / "raw/responses")
    assert sum(body.count(b"<item>") for body in responses.values()) < 1.6 * len(rows)

    assert (
        "0 added, 0 updated"
        in run_pipeline(output_directory, *urls, scorer=None, exit_code=1).stdout
    )
    assert count_commits(output_directory) == commit_count
    assert read_files(output_directory / "raw/responses") == responses
