"""Print every pipeline's ratio to its baselines."""

import importlib
import tempfile
from pathlib import Path

import click

from benchmarks.harness import PIPELINES, Comparison
from etl_common.cli import configure_logging
from etl_common.output import print_table

COLUMNS = ("work", "baseline", "ours s", "theirs s", "ratio", "target", "met", "our MB", "their MB")


@click.command()
@click.argument("pipelines", nargs=-1, type=click.Choice(PIPELINES))
@click.option("--repeats", default=3, type=click.IntRange(1), help="Runs behind each median.")
def main(pipelines: tuple[str, ...], repeats: int) -> None:
    """Benchmark PIPELINES, or all of them. Leave the machine otherwise idle."""
    configure_logging("benchmarks")
    for pipeline in pipelines or PIPELINES:
        with tempfile.TemporaryDirectory(prefix=f"bench_{pipeline}_") as directory:
            module = importlib.import_module(f"benchmarks.{pipeline}")
            results = module.run_comparisons(Path(directory), repeats)
        print_table(COLUMNS, map(_format_row, results))
        print(flush=True)


def _format_row(result: Comparison) -> tuple[object, ...]:
    """Round a comparison for the table."""
    return (
        result.work,
        result.baseline,
        round(result.ours.seconds, 1),
        round(result.theirs.seconds, 1),
        round(result.ratio, 2),
        round(result.target, 2),
        "yes" if result.ratio >= result.target else "NO",
        round(result.ours.peak_mb),
        round(result.theirs.peak_mb),
    )


if __name__ == "__main__":
    main()
