"""Create a scorer from the value of `--scorer`, importing only that scorer's libraries."""

from collections.abc import Sequence

from bing_news.sentiment.base import Scorer
from etl_common.errors import UsageError

SCORER_CHOICES = "e5, vader, hf:MODEL, azure or none"


def create_scorer(
    name: str, labels: Sequence[str] = (), languages: Sequence[str] = ()
) -> Scorer | None:
    """Return the scorer `name`, or None for "none". `labels` and `languages` configure hf:MODEL."""
    prefix, _, model_name = name.partition(":")
    if prefix.lower() == "hf" and model_name:
        from bing_news.sentiment.scorers.huggingface import HuggingFaceScorer

        return HuggingFaceScorer(model_name, labels, languages)
    if labels or languages:
        raise UsageError(f"--labels and --languages require --scorer=hf:MODEL, not --scorer={name}")
    match name.lower():
        case "e5":
            from bing_news.sentiment.scorers.e5 import E5Scorer

            return E5Scorer()
        case "vader":
            from bing_news.sentiment.scorers.vader import VaderScorer

            return VaderScorer()
        case "azure":
            from bing_news.sentiment.scorers.azure import AzureScorer

            return AzureScorer()
        case "none":
            return None
    raise UsageError(f"--scorer={name} is unknown; use {SCORER_CHOICES}")
