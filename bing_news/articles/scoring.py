"""The score step: add a sentiment to the articles that have none from the chosen scorer."""

import logging
from collections.abc import Iterator, Sequence
from itertools import batched
from typing import Any

import pyarrow as pa

from bing_news.articles.reader import ArticleReader, quote_literal
from bing_news.articles.schema import KEY_COLUMN, SCORE_COLUMNS
from bing_news.articles.writer import ArticleWriter, build_arrow_schema
from bing_news.sentiment.base import Document, Scorer

log = logging.getLogger(__name__)

# Each commit rewrites the files that it touches, so commits are few; a kill loses at most one.
_ROWS_PER_COMMIT = 100_000
# The reader's batches follow the table's files; small ones would half fill a service's requests.
_SCORING_BATCH_SIZE = 10_000


def build_pending_condition(reader: ArticleReader, scorer: Scorer) -> str:
    """Return the SQL condition for the articles that `scorer` is to score."""
    # The loader clears the score columns of an article whose headline has changed.
    condition = f"(scorer is distinct from {quote_literal(scorer.model_id)})"
    rows = reader.iterate_rows(f"select distinct language from articles where {condition}")
    languages = [
        f"language = {quote_literal(row['language'])}"
        for row in rows
        if row["language"] and scorer.supports_language(row["language"])
    ]
    return f"{condition} and ({' or '.join(['language is null', *languages])})"


def score_pending_articles(reader: ArticleReader, writer: ArticleWriter, scorer: Scorer) -> int:
    """Score the pending articles and return their count. A failure keeps the scores so far."""
    condition = build_pending_condition(reader, scorer)
    articles = reader.iterate_rows(
        f"select {KEY_COLUMN}, title, description, language from articles where {condition}"
    )
    scored_count = 0
    rows: list[dict[str, Any]] = []
    try:
        for batch in batched(articles, _SCORING_BATCH_SIZE, strict=False):
            for row in _score_articles(batch, scorer):
                rows.append(row)
                scored_count += "scorer" in row
            if len(rows) >= _ROWS_PER_COMMIT:
                _commit_scores(writer, rows)
                log.info("Scored %d articles so far", scored_count)
    finally:
        _commit_scores(writer, rows)
    return scored_count


def _score_articles(articles: Sequence[dict[str, Any]], scorer: Scorer) -> Iterator[dict[str, Any]]:
    """Yield new score columns. An article that cannot be scored still gets its language, once."""
    from bing_news.sentiment.language import detect_language

    articles_by_document: dict[Document, list[dict[str, Any]]] = {}
    for article in articles:
        texts = [text for text in (article["title"], article["description"]) if text]
        language = article["language"] or detect_language(" ".join(texts))
        if texts and scorer.supports_language(language):
            articles_by_document.setdefault(Document(texts[0], language), []).append(article)
        else:
            yield {KEY_COLUMN: article[KEY_COLUMN], "language": language}
    predictions = scorer.score_documents(list(articles_by_document))
    for (document, group), prediction in zip(
        articles_by_document.items(), predictions, strict=True
    ):
        columns: dict[str, Any] = {"language": document.language}
        if prediction:
            columns["sentiment"], columns["scorer"] = prediction.label, scorer.model_id
            columns["sentiment_score"] = round(prediction.score, 4)
        for article in group:
            if prediction or not article["language"]:
                yield {KEY_COLUMN: article[KEY_COLUMN], **columns}


def _commit_scores(writer: ArticleWriter, rows: list[dict[str, Any]]) -> None:
    """Commit `rows`, and clear the list."""
    scores = pa.Table.from_pylist(rows, build_arrow_schema([KEY_COLUMN, *SCORE_COLUMNS]))
    rows.clear()
    if scores.num_rows:
        writer.update_columns(scores)
