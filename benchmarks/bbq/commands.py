"""Time every `bbq` command on the emulator, with 1,000 sales a day for 73 days per unit of scale.

The memory is that of the command alone, and the times are not those of BigQuery.
"""

from datetime import date
from pathlib import Path

from barbeque.commands.demo import SAMPLE_JOB
from barbeque.config.date_range import DAY
from barbeque.generate_data import FILE_NAME
from benchmarks.bbq import ROWS_PER_DAY
from benchmarks.harness import BIN, Measurement, measure_command
from etl_common import sandbox

_FIRST_DAY = date(2018, 1, 1)
_USUAL_DAY_COUNT = 73


def measure_commands(scratch_directory: Path, scale: int) -> dict[str, Measurement]:
    """Run each command once, in an order in which each has work to do."""
    day_count = scale * _USUAL_DAY_COUNT
    dates = f"--start_dt={_FIRST_DAY}", f"--end_dt={_FIRST_DAY + day_count * DAY}"
    one_day = f"--start_dt={_FIRST_DAY}", f"--end_dt={_FIRST_DAY + DAY}"
    generate = (BIN / "bbq", "generate", f"--rows={ROWS_PER_DAY * day_count}", *dates)
    results = {"generate": measure_command(generate, cwd=scratch_directory)}
    measure_command(
        [BIN / "bbq", "generate", "-o", "late.csv", "--rows=10", *one_day], cwd=scratch_directory
    )
    load, job = ("load", "--table=barbeque.sales"), str(SAMPLE_JOB)
    commands = {
        "load": (*load, FILE_NAME),
        "status, all days missing": ("status", job),
        "sync --dry-run, all days missing": ("sync", job, "--dry-run"),
        "sync, first": ("sync", job),
        "sync, nothing new": ("sync", job),
        "load --append of 10 late rows": (*load, "late.csv", "--append"),
        "sync, one late day": ("sync", job),
        "status": ("status", job),
        "run, one day": ("run", job, *one_day),
        "run, all days": ("run", job, *dates),
    }
    with sandbox.run_service("bigquery", scratch_directory / "bigquery") as port:
        endpoint = f"--endpoint=http://{sandbox.HOST}:{port}"
        for name, arguments in commands.items():
            command: list[str | Path] = [BIN / "bbq", *arguments, "--project=local", endpoint]
            results[name] = measure_command(command, cwd=scratch_directory)
    return results
