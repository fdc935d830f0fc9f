"""Parse JSON Feed 1.0 and 1.1."""

import html
from typing import Any

import msgspec

from bing_news.ingestion.dates import parse_date
from bing_news.ingestion.models import FeedEntry, ParsedResponse, Provider, build_image
from bing_news.text import compute_digest
from bing_news.urls import get_site, is_web_url, resolve_url
from etl_common.errors import PipelineError


class _Attachment(msgspec.Struct):
    """The equivalent of an RSS enclosure."""

    url: str | None = None


class _Item(msgspec.Struct):
    """One item. Only `content_html` is markup."""

    id: str | None = None
    url: str | None = None
    external_url: str | None = None
    title: str | None = None
    summary: str | None = None
    content_text: str | None = None
    content_html: str | None = None
    image: str | None = None
    date_published: str | None = None
    date_modified: str | None = None
    tags: list[str] | None = None
    attachments: list[_Attachment] | None = None


class _Feed(msgspec.Struct):
    """The top-level object. Each item is validated separately."""

    items: list[Any]
    title: str | None = None
    home_page_url: str | None = None
    feed_url: str | None = None
    icon: str | None = None
    favicon: str | None = None


def is_json_feed(document: Any) -> bool:
    """Return whether the decoded JSON `document` declares a JSON Feed version."""
    return isinstance(document, dict) and "jsonfeed.org/version/" in str(document.get("version"))


def parse_json_feed(document: Any, base_url: str) -> ParsedResponse:
    """Convert the decoded `document`. Relative links are resolved against `base_url`."""
    try:
        feed = msgspec.convert(document, _Feed)
    except msgspec.ValidationError as error:
        raise PipelineError(f"it is not a valid JSON Feed: {error}") from None
    base_url = base_url or feed.feed_url or feed.home_page_url or ""
    site = get_site(feed.home_page_url)
    response = ParsedResponse(".json", origin=compute_digest(site, feed.title), site=site)
    logo = build_image(resolve_url(base_url, feed.icon or feed.favicon))
    provider = Provider(_escape_text(feed.title), logo)
    for position, value in enumerate(feed.items):
        try:
            entry = _build_entry(msgspec.convert(value, _Item), provider, base_url)
        except msgspec.ValidationError as error:
            response.skipped.append(f"entry {position + 1}: {error}")
            continue
        if entry.url or entry.guid:
            response.entries.append(entry)
            response.positions.append(position)
        else:
            response.skipped.append(f"entry {position + 1}: it has no url, attachment or id")
    return response


def _build_entry(item: _Item, provider: Provider, base_url: str) -> FeedEntry:
    """Convert one item."""
    page_url = item.url or item.external_url or (item.id if is_web_url(item.id or "") else None)
    attachment_url = item.attachments[0].url if item.attachments else None
    updated_at = parse_date(item.date_modified)
    return FeedEntry(
        url=resolve_url(base_url, page_url or attachment_url),
        name=_escape_text(item.title),
        description=_escape_text(item.summary or item.content_text) or item.content_html,
        category=_escape_text(item.tags[0]) if item.tags else None,
        date_published=parse_date(item.date_published) or updated_at,
        image=build_image(resolve_url(base_url, item.image)),
        provider=[provider],
        guid=item.id or None,
        date_updated=updated_at,
        is_attachment=page_url is None,
    )


def _escape_text(text: str | None) -> str | None:
    """Convert plain text to HTML."""
    return text and html.escape(text, quote=False)
