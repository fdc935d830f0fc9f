"""Print the time and the memory of every command at the usual size and at ten times that size.

A pipeline's `commands` module has `measure_commands(scratch_directory, scale)`, which returns a
`Measurement` for each command on `scale` times its usual input.
"""

import importlib
import tempfile
from pathlib import Path

import click

from benchmarks.harness import PIPELINES, Measurement
from etl_common.cli import configure_logging
from etl_common.output import print_table

_LARGE_SCALE = 10
_COLUMNS = ("command", "1x s", "10x s", "1x MB", "10x MB")


@click.command()
@click.argument("pipelines", nargs=-1, type=click.Choice(PIPELINES))
def main(pipelines: tuple[str, ...]) -> None:
    """Time the commands of PIPELINES, or of all. Leave the machine otherwise idle."""
    configure_logging("benchmarks")
    for pipeline in pipelines or PIPELINES:
        usual, large = (_measure_pipeline(pipeline, scale) for scale in (1, _LARGE_SCALE))
        print_table(_COLUMNS, (_format_row(name, usual[name], large[name]) for name in usual))
        print(flush=True)


def _measure_pipeline(pipeline: str, scale: int) -> dict[str, Measurement]:
    """Run each command of `pipeline` once, on `scale` times the usual input."""
    module = importlib.import_module(f"benchmarks.{pipeline}.commands")
    with tempfile.TemporaryDirectory(prefix=f"scaling_{pipeline}_") as directory:
        return dict(module.measure_commands(Path(directory), scale))


def _format_row(command: str, usual: Measurement, large: Measurement) -> tuple[object, ...]:
    """Round the two measurements of `command` for the table."""
    seconds = round(usual.seconds, 1), round(large.seconds, 1)
    return command, *seconds, round(usual.peak_mb), round(large.peak_mb)


if __name__ == "__main__":
    main()
