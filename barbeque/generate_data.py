"""Write sample sales. Run this file, or `bbq generate`."""

import csv
import random
from datetime import date, datetime, time, timedelta
from pathlib import Path

import click

from barbeque.config.date_range import DAY, DateRange
from barbeque.options import create_date_option
from barbeque.sales.schema import HEADER
from etl_common.cli import CommandGroup, format_examples
from etl_common.filesystem import write_atomically

FILE_NAME = "barbeque_sales.csv"
JUNE = DateRange(date(2018, 6, 1), date(2018, 7, 1))
BRANDS = ("ember", "hickory", "kettle", "mesquite", "smokehouse")


def write_sales(path: Path, row_count: int, days: DateRange, seed: int) -> None:
    """Write `row_count` sales in order of time, spread evenly over `days`."""
    rng = random.Random(seed)
    start = datetime.combine(days.start, time())
    duration_seconds = int((days.end - days.start).total_seconds())
    with (
        write_atomically(path) as temporary_path,
        temporary_path.open("w", encoding="utf-8", newline="") as file,
    ):
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(HEADER)
        for index in range(row_count):
            offset = (index * duration_seconds + rng.randrange(duration_seconds)) // row_count
            timestamp = start + timedelta(seconds=offset)
            writer.writerow((index + 1, rng.choice(BRANDS), rng.randint(1, 500), timestamp))


@click.command(epilog=format_examples("bbq generate --rows 100000 --start_dt=2024-01-01 --seed 7"))
@click.option("--rows", "row_count", default=1000, type=click.IntRange(1), help="Number of sales.")
@create_date_option("start", help=f"First day; by default {JUNE.start}, or 30 days before the end.")
@create_date_option("end", help="Day after the last one; by default 30 days after the start.")
@click.option("--seed", default=0, help="The same seed gives the same file.")
@click.option(
    "--output",
    "-o",
    default=FILE_NAME,
    type=click.Path(dir_okay=False, path_type=Path),
    help="File to write.",
)
def generate(row_count: int, start: date | None, end: date | None, seed: int, output: Path) -> None:
    """Write sample sales to a CSV file."""
    default_length = len(JUNE) * DAY
    start = start or (end or JUNE.end) - default_length
    days = DateRange.from_options(start, end or start + default_length)
    write_sales(output, row_count, days, seed)
    click.echo(f"{output}: {row_count:,} sales, {days}")


if __name__ == "__main__":
    import sys

    CommandGroup(extra="bbq", commands=[generate]).main(["generate", *sys.argv[1:]], "bbq")
