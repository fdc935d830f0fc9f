"""Migrate an output directory from format version 1. Each step can be repeated after a kill.

Version 1 keyed articles on their URL alone, and stored source URLs with few parts masked. The
table is therefore derived again from `raw/`, which recovers the entries that were merged.
"""

import html
import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cache
from itertools import chain
from pathlib import Path
from typing import Any

from bing_news.articles.identity import ArticleIndex
from bing_news.articles.models import Article, Copy, ResponseInfo, to_microseconds
from bing_news.articles.reader import ArticleReader
from bing_news.articles.score_cache import PAID_SCORERS, store_predictions
from bing_news.articles.staging import Batch, parse_stored_responses
from bing_news.articles.stories import assign_story_ids
from bing_news.articles.versions import merge_copies
from bing_news.articles.writer import ArticleWriter
from bing_news.ingestion.formats import decode_body, parse_with_shortest_base_url
from bing_news.ingestion.models import BING_ORIGIN, Entry, Provider, build_image
from bing_news.ingestion.raw_store import RawResponseStore, StoredResponse
from bing_news.ingestion.redaction import Redactor, get_source_id, get_source_name
from bing_news.sentiment.base import SentimentPrediction
from bing_news.urls import is_web_url
from etl_common.errors import PipelineError

# Version 1 ignored this parameter, so it merged the links that differ only in it.
_CMP_PARAMETER = re.compile(r"(?<=[?&])cmp=[^&#]*&?", re.IGNORECASE)

type _Row = dict[str, Any]


@dataclass
class MigratedTable:
    """The articles in the current format, and the settings that the old table implies."""

    articles: list[Article]
    scorer: str | None
    complete_only: bool


def redact_stored_pulls(store: RawResponseStore) -> None:
    """Replace each source URL in `raw/` with its name, and redact the URL from its bodies."""
    replaced_names, used_names = set(), set()
    for number in store.list_pulls():
        pull = store.read_pull(number)
        for response in pull.responses:
            if is_web_url(response.source):
                replaced_names.add(response.file_name)
                _redact_response(store, response)
            used_names.add(response.file_name)
        store.write_pull(number, pull)
    for file_name in replaced_names - used_names:
        store.get_body_path(file_name).unlink(missing_ok=True)


def derive_table(
    store: RawResponseStore, reader: ArticleReader, writer: ArticleWriter, score_cache_path: Path
) -> MigratedTable:
    """Return the articles of the old table and those that it had merged, with their scores.

    An old row whose response is gone is kept. An entry that the old table left out, because of
    `--mode overwrite` or `--complete-only`, stays out. Pending pulls stay pending.
    """
    old_rows = list(reader.iterate_rows("select * from articles"))
    pending_pulls = set(store.list_pending_pulls())
    responses = store.read_responses(n for n in store.list_pulls() if n not in pending_pulls)
    batches = chain(parse_stored_responses(store, responses), _convert_rows(old_rows))
    all_copies = writer.clean_batches(batches, complete_only=False)
    old_copies = [copy for copy in all_copies if not copy.response.origin]
    raw_copies = [copy for copy in all_copies if copy.response.origin]
    old_keys = {key for copy in old_copies for key in _list_legacy_keys(copy)}
    # Version 1 kept no record of --complete-only; its effect is evidence of it.
    complete_only = (
        bool(old_copies)
        and all(map(_is_complete, old_copies))
        and any(
            old_keys.isdisjoint(_list_legacy_keys(c)) and not _is_complete(c) for c in raw_copies
        )
    )
    copies = [
        copy
        for copy in raw_copies
        if (copy.is_attachment or not old_keys.isdisjoint(_list_legacy_keys(copy)))
        and (_is_complete(copy) or not complete_only)
    ]
    covered_keys = {key for copy in copies for key in _list_legacy_keys(copy)}
    copies += [copy for copy in old_copies if covered_keys.isdisjoint(_list_legacy_keys(copy))]
    index = ArticleIndex()
    merge_copies(index, copies)
    articles = list(index.articles.values())
    assign_story_ids(articles, [])
    scorer = _transfer_scores(old_rows, articles, score_cache_path)
    return MigratedTable(articles, scorer, complete_only)


@cache
def _describe_source(source: str) -> tuple[str, str, Redactor]:
    """Return the name, id and redactor of a version 1 source: a path, or a URL and a query."""
    if not is_web_url(source):
        return source, "", Redactor("")
    url, _, query = source.partition(" ")
    return f"{get_source_name(url)} {query}".strip(), get_source_id(source), Redactor(url)


def _redact_response(store: RawResponseStore, response: StoredResponse) -> None:
    """Rewrite `response` as the current version would have stored it."""
    response.source, response.source_id, redactor = _describe_source(response.source)
    base_url, response.base_url = response.base_url, ""
    path = store.get_body_path(response.file_name)
    try:
        original_text = decode_body(path.read_bytes())
        text = redactor.redact_text(original_text)
        response.base_url = parse_with_shortest_base_url(text, base_url, redactor)[1]
    except FileNotFoundError, PipelineError:
        return  # `parse_stored_responses` reports it
    if text != original_text:
        response.file_name = store.store_body(text.encode(), path.suffix)
        response.charset = "utf-8"


def _convert_rows(rows: list[_Row]) -> Iterator[Batch]:
    """Yield old rows as entries with an empty origin, which any later copy can update."""
    now = to_microseconds(datetime.now(UTC))
    entries_by_source = defaultdict(list)
    for row in rows:
        name, _, redactor = _describe_source(row["source"])
        values = {
            column: redactor.redact_text(value) if isinstance(value, str) else value
            for column, value in row.items()
        }
        title, description, category, provider = (
            values[column] and html.escape(values[column])
            for column in ("title", "description", "category", "provider")
        )
        published_at = row["published_at"] and row["published_at"].isoformat()
        image, logo = build_image(values["article_image"]), build_image(values["image"])
        entries_by_source[name].append(
            Entry(
                values["url"],
                title,
                description,
                category,
                published_at,
                image,
                [Provider(provider, logo)],
            )
        )
    for name, entries in entries_by_source.items():
        yield ResponseInfo(name, "format-1", "", "", is_file=True, received_at=now), entries


def _list_legacy_keys(copy: Copy) -> list[object]:
    """Return the link as version 1 keyed it, and a key for a link that version 1 misread."""
    link = _CMP_PARAMETER.sub("", copy.link).rstrip("?&")
    has_reliable_link = copy.response.origin == BING_ORIGIN or not copy.title
    return [link] if has_reliable_link else [link, (copy.response.source, copy.title)]


def _is_complete(copy: Copy) -> bool:
    """Return whether `copy` passes `--complete-only`."""
    return bool(copy.category and copy.image)


def _transfer_scores(rows: list[_Row], articles: list[Article], cache_path: Path) -> str | None:
    """Copy the scores of `rows` to the articles with the same headline; return the main scorer.

    An unscored row's language is not copied, because version 1 misread short English headlines.
    """
    scored_rows = [row for row in rows if row["scorer"]]
    # The row of a paid scorer comes last, and so has priority among equal headlines.
    scored_rows.sort(key=lambda row: row["scorer"] in PAID_SCORERS)
    rows_by_headline = {row["title"] or row["description"]: row for row in scored_rows}
    for article in articles:
        if row := rows_by_headline.get(article.headline):
            article.language, article.scorer = row["language"], row["scorer"]
            article.sentiment, article.sentiment_score = row["sentiment"], row["sentiment_score"]
    paid_predictions = [
        (row["scorer"], headline, SentimentPrediction(row["sentiment"], row["sentiment_score"]))
        for headline, row in rows_by_headline.items()
        if row["scorer"] in PAID_SCORERS
    ]
    if paid_predictions:
        store_predictions(cache_path, paid_predictions)
    counts = Counter(row["scorer"] for row in scored_rows)
    return max(counts, key=counts.__getitem__, default=None)
