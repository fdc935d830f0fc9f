"""Notifications, against SMTP and HTTP servers on loopback."""

import email
import email.policy
import fcntl
import json

import pytest
from aiosmtpd.controller import Controller
from werkzeug import Response

from tests.support import find_free_port
from tests.zomato_etl.support import (
    API_ERROR,
    build_restaurant,
)


@pytest.fixture
def notification_servers(httpserver):
    """Yield the addresses to notify, and the lists that collect mail and chat messages."""
    mails, chats = [], []

    class Mailbox:
        async def handle_DATA(self, server, session, envelope):  # noqa: N802
            mails.append(email.message_from_bytes(envelope.content, policy=email.policy.default))
            return "250 OK"

    def handle_request(request):
        chats.append(request.get_json())
        return Response()

    httpserver.expect_request("/hook").respond_with_handler(handle_request)
    smtp = Controller(Mailbox(), hostname="127.0.0.1", port=find_free_port(), ready_timeout=60)
    smtp.start()
    urls = (
        f"mailto://127.0.0.1:{smtp.port}?from=etl@example.com&to=oncall@example.com&format=text"
        f" json://127.0.0.1:{httpserver.port}/hook"
    )
    yield urls, mails, chats
    smtp.stop()


def test_exit_codes_1_4_and_3_notify(workspace, notification_servers):
    workspace.settings["notify_urls"], mails, chats = notification_servers
    (workspace.json_directory / "file1.json").write_text("[{")
    workspace.run_wrapper("-m", "1", exit_code=1)
    workspace.run_wrapper("-m", "1", exit_code=4)
    with workspace.lock_path.open() as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        workspace.run_wrapper("-m", "1", exit_code=3)

    subjects = [mail["Subject"].partition(": ")[2] for mail in mails]
    assert subjects == ["module 1 failed", "did not start", "did not start"]
    for body in (mails[0].get_content(), chats[0]["message"]):
        assert all(part in body for part in ("file1.json", "truncated", "logs/log_", "--resume"))
    assert "previous run" in chats[1]["message"]
    assert "another run" in chats[2]["message"]


def test_success_notifies_although_one_address_is_down(running_workspace, notification_servers):
    urls, mails, chats = notification_servers
    running_workspace.settings["notify_urls"] = (
        f"json://user:s3cret@127.0.0.1:{find_free_port()} {urls}"
    )
    running_workspace.deliver_files("file1.json", build_restaurant(1))
    output = running_workspace.run_wrapper()
    assert "Could not notify address 1" in output
    assert "1 rows in = 1 rows out" in chats[0]["message"]
    assert mails[0]["Subject"].endswith("succeeded")
    (log,) = running_workspace.log_directory.iterdir()
    assert "succeeded" in log.read_text()
    assert "s3cret" not in log.read_text() + output


def test_invalid_setting_notifies(workspace, notification_servers):
    urls, _, chats = notification_servers
    workspace.properties_path.write_text(f"not a setting\nnotify_urls={urls}\n")
    workspace.run_wrapper(exit_code=2)
    assert "line 1: expected key=value" in chats[0]["message"]


def test_missing_java_notifies_and_fails_status(workspace, notification_servers):
    workspace.settings["notify_urls"], _, chats = notification_servers
    workspace.deliver_files("file1.json", build_restaurant(1))
    workspace.run_wrapper(exit_code=2, JAVA_HOME="/nowhere")
    assert "no Java" in chats[0]["message"]
    assert workspace.get_status()["state"] == "failed"


def test_mistyped_option_does_not_notify(workspace, notification_servers):
    workspace.settings["notify_urls"], _, chats = notification_servers
    workspace.run_wrapper("-m", "3", "--country", "Atlantis", exit_code=2)
    assert (chats, workspace.get_status()["state"]) == ([], "stale")


def test_warning_is_in_the_title(workspace, notification_servers):
    workspace.settings["notify_urls"], _, chats = notification_servers
    (workspace.json_directory / "file1.json").write_text(json.dumps([API_ERROR]))
    workspace.run_wrapper("-m", "1")
    assert chats[0]["title"].endswith("succeeded with warnings: no_restaurants")
    assert (chats[0]["type"], "API limit exceeded" in chats[0]["message"]) == ("warning", True)
