"""Keep a source's URL out of everything that is stored or printed. Only its host is public."""

import os
import re
from collections.abc import Iterable
from urllib.parse import quote, unquote, urlsplit

from bing_news.text import compute_digest
from etl_common.errors import PipelineError

PLACEHOLDER = "REDACTED"

_VARIABLE = re.compile(r"\$\{(\w+)\}")
_HOST = re.compile(r"\w+://(?:[^/?#]*@)?([\w.-]+|\[[\w:.]+\])(?::\d*)?(?:[/?#]|$)")
_MIN_SECRET_LENGTH = 6
# A UUID, 20 letters and digits with some of each, or 10 that alternate at least three times. A
# user name such as "smith1985" is not a token: article links that contain it must stay valid.
_TOKEN = re.compile(
    r"(?:[0-9a-f]{4,}-){4}|(?=[a-z]*\d)(?=\d*[a-z])[a-z\d]{20}"
    r"|(?=(?:[a-z]+\d+){2}|(?:\d+[a-z]+){2})[a-z\d]{10}",
    re.IGNORECASE,
)
_SEPARATOR = r"(?:&amp;|&#0*38;|\\u0026|&)"
_VALUE_END = r"""(?=[&#"'<>\s\]\\]|\Z)"""
_MASKED_VALUE = r"""[^&#"'<>\s\]\\]*"""


def get_source_id(url: str) -> str:
    """Return a digest of `url` without its user name and password."""
    return compute_digest(re.sub(r"(?<=://)[^/?#]*@", "", url))


def get_source_name(url: str) -> str:
    """Return the host of `url` and a short digest that distinguishes the feeds of one host."""
    match = _HOST.match(url)
    return f"{match[1].lower() if match else 'feed'}-{get_source_id(url)[:6]}"


def has_variable_prefix(text: str) -> bool:
    """Return whether `text` starts with `${NAME}`."""
    return _VARIABLE.match(text) is not None


def expand_variables(template: str) -> tuple[str, list[str]]:
    """Replace each `${NAME}` from the environment. Return the URL and the inserted secrets.

    A value is percent-encoded, unless it is the start of the URL.
    """
    secrets = []

    def get_value(match: re.Match[str]) -> str:
        """Look up one variable."""
        if not (value := os.environ.get(match[1], "").strip()):
            raise PipelineError(f"the environment variable {match[1]} is not set")
        if match.start() == 0:
            return value
        secrets.append(value)
        return quote(value, safe="")

    return _VARIABLE.sub(get_value, template), secrets


class Redactor:
    """Removes the parts of one source URL from a text, such as the source's response."""

    def __init__(self, url: str, secrets: Iterable[str] = ()) -> None:
        try:
            parts = urlsplit(url)
        except ValueError:
            raise PipelineError("the URL is malformed") from None
        parameters = [text.partition("=") for text in parts.query.split("&") if text]
        values = [*parts.path.split("/"), *(value or name for name, _, value in parameters)]
        tokens = [re.sub(r"\.[a-z]{3,4}$", "", value) for value in values if _TOKEN.search(value)]
        literals = {
            spelling
            for secret in (*tokens, *secrets, parts.password or "")
            if len(secret) >= _MIN_SECRET_LENGTH
            for spelling in _list_spellings(secret)
        }
        self._literals = sorted(literals, key=len, reverse=True)
        # Format version 1 stored some values as `***`, which matches any value.
        patterns = "|".join(
            re.escape(name + equals)
            + (_MASKED_VALUE if value == "***" else _build_alternatives(_list_spellings(value)))
            for name, equals, value in parameters
        )
        parameter = f"(?:{patterns}){_VALUE_END}"
        self._parameters = patterns and re.compile(
            rf"(?P<start>\?)(?:{parameter}{_SEPARATOR})++(?!{parameter})"
            rf"|\?(?:{parameter}{_SEPARATOR})*{parameter}|{_SEPARATOR}{parameter}"
        )

    def redact_text(self, text: str) -> str:
        """Remove the source's query parameters from links, and replace its tokens anywhere."""
        if self._parameters:
            text = self._parameters.sub(r"\g<start>", text)
        for literal in self._literals:
            text = text.replace(literal, PLACEHOLDER)
        return text


def _list_spellings(value: str) -> set[str]:
    """Return `value` as given, decoded and percent-encoded."""
    return {value, unquote(value), quote(unquote(value), safe="")}


def _build_alternatives(texts: Iterable[str]) -> str:
    """Return a pattern that matches any of `texts`."""
    return f"(?:{'|'.join(map(re.escape, texts))})"
