"""Read and write the JSON state files of an output directory."""

from pathlib import Path

import msgspec

from etl_common.filesystem import write_atomically
from etl_common.versioned_state import CorruptStateError, decode_state


def read_state[State](path: Path, state_type: type[State]) -> State:
    """Decode `path` as `state_type`. A missing file gives that type's defaults."""
    try:
        return decode_state(path.read_bytes(), state_type, path)
    except FileNotFoundError:
        return state_type()
    except CorruptStateError as error:
        raise CorruptStateError(f"{error}: restore or delete it") from None


def write_state(path: Path, state: object) -> None:
    """Replace `path` atomically with `state`, unless it already has that content."""
    content = msgspec.json.encode(state) + b"\n"
    if not (path.exists() and path.read_bytes() == content):
        with write_atomically(path) as temporary_path:
            temporary_path.write_bytes(content)


def create_private_directory(directory: Path) -> None:
    """Create `directory` if necessary, and let only its owner access it."""
    directory.mkdir(mode=0o700, parents=True, exist_ok=True)
    if directory.stat().st_mode & 0o077:
        directory.chmod(0o700)
