"""Parse XML, and repair the syntax errors that feeds commonly have."""

import html
import html.entities
import re
import sys

from lxml import etree

from etl_common.errors import PipelineError

type Element = etree._Element

# An element is identified by its conventional prefix, whichever one the document declares.
_PREFIX_BY_NAMESPACE = {
    "http://www.w3.org/2005/Atom": "atom",
    "http://purl.org/atom/ns#": "atom",
    "http://purl.org/dc/elements/1.1/": "dc",
    "http://purl.org/dc/terms/": "dcterms",
    "http://purl.org/rss/1.0/modules/content/": "content",
    "http://search.yahoo.com/mrss/": "media",
    "http://search.yahoo.com/mrss": "media",
    "http://purl.org/rss/1.0/": "",
}
_DECLARATION = re.compile(r"<\?xml\s[^<>]*>")
_ROOT_END_TAG = re.compile(r"</(\w+:)?(rss|feed|RDF|opml)\s*>", re.IGNORECASE)
_CDATA = r"(?P<cdata><!\[CDATA\[.*?(?:\]\]>|\Z))"
_REFERENCE = re.compile(
    rf"{_CDATA}|(?P<numeric>(?:&#(?:x[0-9a-f]{{1,20}}|[0-9]{{1,20}});)+)|&(?:\w{{1,32}};)?",
    re.DOTALL | re.IGNORECASE,
)
_TEXT_ELEMENT = re.compile(
    rf"{_CDATA}|(?P<start><(?P<name>title|description|content:encoded)>)"
    r"(?P<text>(?:(?!</?(?P=name)>|<!\[CDATA\[).)*+)(?=</(?P=name)>)",
    re.DOTALL,
)
_INVALID_CHARACTER = re.compile("[\0-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")


def parse_xml(text: str) -> Element | None:
    """Return the root element of `text`, or None if it has none. No external entity is loaded."""
    text = _DECLARATION.sub("", text)
    try:
        return etree.fromstring(text.encode(), etree.XMLParser(resolve_entities="internal"))
    except etree.XMLSyntaxError as error:
        line_number = error.lineno
    text = _INVALID_CHARACTER.sub(" ", _REFERENCE.sub(_repair_reference, text))
    text = _TEXT_ELEMENT.sub(_escape_markup, text)
    parser = etree.XMLParser(encoding="utf-8", recover=True, resolve_entities=False)
    try:
        root = etree.fromstring(text[max(text.find("<"), 0) :].encode(), parser)
    except etree.XMLSyntaxError:
        return None
    if root is not None and _ROOT_END_TAG.match(f"</{get_local_name(root)}>"):
        if not _ROOT_END_TAG.search(text):
            raise PipelineError(f"the document is truncated at line {line_number}")
        if any("RESOURCE_LIMIT" in entry.type_name for entry in parser.error_log):
            raise PipelineError("the document has over 256 levels, or a text of over 10 MB")
    return root


def get_local_name(element: Element) -> str:
    """Return the lower-case name of `element` without its namespace."""
    return re.split("[}:]", str(element.tag))[-1].lower()


def group_children(parent: Element) -> dict[str, list[Element]]:
    """Group the children of `parent` by lower-case name, such as `title` or `media:title`.

    A name has no prefix if it is in the namespace of `parent`.
    """
    parent_namespace = str(parent.tag).rpartition("}")[0]
    children: dict[str, list[Element]] = {}
    for child in parent.iterchildren(etree.Element):
        namespace, _, name = child.tag.rpartition("}")
        if namespace and namespace != parent_namespace:
            prefix = _PREFIX_BY_NAMESPACE.get(namespace[1:], child.prefix or "other")
            name = f"{prefix}:{name}" if prefix else name
        children.setdefault(name.lower(), []).append(child)
    return children


def _repair_reference(match: re.Match[str]) -> str:
    """Escape a bare `&`, and rewrite an HTML entity or a surrogate pair as valid references."""
    if match["cdata"] or match[0] in ("&amp;", "&lt;", "&gt;", "&quot;", "&apos;"):
        return match[0]
    if match["numeric"]:
        digits = re.findall(r"\w+", match[0])
        numbers = (int(n[1:], 16) if n[0] in "xX" else int(n) for n in digits)
        text = "".join(chr(n) if n <= sys.maxunicode else "\ufffd" for n in numbers)
        return html.escape(text.encode("utf-16", "surrogatepass").decode("utf-16", "replace"))
    return html.escape(html.entities.html5.get(match[0][1:], match[0]))


def _escape_markup(match: re.Match[str]) -> str:
    """Escape the `<` in an RSS text, where unbalanced HTML would absorb the elements after it."""
    return match["cdata"] or match["start"] + match["text"].replace("<", "&lt;")
