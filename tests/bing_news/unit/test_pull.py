"""The pull step, against files and a loopback server."""

import gzip
import json
import threading
import time

import pytest

from tests.bing_news.support import (
    build_article,
    build_bing_response,
    build_item,
    build_rss,
    build_url,
    read_files,
    run_cli,
    write_bing_file,
)
from tests.support import find_free_port

API_KEY = {"BING_NEWS_KEY": "s3cret-key"}
ITEMS = [build_item(build_url(number)) for number in range(3)]
FEED = build_rss(*ITEMS[:2])


@pytest.fixture
def run_pull(output_directory):
    return lambda *args, **options: run_cli("pull", "--output", output_directory, *args, **options)


def list_summaries(result):
    """Return the entry count, the skipped count and the status of each source."""
    return [" ".join(line.split()[1:]) for line in result.stdout.splitlines()[2:]]


def list_stored_bodies(output_directory):
    return sorted(read_files(output_directory / "raw/responses").values(), key=len)


def build_v7_service(total, claimed_total=None, page_size=100):
    """Respond as Bing did: at most 100 articles, and the last page again past the end."""

    def handle_request(request):
        if request.headers.get("Ocp-Apim-Subscription-Key") != API_KEY["BING_NEWS_KEY"]:
            error = {"code": "InvalidAuthorization", "message": "Authorization is required."}
            return 401, json.dumps({"errors": [error]}).encode()
        start, count = min(int(request.args["offset"]), total - 1), int(request.args["count"])
        assert count <= 100
        articles = map(build_article, range(start, min(start + min(count, page_size), total)))
        return build_bing_response(*articles, totalEstimatedMatches=claimed_total or total)

    return handle_request


def test_failing_source_does_not_stop_the_others(
    run_pull, output_directory, tmp_path, server, retry_delays
):
    server.routes["/feed"] = FEED
    closed_url = f"http://127.0.0.1:{find_free_port()}/"
    sources = [tmp_path / "absent.json", f"{server.url}/gone", closed_url, f"{server.url}/feed"]
    result = run_pull(*(f"--input={source}" for source in sources), exit_code=1)
    assert list_summaries(result) == ["0 0 FAILED"] * 3 + ["2 0 ok"]
    names = [line.split()[0] for line in result.stdout.splitlines()[2:]]
    assert "absent.json: No such file" in result.stderr
    assert f"{names[1]}: HTTP 404" in result.stderr
    assert f"{names[2]}: the connection failed" in result.stderr
    assert list_stored_bodies(output_directory) == [FEED]


def test_directory_scan_skips_hidden_files_and_the_output(run_pull, output_directory, tmp_path):
    (tmp_path / "deep").mkdir()
    write_bing_file(tmp_path / "deep" / "A.JSON", build_article(1))
    (tmp_path / "._A.JSON").write_bytes(b"\0")
    (tmp_path / "notes.txt").write_text("not news")
    for _ in range(2):
        assert list_summaries(run_pull("--input", tmp_path)) == ["1 0 ok"]
    assert len(list_stored_bodies(output_directory)) == 1


def test_invalid_file_fails_only_part_of_a_directory(run_pull, tmp_path):
    write_bing_file(tmp_path / "valid.json", build_article(1))
    (tmp_path / "broken.json").write_text("{")
    result = run_pull("--input", tmp_path, exit_code=1)
    assert list_summaries(result) == ["1 0 partly FAILED"]
    assert "broken.json: it is not valid JSON" in result.stderr


def test_feeds_are_fetched_concurrently(run_pull, server):
    barrier = threading.Barrier(4, timeout=60)
    server.routes["*"] = lambda _: (barrier.wait(), FEED)[1]
    result = run_pull(*(f"--input={server.url}/{n}" for n in range(4)), "--timeout=90")
    assert list_summaries(result) == ["2 0 ok"] * 4


@pytest.mark.parametrize(
    ("validator", "condition"), [("ETag", "If-None-Match"), ("Last-Modified", "If-Modified-Since")]
)
def test_conditional_request_stores_nothing(
    run_pull, output_directory, server, validator, condition
):
    server.routes["*"] = (200, FEED, {validator: "value"})
    run_pull("--input", server.url)
    files = read_files(output_directory / "raw")
    server.routes["*"] = lambda request: (
        304 if request.headers[condition] == "value" else 400,
        b"",
    )
    assert list_summaries(run_pull("--input", server.url)) == ["2 0 ok"]
    assert read_files(output_directory / "raw") == files


def test_changed_build_date_and_tracking_parameters_store_nothing(
    run_pull, output_directory, server
):
    snapshots = []
    for day in (1, 2):
        item = build_item(f"{build_url(1)}?utm_id={day}", date=f"{day} May 2024")
        server.routes["*"] = build_rss(
            item, channel=f"<lastBuildDate>{day} May 2024</lastBuildDate>"
        )
        run_pull("--input", server.url)
        snapshots.append(
            {
                p: body
                for p, body in read_files(output_directory / "raw").items()
                if p.name != "cache.json"
            }
        )
    assert snapshots[0] == snapshots[1]


def test_only_new_entries_are_stored(run_pull, output_directory, server):
    for count in (1, 2, 3):
        server.routes["*"] = build_rss(*ITEMS[:count])
        run_pull("--input", server.url)
    assert [body.count(b"<item>") for body in list_stored_bodies(output_directory)] == [1, 1, 1]
    assert list(read_files(output_directory / "raw/latest").values()) == [build_rss(*ITEMS)]


@pytest.mark.parametrize(
    ("service", "options", "expected_offsets"),
    [
        (build_v7_service(250), [], [0, 100, 200]),
        (build_v7_service(70, page_size=30), [], [0, 30, 60]),
        (build_v7_service(120, claimed_total=9000), [], [0, 100, 120]),
        (build_v7_service(900), ["--max-articles", "150"], [0, 100]),
    ],
    ids=["complete", "short pages", "wrong estimate", "limit"],
)
def test_endpoint_is_paged_to_its_end(
    run_pull, output_directory, server, service, options, expected_offsets
):
    server.routes["*"] = service
    run_pull("--endpoint", f"{server.url}/s?mkt=en-GB", "--query", "a & b", *options, env=API_KEY)
    assert [int(request.args["offset"]) for request in server.requests] == expected_offsets
    assert {(r.args["q"], r.args["mkt"]) for r in server.requests} == {("a & b", "en-GB")}
    assert not any(b"s3cret" in content for content in read_files(output_directory).values())


def test_retry_honours_retry_after(run_pull, server, retry_delays):
    responses = iter([(429, b"", {"Retry-After": "7"}), (503, b""), FEED])
    server.routes["*"] = lambda _: next(responses)
    assert list_summaries(run_pull("--input", server.url)) == ["2 0 ok"]
    assert retry_delays == [7, 1]


def test_feed_that_failed_last_time_gets_one_attempt(run_pull, server, retry_delays):
    server.routes["*"] = (503, b"")
    for expected_request_count in (4, 5):
        run_pull("--input", server.url, exit_code=1)
        assert len(server.requests) == expected_request_count


def test_earlier_pages_are_kept_when_retries_are_exhausted(run_pull, server, retry_delays):
    service = build_v7_service(250)
    server.routes["*"] = lambda r: service(r) if r.args["offset"] == "0" else (500, b"")
    result = run_pull("--endpoint", server.url, env=API_KEY, exit_code=1)
    assert list_summaries(result) == ["100 0 partly FAILED"]
    assert "after 4 attempts" in result.stderr
    assert len(server.requests) == 5


@pytest.mark.parametrize(
    ("route", "message"),
    [
        ((410, b"{}"), "retired the Bing Search API on 11 August 2025. Use RSS or Atom"),
        (build_v7_service(1), "Authorization is required.); check BING_NEWS_KEY"),
        ((429, b"", {"Retry-After": "3600"}), "Retry-After is 3600 s"),
        ((302, b"", {"Location": "/other"}), "BING_NEWS_KEY is not forwarded"),
    ],
    ids=["gone", "key", "quota", "redirect"],
)
def test_permanent_error_is_explained_and_not_retried(run_pull, server, route, message):
    server.routes["*"] = route
    result = run_pull("--endpoint", server.url, env={"BING_NEWS_KEY": "wrong"}, exit_code=1)
    assert message in result.stderr
    assert len(server.requests) == 1


def test_api_key_is_not_sent_without_tls(run_pull, server, monkeypatch):
    monkeypatch.setattr("bing_news.ingestion.http_client.LOOPBACK_HOSTS", ())
    assert "only over https" in run_pull("--endpoint", server.url, env=API_KEY, exit_code=1).stderr
    assert server.requests == []


def test_feed_gets_its_credentials_but_no_api_key(run_pull, output_directory, server):
    server.routes |= {"/old": (301, b"", {"Location": "/new"}), "/new": FEED}
    url = server.url.replace("://", "://me:${PASSWORD}@") + "/old?apiKey=${PASSWORD}"
    result = run_pull("--input", url, env=API_KEY | {"PASSWORD": "hunter2/&"})
    request = server.requests[0]
    assert request.args["apiKey"] == request.authorization.password == "hunter2/&"
    assert not any("Ocp-Apim-Subscription-Key" in r.headers for r in server.requests)
    assert "hunter2" not in result.output + str(read_files(output_directory))


def test_unset_variable_is_named(run_pull, server):
    result = run_pull("--input", server.url + "/?key=${ABSENT_TOKEN}", exit_code=1)
    assert "the environment variable ABSENT_TOKEN is not set" in result.stderr


def test_opml_lists_feeds_and_expands_no_variable(run_pull, server, tmp_path):
    server.routes["*"] = FEED
    (path := tmp_path / "export.xml").write_text(
        f'<opml><body><outline text="All"><outline text="First" xmlUrl="{server.url}/1?a=1&b=2"/>'
        f'<outline text="Second" xmlUrl="{server.url}/2?a=${{TOKEN}}"/>'
        f'<outline text="Local" xmlUrl="{tmp_path}"/></outline></body></opml>'
    )
    result = run_pull("--input", path, "--json", env={"TOKEN": "s3cret"})
    assert [source["name"] for source in json.loads(result.stdout)["sources"]] == [
        "First",
        "Second",
    ]
    assert {request.args["a"] for request in server.requests} == {"1", "${TOKEN}"}


def test_slow_response_times_out(run_pull, server):
    server.routes["*"] = (200, (time.sleep(0.05) or b" " for _ in range(400)))
    result = run_pull("--input", server.url, "--timeout", 0.2, exit_code=1)
    assert "timed out after 0.2 s" in result.stderr


def test_size_limit_counts_decompressed_bytes(run_pull, output_directory, server):
    server.routes["*"] = (200, gzip.compress(b" " * 2_000_000), {"Content-Encoding": "gzip"})
    assert "over 1 MB" in run_pull("--input", server.url, "--max-mb", 1, exit_code=1).stderr
    assert list_stored_bodies(output_directory) == []


def test_feed_without_dates_gives_a_warning(run_pull, server, caplog):
    server.routes["*"] = build_rss(*(build_item(build_url(n), date="soon") for n in range(5)))
    run_pull("--input", server.url)
    assert "none of 5 entries has a usable date" in caplog.text


def test_query_is_sent_only_to_the_chosen_feed(run_pull, server, monkeypatch, caplog):
    assert "personal, non-commercial" in run_pull("--query", "rain", exit_code=2).stderr
    server.routes["*"] = FEED
    feeds = {"google": server.url + "/?q={query}"}
    monkeypatch.setattr("bing_news.ingestion.sources.SEARCH_FEEDS", feeds)
    run_pull("--query", "café & tea", "--search-feed", "Google")
    assert "personal, non-commercial" in caplog.text
    run_pull("--query", "rain", "--search-feed", server.url + "/own?text={query}")
    assert [dict(request.args) for request in server.requests] == [
        {"q": "café & tea"},
        {"text": "rain"},
    ]


@pytest.mark.parametrize(
    "args",
    [
        [],
        ["--input", ""],
        ["--input", "htps://example.com/feed?key=s3cret"],
        ["--input", "example.com/feed?key=s3cret"],
        ["--query", "a", "--search-feed", "other"],
        ["--endpoint", "x"],
    ],
)
def test_invalid_options_are_rejected_before_any_write(run_pull, output_directory, args):
    assert "s3cret" not in run_pull(*args, exit_code=2).output
    assert not output_directory.exists()
