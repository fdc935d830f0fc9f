"""Undo commands, user checks, extra fields and format 1, on the real Spark and Hive."""

import random
import shutil

from tests.zomato_etl.model import TableModel, choose_delivery
from tests.zomato_etl.support import (
    build_restaurant,
    build_restaurants,
    extract_format_v1,
    list_names,
)
from zomato_etl.app.commands.generate import write_sample


def assert_tables(workspace, ids_by_filedate):
    expected = sorted((day, key) for day, ids in ids_by_filedate.items() for key in ids)
    assert (
        sorted(workspace.run_query("select filedate, int(restaurant_id) from zomato")) == expected
    )
    assert workspace.read_summary("p_filedate, restaurant_id") == sorted(set(expected))


def test_tables_match_model_after_every_operation(running_workspace):
    workspace, rng, model = running_workspace, random.Random(3), TableModel()
    workspace.settings["check_levels"] = "shrunk_filedate:warn"
    for action in ("load", "load", "rollback", "load", "withdraw", "rebuild"):
        if action == "load":
            model.load_files(choose_delivery(rng, workspace))
            workspace.run_wrapper()
        elif action == "rollback":
            model.roll_back()
            workspace.run_zomato("rollback")
        elif action == "withdraw":
            filedate = min(model.files)[0]
            model.withdraw_input(filedate, "")
            workspace.run_zomato("withdraw", "--filedate", filedate)
        else:
            workspace.database_path.unlink()
            workspace.run_zomato("rebuild")
        assert_tables(workspace, model.get_ids_by_filedate())
    assert "agree" in workspace.run_zomato("verify").stdout
    steps = workspace.run_query(
        "select job_step from zomato_summary_log where job_step not like 'module%'"
    )
    assert sorted(steps) == [("rebuild",), ("rollback",), ("withdraw",)]

    workspace.run_query(f"alter table zomato drop partition (filedate = '{max(model.files)[0]}')")
    for command in ("verify", "status", "doctor"):
        process = workspace.run_zomato(command, check=False)
        assert (process.returncode, "has no Hive partition" in process.stdout) == (1, True)


def test_failed_user_check_changes_no_table_until_it_is_accepted(running_workspace):
    workspace = running_workspace
    workspace.check_directory.mkdir(exist_ok=True)
    (workspace.check_directory / "high_cost.hql").write_text(
        "-- Implausible cost\n"
        "select restaurant_id from ${input} where average_cost_for_two > 9000;\n"
    )
    workspace.deliver_files(
        "file1.json", build_restaurant(1), build_restaurant(2, average_cost_for_two=None)
    )
    workspace.run_wrapper()
    workspace.deliver_files("file1.json", build_restaurant(3, average_cost_for_two=10_000))
    output = workspace.run_wrapper(exit_code=1)
    assert "check high_cost: high_cost.hql selects rows, such as {'restaurant_id': 3}" in output
    assert_tables(workspace, {"20190609": [1, 2]})
    assert list_names(workspace.json_directory) == ["file1.json"]
    assert not [row for row in workspace.run_query("show tables") if "check" in row[1]]
    workspace.run_wrapper("-m", "all", "--resume", "--accept-check", "high_cost")
    assert_tables(workspace, {"20190609": [3]})


def test_extra_fields_are_null_in_old_partitions_until_a_rebuild(running_workspace):
    workspace = running_workspace
    workspace.deliver_files("file1.json", *build_restaurants(1, url="a,b", order=7))
    workspace.run_wrapper()
    workspace.settings["extra_fields"] = "url:string, order:int"
    workspace.deliver_files("south_20190609.json", *build_restaurants(2, url="c", order="8"))
    workspace.run_wrapper()
    assert workspace.read_summary("restaurant_id, url, `order`") == [(1, None, None), (2, "c", 8)]
    assert sorted(workspace.run_query("select restaurant_id, url from zomato")) == [
        ("1", None),
        ("2", "c"),
    ]
    workspace.run_zomato("rebuild")
    assert sorted(workspace.run_query("select url, `order` from zomato_latest")) == [
        ("a,b", 7),
        ("c", 8),
    ]
    assert sorted(workspace.run_query("select url, `order` from zomato")) == [
        ("a,b", "7"),
        ("c", "8"),
    ]


def test_format_1_workspace_takes_new_input(running_workspace):
    workspace = running_workspace
    del workspace.settings["database"]
    extract_format_v1("loaded", workspace)
    write_sample(workspace.json_directory / "file3.json", 10, 4)
    try:
        workspace.run_wrapper()
        raw_counts = dict(workspace.run_query("select filedate, count(*) from zomato group by 1"))
        assert raw_counts == {"20190609": 30, "20190610": 24, "20190611": 10}
        expected = workspace.run_query(
            "select distinct filedate, bigint(restaurant_id) from zomato where cuisines != ''"
        )
        assert workspace.read_summary("p_filedate, restaurant_id") == sorted(expected)
        workspace.run_zomato("verify")
    finally:
        workspace.run_query("drop database zomato cascade")
        shutil.rmtree(workspace.root / "hdfs/zomato_etl", ignore_errors=True)
