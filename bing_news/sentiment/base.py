"""The `Scorer` protocol, and its input and output types."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple, Protocol

DATA_DIRECTORY = Path(__file__).with_name("data")
LABELS = ("negative", "neutral", "positive")


class Document(NamedTuple):
    """A headline and the ISO 639 code of its language."""

    text: str
    language: str


class SentimentPrediction(NamedTuple):
    """One of `LABELS`, and a score from -1 (negative) to 1 (positive)."""

    label: str
    score: float


class Scorer(Protocol):
    """A sentiment classifier.

    `name` is the value of `--scorer`. `model_id` is stored in the `scorer` column; a row with
    another value is scored again.
    """

    name: str
    model_id: str

    def supports_language(self, language: str) -> bool:
        """Return whether `score_documents` accepts documents in `language`."""

    def score_documents(
        self, documents: Sequence[Document]
    ) -> Iterator[SentimentPrediction | None]:
        """Yield a prediction for each document in order, or None if it cannot be scored."""
