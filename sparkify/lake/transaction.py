"""Open a lake, and replace its content atomically.

A transaction writes new parts and staged table files, which no manifest lists. It then saves a
manifest that includes the pending renames. That save is the commit: before it the lake is
unchanged, and after it any command can finish publishing, by `recover_lake`.
"""

import logging
import tempfile
import uuid
from collections.abc import Collection, Iterator
from contextlib import ExitStack, contextmanager
from typing import Self

import msgspec
from msgspec.structs import replace

from etl_common.errors import PipelineError
from etl_common.locks import hold_exclusive_lock
from etl_common.versioned_state import CorruptStateError, decode_state, read_format_version
from sparkify.lake.format_v1 import ManifestV1, convert_manifest, convert_parts
from sparkify.lake.integrity import find_corrupt_files
from sparkify.lake.layout import (
    LOCK_FILE,
    MANAGED_FILE_PATTERN,
    MANIFEST_BACKUP_FILE,
    MANIFEST_FILE,
    PARTS_DIRECTORY,
    REJECTS_FILE,
    STAGING_DIRECTORY,
    STATE_DIRECTORY,
    TABLES,
)
from sparkify.lake.manifest import FORMAT_VERSION, Manifest
from sparkify.lake.parts import PartStore
from sparkify.storage.base import Storage
from sparkify.storage.local import LocalStorage

log = logging.getLogger(__name__)


class StoredLake:
    """The listing and the manifest of a lake at one time. Creating one writes nothing."""

    def __init__(self, storage: Storage, *, ignore_corrupt_manifest: bool = False) -> None:
        self.storage = storage
        self.listing = storage.list_files()
        self.exists = _has_manifest(self.listing)
        self.manifest_v1: ManifestV1 | None = None
        self.uses_backup = False
        self.manifest = Manifest()
        try:
            if self.exists:
                self.manifest = self._load_manifest()
        except CorruptStateError as error:
            # Without a manifest the parts cannot be interpreted, and a commit would delete them.
            if any(name.startswith(PARTS_DIRECTORY) for name in self.listing):
                raise PipelineError(
                    f"{error}: restore it from a backup, or build a new lake in another --output"
                ) from error
            if not ignore_corrupt_manifest:
                raise PipelineError(f"{error}: run with --full-refresh") from error

    def _load_manifest(self) -> Manifest:
        """Read the manifest, or its backup if the manifest is missing or corrupt."""
        if MANIFEST_FILE in self.listing:
            try:
                return self._read_manifest(MANIFEST_FILE)
            except CorruptStateError:
                if MANIFEST_BACKUP_FILE not in self.listing:
                    raise
        log.warning("%s is missing or corrupt; using %s", MANIFEST_FILE, MANIFEST_BACKUP_FILE)
        self.uses_backup = True
        return self._read_manifest(MANIFEST_BACKUP_FILE)

    def _read_manifest(self, name: str) -> Manifest:
        """Decode the manifest file `name`, of any supported format version."""
        content, location = self.storage.read_bytes(name), f"{self.storage.location}/{name}"
        if read_format_version(content, location, FORMAT_VERSION) == FORMAT_VERSION:
            return decode_state(content, Manifest, location)
        self.manifest_v1 = decode_state(content, ManifestV1, location)
        return convert_manifest(self.manifest_v1)


def require_manifest(storage: Storage, listing: Collection[str]) -> None:
    """Raise PipelineError unless the `listing` of `storage` shows that a run has built a lake."""
    if not _has_manifest(listing):
        raise PipelineError(f"{storage.location} holds no lake: build it with `sparkify run`")


def recover_lake(lake: StoredLake) -> StoredLake:
    """Finish publishing a commit, and return the resulting lake. The caller holds the lock."""
    if lake.manifest.renames is None and not lake.uses_backup:
        return lake
    if lake.manifest_v1:
        _apply_renames(lake.storage, lake.manifest_v1.renames)
        content = msgspec.json.encode(replace(lake.manifest_v1, renames={}))
        lake.storage.replace_file(MANIFEST_FILE, content)
    else:
        _publish_manifest(lake.storage, lake.manifest)
    return StoredLake(lake.storage)


class LakeTransaction:
    """One change to a lake. `base` is the manifest that it starts from, in the current format."""

    def __init__(self, lake: StoredLake, parts: PartStore, *, verify: bool, dry_run: bool) -> None:
        self.storage = lake.storage
        self.parts = parts
        self.is_dry_run = dry_run
        self.is_migration = lake.manifest_v1 is not None
        self.base = lake.manifest
        self._renames: dict[str, str] = {}
        self._is_commit_started = False
        if lake.manifest_v1:
            log.info("Migrating %s to format version %d", self.storage.location, FORMAT_VERSION)
            snapshot, self.corrupt_parts = convert_parts(lake.manifest_v1, parts)
            self.base = replace(self.base, version=FORMAT_VERSION, current=snapshot)
            self.corrupt_files: set[str] = set()
            return
        parts.stored_names = self.base.parts.keys()
        files = self.base.all_files
        corrupt_names = find_corrupt_files(
            self.storage, lake.listing, files, files if verify else ()
        )
        self.corrupt_files = corrupt_names & self.base.files.keys()
        self.corrupt_parts = {
            name for name in corrupt_names - self.corrupt_files if not self._restore_part(name)
        }

    @classmethod
    @contextmanager
    def begin(
        cls,
        storage: Storage,
        *,
        create: bool = False,
        verify: bool = False,
        dry_run: bool = False,
        ignore_corrupt_manifest: bool = False,
    ) -> Iterator[Self]:
        """Lock the lake for a block. Unless the block commits, the lake stays as it was."""
        if not create:  # before the lock file, which would create the directory
            require_manifest(storage, storage.list_files(STATE_DIRECTORY))
        with ExitStack() as stack:
            if dry_run:
                directory = stack.enter_context(tempfile.TemporaryDirectory(prefix="sparkify_"))
                parts = PartStore(storage, LocalStorage(directory))
            else:
                stack.enter_context(hold_exclusive_lock(storage.get_lock_path(LOCK_FILE)))
                parts = PartStore(storage)
            lake = StoredLake(storage, ignore_corrupt_manifest=ignore_corrupt_manifest)
            _check_ownership(lake)
            if dry_run:
                yield cls(lake, parts, verify=verify, dry_run=True)
                return
            lake = recover_lake(lake)
            transaction = None
            try:
                transaction = cls(lake, parts, verify=verify, dry_run=False)
                yield transaction
            finally:
                if not (transaction and transaction._is_commit_started):
                    _discard_uncommitted_files(lake)

    def create_staging_name(self) -> str:
        """Return an unused name for a file or a directory in the staging directory."""
        return f"{STAGING_DIRECTORY}/{uuid.uuid4().hex}"

    def stage_file(self, name: str, staged_name: str) -> None:
        """Make the commit rename the file `staged_name` to `name`."""
        self._renames[name] = staged_name

    def stage_content(self, name: str, content: bytes) -> None:
        """Make the commit create or replace the file `name` with `content`."""
        self.stage_file(name, self.create_staging_name())
        self.storage.write_bytes(self._renames[name], content)

    def resolve_name(self, name: str) -> str:
        """Return where the file `name` of the new manifest is before the commit."""
        return self._renames.get(name, name)

    def commit(self, manifest: Manifest) -> None:
        """Make `manifest` the lake's, publish the staged files and delete the superseded ones."""
        new_parts = manifest.parts.keys() - set(self.parts.stored_names)
        self.storage.sync_files([*self._renames.values(), *new_parts])
        manifest = replace(manifest, renames=self._renames)
        self._is_commit_started = True
        self.storage.replace_file(MANIFEST_FILE, msgspec.json.encode(manifest))
        _publish_manifest(self.storage, manifest)

    def _restore_part(self, name: str) -> bool:
        """Restore the corrupt part `name` from its copy in `events`, if an intact one exists."""
        part = self.base.parts[name]
        for copy_name, file in self.base.files.items():
            if file.checksum == part.checksum and copy_name not in self.corrupt_files:
                if not self.is_dry_run:
                    log.warning("Restoring the corrupt file %s from %s", name, copy_name)
                    self.storage.replace_file(name, self.storage.read_bytes(copy_name))
                return True
        return False


def _has_manifest(listing: Collection[str]) -> bool:
    """Return whether `listing` includes the manifest or its backup."""
    return MANIFEST_FILE in listing or MANIFEST_BACKUP_FILE in listing


def _check_ownership(lake: StoredLake) -> None:
    """Refuse to create a lake among existing tables, and warn of foreign files in a lake."""
    table_files = [
        name
        for name in lake.listing
        if name.partition("/")[0] in TABLES and (name.endswith(".parquet") or name in TABLES)
    ]
    if not lake.exists and (conflicts := table_files or lake.listing.keys() & {REJECTS_FILE}):
        raise PipelineError(
            f"--output={lake.storage.location} contains {min(conflicts)}, which is not in "
            f"{MANIFEST_FILE}; remove the file or change --output"
        )
    if foreign_files := [name for name in table_files if not MANAGED_FILE_PATTERN.fullmatch(name)]:
        log.warning("%s is not sparkify's; other programs may read it as rows", min(foreign_files))


def _publish_manifest(storage: Storage, manifest: Manifest) -> None:
    """Apply the committed `manifest` to the files. Repeating any prefix of this is harmless."""
    listing = _apply_renames(storage, manifest.renames or {})
    content = msgspec.json.encode(replace(manifest, renames=None))
    storage.replace_file(MANIFEST_BACKUP_FILE, content)
    for name in listing - manifest.files.keys() - manifest.parts.keys():
        if MANAGED_FILE_PATTERN.fullmatch(name) or name.startswith(f"{PARTS_DIRECTORY}/"):
            storage.delete_file(name)
    storage.delete_directory(STAGING_DIRECTORY)
    storage.replace_file(MANIFEST_FILE, content)


def _apply_renames(storage: Storage, renames: dict[str, str]) -> set[str]:
    """Rename the staged files that still exist, and return the listing from before."""
    listing = set(storage.list_files())
    for name, staged_name in renames.items():
        if staged_name in listing:
            storage.move_file(staged_name, name)
    return listing


def _discard_uncommitted_files(lake: StoredLake) -> None:
    """Delete the staged files and the parts that the manifest of `lake` does not list."""
    lake.storage.delete_directory(STAGING_DIRECTORY)
    committed_parts = (lake.manifest_v1 or lake.manifest).parts
    for name in lake.storage.list_files(PARTS_DIRECTORY).keys() - committed_parts.keys():
        lake.storage.delete_file(name)
