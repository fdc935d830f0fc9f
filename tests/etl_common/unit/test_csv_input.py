import csv
import io

import pytest
from hypothesis import given
from hypothesis import strategies as st

from etl_common.csv_input import read_rows
from etl_common.errors import PipelineError


def read_content(directory, content):
    path = directory / "input.csv"
    path.write_bytes(content)
    return list(read_rows(path, lambda names: {"itemid", "name"} <= set(names), "item_id, name"))


@given(
    names=st.lists(st.text('aé,;|"\n', min_size=1).filter(str.strip), max_size=4),
    delimiter=st.sampled_from(",;\t|"),
    line_ending=st.sampled_from(["\n", "\r\n"]),
    encoding=st.sampled_from(["utf-8", "utf-8-sig"]),
    title_rows=st.sampled_from([[], [["Items, 2024"], []]]),
)
def test_rows_do_not_depend_on_file_format(
    tmp_path_factory, names, delimiter, line_ending, encoding, title_rows
):
    expected = [["Item ID", "NAME"], *([str(index), name] for index, name in enumerate(names))]
    text = io.StringIO()
    writer = csv.writer(text, delimiter=delimiter, lineterminator=line_ending)
    writer.writerows([*title_rows, *expected, ["", ""]])
    rows = read_content(tmp_path_factory.getbasetemp(), text.getvalue().encode(encoding))
    assert [row.cells for row in rows] == expected


def test_line_numbers_count_titles_and_multiline_cells(tmp_path):
    rows = read_content(tmp_path, b'title\nitem_id,name\n1,"a\nb"\n\n2,c\n')
    assert [row.line_number for row in rows] == [2, 3, 6]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"a,b\n", "input.csv:1: no header with the columns item_id, name"),
        (b"item_id,name\n1,\xe9\n", "input.csv: not UTF-8"),
        (b'item_id,name\n1,a\n2,"b\n', "input.csv:3: unexpected end of data"),
    ],
)
def test_error_names_file_line_and_cause(tmp_path, content, message):
    with pytest.raises(PipelineError, match=message):
        read_content(tmp_path, content)
