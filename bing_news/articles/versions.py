"""Fold copies into articles. Only a newer copy from an article's own origin changes it."""

from collections.abc import Iterable
from operator import attrgetter

from bing_news.articles.identity import ArticleIndex, create_sighting
from bing_news.articles.models import Article, Copy, Provenance, Version, compute_checksum
from bing_news.urls import canonicalize_url, get_site

# The fields that a newer copy replaces if it has them.
_MUTABLE_FIELDS = ("title", "description", "category", "image", "provider", "article_image")
_CONTENT_GETTER = attrgetter("url", "published_at", *_MUTABLE_FIELDS)
_MAX_SUPERSEDED_TEXTS = 16


def merge_copies(index: ArticleIndex, copies: Iterable[Copy]) -> list[str]:
    """Merge `copies`, in order of arrival, into `index`. Return the key of each one's article.

    Merging the same copies again changes nothing, so a load can be repeated after a kill.
    """
    keys = []
    for copy in copies:
        sighting = create_sighting(copy)
        if article := index.find_article(sighting, copy.overlap):
            index.add_sighting(article, sighting)
            _merge_copy(article, copy)
        else:
            source = copy.response.source
            article = Article(
                index.create_key(sighting),
                Provenance(_create_version(copy), [sighting]),
                source,
                (source,),
                copy.response.received_at,
            )
            _replace_content(article, copy)
            index.add_article(article)
        keys.append(article.canonical_url)
    return keys


def get_content(article: Article) -> tuple[object, ...]:
    """Return the fields whose change counts as an update of `article`."""
    return _CONTENT_GETTER(article)


def _merge_copy(article: Article, copy: Copy) -> None:
    """Record the source of `copy`, and apply its content if it has authority and is newer."""
    if copy.response.source not in article.sources:
        article.sources += (copy.response.source,)
    provenance, headline = article.provenance, article.headline
    current, version = provenance.version, _create_version(copy)
    if current.feed == version.feed or current.origin in (version.origin, ""):
        # The earliest date stays, so that a restamped entry does not move to another day.
        dates = (article.published_at, copy.published_at)
        article.published_at = min((date for date in dates if date is not None), default=None)
        if not current.origin or _is_newer(version, provenance, _compute_text_checksum(copy)):
            _update_content(article, copy, version)
    elif version.is_publisher and not current.is_publisher:
        _replace_content(article, copy)
        provenance.version = version
    if article.headline != headline:
        article.language = article.sentiment = article.sentiment_score = article.scorer = None


def _is_newer(version: Version, provenance: Provenance, text_checksum: int) -> bool:
    """Compare two versions from one origin by the most reliable evidence that both have."""
    current = provenance.version
    for new_time, current_time in (
        (version.updated_at, current.updated_at),
        (version.feed_updated_at, current.feed_updated_at),
    ):
        if new_time and current_time and new_time != current_time:
            return new_time > current_time
    if version.received_at < current.received_at:
        return False
    if version.source_checksum == current.source_checksum:
        return True
    if version.published_at and current.published_at not in (None, version.published_at):
        return version.published_at > (current.published_at or 0)
    is_saved_copy_of_live_feed = version.is_file and not current.is_file
    return not is_saved_copy_of_live_feed and text_checksum not in provenance.superseded_checksums


def _update_content(article: Article, copy: Copy, version: Version) -> None:
    """Apply the fields that the newer `copy` has."""
    provenance = article.provenance
    previous_content, previous_checksum = get_content(article), _compute_text_checksum(article)
    for name in _MUTABLE_FIELDS:
        setattr(article, name, getattr(copy, name) or getattr(article, name))
    if copy.url and copy.url != article.url and copy.link != canonicalize_url(article.url or "")[0]:
        article.url = copy.url
    current = provenance.version
    is_revision = not current.origin or (version.updated_at or 0) > (current.updated_at or 0)
    if is_revision or get_content(article) != previous_content:
        provenance.version = version
    checksums = {*provenance.superseded_checksums[-_MAX_SUPERSEDED_TEXTS:], previous_checksum}
    provenance.superseded_checksums = tuple(sorted(checksums - {_compute_text_checksum(article)}))


def _replace_content(article: Article, copy: Copy) -> None:
    """Set all the content of `article` from `copy`."""
    article.title, article.description = copy.title, copy.description
    article.category, article.provider = copy.category, copy.provider
    article.image, article.article_image = copy.image, copy.article_image
    article.url, article.published_at = copy.url, copy.published_at


def _create_version(copy: Copy) -> Version:
    """Describe where and when `copy` was published."""
    response = copy.response
    return Version(
        response.feed,
        response.origin,
        compute_checksum(response.source),
        response.is_file,
        bool(response.site) and _is_same_site(response.site, get_site(copy.link)),
        response.received_at,
        response.updated_at,
        copy.updated_at,
        copy.published_at,
    )


def _is_same_site(first: str, second: str) -> bool:
    """Return whether two hosts are equal, or one is a subdomain of the other."""
    return f".{first}".endswith(f".{second}") or f".{second}".endswith(f".{first}")


def _compute_text_checksum(item: Article | Copy) -> int:
    """Return the checksum of a title and a description."""
    return compute_checksum(f"{item.title}\0{item.description}")
