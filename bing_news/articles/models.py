"""Articles in memory. Timestamps are microseconds since the epoch.

A *copy* is one entry of one response. An *article* is a row of the table: all the copies that
`identity.py` finds to be the same. `Provenance` and its parts are stored as JSON arrays, so their
field order is stored format.
"""

import zlib
from datetime import UTC, datetime, timedelta

import msgspec

MICROSECONDS_PER_DAY = 86_400_000_000


class ResponseInfo(msgspec.Struct, frozen=True):
    """What the copies of one response have in common.

    `origin` is the identity that the feed declares. `feed` is the scope of its GUIDs: the source
    id of a URL, and for a file the origin, so that saved versions of a feed are one feed.
    """

    source: str
    feed: str
    origin: str
    site: str
    is_file: bool
    received_at: int
    updated_at: int | None = None


class Copy(msgspec.Struct, gc=False):
    """A cleaned entry. `link` and `fragment` are the result of `canonicalize_url(url)`."""

    response: ResponseInfo
    title: str | None = None
    description: str | None = None
    category: str | None = None
    image: str | None = None
    url: str | None = None
    provider: str | None = None
    published_at: int | None = None
    article_image: str | None = None
    guid: str | None = None
    updated_at: int | None = None
    overlap: int = 0
    is_attachment: bool = False
    link: str = ""
    fragment: str = ""


class Sighting(msgspec.Struct, array_like=True, gc=False):
    """How one feed identifies an article."""

    feed: str
    origin: str
    guid: str | None
    link: str
    fragment: str
    title_checksum: int
    content_checksum: int


class Version(msgspec.Struct, array_like=True, gc=False):
    """The copy that an article's content comes from. Any feed can replace an empty `origin`."""

    feed: str
    origin: str
    source_checksum: int
    is_file: bool
    is_publisher: bool
    received_at: int
    feed_updated_at: int | None
    updated_at: int | None
    published_at: int | None


class Provenance(msgspec.Struct, array_like=True, gc=False):
    """What is needed to match later copies to an article, and to order them."""

    version: Version
    sightings: list[Sighting]
    superseded_checksums: tuple[int, ...] = ()


class Article(msgspec.Struct, gc=False, omit_defaults=True):
    """A row of the table, without the columns that are derived when it is written."""

    canonical_url: str
    provenance: Provenance
    source: str
    sources: tuple[str, ...]
    first_seen: int
    title: str | None = None
    description: str | None = None
    category: str | None = None
    image: str | None = None
    url: str | None = None
    provider: str | None = None
    published_at: int | None = None
    article_image: str | None = None
    language: str | None = None
    sentiment: str | None = None
    sentiment_score: float | None = None
    scorer: str | None = None
    topics: tuple[str, ...] = ()
    story_id: str | None = None

    @property
    def headline(self) -> str | None:
        """The text that is scored and compared between stories."""
        return self.title or self.description


def compute_checksum(text: str | None) -> int:
    """Return the CRC-32 of `text`."""
    return zlib.crc32(text.encode()) if text else 0


def list_match_keys(sightings: list[Sighting] | list[Copy]) -> list[int]:
    """Return the checksums of the links and GUIDs of `sightings`."""
    texts = {text for sighting in sightings for text in (sighting.link, sighting.guid) if text}
    return sorted(map(compute_checksum, texts))


def to_microseconds(timestamp: datetime) -> int:
    """Convert `timestamp` to microseconds since the epoch."""
    return (timestamp - datetime.fromtimestamp(0, UTC)) // timedelta(microseconds=1)
