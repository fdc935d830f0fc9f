"""Snapshots: the copies of input files from which all rows are derived until they are archived."""

import errno
import fcntl
import itertools
import os
import shutil
import signal
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from etl_common.errors import PipelineError
from etl_common.filesystem import write_atomically
from zomato_etl.app.context import JobContext
from zomato_etl.app.parsing.filedates import split_extension
from zomato_etl.app.state.content_hash import compute_content_hash, is_compressed
from zomato_etl.app.state.deliveries import Delivery


def get_snapshot_path(context: JobContext, delivery: Delivery) -> Path:
    """Return the snapshot of `delivery`. Archiving may have compressed it."""
    plain_path = context.snapshot_directory / str(delivery.id)
    compressed_path = plain_path.with_suffix(".gz")
    use_compressed = is_compressed(delivery.name) or compressed_path.exists()
    return compressed_path if use_compressed else plain_path


def find_content_path(context: JobContext, delivery: Delivery) -> Path:
    """Return the snapshot or the archived file of `delivery`, after verifying its content."""
    path = get_snapshot_path(context, delivery)
    if not path.exists():
        path = context.workspace.archive_directory / (delivery.archive_name or delivery.name)
    is_unhashed = context.database.is_copy and not delivery.content_hash  # a copy of format 1
    if path.is_file() and (is_unhashed or compute_content_hash(path) == delivery.content_hash):
        return path
    raise PipelineError(
        f"{path} is missing or differs from the file that was loaded as filedate"
        f" {delivery.filedate}: restore it, or run `zomato withdraw --file '{delivery.name}'"
        f" --filedate {delivery.filedate}`"
    )


def create_snapshot(source_path: Path, snapshot_path: Path) -> str:
    """Copy the content of `source_path`, which may be a symbolic link, and return its hash."""
    snapshot_path.parent.mkdir(exist_ok=True)
    temporary_path = snapshot_path.with_name(f".{snapshot_path.name}")
    with ThreadPoolExecutor(1) as pool:
        content_hash = pool.submit(compute_content_hash, source_path)
        shutil.copy2(source_path, temporary_path)
    temporary_path.replace(snapshot_path)
    return content_hash.result()


def delete_orphaned_snapshots(context: JobContext) -> None:
    """Delete the snapshots that a killed run created without recording a delivery."""
    known_ids = {str(delivery.id) for delivery in context.deliveries.list_all()}
    for path in context.snapshot_directory.glob("*"):
        if path.stem not in known_ids:
            path.unlink()


def copy_to_quarantine(context: JobContext, path: Path, name: str, reason: str) -> Path:
    """Copy `path` to the quarantine directory as `name`, with `reason` in a file beside it."""
    directory = context.workspace.quarantine_directory
    directory.mkdir(exist_ok=True)
    stem, extension = split_extension(name)
    names = itertools.chain(
        [name], (f"{stem}.v{number}{extension}" for number in itertools.count(2))
    )
    destination_path = next(directory / name for name in names if not (directory / name).exists())
    Path(f"{destination_path}.reason.txt").write_text(f"{reason}\n", errors="replace")
    with write_atomically(destination_path) as temporary_path:
        shutil.copy2(path, temporary_path)
    return destination_path


def get_file_version(path: Path) -> tuple[int, int] | None:
    """Return the size and the modification time of `path`, or None if it does not exist."""
    try:
        stat = path.stat()
    except FileNotFoundError:
        return None
    return stat.st_size, stat.st_mtime_ns


def wait_until_settled(path: Path, version: tuple[int, int], settle_seconds: float) -> bool:
    """Return whether `path` has no writer and has been at `version` for `settle_seconds`."""
    age_seconds = time.time() - version[1] / 1e9
    time.sleep(max(0.0, settle_seconds - abs(age_seconds)))
    return get_file_version(path) == version and not _has_writer(path)


def _has_writer(path: Path) -> bool:
    """Return whether a process has `path` open for writing, in which case a read lease fails."""
    with path.open("rb") as file:
        try:
            fcntl.fcntl(file, fcntl.F_SETSIG, signal.SIGURG)  # ignored by default, unlike SIGIO
            fcntl.fcntl(file, fcntl.F_SETLEASE, fcntl.F_RDLCK)
        except OSError as error:
            # Other errors indicate another owner, or a file system without leases.
            return error.errno == errno.EAGAIN and not _is_on_network_file_system(path)
    return False


def _is_on_network_file_system(path: Path) -> bool:
    """Return whether `path` is on NFS or SMB, which deny leases also without a writer."""
    device = path.stat().st_dev
    device_number = f"{os.major(device)}:{os.minor(device)}"
    mounts = (line.split() for line in Path("/proc/self/mountinfo").read_text().splitlines())
    types = [fields[fields.index("-") + 1] for fields in mounts if fields[2] == device_number]
    return any(name.startswith(("nfs", "cifs", "smb")) for name in types)
