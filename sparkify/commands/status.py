"""`sparkify status`: describe a lake, and check its files."""

from datetime import UTC, datetime

import click
import msgspec

from etl_common.errors import PipelineError
from etl_common.output import print_json
from sparkify.commands.run import print_row_counts
from sparkify.lake.integrity import find_corrupt_files
from sparkify.lake.layout import merge_time_ranges
from sparkify.lake.manifest import Change
from sparkify.lake.reader import open_published_lake
from sparkify.lake.transaction import StoredLake
from sparkify.storage import SessionFactory, open_storage


class LakeStatus(msgspec.Struct):
    """The output of `sparkify status --json`."""

    format_version: int
    counts: dict[str, int]
    last_event_time: datetime | None
    last_change: Change | None
    can_roll_back: bool
    file_count: int
    superseded_files: list[str]
    withdrawn_files: list[str]
    plays_only_files: list[str]
    corrupt_files: list[str]


def show_status(get_session: SessionFactory, output: str, *, verify: bool, as_json: bool) -> None:
    """Print the status of the lake `output`. Raise PipelineError if one of its files is corrupt."""
    status = _get_status(open_published_lake(open_storage(output, get_session)), verify)
    if as_json:
        print_json(status)
    else:
        _print_status(status)
    if status.corrupt_files:
        raise PipelineError(
            f"{output}/{status.corrupt_files[0]} is missing or corrupt: "
            "`sparkify run --verify` repairs the lake"
        )


def _get_status(lake: StoredLake, verify: bool) -> LakeStatus:
    """Return the status of `lake`. If `verify`, compare every checksum."""
    manifest, snapshot = lake.manifest, lake.manifest.current
    files = manifest.all_files
    time_range = merge_time_ranges(part.time_range for part in snapshot.parts.values())
    deliveries = snapshot.deliveries.values()
    return LakeStatus(
        manifest.version,
        manifest.count_rows(),
        datetime.fromtimestamp(time_range.last / 1000, UTC) if time_range else None,
        manifest.last_change,
        manifest.previous is not None,
        len({delivery.name for delivery in deliveries}),
        sorted({delivery.name for delivery in deliveries if delivery.state != "current"}),
        sorted(snapshot.withdrawn_files),
        snapshot.list_plays_only_logs(),
        sorted(find_corrupt_files(lake.storage, lake.listing, files, files if verify else ())),
    )


def _print_status(status: LakeStatus) -> None:
    """Print `status` for a terminal."""
    print_row_counts(status.counts)
    click.echo(f"\nInput files loaded: {status.file_count:,}")
    click.echo(f"Rejected lines: {status.counts['rejected']:,}")
    if status.last_event_time:
        click.echo(f"Last event: {status.last_event_time:%Y-%m-%d %H:%M} UTC")
    if change := status.last_change:
        click.echo(f"Last change: {change.command}, at {change.time:%Y-%m-%d %H:%M} UTC")
        for warning in change.warnings:
            click.echo(f"  {warning}")
    click.echo(f"Rollback: {'available' if status.can_roll_back else 'not available'}")
    for label, names in (
        ("Files whose earlier versions are kept", status.superseded_files),
        ("Withdrawn files", status.withdrawn_files),
        ("Logs of which `events` has only the plays", status.plays_only_files),
        ("Missing or corrupt files", status.corrupt_files),
    ):
        if names:
            click.echo(f"{label}: {len(names):,}, such as {names[0]}")
