"""The definition of a summary job."""

import re
from collections.abc import Collection
from dataclasses import dataclass, replace
from decimal import Decimal
from pathlib import Path
from zoneinfo import ZoneInfo

from barbeque.config.date_range import DateRange, Period, get_midnight
from barbeque.config.identifiers import TableName
from etl_common.checks import CheckLevel

INGESTION_TIME = "_PARTITIONTIME"
DAY_COLUMN = "day"
COUNT_COLUMN = "cnt"
REBUILD_SUFFIX = "__bbq_rebuild"
FUNCTIONS = (
    *("sum", "count", "min", "max", "avg", "count_distinct"),
    *("approx_count_distinct", "approx_quantile", "ratio"),
)


@dataclass(frozen=True)
class Column:
    """A summary column: a key, or with `func` an aggregate. A count of rows has no `field`."""

    name: str
    field: str | None
    func: str | None = None
    condition: str = ""
    quantile: Decimal | None = None
    operands: tuple[Column, ...] = ()  # the numerator and the denominator of a ratio


ROW_COUNT = Column(COUNT_COLUMN, None, "count")


@dataclass(frozen=True)
class Check:
    """A query for offending rows, which reads the newly computed rows as `summary`."""

    name: str
    sql: str
    level: CheckLevel


@dataclass(frozen=True)
class Job:
    """One summary. `partition_field` is None until the job file or the planner sets it."""

    path: Path
    source: TableName
    target: TableName
    keys: tuple[Column, ...] = ()
    aggregates: tuple[Column, ...] = ()
    condition: str = ""
    partition_field: str | None = None
    time_field: str | None = None
    padding_days: int = 0
    timezone: ZoneInfo | None = None
    period: Period = Period.DAY
    checks: tuple[Check, ...] = ()

    @property
    def columns(self) -> tuple[Column, ...]:
        """The columns that follow `day`."""
        return (*self.keys, *self.aggregates, ROW_COUNT)

    @property
    def conditions(self) -> str:
        """The SQL text of the job's condition and of its aggregates' conditions."""
        return "\n".join([self.condition, *(column.condition for column in self.aggregates)])

    @property
    def staging_table(self) -> TableName:
        """The table that a rebuild fills and then renames to the target."""
        return self.target.add_suffix(REBUILD_SUFFIX)

    def accept_checks(self, names: Collection[str]) -> Job:
        """Return the job with the checks in `names` lowered to the level `warn`."""
        checks = (
            replace(check, level=CheckLevel.WARN) if check.name in names else check
            for check in self.checks
        )
        return replace(self, checks=tuple(checks))

    def convert_to_utc(self, date_range: DateRange) -> DateRange:
        """Return the UTC days that overlap `date_range`, which is in the job's time zone."""
        if self.timezone is None:
            return date_range
        return DateRange.from_timestamps(
            get_midnight(date_range.start, self.timezone),
            get_midnight(date_range.end, self.timezone),
        )

    def get_source_range(self, date_range: DateRange) -> DateRange:
        """Return the days of the source partitions that the summary of `date_range` reads."""
        return self.convert_to_utc(date_range).add_padding(self.padding_days)

    def references_table(self, table: TableName) -> bool:
        """Return whether a condition contains the name of `table`."""
        name, sql = f"{table.dataset}.{table.table}", self.conditions.replace("`", "")
        return name in sql and re.search(rf"\b{re.escape(name)}\b", sql) is not None


@dataclass(frozen=True)
class RunOptions:
    """The options of `run`, or without `date_range` those of `sync`."""

    date_range: DateRange | None = None
    max_bytes: int | None = None
    rebuild: bool = False
    adopt: bool = False
    accepted_checks: tuple[str, ...] = ()
    # True for --keep-expired, False for --drop-expired.
    keep_expired: bool | None = None
