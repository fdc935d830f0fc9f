"""Label articles with the topics whose terms they contain as whole words."""

import re
from collections.abc import Iterable, Mapping

import msgspec

from bing_news.text import remove_accents

# Thai, Japanese and Chinese are written without spaces, so their characters are word boundaries.
_WORD_CHARACTER = r"[^\W_\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff]"


class Topic(msgspec.Struct, forbid_unknown_fields=True):
    """An article has the topic if it has a term of `include` and none of `exclude`."""

    include: list[str]
    exclude: list[str] = []


class TopicMatcher:
    """Matches `topics` regardless of letter case and accents."""

    def __init__(self, topics: Mapping[str, Topic]) -> None:
        self._patterns = [
            (name, _compile_terms(topic.include), topic.exclude and _compile_terms(topic.exclude))
            for name, topic in sorted(topics.items())
        ]

    def find_topics(self, title: str | None, description: str | None) -> tuple[str, ...]:
        """Return the sorted names of the topics of an article."""
        if not self._patterns:
            return ()
        text = remove_accents(f"{title or ''}\n{description or ''}").casefold()
        return tuple(
            name
            for name, included, excluded in self._patterns
            if included.search(text) and not (excluded and excluded.search(text))
        )


def _compile_terms(terms: Iterable[str]) -> re.Pattern[str]:
    """Return a pattern for any of `terms` as whole words. A space also matches a hyphen."""
    alternatives = []
    for term in terms:
        term = remove_accents(term).casefold().strip()
        first, rest = re.escape(term[0]), "[ -]".join(map(re.escape, re.split(r"[\s-]+", term[1:])))
        # The look-behind follows the first character, so that `re` can scan for that literal.
        start = f"(?<!{_WORD_CHARACTER}.)" if re.match(_WORD_CHARACTER, term[0]) else ""
        end = f"(?!{_WORD_CHARACTER})" if re.match(_WORD_CHARACTER, term[-1]) else ""
        alternatives.append(first + start + rest + end)
    return re.compile("|".join(alternatives))
