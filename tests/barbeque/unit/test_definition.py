"""Which edits of a job change the meaning of its stored rows."""

import pytest

from barbeque.config.yaml_loader import read_job
from barbeque.summary.definition import build_definition

JOB = """name: summary
table: shop.sales
keys: [a, b]
condition_sql: x = 'a b'
aggr:
- {field: n, func: sum, alias: total}
"""


@pytest.fixture
def read_definition(write_file):
    return lambda text: build_definition(read_job(write_file(text)), "project", None)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("[a, b]", "[B, a]"),
        ("x = ", "x= /* comment */ "),
        ("shop.sales", "project.shop.sales"),
        ("aggr:", "timezone: UTC\naggr:"),
        ("aggr:", "checks: {name: a, sql: select 1}\naggr:"),
    ],
)
def test_cosmetic_edit_keeps_definition(read_definition, old, new):
    assert read_definition(JOB.replace(old, new)) == read_definition(JOB)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("[a, b]", "[a, {field: c, alias: b}]"),
        ("'a b'", "'a  b'"),
        ("func: sum", "func: max"),
        ("field: n", "field: m"),
        ("total", "total, condition_sql: n > 0"),
        ("aggr:", "time_field: t\naggr:"),
        ("aggr:", "timezone: Asia/Tokyo\naggr:"),
        ("aggr:", "period: week\naggr:"),
    ],
)
def test_semantic_edit_conflicts(read_definition, old, new):
    assert read_definition(JOB.replace(old, new)).conflicts_with(read_definition(JOB))
