import pytest

from etl_common.errors import UsageError
from sparkify.commands.sail_dialect import VERIFIED_FUNCTIONS, find_unverified_construct
from sparkify.commands.sql import select_engine
from tests.sparkify.helpers import read_queries

WEEKEND_QUERY = "select count(*) from songplays where weekday(start_time) >= 5"


def test_verified_queries_run_on_sail():
    constructs = {query: find_unverified_construct(query) for query in read_queries("verified")}
    assert {query: construct for query, construct in constructs.items() if construct} == {}


def test_unverified_queries_do_not_run_on_sail():
    assert [
        query for query in read_queries("unverified") if not find_unverified_construct(query)
    ] == []


def test_every_verified_function_has_a_differential_query():
    queries = " ".join(read_queries("verified"))
    assert [name for name in VERIFIED_FUNCTIONS if f" {name}(" not in queries] == []


def test_explicit_sail_refuses_an_unverified_query():
    with pytest.raises(UsageError, match=r"weekday\(\.\.\.\): rewrite the query"):
        select_engine(WEEKEND_QUERY, "sail")


def test_unverified_query_is_refused_without_java(monkeypatch, tmp_path):
    monkeypatch.setenv("JAVA_HOME", str(tmp_path))
    with pytest.raises(UsageError, match=r"weekday\(\.\.\.\), and Apache Spark needs Java"):
        select_engine(WEEKEND_QUERY, None)
