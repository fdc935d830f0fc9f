"""`sparkify run`: update the lake, print the summary and send the notification."""

from collections.abc import Mapping, Sequence

import click

from etl_common.errors import format_error
from etl_common.notifications import send_notification
from etl_common.output import print_json, print_table
from sparkify.lake.layout import REJECTS_FILE, TABLES
from sparkify.operations.load import RunOptions, Summary, update_lake
from sparkify.session import open_lazy_session


def run_and_report(
    input_data: str,
    output: str,
    engine: str,
    options: RunOptions,
    notify_urls: Sequence[str],
    *,
    as_json: bool = False,
) -> None:
    """Update the lake `output`. Notify `notify_urls` of a failure or of warnings."""
    notify_urls = () if options.dry_run else notify_urls
    try:
        with open_lazy_session(engine, output) as get_session:
            summary = update_lake(get_session, input_data, output, options)
    except Exception as error:
        message = format_error(error, "sparkify")
        send_notification(notify_urls, f"sparkify run failed: {output}", message, "failure")
        raise
    if summary.warnings:
        message = "\n".join(map(str, summary.warnings))
        send_notification(notify_urls, f"sparkify run has warnings: {output}", message, "warning")
    if as_json:
        print_json({**summary._asdict(), "dry_run": options.dry_run})
    elif options.dry_run:
        click.echo(
            f"Dry run: would read {summary.files_read:,} of {summary.files:,} input files, and no "
            "check fails. The lake is unchanged."
        )
    else:
        _print_summary(summary, output)


def print_row_counts(counts: Mapping[str, int]) -> None:
    """Print the row count of each table."""
    print_table(("table", "rows"), ((table, counts[table]) for table in TABLES))


def _print_summary(summary: Summary, output: str) -> None:
    """Print the row counts, the match rate and the number of rejects."""
    counts, read_count, file_count, _ = summary
    matched_count, play_count = counts["matched"], counts["songplays"]
    print_row_counts(counts)
    others = "; the others are unchanged" if 0 < read_count < file_count else ""
    click.echo(f"\nRead {read_count:,} of {file_count:,} input files{others}.")
    click.echo(
        f"Match rate: {matched_count / max(play_count, 1):.1%} "
        f"({matched_count:,} of {play_count:,} plays have a song)."
    )
    location = f", listed in {output.rstrip('/')}/{REJECTS_FILE}" if counts["rejected"] else ""
    click.echo(f"Rejected lines: {counts['rejected']:,}{location}.")
