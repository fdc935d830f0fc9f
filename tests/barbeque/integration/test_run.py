import pandas as pd
import pytest
from google.cloud import bigquery

from barbeque.config.identifiers import RESERVED_WORDS
from tests.barbeque.support import (
    BY_BRAND,
    build_date_options,
    convert_to_tuples,
    filter_days,
    get_amounts,
    get_june_date,
    read_sales,
    run_bbq,
    summarize_by_brand,
)

# This condition is valid, and fails only when it reads a row of June 20.
FAILS_ON_THE_20TH = "if(date(_PARTITIONTIME) = '2018-06-20', error('burnt'), true)"


def test_run_is_one_merge_and_is_idempotent(harness, write_sales_job, sales):
    expected = summarize_by_brand(filter_days(sales, 10, 20))
    for _ in range(2):
        result = harness.run_bbq(write_sales_job(**BY_BRAND), *build_date_options(10, 20))
        assert harness.read_rows() == expected
    report = result.stdout.split()
    assert report[-4:-1] == ["10", str(len(expected)), "0"]
    assert harness.client.get_job(report[-1]).statement_type == "MERGE"
    partitioning = harness.get_table().time_partitioning
    assert (partitioning.type_, partitioning.field) == ("DAY", "day")


def test_overlapping_range_replaces_only_its_days(harness):
    harness.create_orders((1, "a", 1), (2, "a", 2), (3, "a", 3))
    path = harness.write_job(**BY_BRAND)
    harness.run_bbq(path, *build_date_options(1, 3))
    harness.run_sql("update @.sales set amount = amount * 10 where true")
    harness.run_bbq(path, *build_date_options(2, 4))
    assert get_amounts(harness.read_rows()) == {1: 1, 2: 20, 3: 30}


def test_failed_query_keeps_old_rows(harness, write_sales_job, sales):
    harness.run_bbq(write_sales_job(**BY_BRAND), *build_date_options(10, 20))
    failing_job = write_sales_job(**BY_BRAND, condition_sql=FAILS_ON_THE_20TH)
    assert "burnt" in harness.run_bbq(failing_job, *build_date_options(10, 25), exit_code=1).stderr
    assert harness.read_rows() == summarize_by_brand(filter_days(sales, 10, 20))
    assert harness.list_tables() == ["summary"]


def test_default_padding_counts_late_row_and_reports_excluded_rows(harness):
    harness.run_sql(
        "create table @.sales (sold timestamp, amount int64) partition by _PARTITIONDATE;"
        "insert into @.sales (_PARTITIONTIME, sold, amount) values "
        "('2018-06-11', '2018-06-10 23:59:58', 1), ('2018-06-13', '2018-06-10 12:00:00', 10), "
        "('2018-06-11', null, 100)"
    )
    [result] = harness.run_json("sync", harness.write_job(time_field="sold", aggr=BY_BRAND["aggr"]))
    assert harness.read_rows() == [(get_june_date(10), 1, 1)]
    assert result["excluded_row_count"] == 2
    assert "2 rows stored on 2018-06-10 to 2018-06-14 count on no day" in result["warnings"][0]


def test_target_dataset_in_another_location_is_rejected(harness, shared_table):
    dataset = bigquery.Dataset(f"local.{harness.dataset}_eu")
    dataset.location = "EU"
    harness.client.create_dataset(dataset)
    path = harness.write_job(table=shared_table, target_dataset=dataset.dataset_id)
    error = harness.run_bbq(path, "--dry-run", exit_code=2).stderr
    assert "is in the location EU, but shared.sales is in US" in error


def test_aggregate_functions_match_pandas(harness, write_sales_job, sales):
    functions = ("sum", "count", "min", "max", "avg", "count_distinct")
    aggr = [{"field": "amount", "func": func} for func in functions]
    aggr += [{"field": "brand_id", "func": "max", "alias": "last"}, {"func": "count"}]
    path = write_sales_job(
        aggr=aggr, condition_sql="amount > 400 OR brand_id = 'ember' -- the best"
    )
    for _ in range(2):
        harness.run_bbq(path, *build_date_options(5, 9))
    groups = filter_days(sales, 5, 9).query("amount > 400 or brand_id == 'ember'").groupby("day")
    expected = groups["amount"].agg(["sum", "count", "min", "max", "mean", "nunique"])
    assert harness.read_rows() == convert_to_tuples(
        expected.assign(b=groups["brand_id"].max(), n=groups.size())
    )
    names = ["day", *(f"amount_{func}" for func in functions), "last", "cnt"]
    assert [name for name, _ in harness.get_columns()] == names


def test_reserved_words_and_nested_fields_are_keys(harness):
    words = sorted(RESERVED_WORDS | {"date", "table", "values", "fresh", "existing", "shop name"})
    columns = ", ".join(f"'{word}' as `{word}`" for word in words)
    harness.run_sql(
        "create table @.sales partition by sold as select date '2018-06-01' as sold, "
        f"struct(struct('NL' as `from`) as address, numeric '2.5' as paid) as buyer, {columns}"
    )
    job = harness.write_job(
        keys=["buyer.address.from", *words], aggr={"field": "buyer.paid", "func": "sum"}
    )
    harness.run_bbq(job, *build_date_options(1, 2))
    assert harness.read_rows() == [(get_june_date(1), "NL", *words, 2.5, 1)]
    assert harness.get_columns()[1] == ("buyer_address_from", "STRING")
    assert harness.get_columns()[-2] == ("buyer_paid_sum", "NUMERIC")


def test_padding_is_independent_of_date_range(harness):
    harness.run_sql(
        "create table @.sales (sold timestamp, amount int64) partition by _PARTITIONDATE"
    )
    arrivals = {8: 1, 9: 10, 10: 100, 11: 1000, 12: 10_000}
    rows = [f"('2018-06-{day:02}', '2018-06-10 23:59:59', {n})" for day, n in arrivals.items()]
    rows += ["('2018-06-10', null, 7)", "('2018-06-10', '2018-06-11', 5)"]
    harness.run_sql(f"insert into @.sales (_PARTITIONTIME, sold, amount) values {', '.join(rows)}")
    settings = {"time_field": "sold", "aggr": BY_BRAND["aggr"]}
    harness.run_bbq(
        harness.write_job(**settings, partition_padding="day_1"), *build_date_options(10, 11)
    )
    assert harness.read_rows() == [(get_june_date(10), 1110, 3)]
    harness.run_bbq(
        harness.write_job(**settings, partition_padding="day_1"), *build_date_options(1, 30)
    )
    assert harness.read_rows() == [(get_june_date(10), 1110, 3), (get_june_date(11), 5, 1)]
    harness.run_bbq(
        harness.write_job(**settings, partition_padding="day_0"), *build_date_options(1, 30)
    )
    assert harness.read_rows() == [(get_june_date(10), 100, 1)]


@pytest.mark.parametrize("kind", ["timestamp", "datetime"])
def test_source_can_require_partition_filter(harness, kind):
    harness.run_sql(
        f"create table @.sales (sold {kind}) partition by date(sold) "
        "options (require_partition_filter = true);"
        "insert into @.sales (sold) values ('2018-06-01 23:59:59'), ('2018-06-02 00:00:00'), "
        "('2018-06-02 23:59:59'), ('2018-06-03 00:00:00')"
    )
    harness.run_bbq(harness.write_job(), *build_date_options(2, 3))
    assert harness.read_rows() == [(get_june_date(2), 2)]


def test_target_can_require_partition_filter(harness, write_sales_job, sales):
    harness.run_bbq(write_sales_job(**BY_BRAND), *build_date_options(10, 20))
    harness.run_sql("alter table @.summary set options (require_partition_filter = true)")
    report = harness.run_bbq(
        write_sales_job(**BY_BRAND), *build_date_options(15, 25)
    ).stdout.split()
    assert report[-3] == str(len(summarize_by_brand(filter_days(sales, 15, 25))))
    harness.run_bbq(
        write_sales_job(**BY_BRAND, condition_sql=FAILS_ON_THE_20TH),
        *build_date_options(10, 25),
        exit_code=1,
    )
    harness.run_bbq(write_sales_job(**BY_BRAND), *build_date_options(1, 2))
    assert harness.read_rows() == summarize_by_brand(
        pd.concat([filter_days(sales, 1, 2), filter_days(sales, 10, 25)])
    )


def test_chained_job_reads_upstream_summary(harness, write_sales_job, sales):
    total = harness.write_job("total", "summary", aggr=[{"field": "amount_sum", "func": "sum"}])
    assert (
        "source not built yet"
        in harness.run_bbq(total, write_sales_job(**BY_BRAND), "--dry-run").stdout
    )
    assert harness.list_tables() == []
    harness.run_bbq(total, write_sales_job(**BY_BRAND), *build_date_options(3, 8))
    harness.run_bbq(total, *build_date_options(3, 8))
    expected = (
        filter_days(sales, 3, 8).groupby("day").agg(a=("amount", "sum"), b=("brand_id", "nunique"))
    )
    assert harness.read_rows("total") == convert_to_tuples(expected)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"keys": ["brand"]}, "keys: shared.sales has no column brand; accepted: id, brand_id,"),
        ({"aggr": {"field": "brand_id", "func": "sum"}}, "brand_id is STRING, not one of INTEGER"),
        ({"time_field": "amount"}, "time_field: amount is INTEGER, not one of DATE"),
        ({"partition_field": "id"}, "not partitioned by id; accepted: _PARTITIONTIME"),
    ],
)
def test_invalid_job_stops_run_before_any_write(harness, write_sales_job, settings, message):
    error = harness.run_bbq(
        write_sales_job("good"), write_sales_job("bad", **settings), exit_code=2
    ).stderr
    assert "bad.yml" in error
    assert message in error
    assert harness.list_tables() == []


def test_invalid_condition_creates_no_table(harness, write_sales_job):
    assert (
        "colour" in harness.run_bbq(write_sales_job(condition_sql="colour = 1"), exit_code=1).stderr
    )
    assert harness.list_tables() == []


def test_unusable_source_is_rejected(harness):
    harness.run_sql("create table @.flat (id int64)")
    assert (
        f"not found; {harness.dataset} has: flat"
        in harness.run_bbq(harness.write_job(), exit_code=2).stderr
    )
    assert (
        "no dataset nowhere"
        in harness.run_bbq(harness.write_job(table="nowhere.sales"), exit_code=2).stderr
    )
    assert (
        "is not partitioned" in harness.run_bbq(harness.write_job(table="flat"), exit_code=2).stderr
    )
    itself = harness.write_job("flat", "flat", target_dataset=f"local.{harness.dataset}")
    assert "is the source" in harness.run_bbq(itself, "--rebuild", exit_code=2).stderr


def test_missing_target_dataset_is_created(harness, shared_table):
    harness.client.delete_dataset(harness.dataset)
    harness.run_bbq(
        harness.write_job(table=shared_table, target_dataset=harness.dataset),
        *build_date_options(1, 2),
    )
    assert harness.read_rows() == [(get_june_date(1), 20)]


def test_demo_prints_summary_of_default_sample(tmp_path):
    run_bbq("generate", "-o", tmp_path / "sales.csv")
    expected = summarize_by_brand(filter_days(read_sales(tmp_path / "sales.csv"), 17, 30))
    table = run_bbq("demo").stdout.split("\n\n")[-1].splitlines()
    assert table[0].split() == ["day", "brand_id", "amount_sum", "cnt"]
    assert [line.split() for line in table[2:]] == [list(map(str, row)) for row in expected]
