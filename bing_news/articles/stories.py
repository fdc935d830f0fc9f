"""Group the articles that report one story, by the words of their headlines.

A story is represented by its first article. A later article joins it if it appears within
`WINDOW_DAYS` and its headline has nearly the same words. Candidates come from an inverted index
(prefix filtering), so the work per article is bounded, however many articles there are.
"""

import math
import re
from collections import defaultdict, deque
from collections.abc import Iterable, Sequence
from functools import lru_cache
from itertools import chain, combinations
from typing import NamedTuple

import msgspec
import numpy as np

from bing_news.articles.models import MICROSECONDS_PER_DAY, Article
from bing_news.text import compute_digest, remove_accents

WINDOW_DAYS = 3

_WINDOW_MICROSECONDS = WINDOW_DAYS * MICROSECONDS_PER_DAY
_MIN_JACCARD_SIMILARITY = 0.65
_MIN_WORDS = 3
_MAX_WORDS = 24
_MAX_HEADLINE_LENGTH = 300
_MAX_STORIES_PER_KEY = 8
_MIN_LENGTH_BEFORE_SUFFIX = 30
_WORD = re.compile(r"\d+(?:[.,]\d+)*|[^\W\d_]+(?:'t\b)?")
# The look-behind follows the separator, so that `re` can scan for that character.
_SUFFIX = re.compile(r"[-|\u2013\u2014](?<=\s.)\s([^|\u2013\u2014]{2,40})$")
_STOP_WORDS = frozenset(
    "a an the and or of to in on at by for from with as is are was were be been has have had will "  # noqa: SIM905
    "it its this that s after over amid into says say said breaking update exclusive".split()
)
_NEGATIONS = frozenset({"no", "not", "never", "without", "deny", "denies", "denied"})
_UPWARD_WORDS = (
    "rise rose up gain jump soar surge climb high higher raise profit win won beat approve"
)
_DOWNWARD_WORDS = "fall fell down drop plunge slump sink low lower cut loss lose lost miss reject"


class StoryHeadline(NamedTuple):
    """The headline of a stored article, and the time at which it was published or first seen."""

    story_id: str
    timestamp: int
    headline: str | None
    provider: str | None


class _Story(msgspec.Struct, eq=False, gc=False):
    """The time and the stems of a story's first article. A new story gets its id last."""

    timestamp: int
    words: frozenset[str]
    names: frozenset[str]
    numbers: frozenset[str]
    story_id: str | None = None


class _Signature(msgspec.Struct, gc=False):
    """The stemmed words of a headline, and those of them that are names or numbers.

    `equal_stories` and `posting_lists` are the lists of the index for its words and for each of
    its prefix pairs, so that a repeated headline needs no lookup. Each has the latest stories.
    """

    words: frozenset[str]
    names: frozenset[str]
    numbers: frozenset[str]
    equal_stories: list[_Story]
    posting_lists: list[list[_Story]]


def get_timestamp(article: Article) -> int:
    """Return the time at which `article` was published, or else first seen."""
    return article.published_at or article.first_seen


def assign_story_ids(articles: Sequence[Article], stored: Iterable[StoryHeadline]) -> None:
    """Set `story_id` on the new `articles`. The ids of `stored` articles never change."""
    index = _StoryIndex()
    first_headlines: dict[str, StoryHeadline] = {}
    for item in sorted(stored, key=lambda item: item.timestamp):
        first_headlines.setdefault(item.story_id, item)
    # In order of time, the few stories that the index keeps for a key are the relevant ones.
    upcoming = deque(first_headlines.values())
    # The loop touches no article, because random access to them would miss the processor's cache.
    signatures = [index.get_signature(article.headline, article.provider) for article in articles]
    timestamps = np.fromiter(map(get_timestamp, articles), np.int64)
    order = timestamps.argsort(kind="stable")
    stories, is_first = [], []
    for position, timestamp in zip(order.tolist(), timestamps[order].tolist(), strict=True):
        while upcoming and upcoming[0].timestamp <= timestamp + _WINDOW_MICROSECONDS:
            item = upcoming.popleft()
            signature = index.get_signature(item.headline, item.provider)
            _add_story(signature, item.timestamp).story_id = item.story_id
        story = _find_story(signatures[position], timestamp)
        is_first.append(story is None)
        stories.append(story or _add_story(signatures[position], timestamp))
    ranks = order.argsort().tolist()
    for article, rank in zip(articles, ranks, strict=True):
        if is_first[rank]:
            stories[rank].story_id = compute_digest(article.canonical_url)
    for article, rank in zip(articles, ranks, strict=True):
        article.story_id = stories[rank].story_id


class _StoryIndex:
    """Stories by their exact words, and by pairs of their longest words."""

    def __init__(self) -> None:
        self._by_words: dict[frozenset[str], list[_Story]] = defaultdict(list)
        self._by_pair: dict[tuple[str, str], list[_Story]] = defaultdict(list)
        self._signatures: dict[str, _Signature] = {}

    def get_signature(self, headline: str | None, provider: str | None) -> _Signature:
        """Return the signature of `headline`, without an outlet's name at its end."""
        headline = _remove_outlet_name((headline or "")[:_MAX_HEADLINE_LENGTH], provider)
        signature = self._signatures.get(headline)
        if signature is None:
            words, names, numbers = _tokenize_headline(headline)
            posting_lists = list(map(self._by_pair.__getitem__, _list_prefix_pairs(words)))
            signature = _Signature(words, names, numbers, self._by_words[words], posting_lists)
            self._signatures[headline] = signature
        return signature


def _add_story(signature: _Signature, timestamp: int) -> _Story:
    """Return a new story. It is indexed unless its headline is too short to identify it."""
    story = _Story(timestamp, signature.words, signature.names, signature.numbers)
    if len(signature.words) >= _MIN_WORDS:
        for stories in (signature.equal_stories, *signature.posting_lists):
            stories.append(story)
            if len(stories) > _MAX_STORIES_PER_KEY:
                del stories[0]
    return story


def _find_story(signature: _Signature, timestamp: int) -> _Story | None:
    """Return the story within the time window that is most similar to `signature`."""
    for story in signature.equal_stories:
        if abs(story.timestamp - timestamp) <= _WINDOW_MICROSECONDS:
            return story
    words, names, numbers = signature.words, signature.names, signature.numbers
    best_story, best_similarity = None, _MIN_JACCARD_SIMILARITY
    for story in dict.fromkeys(chain.from_iterable(signature.posting_lists)):
        # If each headline has a number, or a name, that the other lacks, the reports differ.
        if (
            (numbers <= story.numbers or story.numbers <= numbers)
            and (names <= story.words or story.names <= words)
            and abs(story.timestamp - timestamp) <= _WINDOW_MICROSECONDS
        ):
            similarity = len(words & story.words) / len(words | story.words)
            if similarity > best_similarity and not _has_opposite_meaning(words, story.words):
                best_story, best_similarity = story, similarity
    return best_story


def _list_prefix_pairs(words: frozenset[str]) -> list[tuple[str, str]]:
    """Return index keys, of which any two sufficiently similar sets of words share one.

    Two sets that share `overlap` words have two of them among their first
    `len - overlap + 2` words, in any fixed order. Long words go first, because they are rarer.
    """
    overlap = math.ceil(_MIN_JACCARD_SIMILARITY * len(words))
    prefix = sorted(sorted(words), key=len, reverse=True)[: len(words) - overlap + 2]
    return list(combinations(prefix, 2))


def _has_opposite_meaning(first: frozenset[str], second: frozenset[str]) -> bool:
    """Return whether the words of two similar headlines differ in a negation or a direction."""
    only_first, only_second = first - second, second - first
    if "not" in only_first | only_second:
        return True
    return any(
        left & _UPWARD_STEMS and right & _DOWNWARD_STEMS
        for left, right in ((only_first, only_second), (only_second, only_first))
    )


def _remove_outlet_name(headline: str, provider: str | None) -> str:
    """Return `headline` without a suffix that names an outlet."""
    if match := _SUFFIX.search(headline):
        end = match.start() - 1
        if _is_outlet_name(match[1], provider, end):
            return headline[:end]
    return headline


def _is_outlet_name(suffix: str, provider: str | None, position: int) -> bool:
    """Return whether `suffix` names the provider, or is a short name after a long headline."""
    words = suffix.split()
    is_name = len(words) <= 4 and all(word[0].isupper() for word in words[:1] + words[-1:])
    return suffix.casefold() in (provider or "").casefold() or (
        is_name and position >= _MIN_LENGTH_BEFORE_SUFFIX
    )


def _tokenize_headline(headline: str) -> tuple[frozenset[str], frozenset[str], frozenset[str]]:
    """Return the stems of all words of `headline`, of its names, and of its numbers.

    Its first word is taken as a name, as is a capitalized one.
    """
    tokens = [t for t in _WORD.findall(remove_accents(headline)) if t.lower() not in _STOP_WORDS]
    del tokens[_MAX_WORDS:]
    is_sentence_case = any(map(str.islower, tokens))
    names = tokens[:1] + [token for token in tokens if is_sentence_case and token[0].isupper()]
    return (
        frozenset(map(_stem_word, tokens)),
        _stem_words(tuple(names)),
        _stem_words(tuple([token for token in tokens if token[0].isdigit()])),
    )


@lru_cache(maxsize=65_536)
def _stem_words(words: tuple[str, ...]) -> frozenset[str]:
    """Return the stems of `words`. Headlines with equal names or numbers share the set."""
    return frozenset(map(_stem_word, words))


@lru_cache(maxsize=65_536)
def _stem_word(word: str) -> str:
    """Remove English inflection and thousands separators from `word`."""
    word = word.casefold().replace(",", "")
    if word in _NEGATIONS or word.endswith("'t"):
        return "not"
    return re.sub(r"(?<=\w{3})(?:ing|ed|es|e|(?<!s)s)$", "", word)


_UPWARD_STEMS = frozenset(map(_stem_word, _UPWARD_WORDS.split()))
_DOWNWARD_STEMS = frozenset(map(_stem_word, _DOWNWARD_WORDS.split()))
