"""List the input files, and select those that a run must read."""

import fnmatch
import logging
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from etl_common.errors import PipelineError
from sparkify.lake.manifest import Delivery, InputKind, Snapshot
from sparkify.storage.base import FileVersion, Storage

log = logging.getLogger(__name__)

type InputListing = Mapping[InputKind, Mapping[str, FileVersion]]

# logrotate appends a number or a date, before or after compressing.
_ROTATION_SUFFIX = r"[.-]\d[\d_-]*"
_JSON_NAME = re.compile(
    rf"\.(?:json|jsonl|ndjson)({_ROTATION_SUFFIX})?(\.(?:gz|bz2|zst|xz))?({_ROTATION_SUFFIX})?$",
    re.IGNORECASE,
)
_HIDDEN_NAME = re.compile(r"/(?:\.|_[^/]*/|_SUCCESS$)")
_KIND_DIRECTORY = re.compile(r"(?:^|/)(song|log)[_-]data/", re.IGNORECASE)


class InputFile(NamedTuple):
    """A file to read. It keeps its `delivery_id` if this version was loaded before."""

    name: str
    kind: InputKind
    version: FileVersion
    delivery_id: int


def list_input_files(storage: Storage, kinds: Iterable[InputKind]) -> InputListing:
    """List the JSON files of each of `kinds`."""
    listing: dict[InputKind, dict[str, FileVersion]] = {kind: {} for kind in kinds}
    skipped_names = []
    for name, version in storage.list_files().items():
        kind = get_input_kind(name)
        if kind in listing and not _HIDDEN_NAME.search(f"/{name}"):
            if _JSON_NAME.search(name):
                listing[kind][name] = version
            else:
                skipped_names.append(name)
    if skipped_names:
        message = "Skipped %d file(s) not named *.json, such as %s"
        log.warning(message, len(skipped_names), min(skipped_names))
    return listing


def require_input_files(storage: Storage, listing: InputListing, snapshot: Snapshot) -> None:
    """Raise PipelineError if a kind has no files, unless the lake has loaded it from `storage`."""
    loaded_kinds = {delivery.kind for delivery in snapshot.deliveries.values()}
    for kind, files in listing.items():
        root = snapshot.input_roots.get(kind)
        # Format 1 did not record the root.
        is_known_input = root == storage.root or (root is None and kind in loaded_kinds)
        if files or (is_known_input and storage.has_root()):
            continue
        if not storage.list_files():
            raise PipelineError(f"--input={storage.location} is missing or empty")
        raise PipelineError(
            f"--input={storage.location} has no JSON files in a directory named {kind}: "
            "give the directory that holds song_data/ and log_data/"
        )


def select_input_files(
    listing: InputListing, snapshot: Snapshot, needs_reload: Callable[[int, Delivery], bool]
) -> list[InputFile]:
    """Return the new and changed files, and the unchanged ones for which `needs_reload` is true.

    New delivery ids follow the order of modification time, and then of name.
    """
    current_ids = {
        delivery.name: delivery_id
        for delivery_id, delivery in snapshot.deliveries.items()
        if delivery.state == "current"
    }
    reloaded_files, new_files = [], []
    for kind, files in listing.items():
        for name, version in files.items():
            delivery_id = current_ids.get(name, 0)
            if (withdrawn := snapshot.withdrawn_files.get(name)) and withdrawn.version == version:
                continue
            if not delivery_id or snapshot.deliveries[delivery_id].version != version:
                new_files.append((version.modified, name, kind, version))
            elif needs_reload(delivery_id, snapshot.deliveries[delivery_id]):
                reloaded_files.append(InputFile(name, kind, version, delivery_id))
    first_id = max(snapshot.deliveries, default=0) + 1
    return reloaded_files + [
        InputFile(name, kind, version, delivery_id)
        for delivery_id, (_, name, kind, version) in enumerate(sorted(new_files), first_id)
    ]


def release_withdrawn_files(snapshot: Snapshot, patterns: Sequence[str]) -> Snapshot:
    """Return `snapshot` without the withdrawals of the files that match `patterns`."""
    if not patterns:
        return snapshot
    withdrawn_files = {
        name: delivery
        for name, delivery in snapshot.withdrawn_files.items()
        if not matches_patterns(name, patterns)
    }
    deliveries = {
        delivery_id: replace(delivery, withdrawn_ranges=())
        if matches_patterns(delivery.name, patterns)
        else delivery
        for delivery_id, delivery in snapshot.deliveries.items()
    }
    return replace(snapshot, deliveries=deliveries, withdrawn_files=withdrawn_files)


def matches_patterns(name: str, patterns: Sequence[str]) -> bool:
    """Return whether the file `name` is one of `patterns`, or matches one as a glob."""
    return any(name == pattern or fnmatch.fnmatchcase(name, pattern) for pattern in patterns)


def get_input_kind(name: str) -> InputKind | None:
    """Return whether the directories of `name` make it a file of songs or of events."""
    directory = _KIND_DIRECTORY.search(name)
    if directory is None:
        return None
    return "song_data" if directory[1].lower() == "song" else "log_data"


def get_compression_suffix(name: str) -> str | None:
    """Return the lower-case compression suffix of `name`, such as `.gz`, if it has one."""
    match = None if name.endswith(".json") else _JSON_NAME.search(name)
    return match[2].lower() if match and match[2] else None


def get_unrotated_name(name: str) -> str:
    """Return `name` without the suffixes of log rotation, or unchanged if it has none."""
    match = _JSON_NAME.search(name)
    if match and (match[1] or match[3]):
        return name[: min(match.start(group) for group in (1, 2, 3) if match[group])]
    return name
