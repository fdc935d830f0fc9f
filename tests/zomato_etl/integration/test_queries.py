"""The views, `zomato sql` and `zomato export`."""

import csv
import json
import random
from datetime import UTC, datetime
from decimal import Decimal

from pyarrow import parquet

from tests.zomato_etl.support import build_restaurant


def test_views_follow_each_restaurant_across_filedates(running_workspace):
    workspace = running_workspace
    workspace.deliver_files(
        "file1.json",
        build_restaurant(1, rating="4.1", votes="10"),
        build_restaurant(2, rating="0", votes="1"),
        build_restaurant(3),
        build_restaurant(4, cuisines="Goan"),
    )
    workspace.deliver_files(
        "file2.json", build_restaurant(2, rating="3.0", votes="4"), build_restaurant(3)
    )
    workspace.deliver_files(
        "file3.json",
        build_restaurant(
            1, rating="4.3", votes="15", average_cost_for_two=450, cuisines="Thai, Cafe,, Thai"
        ),
    )
    workspace.run_wrapper()

    assert sorted(
        workspace.run_query("select restaurant_id, p_filedate, votes from zomato_latest")
    ) == [
        (1, "20190611", 15),
        (2, "20190610", 4),
        (3, "20190610", 10),
        (4, "20190609", 10),
    ]
    columns = (
        "restaurant_id, previous_filedate, p_filedate, rating_change, votes_change, cost_change"
    )
    assert sorted(workspace.run_query(f"select {columns} from zomato_changes")) == [
        (1, "20190609", "20190611", 0.2, 5, 50),
        (2, "20190609", "20190610", None, 3, 0),
    ]
    assert sorted(workspace.run_query("select restaurant_id, cuisine from zomato_cuisines")) == [
        (1, "Cafe"),
        (1, "Thai"),
        (2, "Cafe"),
        (3, "Cafe"),
        (4, "Goan"),
    ]


def test_sql_prints_table_or_guarded_csv(running_workspace):
    query = "select '=1+1' n, 30 c;"

    assert running_workspace.run_zomato("sql", query).stdout == "n      c\n----  --\n=1+1  30\n"
    assert running_workspace.run_zomato("sql", "--csv", query).stdout == "n,c\n'=1+1,30\n"
    assert running_workspace.run_zomato("sql", "--json", query).stdout == '[{"n":"=1+1","c":30}]\n'


def test_sql_error_has_no_stack_trace(running_workspace):
    process = running_workspace.run_zomato("sql", "select nope", check=False)

    assert process.returncode == 1
    assert "nope" in process.stderr
    assert "\tat " not in process.stderr


def test_export_keeps_text_exact_in_each_format(running_workspace, tmp_path):
    workspace, rng = running_workspace, random.Random(1)
    names = ["@Mango", "=1+1", "NULL", "007"]
    names += ["".join(rng.choices("a,;'\"\\${}é東🍛", k=12)) for _ in range(200)]
    workspace.deliver_files(
        "file1.json", *(build_restaurant(index + 1, name=name) for index, name in enumerate(names))
    )
    workspace.run_wrapper()

    output = workspace.run_zomato("export", "zomato_latest", tmp_path / "all.parquet").stdout
    assert output == f"Exported 204 rows to {tmp_path}/all.parquet.\n"
    table = parquet.read_table(tmp_path / "all.parquet").sort_by("restaurant_id")
    assert (table.num_columns, table["restaurant_name"].to_pylist()) == (26, names)

    query = "select restaurant_name from zomato_summary order by restaurant_id;"
    workspace.run_zomato("export", query, tmp_path / "names.CSV")
    with (tmp_path / "names.CSV").open(encoding="utf-8", newline="") as file:
        assert [row["restaurant_name"] for row in csv.DictReader(file)] == names
    workspace.run_zomato("export", "--format", "json", query, tmp_path / "names.txt")
    lines = (tmp_path / "names.txt").read_bytes().splitlines()
    assert [json.loads(line)["restaurant_name"] for line in lines] == names


def test_export_keeps_types(running_workspace, tmp_path):
    query = """-- a comment
        with a as (select 9007199254740993 big, 1.50 exact, '' empty, string(null) absent)
        select *, timestamp '9999-01-02 03:04:05.678901Z' time, array(1, 2) list from a"""

    running_workspace.run_zomato("export", query, tmp_path / "row.parquet")

    assert parquet.read_table(tmp_path / "row.parquet").to_pylist() == [
        {
            "big": 9007199254740993,
            "exact": Decimal("1.50"),
            "empty": "",
            "absent": None,
            "time": datetime(9999, 1, 2, 3, 4, 5, 678901, UTC),
            "list": [1, 2],
        }
    ]


def test_export_keeps_order_across_partitions(running_workspace, tmp_path):
    running_workspace.run_zomato("export", "from range(0, 150000, 1, 12)", tmp_path / "ids.csv")

    assert (tmp_path / "ids.csv").read_text().split()[1:] == list(map(str, range(150000)))


def test_export_of_empty_result_has_header(running_workspace, tmp_path):
    running_workspace.run_zomato("export", "select 1 a, 2 b where false", tmp_path / "empty.csv")

    assert (tmp_path / "empty.csv").read_text() == '"a","b"\n'


def test_failed_export_leaves_existing_file(running_workspace, tmp_path):
    (tmp_path / "old.csv").write_text("old")

    process = running_workspace.run_zomato("export", "nope", tmp_path / "old.csv", check=False)

    assert (process.returncode, "`nope`" in process.stderr) == (1, True)
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"old.csv": "old"}


def test_export_rejects_bad_output_path_before_starting_server(workspace, tmp_path):
    for name, message in (("a.xlsx", "must end in"), ("absent/a.csv", "does not exist")):
        process = workspace.run_zomato("export", "zomato", tmp_path / name, check=False)
        assert (process.returncode, message in process.stderr) == (2, True)
    assert not (workspace.warehouse_directory / "server.log").exists()
