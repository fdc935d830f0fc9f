"""A proxy in front of the emulator that records requests and injects faults."""

import json
import re
import threading
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import requests

CLOSE_CONNECTION = object()


@dataclass
class Request:
    method: str
    path: str
    headers: dict
    body: bytes
    upstream: str

    @property
    def job(self):
        """The job resource of a `jobs.insert` request, or an empty dict."""
        path = self.path.partition("?")[0]
        is_job_insert = self.method == "POST" and re.fullmatch(r"/bigquery/.*/jobs", path)
        return json.loads(self.body) if is_job_insert else {}

    @property
    def sql(self):
        return self.job.get("configuration", {}).get("query", {}).get("query", "")

    @property
    def is_dry_run(self):
        return bool(self.job.get("configuration", {}).get("dryRun"))

    @property
    def is_merge(self):
        return self.sql.startswith("merge") and not self.is_dry_run

    def forward_request(self):
        return requests.request(
            self.method, self.upstream + self.path, headers=self.headers, data=self.body
        )

    def build_job_response(self, state, reason=None):
        """Return a response for the job without forwarding it to the emulator."""
        status = {"state": state}
        if reason:
            status["errorResult"] = {"reason": reason, "message": f"injected {reason}"}
        return 200, self.job | {"status": status}


def build_error_response(code, reason):
    detail = {"reason": reason, "message": f"injected {reason}"}
    return code, {"error": {"code": code, "message": detail["message"], "errors": [detail]}}


class Proxy(ThreadingHTTPServer):
    """`intercept(request)` returns None to forward, (status code, JSON) or CLOSE_CONNECTION."""

    def __init__(self, upstream):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.upstream = upstream
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.requests = []
        self.intercept = lambda request: None

    @property
    def merges(self):
        return [request for request in self.requests if request.is_merge]


@contextmanager
def run_proxy(upstream):
    with Proxy(upstream) as proxy:
        threading.Thread(target=proxy.serve_forever, args=[0.02], daemon=True).start()
        yield proxy
        proxy.shutdown()


class _Handler(BaseHTTPRequestHandler):
    def _handle_request(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        request = Request(self.command, self.path, dict(self.headers), body, self.server.upstream)
        self.server.requests.append(request)
        injected_response = self.server.intercept(request)
        if injected_response is CLOSE_CONNECTION:
            return
        headers = {"Content-Type": "application/json"}
        if injected_response:
            status, content = injected_response[0], json.dumps(injected_response[1]).encode()
        else:
            response = request.forward_request()
            status, content, headers = response.status_code, response.content, response.headers
        with suppress(ConnectionError):
            self.send_response_only(status)
            for name, value in headers.items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(content)

    do_GET = do_POST = do_PUT = do_PATCH = do_DELETE = _handle_request  # noqa: N815
