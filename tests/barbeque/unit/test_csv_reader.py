import csv
from datetime import date

import pytest
from hypothesis import given
from hypothesis import strategies as st

from barbeque.sales.csv_reader import Sale, read_sales
from etl_common.errors import PipelineError

HEADER = "id,brand_id,amount,_PARTITIONTIME\n"
DAY = date(2018, 6, 17)


@pytest.fixture
def write_file(tmp_path):
    def write_text(text):
        (tmp_path / "sales.csv").write_text(text, "utf-8", newline="")
        return tmp_path / "sales.csv"

    return write_text


@pytest.mark.parametrize(
    "text",
    [
        "\ufeffid,brand_id,amount,_PARTITIONTIME\r\n1,é,5,2018-06-17\r\n\r\n,,,\r\n",
        "June sales\n\nID;Brand ID;Amount;Partition time\n1;é;5,00;17.06.2018 10:00\n",
        "_PARTITIONTIME\tamount\tbrand_id\tid\n2018-06-17 23:59:59 UTC\t5.0\té\t1",
        ",id, brand_id, amount, _PARTITIONTIME,\n,1, é, 5, 2018-06-18T01:00+02:00,\n",
        HEADER + '1,é,5,"June 17, 2018 1:00 PM"',
        HEADER + "1,é,5,6/17/2018",
        HEADER + "1,é,5,2018/06/17",
        HEADER + "1,é,5,2018-06-18 01:00 UTC+02:00",
    ],
)
def test_read_sales_accepts_bom_and_delimiter_variants(write_file, text):
    assert list(read_sales(write_file(text))) == [Sale(1, "é", 5, DAY)]


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("1,a,5,06/07/2018", "is ambiguous; pass --day-first or --month-first"),
        ("1,a,5,18-06-17", "is ambiguous"),
        ("1,a,5,June 2018", "is not a time"),
        ("1,a,5,2018-06-17 23:00 CST", "is not a time"),
        ("1,a,5,", "is not a time"),
        ("1,a,5,1900-01-01", "outside 1960-01-01"),
        ("1,a,1.000,2018-06-17", "amount: '1.000' is not a whole number"),
        ("1,a,9223372036854775808,2018-06-17", "amount"),
        ("x,a,5,2018-06-17", "id: 'x'"),
        ("1,a,5", "the header has 4 columns, but this row has 3"),
        ("1,a,5,2018-06-17,6", "'6' is in column 5"),
        ('1,"a,5,2018-06-17', "unexpected end of data"),
    ],
)
def test_invalid_row_error_has_line_number(write_file, row, message):
    path = write_file(f'{HEADER}1,"two\nlines",5,2018-06-17\n{row}\n')
    with pytest.raises(PipelineError) as caught:
        list(read_sales(path))
    assert str(caught.value).startswith(f"{path}:4: ")
    assert message in str(caught.value)


@pytest.mark.parametrize("header", ["id,brand_id,amount", HEADER.strip() + ",ID", "1,a,5"])
def test_missing_or_duplicate_columns_are_rejected(write_file, header):
    with pytest.raises(PipelineError, match="id, brand_id, amount, _PARTITIONTIME"):
        list(read_sales(write_file(header)))


def test_extra_columns_are_ignored_with_warning(write_file, caplog):
    path = write_file(HEADER.strip() + ",Remarks\n1,a,5,2018-06-17,late\n")
    assert list(read_sales(path)) == [Sale(1, "a", 5, DAY)]
    assert "Remarks" in caplog.text


def test_day_first_sets_date_field_order(write_file):
    path = write_file(HEADER + "1,a,5,06/07/2018")
    assert next(read_sales(path, day_first=True)).day == date(2018, 7, 6)
    assert next(read_sales(path, day_first=False)).day == date(2018, 6, 7)


@given(
    brand=st.text(st.characters(codec="utf-8")).map(str.strip),
    amount=st.none() | st.integers(-(2**63), 2**63 - 1),
    day=st.dates(date(1960, 1, 1), date(2159, 12, 31)),
    separator=st.sampled_from(",;\t|"),
)
def test_written_rows_round_trip(tmp_path_factory, brand, amount, day, separator):
    path = tmp_path_factory.getbasetemp() / "written.csv"
    with path.open("w", encoding="utf-8", newline="") as file:
        rows = HEADER.strip().split(","), (1, brand, amount, day)
        csv.writer(file, delimiter=separator).writerows(rows)
    assert list(read_sales(path)) == [Sale(1, brand or None, amount, day)]
