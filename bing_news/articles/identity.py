"""Decide which article a copy belongs to.

1. One GUID in one feed is one article, whatever its link.
2. Different entries of one feed are different articles, even if they have the same link.
3. Otherwise copies with the same canonical link are one article. Where several articles have
   that link, the title or the fragment must agree too.
"""

from collections import defaultdict
from collections.abc import Iterable

from bing_news.articles.models import Article, Copy, Sighting, compute_checksum
from bing_news.ingestion.models import BING_ORIGIN, Overlap
from bing_news.text import compute_digest

# A feed that invents a GUID on each fetch must not make a row grow without bound.
_MAX_SIGHTINGS = 64

type _Variants = dict[tuple[Overlap, object], list[Article]]


class ArticleIndex:
    """Articles by key, link and GUID. It must hold every stored article that a copy can match."""

    def __init__(self, articles: Iterable[Article] = ()) -> None:
        self.articles: dict[str, Article] = {}
        self._by_guid: dict[str, list[Article]] = defaultdict(list)
        self._by_link: dict[str, list[Article]] = defaultdict(list)
        # Built only for the links that several entries share.
        self._variants_by_link: dict[str, _Variants] = {}
        for article in articles:
            self.add_article(article)

    def add_article(self, article: Article) -> None:
        """Index an article and its sightings."""
        self.articles[article.canonical_url] = article
        known: list[Sighting] = []
        for sighting in article.provenance.sightings:
            self._index_sighting(article, sighting, known)
            known.append(sighting)

    def add_sighting(self, article: Article, sighting: Sighting) -> None:
        """Record `sighting` in `article`, in place of an earlier one of the same entry."""
        sightings = article.provenance.sightings
        self._index_sighting(article, sighting, sightings)
        address = (sighting.feed, sighting.link, sighting.fragment)
        for position, known in enumerate(sightings):
            has_same_guid = known.guid in (None, sighting.guid)
            if has_same_guid and (known.feed, known.link, known.fragment) == address:
                sightings[position] = sighting
                return
        sightings.append(sighting)
        # The first sighting stays, because the article's key was made from its link.
        del sightings[1 : max(1, len(sightings) - _MAX_SIGHTINGS)]

    def find_article(self, sighting: Sighting, overlap: int) -> Article | None:
        """Return the article of `sighting`, or None if it is new."""
        for article in self._by_guid.get(sighting.guid or "", ()):
            if any(_has_same_guid(known, sighting) for known in article.provenance.sightings):
                return article
        candidates = self._by_link.get(sighting.link, [])
        if len(candidates) > 1 or (candidates and overlap):
            candidates = self._list_variants(sighting, overlap)
        if sighting.origin == BING_ORIGIN:
            return candidates[0] if candidates else None
        foreign_article = None
        for article in candidates:
            own = [s for s in article.provenance.sightings if _is_same_feed(s, sighting)]
            if any(_is_same_entry(known, sighting) for known in own):
                return article
            if not own:
                foreign_article = foreign_article or article
        return foreign_article

    def create_key(self, sighting: Sighting) -> str:
        """Return an unused key for a new article: its link, made unique by a fragment."""
        link = sighting.link
        if link and link not in self.articles:
            return link
        prefix = f"{link}#" if link else "urn:bing-news:"
        suffix = sighting.fragment
        while not suffix or prefix + suffix in self.articles:
            suffix = compute_digest(suffix, sighting.feed, sighting.guid, sighting.content_checksum)
        return prefix + suffix

    def _list_variants(self, sighting: Sighting, overlap: int) -> list[Article]:
        """Return the articles with the link of `sighting` that also agree in what sets it apart."""
        variants = self._variants_by_link.get(sighting.link)
        if variants is None:
            variants = self._variants_by_link[sighting.link] = defaultdict(list)
            for article in self._by_link[sighting.link]:
                for known in article.provenance.sightings:
                    if known.link == sighting.link:
                        _add_variant(variants, article, known)
        fragment_key, title_key, content_key = _get_variant_keys(sighting)
        if overlap == Overlap.TITLE:
            return variants[content_key]
        is_fragment_unique = overlap < Overlap.FRAGMENT and len(variants[fragment_key]) == 1
        return variants[title_key] + (variants[fragment_key] if is_fragment_unique else [])

    def _index_sighting(self, article: Article, sighting: Sighting, known: list[Sighting]) -> None:
        """Index `article` under what `sighting` adds to the `known` sightings."""
        if sighting.guid and sighting.guid not in [other.guid for other in known]:
            self._by_guid[sighting.guid].append(article)
        if sighting.link and sighting.link not in [other.link for other in known]:
            self._by_link[sighting.link].append(article)
        if sighting.link in self._variants_by_link:
            _add_variant(self._variants_by_link[sighting.link], article, sighting)


def create_sighting(copy: Copy) -> Sighting:
    """Return the identity of `copy`."""
    response = copy.response
    return Sighting(
        response.feed,
        response.origin,
        copy.guid,
        copy.link,
        copy.fragment,
        compute_checksum((copy.title or copy.description or "").casefold()),
        compute_checksum(f"{copy.title}\0{copy.description}\0{copy.published_at}"),
    )


def _get_variant_keys(sighting: Sighting) -> list[tuple[Overlap, object]]:
    """Return what distinguishes `sighting` at each level of overlap."""
    return [
        (Overlap.LINK, sighting.fragment),
        (Overlap.FRAGMENT, sighting.title_checksum),
        (Overlap.TITLE, sighting.content_checksum),
    ]


def _add_variant(variants: _Variants, article: Article, sighting: Sighting) -> None:
    """Index `article` in `variants`. Only recent entries are checked for a repeat, for speed."""
    for key in _get_variant_keys(sighting):
        if all(known is not article for known in variants[key][-_MAX_SIGHTINGS:]):
            variants[key].append(article)


def _is_same_feed(first: Sighting, second: Sighting) -> bool:
    """Return whether both come from one URL, or one is a saved file of the other's feed."""
    return first.feed in (second.feed, second.origin) or first.origin == second.feed


def _has_same_guid(known: Sighting, sighting: Sighting) -> bool:
    """Apply rule 1. Without a link, the GUID also survives a change of the feed's URL."""
    return known.guid == sighting.guid and (
        _is_same_feed(known, sighting) or (not sighting.link and known.origin == sighting.origin)
    )


def _is_same_entry(known: Sighting, sighting: Sighting) -> bool:
    """Apply rule 2. Some publishers repeat an unchanged article under a new GUID."""
    if (known.link, known.fragment) != (sighting.link, sighting.fragment):
        return False
    return not (known.guid and sighting.guid) or known.content_checksum == sighting.content_checksum
