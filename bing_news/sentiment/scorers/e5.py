"""The default scorer: a fine-tuned e5-small-v2 encoder with three linear heads.

Financial and general news use words such as "cuts" and "record" differently. The `finance` head
gives three class logits, the `general` head gives a valence from -3 to 3, and the `gate` head
gives the logit that the headline is financial news.
"""

from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import batched
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from safetensors.numpy import load_file

from bing_news.sentiment.base import DATA_DIRECTORY, LABELS, Document, SentimentPrediction

if TYPE_CHECKING:
    from bing_news.sentiment.embedding.encoder import Encoder

ADAPTER_PATH = DATA_DIRECTORY / "e5_adapter.safetensors"
_BATCH_SIZE = 1024
# A valence between these bounds is neutral. They were chosen on the odd rows of the SemEval-2007
# file, so only its even rows measure the result.
_MIN_NEUTRAL_VALENCE, _MAX_NEUTRAL_VALENCE = -1.2, 0.35
_LOGITS_PER_VALENCE = 2


class E5Scorer:
    """Scores English text on the CPU, without PyTorch."""

    name = "e5"
    model_id = "e5-v2"  # increment with every new adapter, so that stored rows are scored again

    def __init__(self, adapter_path: Path = ADAPTER_PATH) -> None:
        self._adapter_path = adapter_path

    def supports_language(self, language: str) -> bool:
        """Accept English only."""
        return language == "en"

    def score_documents(self, documents: Sequence[Document]) -> Iterator[SentimentPrediction]:
        """Yield the most probable label, with P(positive) - P(negative) as the score."""
        for batch in batched(documents, _BATCH_SIZE, strict=False):
            embeddings = self._encoder.embed_texts([document.text for document in batch])
            for row in self._predict_probabilities(embeddings):
                yield SentimentPrediction(LABELS[row.argmax()], float(row[2] - row[0]))

    def _predict_probabilities(self, embeddings: np.ndarray) -> np.ndarray:
        """Return the probabilities of `LABELS` for each row of `embeddings`."""
        finance_logits, valence, gate_logit = (
            embeddings @ self._adapter[f"{head}.weight"].T + self._adapter[f"{head}.bias"]
            for head in ("finance", "general", "gate")
        )
        general_logits = _LOGITS_PER_VALENCE * np.hstack(
            [_MIN_NEUTRAL_VALENCE - valence, np.zeros_like(valence), valence - _MAX_NEUTRAL_VALENCE]
        )
        finance_weight = 1 / (1 + np.exp(-gate_logit))
        finance, general = map(_apply_softmax, (finance_logits, general_logits))
        return finance_weight * finance + (1 - finance_weight) * general

    @cached_property
    def _encoder(self) -> Encoder:
        """The encoder. ONNX Runtime is imported only when there is text to score."""
        from bing_news.sentiment.embedding.encoder import Encoder

        return Encoder(self._adapter_path)

    @cached_property
    def _adapter(self) -> dict[str, np.ndarray]:
        """The adapter's tensors, which include the heads."""
        return load_file(self._adapter_path)


def _apply_softmax(logits: np.ndarray) -> np.ndarray:
    """Convert each row of `logits` to probabilities."""
    exponentials = np.exp(logits)
    return exponentials / exponentials.sum(axis=1, keepdims=True)
