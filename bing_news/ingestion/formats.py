"""Decode a response, detect its format and parse it. `articles/transform.py` cleans the text."""

import codecs
import json
import re
from collections import defaultdict
from collections.abc import Collection
from itertools import islice
from typing import Any

import msgspec

from bing_news.ingestion.bing_json import decode_valid_response, parse_bing_document
from bing_news.ingestion.json_feeds import is_json_feed, parse_json_feed
from bing_news.ingestion.models import Entry, FeedEntry, Overlap, ParsedResponse
from bing_news.ingestion.redaction import Redactor
from bing_news.text import compute_digest
from bing_news.urls import canonicalize_url, unwrap_redirect
from etl_common.errors import PipelineError

MAX_FEED_BYTES = 64_000_000
_JSON_BODY = re.compile(rb"[\xef\xbb\xbf\xfe\xff\0\s]*[{\[]")
_JSON_TEXT = re.compile(r"\s*[{\[]")
_BYTE_ORDER_MARKS = (codecs.BOM_UTF8, codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)
_URL_PARTS = re.compile(r"(\w+://)(?:[^/?#]*@)?([^/?#]*)([^?#]*)")
_SURROGATE = re.compile("[\ud800-\udfff]")
_C1_CONTROL = re.compile("[\x80-\x9f]")


def decode_body(body: bytes, charset: str = "") -> str:
    """Decode `body`. A byte order mark overrides the HTTP `charset`, as in RFC 7303."""
    if not body or body.isspace():
        raise PipelineError("it is empty")
    if body.startswith(_BYTE_ORDER_MARKS):
        charset = ""
    try:
        if _JSON_BODY.match(body):
            return body.decode(charset or json.detect_encoding(body))
        if len(body) > MAX_FEED_BYTES:
            raise PipelineError(f"the feed is over the limit of {MAX_FEED_BYTES // 10**6} MB")
        from feedparser.encodings import convert_to_utf8

        content_type = f"application/xml; charset={charset}" if charset else "application/xml"
        text = convert_to_utf8({"content-type": content_type}, body.lstrip(), {}).decode()
    except (UnicodeError, LookupError) as error:
        raise PipelineError(f"it cannot be decoded: {error}") from None
    # As in browsers, ISO-8859-1 means Windows-1252.
    return _C1_CONTROL.sub(
        lambda match: match[0].encode("latin-1").decode("cp1252", "ignore"), text
    )


def parse_response(text: str, base_url: str = "") -> ParsedResponse:
    """Parse Bing JSON, JSON Feed, RSS or Atom. Relative links are resolved against `base_url`."""
    if not _JSON_TEXT.match(text):
        from bing_news.ingestion.xml_feeds import parse_xml_feed

        response = parse_xml_feed(text, base_url)
    elif valid_response := decode_valid_response(text):
        return valid_response
    elif is_json_feed(document := _decode_json(text)):
        response = parse_json_feed(document, base_url)
    else:
        response = parse_bing_document(document)
    if response.skipped and not response.entries:
        raise PipelineError(f"none of its entries is usable; {response.skipped[0]}")
    feed_entries = [entry for entry in response.entries if isinstance(entry, FeedEntry)]
    response.has_reused_guids = _discard_reused_guids(feed_entries)
    _mark_overlaps(feed_entries)
    return response


def parse_with_shortest_base_url(
    text: str, url: str, redactor: Redactor
) -> tuple[ParsedResponse, str]:
    """Parse `text`, and return it with the shortest prefix of `url` that resolves its links."""
    match = _URL_PARTS.match(url)
    if match is None:
        return parse_response(text), ""
    host_url = match[1] + match[2]
    path_url = host_url + redactor.redact_text(match[3])
    parsed = parse_response(text, path_url)
    # The path is secret, so it is stored only if a link depends on it.
    has_local_links = host_url.encode() in msgspec.json.encode(parsed.entries)
    is_path_needed = has_local_links and parsed != parse_response(text, host_url)
    return parsed, path_url if is_path_needed else host_url


def compute_entry_digest(entry: Entry) -> str:
    """Identify the content of a feed entry, without what some feeds change on each fetch."""
    assert isinstance(entry, FeedEntry)
    date = entry.date_published if entry.overlap == Overlap.TITLE else bool(entry.date_published)
    link = canonicalize_url(unwrap_redirect(entry.url or ""))
    return compute_digest(
        link, entry.guid, entry.name, entry.description, entry.category, bool(entry.image), date
    )


def select_entries(text: str, response: ParsedResponse, indexes: Collection[int]) -> str:
    """Return the feed `text` with only `response.entries` at `indexes`.

    A few entries that share a link with them stay too, so that the result parses to the same
    `overlap` values. A feed with a reused GUID is returned whole for the same reason.
    """
    if response.has_reused_guids:
        return text
    overlap_keys = {
        index: _get_overlap_keys(entry)
        for index, entry in enumerate(response.entries)
        if isinstance(entry, FeedEntry) and entry.overlap
    }
    # For each key, the indexes of entries with different content. Two prove the overlap.
    variants: dict[object, dict[object, int]] = defaultdict(dict)
    for index, keys in overlap_keys.items():
        for key in keys:
            variants[key].setdefault(_get_variant(response.entries[index], keys), index)
    selected, unvisited = set(indexes), list(indexes)
    while unvisited:
        for key in overlap_keys.get(unvisited.pop(), ()):
            siblings = set(islice(variants[key].values(), 2)) - selected
            selected |= siblings
            unvisited += siblings
    positions = {response.positions[index] for index in selected}
    if response.suffix == ".xml":
        from bing_news.ingestion.xml_feeds import select_xml_items

        return select_xml_items(text, positions)
    document = _decode_json(text)
    items = [document["items"][position] for position in sorted(positions)]
    return json.dumps(document | {"items": items}, ensure_ascii=False)


def _decode_json(text: str) -> Any:
    """Decode JSON with numbers as strings, since every used field is text, even a title of 1984."""
    try:
        document = json.loads(text, parse_int=str, parse_float=str, strict=False)
        # A text that was truncated inside an emoji ends in half a surrogate pair.
        return json.loads(_SURROGATE.sub("", json.dumps(document, ensure_ascii=False)))
    except (ValueError, RecursionError) as error:
        raise PipelineError(f"it is not valid JSON: {error}") from None


def _get_overlap_keys(entry: FeedEntry) -> list[tuple[str | None, ...]]:
    """Return the key of `entry` at each level of `Overlap` above NONE."""
    link, fragment = canonicalize_url(unwrap_redirect(entry.url or ""))
    return [(link,), (link, fragment), (link, fragment, entry.name)]


def _get_variant(entry: Entry, keys: list[tuple[str | None, ...]]) -> object:
    """Return a value that is equal only for exact repeats of `entry`, which has `keys`."""
    return keys[-1], entry.date_published, entry.description


def _mark_overlaps(entries: list[FeedEntry]) -> None:
    """Set `overlap` on the entries that share their link with a different entry."""
    entry_keys = [(entry, _get_overlap_keys(entry)) for entry in entries if entry.url]
    variants = defaultdict(set)
    for entry, keys in entry_keys:
        for key in keys:
            variants[key].add(_get_variant(entry, keys))
    for entry, keys in entry_keys:
        entry.overlap = Overlap(sum(len(variants[key]) > 1 for key in keys))


def _discard_reused_guids(entries: list[FeedEntry]) -> bool:
    """Clear each GUID that entries with different titles share, and return whether there was one.

    Entries with different `date_updated` are versions of one article, and keep their GUID.
    """
    groups = defaultdict(list)
    for entry in entries:
        if entry.guid and entry.url:
            groups[entry.guid].append(entry)
    affected_entries = [
        entry
        for group in groups.values()
        if len({e.name for e in group}) > 1 and len({e.date_updated for e in group}) == 1
        for entry in group
    ]
    for entry in affected_entries:
        entry.guid = None
    return bool(affected_entries)
