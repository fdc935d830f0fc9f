"""Table and column identifiers. Text that matches these patterns is safe between backticks."""

import re
from dataclasses import dataclass, replace

# GoogleSQL's reserved keywords, and the functions that need no parentheses.
_KEYWORDS = """
    all and any array as asc assert_rows_modified at between by case cast collate contains create
    cross cube current default define desc distinct else end enum escape except exclude exists
    extract false fetch following for from full graph_table group grouping groups hash having if
    ignore in inner intersect interval into is join lateral left like limit lookup merge natural
    new no not null nulls of on or order outer over partition preceding proto qualify range
    recursive respect right rollup rows select set some struct tablesample then to treat true
    unbounded union unnest using when where window with within
    current_date current_datetime current_time current_timestamp
"""
RESERVED_WORDS = frozenset(_KEYWORDS.split())

COLUMN = r"[\w &%=+:'<>#|-]{1,300}"
FIELD = rf"{COLUMN}(?:\.{COLUMN}){{0,15}}"
DATASET = r"(?:((?:[a-z0-9.-]+:)?[a-z0-9-]+)[.:])?([A-Za-z0-9_]{1,1024})"
TABLE = r"[\w -]{1,1000}"
TABLE_PATH = rf"{DATASET}\.({TABLE})"


@dataclass(frozen=True)
class TableName:
    """A table, whose project defaults to that of the client."""

    project: str | None
    dataset: str
    table: str

    @classmethod
    def from_string(cls, text: str) -> TableName:
        """Parse `dataset.table` or `project.dataset.table`."""
        match = re.fullmatch(TABLE_PATH, text)
        if not match:
            raise ValueError(f"{text!r} is not dataset.table or project.dataset.table")
        return cls(*match.groups())

    def __str__(self) -> str:
        return ".".join(filter(None, (self.project, self.dataset, self.table)))

    def get_comparison_key(self, project: str | None) -> str:
        """Return the lower-case qualified name, with `project` as the default project."""
        return str(replace(self, project=self.project or project)).lower()

    def add_suffix(self, suffix: str) -> TableName:
        """Return the name with `suffix` appended, in the same dataset."""
        return replace(self, table=self.table + suffix)


def quote_identifier(field: str) -> str:
    """Return the column or nested `field` as SQL, with backticks only where required."""
    return ".".join(
        part
        if part.isascii() and part.isidentifier() and part.lower() not in RESERVED_WORDS
        else f"`{part}`"
        for part in field.split(".")
    )
