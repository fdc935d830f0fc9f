import csv
import json
from collections import Counter

import pyarrow.parquet as pq
import pytest

from tests.sparkify.helpers import invoke_cli, make_play, make_song, read_table, write_lines
from tests.support.pages import assert_page_is_accessible

MARKUP = "</script><img src=x onerror=alert(1)>"


@pytest.fixture(scope="module")
def first_run(tmp_path_factory):
    """The lake and the stdout of a run."""
    directory = tmp_path_factory.mktemp("cli")
    write_lines(directory / "in/song_data/a.json", make_song(title="=1+1"))
    write_lines(
        directory / "in/log_data/a.json",
        make_play("2018-11-04 01:00", "=1+1"),
        *(
            make_play(f"2018-11-05 22:0{minute}", MARKUP, "Other", level="paid")
            for minute in "1223"
        ),
        b"bad",
    )
    env = {"SPARKIFY_OUTPUT": f"{directory}/lake"}
    return directory / "lake", invoke_cli("run", "--input", directory / "in", env=env).stdout


@pytest.fixture
def built_lake(first_run):
    return first_run[0]


def test_run_prints_rows_matches_and_rejects(first_run):
    lake, stdout = first_run
    assert "songplays     4" in stdout
    assert "Match rate: 25.0% (1 of 4 plays have a song)." in stdout
    assert f"Rejected lines: 1, listed in {lake}/rejects.jsonl." in stdout


def test_dry_run_creates_no_lake(source, lake):
    assert (
        "would read 3 of 3"
        in invoke_cli("run", "--input", source, "--output", lake, "--dry-run").stdout
    )
    assert not lake.exists()


def test_sql_prints_a_table(built_lake):
    query = """-- every table
        select title, artist_name, u.level, weekday, start_time
        from songplays p join songs using (song_id) join artists a on a.artist_id = p.artist_id
        join users u on userId = user_id join time using (start_time);"""
    stdout = invoke_cli("sql", "--output", built_lake, "--engine", "sail", query).stdout
    assert stdout.splitlines()[2].split() == [
        "=1+1",
        "Ebb",
        "paid",
        "7",
        "2018-11-04",
        "01:00:00+00:00",
    ]


def test_sql_csv_escapes_formulas(built_lake):
    stdout = invoke_cli("sql", "--output", built_lake, "--csv", "select * from songs").stdout
    assert list(csv.reader(stdout.splitlines())) == [
        ["song_id", "title", "artist_id", "year", "duration"],
        ["S1", "'=1+1", "A1", "2001", "200.0"],
    ]


def test_sql_json_and_export_are_exact(built_lake, tmp_path):
    expected = [
        {"song_id": "S1", "title": "=1+1", "artist_id": "A1", "year": 2001, "duration": 200}
    ]
    stdout = invoke_cli("sql", "--output", built_lake, "--json", "select * from songs").stdout
    assert json.loads(stdout) == expected
    invoke_cli("export", "--output", built_lake, "songs", tmp_path / "songs.parquet")
    assert pq.read_table(tmp_path / "songs.parquet").to_pylist() == expected
    invoke_cli("export", "--output", built_lake, "select * from songs", tmp_path / "songs.json")
    assert [json.loads((tmp_path / "songs.json").read_text())] == expected


def test_export_keeps_the_order_of_rows_across_batches(built_lake, tmp_path, monkeypatch):
    monkeypatch.setattr("sparkify.commands.sql._EXPORT_BATCH_ROW_COUNT", 3)
    query, path = "select ts from events order by ts desc", tmp_path / "times.parquet"
    invoke_cli("export", "--output", built_lake, query, path)
    expected = sorted((row[0] for row in read_table(built_lake, "events")), reverse=True)
    assert pq.read_table(path)["ts"].to_pylist() == expected
    assert pq.read_metadata(path).num_row_groups == 2


def test_status_reads_the_output_from_the_settings_file(built_lake):
    settings_path = built_lake.with_name("sparkify.toml")
    settings_path.write_text('input = "in"\noutput = "lake"\n')
    status = json.loads(invoke_cli("status", "--config", settings_path, "--json").stdout)
    assert (status["counts"]["events"], status["last_event_time"]) == (4, "2018-11-05T22:03:00Z")
    assert "Read 0 of 2" in invoke_cli("run", "--config", settings_path).stdout


def test_unknown_setting_is_a_usage_error(tmp_path):
    (tmp_path / "sparkify.toml").write_text('ouput = "lake"\n')
    result = invoke_cli("status", "--config", tmp_path / "sparkify.toml", exit_code=2)
    assert "unknown key 'ouput'" in result.stderr


def test_failed_run_sends_a_notification(tmp_path, lake, httpserver):
    httpserver.expect_request("/hook").respond_with_data("")
    env = {"SPARKIFY_NOTIFY_URLS": f"json://127.0.0.1:{httpserver.port}/hook"}
    invoke_cli("run", "--input", tmp_path / "absent", "--output", lake, env=env, exit_code=1)
    [(request, _)] = httpserver.log
    assert request.json["type"] == "failure"
    assert "missing or empty" in request.json["message"]


@pytest.mark.parametrize(
    ("arguments", "exit_code", "message"),
    [
        (["sql", "select year / 0 from songs"], 1, "by zero"),
        (["sql", "--engine", "sail", "select nope from users"], 2, "nope"),
        (["sql", "drop table users"], 2, "starts with select"),
        (["report", "--engine", "flink"], 2, "use sail, spark or"),
        (["withdraw"], 2, "give either --file"),
        (["withdraw", "--file", "a.json"], 2, "matches no loaded file"),
        (["withdraw", "--from", "2018-11-02", "--to", "2018-11-01"], 2, "is after --to"),
        (["forget", "--user", ""], 2, "--user is empty"),
    ],
)
def test_invalid_command_prints_one_error(built_lake, arguments, exit_code, message):
    result = invoke_cli(*arguments, "--output", built_lake, exit_code=exit_code)
    assert message in result.stderr.partition("error: ")[2]


@pytest.mark.parametrize("arguments", [["sql", "select 1"], ["report"], ["status"], ["rollback"]])
def test_directory_without_a_lake_is_an_error(tmp_path, arguments):
    assert "holds no lake" in invoke_cli(*arguments, "--output", tmp_path, exit_code=1).stderr
    assert list(tmp_path.iterdir()) == []


def test_report_shows_the_expected_figures_at_every_width(built_lake, tmp_path, open_page):
    invoke_cli("report", "--output", built_lake, "--html", tmp_path / "page.html")
    page = open_page(tmp_path / "page.html")

    def find_card(title):
        return page.locator("section", has=page.get_by_role("heading", name=title, exact=True))

    def read_cells(title):
        return find_card(title).locator("td").all_inner_texts()

    def read_bars(title):
        find_card(title).locator(".bars .point").first.wait_for(state="attached")
        figure = json.loads(find_card(title).locator(".chart").get_attribute("data-figure"))
        return {
            (trace["name"], label): value
            for trace in figure["data"]
            for label, value in zip(
                *map(trace.get, "yx" if trace["orientation"] == "h" else "xy"), strict=True
            )
            if value
        }

    tiles = dict(
        zip(
            *(page.locator(f".tile .{name}").all_inner_texts() for name in ("label", "value")),
            strict=True,
        )
    )
    assert (tiles["Sessions"], tiles["Upgrades"], tiles["Downgrades"]) == ("2", "1", "0")
    assert read_cells("Top songs") == [MARKUP, "Other", "3", "=1+1", "Ebb", "1"]
    assert read_cells("Top artists") == ["Other", "3", "Ebb", "1"]
    assert read_cells("Top catalogue songs") == ["=1+1", "Ebb", "1"]
    assert read_cells("Top catalogue artists") == ["Ebb", "1"]
    assert read_cells("Free against paid") == ["free", "0", "1", "25.0", "paid", "1", "3", "75.0"]
    assert read_cells("Retention") == ["2018-10-29", "1", "100%", "", "", ""]
    assert read_bars("Plays by hour") == {("free", "01"): 1, ("paid", "22"): 3}
    assert read_bars("Plays by weekday") == {("free", "Sun"): 1, ("paid", "Mon"): 3}
    assert read_bars("Upgrades and downgrades") == {("upgrades", "2018-11-05"): 1}
    assert_page_is_accessible(page)


def test_demo_builds_a_lake_and_a_report_and_can_be_repeated(tmp_path, monkeypatch, open_page):
    monkeypatch.chdir(tmp_path)
    invoke_cli("demo")
    directory = tmp_path / "sparkify_demo"
    page_counts = Counter(
        json.loads(line)["page"]
        for log in directory.glob("input/log_data/**/*.json")
        for line in log.read_text().splitlines()
    )
    assert len(read_table(directory / "lake", "songplays")) == page_counts["NextSong"] > 1000
    assert_page_is_accessible(open_page(directory / "report.html"))
    assert "Read 0 of 435" in invoke_cli("demo").stdout
    assert list(tmp_path.iterdir()) == [directory]


def test_demo_refuses_a_directory_with_other_files(built_lake):
    assert "is not empty" in invoke_cli("demo", built_lake, exit_code=2).stderr
