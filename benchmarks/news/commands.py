"""Time every `bing-news` command on a year of history, with 26,000 articles per unit of scale.

A later pull has the same size at every scale, so its cost should not depend on the scale.
"""

import shutil
from datetime import UTC, datetime, timedelta
from pathlib import Path

from benchmarks.harness import BIN, Measurement, measure_command
from bing_news.sample_data import write_samples

_PERIOD = timedelta(weeks=4)  # the range of one call of `write_samples`
_PERIOD_COUNT = 13
_USUAL_ARTICLES_PER_PERIOD = 2000
_NEW_ARTICLE_COUNT = 100
_QUERY = "select provider, count(*), count(distinct story_id) from articles group by provider"
_CONFIG = """
output = "news"
feeds = ["history", "latest"]
topics = {Jobs = ["jobs", "staff"], Hospitals = ["hospital", "clinic", "nurses"]}
"""


def measure_commands(scratch_directory: Path, scale: int) -> dict[str, Measurement]:
    """Run each command once, in an order in which each has work to do."""
    now, config_path = datetime.now(UTC), scratch_directory / "news.toml"
    config_path.write_text(_CONFIG)
    for period in range(_PERIOD_COUNT):
        directory = scratch_directory / "history" / str(period)
        article_count = scale * _USUAL_ARTICLES_PER_PERIOD
        write_samples(directory, article_count, seed=period, end=now - period * _PERIOD)
    write_samples(scratch_directory / "latest", 1, end=now)

    def measure_subcommand(name: str, *arguments: str) -> Measurement:
        """Time the subcommand `name` on the output directory."""
        command: list[str | Path] = [BIN / "bing-news", name, "--config", config_path, *arguments]
        return measure_command(command, cwd=scratch_directory)

    results = {
        "run, first, without scoring": measure_subcommand("run", "--scorer=none"),
        "score with vader": measure_subcommand("score", "--scorer=vader"),
        "run, after score": measure_subcommand("run"),
        "run, nothing new": measure_subcommand("run"),
    }
    write_samples(scratch_directory / "latest", _NEW_ARTICLE_COUNT, seed=_PERIOD_COUNT, end=now)
    commands = {
        f"run, {_NEW_ARTICLE_COUNT} new articles": ("run",),
        "status": ("status",),
        "sql": ("sql", _QUERY),
        "dashboard": ("dashboard",),
        "export, CSV": ("export", "articles.csv"),
        "export, Parquet": ("export", "articles.parquet"),
        "export, JSON": ("export", "articles.json"),
        "remove four weeks": ("remove", "--source=history/5"),
        "restore them": ("restore", "--source=history/5"),
        "clean --rebuild": ("clean", "--rebuild"),
    }
    results |= {name: measure_subcommand(*command) for name, command in commands.items()}
    shutil.rmtree(scratch_directory / "news" / "articles")
    results["clean, grouping all stories again"] = measure_subcommand("clean")
    return results
