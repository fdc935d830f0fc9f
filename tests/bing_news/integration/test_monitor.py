"""Topics, stories, alerts, remembered settings, secrets, `status`, `sql` and `remove`."""

import json
import shutil
import subprocess
import sys
from datetime import UTC, datetime, timedelta

import pytest
import time_machine

from bing_news.sentiment.base import SentimentPrediction
from etl_common.locks import hold_exclusive_lock
from tests.bing_news.support import (
    build_item,
    build_rss,
    build_url,
    count_commits,
    list_rows,
    list_titles,
    read_articles,
    read_files,
    run_cli,
    run_pipeline,
    write_rss_file,
)

BAD_NEWS = "Northwind suffers a terrible loss after the factory disaster"
TOPICS = 'Northwind = ["Northwind"]'


@pytest.fixture
def clock():
    with time_machine.travel(datetime(2026, 5, 1, tzinfo=UTC)) as traveller:
        yield traveller


@pytest.fixture
def run_monitor(tmp_path, output_directory, server):
    """Run with the feeds `wire` and `daily`, and with alerts to the loopback server."""
    server.routes |= {"/wire": build_rss(), "/daily": build_rss(), "/alerts": b"{}"}
    feeds = ", ".join(f'{{name = "{n}", url = "{server.url}/{n}"}}' for n in ("wire", "daily"))
    notify_url = server.url.replace("http", "json") + "/alerts"

    def run_with_topics(topics=TOPICS, **options):
        (path := tmp_path / "out.toml").write_text(
            f'feeds = [{feeds}]\nscorer = "vader"\n[topics]\n{topics}'
        )
        return run_cli(
            "run", "--config", path, env={"BING_NEWS_NOTIFY_URLS": notify_url}, **options
        )

    return run_with_topics


def set_feed(server, name, titles_by_number, **item_options):
    items = (
        build_item(build_url(n), title, **item_options) for n, title in titles_by_number.items()
    )
    server.routes[f"/{name}"] = build_rss(*items, channel=f"<title>{name}</title>")


def list_alert_titles(server):
    return [request.get_json()["title"] for request in server.requests if request.path == "/alerts"]


def test_changed_topics_relabel_the_history(run_monitor, server, output_directory):
    set_feed(server, "wire", {1: BAD_NEWS, 2: "The factory opens"})
    run_monitor()
    assert "2 relabelled" in run_monitor('Industry = ["FACTORY"]\n' + TOPICS).stdout
    run_pipeline(output_directory, server.url + "/wire")
    topics = [row["topics"] for _, row in sorted(read_articles(output_directory).items())]
    assert topics == [["Industry", "Northwind"], ["Industry"]]


def test_copy_in_a_later_run_joins_the_story_and_raises_no_second_alert(
    run_monitor, server, output_directory
):
    set_feed(
        server, "wire", {1: BAD_NEWS, 2: "Globex suffers a terrible fire", 3: "Northwind is great"}
    )
    run_monitor()
    story_id = read_articles(output_directory)[build_url(1)]["story_id"]
    set_feed(server, "daily", {4: f"{BAD_NEWS.title()} - The Daily"})
    run_monitor()
    story = [
        url for url, row in read_articles(output_directory).items() if row["story_id"] == story_id
    ]
    assert sorted(story) == [build_url(1), build_url(4)]
    assert list_alert_titles(server) == ["Negative story on Northwind"]


def test_old_story_raises_no_alert(run_monitor, server):
    set_feed(server, "wire", {1: BAD_NEWS}, date="1 May 2024")
    run_monitor()
    assert list_alert_titles(server) == []


def test_undelivered_alert_is_sent_by_the_next_run(run_monitor, server):
    set_feed(server, "wire", {1: BAD_NEWS})
    server.routes["/alerts"] = (500, b"")
    assert "Alerts sent" not in run_monitor().stdout
    server.routes["/alerts"] = b"{}"
    assert ["Alerts sent: 1" in run_monitor().stdout for _ in range(2)] == [True, False]


def test_many_alerts_are_sent_as_one_message(run_monitor, server):
    set_feed(server, "wire", {n: f"{BAD_NEWS} number {n}" for n in range(12)})
    run_monitor()
    assert list_alert_titles(server) == ["12 news alerts"]


def test_spike_raises_one_alert(run_monitor, server, clock):
    for days, numbers, expected_count in (
        (0, [0], 0),
        (5, [1, 2], 0),
        (2, range(3, 9), 1),
        (0.1, [9], 1),
    ):
        clock.shift(timedelta(days=days))
        set_feed(server, "wire", {n: f"Northwind opens branch {n}" for n in numbers})
        run_monitor()
        assert list_alert_titles(server) == ["Spike in stories on Northwind"] * expected_count


def test_dead_feed_raises_one_alert_and_shows_in_status(
    run_monitor, server, output_directory, clock
):
    run_monitor()
    server.routes["/wire"] = (404, b"")
    for hours, expected_state, expected_count in (
        (1, "failing", 0),
        (23, "failing", 0),
        (2, "dead", 1),
        (1, "dead", 1),
    ):
        clock.shift(timedelta(hours=hours))
        run_monitor(exit_code=1)
        status = json.loads(run_cli("status", "-o", output_directory, "--json").stdout)
        assert [source["state"] for source in status["sources"]] == [expected_state, "ok"]
        assert list_alert_titles(server) == ["Feed is dead: wire"] * expected_count
    assert "HTTP 404" in run_cli("status", "-o", output_directory).stdout


def test_consecutive_failed_runs_raise_one_alert(run_monitor, server, output_directory):
    (output_directory / "articles").mkdir(parents=True)
    (output_directory / "articles/notes.txt").touch()
    for _ in range(2):
        run_monitor(exit_code=1)
    assert list_alert_titles(server) == ["bing-news run failed"]


def test_run_with_nothing_new_imports_no_table_library(output_directory, server):
    set_feed(server, "wire", {1: BAD_NEWS})
    run_pipeline(output_directory, server.url + "/wire", scorer="vader")
    commit_count = count_commits(output_directory)
    code = (
        "import sys; from bing_news.cli import main; main(sys.argv[1:], standalone_mode=False);"
        "print(sys.modules.keys() & {'pyspark', 'pyarrow', 'deltalake', 'numpy', 'lxml'})"
    )
    arguments = ["run", "-i", server.url + "/wire", "-o", output_directory]
    stdout = subprocess.check_output([sys.executable, "-c", code, *arguments], text=True)
    assert "1 articles" in stdout
    assert stdout.endswith("set()\n")
    assert count_commits(output_directory) == commit_count


def test_source_url_is_not_stored_or_printed(output_directory, server):
    query = "pass=pw1&jwt=eyJ.e30.sig&appid=42x"
    link = f"{build_url(1)}?id=5&{query}"
    enclosure = '<enclosure url="https://example.com/k7k7k7k7k7k7/2.mp3"/>'
    server.routes["*"] = build_rss(build_item(link), build_item(None, markup=enclosure))
    url = f"{server.url}/members/k7k7k7k7k7k7/feed?{query}"
    output = run_pipeline(output_directory, url).output
    run_cli("export", "-o", output_directory)
    server.routes["*"] = (404, b"")
    output += run_pipeline(output_directory, url, exit_code=1).output
    output += run_cli("status", "-o", output_directory).output
    content = output.encode() + b"".join(read_files(output_directory).values())
    assert [
        s for s in (b"/members", b"k7k7k7k7", *query.encode().split(b"&")) if s in content
    ] == []
    assert set(read_articles(output_directory)) == {
        f"{build_url(1)}?id=5",
        "https://example.com/REDACTED/2.mp3",
    }
    assert (output_directory / "raw").stat().st_mode & 0o077 == 0


class RecordingScorer:
    """Takes the place of the paid scorer."""

    name = model_id = "azure"

    def __init__(self):
        self.texts = []

    def supports_language(self, language):
        return True

    def score_documents(self, documents):
        for document in documents:
            self.texts.append(document.text)
            yield None if "refused" in document.text else SentimentPrediction("neutral", 0.25)


def test_paid_scorer_is_remembered_and_gets_each_headline_once(
    output_directory, tmp_path, monkeypatch
):
    scorer = RecordingScorer()
    monkeypatch.setattr("bing_news.sentiment.scorers.azure.AzureScorer", lambda: scorer)
    path, titles = tmp_path / "feed.xml", [BAD_NEWS, "This is refused"]
    items = [build_item(build_url(n), title) for n, title in enumerate(titles)]
    run_pipeline(output_directory, write_rss_file(path, *items), scorer="azure")
    write_rss_file(
        path, items[0] + "<description>Added</description>", build_item(build_url(5), BAD_NEWS)
    )
    assert "1 scored by azure" in run_pipeline(output_directory, path, scorer=None).stdout
    run_cli("score", "-o", output_directory, "--scorer=vader")
    assert "2 scored by azure" in run_cli("score", "-o", output_directory, "--scorer=azure").stdout
    assert sorted(scorer.texts) == titles


def test_sql_reads_while_a_run_holds_the_lock(run_monitor, server, output_directory):
    set_feed(server, "wire", {1: BAD_NEWS, 2: "Other"})
    run_monitor()
    query = "with t as (select * from articles) select title, topics from t where topics != [];"
    with hold_exclusive_lock(output_directory / ".lock"):
        result = run_cli("sql", "-o", output_directory, query, "--json")
    assert json.loads(result.stdout) == [{"title": BAD_NEWS, "topics": ["Northwind"]}]
    result = run_cli(
        "sql", "-o", output_directory, "select count(*) as n from articles -- all", "--csv"
    )
    assert result.stdout == "n\n2\n"
    for statement in ("select absent from articles", "delete from articles"):
        assert (
            "valid select" in run_cli("sql", "-o", output_directory, statement, exit_code=2).stderr
        )
    assert len(list_rows(output_directory)) == 2


def test_removed_source_stays_out_until_restored(run_monitor, server, output_directory):
    set_feed(server, "wire", {1: "Only wire", 2: "Both"})
    set_feed(server, "daily", {2: "Both", 3: "Only daily"})
    run_monitor()
    command = ["remove", "-o", output_directory, "--source", "wire"]
    assert "1 removed" in run_cli(*command, "--dry-run").stdout
    assert len(list_rows(output_directory)) == 3
    run_cli(*command)
    assert read_articles(output_directory)[build_url(2)]["sources"] == ["daily"]
    assert "Only wire" not in (output_directory / "dashboard.html").read_text()
    shutil.rmtree(output_directory / "articles")
    run_monitor()
    assert list_titles(output_directory) == ["Both", "Only daily"]
    run_cli("restore", *command[1:])
    assert list_titles(output_directory) == ["Both", "Only daily", "Only wire"]


def test_removed_article_stays_out_when_its_link_changes(output_directory, tmp_path):
    path, other_item = tmp_path / "feed.xml", build_item(build_url(2), "Other")
    run_pipeline(
        output_directory,
        write_rss_file(path, build_item(build_url(1), "Old", guid="a"), other_item),
    )
    run_cli("remove", "-o", output_directory, "--article", build_url(1) + "?utm_source=mail")
    run_pipeline(output_directory, write_rss_file(path, build_item(build_url(9), "New", guid="a")))
    run_cli("clean", "-o", output_directory, "--rebuild")
    assert list_titles(output_directory) == ["Other"]
    for option in ("--article", "--source"):
        run_cli("remove", "-o", output_directory, option, "absent", exit_code=2)
    run_cli("restore", "-o", output_directory, "--article", build_url(1))
    assert list_titles(output_directory) == ["New", "Other"]


def test_sql_json_rejects_duplicate_column_names(run_monitor, server, output_directory):
    set_feed(server, "wire", {1: "Other"})
    run_monitor()
    query = "select a.title, b.title from articles a cross join articles b"
    result = run_cli("sql", "-o", output_directory, query, "--json", exit_code=2)
    assert "duplicate column names" in result.stderr
