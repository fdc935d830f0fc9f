"""The archive's manifest: a copy of the published input history, for `zomato rebuild`."""

from pathlib import Path

import msgspec

from etl_common.errors import PipelineError
from etl_common.filesystem import write_atomically
from etl_common.versioned_state import decode_state, read_format_version
from zomato_etl.app.state.deliveries import (
    Change,
    ChangeStatus,
    Dataset,
    Delivery,
    DeliveryStatus,
    DeliveryStore,
)

MANIFEST_SUFFIX = ".manifest"
_FORMAT_VERSION = 1


class Manifest(msgspec.Struct):
    """The content of a manifest file, which is JSON."""

    version: int
    dataset: Dataset
    changes: list[Change]
    deliveries: list[Delivery]


def read_manifest(path: Path) -> Manifest:
    """Read and validate the manifest at `path`."""
    content = path.read_bytes()
    read_format_version(content, path, _FORMAT_VERSION)
    manifest = decode_state(content, Manifest, path)
    for delivery in manifest.deliveries:
        name = Path(delivery.archive_name, delivery.filedate, delivery.csv_name)
        if name.is_absolute() or ".." in name.parts:
            raise PipelineError(f"{path}: delivery {delivery.id} has a path outside the archive")
    return manifest


def read_manifest_revision(path: Path) -> int:
    """Return the revision of the manifest at `path`, or 0 if it does not exist."""
    return read_manifest(path).dataset.revision if path.exists() else 0


def build_manifest(store: DeliveryStore) -> Manifest:
    """Return the published history of `store`."""
    deliveries = [
        delivery
        for delivery in store.list_all()
        if delivery.is_published and delivery.status is DeliveryStatus.ACCEPTED
    ]
    changes = store.list_changes(*ChangeStatus)
    return Manifest(_FORMAT_VERSION, store.get_dataset(), changes, deliveries)


def write_manifest(path: Path, manifest: Manifest) -> None:
    """Write `manifest` to `path`."""
    with write_atomically(path) as temporary_path:
        temporary_path.write_bytes(msgspec.json.format(msgspec.json.encode(manifest), indent=1))
