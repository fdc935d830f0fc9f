"""Derive from the difference between two snapshots which table files are outdated."""

from collections.abc import Iterable
from dataclasses import dataclass

from sparkify.lake.layout import MANAGED_FILE_PATTERN, REJECTS_FILE, Month
from sparkify.lake.manifest import Part, Snapshot
from sparkify.lake.transaction import LakeTransaction


@dataclass(frozen=True)
class RebuildPlan:
    """What to rebuild. A song change may add months, which only the engine can determine."""

    months: frozenset[Month]
    is_complete: bool  # no existing table file is kept
    includes_songs: bool
    includes_users: bool
    includes_rejects: bool

    @property
    def needs_engine(self) -> bool:
        """Whether any Parquet table is outdated."""
        return self.includes_songs or self.includes_users


def plan_rebuild(
    transaction: LakeTransaction, snapshot: Snapshot, *, rebuild_all: bool = False
) -> RebuildPlan:
    """Plan the rebuild of what `snapshot` changes, and of the corrupt table files."""
    base = transaction.base
    if rebuild_all or transaction.is_migration or transaction.corrupt_parts:
        return RebuildPlan(_get_months(snapshot.parts.values()), True, True, True, True)
    all_parts = base.current.parts | snapshot.parts
    changed_parts = [all_parts[name] for name in base.current.parts.keys() ^ snapshot.parts.keys()]
    changed_kinds = {part.kind for part in changed_parts}
    months, corrupt_tables = set(_get_months(changed_parts)), set()
    for match in filter(None, map(MANAGED_FILE_PATTERN.fullmatch, transaction.corrupt_files)):
        table, year, month = match.groups()
        corrupt_tables.add(table)
        if month:
            months.add(Month(int(year), int(month)))
    return RebuildPlan(
        frozenset(months),
        is_complete=False,
        includes_songs="song_data" in changed_kinds or bool(corrupt_tables & {"songs", "artists"}),
        includes_users=bool(months) or "users" in corrupt_tables,
        includes_rejects="rejects" in changed_kinds
        or REJECTS_FILE in transaction.corrupt_files
        or REJECTS_FILE not in base.files,
    )


def _get_months(parts: Iterable[Part]) -> frozenset[Month]:
    """Return the months of the parts of events among `parts`."""
    return frozenset(month for part in parts if (month := part.month))
