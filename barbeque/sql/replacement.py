"""The statements that atomically replace rows of a table."""

from collections.abc import Sequence
from dataclasses import dataclass

from barbeque.config.identifiers import TableName


@dataclass(frozen=True)
class Replacement:
    """Replace the rows of `table` that match `delete_filter` with the rows of `query`.

    `delete_filter` refers to the table as `existing`. `table_columns` and `query_columns`
    correspond by index.
    """

    table: TableName
    delete_filter: str
    query: str
    table_columns: Sequence[str]
    query_columns: Sequence[str]

    def build_merge(self) -> str:
        """Return one statement. With `on false`, all old rows are deleted and all new inserted."""
        values = ", ".join(f"fresh.`{column}`" for column in self.query_columns)
        return (
            f"merge `{self.table}` as existing\nusing (\n{self.query}\n) as fresh\non false\n"
            f"when not matched by source and {self.delete_filter} then delete\n"
            f"when not matched then insert ({self._column_list}) values ({values})"
        )

    def build_transaction(self) -> str:
        """Return an equivalent transaction with a delete and an insert."""
        return (
            "begin transaction;\n"
            f"delete from `{self.table}` as existing where {self.delete_filter};\n"
            f"insert into `{self.table}` ({self._column_list})\n{self.query};\ncommit transaction;"
        )

    @property
    def _column_list(self) -> str:
        """The column list of the insert."""
        return ", ".join(f"`{column}`" for column in self.table_columns)
