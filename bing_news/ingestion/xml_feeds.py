"""Parse RSS 0.9 to 2.0 and Atom."""

import html
import re
from collections.abc import Collection

from lxml import etree

from bing_news.ingestion.dates import parse_date
from bing_news.ingestion.models import FeedEntry, ParsedResponse, Provider, build_image
from bing_news.ingestion.xml_document import Element, get_local_name, group_children, parse_xml
from bing_news.text import compute_digest
from bing_news.urls import get_site, is_web_url, resolve_url
from etl_common.errors import PipelineError

_XML_BASE = "{http://www.w3.org/XML/1998/namespace}base"
_RDF_ABOUT = "{http://www.w3.org/1999/02/22-rdf-syntax-ns#}about"
_INLINE_IMAGE = re.compile(r"""<img\s[^<>]*?\bsrc=["']([^"'<>]+)""", re.IGNORECASE)
_NAMESPACE_PREFIX = re.compile(r"(?<=<)(/?)\w+:")
_CONTENT_NAMES = ("content:encoded", "content", "atom:content")
_DESCRIPTION_NAMES = (
    *("description", "summary", "atom:summary", "dc:description"),
    *_CONTENT_NAMES,
    *("itunes:summary", "media:description"),
)
_PUBLISHED_NAMES = ("pubdate", "published", "atom:published", "issued", "dcterms:issued", "dc:date")
_UPDATED_NAMES = ("updated", "atom:updated", "modified", "dcterms:modified", "dc:modified")


class _Node:
    """A channel or an item, with its children indexed by name."""

    def __init__(self, element: Element, base_url: str, is_atom: bool) -> None:
        self.element, self.base_url, self.is_atom = element, base_url, is_atom
        self._children = group_children(element)
        for group in self._children.get("media:group", []):
            self._children = group_children(group) | self._children

    def find_all(self, *names: str) -> list[Element]:
        """Return the children called `names`, in the order of `names`."""
        return [child for name in names for child in self._children.get(name, ())]

    def get_text(self, *names: str) -> str | None:
        """Return the first text of `names` that is not blank."""
        texts = ("".join(child.itertext()).strip() for child in self.find_all(*names))
        return next(filter(None, texts), None)

    def get_markup(self, *names: str) -> str | None:
        """Return the first text of `names` as HTML. Only Atom declares that a text is plain."""
        for child in self.find_all(*names):
            text = child.text or ""
            if len(child):
                inner = "".join(etree.tostring(part, encoding="unicode") for part in child)
                text = html.escape(text, quote=False) + _NAMESPACE_PREFIX.sub(r"\1", inner)
            elif self.is_atom and "html" not in child.get("type", "text"):
                text = html.escape(text, quote=False)
            if text := text.strip():
                return text
        return None

    def get_date(self, *names: str) -> str | None:
        """Return the first date of `names` that can be parsed."""
        return next(filter(None, (parse_date(c.text) for c in self.find_all(*names))), None)

    def get_link(self, relation: str = "alternate") -> str | None:
        """Return the absolute URL of the first link with `relation`; an HTML page comes first."""
        links = [
            link
            for link in self.find_all("link", "atom:link")
            if link.get("rel", "alternate").lower() == relation
        ]
        links.sort(key=lambda link: "html" not in link.get("type", "html"))
        urls = (self.resolve_link(link.get("href") or link.text, link) for link in links)
        return next(filter(None, urls), None)

    def resolve_link(self, link: str | None, element: Element | None = None) -> str | None:
        """Resolve `link` against each `xml:base` in scope, which can itself be relative."""
        base_url = self.base_url
        if link and not is_web_url(link):
            element = self.element if element is None else element
            for ancestor in reversed([element, *element.iterancestors()]):
                base_url = resolve_url(base_url, ancestor.get(_XML_BASE)) or base_url
        return resolve_url(base_url, link)


def parse_xml_feed(text: str, base_url: str) -> ParsedResponse:
    """Parse the feed `text`. Relative links are resolved against `base_url` or its own link."""
    root = _parse_root(text)
    is_atom = get_local_name(root) == "feed"
    channel = _Node(next(root.iterchildren("{*}channel"), root), base_url, is_atom)
    home_url = channel.get_link()
    title = channel.get_markup("title", "dc:title")
    response = ParsedResponse(
        ".xml",
        origin=compute_digest(channel.get_text("id") or get_site(home_url), title),
        site=get_site(home_url),
        updated_at=channel.get_date("lastbuilddate", *_UPDATED_NAMES, *_PUBLISHED_NAMES),
    )
    channel.base_url = base_url or channel.get_link("self") or home_url or ""
    provider = Provider(title, build_image(_find_logo(channel)))
    for position, element in enumerate(_find_items(root)):
        entry = _build_entry(_Node(element, channel.base_url, is_atom), provider)
        if entry.url or entry.guid:
            response.entries.append(entry)
            response.positions.append(position)
        else:
            response.skipped.append(f"entry {position + 1}: it has no link, enclosure or GUID")
    return response


def select_xml_items(text: str, positions: Collection[int]) -> str:
    """Return the feed `text` with only the items at `positions`."""
    root = _parse_root(text)
    for position, element in enumerate(_find_items(root)):
        if position not in positions:
            # Error recovery can nest an item in the previous one.
            for nested_item in element.findall(f".//{element.tag}"):
                element.addprevious(nested_item)
            element.getparent().remove(element)
    return etree.tostring(root, encoding="unicode")


def _parse_root(text: str) -> Element:
    """Return the root element of a feed."""
    root = parse_xml(text)
    if root is None or get_local_name(root) not in ("rss", "rdf", "feed"):
        raise PipelineError("it is not Bing JSON, RSS, Atom or JSON Feed; for a page, use its feed")
    return root


def _find_items(root: Element) -> list[Element]:
    """Return the items of a feed in document order."""
    return list(root.iter("{*}entry" if get_local_name(root) == "feed" else "{*}item"))


def _build_entry(item: _Node, provider: Provider) -> FeedEntry:
    """Convert an item. Its URL is its link, else a GUID that is a permalink, else its enclosure."""
    title = item.get_markup("title", "dc:title", "atom:title", "media:title")
    # A search feed names each item's publisher; its own title and logo are not the provider's.
    if publisher := _find_publisher(item):
        provider = Provider(publisher)
        title = title and title.removesuffix(f" - {publisher}")
    guid = item.get_text("guid", "id") or item.element.get(_RDF_ABOUT)
    flags = (value for child in item.find_all("guid") for value in child.attrib.values())
    is_permalink = guid and is_web_url(guid) and "false" not in map(str.lower, flags)
    page_url = item.get_link() or (guid if is_permalink else None)
    enclosures = (item.resolve_link(child.get("url")) for child in item.find_all("enclosure"))
    categories = (
        child.get("label") or child.get("term") or (child.text or "").strip()
        for child in item.find_all("category", "dc:subject", "atom:category", "media:category")
    )
    updated_at = item.get_date(*_UPDATED_NAMES)
    return FeedEntry(
        url=page_url or next(filter(None, enclosures), None) or item.get_link("enclosure"),
        name=title,
        description=item.get_markup(*_DESCRIPTION_NAMES),
        category=next(filter(None, categories), None),
        date_published=item.get_date(*_PUBLISHED_NAMES) or updated_at,
        image=build_image(item.resolve_link(_find_image(item))),
        provider=[provider],
        guid=guid,
        date_updated=updated_at,
        is_attachment=page_url is None,
    )


def _find_publisher(item: _Node) -> str | None:
    """Return the name in an item's `source` element."""
    if item.is_atom:
        sources = item.find_all("source")
        return _Node(sources[0], "", is_atom=True).get_markup("title") if sources else None
    return item.get_text("news:source", "source")


def _find_logo(channel: _Node) -> str | None:
    """Return the URL of the feed's logo."""
    images = channel.find_all("image", "itunes:image")
    images += channel.element.itersiblings("{*}image")  # RSS 1.0
    urls = (image.findtext("{*}url") or image.get("href") for image in images)
    return channel.resolve_link(next(filter(None, urls), None) or channel.get_text("logo", "icon"))


def _find_image(item: _Node) -> str | None:
    """Return the link of an item's image. The widest media element has priority."""
    enclosures = [link for link in item.find_all("link") if link.get("rel") == "enclosure"]
    media = [
        child
        for child in (*item.find_all("media:content", "enclosure"), *enclosures)
        if (child.get("medium") or child.get("type") or "image").startswith("image")
    ]
    media.sort(key=lambda child: child.get("width", "").zfill(6), reverse=True)
    links = (c.get("url") or c.get("href") for c in (*media, *item.find_all("media:thumbnail")))
    if link := item.get_text("news:image") or next(filter(None, links), None):
        return link
    markup = f"{item.get_markup(*_DESCRIPTION_NAMES)} {item.get_markup(*_CONTENT_NAMES)}"
    match = _INLINE_IMAGE.search(markup)
    return html.unescape(match[1]) if match else None
