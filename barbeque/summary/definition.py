"""Fingerprints of what a job computes, which are stored with each day."""

import hashlib
from collections.abc import Collection

import msgspec

from barbeque.config.condition import list_tokens
from barbeque.config.date_range import Period
from barbeque.config.models import Column, Job

_UNKNOWN = "unknown"


class Definition(msgspec.Struct, frozen=True):
    """The meaning of a summary's rows and columns. The field names are stored format."""

    period: Period
    # A hash of the settings that select and group the source rows.
    grouping: str
    # For each lower-case column name, `function:hash`. The function of a key is `key`.
    columns: dict[str, str]

    def get_function(self, column_name: str) -> str:
        """Return the function that computes `column_name`, or "" for an unknown column."""
        return self.columns.get(column_name.lower(), "").partition(":")[0]

    def conflicts_with(self, other: Definition) -> bool:
        """Return whether the rows, or a column of both definitions, differ in meaning."""
        return self.grouping != other.grouping or any(
            other.columns.get(name, fingerprint) != fingerprint
            for name, fingerprint in self.columns.items()
        )

    def select_columns(self, names: Collection[str]) -> Definition:
        """Return the definition with only the columns in `names`."""
        columns = {name: value for name, value in self.columns.items() if name in names}
        return Definition(self.period, self.grouping, columns)

    def mark_uncertain(self, other: Definition) -> Definition:
        """Return the definition of rows that either this definition or `other` computed."""
        grouping = _UNKNOWN if self.conflicts_with(other) else self.grouping
        return Definition(self.period, grouping, self.columns)


def compute_hash(*values: object) -> str:
    """Return a short hash of `values` that is stable across processes and releases."""
    return hashlib.sha256(msgspec.json.encode(values)).hexdigest()[:16]


def build_definition(job: Job, project: str, upstream: Definition | None) -> Definition:
    """Return the definition of `job`. `upstream` is that of its source, if it is a summary."""
    grouping = compute_hash(
        job.source.get_comparison_key(project),
        sorted(key.name.lower() for key in job.keys),
        list_tokens(job.condition),
        job.time_field and job.time_field.lower(),
        job.padding_days,
        job.timezone and job.timezone.key,
        job.period,
        upstream and upstream.grouping,
    )
    columns = {column.name.lower(): _hash_column(column, upstream) for column in job.columns}
    return Definition(job.period, grouping, columns)


def _hash_column(column: Column, upstream: Definition | None) -> str:
    """Return the fingerprint of `column`, which covers the upstream column that it reads."""
    field = (column.field or "").lower()
    column_hash = compute_hash(
        field,
        list_tokens(column.condition),
        column.quantile and column.quantile.as_integer_ratio(),
        [_hash_column(operand, upstream) for operand in column.operands],
        upstream and upstream.columns.get(field),
    )
    return f"{column.func or 'key'}:{column_hash}"
