"""Expand the source options into a list of files, feeds and endpoint queries."""

import logging
import os
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote_plus

from bing_news.ingestion.redaction import get_source_id, get_source_name, has_variable_prefix
from bing_news.urls import is_web_url
from etl_common.errors import PipelineError, UsageError

log = logging.getLogger(__name__)

FILE_SUFFIXES = (".json", ".xml", ".rss", ".atom", ".rdf")
SEARCH_FEEDS = {
    "bing": "https://www.bing.com/news/search?q={query}&format=rss",
    "google": "https://news.google.com/rss/search?q={query}",
}
SEARCH_FEED_TERMS = (
    "The terms of Bing's and Google's search feeds allow only personal, non-commercial use"
)
_URL_WITHOUT_WEB_SCHEME = re.compile(r"\w+://|[\w-]+(?:\.[\w-]+)+/.*\?.*=")


class Input(NamedTuple):
    """A value of `--input` or `feeds`, and the name that the configuration file gives it."""

    location: str
    name: str | None = None


@dataclass(frozen=True)
class Source:
    """A file or directory, a feed URL, or one `query` of a v7 endpoint.

    `source_id` is empty for a path. `${NAME}` in a URL is expanded only if `is_template`.
    """

    name: str
    location: str = field(repr=False)
    source_id: str = ""
    query: str | None = None
    is_template: bool = True


@dataclass(frozen=True)
class SourceOptions:
    """What to pull, and the limits of each request."""

    inputs: Sequence[Input] = ()
    queries: Sequence[str] = ()
    search_feed: str | None = None
    endpoint: str | None = None
    max_articles: int = 1000
    timeout: float = 30
    max_mb: float = 32

    def __post_init__(self) -> None:
        """Reject options that name no source, or do not determine where a query is sent."""
        feed = self.search_feed
        if not (self.inputs or self.queries or self.endpoint):
            raise UsageError("no source is set: use --input, --query, --endpoint or --config")
        if any(not location.strip() for location, _ in self.inputs):
            raise UsageError("--input is empty: use a file, a directory or a URL")
        if self.queries and bool(feed) == bool(self.endpoint):
            raise UsageError(
                "--query requires exactly one of --search-feed bing, --search-feed google, "
                f"--search-feed 'URL with {{query}}' and --endpoint URL. {SEARCH_FEED_TERMS}"
            )
        is_url_template = feed and is_web_url(feed) and "{query}" in feed
        if feed and feed.lower() not in SEARCH_FEEDS and not is_url_template:
            raise UsageError("--search-feed must be bing, google or a URL that contains {query}")
        if self.endpoint and not is_web_url(self.endpoint):
            raise UsageError("--endpoint must start with https:// or http://")


def list_sources(options: SourceOptions) -> list[Source]:
    """Return the distinct sources of `options`. Their names are unique."""
    sources = [source for value in options.inputs for source in _expand_input(value)]
    if options.endpoint:
        sources += [
            Source(
                f"{get_source_name(options.endpoint)} {query}".strip(),
                options.endpoint,
                get_source_id(f"{options.endpoint} {query}"),
                query,
            )
            for query in options.queries or [""]
        ]
    elif options.search_feed and options.queries:
        template = SEARCH_FEEDS.get(options.search_feed.lower())
        log.warning(SEARCH_FEED_TERMS if template else "The search feed's own terms of use apply")
        template = template or options.search_feed
        for query in options.queries:
            url = template.replace("{query}", quote_plus(query))
            sources.append(Source(f"{get_source_name(template)} {query}", url, get_source_id(url)))
    sources = list({source.source_id or source.name: source for source in sources}.values())
    name_counts = Counter(source.name for source in sources)
    return [
        replace(source, name=f"{source.name}-{source.source_id[:6]}")
        if name_counts[source.name] > 1 and source.source_id
        else source
        for source in sources
    ]


def format_path(path: Path) -> str:
    """Return the absolute `path` as valid Unicode, which a file name need not be."""
    return os.fsencode(path.expanduser().absolute()).decode(errors="replace")


def is_url(location: str) -> bool:
    """Return whether `location` is a web URL, or starts with a variable that holds one."""
    return is_web_url(location) or has_variable_prefix(location)


def list_input_files(directory: Path, output_directory: Path) -> list[Path]:
    """List the news files under `directory`, except hidden files and the pipeline's output."""
    root = directory.resolve()
    managed_paths = (output_directory.resolve() / name for name in ("raw", "articles"))
    excluded_paths = [path for path in managed_paths if root in path.parents]
    return sorted(
        path
        for path in directory.rglob("*")
        if path.suffix.lower() in FILE_SUFFIXES
        and not any(part.startswith(".") for part in path.relative_to(directory).parts)
        and not any(map((root / path.relative_to(directory)).is_relative_to, excluded_paths))
        and not path.is_dir()
    )


def _expand_input(value: Input) -> Iterator[Source]:
    """Yield the source that `value` names, or each feed of an OPML file."""
    location = value.location.strip()
    if is_url(location):
        yield Source(value.name or get_source_name(location), location, get_source_id(location))
        return
    path = Path(value.location).expanduser()
    if _URL_WITHOUT_WEB_SCHEME.match(location) and not os.path.exists(path):  # noqa: PTH110
        raise UsageError("a URL in --input or feeds must start with https:// or http://")
    if path.suffix.lower() == ".opml" or _has_opml_root(path):
        yield from _read_opml(path)
    else:
        yield Source(format_path(path), os.fspath(path))


def _has_opml_root(path: Path) -> bool:
    """Return whether `path` is an OPML file named `.xml`, as some feed readers export it."""
    if path.suffix.lower() != ".xml" or not path.is_file() or not os.access(path, os.R_OK):
        return False
    with path.open("rb") as file:
        return b"<opml" in file.read(512)


def _read_opml(path: Path) -> Iterator[Source]:
    """Yield the feeds of an OPML file. It can name only web URLs, and no variables."""
    from bing_news.ingestion.formats import decode_body
    from bing_news.ingestion.xml_document import parse_xml

    try:
        root = parse_xml(decode_body(path.read_bytes()))
    except PipelineError as error:
        raise UsageError(f"{path}: {error}") from None
    outlines = [] if root is None else root.iter("{*}outline")
    has_feed = False
    for outline in outlines:
        attributes = {name.lower(): value.strip() for name, value in outline.attrib.items()}
        url = re.sub("^feed://", "https://", attributes.get("xmlurl", ""))
        if is_web_url(url):
            title = attributes.get("title") or attributes.get("text") or ""
            # Readers use the URL as the title of a feed that has none.
            name = title if title and "/" not in title else get_source_name(url)
            has_feed = True
            yield Source(name, url, get_source_id(url), is_template=False)
        elif url:
            log.warning("%s, line %d: skipped an xmlUrl that is not HTTP", path, outline.sourceline)
    if not has_feed:
        raise UsageError(f"{path} has no outline element with an http or https xmlUrl")
