import duckdb
from hypothesis import given
from hypothesis import strategies as st

from barbeque.config.condition import validate_condition


def test_punctuation_in_strings_and_comments_is_ignored():
    condition = r"""a = ');' or b = "\")" or c = '''it's )''' or `d)` = '--'"""
    assert validate_condition(f"/* ( */ {condition} -- )") == condition


@given(st.lists(st.sampled_from(["true", "(true)", ") or (", " or ", "--", "\n", "/*", "*/", ")"])))
def test_accepted_condition_cannot_bypass_date_filter(pieces):
    try:
        rows = duckdb.sql(
            f"select 1 where false and ({validate_condition(''.join(pieces))})"
        ).fetchall()
    except ValueError, duckdb.Error:
        rows = []
    assert rows == []
