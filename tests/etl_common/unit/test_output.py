import csv
import io
import json
from datetime import date
from decimal import Decimal
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from etl_common.errors import UsageError
from etl_common.output import print_json, print_json_rows, print_table, write_csv


def test_print_table_aligns_wide_characters_and_removes_control_characters(capsys):
    print_table(("name", "n"), [("東京都", 5), ("a\x1bb", 100), (None, 7)])
    assert capsys.readouterr().out == (
        "name      n\n------  ---\n東京都    5\na b     100\nNULL      7\n"
    )


@given(st.text('=+-@\t,"\nab', min_size=1))
def test_write_csv_preserves_text_and_escapes_formulas(text):
    output = io.StringIO()
    write_csv(["c"], [[text]], output)
    _, (cell,) = csv.reader(io.StringIO(output.getvalue()))
    assert cell.removeprefix("'") == text
    assert cell[0] not in "=+-@\t"


def test_print_json_encodes_dates_and_paths(capsys):
    print_json({"day": date(2024, 2, 29), "path": Path("a/b")})
    assert json.loads(capsys.readouterr().out) == {"day": "2024-02-29", "path": "a/b"}


@pytest.mark.parametrize(
    ("rows", "expected"),
    [
        ([], "[]\n"),
        ([("é", Decimal("1.10")), (None, 2)], '[{"a":"é","b":1.10},\n{"a":null,"b":2}]\n'),
    ],
)
def test_print_json_rows_prints_an_array_of_exact_values(capsys, rows, expected):
    print_json_rows(("a", "b"), rows)
    assert capsys.readouterr().out == expected


def test_print_json_rows_rejects_duplicate_column_names():
    with pytest.raises(UsageError, match="duplicate column names"):
        print_json_rows(("a", "a"), [(1, 2)])
