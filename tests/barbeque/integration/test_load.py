from datetime import date

import pytest

from tests.support.proxy import build_error_response

HEADER = "id,brand_id,amount,_PARTITIONTIME\n"
LOADED = "select id, brand_id, amount, date(_PARTITIONTIME) from @.sales order by 1"
DAY = date(2018, 6, 17)


@pytest.fixture
def write_file(tmp_path):
    def write_text(text):
        (tmp_path / "sales.csv").write_text(text, "utf-8", newline="")
        return tmp_path / "sales.csv"

    return write_text


def test_load_creates_dataset_and_is_idempotent(harness, sales_csv, sales):
    harness.client.delete_dataset(harness.dataset)
    for _ in range(2):
        harness.load_sales(sales_csv)
        assert harness.run_sql(LOADED) == list(
            sales[["id", "brand_id", "amount", "day"]].itertuples(index=False, name=None)
        )
    assert harness.list_tables() == ["sales"]
    assert harness.client.get_table(f"{harness.dataset}.sales").time_partitioning.field is None


def test_special_characters_are_preserved_and_empty_cells_are_null(harness, write_file):
    harness.load_sales(write_file(HEADER + '1,"a ""b"", \'c\'\né",5,2018-06-17\n2,,,2018-06-17\n'))
    assert harness.run_sql(LOADED) == [(1, "a \"b\", 'c'\né", 5, DAY), (2, None, None, DAY)]


def test_second_file_deletes_rows_only_with_replace(harness, write_file):
    harness.load_sales(
        write_file(HEADER + "1,a,1,2018-06-17\n2,a,2,2018-06-17\n3,a,3,2018-06-18\n")
    )
    second = write_file(HEADER + "2,a,20,2018-06-17\n4,a,4,2018-06-19\n")
    assert (
        "has 1 rows whose id is not in this file"
        in harness.load_sales(second, "--no-update", exit_code=1).stderr
    )
    assert [row[2] for row in harness.run_sql(LOADED)] == [1, 2, 3]
    for _ in range(2):
        harness.load_sales(second, "--append", "--update")
    assert [row[2] for row in harness.run_sql(LOADED)] == [1, 20, 3, 4]
    harness.load_sales(second, "--replace")
    assert [row[2] for row in harness.run_sql(LOADED)] == [20, 3, 4]


def test_invalid_file_or_table_changes_nothing(harness, write_file):
    assert "no rows" in harness.load_sales(write_file(HEADER), exit_code=1).stderr
    assert (
        ":3: "
        in harness.load_sales(write_file(HEADER + "1,a,1,2018-06-17\n2,a,x,"), exit_code=1).stderr
    )
    assert harness.list_tables() == []
    harness.run_sql("create table @.sales (id int64)")
    error = harness.load_sales(write_file(HEADER + "1,a,1,2018-06-17"), exit_code=1).stderr
    assert "missing column brand_id STRING" in error


def test_failed_load_leaves_no_rows_or_staging_table(harness, proxy, sales_csv):
    proxy.intercept = lambda request: request.is_merge and build_error_response(400, "invalid")
    harness.load_sales(sales_csv, exit_code=1)
    assert (harness.run_sql(LOADED), harness.list_tables()) == ([], ["sales"])


@pytest.mark.parametrize(
    ("second_file", "options", "expected"),
    [
        ("1,b,7,2018-06-17\n", ["--append"], [(1, 1, 17), (1, 7, 17), (2, 2, 18)]),
        ("1,b,7,2018-06-19\n", ["--append"], [(1, 1, 17), (1, 7, 19), (2, 2, 18)]),
        ("1,a,1,2018-06-19\n", ["--update"], [(1, 1, 19), (2, 2, 18)]),
        ("1,a,1,2018-06-18\n", ["--replace", "--update"], [(1, 1, 18)]),
        ("1,b,7,2018-06-18\n", ["--replace", "--no-update"], [(1, 1, 17), (1, 7, 18)]),
    ],
)
def test_options_decide_on_rows_with_same_id(harness, write_file, second_file, options, expected):
    harness.load_sales(write_file(HEADER + "1,a,1,2018-06-17\n2,a,2,2018-06-18\n"))
    for _ in range(2):
        harness.load_sales(write_file(HEADER + second_file), *options)
    assert sorted((row[0], row[2], row[3].day) for row in harness.run_sql(LOADED)) == expected


def test_same_id_without_decision_is_rejected(harness, write_file):
    harness.load_sales(write_file(HEADER + "1,a,1,2018-06-17\n"))
    for day, options in [("17", []), ("19", []), ("19", ["--replace"])]:
        path = write_file(f"{HEADER}1,b,7,2018-06-{day}\n")
        assert "pass --update" in harness.load_sales(path, *options, exit_code=1).stderr
    assert harness.run_sql(LOADED) == [(1, "a", 1, DAY)]


def test_append_keeps_identical_duplicates(harness, write_file):
    harness.load_sales(write_file(HEADER + "1,,,2018-06-17\n" * 2))
    harness.load_sales(write_file(HEADER + "1,,,2018-06-17\n"), "--append")
    assert harness.run_sql(LOADED) == [(1, None, None, DAY)] * 2
