"""Measure a scorer against labelled headlines."""

from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from statistics import fmean

import msgspec

from bing_news.sentiment.base import LABELS, Document, Scorer
from bing_news.sentiment.dataset import read_examples
from bing_news.sentiment.language import detect_language
from etl_common.output import print_table, show_progress

UNSCORED = "unscored"


class LabelResult(msgspec.Struct):
    """One row of the confusion matrix: the predictions for the rows that expect `label`."""

    label: str
    row_count: int
    predicted_counts: dict[str, int]
    f1: float


class Evaluation(msgspec.Struct):
    """A scorer's results. `labels` omits a label that is neither expected nor predicted."""

    labels: list[LabelResult]
    accuracy: float
    macro_f1: float


def evaluate_scorer(path: Path, scorer: Scorer) -> Evaluation:
    """Score the labelled CSV file `path`. An unscored row counts as a false negative."""
    texts, expected_labels = zip(*read_examples(path), strict=True)
    with show_progress(f"Scoring {len(texts)} headlines with {scorer.name}"):
        predicted_labels = list(_predict_labels(texts, scorer))
    pair_counts = Counter(zip(expected_labels, predicted_labels, strict=True))
    results = [
        LabelResult(
            label,
            row_count=expected_labels.count(label),
            predicted_counts={other: pair_counts[label, other] for other in (*LABELS, UNSCORED)},
            f1=2 * pair_counts[label, label] / occurrence_count,
        )
        for label in LABELS
        if (occurrence_count := expected_labels.count(label) + predicted_labels.count(label))
    ]
    return Evaluation(
        results,
        accuracy=sum(pair_counts[label, label] for label in LABELS) / len(texts),
        macro_f1=fmean(result.f1 for result in results),
    )


def print_evaluation(evaluation: Evaluation) -> None:
    """Print the confusion matrix, the accuracy and, on the last line, the macro-F1."""
    print_table(
        ("label", "rows", *(f"as {label}" for label in LABELS), UNSCORED, "F1"),
        (
            (result.label, result.row_count, *result.predicted_counts.values(), f"{result.f1:.3f}")
            for result in evaluation.labels
        ),
    )
    print(f"accuracy {evaluation.accuracy:.3f}")
    print(f"macro-F1 {evaluation.macro_f1:.3f}")


def _predict_labels(texts: Sequence[str], scorer: Scorer) -> Iterator[str]:
    """Yield a label or `UNSCORED` for each text, with the pipeline's language detection."""
    documents = [Document(text, detect_language(text)) for text in texts]
    predictions = scorer.score_documents(
        [document for document in documents if scorer.supports_language(document.language)]
    )
    for document in documents:
        prediction = next(predictions) if scorer.supports_language(document.language) else None
        yield prediction.label if prediction else UNSCORED
