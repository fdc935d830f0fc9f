"""Apache Spark, with the Delta jars from Maven Central, and Sail work on each other's tables."""

import json

import pytest

from tests.bing_news.cases import assert_cases_are_cleaned, build_case_articles
from tests.bing_news.support import (
    build_article,
    build_url,
    read_articles,
    run_pipeline,
    write_bing_file,
)
from tests.support import run_command

pytestmark = pytest.mark.cluster


def run_on_spark(output_directory, source, scorer):
    """Run in a subprocess, because a JVM loads its jars only at startup."""
    options = ("--engine", "spark", "--scorer", scorer)
    return run_command(
        "bing-news", "run", "--input", source, "--output", output_directory, *options
    ).stdout


def read_comparable_rows(output_directory):
    """Return the rows without the time of the pull."""
    return {url: row | {"first_seen": None} for url, row in read_articles(output_directory).items()}


def list_commit_engines(output_directory):
    """Return the engine that wrote each commit."""
    logs = sorted(output_directory.glob("articles/_delta_log/*.json"))
    actions = (json.loads(line) for log in logs for line in log.read_text().splitlines())
    engines = (
        action["commitInfo"].get("engineInfo", "") for action in actions if "commitInfo" in action
    )
    return ["spark" if "Apache-Spark" in engine else "sail" for engine in engines]


def test_each_engine_merges_into_a_table_that_the_other_wrote(tmp_path):
    first = write_bing_file(
        tmp_path / "first.json", *build_case_articles(), build_article(1), build_article(2)
    )
    second = write_bing_file(
        tmp_path / "second.json",
        build_article(2, name="Rescued children celebrate a wonderful day", category=None),
        build_article(3),
    )
    spark_directory, sail_directory = tmp_path / "by spark", tmp_path / "sail"

    run_on_spark(spark_directory, first, "none")
    run_pipeline(sail_directory, first)
    assert_cases_are_cleaned(read_articles(spark_directory))
    assert read_comparable_rows(spark_directory) == read_comparable_rows(sail_directory)

    assert "1 added, 1 updated" in run_pipeline(spark_directory, second, scorer="vader").stdout
    assert "1 added, 1 updated" in run_on_spark(sail_directory, second, "vader")
    assert read_comparable_rows(spark_directory) == read_comparable_rows(sail_directory)
    merged = read_articles(sail_directory)[build_url(2)]
    assert (merged["sentiment"], merged["category"]) == ("positive", "World")
    assert list_commit_engines(spark_directory) == ["spark", "sail", "sail"]
    assert list_commit_engines(sail_directory) == ["sail", "spark", "spark"]
