"""The entries of a parsed response. Every format is converted to the shape of Bing News v7."""

from dataclasses import dataclass, field
from enum import IntEnum
from typing import Annotated

import msgspec

# All Bing responses count as one feed, in which only the canonical URL identifies an article.
BING_ORIGIN = "bing"


class BingModel(msgspec.Struct, rename="camel", omit_defaults=True, gc=False):
    """A v7 object. Fields that the table does not use are ignored."""


class Thumbnail(BingModel):
    """A scaled image."""

    content_url: str | None = None


class Image(BingModel):
    """An article's image or a provider's logo."""

    content_url: str | None = None
    thumbnail: Thumbnail | None = None


class Provider(BingModel):
    """A publisher."""

    name: str | None = None
    image: Image | None = None


class Entry(BingModel):
    """One item of a response. `name` and `description` can contain HTML."""

    url: str | None = None
    name: str | None = None
    description: str | None = None
    category: str | None = None
    date_published: str | None = None
    image: Image | None = None
    provider: list[Provider] | None = None


class BingEntry(Entry):
    """An item of a v7 response, which must have a URL."""

    url: Annotated[str, msgspec.Meta(pattern=r"\S")] = msgspec.field()


class Overlap(IntEnum):
    """How much of an entry's identity a different entry of the same response also has."""

    NONE = 0
    LINK = 1
    FRAGMENT = 2  # the link and its fragment
    TITLE = 3  # the link, its fragment and the title


class FeedEntry(Entry):
    """An item of an RSS, Atom or JSON feed. `is_attachment` means that `url` is not a page."""

    guid: str | None = None
    date_updated: str | None = None
    overlap: Overlap = Overlap.NONE
    is_attachment: bool = False


@dataclass
class ParsedResponse:
    """The content of one response.

    `origin` is a digest of the identity that a feed declares, and `site` is the host of its home
    page. `positions` has the index in the document of each feed entry. `skipped` has the
    position and the cause of each unusable item.
    """

    suffix: str
    entries: list[Entry] = field(default_factory=list)
    skipped: list[str] = field(default_factory=list)
    positions: list[int] = field(default_factory=list)
    origin: str = BING_ORIGIN
    site: str = ""
    updated_at: str | None = None
    has_reused_guids: bool = False
    total_estimate: int | None = None


def build_image(url: str | None) -> Image | None:
    """Wrap the URL of an image as v7 does."""
    return Image(thumbnail=Thumbnail(url)) if url else None
