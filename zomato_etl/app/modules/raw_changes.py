"""Compare the raw table with the active deliveries, and derive the changes that module 2 makes."""

from collections.abc import Mapping
from typing import NamedTuple

from zomato_etl.app.context import JobContext
from zomato_etl.app.modules.partition_selection import is_selected, list_stale_filedates
from zomato_etl.app.parsing.filedates import add_days
from zomato_etl.app.state.deliveries import Delivery
from zomato_etl.app.state.partitions import RawFile, RawFileStatus


class RawChanges(NamedTuple):
    """The deliveries to store, and the files to delete or to expire."""

    stored_deliveries: list[Delivery]
    deleted_files: list[RawFile]
    expired_files: list[RawFile]

    @property
    def filedates(self) -> set[str]:
        """The filedates whose rows change."""
        return {
            item.filedate
            for items in (self.stored_deliveries, self.deleted_files)
            for item in items
        }


def plan_raw_changes(
    context: JobContext,
    file_sizes: Mapping[str, int] | None = None,
    countries: Mapping[int, str] | None = None,
) -> RawChanges:
    """Return the changes. With the listing `file_sizes`, damaged files are stored again."""
    raw_files = {
        (file.filedate, file.csv_name): file for file in context.partitions.list_raw_files()
    }
    changes = RawChanges([], [], [])
    unchanged_pairs = []
    for delivery in context.deliveries.list_active():
        raw_file = raw_files.pop((delivery.filedate, delivery.csv_name), None)
        if (
            raw_file is None
            or raw_file.status is RawFileStatus.WRITING
            or (raw_file.csv_digest, raw_file.rejected_count)
            != (delivery.csv_digest, delivery.counts.rejected_count)
            or (file_sizes is not None and is_damaged(raw_file, file_sizes))
        ):
            changes.stored_deliveries.append(delivery)
        else:
            unchanged_pairs.append((delivery, raw_file))
    changes.deleted_files.extend(raw_files.values())

    retention_days = context.settings.raw_retention_days
    cutoff, required_filedates = "", changes.filedates
    if retention_days and unchanged_pairs:
        cutoff = add_days(unchanged_pairs[-1][0].filedate, -retention_days)
        required_filedates.update(list_stale_filedates(context, countries))
    for delivery, raw_file in unchanged_pairs:
        is_retained = (
            delivery.filedate > cutoff
            or delivery.filedate in required_filedates
            or is_selected(context.settings, delivery.filedate)
            or not delivery.archive_name
        )
        if is_retained and raw_file.status is RawFileStatus.EXPIRED:
            changes.stored_deliveries.append(delivery)
        elif not is_retained and raw_file.status is RawFileStatus.STORED:
            changes.expired_files.append(raw_file)
    return changes


def is_damaged(raw_file: RawFile, file_sizes: Mapping[str, int]) -> bool:
    """Return whether the stored `raw_file` is missing from `file_sizes` or has another size."""
    actual_size = file_sizes.get(raw_file.relative_path)
    is_intact = actual_size is not None and raw_file.size in (0, actual_size)
    return raw_file.status is RawFileStatus.STORED and not is_intact


def list_unknown_files(context: JobContext, file_sizes: Mapping[str, int]) -> list[str]:
    """Return the paths in the listing `file_sizes` that the state does not know."""
    known_paths = {raw_file.relative_path for raw_file in context.partitions.list_raw_files()}
    return sorted(file_sizes.keys() - known_paths)
