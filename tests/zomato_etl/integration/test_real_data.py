"""The public Zomato files, against counts that were taken without Spark."""

import shutil

from tests.zomato_etl.support import (
    list_names,
)

COLOURS = ("Red", "Amber", "Light Green", "Green", "Gold", "NA")
# raw rows, summary rows, countries, Indian, then each colour
EXPECTED = {
    "20190609": (1180, 1180, 13, 492, 5, 119, 346, 490, 194, 26),
    "20190610": (10602, 3803, 5, 2083, 95, 1663, 871, 260, 26, 888),
    "20190611": (8686, 3227, 4, 1766, 63, 1428, 715, 202, 24, 795),
    "20190613": (420, 412, 1, 8, 1, 17, 150, 175, 66, 3),
}


def query_counts(workspace):
    raw = dict(workspace.run_query("select filedate, count(*) from zomato group by filedate"))
    colours = ", ".join(f"count_if(m_rating_colour = '{colour}')" for colour in COLOURS)
    rows = workspace.run_query(
        "select p_filedate, count(*), count(distinct p_country_name),"
        f" count_if(m_cuisines = 'Indian'), {colours} from zomato_summary group by p_filedate"
    )
    return {filedate: (raw[filedate], *rest) for filedate, *rest in rows}


def test_real_files_give_the_independent_counts(running_workspace, real_data):
    def copy_files(*numbers):
        for number in numbers:
            shutil.copy(
                real_data / "zomato" / f"file{number}.json", running_workspace.json_directory
            )

    shutil.copy(real_data / "zomato" / "country_code.csv", running_workspace.country_path)
    copy_files(1, 2, 3)
    output = running_workspace.run_wrapper()
    assert "403 API errors" in output
    assert "20,468 rows in = 8,210 rows out + 12,258 duplicates" in output
    assert query_counts(running_workspace) == {
        day: row for day, row in EXPECTED.items() if day != "20190613"
    }

    copy_files(5)
    assert "Filedates: 20190613\n" in running_workspace.run_wrapper()
    assert query_counts(running_workspace) == EXPECTED
    assert running_workspace.run_query(
        "select count(*) from zomato_summary where p_country_name = 'NA'"
    ) == [(20,)]

    before = running_workspace.read_summary("p_filedate, restaurant_id, create_datetime")
    copy_files(1, 2, 3, 5)
    running_workspace.run_wrapper()
    assert running_workspace.read_summary("p_filedate, restaurant_id, create_datetime") == before
    assert query_counts(running_workspace) == EXPECTED
    assert list_names(running_workspace.archive_directory) == [
        "file1.json",
        "file2.json",
        "file3.json",
        "file5.json",
    ]
