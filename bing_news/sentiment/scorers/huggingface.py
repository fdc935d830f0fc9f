"""Score with a Hugging Face text classifier, given by name or as a directory."""

import re
from collections.abc import Iterator, Sequence
from functools import cached_property
from importlib.util import find_spec
from itertools import batched
from pathlib import Path
from typing import Any

from bing_news.sentiment.base import LABELS, Document, SentimentPrediction
from bing_news.sentiment.language import UNKNOWN_LANGUAGE
from etl_common.errors import PipelineError, UsageError

_CLASS_NAME_PATTERNS = {
    "negative": r"\bneg(ative)?\b|bearish|\b[12] stars?",
    "neutral": r"\bneu(tral)?\b|mixed|\b3 stars",
    "positive": r"\bpos(itive)?\b|bullish|\b[45] stars",
}
_NEUTRAL_THRESHOLD = 0.9  # for a model without a neutral class: abs(score) below this is neutral
_MAX_TOKENS = 128
_BATCH_SIZE = 16


class HuggingFaceScorer:
    """Scores with `transformers`. No code from the model's repository is run."""

    def __init__(self, model_name: str, labels: Sequence[str], languages: Sequence[str]) -> None:
        self.name = self.model_id = f"hf:{model_name}"
        if not (find_spec("transformers") and find_spec("torch")):
            raise UsageError(
                f"--scorer={self.name} requires PyTorch; "
                "in the project directory run: pip install '.[transformers]'"
            )
        if not set(labels) <= set(LABELS):
            raise UsageError(f"--labels={','.join(labels)} may contain only {', '.join(LABELS)}")
        self._model_name = model_name
        self._provided_labels = labels
        self._provided_languages = languages

    def supports_language(self, language: str) -> bool:
        """Accept the languages of `--languages`, else those of the model card, else English."""
        return language != UNKNOWN_LANGUAGE and (
            language in self._languages or self._languages == {"multilingual"}
        )

    def score_documents(self, documents: Sequence[Document]) -> Iterator[SentimentPrediction]:
        """Classify `documents` in batches, each text truncated to `_MAX_TOKENS`."""
        for batch in batched(documents, _BATCH_SIZE, strict=False):
            texts = [document.text for document in batch]
            for class_scores in self._pipeline(texts, truncation=True, max_length=_MAX_TOKENS):
                yield self._build_prediction(class_scores)

    def _build_prediction(self, class_scores: list[dict[str, Any]]) -> SentimentPrediction:
        """Sum the probabilities of the model's classes for each of `LABELS`."""
        probabilities = dict.fromkeys(LABELS, 0.0)
        for class_score in class_scores:
            probabilities[self._label_by_class[class_score["label"]]] += class_score["score"]
        score = probabilities["positive"] - probabilities["negative"]
        if "neutral" not in self._label_by_class.values() and abs(score) < _NEUTRAL_THRESHOLD:
            return SentimentPrediction("neutral", score)
        return SentimentPrediction(max(probabilities, key=probabilities.__getitem__), score)

    @cached_property
    def _pipeline(self) -> Any:
        """The `transformers` pipeline, loaded on first use."""
        import transformers

        transformers.logging.set_verbosity_error()
        transformers.logging.disable_progress_bar()
        try:
            pipeline = transformers.pipeline(
                "text-classification",
                self._model_name,
                top_k=None,
                batch_size=_BATCH_SIZE,
                trust_remote_code=False,
            )
        except (OSError, ValueError) as error:
            cause = str(error).partition("\n")[0]
            raise PipelineError(f"could not load {self._model_name}: {cause}") from error
        # transformers adds a randomly initialized classification head to any other architecture.
        if not any("SequenceClass" in name for name in pipeline.model.config.architectures or []):
            raise UsageError(f"--scorer={self.name} is not a text classifier")
        return pipeline

    @cached_property
    def _label_by_class(self) -> dict[str, str]:
        """The label for each class name of the model. Names such as LABEL_0 require `--labels`."""
        class_names = [name for _, name in sorted(self._pipeline.model.config.id2label.items())]
        labels = self._provided_labels or [
            label
            for name in class_names
            for label, pattern in _CLASS_NAME_PATTERNS.items()
            if re.search(pattern, name.lower().replace("_", " "))
        ]
        if len(labels) != len(class_names):
            raise UsageError(
                f"{self._model_name} has the classes {', '.join(class_names)}; give one label for "
                "each, in that order, as in --labels=negative,neutral,positive"
            )
        return dict(zip(class_names, labels, strict=True))

    @cached_property
    def _languages(self) -> set[str]:
        """The language codes that the model supports."""
        from huggingface_hub import ModelCard

        if self._provided_languages:
            return set(self._provided_languages)
        card_path = Path(self._model_name, "README.md")
        try:
            card = ModelCard.load(card_path if card_path.parent.is_dir() else self._model_name)
        except Exception:  # the card is optional, and `_pipeline` reports a missing model
            return {"en"}
        languages = card.data.language
        return {languages} if isinstance(languages, str) else set(languages or ["en"])
