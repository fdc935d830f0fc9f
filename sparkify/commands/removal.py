"""`sparkify withdraw`, `rollback` and `forget`: run the operation and print what it changed."""

from collections.abc import Callable
from datetime import UTC, datetime

import click

from etl_common.errors import UsageError
from etl_common.output import print_json
from sparkify.commands.run import print_row_counts
from sparkify.lake.layout import TimeRange
from sparkify.lake.transaction import LakeTransaction
from sparkify.operations.removal import Removal
from sparkify.session import open_lazy_session
from sparkify.storage import open_storage

_MAX_LISTED_FILES = 10
_DAY_MILLISECONDS = 24 * 3600 * 1000


def run_removal(
    operation: Callable[..., Removal],
    *arguments: object,
    output: str,
    engine: str,
    dry_run: bool,
    as_json: bool,
) -> None:
    """Call `operation` with `arguments` in a transaction on the lake `output`."""
    with (
        open_lazy_session(engine, output) as get_session,
        LakeTransaction.begin(open_storage(output, get_session), dry_run=dry_run) as transaction,
    ):
        removal = operation(get_session, transaction, *arguments)
    if as_json:
        print_json({**removal._asdict(), "dry_run": dry_run})
        return
    click.echo(
        f"{'Dry run: would change' if dry_run else 'Changed'} the rows of {len(removal.files):,} "
        f"input file(s): {removal.event_change:+,} events, {removal.song_change:+,} song records, "
        f"{removal.reject_change:+,} rejected lines."
    )
    for name in removal.files[:_MAX_LISTED_FILES]:
        click.echo(f"  {name}")
    if len(removal.files) > _MAX_LISTED_FILES:
        click.echo(f"  and {len(removal.files) - _MAX_LISTED_FILES:,} more")
    if not dry_run:
        click.echo()
        print_row_counts(removal.counts)


def convert_to_time_range(first_date: datetime, last_date: datetime) -> TimeRange:
    """Return the milliseconds of the UTC days from `first_date` to `last_date`, inclusive."""
    if first_date > last_date:
        raise UsageError(f"--from={first_date.date()} is after --to={last_date.date()}")
    first, last = (
        int(date.replace(tzinfo=UTC).timestamp()) * 1000 for date in (first_date, last_date)
    )
    return TimeRange(first, last + _DAY_MILLISECONDS - 1)
