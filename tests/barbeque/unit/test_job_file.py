import re

import pytest

from tests.barbeque.support import build_date_options, run_bbq

START = "name: summary\ntable: shop.sales\n"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (START + "agg: []", ":3: agg: unknown key; accepted: name, type, table,"),
        (START + "keys: [a]\nkeys: [b]", ":4: keys: duplicate key"),
        (START + "type: weekly", "type: cannot be 'weekly'; accepted: day_partition_preserving"),
        (START + "aggr: [{field: a, func: mean}]", "sum, count, min, max, avg, count_distinct"),
        (START + "aggr: [{field: a, fun: sum}]", "aggr.fun: unknown key; accepted: field, func"),
        (START + "aggr: [{func: sum}]", "aggr.field: missing"),
        (START + "aggr: [amount]", "aggr: expected `key: value` lines"),
        (START + "aggr: [{field: a, func: sum, alias: CNT}]", "already has a column CNT"),
        (START + "aggr: [{field: a, func: sum, alias: 'x, y'}]", "aggr.alias: cannot be"),
        (START + "keys: [a.b, a_b]", "already has a column a_b"),
        (START + "keys: [day]", "already has a column day"),
        (START + "keys: ['upper(a)']", "not an SQL expression"),
        (START + "keys: ['a`b']", "not an SQL expression"),
        (START + "partition_padding: day_1", "needs time_field"),
        (START + "time_field: t\npartition_padding: week_1", "accepted: day_0, day_1"),
        (START + "condition_sql: a = 1) OR (true", "the ) at character 6 would end"),
        (START + "condition_sql: a = 1; select 1", "the ; at character 6"),
        (START + "condition_sql: a = 'x", "never closed"),
        (START + "condition_sql: (a", "never closed"),
        (START + "condition_sql: [a]", "expected one value"),
        (START + "keys: [a", "not valid YAML"),
        (START + "timezone: Mars/Olympus", "timezone: cannot be 'Mars/Olympus'"),
        (START + "timezone: Europe", "an IANA time zone"),
        (START + "timezone: Asia/Tokyo", "needs a TIMESTAMP column as time_field"),
        (START + "period: year", "accepted: day, week, month"),
        (START + "aggr: [{field: a, func: approx_quantile}]", "aggr.quantile: missing"),
        (START + "aggr: [{field: a, func: approx_quantile, quantile: 95}]", "such as 0.95"),
        (START + "aggr: [{field: a, func: sum, quantile: 0.5}]", "not used by sum"),
        (START + "aggr: [{func: count, condition_sql: a > 1}]", "aggr.alias: missing"),
        (START + "aggr: [{field: a, func: sum, condition_sql: a)}]", "the ) at character 2"),
        (START + "aggr: [{func: ratio, numerator: a}]", "a is not an earlier aggregate"),
        (START + "checks: [{name: a}]", "checks.sql: missing"),
        (START + "checks: [{name: a, sql: select 1; select 2}]", "the ; at character 9"),
        (START + "checks: [{name: a, sql: select 1, level: error}]", "accepted: fail, warn"),
        ("table: shop.sales", "name: missing"),
        ("name: x\ntable: sales", "accepted: dataset.table or project.dataset.table"),
        ("name: SALES\ntable: shop.sales", "is the source"),
        ("name: sales\ntable: p.shop.sales\ntarget_dataset: shop", "is the source"),
        ("", "empty"),
        pytest.param("[" * 5000, "nested", id="deep"),
        pytest.param("#" * 300_000, "at most 256 KiB", id="large"),
    ],
)
def test_invalid_job_file_is_rejected(write_file, text, message):
    path = write_file(text)
    error = run_bbq(path, "--sql", exit_code=2).stderr
    assert error.startswith(f"error: {path}")
    assert message in error


def test_yaml_keywords_are_read_as_column_names(write_file):
    sql = run_bbq(write_file(START + "keys: [on, null, yes]\ncondition_sql: null"), "--sql").stdout
    assert "  `on`,\n  `null`,\n  yes,\n" in sql
    assert "AND (" not in sql


def test_jobs_are_sorted_by_source_and_subquery(write_file):
    last = write_file("name: c\ntable: d.sales\ncondition_sql: x in (select x from `d.b`)", "c.yml")
    middle = write_file("name: b\ntable: d.a", "b.yml")
    first = write_file("name: a\ntable: d.sales", "a.yml")
    queries = run_bbq(last, middle, first, *build_date_options(1, 2), "--sql").stdout.split(";")
    assert 'FROM `d.a`\nWHERE day >= "2018-06-01" AND day < "2018-06-02"' in queries[1]
    assert "`d.b`" in queries[2]


def test_dependency_cycle_and_duplicate_target_are_rejected(write_file):
    a = write_file("name: a\ntable: d.b", "a.yml")
    assert (
        "dependency cycle"
        in run_bbq(a, write_file("name: b\ntable: d.a"), "--sql", exit_code=2).stderr
    )
    assert (
        "also writes d.a"
        in run_bbq(a, write_file("name: a\ntable: d.c"), "--sql", exit_code=2).stderr
    )


def test_directory_expands_to_visible_yaml_files(write_file, tmp_path):
    (tmp_path / "nested").mkdir()
    for index, name in enumerate(["a.yml", "nested/b.YAML", ".hidden.yml", "notes.txt"]):
        write_file(f"name: summary_{index}\ntable: d.source_{index}", name)
    sql = run_bbq(tmp_path, tmp_path / "a.yml", "--sql").stdout
    assert re.findall(r"source_\d", sql) == ["source_0", "source_1"]


def test_directory_without_jobs_is_rejected(tmp_path):
    assert "has no .yml or .yaml file" in run_bbq("sync", tmp_path, exit_code=2).stderr
