"""Write stored responses as JSON Lines for Spark, and read the cleaned entries back as copies."""

import logging
from collections.abc import Iterable, Iterator
from datetime import datetime
from itertools import chain
from pathlib import Path
from typing import NamedTuple

import msgspec
import pyarrow as pa

from bing_news.articles.models import MICROSECONDS_PER_DAY, Copy, ResponseInfo, to_microseconds
from bing_news.ingestion.formats import decode_body, parse_response
from bing_news.ingestion.models import BING_ORIGIN, Entry
from bing_news.ingestion.raw_store import RawResponseStore, StoredResponse
from bing_news.urls import canonicalize_url, get_site, unwrap_redirect
from etl_common.errors import PipelineError

log = logging.getLogger(__name__)

type Batch = tuple[ResponseInfo, list[Entry]]

_ENTRIES_PER_LINE = 20
_ENTRIES_PER_FILE = 20_000
# A feed's clock or time zone can be wrong, so a date may lie this far after its download.
_MAX_CLOCK_SKEW = MICROSECONDS_PER_DAY


def parse_stored_responses(
    store: RawResponseStore, responses: Iterable[StoredResponse]
) -> Iterator[Batch]:
    """Yield the entries of each response. A missing or corrupt one is logged and skipped."""
    missing_count = 0
    for response in responses:
        assert response.received_at
        received_at = to_microseconds(response.received_at)
        path = store.get_body_path(response.file_name)
        try:
            parsed = parse_response(
                decode_body(path.read_bytes(), response.charset), response.base_url
            )
        except FileNotFoundError:
            missing_count += 1
            continue
        except PipelineError as error:
            log.warning("Skipped %s, a response of %s: %s", path, response.source, error)
            continue
        is_bing = parsed.origin == BING_ORIGIN
        updated_at = parsed.updated_at and to_microseconds(
            datetime.fromisoformat(parsed.updated_at)
        )
        info = ResponseInfo(
            source=response.source,
            feed=parsed.origin if is_bing else response.source_id or parsed.origin,
            origin=parsed.origin,
            site="" if is_bing else parsed.site or get_site(response.base_url),
            is_file=not response.source_id,
            received_at=received_at,
            updated_at=updated_at
            if updated_at and updated_at < received_at + _MAX_CLOCK_SKEW
            else None,
        )
        yield info, parsed.entries
    if missing_count:
        log.warning(
            "%d responses are missing from %s; the table keeps their articles",
            missing_count,
            store.directory,
        )


class StagedFile(NamedTuple):
    """A file of `transform.STAGED_SCHEMA`, and the response of each `response_index` in it."""

    path: Path
    responses: list[ResponseInfo]


def write_staged_files(batches: Iterable[Batch], directory: Path) -> Iterator[StagedFile]:
    """Write `batches` to files in `directory`, and yield each file when it is complete."""
    remaining_batches = (batch for batch in batches if batch[1])
    for number, first_batch in enumerate(remaining_batches):
        path = directory / f"staged_{number}.json"
        yield StagedFile(path, _write_entries(chain([first_batch], remaining_batches), path))


def _write_entries(batches: Iterator[Batch], path: Path) -> list[ResponseInfo]:
    """Consume `batches` until `path` has `_ENTRIES_PER_FILE` entries; return their responses."""
    responses: list[ResponseInfo] = []
    entry_count = 0
    with path.open("wb") as file:
        for info, entries in batches:
            for start in range(0, len(entries), _ENTRIES_PER_LINE):
                line = {
                    "response_index": len(responses),
                    "start": entry_count + start,
                    "max_time": info.received_at + _MAX_CLOCK_SKEW,
                    "value": entries[start : start + _ENTRIES_PER_LINE],
                }
                file.write(msgspec.json.encode(line) + b"\n")
            responses.append(info)
            entry_count += len(entries)
            if entry_count >= _ENTRIES_PER_FILE:
                break
    return responses


def build_copies(cleaned: pa.Table, responses: list[ResponseInfo]) -> list[Copy]:
    """Convert the result of `transform.clean_entries` to copies, in order of arrival."""
    cleaned = cleaned.sort_by("arrival_index")
    columns = [cleaned[name].to_pylist() for name in Copy.__struct_fields__[1:-2]]
    infos = map(responses.__getitem__, cleaned["response_index"].to_pylist())
    copies = list(map(Copy, infos, *columns, strict=True))
    for copy in copies:
        if copy.url:
            copy.url = unwrap_redirect(copy.url)
            copy.link, copy.fragment = canonicalize_url(copy.url)
    return copies
