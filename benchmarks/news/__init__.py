"""From Bing JSON to a Delta table, beside the collect-and-loop method on stock PySpark."""

import shutil
import sys
from pathlib import Path

import pyarrow as pa
from deltalake import DeltaTable, QueryBuilder

from benchmarks.harness import BIN, Comparison, Measurement, measure_command, measure_medians
from bing_news.articles.writer import build_delta_settings
from bing_news.sample_data import write_samples
from etl_common.errors import PipelineError

SIZES = (100, 200_000)
TARGET = 3
_BASELINE = Path(__file__).with_name("collect_and_loop.py")
_SHARED_COLUMNS = 'title, description, category, image, url, provider, "datePublished"'


def run_comparisons(scratch_directory: Path, repeats: int) -> list[Comparison]:
    """Compare at each size, after an untimed start that fetches the baseline's Delta jars."""
    measure_command(
        [sys.executable, _BASELINE, build_delta_settings()["spark.jars.packages"]],
        cwd=scratch_directory,
    )
    return [_compare_at_size(scratch_directory / str(size), size, repeats) for size in SIZES]


def _compare_at_size(directory: Path, size: int, repeats: int) -> Comparison:
    """Time both from input to table. The pipeline also keeps incomplete articles and raw files."""
    page_directory, output_directory, baseline_table = (
        directory / "pages",
        directory / "pipeline",
        directory / "baseline",
    )
    write_samples(page_directory, size)

    def measure_pipeline() -> Measurement:
        """Pull and clean with the default settings; `run` also draws the dashboard."""
        shutil.rmtree(output_directory, ignore_errors=True)
        return measure_command(
            [
                BIN / "bing-news",
                "run",
                "-i",
                page_directory,
                "-o",
                output_directory,
                "--scorer",
                "none",
            ]
        )

    def measure_baseline() -> Measurement:
        """Run the baseline."""
        shutil.rmtree(baseline_table, ignore_errors=True)
        jars = build_delta_settings()["spark.jars.packages"]
        return measure_command(
            [sys.executable, _BASELINE, jars, page_directory, baseline_table], cwd=directory
        )

    medians = measure_medians(
        {"bing-news": measure_pipeline, "collect and loop": measure_baseline}, repeats
    )
    expected = _read_complete_rows(baseline_table)
    if not expected or _read_complete_rows(output_directory / "articles") != expected:
        raise PipelineError(f"at {size} articles, the complete rows differ from the baseline's")
    work = f"news, JSON to Delta, {size:,} articles"
    baseline = "collect and loop, stock PySpark"
    return Comparison(work, baseline, medians["bing-news"], medians["collect and loop"], TARGET)


def _read_complete_rows(table: Path) -> list[dict[str, str]]:
    """Read the rows and columns that the baseline keeps."""
    result = (
        QueryBuilder()
        .register("articles", DeltaTable(table))
        .execute(
            f"select {_SHARED_COLUMNS} from articles "
            "where category is not null and image is not null order by url"
        )
    )
    return pa.table(result.read_all()).to_pylist()
