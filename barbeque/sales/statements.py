"""The SQL that merges staged sales into the sales table."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date

from barbeque.bigquery.table_schema import MANAGED_LABELS
from barbeque.config.date_range import FIRST_DAY
from barbeque.config.identifiers import TableName
from barbeque.config.models import INGESTION_TIME
from barbeque.sales.schema import COLUMN_TYPES
from barbeque.sql.replacement import Replacement

_COLUMN_LIST = ", ".join(COLUMN_TYPES)


def build_create_table(table: TableName) -> str:
    """Return the DDL of the sales table."""
    columns = ", ".join(f"{name} {type_name}" for name, type_name in COLUMN_TYPES.items())
    return (
        f"create table if not exists `{table}` ({columns}) partition by _PARTITIONDATE "
        f"options (labels = {list(MANAGED_LABELS.items())})"
    )


@dataclass(frozen=True)
class LoadStatements:
    """The statements for the rows of `staging_table`, whose distinct days are `file_days`."""

    table: TableName
    staging_table: TableName
    file_days: Sequence[date]

    def build_overlap_counts(self) -> str:
        """Count the table's rows that are not in the file, but share a day or an id with it."""
        overlap_filter = (
            f'existing.{INGESTION_TIME} >= "{FIRST_DAY}" and ({_build_day_filter(self.file_days)} '
            f"or existing.id in (select id from `{self.staging_table}`))"
        )
        return (
            "select day, has_file_id, count(*) as row_count "
            f"from ({self._select_other_rows(overlap_filter)}) group by 1, 2"
        )

    def build_replacement(
        self, days: Sequence[date], *, replace_days: bool, replace_ids: bool
    ) -> Replacement:
        """Return the replacement of `days` with the staged rows and the rows that are kept.

        `replace_days` deletes the other rows on the file's days, and `replace_ids` deletes the
        other rows that have an id of the file.
        """
        select_list = f"{_COLUMN_LIST}, timestamp(day) as partition_time"
        query = (
            f"select {select_list} from `{self.staging_table}` "
            f'where day between "{days[0]}" and "{days[-1]}"'
        )
        if kept_days := sorted(set(days).difference(self.file_days)) if replace_days else days:
            other_rows = self._select_other_rows(_build_day_filter(kept_days))
            query += f"\nunion all\nselect {select_list} from ({other_rows})"
            query += " where not has_file_id" if replace_ids else ""
        return Replacement(
            self.table,
            _build_day_filter(days),
            query,
            [*COLUMN_TYPES, INGESTION_TIME],
            [*COLUMN_TYPES, "partition_time"],
        )

    def _select_other_rows(self, row_filter: str) -> str:
        """Select the table's rows that match `row_filter` and have no identical row in the file.

        Identical rows are paired one to one, so that loading a file twice changes nothing.
        """
        row_key = f"to_json_string(struct({_COLUMN_LIST}, day))"
        keyed_columns = (
            f"{_COLUMN_LIST}, day, {row_key} as row_key, "
            f"row_number() over (partition by {_COLUMN_LIST}, day) as occurrence"
        )
        stored_rows = (
            f"select {_COLUMN_LIST}, date(existing.{INGESTION_TIME}) as day "
            f"from `{self.table}` as existing where {row_filter}"
        )
        return (
            "select stored.*, file_ids.id is not null as has_file_id\n"
            f"from (select {keyed_columns} from ({stored_rows})) as stored\n"
            f"left join (select {keyed_columns} from `{self.staging_table}`) as staged\n"
            "on staged.row_key = stored.row_key and staged.occurrence = stored.occurrence\n"
            f"left join (select distinct id from `{self.staging_table}`) as file_ids\n"
            "on file_ids.id = stored.id\n"
            "where staged.row_key is null"
        )


def _build_day_filter(days: Sequence[date]) -> str:
    """Filter the table with the alias `existing` on exactly the partitions `days`."""
    literals = ", ".join(f'timestamp "{day}"' for day in days)
    return f"existing.{INGESTION_TIME} in ({literals})"
