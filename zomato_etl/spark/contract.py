"""The plan and the result that module 3 and the Spark application exchange as JSON files."""

from __future__ import annotations

from dataclasses import asdict, dataclass, field
from typing import Any, NamedTuple


@dataclass
class LoadPlan:
    """What the application reads and which partitions it replaces."""

    raw_location: str
    summary_location: str
    # The number of extra columns in each CSV file, by location. Older files have fewer.
    source_files: dict[str, int]
    # The Spark type of each extra column, in CSV order.
    extra_columns: dict[str, str]
    # For each filedate, the only country to replace, or "" for all countries.
    country_filters: dict[str, str]
    # The name of each country code. JSON keys are strings.
    countries: dict[str, str]
    indian_cuisines: list[str]
    user: str
    record_count: int
    rejected_count: int


@dataclass
class RowCounts:
    """`rows_in` is the sum of the other counts. The names are keys of `zomato status --json`."""

    rows_in: int = 0
    rows_out: int = 0
    duplicates: int = 0
    blank_cuisines: int = 0
    rejected: int = 0
    other_countries: int = 0

    def sum_outcomes(self) -> int:
        """Return the sum of all counts except `rows_in`."""
        return sum(asdict(self).values()) - self.rows_in

    def format_outcomes(self) -> str:
        """Return the counts except `rows_in` as a sum, such as `3 rows out + 1 duplicates`."""
        counts = asdict(self)
        del counts["rows_in"]
        if not self.other_countries:
            del counts["other_countries"]
        return " + ".join(f"{count:,} {name.replace('_', ' ')}" for name, count in counts.items())


class GroupCount(NamedTuple):
    """The number of summary rows with one rating colour and cuisine group in one partition."""

    filedate: str
    country: str
    colour: str
    cuisine_group: str
    row_count: int


@dataclass
class LoadResult:
    """The execution statistics, and either the counts or `error_message`."""

    statistics: dict[str, Any] = field(default_factory=dict)
    is_complete: bool = False
    counts: RowCounts = field(default_factory=RowCounts)
    group_counts: list[GroupCount] = field(default_factory=list)
    error_message: str = ""
