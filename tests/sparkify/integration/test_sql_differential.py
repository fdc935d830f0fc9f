"""`sparkify sql` gives Apache Spark's answer: Sail runs only queries on which the two agree."""

import pickle
from pathlib import Path

import pytest

from sparkify.commands.demo import write_input
from sparkify.commands.sail_dialect import find_unverified_construct
from tests.sparkify.helpers import (
    invoke_cli,
    make_song,
    read_queries,
    write_edge_case_input,
    write_lines,
)
from tests.sparkify.integration.run_queries import run_queries
from tests.support import run_command

VERIFIED, FAILING = read_queries("verified"), read_queries("failing")
FAST_JVM = {"_JAVA_OPTIONS": "-XX:TieredStopAtLevel=1"}
# Case mapping that changes the length, and doubles that lie just beside a rounding tie.
TITLES_AND_DURATIONS = [
    ("İß ǅ ΑΣ", 0.125),
    ("a\nb", 2.675),
    ("x", 2.5),
    ("y", 1.005),
    ("z", -0.285),
    ("w", 0.2849999999999999),
]


@pytest.fixture(scope="module")
def query_lake(tmp_path_factory):
    directory = tmp_path_factory.mktemp("queries")
    write_edge_case_input(directory / "input")
    write_input(directory / "input", song_count=40, day_count=8, sessions_per_day=4)
    songs = (make_song(title, title, duration=duration) for title, duration in TITLES_AND_DURATIONS)
    write_lines(directory / "input/song_data/rounding.json", *songs)
    invoke_cli("run", "--input", directory / "input", "--output", directory / "lake")
    return directory / "lake"


@pytest.fixture(scope="module")
def spark_results(query_lake):
    result_path = query_lake.with_name("results.pickle")
    script = Path(__file__).with_name("run_queries.py")
    queries = "\n".join(VERIFIED + FAILING)
    run_command("python", script, "spark", query_lake, result_path, input=queries, env=FAST_JVM)
    return pickle.loads(result_path.read_bytes())


@pytest.fixture(scope="module")
def sail_results(query_lake):
    return run_queries("sail", str(query_lake), VERIFIED + FAILING)


def normalize_rows(table, query):
    """Ignore the row order if the query sets none, and the summation order of doubles."""
    rows = [
        tuple(float(f"{value:.12g}") + 0 if isinstance(value, float) else value for value in row)
        for row in zip(*(column.to_pylist() for column in table.columns), strict=True)
    ]
    return rows if "order by" in query.rpartition(")")[2] else sorted(rows, key=repr)


@pytest.mark.parametrize("query", VERIFIED)
def test_verified_query_has_the_same_result_on_both_engines(spark_results, sail_results, query):
    expected, actual = spark_results[query], sail_results[query]
    assert actual.column_names == expected.column_names
    assert normalize_rows(actual, query) == normalize_rows(expected, query)


@pytest.mark.parametrize("query", FAILING)
def test_query_that_spark_rejects_gets_no_answer_from_sail(spark_results, sail_results, query):
    assert spark_results[query] is None
    assert find_unverified_construct(query) or sail_results[query] is None


def test_unverified_query_runs_on_apache_spark_by_default(query_lake):
    query = """select 'You''re', weekday(date '2018-11-04'), extract(dow from date '2018-11-04'),
        timestampdiff(day, timestamp '2018-11-01 12:00:00', timestamp '2018-11-03 11:00:00'), paid
        from (select level from users where userId = 9) pivot (count(*) for level in ('paid'))"""
    result = run_command("sparkify", "sql", "--output", query_lake, "--csv", query, env=FAST_JVM)
    assert result.stdout.splitlines()[1].startswith("You're,6,1,1,")
    assert "Starting Apache Spark, because" in result.stderr
