"""Send email and chat notifications through Apprise. The URLs are secrets and are never logged."""

import logging
import os
from collections.abc import Sequence
from typing import TYPE_CHECKING, Literal

from etl_common.errors import UsageError

if TYPE_CHECKING:
    from apprise import Apprise

log = logging.getLogger(__name__)

type Severity = Literal["success", "warning", "failure"]


def split_notify_urls(text: str) -> list[str]:
    """Split a list of Apprise URLs that are separated by whitespace, with optional commas."""
    return [url.rstrip(",") for url in text.split()]


def get_notify_urls(variable: str, configured_urls: Sequence[str] = ()) -> list[str]:
    """Return the validated URLs in the environment `variable`, or else `configured_urls`.

    The URLs have no flag, because other users can read the arguments of a process.
    """
    variable_urls = split_notify_urls(os.environ.get(variable, ""))
    urls = variable_urls or list(configured_urls)
    validate_notify_urls(urls, variable if variable_urls else "notify_urls")
    return urls


def validate_notify_urls(urls: Sequence[str], setting_name: str = "notify_urls") -> None:
    """Raise UsageError if one of `urls` is not an Apprise URL. Nothing is sent."""
    for number, url in enumerate(urls, 1):
        if not _create_notifier(url):
            raise UsageError(f"address {number} of {setting_name} is not an Apprise URL")


def send_notification(
    urls: Sequence[str],
    title: str,
    body: str,
    severity: Severity,
    setting_name: str = "notify_urls",
) -> bool:
    """Send one message to each of `urls`, and return whether all accepted it.

    A failed delivery is logged as a warning and does not raise.
    """
    all_sent = True
    for number, url in enumerate(urls, 1):
        notifier = _create_notifier(url)
        if not (notifier and notifier.notify(body, title, severity, body_format="text")):
            log.warning("Could not notify address %d of %s.", number, setting_name)
            all_sent = False
    return all_sent


def _create_notifier(url: str) -> Apprise:
    """Return the notifier for `url`. It is empty, and so false, if `url` is malformed."""
    from apprise import Apprise

    logging.getLogger("apprise").disabled = True  # its messages can contain the URL's secrets
    return Apprise(url)
