import logging
import re

import pytest
from pytest_httpserver import HTTPServer
from werkzeug import Response

from tests.bing_news.support import LoopbackServer, build_article, write_bing_file


@pytest.fixture(autouse=True)
def clear_environment(monkeypatch):
    for name in ("KEY", "OUTPUT", "SCORER", "CONFIG", "NOTIFY_URLS"):
        monkeypatch.delenv(f"BING_NEWS_{name}", raising=False)
    for name in ("ETL_ENGINE", "AZURE_LANGUAGE_ENDPOINT", "AZURE_LANGUAGE_KEY"):
        monkeypatch.delenv(name, raising=False)


@pytest.fixture
def output_directory(tmp_path):
    return tmp_path / "out"


@pytest.fixture
def retry_delays(monkeypatch):
    """The delays between attempts, which are recorded instead of slept."""
    delays = []
    monkeypatch.setattr("bing_news.ingestion.http_client.sleep_before_retry", delays.append)
    return delays


@pytest.fixture(scope="session")
def threaded_http_server():
    logging.getLogger("werkzeug").setLevel(logging.ERROR)  # its access log has the URLs
    with HTTPServer("127.0.0.1", threaded=True) as server:
        yield server


@pytest.fixture
def server(threaded_http_server):
    """A loopback server. Set `server.routes[path]`, or `server.routes["*"]` for any path."""
    loopback = LoopbackServer(f"http://127.0.0.1:{threaded_http_server.port}")

    def handle_request(request):
        request.get_data()
        loopback.requests.append(request)
        route = loopback.routes.get(request.path, loopback.routes.get("*", (404, b"")))
        result = route(request) if callable(route) else route
        status, body, *headers = (200, result) if isinstance(result, bytes) else result
        return Response(body, status, {"Content-Type": "application/xml", **dict(*headers)})

    threaded_http_server.expect_request(re.compile(".*")).respond_with_handler(handle_request)
    yield loopback
    threaded_http_server.check_handler_errors()
    threaded_http_server.clear()


@pytest.fixture
def first_file(tmp_path):
    return write_bing_file(tmp_path / "first.json", build_article(1), build_article(2))


@pytest.fixture
def second_file(tmp_path):
    return write_bing_file(tmp_path / "second.json", build_article(2), build_article(3))
