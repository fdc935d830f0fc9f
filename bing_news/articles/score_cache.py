"""A SQLite cache of a paid scorer's results, so that no headline is sent to it twice."""

import hashlib
import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path

from bing_news.sentiment.base import Document, Scorer, SentimentPrediction
from etl_common.errors import PipelineError

PAID_SCORERS = ("azure",)


class CachingScorer:
    """Wraps `scorer`. Each result, including a refusal, is committed as soon as it arrives."""

    def __init__(self, scorer: Scorer, cache_path: Path) -> None:
        self.name, self.model_id = scorer.name, scorer.model_id
        self._scorer, self._cache_path = scorer, cache_path

    def supports_language(self, language: str) -> bool:
        """Return whether the wrapped scorer accepts `language`."""
        return self._scorer.supports_language(language)

    def score_documents(
        self, documents: Sequence[Document]
    ) -> Iterator[SentimentPrediction | None]:
        """Yield cached predictions, and request each of the other texts once."""
        with _open_cache(self._cache_path) as connection:

            def find_row(text: str) -> tuple[str | None, float] | None:
                """Return the cached label and score of `text`."""
                sql = "select label, score from scores where digest = ?"
                return connection.execute(sql, [_compute_key(self.model_id, text)]).fetchone()

            uncached: dict[str, Document] = {}
            for document in documents:
                if find_row(document.text) is None:
                    uncached.setdefault(document.text, document)
            predictions = self._scorer.score_documents(list(uncached.values()))
            for document in documents:
                if row := find_row(document.text):
                    yield SentimentPrediction(row[0], row[1]) if row[0] else None
                else:
                    prediction = next(predictions)
                    _insert_row(connection, self.model_id, document.text, prediction)
                    connection.commit()
                    yield prediction


def store_predictions(
    cache_path: Path, predictions: Iterable[tuple[str, str, SentimentPrediction]]
) -> None:
    """Add tuples of model id, text and prediction to the cache."""
    with _open_cache(cache_path) as connection:
        for model_id, text, prediction in predictions:
            _insert_row(connection, model_id, text, prediction)
        connection.commit()


@contextmanager
def _open_cache(path: Path) -> Iterator[sqlite3.Connection]:
    """Open the cache, and create it if necessary."""
    path.parent.mkdir(exist_ok=True)
    try:
        with closing(sqlite3.connect(path)) as connection:
            connection.execute(
                "create table if not exists scores "
                "(digest blob primary key, label text, score real) strict, without rowid"
            )
            yield connection
    except sqlite3.Error as error:
        raise PipelineError(f"the score cache {path} cannot be used: {error}") from None


def _insert_row(
    connection: sqlite3.Connection, model_id: str, text: str, prediction: SentimentPrediction | None
) -> None:
    """Insert one result. A refusal has a null label."""
    row = (_compute_key(model_id, text), *(prediction or (None, None)))
    connection.execute("insert or replace into scores values (?, ?, ?)", row)


def _compute_key(model_id: str, text: str) -> bytes:
    """Return the cache key of `text`."""
    return hashlib.blake2b(f"{model_id}\0{text}".encode(), digest_size=16).digest()
