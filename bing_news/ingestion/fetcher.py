"""The pull step: fetch every source concurrently, and store what is new."""

import hashlib
import logging
import os
from collections.abc import Collection, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec.structs import replace

from bing_news.ingestion import formats
from bing_news.ingestion.models import BING_ORIGIN, ParsedResponse
from bing_news.ingestion.raw_store import CachedResponse, RawResponseStore, StoredResponse
from bing_news.ingestion.redaction import Redactor, expand_variables
from bing_news.ingestion.sources import (
    FILE_SUFFIXES,
    Source,
    SourceOptions,
    format_path,
    list_input_files,
)
from etl_common.checks import CheckLevel, CheckResult
from etl_common.errors import PipelineError

if TYPE_CHECKING:
    from bing_news.ingestion.http_client import HttpClient

log = logging.getLogger(__name__)

MAX_FILE_BYTES = 1_000_000_000
_PAGE_SIZE = 100  # the maximum of v7
_MAX_CONCURRENT_SOURCES = 16
_MAX_LOGGED_SKIPS = 5
_MIN_ENTRIES_FOR_CHECKS = 5


@dataclass
class SourceResult:
    """The outcome of one source. Each of `errors` names its file or source, and the cause."""

    name: str
    entry_count: int = 0
    skipped_count: int = 0
    has_new_entries: bool = False
    errors: list[str] = field(default_factory=list)
    checks: list[CheckResult] = field(default_factory=list)

    @property
    def status(self) -> str:
        """The text of the summary's status column."""
        if not self.errors:
            return "ok"
        return "partly FAILED" if self.entry_count else "FAILED"


@dataclass
class _SourceTask:
    """One source, and what its thread has collected."""

    source: Source
    result: SourceResult
    redactor: Redactor = field(default_factory=lambda: Redactor(""))
    responses: list[StoredResponse] = field(default_factory=list)
    cache_updates: dict[str, CachedResponse] = field(default_factory=dict)


class Fetcher:
    """Pulls sources into a raw store. `failing_sources` failed last time, and get no retries."""

    def __init__(
        self, store: RawResponseStore, options: SourceOptions, failing_sources: Collection[str] = ()
    ) -> None:
        self._store, self._options, self._failing_sources = store, options, failing_sources
        self._cache = store.read_cache()
        self._received_at = datetime.now(UTC)
        self._client: HttpClient | None = None

    def pull_sources(self, sources: Sequence[Source]) -> list[SourceResult]:
        """Fetch `sources` and record one pull. A source that fails does not stop the others."""
        tasks = [_SourceTask(source, SourceResult(source.name)) for source in sources]
        if any(source.source_id for source in sources):
            from bing_news.ingestion.http_client import HttpClient

            self._client = HttpClient(self._options.timeout, int(self._options.max_mb * 1e6))
        try:
            with ThreadPoolExecutor(_MAX_CONCURRENT_SOURCES) as pool:
                list(pool.map(self._run_task, tasks))
        finally:
            if self._client:
                self._client.close()
        # The pull is recorded before the cache, so that a kill between them loses no entry.
        if responses := [response for task in tasks for response in task.responses]:
            self._store.add_pull(responses)
        updates = {key: cached for task in tasks for key, cached in task.cache_updates.items()}
        results = [task.result for task in tasks]
        self._cache.responses |= updates
        self._cache.last_pull_keys = list(updates)
        self._cache.last_pull_succeeded = not any(result.errors for result in results)
        self._cache.empty_sources = [result.name for result in results if not result.entry_count]
        self._store.write_cache(self._cache)
        return results

    def _run_task(self, task: _SourceTask) -> None:
        """Fetch one source, and record a failure in its result."""
        source = task.source
        try:
            if not source.source_id:
                self._read_path(task)
                return
            url, secrets = (
                expand_variables(source.location) if source.is_template else (source.location, [])
            )
            task.redactor = Redactor(url, secrets)
            if source.query is None:
                self._download_feed(task, url)
            else:
                self._download_search_pages(task, url)
        except PipelineError as error:
            task.result.errors.append(f"{source.name}: {task.redactor.redact_text(str(error))}")

    def _read_path(self, task: _SourceTask) -> None:
        """Read a file, or each news file under a directory."""
        path = Path(task.source.location)
        paths = list_input_files(path, self._store.directory.parent) if path.is_dir() else [path]
        if not paths:
            raise PipelineError(f"the directory has no {', '.join(FILE_SUFFIXES)} file")
        for path in paths:
            name = format_path(path)
            try:
                if path.stat().st_size > MAX_FILE_BYTES:
                    raise PipelineError(f"it is over the limit of {MAX_FILE_BYTES // 10**6} MB")
                self._process_body(task, name, path.read_bytes(), StoredResponse(name, ""))
            except (PipelineError, OSError) as error:
                task.result.errors.append(f"{name}: {getattr(error, 'strerror', None) or error}")

    def _download_feed(self, task: _SourceTask, url: str) -> None:
        """Download a feed with a conditional request."""
        from bing_news.ingestion.http_client import MAX_ATTEMPTS, Request

        assert self._client
        source = task.source
        cached = self._cache.responses.get(source.source_id, CachedResponse())
        max_attempts = 1 if source.name in self._failing_sources else MAX_ATTEMPTS
        download = self._client.download_body(
            Request(url, cached.etag, cached.last_modified, max_attempts=max_attempts)
        )
        if download.body is None:
            _record_response(task, source.source_id, cached)
            return
        response = StoredResponse(source.name, "", download.url, source.source_id, download.charset)
        self._process_body(task, source.source_id, download.body, response)
        cached = task.cache_updates[source.source_id]
        cached.etag, cached.last_modified = download.etag, download.last_modified

    def _download_search_pages(self, task: _SourceTask, url: str) -> None:
        """Page through a v7 endpoint. Its total is an estimate, and its last page can repeat."""
        from bing_news.ingestion.http_client import API_KEY_VARIABLE, Request

        assert self._client
        source, max_articles = task.source, self._options.max_articles
        api_key = os.environ.get(API_KEY_VARIABLE, "").strip()
        seen_urls: set[str | None] = set()
        offset = 0
        while offset < max_articles:
            parameters: dict[str, str | int] = {"q": source.query} if source.query else {}
            parameters |= {"count": min(_PAGE_SIZE, max_articles - offset), "offset": offset}
            request = Request(url, search_parameters=parameters, api_key=api_key)
            download = self._client.download_body(request)
            body = download.body or b""
            response = StoredResponse(source.name, "", "", source.source_id, download.charset)
            page = self._process_body(task, f"{source.source_id} {offset}", body, response)
            page = page or formats.parse_response(formats.decode_body(body, download.charset))
            urls = {entry.url for entry in page.entries}
            offset += len(page.entries) + len(page.skipped)
            if urls <= seen_urls or offset >= (page.total_estimate or offset + 1):
                return
            seen_urls |= urls
        log.warning("%s: stopped at %d articles (--max-articles)", source.name, offset)

    def _process_body(
        self, task: _SourceTask, cache_key: str, body: bytes, response: StoredResponse
    ) -> ParsedResponse | None:
        """Parse `body` and store its new entries. Return None if it equals the previous body."""
        previous = self._cache.responses.get(cache_key, CachedResponse())
        body_digest = hashlib.sha256(body).hexdigest()
        if body_digest == previous.body_digest:
            _record_response(task, cache_key, previous)
            return None
        original_text = formats.decode_body(body, response.charset)
        text = task.redactor.redact_text(original_text)
        if text != original_text:
            body, response.charset = text.encode(), "utf-8"
        parsed, response.base_url = formats.parse_with_shortest_base_url(
            text, response.base_url, task.redactor
        )
        response.received_at = self._received_at
        for reason in parsed.skipped[:_MAX_LOGGED_SKIPS]:
            log.warning("%s: skipped %s", response.source, reason)
        task.result.checks += _check_fields(response.source, parsed)
        current = replace(
            previous,
            body_digest=body_digest,
            entry_count=len(parsed.entries),
            skipped_count=len(parsed.skipped),
        )
        if parsed.entries:
            self._store_new_entries(task, current, response, parsed, body, text)
        _record_response(task, cache_key, current)
        return parsed

    def _store_new_entries(
        self,
        task: _SourceTask,
        cached: CachedResponse,
        response: StoredResponse,
        parsed: ParsedResponse,
        body: bytes,
        text: str,
    ) -> None:
        """Store the entries that `cached` does not list, and update `cached`."""
        is_feed = parsed.origin != BING_ORIGIN
        digests = list(map(formats.compute_entry_digest, parsed.entries)) if is_feed else []
        known_digests = set(cached.entry_digests)
        if is_feed and set(digests) == known_digests:
            return
        new_indexes = {index for index, digest in enumerate(digests) if digest not in known_digests}
        is_partial = len(new_indexes) < len(digests)
        file_name = self._store.store_body(body, parsed.suffix, is_latest=is_partial)
        cached.latest, cached.entry_digests = replace(response, file_name=file_name), digests
        if not is_partial:
            task.responses.append(cached.latest)
        elif new_indexes:
            partial_body = formats.select_entries(text, parsed, new_indexes).encode()
            file_name = self._store.store_body(partial_body, parsed.suffix)
            task.responses.append(replace(response, file_name=file_name, charset="utf-8"))
        task.result.has_new_entries = bool(task.responses)


def _record_response(task: _SourceTask, cache_key: str, cached: CachedResponse) -> None:
    """Add a successful response to the task's counts and cache updates."""
    task.cache_updates[cache_key] = cached
    task.result.entry_count += cached.entry_count
    task.result.skipped_count += cached.skipped_count


def _check_fields(source_name: str, parsed: ParsedResponse) -> list[CheckResult]:
    """Warn if no entry has a text or a date, which suggests a change of format."""
    if len(parsed.entries) < _MIN_ENTRIES_FOR_CHECKS:
        return []
    has_field = {
        "text": any(entry.name or entry.description for entry in parsed.entries),
        "date": any(entry.date_published for entry in parsed.entries),
    }
    return [
        CheckResult(
            "missing_field",
            CheckLevel.WARN,
            f"{source_name}: none of {len(parsed.entries)} entries has a usable {name}",
        )
        for name, is_present in has_field.items()
        if not is_present
    ]
