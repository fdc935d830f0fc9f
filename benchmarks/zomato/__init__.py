"""The wrapper against stock PySpark. Both sides add filedates to existing tables."""

import shutil
from collections.abc import Callable, Iterable
from datetime import date, timedelta
from pathlib import Path

from benchmarks.harness import REAL_DATA, Comparison, Measurement, measure_medians
from benchmarks.zomato.contest import ALL_STEPS, Contest, link_files
from zomato_etl.app.commands.generate import write_sample
from zomato_etl.app.config.workspace import SAMPLE_DIRECTORY
from zomato_etl.app.hadoop import aot_cache

LARGE_ROW_COUNT = 600_000  # about 1 GB
_ONE_SESSION = "one PySpark session"
_INPUT_NAMES = ("file1.json", "file2.json", "file3.json")
_SAMPLE_COUNTRIES = SAMPLE_DIRECTORY / "country_code.csv"


def run_comparisons(scratch_directory: Path, repeat_count: int) -> list[Comparison]:
    """See `benchmarks.harness`."""
    aot_cache.start_training(in_background=False)  # once for each installation
    return [
        *_compare_small_input(scratch_directory, repeat_count),
        *_compare_large_input(scratch_directory, repeat_count),
        *_compare_history_lengths(scratch_directory, repeat_count),
    ]


def _generate_files(directory: Path, names: Iterable[str], row_count: int) -> list[Path]:
    """Write a sample of `row_count` rows under each of `names`."""
    paths = [directory / name for name in names]
    for seed, path in enumerate(paths):
        write_sample(path, row_count, seed)
    return paths


def _compare_small_input(scratch_directory: Path, repeat_count: int) -> list[Comparison]:
    """Use the real files, or as many generated rows if they are not beside the checkout."""
    real_directory = REAL_DATA / "zomato"
    if real_directory.is_dir():
        paths = [
            Path(shutil.copy2(real_directory / name, scratch_directory)) for name in _INPUT_NAMES
        ]
        workload, country_path = "Zomato, real files", real_directory / "country_code.csv"
    else:
        paths = _generate_files(scratch_directory, _INPUT_NAMES, 7000)
        workload, country_path = "Zomato, 21,000 rows", _SAMPLE_COUNTRIES
    contest = Contest(scratch_directory, paths, country_path)
    contest.create_tables()
    medians = measure_medians(
        {
            "warm": lambda: contest.measure_load(is_warm=True),
            "cold": contest.measure_load,
            "many sessions": lambda: contest.measure_stock_job([[step] for step in ALL_STEPS]),
            "one session": lambda: contest.measure_stock_job([ALL_STEPS]),
        },
        repeat_count,
    )
    contest.compare_summaries()
    cold, one_session = medians["cold"], medians["one session"]
    return [
        Comparison(workload, _ONE_SESSION, cold, one_session, 2.5),
        Comparison(workload, "a JVM per module and log row", cold, medians["many sessions"], 6),
        Comparison(f"{workload}, warehouse up", _ONE_SESSION, medians["warm"], one_session, 6),
    ]


def _compare_large_input(scratch_directory: Path, repeat_count: int) -> list[Comparison]:
    """Use 1 GB of generated input: as three files, and for module 1 also as one."""
    paths = _generate_files(scratch_directory / "three", _INPUT_NAMES, LARGE_ROW_COUNT // 3)
    contest = Contest(scratch_directory, paths, _SAMPLE_COUNTRIES)
    contest.create_tables()
    medians = measure_medians(
        {"load": contest.measure_load, "stock": lambda: contest.measure_stock_job([ALL_STEPS])},
        repeat_count,
    )
    contest.compare_summaries()
    comparisons = [
        Comparison("Zomato, 1 GB", _ONE_SESSION, medians["load"], medians["stock"], 3),
        _compare_module_1(contest, "three files", repeat_count),
    ]
    shutil.rmtree(contest.workspace.root.parent)
    shutil.rmtree(paths[0].parent)
    paths = _generate_files(scratch_directory / "one", _INPUT_NAMES[:1], LARGE_ROW_COUNT)
    contest = Contest(scratch_directory, paths, _SAMPLE_COUNTRIES)
    contest.save_initial_state()
    comparisons.append(_compare_module_1(contest, "one file", repeat_count))
    shutil.rmtree(contest.workspace.root.parent)
    return comparisons


def _compare_module_1(contest: Contest, layout: str, repeat_count: int) -> Comparison:
    """Compare module 1 with Spark's JSON reader and CSV writer."""
    medians = measure_medians(
        {
            "module": lambda: contest.measure_load("1"),
            "spark": lambda: contest.measure_stock_job([["convert"]]),
        },
        repeat_count,
    )
    contest.compare_csv_files()
    workload = f"Zomato module 1, 1 GB in {layout}"
    return Comparison(workload, "Spark's JSON reader", medians["module"], medians["spark"], 10)


def _compare_history_lengths(scratch_directory: Path, repeat_count: int) -> list[Comparison]:
    """Compare the load of one filedate after 365 filedates with that after 3."""
    medians = measure_medians(
        {str(count): _prepare_daily_load(scratch_directory, count) for count in (365, 3)},
        repeat_count,
    )
    return [
        Comparison(
            "Zomato, one filedate after 365", "after 3", medians["365"], medians["3"], 1 / 1.2
        )
    ]


def _prepare_daily_load(scratch_directory: Path, filedate_count: int) -> Callable[[], Measurement]:
    """Load `filedate_count` filedates, and return a function that times the load of one more."""
    names = (f"{date(2020, 1, 1) + timedelta(offset):%Y%m%d}.json" for offset in range(10_000))
    directory = scratch_directory / str(filedate_count)
    paths = _generate_files(directory, [next(names) for _ in range(filedate_count)], 200)
    contest = Contest(scratch_directory, paths, _SAMPLE_COUNTRIES)
    link_files(paths, contest.workspace.json_directory)
    contest.measure_wrapper("all")

    def measure_next_load() -> Measurement:
        """Add a filedate and time its load."""
        link_files(
            _generate_files(directory, [next(names)], 7000), contest.workspace.json_directory
        )
        return contest.measure_wrapper("all")

    return measure_next_load
