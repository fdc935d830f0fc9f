"""Time every `sparkify` command on a lake of 30 days and 100 MB of events per unit of scale.

A day has the same size at every scale, so the cost of one day should not depend on the scale.
"""

import shutil
from pathlib import Path

from benchmarks.harness import BIN, Measurement, measure_command
from benchmarks.sparkify import enlarge_input, write_base_input

_USUAL_BYTES = 100_000_000
_USUAL_DAY_COUNT = 30
_QUERY = "select level, count(*), count(distinct user_id) from songplays group by level"
_NEW_SONG = '{"song_id": "NEW", "title": "New", "artist_id": "NEW", "artist_name": "New"}'


def measure_commands(scratch_directory: Path, scale: int) -> dict[str, Measurement]:
    """Run each command once, in an order in which each has work to do."""
    base, source = scratch_directory / "base", scratch_directory / "input"
    write_base_input(base)
    enlarge_input(base, source, scale * _USUAL_BYTES, scale * _USUAL_DAY_COUNT)
    first_log, *_, last_log = sorted((source / "log_data").iterdir())
    new_log = last_log.rename(scratch_directory / last_log.name)

    def measure_subcommand(name: str, *arguments: str | Path) -> Measurement:
        """Time the subcommand `name` on the lake."""
        command = [BIN / "sparkify", name, "--output", "lake", *arguments]
        return measure_command(command, cwd=scratch_directory)

    run = ("run", "--input", str(source))
    results = {"run, first": measure_subcommand(*run)}
    results["run, nothing new"] = measure_subcommand(*run)
    shutil.move(new_log, last_log)
    results["run, one new day"] = measure_subcommand(*run)
    results["rollback of that day"] = measure_subcommand("rollback")
    (source / "song_data" / "new.json").write_text(_NEW_SONG)
    commands = {
        "run, one new song": run,
        "run --verify": (*run, "--verify"),
        "status": ("status",),
        "status --verify": ("status", "--verify"),
        "sql": ("sql", _QUERY),
        "report": ("report",),
        "export songplays, Parquet": ("export", "songplays", "songplays.parquet"),
        "export songplays, CSV": ("export", "songplays", "songplays.csv"),
        "export songplays, JSON": ("export", "songplays", "songplays.json"),
        "export sessions, Parquet": ("export", "sessions", "sessions.parquet"),
        "withdraw one file": ("withdraw", "--file", str(first_log.relative_to(source))),
        "withdraw three days": ("withdraw", "--from", "2018-11-05", "--to", "2018-11-07"),
        "forget one user": ("forget", "--user", "26"),
        "run --full-refresh": (*run, "--full-refresh"),
    }
    return results | {name: measure_subcommand(*command) for name, command in commands.items()}
