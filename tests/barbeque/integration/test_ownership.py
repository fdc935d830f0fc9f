"""bbq writes only its own tables, and adopts those of format version 1."""

import json

import pytest
from google.cloud import bigquery

from tests.barbeque.support import BY_BRAND, build_date_options, get_amounts
from tests.support import ROOT

FIXTURE_DIRECTORY = ROOT / "tests/barbeque/fixtures/format_v1"


@pytest.fixture
def format_v1_job(harness):
    """Restore the tables that release 0.1.0 wrote, and return their job file."""
    tables = json.loads((FIXTURE_DIRECTORY / "tables.json").read_text())
    reference = bigquery.DatasetReference("local", harness.dataset).table("by_brand").to_api_repr()
    metadata = {key: value for key, value in tables["by_brand"].items() if key != "rows"}
    harness.client.create_table(
        bigquery.Table.from_api_repr(metadata | {"tableReference": reference})
    )
    sales, summary = (", ".join(str(tuple(row)) for row in tables[name]["rows"]) for name in tables)
    harness.run_sql(
        "create table @.sales (id int64, brand_id string, amount int64) "
        "partition by _PARTITIONDATE;"
        f"insert into @.sales (id, brand_id, amount, _PARTITIONTIME) values {sales};"
        f"insert into @.by_brand values {summary}"
    )
    path = harness.directory / "by_brand.yml"
    path.write_text(
        (FIXTURE_DIRECTORY / path.name).read_text().replace("format_v1", harness.dataset)
    )
    return path


def test_format_v1_tables_are_adopted_and_take_new_input(harness, format_v1_job):
    rows = harness.read_rows("by_brand")
    harness.run_sql("delete from @.sales where date(_PARTITIONTIME) = '2018-06-01'")
    new_sales = harness.directory / "new.csv"
    new_sales.write_text("id,brand_id,amount,_PARTITIONTIME\n13,ember,7,2018-06-04\n")
    harness.load_sales(new_sales)
    assert harness.sync_days(format_v1_job) == {2: "unverified", 3: "unverified", 4: "missing"}
    *old_rows, new_row = harness.read_rows("by_brand")
    assert (old_rows, new_row[1:]) == (rows, ("ember", 7, 7.0, 1))
    assert harness.get_table("by_brand").labels["bbq_format"] == "2"


def test_format_v1_staging_table_is_recovered(harness, format_v1_job):
    rows = harness.read_rows("by_brand")
    harness.run_sql("alter table @.by_brand rename to by_brand__bbq_rebuild")
    harness.run_bbq(format_v1_job, *build_date_options(3, 4))
    assert (harness.read_rows("by_brand"), harness.list_tables()) == (rows, ["by_brand", "sales"])


def test_format_v1_table_with_other_keys_needs_adopt(harness, format_v1_job):
    path = harness.write_job("by_brand")
    assert "pass --adopt" in harness.run_bbq("sync", path, "--rebuild", exit_code=1).stderr
    harness.run_bbq("sync", path, "--rebuild", "--adopt")
    assert [row[1:] for row in harness.read_rows("by_brand")] == [(4,), (4,), (4,)]


def test_average_of_format_v1_averages_is_rejected(harness, format_v1_job):
    path = harness.write_job("total", "by_brand", aggr={"field": "amount_avg", "func": "avg"})
    assert "would be wrong" in harness.run_bbq("sync", path, exit_code=2).stderr


def test_newer_format_is_rejected(harness, format_v1_job):
    harness.run_sql("alter table @.by_brand set options (labels = [('bbq_format', '3')])")
    error = harness.run_bbq("sync", format_v1_job, exit_code=1).stderr
    assert "has format version 3" in error


def test_unrelated_table_is_never_rebuilt(harness, write_sales_job):
    harness.run_sql(
        "create table @.summary as select date '2018-06-01' as day, 'x' as cnt, 1 as old"
    )
    rows = harness.read_rows()
    result = harness.run_bbq(write_sales_job(**BY_BRAND), "--rebuild", "--adopt", exit_code=1)
    assert result.stderr.splitlines()[1:] == [
        "  it is not partitioned, but should be partitioned by DAY on day",
        "  column cnt is STRING, but should be INTEGER",
        "  extra column old INTEGER",
        "  missing column brand_id STRING",
        "  missing column amount_sum INTEGER",
        "Change the job's name or target_dataset.",
    ]
    assert harness.read_rows() == rows


def test_table_of_another_job_needs_adopt(harness, write_sales_job):
    harness.create_orders((1, "a", 1), (1, "a", 2))
    first_path = harness.write_job(**BY_BRAND)
    harness.run_bbq("sync", first_path)
    error = harness.run_bbq("sync", write_sales_job(**BY_BRAND), "--rebuild", exit_code=1).stderr
    assert "has a source other than shared.sales" in error
    path = harness.write_job(**BY_BRAND, condition_sql="amount > 1")
    path = path.rename(path.with_name("copy.yml"))
    error = harness.run_bbq("sync", path, "--rebuild", exit_code=1).stderr
    assert "belongs to the job file 'summary'" in error
    assert get_amounts(harness.read_rows()) == {1: 3}
    harness.run_bbq("sync", path, "--adopt")
    assert get_amounts(harness.read_rows()) == {1: 2}
