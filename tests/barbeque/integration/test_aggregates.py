"""Time zones, periods, and conditional, derived and approximate aggregates."""

from datetime import date

import pytest

from tests.barbeque.support import build_date_options, get_june_date

SUM = {"field": "amount", "func": "sum"}


def test_timezone_gives_local_days_across_dst_change(harness):
    times = ("10 04:59:59", "10 05:00:00", "11 03:59:59", "11 04:00:00")
    values = ", ".join(f"('2024-03-{time}')" for time in times)
    harness.run_sql(
        "create table @.sales (sold timestamp) partition by date(sold);"
        f"insert into @.sales values {values}"
    )
    path = harness.write_job(timezone="America/New_York")
    harness.run_bbq(path, "--start_dt=2024-03-10")
    assert harness.read_rows() == [(date(2024, 3, 10), 2)]
    harness.run_bbq("sync", path)
    assert [(day.day, count) for day, count in harness.read_rows()] == [(9, 1), (10, 2), (11, 1)]


def test_conditions_ratios_and_approximations(harness):
    harness.create_orders((1, "a", 10), (1, "a", 20), (1, "b", 90), (2, "b", 5))
    only_a = {"condition_sql": "brand_id = 'a'"}
    aggregates = [
        SUM | only_a | {"alias": "a_amount"},
        only_a | {"func": "count", "alias": "a_count"},
        {"func": "ratio", "numerator": "a_count", "denominator": "cnt", "alias": "a_share"},
        {"func": "ratio", "numerator": "cnt", "denominator": "a_count", "alias": "inverse"},
        {"field": "brand_id", "func": "approx_count_distinct"},
        {"field": "amount", "func": "approx_quantile", "quantile": 0.5},
    ]
    harness.run_bbq("sync", harness.write_job(aggr=aggregates))
    assert harness.read_rows() == [
        (get_june_date(1), 30, 2, 2 / 3, 1.5, 2, 20, 3),
        (get_june_date(2), None, 0, 0.0, None, 1, 5, 1),
    ]
    assert harness.get_columns()[-2] == ("amount_p50", "INTEGER")


@pytest.mark.parametrize(
    ("period", "expected"),
    [("week", {"2018-05-28": 32.5, "2018-06-04": 5.0}), ("month", {"2018-06-01": 27.0})],
)
def test_rollup_computes_average_from_stored_sums(harness, period, expected):
    harness.create_orders((2, "a", 10), (2, "a", 10), (2, "a", 10), (3, "a", 100), (4, "a", 5))
    harness.write_job(aggr=SUM)
    aggregates = [
        {"field": "amount_sum", "func": "sum", "alias": "amount"},
        {"field": "cnt", "func": "sum", "alias": "sales"},
        {"func": "ratio", "numerator": "amount", "denominator": "sales", "alias": "average"},
    ]
    harness.write_job("rollup", "summary", period=period, aggr=aggregates)
    harness.run_bbq("sync", harness.directory)
    assert {str(row[0]): row[3] for row in harness.read_rows("rollup")} == expected


@pytest.mark.parametrize(("upstream", "downstream"), [("avg", "avg"), ("count_distinct", "sum")])
def test_non_additive_rollup_is_rejected(harness, write_sales_job, upstream, downstream):
    aggregate = {"field": "amount", "func": upstream, "alias": "value"}
    first_path = write_sales_job(keys=["brand_id"], aggr=aggregate)
    second_path = harness.write_job("total", "summary", aggr={"field": "value", "func": downstream})
    message = f"{downstream} of value would be wrong"
    assert message in harness.run_bbq(first_path, second_path, exit_code=2).stderr
    harness.run_bbq(first_path, *build_date_options(1, 2))
    assert message in harness.run_bbq(second_path, exit_code=2).stderr
