"""The responses under DIR/raw, from which the table can be rebuilt.

- `responses/` has each stored body once, named by its SHA-256.
- `pulls/` has a numbered list of the stored responses for each pull that found something new.
- `latest/` has the complete last body of each feed of which only the new entries were stored.
- `cache.json` has what is needed to recognize unchanged responses and entries.
- `state.json` has the format version and the last pull that is in the table.

The field names of the structs are stored format.
"""

import hashlib
import threading
from collections.abc import Iterable
from datetime import UTC, datetime
from pathlib import Path

import msgspec

from bing_news.state_files import create_private_directory, read_state, write_state
from etl_common.filesystem import sync_files
from etl_common.versioned_state import check_format_version

FORMAT_VERSION = 2
_LATEST_PREFIX = "latest/"


class StoredResponse(msgspec.Struct, omit_defaults=True):
    """A stored body. `source` is a file's path or a URL's name; only a URL has a `source_id`."""

    source: str
    file_name: str = msgspec.field(name="file")
    base_url: str = msgspec.field(name="base", default="")
    source_id: str = ""
    charset: str = ""
    received_at: datetime | None = None  # None in format version 1, where it is `pulled_at`

    @property
    def is_latest_only(self) -> bool:
        """Whether the body is in `latest/`, and so in no pull."""
        return self.file_name.startswith(_LATEST_PREFIX)


class Pull(msgspec.Struct):
    """The responses that one pull stored, in the order of its sources."""

    pulled_at: datetime = datetime.fromtimestamp(0, UTC)
    responses: list[StoredResponse] = []


class CachedResponse(msgspec.Struct, omit_defaults=True):
    """The last response of a file or URL. `latest` and `entry_digests` outlast an empty one."""

    body_digest: str = ""
    etag: str = ""
    last_modified: str = ""
    entry_count: int = 0
    skipped_count: int = 0
    entry_digests: list[str] = []
    latest: StoredResponse | None = None


class ResponseCache(msgspec.Struct):
    """The last response by path or source id, and the outcome of the last pull."""

    responses: dict[str, CachedResponse] = {}
    last_pull_keys: list[str] = []
    last_pull_succeeded: bool = False
    empty_sources: list[str] = []


class _State(msgspec.Struct):
    """The content of `state.json`."""

    version: int = FORMAT_VERSION
    last_loaded_pull: int = msgspec.field(name="cleaned", default=0)


class RawResponseStore:
    """The `raw/` directory of one output directory."""

    def __init__(self, output_directory: Path) -> None:
        self.directory = output_directory / "raw"
        self._write_lock = threading.Lock()
        self._state = read_state(self.directory / "state.json", _State)
        check_format_version(self._state.version, output_directory, FORMAT_VERSION)

    @property
    def format_version(self) -> int:
        """The format version of the output directory."""
        return self._state.version

    @property
    def last_loaded_pull(self) -> int:
        """The number of the last pull that is in the table."""
        return self._state.last_loaded_pull

    def store_body(self, body: bytes, suffix: str, *, is_latest: bool = False) -> str:
        """Write `body` to `responses/`, or to `latest/`, and return its file name."""
        prefix = _LATEST_PREFIX if is_latest else ""
        file_name = prefix + hashlib.sha256(body).hexdigest() + suffix
        path = self.get_body_path(file_name)
        with self._write_lock:
            # A file that a kill truncated is in no pull yet, and is written again here.
            if not path.exists() or path.stat().st_size != len(body):
                create_private_directory(self.directory)
                path.parent.mkdir(exist_ok=True)
                path.write_bytes(body)
        return file_name

    def get_body_path(self, file_name: str) -> Path:
        """Return the path of the body `file_name`."""
        subdirectory = "" if file_name.startswith(_LATEST_PREFIX) else "responses"
        return self.directory / subdirectory / file_name

    def add_pull(self, responses: list[StoredResponse]) -> None:
        """Record `responses` as the next pull."""
        number = max([self._state.last_loaded_pull, *self.list_pulls()]) + 1
        self._save_state()
        self.write_pull(number, Pull(datetime.now(UTC), responses))

    def write_pull(self, number: int, pull: Pull) -> None:
        """Write the pull `number`, after its bodies are on disk."""
        paths = {self.get_body_path(response.file_name) for response in pull.responses}
        sync_files(filter(Path.exists, paths))
        write_state(self._get_pull_path(number), pull)

    def read_pull(self, number: int) -> Pull:
        """Return the pull `number`, with `received_at` set on each response."""
        pull = read_state(self._get_pull_path(number), Pull)
        for response in pull.responses:
            response.received_at = response.received_at or pull.pulled_at
        return pull

    def read_responses(self, pull_numbers: Iterable[int]) -> list[StoredResponse]:
        """Return the responses of the pulls `pull_numbers`, in order."""
        return [response for n in pull_numbers for response in self.read_pull(n).responses]

    def list_pulls(self) -> list[int]:
        """Return the number of every pull, oldest first."""
        names = (path.stem for path in self.directory.glob("pulls/*.json"))
        return sorted(int(name) for name in names if name.isdecimal())

    def list_pending_pulls(self) -> list[int]:
        """Return the numbers of the pulls that are not in the table yet."""
        return [number for number in self.list_pulls() if number > self._state.last_loaded_pull]

    def mark_loaded(self) -> None:
        """Record that every pull is in the table."""
        self._state.last_loaded_pull = max([self.last_loaded_pull, *self.list_pulls()])
        self._save_state()

    def mark_migrated(self) -> None:
        """Record that the directory has the current format version."""
        self._state.version = FORMAT_VERSION
        self._save_state()

    def read_cache(self) -> ResponseCache:
        """Return the cache, without the responses whose latest body has been deleted."""
        cache = read_state(self.directory / "cache.json", ResponseCache)
        cache.responses = {
            key: cached
            for key, cached in cache.responses.items()
            if cached.latest is None or self.get_body_path(cached.latest.file_name).exists()
        }
        return cache

    def write_cache(self, cache: ResponseCache) -> None:
        """Write `cache`, and delete the files in `latest/` that it no longer refers to."""
        create_private_directory(self.directory)
        latest_paths = set(self.directory.glob(f"{_LATEST_PREFIX}*"))
        used_paths = {
            self.get_body_path(cached.latest.file_name)
            for cached in cache.responses.values()
            if cached.latest
        }
        if unused_paths := latest_paths - used_paths:
            sync_files(latest_paths & used_paths)
        write_state(self.directory / "cache.json", cache)
        for path in unused_paths:
            path.unlink()

    def _save_state(self) -> None:
        """Write `state.json`."""
        create_private_directory(self.directory)
        write_state(self.directory / "state.json", self._state)

    def _get_pull_path(self, number: int) -> Path:
        """Return the path of the pull `number`."""
        return self.directory / "pulls" / f"{number:06}.json"
