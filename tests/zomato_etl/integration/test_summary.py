"""The summary's rules and load strategies, through the wrapper and HiveServer2."""

import getpass
import os
import random
from datetime import datetime

from hypothesis import given
from hypothesis import settings as hypothesis_settings
from hypothesis import strategies as st

from tests.zomato_etl.support import (
    API_ERROR,
    build_restaurant,
    build_restaurants,
    list_names,
)
from zomato_etl.app.hadoop.hql_templates import quote_literal

SPECIAL_CHARACTERS = 'He said "hi", C:\\new\\ \t${x}; -- 東京 🍜 \\"'


def test_run_fills_all_four_tables(running_workspace):
    running_workspace.deliver_files(
        "file1.json",
        build_restaurant(
            1, name=SPECIAL_CHARACTERS, address=" 2, Bay\r\nRoad ", cuisines="Cafe, north indian"
        ),
        *build_restaurants(2, 2, name=" "),
        build_restaurant(3, cuisines=" "),
    )
    output = running_workspace.run_wrapper()
    assert "4 rows in = 2 rows out + 1 duplicates + 1 blank cuisines + 0 rejected" in output

    first_row, second_row = running_workspace.read_summary("*")
    assert first_row[:22] == (
        *(1, SPECIAL_CHARACTERS, 1, "Kochi", "2, Bay Road", "Fort", "Fort, Kochi", 76.25, 9.5),
        *("Cafe, north indian", 400, "Rs.", 1, 0, 0, 0, 2, 4.1, "Good", 10, "Green", "Indian"),
    )
    assert abs((datetime.now() - first_row[22]).total_seconds()) < 600
    assert first_row[23:] == (getpass.getuser(), "20190609", "India")
    assert second_row[:2] == (2, "NA")
    raw_rows = running_workspace.run_query(
        "select restaurant_id, restaurant_name, address, filedate from zomato"
    )
    assert len(raw_rows) == 4
    assert ("1", SPECIAL_CHARACTERS, "2, Bay Road", "20190609") in raw_rows
    assert list_names(running_workspace.get_table_directory("zomato_ext")) == [
        "dim_country",
        "zomato",
    ]
    assert ("1", "India") in running_workspace.run_query("select * from dim_country")
    log_rows = running_workspace.run_query("select * from zomato_summary_log order by job_step")
    assert [(row[1], row[5]) for row in log_rows] == [
        ("module_1_json_to_csv", "SUCCESS"),
        ("module_2_load_hive", "SUCCESS"),
        ("module_3_load_summary", "SUCCESS"),
    ]
    assert "load_summary.py" in log_rows[2][2]
    assert all(row[3] <= row[4] for row in log_rows)
    statistics = running_workspace.get_status()["runs"][0]["spark"]
    assert (statistics["executors"], statistics["cores"]) == (1, os.process_cpu_count())
    assert statistics["application_id"].startswith("local-")


def test_edited_cuisine_list_reloads_the_summary(running_workspace):
    running_workspace.deliver_files(
        "file1.json",
        build_restaurant(1, cuisines="Goan"),
        build_restaurant(2, cuisines="Indonesian"),
    )
    running_workspace.run_wrapper()
    (running_workspace.etl_directory / "script/indian_cuisines.txt").write_text(
        "\ufeffINDONESIAN\r\n"
    )
    running_workspace.run_wrapper()
    assert running_workspace.read_summary("restaurant_id, m_cuisines") == [
        (1, "World Cuisines"),
        (2, "Indian"),
    ]


def test_random_text_is_unchanged_in_both_tables(running_workspace):
    rng = random.Random(1)
    fragments = [*'""\\\\,,\' \t#;|aNé東🍜\x01\u2028\ufeff', "null", "NULL"]
    texts = ["".join(rng.choices(fragments, k=rng.randint(1, 6))).strip() for _ in range(3000)]
    expected = [(key, text, text) for key, text in enumerate(texts) if text.strip("\x01")]
    running_workspace.deliver_files(
        "file1.json", *(build_restaurant(k, name=t, address=t) for k, t, _ in expected)
    )
    running_workspace.run_wrapper()
    columns = "int(restaurant_id), restaurant_name, address"
    assert running_workspace.read_summary(columns) == expected
    assert sorted(running_workspace.run_query(f"select {columns} from zomato")) == expected


def test_second_and_corrected_files_leave_no_stale_rows(running_workspace):
    running_workspace.deliver_files(
        "north 2020-01-05.json", build_restaurant(1), build_restaurant(2, country=14)
    )
    running_workspace.run_wrapper()
    running_workspace.deliver_files("south_20200105.JSON", build_restaurant(3))
    running_workspace.deliver_files(
        "north 2020-01-05.json", build_restaurant(1), build_restaurant(4)
    )
    running_workspace.run_wrapper()
    expected = [("20200105", "India", key) for key in (1, 3, 4)]
    assert running_workspace.read_summary() == expected
    assert running_workspace.list_summary_partitions() == [
        "p_filedate=20200105/p_country_name=India"
    ]
    assert list_names(running_workspace.archive_directory) == [
        "north 2020-01-05.json",
        "north 2020-01-05.v2.json",
        "south_20200105.JSON",
    ]

    (running_workspace.json_directory / "south_20200105.JSON").write_text(
        str([API_ERROR]).replace("'", '"')
    )
    assert "holds only API errors" in running_workspace.run_wrapper()
    assert running_workspace.read_summary() == expected
    assert (
        list_names(running_workspace.json_directory)
        == list_names(running_workspace.csv_directory)
        == []
    )


def test_filters_reload_only_their_partitions(running_workspace):
    special_name = "Côte d'Ivoire/Sud 5%"
    running_workspace.country_path.write_text(
        f"Country Code,Country\n1,India\n1,India\n2,{special_name}\n"
    )
    for number in (1, 2, 3):
        running_workspace.deliver_files(
            f"file{number}.json", build_restaurant(1), build_restaurant(2, country=2)
        )
    running_workspace.run_wrapper()

    def list_reloaded_partitions(*flags):
        columns = "p_filedate, p_country_name, create_datetime"
        before = running_workspace.read_summary(columns)
        running_workspace.run_wrapper("-m", "3", *flags)
        after = running_workspace.read_summary(columns)
        assert [row[:2] for row in after] == [row[:2] for row in before]
        return [row[:2] for row in after if row not in before]

    assert list_reloaded_partitions(
        "--filedate", "2019-06-10", "--country", special_name.upper()
    ) == [("20190610", special_name)]
    assert {
        day for day, _ in list_reloaded_partitions("--from", "20190610", "--to", "20190611")
    } == {
        "20190610",
        "20190611",
    }
    assert len(list_reloaded_partitions("--historical")) == 6
    assert "accepted: " in running_workspace.run_wrapper(
        "-m", "3", "--country", "Atlantis", exit_code=2
    )
    assert "no data for filedate 20200101" in running_workspace.run_wrapper(
        "-m", "3", "--filedate", "20200101", exit_code=2
    )
    commands = running_workspace.run_query("select spark_submit_command from zomato_summary_log")
    assert sum("IVOIRE/SUD 5%" in command for (command,) in commands) == 1

    running_workspace.country_path.write_text("Country Code,Country\n1,India\n2,Ivory Coast\n")
    running_workspace.run_wrapper()
    assert {name.rpartition("=")[2] for name in running_workspace.list_summary_partitions()} == {
        "India",
        "Ivory Coast",
    }
    assert len(running_workspace.read_summary()) == 6


def test_modules_run_separately_with_other_table_names(running_workspace):
    running_workspace.deliver_files("file2.json", build_restaurant(1))
    flags = ("--summary-table", "Best", "--raw-table", "landed")
    running_workspace.run_wrapper("-m", "1", *flags)
    assert list_names(running_workspace.csv_directory) == ["zomato_20190610.csv"]
    running_workspace.run_wrapper("-m", "2", *flags)
    assert running_workspace.run_query("select restaurant_id from landed") == [("1",)]
    assert list_names(running_workspace.json_directory) == ["file2.json"]
    running_workspace.run_wrapper("-m", "3", *flags)
    assert running_workspace.run_query("select restaurant_id from best") == [(1,)]
    assert list_names(running_workspace.archive_directory) == ["file2.json"]


def test_failed_validation_keeps_the_old_summary(running_workspace):
    running_workspace.deliver_files("file1.json", build_restaurant(1), build_restaurant(2))
    running_workspace.run_wrapper()
    before = running_workspace.read_summary("*")
    (raw_path,) = running_workspace.get_table_directory("zomato_ext").glob("zomato/*/*.csv")
    content = raw_path.read_text()
    for damaged, cause in (
        (content.splitlines()[0], "module 1 read 2 records"),
        (content.replace("Place 1", " "), "1 rows have a blank string"),
        (content[1:], "restaurant_id is null"),
    ):
        raw_path.write_text(damaged)
        assert cause in running_workspace.run_wrapper(
            "-m", "3", "--historical", "--resume", exit_code=1
        )
        assert running_workspace.read_summary("*") == before


def test_any_text_survives_as_an_hql_literal(running_workspace):
    with running_workspace.open_context().backend.open_session() as session:

        @hypothesis_settings(max_examples=20)
        @given(st.lists(st.text() | st.text("\\'\";$-{}u0\n"), min_size=5, max_size=10))
        def check_round_trip(texts):
            (row,) = session.run_query(f"select {', '.join(map(quote_literal, texts))}")[1]
            assert list(row) == texts

        check_round_trip()
