"""Run `bbq` in-process, and compute the expected results with pandas."""

import json
from datetime import date

import pandas as pd
import yaml
from click.testing import CliRunner

from barbeque.cli import main

BY_BRAND = {"keys": ["brand_id"], "aggr": [{"field": "amount", "func": "sum"}]}


def run_bbq(*args, exit_code=0):
    result = CliRunner().invoke(main, list(map(str, args)), catch_exceptions=False)
    assert result.exit_code == exit_code, result.output
    return result


def build_date_options(start, end):
    return f"--start_dt=2018-06-{start:02}", f"--end_dt=2018-06-{end:02}"


def get_june_date(day):
    return date(2018, 6, day)


def get_amounts(rows):
    """Map each day of June to the sum of the second last column."""
    return {
        day.day: sum(row[-2] for row in rows if row[0] == day) for day in {row[0] for row in rows}
    }


def add_statistics(request, **statistics):
    job = request.forward_request().json()
    job["statistics"].setdefault("query", {}).update(statistics)
    return 200, job


def supply_modification_times(request, versions_by_day):
    """Add the column `last_modified_time`, which the emulator lacks, to a partitions query."""
    if 'PARTITIONS` where table_name = "sales"' in request.sql:
        cases = " ".join(f"when '201806{day:02}' then {n}" for day, n in versions_by_day.items())
        column = f"timestamp_seconds(case partition_id {cases} else 0 end) as last_modified_time"
        request.body = request.body.replace(b"select *", f"select *, {column}".encode())


def read_sales(path):
    sales = pd.read_csv(path, parse_dates=["_PARTITIONTIME"])
    return sales.assign(day=sales["_PARTITIONTIME"].dt.date)


def filter_days(sales, start, end):
    return sales[sales["_PARTITIONTIME"].dt.day.between(start, end - 1)]


def convert_to_tuples(frame):
    return list(frame.reset_index().itertuples(index=False, name=None))


def summarize_by_brand(sales):
    return convert_to_tuples(sales.groupby(["day", "brand_id"])["amount"].agg(["sum", "size"]))


class BbqHarness:
    """A dataset and a directory for one test."""

    def __init__(self, client, endpoint, dataset, directory):
        self.client, self.endpoint = client, endpoint
        self.dataset, self.directory = dataset, directory

    def run_bbq(self, *args, exit_code=0):
        return run_bbq(*args, "--endpoint", self.endpoint, exit_code=exit_code)

    def run_sql(self, statement):
        """Run SQL in which `@.` stands for the dataset."""
        rows = self.client.query_and_wait(statement.replace("@.", f"{self.dataset}."))
        return [tuple(row) for row in rows]

    def read_rows(self, table="summary"):
        rows = self.client.list_rows(f"{self.dataset}.{table}")
        return sorted((tuple(row) for row in rows), key=lambda row: (row[0], str(row[1:])))

    def get_columns(self, table="summary"):
        schema = self.client.get_table(f"{self.dataset}.{table}").schema
        return [(field.name, field.field_type) for field in schema]

    def list_tables(self):
        """List the dataset's tables, except state tables."""
        names = (table.table_id for table in self.client.list_tables(self.dataset))
        return sorted(name for name in names if not name.startswith("_bbq_state_"))

    def get_table(self, table="summary"):
        return self.client.get_table(f"{self.dataset}.{table}")

    def run_json(self, *args, exit_code=0):
        return json.loads(self.run_bbq(*args, "--json", exit_code=exit_code).stdout)

    def sync_days(self, *args):
        """Run `sync`, and return the last job's selected days of June with their reasons."""
        days = self.run_json("sync", *args)[-1]["days"]
        return {date.fromisoformat(entry["day"]).day: entry["status"] for entry in days}

    def create_orders(self, *orders):
        """Create a column-partitioned table `sales` from (day of June, brand, amount) tuples."""
        self.run_sql(
            "create table @.sales (sold timestamp, brand_id string, amount int64) "
            "partition by date(sold)"
        )
        if orders:
            self.insert_orders(*orders)

    def insert_orders(self, *orders):
        values = ", ".join(
            f"('2018-06-{day:02} 12:00:00', '{brand}', {amount})" for day, brand, amount in orders
        )
        self.run_sql(f"insert into @.sales (sold, brand_id, amount) values {values}")

    def delete_day(self, day):
        self.run_sql(f"delete from @.sales where date(sold) = '2018-06-{day:02}'")

    def write_job(self, name="summary", table="sales", **settings):
        path = self.directory / f"{name}.yml"
        table = table if "." in table else f"{self.dataset}.{table}"
        path.write_text(yaml.safe_dump({"name": name, "table": table, **settings}))
        return path

    def load_sales(self, path, *options, exit_code=0):
        return self.run_bbq(
            "load", path, "--table", f"{self.dataset}.sales", *options, exit_code=exit_code
        )
