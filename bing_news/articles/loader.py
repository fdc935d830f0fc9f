"""The clean step: compute the change that some responses make to the table, and commit it."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass, field

import msgspec
import pyarrow as pa

from bing_news.articles.identity import ArticleIndex
from bing_news.articles.models import (
    MICROSECONDS_PER_DAY,
    Article,
    Copy,
    compute_checksum,
    list_match_keys,
)
from bing_news.articles.reader import ArticleReader, quote_literal
from bing_news.articles.removals import Removals
from bing_news.articles.schema import KEY_COLUMN
from bing_news.articles.stories import WINDOW_DAYS, assign_story_ids, get_timestamp
from bing_news.articles.topics import Topic, TopicMatcher
from bing_news.articles.versions import get_content, merge_copies
from bing_news.articles.writer import ArticleWriter, build_arrow_schema


@dataclass
class ChangeSet:
    """One commit. Of the `modified` articles, `updated_count` have new content."""

    added: list[Article] = field(default_factory=list)
    modified: list[Article] = field(default_factory=list)
    updated_count: int = 0
    deleted_keys: set[str] = field(default_factory=set)


class ArticleLoader:
    """Plans and commits changes to the table."""

    def __init__(
        self, reader: ArticleReader, writer: ArticleWriter, topics: Mapping[str, Topic]
    ) -> None:
        self._reader, self._writer = reader, writer
        self._topic_matcher = TopicMatcher(topics)

    def plan_merge(self, copies: list[Copy], removals: Removals) -> tuple[ChangeSet, list[str]]:
        """Return the change that `copies` make, and the key of each one's article."""
        stored = []
        if copies and self._reader.has_table():
            stored = self._reader.read_matching_articles(list_match_keys(copies))
        removed_keys = {article.canonical_url for article in removals.articles}
        snapshots = {
            article.canonical_url: (msgspec.msgpack.encode(article), get_content(article))
            for article in stored
        }
        index = ArticleIndex([*stored, *deepcopy(removals.articles)])
        keys = merge_copies(index, copies)
        changes = ChangeSet()
        for key, article in index.articles.items():
            if key in removed_keys:
                continue
            if key not in snapshots:
                changes.added.append(article)
            elif msgspec.msgpack.encode(article) != snapshots[key][0]:
                changes.modified.append(article)
                changes.updated_count += get_content(article) != snapshots[key][1]
        # After a change of the topics, `relabel_topics` updates the other articles.
        for article in changes.added + changes.modified:
            article.topics = self._topic_matcher.find_topics(article.title, article.description)
        return changes, keys

    def restrict_to_keys(
        self, changes: ChangeSet, keys: Collection[str], retained_sources: Sequence[str]
    ) -> None:
        """Make `changes` remove every article but those of `keys` and `retained_sources`."""
        retained_keys = set(keys)
        if retained_sources:
            retained_keys |= self._reader.list_keys(build_source_condition(retained_sources))
        changes.added = [a for a in changes.added if a.canonical_url in retained_keys]
        self.delete_articles(changes, self._reader.list_keys("true") - retained_keys)

    def delete_articles(self, changes: ChangeSet, keys: set[str]) -> None:
        """Add the deletion of `keys` to `changes`."""
        changes.deleted_keys |= keys
        changes.modified = [a for a in changes.modified if a.canonical_url not in keys]
        changes.updated_count = min(changes.updated_count, len(changes.modified))

    def plan_removals(self, removals: Removals) -> ChangeSet:
        """Return the change that takes `removals` out of the table.

        An article that another source also carried stays, and that source can then change it.
        """
        changes = ChangeSet()
        if removals.articles:
            keys = ", ".join(quote_literal(article.canonical_url) for article in removals.articles)
            changes.deleted_keys = self._reader.list_keys(f"{KEY_COLUMN} in ({keys})")
        if not (removals.sources and self._reader.has_table()):
            return changes
        for article in self._reader.read_articles(build_source_condition(removals.sources)):
            sources = tuple(s for s in article.sources if not removals.is_source_removed(s))
            if not sources or article.canonical_url in changes.deleted_keys:
                changes.deleted_keys.add(article.canonical_url)
                continue
            article.source, article.sources = sources[0], sources
            version = article.provenance.version
            if version.source_checksum not in map(compute_checksum, sources):
                version.origin = ""
            changes.modified.append(article)
        return changes

    def commit_changes(self, changes: ChangeSet) -> None:
        """Assign stories to the added articles, and write `changes` in one commit."""
        if not self._reader.has_table():
            assign_story_ids(changes.added, [])
            self._writer.replace_table(changes.added)
        elif changes.added or changes.modified or changes.deleted_keys:
            days = _list_story_days(changes.added)
            assign_story_ids(changes.added, self._reader.read_story_headlines(days) if days else [])
            self._writer.merge_articles(changes.added + changes.modified, changes.deleted_keys)

    def relabel_topics(self) -> int:
        """Match the topics against every stored article, and return how many changed."""
        sql = f"select {KEY_COLUMN}, title, description, topics from articles"
        rows = [
            {KEY_COLUMN: row[KEY_COLUMN], "topics": topics}
            for row in self._reader.iterate_rows(sql)
            if (topics := list(self._topic_matcher.find_topics(row["title"], row["description"])))
            != row["topics"]
        ]
        if rows:
            schema = build_arrow_schema([KEY_COLUMN, "topics"])
            self._writer.update_columns(pa.Table.from_pylist(rows, schema))
        return len(rows)


def build_source_condition(names: Iterable[str]) -> str:
    """Return an SQL condition for articles from the sources `names`, or from files under them."""
    sources = "chr(10) || array_to_string(sources, chr(10)) || chr(10)"
    return " or ".join(
        f"strpos({sources}, chr(10) || {quote_literal(name)} || {end}) > 0"
        for name in names
        for end in ("chr(10)", "'/'")
    )


def _list_story_days(articles: Iterable[Article]) -> set[int]:
    """Return the days on which a story that one of `articles` can join has articles.

    The range goes back two windows, so that each such story's first article is included.
    """
    days = {get_timestamp(article) // MICROSECONDS_PER_DAY for article in articles}
    return {day + offset for day in days for offset in range(-2 * WINDOW_DAYS, WINDOW_DAYS + 1)}
