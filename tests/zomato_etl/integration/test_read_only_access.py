"""The connection that `zomato warehouse start` prints for BI tools."""

import os
import re
import shlex
import socket
import subprocess
import sys
from contextlib import closing

import psutil
import pytest
from pyhive import hive
from pyhive.exc import OperationalError
from TCLIService import ttypes
from thrift.transport.TTransport import TTransportException

from tests.support import wait_until
from tests.zomato_etl.support import build_restaurant

CALL = "reflect('java.lang.Math', 'abs', -1)"
ALLOWED_STATEMENTS = [
    "select city, count(*), avg(aggregate_rating) from zomato_latest group by rollup(city)",
    "with a as (select * from zomato_cuisines) select rank() over (order by votes) from a",
    "select upper(country), current_date from dim_country where country_code in (select 1)",
    "select c from zomato lateral view explode(split(cuisines, ',')) t as c limit 1;",
    "select 1 from zomato a left join zomato b using (city) union all select 2 order by 1",
    "show databases",
    "show tables",
    "show partitions zomato_summary",
    "describe formatted zomato_summary",
    "explain select * from zomato_changes",
]
REJECTED_STATEMENTS = [
    "alter table zomato_summary drop partition (p_filedate = '20190609')",
    "drop table zomato",
    "truncate table dim_country",
    "create table copy as select * from zomato",
    "create temporary view files using text options (path 'secret')",
    "insert into dim_country values ('2', 'x')",
    "with a as (select '2', 'x') insert into dim_country select * from a",
    "from dim_country insert into dim_country select * insert into dim_country select *",
    "insert overwrite directory 'copy' using csv select 1",
    "load data local inpath 'secret' into table dim_country",
    "add file secret",
    "cache table zomato",
    "set",
    "set spark.sql.runSQLOnFiles=true",
    "reset",
    "execute immediate 'drop table zomato'",
    "begin drop table zomato; end",
    "select '${env:HOME}'",
    "select transform(city) using 'cat' from zomato",
    "select * from zomato_summary with ('path' = '.')",
    "select from_json('{}', 'a string')",
    "select xpath_string('<a/>', 'a')",
    f"select {CALL}",
    f"select TRY_{CALL}",
    f"select system.builtin.{CALL}",
    "select java_method('java.lang.Math', 'abs', -1)",
    "select identifier('ref' || 'lect')('java.lang.Math', 'abs', -1)",
    f"with a as (select {CALL}) select * from a",
    f"select 1 where exists (select {CALL})",
    f"select max(1) over w from zomato window w as (order by {CALL})",
    f"select * from explode(array({CALL}))",
    f"values ({CALL})",
    f"explain select {CALL}",
]


def get_read_only_port(workspace):
    output = workspace.run_zomato("warehouse", "start").stdout
    return int(re.search(r"127.0.0.1:(\d+)", output)[1])


def open_connection(workspace, port, password_file="secret", **options):
    password = (workspace.warehouse_directory / password_file).read_text()
    return closing(
        hive.connect("127.0.0.1", port, auth="CUSTOM", username="bi", password=password, **options)
    )


def get_error_message(cursor, statement):
    try:
        cursor.execute(statement)
    except OperationalError as error:
        return error.args[0].status.errorMessage
    return ""


def test_queries_succeed_and_all_other_statements_are_rejected(running_workspace):
    workspace = running_workspace
    workspace.deliver_files("file1.json", build_restaurant(1))
    workspace.run_wrapper()
    port, database = get_read_only_port(workspace), workspace.settings["database"]

    with open_connection(workspace, port, database=database) as connection:
        cursor = connection.cursor()
        for statement in ALLOWED_STATEMENTS:
            assert get_error_message(cursor, statement) == "", statement
            assert cursor.fetchall(), statement
        for statement in REJECTED_STATEMENTS:
            assert "is read-only" in get_error_message(cursor, statement), statement
        cursor.execute("select restaurant_id from zomato_summary")
        assert cursor.fetchall() == [(1,)]
        request = ttypes.TGetTablesReq(connection.sessionHandle, schemaName=database)
        assert connection.client.GetTables(request).status.statusCode == 0


def test_files_are_unreadable_whatever_the_client_configures(running_workspace, tmp_path):
    (tmp_path / "private.txt").write_text("private")
    statement = f"select * from text.`{tmp_path}/private.txt`"
    assert "private" in running_workspace.run_zomato("sql", statement).stdout
    configuration = {
        "set:hiveconf:spark.sql.runSQLOnFiles": "true",
        "set:hivevar:spark.sql.runSQLOnFiles": "true",
    }
    port = get_read_only_port(running_workspace)

    with open_connection(running_workspace, port, configuration=configuration) as connection:
        assert "TABLE_OR_VIEW_NOT_FOUND" in get_error_message(connection.cursor(), statement)


def test_each_listener_accepts_only_its_own_password(running_workspace):
    read_only_port = get_read_only_port(running_workspace)
    endpoint = (running_workspace.warehouse_directory / "endpoint.json").read_text()
    owner_port = int(re.search(r'"hive_port":(\d+)', endpoint)[1])

    for port, password_file in ((owner_port, "secret"), (read_only_port, "owner_secret")):
        with pytest.raises(TTransportException, match="Error validating the login"):
            open_connection(running_workspace, port, password_file)


def test_server_listens_on_loopback_and_keeps_passwords_out_of_arguments(running_workspace):
    output = running_workspace.run_zomato("warehouse", "start").stdout
    processes = running_workspace.list_server_processes()

    sockets = [item for process in processes for item in process.net_connections()]
    hosts = {item.laddr.ip for item in sockets if item.status == psutil.CONN_LISTEN}
    assert {host.removeprefix("::ffff:") for host in hosts} == {"127.0.0.1"}
    visible_text = output + "".join(" ".join(process.cmdline()) for process in processes)
    for name in ("secret", "owner_secret"):
        path = running_workspace.warehouse_directory / name
        assert path.read_text() not in visible_text
        assert path.stat().st_mode & 0o777 == 0o600


def test_printed_beeline_command_connects(running_workspace):
    output = running_workspace.run_zomato("warehouse", "start").stdout
    command = shlex.split(output.partition("Beeline")[2].splitlines()[0])

    process = subprocess.run(
        [*command, "-e", "select 6 * 7"],
        input="",
        capture_output=True,
        text=True,
        env={**os.environ, "PYSPARK_DRIVER_PYTHON": sys.executable},
    )

    assert "| 42 " in process.stdout, process.stderr


def test_start_reports_occupied_port_and_inserts_pending_log_rows(workspace):
    (workspace.json_directory / "file1.json").write_text("[")
    workspace.run_wrapper("-m", "1", exit_code=1)
    with socket.create_server(("127.0.0.1", 0)) as occupant:
        port = workspace.settings["warehouse_port"] = occupant.getsockname()[1]
        process = workspace.run_zomato("warehouse", "start", check=False)
    assert process.returncode == 1
    assert f"cannot listen on warehouse_port={port}: Address already in use" in process.stderr

    assert get_read_only_port(workspace) == port
    assert workspace.run_query("select job_status from zomato_summary_log") == [("FAILED",)]
    assert "has stopped" in workspace.run_zomato("warehouse", "stop").stdout
    wait_until(lambda: not workspace.list_server_processes())
