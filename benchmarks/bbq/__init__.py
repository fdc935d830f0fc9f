"""`bbq` on the emulator, compared with a script that runs one BigQuery job per day."""

import json
import subprocess
import sys
from dataclasses import dataclass
from datetime import date
from pathlib import Path

from barbeque.commands.demo import SAMPLE_JOB
from barbeque.config.date_range import DateRange
from barbeque.generate_data import write_sales
from benchmarks.harness import BIN, Comparison, Measurement, measure_command, measure_medians
from etl_common import sandbox
from etl_common.bigquery.client import create_client
from etl_common.errors import PipelineError

BACKFILL_RANGE = DateRange(date(2018, 4, 1), date(2018, 6, 30))
SYNC_RANGE = DateRange(date(2018, 1, 1), date(2019, 1, 1))
LATE_DAY = date(2018, 5, 1)
ROWS_PER_DAY = 1000
BBQ_TABLE, BASELINE_TABLE = "barbeque.sales_count_by_brand_id_day", "barbeque.job_per_day"
BASELINE_SCRIPT = Path(__file__).with_name("job_per_day.py")


@dataclass
class _Workload:
    """The sales of `date_range` on the emulator at `endpoint`."""

    endpoint: str
    date_range: DateRange

    def __post_init__(self) -> None:
        self.client = create_client("local", self.endpoint)
        self.connection_options = "--project=local", f"--endpoint={self.endpoint}"

    def load_sales(self, path: Path) -> None:
        """Replace the dataset with one that has only the generated sales."""
        self.client.delete_dataset("barbeque", delete_contents=True, not_found_ok=True)
        write_sales(path, ROWS_PER_DAY * len(self.date_range), self.date_range, seed=1)
        options = "--table=barbeque.sales", *self.connection_options
        measure_command([BIN / "bbq", "load", path, *options])

    def measure_backfill(self) -> Measurement:
        """Build the summary with `bbq run`, starting without its tables."""
        for table in self.client.list_tables("barbeque"):
            if table.labels.get("managed_by") == "bbq" and table.table_id != "sales":
                self.client.delete_table(table)
        dates = f"--start_dt={self.date_range.start}", f"--end_dt={self.date_range.end}"
        return measure_command([BIN / "bbq", SAMPLE_JOB, *dates, *self.connection_options])

    def measure_baseline(self) -> Measurement:
        """Build the summary with one job per day, starting without its table."""
        self.client.delete_table(BASELINE_TABLE, not_found_ok=True)
        dates = str(self.date_range.start), str(self.date_range.end)
        return measure_command(
            [sys.executable, BASELINE_SCRIPT, self.endpoint, BASELINE_TABLE, *dates]
        )

    def insert_late_row(self) -> None:
        """Add one sale to `LATE_DAY`."""
        self.client.query_and_wait(
            "insert into barbeque.sales (_PARTITIONTIME, id, brand_id, amount) "
            f"values (timestamp '{LATE_DAY}', 0, 'ember', 1)"
        )

    def measure_sync(self) -> Measurement:
        """Insert a late row, and time `bbq sync`."""
        self.insert_late_row()
        return measure_command([BIN / "bbq", "sync", SAMPLE_JOB, *self.connection_options])

    def check_sync_writes_one_day(self) -> None:
        """Insert a late row, and raise PipelineError unless `bbq sync` writes only its day."""
        self.insert_late_row()
        command = [str(BIN / "bbq"), "sync", str(SAMPLE_JOB), "--json", *self.connection_options]
        [result] = json.loads(subprocess.run(command, capture_output=True, check=True).stdout)
        if (days := [entry["day"] for entry in result["days"]]) != [str(LATE_DAY)]:
            raise PipelineError(f"sync wrote {days}; expected only {LATE_DAY}")

    def check_equal_output(self) -> None:
        """Raise PipelineError unless both summaries are equal and count every sale."""
        actual, expected = (
            sorted(map(tuple, self.client.list_rows(table)))
            for table in (BBQ_TABLE, BASELINE_TABLE)
        )
        sale_count = self.client.get_table("barbeque.sales").num_rows
        if actual != expected or sum(row[-1] for row in actual) != sale_count:
            raise PipelineError(f"{BBQ_TABLE} and {BASELINE_TABLE} differ, or miss sales")


def run_comparisons(scratch: Path, repeats: int) -> list[Comparison]:
    """Time a backfill, and the repair of a summary after one late row on an unknown day."""
    with sandbox.run_service("bigquery", scratch / "bigquery") as port:
        endpoint = f"http://{sandbox.HOST}:{port}"
        workload = _Workload(endpoint, BACKFILL_RANGE)
        workload.load_sales(scratch / "sales.csv")
        backfill = measure_medians(
            {"bbq": workload.measure_backfill, "a job per day": workload.measure_baseline}, repeats
        )
        workload.check_equal_output()

        workload = _Workload(endpoint, SYNC_RANGE)
        workload.load_sales(scratch / "sales.csv")
        workload.measure_backfill()
        workload.check_sync_writes_one_day()
        sync = measure_medians(
            {"bbq sync": workload.measure_sync, "a job per day": workload.measure_baseline}, repeats
        )
        workload.check_equal_output()
    return [
        Comparison(
            f"bbq: backfill of {len(BACKFILL_RANGE)} days",
            "a job per day",
            backfill["bbq"],
            backfill["a job per day"],
            target=10,
        ),
        Comparison(
            f"bbq: sync after one late row, rewriting 1 of {len(SYNC_RANGE)} days",
            "a job per day",
            sync["bbq sync"],
            sync["a job per day"],
            target=10,
        ),
    ]
