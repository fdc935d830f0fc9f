"""Score with VADER's rules and a lexicon extended with news vocabulary. Needs no download."""

import csv
from collections.abc import Iterator, Sequence
from functools import cache

from vaderSentiment.vaderSentiment import SentimentIntensityAnalyzer

from bing_news.sentiment.base import DATA_DIRECTORY, Document, SentimentPrediction

_NEUTRAL_THRESHOLD = 0.05  # the value in VADER's documentation
_MAX_CHARACTERS = 1000  # VADER's run time is quadratic in the text length
# VADER strips only ASCII punctuation from a word, and detects "isn't" only with an ASCII quote.
_ASCII_PUNCTUATION = str.maketrans("\u2018\u2019\u201c\u201d\u2013\u2014\u2026", "''\"\"   ")


class VaderScorer:
    """Scores English text with a lexicon."""

    name = model_id = "vader"

    def supports_language(self, language: str) -> bool:
        """Accept English only."""
        return language == "en"

    def score_documents(self, documents: Sequence[Document]) -> Iterator[SentimentPrediction]:
        """Label each document by the sign of its compound score."""
        for document in documents:
            # VADER reads upper case as emphasis; in a headline it is house style or an acronym.
            text = document.text[:_MAX_CHARACTERS].lower().translate(_ASCII_PUNCTUATION)
            score = _load_analyzer().polarity_scores(text)["compound"]
            polarity = "positive" if score > 0 else "negative"
            yield SentimentPrediction(
                polarity if abs(score) >= _NEUTRAL_THRESHOLD else "neutral", score
            )


@cache
def _load_analyzer() -> SentimentIntensityAnalyzer:
    """Load VADER and add news_words.csv, whose valences are model-labelled from -4 to 4."""
    analyzer = SentimentIntensityAnalyzer()
    with (DATA_DIRECTORY / "news_words.csv").open(encoding="utf-8") as file:
        for row in csv.DictReader(file):
            analyzer.lexicon.update(dict.fromkeys(row["words"].split(), float(row["valence"])))
    return analyzer
