"""Decide which stored responses a load reads, and apply them to the table."""

import logging

from bing_news.articles.loader import ArticleLoader, ChangeSet
from bing_news.articles.maintenance import delete_unused_files
from bing_news.articles.migration import derive_table, redact_stored_pulls
from bing_news.articles.models import Copy
from bing_news.articles.staging import parse_stored_responses
from bing_news.directory import OutputDirectory, ScorerSettings
from bing_news.ingestion.raw_store import ResponseCache, StoredResponse
from bing_news.results import LoadResult
from bing_news.state_files import create_private_directory

log = logging.getLogger(__name__)


def load_responses(
    directory: OutputDirectory, *, overwrite: bool, rebuild: bool, dry_run: bool = False
) -> LoadResult:
    """Load the pending pulls, or all of them for `rebuild`, in one commit.

    `overwrite` then keeps only the articles that the sources of the last pull currently have.
    """
    store, state, reader = directory.raw_store, directory.state, directory.reader
    loader = ArticleLoader(reader, directory.writer, state.topics)
    removed_count = 0 if dry_run else apply_removals(directory)
    cache = store.read_cache()
    if overwrite and not cache.last_pull_succeeded:
        log.warning("Merging, not overwriting: a source failed, and its articles would be lost")
        overwrite = False
    is_full_load = rebuild or state.needs_reload or not reader.has_table()
    pulls = store.list_pulls() if is_full_load else store.list_pending_pulls()
    responses = store.read_responses(pulls)
    if not reader.has_table():
        # If stored responses were deleted, the next pull still takes their entries for known.
        latest_responses = _list_latest_responses(cache, list(cache.responses))
        responses += [response for response in latest_responses if response.is_latest_only]
    copies = _clean_responses(directory, responses)
    current_keys = cache.last_pull_keys if overwrite else []
    current_copies = _clean_responses(directory, _list_latest_responses(cache, current_keys))
    changes, keys = loader.plan_merge(copies + current_copies, directory.removals)
    if current_copies:
        loader.restrict_to_keys(changes, keys[len(copies) :], cache.empty_sources)
    if rebuild and state.complete_only:
        completed = {a.canonical_url for a in changes.modified if a.category and a.image}
        incomplete = reader.list_keys("category is null or image is null") - completed
        # An incomplete article whose response is gone could never be loaded again.
        loader.delete_articles(changes, incomplete if _is_raw_store_complete(directory) else set())
    result = LoadResult(
        reader.path,
        reader.count_articles() + len(changes.added) - len(changes.deleted_keys),
        len(changes.added),
        changes.updated_count,
        removed_count + len(changes.deleted_keys),
    )
    if dry_run:
        return result
    if current_copies:
        # The other sources' articles are removed, so their next response must count as new.
        cache.responses = {
            key: cache.responses[key] for key in current_keys if key in cache.responses
        }
        store.write_cache(cache)
    had_table = reader.has_table()
    if had_table or pulls or cache.last_pull_keys:
        loader.commit_changes(changes)
        store.mark_loaded()
    if state.needs_relabel and had_table:
        result.relabelled_count = loader.relabel_topics()
    state.needs_reload = state.needs_relabel = False
    directory.save_state()
    return result


def apply_removals(directory: OutputDirectory) -> int:
    """Take the recorded removals out of the table, and return the number of deleted articles."""
    if directory.removals.is_applied:
        return 0
    changes = ChangeSet()
    if directory.reader.has_table():
        loader = ArticleLoader(directory.reader, directory.writer, directory.state.topics)
        changes = loader.plan_removals(directory.removals)
        loader.commit_changes(changes)
    directory.removals.is_applied = True
    directory.save_removals()
    return len(changes.deleted_keys)


def migrate_directory(directory: OutputDirectory) -> None:
    """Convert `directory` from format version 1. The version is written last."""
    store, reader, state = directory.raw_store, directory.reader, directory.state
    create_private_directory(store.directory)
    redact_stored_pulls(store)
    if reader.has_format_1():
        table = derive_table(store, reader, directory.writer, directory.score_cache_path)
        state.scorer = ScorerSettings(table.scorer) if table.scorer else None
        state.complete_only = table.complete_only
        directory.save_state()
        directory.writer.replace_table(table.articles)
    if reader.has_table():
        # The replaced files contain the sources' URLs.
        delete_unused_files(reader.open_table(), reader.path, retained_version=None)
    store.mark_migrated()


def _clean_responses(directory: OutputDirectory, responses: list[StoredResponse]) -> list[Copy]:
    """Return the copies in `responses`, except those of removed sources."""
    responses = [r for r in responses if not directory.removals.is_source_removed(r.source)]
    batches = parse_stored_responses(directory.raw_store, responses)
    return directory.writer.clean_batches(batches, directory.state.complete_only)


def _list_latest_responses(cache: ResponseCache, keys: list[str]) -> list[StoredResponse]:
    """Return the last response with entries for each of the cache `keys`."""
    cached_responses = (cache.responses[key] for key in keys if key in cache.responses)
    return [cached.latest for cached in cached_responses if cached.latest]


def _is_raw_store_complete(directory: OutputDirectory) -> bool:
    """Return whether `raw/` still has every pull and body since the table's first article."""
    store = directory.raw_store
    pulls = store.list_pulls()
    responses = store.read_responses(pulls)
    if pulls != list(range(1, max(store.last_loaded_pull, len(pulls)) + 1)) or not responses:
        return False
    first_received_at = responses[0].received_at
    assert first_received_at
    return all(store.get_body_path(r.file_name).exists() for r in responses) and not (
        directory.reader.count_articles(f"first_seen < '{first_received_at.isoformat()}'")
    )
