"""Score with Azure AI Language. Its SDK retries throttled and failed requests."""

import logging
import os
from collections.abc import Iterator, Sequence
from itertools import batched
from typing import Any
from urllib.parse import urlsplit

from bing_news.sentiment.base import Document, SentimentPrediction
from bing_news.sentiment.language import UNKNOWN_LANGUAGE
from etl_common.errors import PipelineError, UsageError

log = logging.getLogger(__name__)

ENDPOINT_VARIABLE = "AZURE_LANGUAGE_ENDPOINT"
KEY_VARIABLE = "AZURE_LANGUAGE_KEY"
_LOOPBACK_HOSTS = ("localhost", "127.0.0.1", "::1")
_TIMEOUT_SECONDS = 30
# The service's limits for one request and one document.
_BATCH_SIZE = 10
_MAX_CHARACTERS = 5120


class AzureScorer:
    """Sends headlines to the Language resource at `ENDPOINT_VARIABLE`."""

    name = model_id = "azure"

    def __init__(self) -> None:
        try:
            from azure.ai.textanalytics import TextAnalyticsClient
            from azure.core.credentials import AzureKeyCredential
        except ModuleNotFoundError:
            raise UsageError(
                "--scorer=azure requires the Azure SDK; "
                "in the project directory run: pip install '.[azure]'"
            ) from None
        endpoint = os.environ.get(ENDPOINT_VARIABLE, "").strip()
        key = os.environ.get(KEY_VARIABLE, "").strip()
        if not (endpoint and key):
            raise UsageError(f"--scorer=azure requires {ENDPOINT_VARIABLE} and {KEY_VARIABLE}")
        url = urlsplit(endpoint)
        if url.scheme != "https" and url.hostname not in _LOOPBACK_HOSTS:
            raise UsageError(f"{ENDPOINT_VARIABLE} must start with https://")
        self._client = TextAnalyticsClient(
            endpoint,
            AzureKeyCredential(key),
            connection_timeout=_TIMEOUT_SECONDS,
            read_timeout=_TIMEOUT_SECONDS,
            permit_redirects=False,
        )

    def supports_language(self, language: str) -> bool:
        """Accept every detected language; the service rejects those that it does not support."""
        return language != UNKNOWN_LANGUAGE

    def score_documents(
        self, documents: Sequence[Document]
    ) -> Iterator[SentimentPrediction | None]:
        """Send `documents` in batches, each text truncated to `_MAX_CHARACTERS`."""
        from azure.core.exceptions import AzureError

        for batch in batched(documents, _BATCH_SIZE, strict=False):
            payload = [
                {"id": str(index), "text": text[:_MAX_CHARACTERS], "language": language}
                for index, (text, language) in enumerate(batch)
            ]
            try:
                results = self._client.analyze_sentiment(payload, disable_service_logs=True)
            except AzureError as error:
                cause = error.message.partition("\n")[0]
                raise PipelineError(f"Azure Language: {cause}") from error
            yield from map(_parse_result, batch, results, strict=False)


def _parse_result(document: Document, result: Any) -> SentimentPrediction | None:
    """Convert the SDK's `result` for `document`. Return None for a per-document error."""
    if not result.is_error:
        label = "neutral" if result.sentiment == "mixed" else result.sentiment
        probabilities = result.confidence_scores
        return SentimentPrediction(label, probabilities.positive - probabilities.negative)
    if result.error.code != "UnsupportedLanguageCode":
        log.warning("Azure Language did not score %r: %s", document.text[:60], result.error.message)
    return None
