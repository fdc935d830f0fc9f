"""After random changes and kills, `sync` gives the tables of a full recomputation."""

import os
import random
from collections import Counter, defaultdict
from datetime import timedelta
from itertools import count
from typing import NamedTuple

import pytest
from click.testing import CliRunner

from barbeque.cli import main
from tests.barbeque.support import get_june_date, supply_modification_times
from tests.support.proxy import build_error_response

SEED_COUNT = int(os.environ.get("BBQ_TEST_SEED_COUNT", 2))
STEP_COUNT = 6
FUNCTIONS = {"sum": sum, "max": max}


class Sale(NamedTuple):
    stored_day: int
    event_day: int
    brand: str
    amount: int


class Scenario:
    """A daily job and its weekly rollup, with a model of their source in Python."""

    def __init__(self, harness, rng):
        self.harness, self.rng = harness, rng
        self.sales, self.versions = {}, Counter({1: 0})
        self.ids = count()
        self.settings = dict.fromkeys(
            ["has_key", "has_minimum", "uses_event_time", "is_filtered"], False
        )
        self.func = "sum"
        self.needs_rebuild = False
        harness.run_sql(
            "create table @.sales (id int64, stored date, sold date, brand string, amount int64) "
            "partition by stored"
        )
        # Sale 0 is never deleted, because the days before the oldest partition are retained.
        self.insert_sales([Sale(1, 1, "a", 1), *(self.generate_sale() for _ in range(5))])
        self.write_jobs()

    def generate_sale(self):
        day = self.rng.randint(3, 9)
        event_day = day - self.rng.choice([0, 0, 1, 2])
        return Sale(day, event_day, self.rng.choice("ab"), self.rng.randint(1, 100))

    def insert_sales(self, sales=None):
        new_sales = {next(self.ids): sale for sale in sales or [self.generate_sale()]}
        values = ", ".join(
            str((sale_id, *(str(get_june_date(day)) for day in sale[:2]), *sale[2:]))
            for sale_id, sale in new_sales.items()
        )
        self.harness.run_sql(f"insert into @.sales values {values}")
        self.sales |= new_sales
        self.versions.update(sale.stored_day for sale in new_sales.values())

    def delete_sale(self):
        if sale_ids := list(self.sales)[1:]:
            sale_id = self.rng.choice(sale_ids)
            self.harness.run_sql(f"delete from @.sales where id = {sale_id}")
            self.versions[self.sales.pop(sale_id).stored_day] += 1

    def edit_job(self):
        name = self.rng.choice([*self.settings, "func"])
        if name == "func":
            self.func = "max" if self.func == "sum" else "sum"
        else:
            self.needs_rebuild |= name == "has_key" or (
                name == "has_minimum" and self.settings[name]
            )
            self.settings[name] = not self.settings[name]
        self.write_jobs()

    def write_jobs(self):
        aggregates = [{"field": "amount", "func": self.func, "alias": "value"}]
        if self.settings["has_minimum"]:
            aggregates.append({"field": "amount", "func": "min", "alias": "minimum"})
        self.harness.write_job(
            keys=["brand"] if self.settings["has_key"] else [],
            aggr=aggregates,
            condition_sql="amount > 40" if self.settings["is_filtered"] else None,
            time_field="sold" if self.settings["uses_event_time"] else None,
        )
        self.harness.write_job(
            "weekly", "summary", period="week", aggr={"field": "value", "func": "sum"}
        )

    def get_sync_arguments(self):
        return ["sync", str(self.harness.directory), *(["--rebuild"] if self.needs_rebuild else [])]

    def compute_daily_rows(self):
        groups = defaultdict(list)
        for sale in self.sales.values():
            day = sale.event_day if self.settings["uses_event_time"] else sale.stored_day
            if sale.stored_day - day <= 1 and (
                sale.amount > 40 or not self.settings["is_filtered"]
            ):
                groups[day, sale.brand if self.settings["has_key"] else None].append(sale.amount)
        return [
            {"day": get_june_date(day), "value": FUNCTIONS[self.func](amounts), "cnt": len(amounts)}
            | ({"brand": brand} if brand else {})
            | ({"minimum": min(amounts)} if self.settings["has_minimum"] else {})
            for (day, brand), amounts in groups.items()
        ]

    def compute_weekly_rows(self):
        groups = defaultdict(list)
        for row in self.compute_daily_rows():
            groups[row["day"] - timedelta(row["day"].weekday())].append(row["value"])
        return [
            {"day": day, "value_sum": sum(values), "cnt": len(values)}
            for day, values in groups.items()
        ]

    def assert_table_equals(self, table, expected_rows):
        actual_rows = self.harness.client.list_rows(f"{self.harness.dataset}.{table}")
        actual, expected = (
            Counter(frozenset(row.items()) for row in rows) for rows in (actual_rows, expected_rows)
        )
        assert actual == expected


def run_killed_sync(scenario, proxy, write_count):
    """Let `write_count` writes through, and then no request, as if the process were killed."""
    previous_intercept = proxy.intercept

    def reject_after_limit(request):
        nonlocal write_count
        if not write_count:
            return build_error_response(400, "invalid")
        is_read = request.method == "GET" or request.is_dry_run or request.sql.startswith("select")
        write_count -= not is_read
        return previous_intercept(request)

    proxy.intercept = reject_after_limit
    CliRunner().invoke(
        main, [*scenario.get_sync_arguments(), "--endpoint", proxy.url], catch_exceptions=False
    )
    proxy.intercept = previous_intercept


@pytest.mark.parametrize("seed", range(SEED_COUNT))
def test_sync_equals_full_recomputation(harness, proxy, seed):
    rng = random.Random(seed)
    scenario = Scenario(harness, rng)
    changes = [scenario.insert_sales, scenario.delete_sale, scenario.edit_job, scenario.edit_job]
    # Odd seeds have only row counts, which cannot show an insert followed by a delete.
    changes_after_kill = [scenario.edit_job] if seed % 2 else changes
    if seed % 2 == 0:
        proxy.intercept = lambda request: supply_modification_times(request, scenario.versions)
    for _ in range(STEP_COUNT):
        rng.choice(changes)()
        if rng.random() < 0.5:
            run_killed_sync(scenario, proxy, rng.randint(1, 7))
            rng.choice(changes_after_kill)()
        harness.run_bbq(*scenario.get_sync_arguments())
        scenario.needs_rebuild = False
        scenario.assert_table_equals("summary", scenario.compute_daily_rows())
        scenario.assert_table_equals("weekly", scenario.compute_weekly_rows())
    results = harness.run_json(*scenario.get_sync_arguments())
    assert [result["writes"] for result in results] == [[], []]
