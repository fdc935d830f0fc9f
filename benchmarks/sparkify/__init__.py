"""`sparkify run` against stock PySpark and a DuckDB script: real data, 1 GB, and one new day."""

import os
import shutil
import sys
import tarfile
from functools import partial
from pathlib import Path

import duckdb
import msgspec

from benchmarks.harness import (
    BIN,
    REAL_DATA,
    Comparison,
    Measurement,
    measure_command,
    measure_medians,
)
from etl_common.errors import PipelineError
from sparkify.commands.demo import write_input

LARGE_BYTES = 1_000_000_000
YEAR_BYTES = 2_000_000_000
OURS, STOCK, DUCKDB = "sparkify", "stock PySpark", "a DuckDB script"
COLUMNS = {
    "songs": "song_id, title, artist_id, year, duration",
    "artists": "artist_id, artist_name, artist_location, artist_latitude, artist_longitude",
    "users": "userId, firstName, lastName, gender, level",
    "time": "epoch_ms(start_time), hour, day, week, month, year, weekday",
    "songplays": """songplay_id, epoch_ms(start_time), user_id, level, song_id, artist_id,
        session_id, location, user_agent, year, month""",
    "events": """epoch_ms(start_time), ts, page, userId, sessionId, itemInSession, firstName,
        lastName, gender, level, song, artist, length, location, userAgent, auth, method, status,
        registration, year, month""",
}

_ARCHIVE_PATH = REAL_DATA / "sparkify.tar.gz"
_DAY_MILLISECONDS = 24 * 3600 * 1000
_COMMANDS: dict[str, list[str | Path]] = {
    DUCKDB: [sys.executable, Path(__file__).with_name("duckdb_job.py")],
    STOCK: [sys.executable, Path(__file__).with_name("stock_job.py")],
}


def run_comparisons(scratch: Path, repeats: int) -> list[Comparison]:
    """Time two full builds and one incremental run."""
    small, large, year = scratch / "small", scratch / "large", scratch / "year"
    write_base_input(small)
    label = "Sparkify, real data" if _ARCHIVE_PATH.exists() else "Sparkify, generated data"
    comparisons = compare_builds(label, small, {STOCK: 10.0, DUCKDB: 1.2}, repeats)
    enlarge_input(small, large, LARGE_BYTES, 30)
    label = "Sparkify, 1 GB of events"
    comparisons += compare_builds(label, large, {STOCK: 10.0, DUCKDB: 1.5}, repeats)
    shutil.rmtree(large)
    enlarge_input(small, year, YEAR_BYTES, 366)
    return [*comparisons, compare_new_day(year, repeats)]


def write_base_input(directory: Path) -> None:
    """Extract the real data to `directory`, or generate as much if the real data is missing."""
    if _ARCHIVE_PATH.exists():
        with tarfile.open(_ARCHIVE_PATH) as archive:
            archive.extractall(directory, filter="data")
    else:
        write_input(directory, song_count=14_896, day_count=30, sessions_per_day=23)


def enlarge_input(source: Path, destination: Path, total_bytes: int, day_count: int) -> None:
    """Link the songs of `source`, and repeat its logs over `day_count` days up to `total_bytes`."""
    shutil.copytree(source / "song_data", destination / "song_data", copy_function=os.link)
    (destination / "log_data").mkdir()
    contents = [path.read_bytes() for path in sorted((source / "log_data").rglob("*.json"))]
    copy_count = -(-total_bytes * len(contents) // (day_count * sum(map(len, contents))))
    encoder = msgspec.json.Encoder()
    for day in range(day_count):
        cycle, index = divmod(day, len(contents))
        events = msgspec.json.Decoder().decode_lines(contents[index])
        offset = cycle * len(contents) * _DAY_MILLISECONDS
        with (destination / "log_data" / f"day-{day:03}.json").open("wb") as file:
            for copy in range(copy_count):
                file.write(
                    encoder.encode_lines([_shift_event(event, copy, offset) for event in events])
                )


def compare_builds(
    work: str, source: Path, targets: dict[str, float], repeats: int
) -> list[Comparison]:
    """Time a full build of `source` by each contender, and check that the lakes agree."""
    builds = {name: partial(_measure_build, name, source) for name in (OURS, *targets)}
    results = measure_medians(builds, repeats)
    for baseline in targets:
        check_agreement(_get_lake_path(OURS, source), _get_lake_path(baseline, source))
    return [
        Comparison(work, baseline, results[OURS], results[baseline], target)
        for baseline, target in targets.items()
    ]


def compare_new_day(source: Path, repeats: int) -> Comparison:
    """Time the run that adds the last log of `source`, against DuckDB rebuilding the lake."""
    lake, year_lake = _get_lake_path(OURS, source), source.with_name("year_lake")
    last_log = max((source / "log_data").iterdir())
    hidden_log = last_log.rename(last_log.with_name(".hidden"))
    _measure_build(OURS, source)
    hidden_log.rename(last_log)
    lake.rename(year_lake)

    def measure_new_day() -> Measurement:
        """Restore the lake without the last day, and time the run."""
        shutil.rmtree(lake, ignore_errors=True)
        shutil.copytree(year_lake, lake, copy_function=os.link)
        return measure_command([BIN / "sparkify", "run", "--input", source, "--output", lake])

    measure_rebuild = partial(_measure_build, DUCKDB, source)
    results = measure_medians({OURS: measure_new_day, DUCKDB: measure_rebuild}, repeats)
    check_agreement(lake, _get_lake_path(DUCKDB, source))
    work = "Sparkify, one new day after a year (2 GB)"
    return Comparison(work, "DuckDB rebuilding the lake", results[OURS], results[DUCKDB], 10.0)


def check_agreement(our_lake: Path, other_lake: Path) -> None:
    """Raise PipelineError unless each table has the same row count and sum of row hashes."""
    for table, columns in COLUMNS.items():
        ours, other = (
            duckdb.execute(
                f"select count(*), sum(hash({columns})) from read_parquet(?)",
                [f"{lake}/{table}/**/*.parquet"],
            ).fetchall()
            for lake in (our_lake, other_lake)
        )
        if ours != other:
            raise PipelineError(f"{table} differs: {ours} in {our_lake}, {other} in {other_lake}")


def _measure_build(contender: str, source: Path) -> Measurement:
    """Time `contender` from an empty output."""
    lake = _get_lake_path(contender, source)
    shutil.rmtree(lake, ignore_errors=True)
    command: list[str | Path] = [BIN / "sparkify", "run", "--input", source, "--output", lake]
    if contender != OURS:
        command = [*_COMMANDS[contender], source, lake]
    environment = {**os.environ, "SPARK_LOCAL_IP": "127.0.0.1"}
    return measure_command(command, cwd=source.parent, env=environment)


def _get_lake_path(contender: str, source: Path) -> Path:
    """Return the output directory of `contender`."""
    return source.with_name(f"lake_{contender.replace(' ', '_')}")


def _shift_event(event: dict, copy: int, offset_milliseconds: int) -> dict:
    """Return `event` as an event of another user and session, at a later time."""
    return {
        **event,
        "ts": event["ts"] + copy * 1009 + offset_milliseconds,
        "sessionId": event["sessionId"] + copy * 10_000,
        "userId": event["userId"] and str(int(event["userId"]) + copy * 1000),
    }
