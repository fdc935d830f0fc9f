import pytest

from barbeque.commands.demo import SAMPLE_JOB
from tests.barbeque.support import build_date_options, run_bbq
from tests.support import run_command

SAMPLE_SQL = """\
SELECT
  DATE(_PARTITIONTIME) AS day,
  brand_id,
  SUM(amount) AS amount_sum,
  COUNT(*) AS cnt
FROM `barbeque.sales`
WHERE _PARTITIONTIME >= "2018-06-17 00:00:00" AND _PARTITIONTIME < "2018-06-30 00:00:00"
GROUP BY 1, 2
"""


def test_sql_option_prints_exact_query_without_importing_cloud_libraries():
    result = run_command(
        "bbq",
        SAMPLE_JOB,
        *build_date_options(17, 30),
        "--sql",
        env={"PYTHONPROFILEIMPORTTIME": "1"},
    )
    assert result.stdout == SAMPLE_SQL
    assert "yaml" in result.stderr
    assert "google.cloud.bigquery" not in result.stderr
    assert "requests" not in result.stderr


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_job_file_accepts_bom_crlf_and_upper_case(write_file, encoding):
    text = SAMPLE_JOB.read_text().replace("\n", "\r\n").replace("func: sum", "Func: SUM")
    assert (
        run_bbq("--sql", write_file(text, encoding=encoding), *build_date_options(17, 30)).stdout
        == SAMPLE_SQL
    )


@pytest.mark.parametrize("bound", ["--start_dt=2018-06-17", "--end-dt=2018/6/18"])
def test_single_date_option_selects_one_day(bound):
    assert run_bbq(SAMPLE_JOB, bound, "--sql").stdout == SAMPLE_SQL.replace("06-30", "06-18")


@pytest.mark.parametrize(
    ("timezone", "start", "end"),
    [("Asia/Tokyo", "06-16", "06-18"), ("America/New_York", "06-17", "06-19")],
)
def test_local_day_reads_only_overlapping_partitions(write_file, timezone, start, end):
    path = write_file(f"name: a\ntable: d.b\npartition_field: sold\ntimezone: {timezone}")
    sql = run_bbq(path, "--start_dt=2018-06-17", "--sql").stdout
    assert f'WHERE sold >= "2018-{start}" AND sold < "2018-{end}"' in sql


def test_range_is_extended_to_whole_periods(write_file):
    path = write_file("name: a\ntable: d.b\npartition_field: sold\nperiod: month")
    sql = run_bbq(path, "--start_dt=2018-06-17", "--sql").stdout
    assert 'WHERE sold >= "2018-06-01" AND sold < "2018-07-01"' in sql
