"""Parse Bing News Search v7 responses and their error bodies."""

from typing import Any

import msgspec

from bing_news.ingestion.models import BingEntry, BingModel, ParsedResponse
from etl_common.errors import PipelineError

RETIREMENT_NOTICE = (
    "Microsoft retired the Bing Search API on 11 August 2025. Use RSS or Atom feeds or saved "
    "Bing files (--input), a news search feed (--query TEXT --search-feed NAME), or another "
    "service that implements v7 (--endpoint)"
)
_MAX_ERROR_LENGTH = 300


class _SearchResponse(BingModel):
    """A v7 response in which every entry is valid."""

    value: list[BingEntry]
    total_estimated_matches: int | None = None


def decode_valid_response(text: str) -> ParsedResponse | None:
    """Decode `text` in one step, or return None unless it is one entirely valid response."""
    try:
        response = msgspec.json.decode(text, type=_SearchResponse)
    except msgspec.MsgspecError, ValueError, RecursionError:
        return None
    return ParsedResponse(
        ".json", list(response.value), total_estimate=response.total_estimated_matches
    )


def parse_bing_document(document: Any) -> ParsedResponse:
    """Convert the decoded JSON `document` entry by entry, and skip the invalid ones."""
    response = ParsedResponse(".json")
    for number, value in enumerate(_find_entries(document), start=1):
        try:
            response.entries.append(msgspec.convert(value, BingEntry))
        except msgspec.ValidationError as error:
            response.skipped.append(f"entry {number}: {error}")
    return response


def format_service_error(document: Any) -> str | None:
    """Describe a v7 error body in either of its two shapes. Other documents give None."""
    match document:
        case {"error": {"code": "Gone" | "410"}}:
            return f"the service is gone. {RETIREMENT_NOTICE}"
        case {"error": dict(error)} | {"errors": [dict(error), *_]}:
            details = filter(None, (error.get("message"), error.get("moreDetails")))
            return f"{error.get('code')}: {' '.join(map(str, details))}"[:_MAX_ERROR_LENGTH]
    return None


def _find_entries(document: Any) -> list[Any]:
    """Return the entries of a response, a list of responses or a Fabric table export."""
    match document:
        case {"value": list(entries)}:
            return entries
        case {"rows": list(responses)} | list(responses):
            return [entry for response in responses for entry in _find_entries(response)]
    if message := format_service_error(document):
        raise PipelineError(f"it is an error response: {message}")
    raise PipelineError('it is JSON, but not JSON Feed or Bing News v7: it has no "value" list')
