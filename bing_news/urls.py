"""Normalize article URLs, so that two links to one page compare equal."""

import re
from urllib.parse import unquote, urljoin

_WEB_URL = re.compile(r"https?://", re.IGNORECASE)

_URL_PARTS = re.compile(r"(\w+://)?([^/?#]*)([^?#]*)\??([^#]*)#?(.*)", re.DOTALL)
_SEARCH_REDIRECT = re.compile(
    r"https?://(?:www\.|news\.)?(?:bing\.com/news/apiclick\.aspx|google\.com/(?:news/)?url)"
    r"\?(?:[^#]*&)?url=([^&#]+)",
    re.IGNORECASE,
)
_TRACKING_PARAMETER = re.compile(
    r"$|(?:utm_\w+|wt_\w+|wt\.\w+|at_(?:medium|campaign\w*|link\w*)|ns_\w+|mc_[ce]id|fbclid|"
    r"gclid|dclid|msclkid|yclid|igshid|ocid|cvid|cmpid|ncid|icid|ito|smid|smtyp|xtor|ftag|"
    r"guccounter|guce_\w+|_ga)(?:=|$)|(?-i:CMP=)",  # lower-case `cmp` also names a company
    re.IGNORECASE,
)


def unwrap_redirect(url: str) -> str:
    """Return the publisher's URL from a search feed's redirect, which differs on each fetch."""
    url = url.strip()
    match = _SEARCH_REDIRECT.match(url)
    return unquote(match[1]) if match else url


def canonicalize_url(url: str) -> tuple[str, str]:
    """Return the canonical form of `url`, and its fragment.

    The canonical form ignores the scheme, `www.`, the host's case, a default port, a trailing
    slash, tracking parameters and the order of the others. A fragment that is a client-side
    route (`#/` or `#!`) is part of the canonical form.
    """
    match = _URL_PARTS.match(url)
    assert match  # every group is optional
    scheme, host, path, query, fragment = match.groups("")
    scheme, host = scheme.lower(), host.lower()
    if scheme in ("https://", "http://"):
        scheme, host = (
            "https://",
            host.removeprefix("www.").removesuffix(":80").removesuffix(":443"),
        )
    canonical_url = scheme + host + path.rstrip("/")
    if query and (kept := sorted(p for p in query.split("&") if not _TRACKING_PARAMETER.match(p))):
        canonical_url += "?" + "&".join(kept)
    if len(fragment) > 1 and fragment[0] in "!/":
        return f"{canonical_url}#{fragment}", ""
    return canonical_url, fragment


def get_site(url: str | None) -> str:
    """Return the host and port of `url` without `www.`, or "" if it is not a web URL."""
    if not (url and is_web_url(url)):
        return ""
    return re.split("[/?#]", canonicalize_url(url)[0].removeprefix("https://"))[0]


def is_web_url(text: str) -> bool:
    """Return whether `text` starts with http:// or https://."""
    return _WEB_URL.match(text) is not None


def resolve_url(base_url: str, link: str | None) -> str | None:
    """Resolve `link` against `base_url`. A blank or malformed link gives None."""
    link = (link or "").strip()
    if not link or is_web_url(link):
        return link or None
    try:
        return urljoin(base_url, link)
    except ValueError:
        return None
