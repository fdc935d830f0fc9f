"""Detect a repeated `insertId`. The Storage Write API has no such field."""

import sqlite3
import time
from collections.abc import Iterable

import msgspec

from schema_consumer.bigquery.checkpoint import InsertIdEntry

RETENTION_SECONDS = 90
_CLEANUP_INTERVAL_SECONDS = 15


class InsertIdIndex:
    """The recent insertIds, in a temporary SQLite database that spills to disk as it grows."""

    def __init__(self) -> None:
        self._database = sqlite3.connect("")
        self._database.executescript(
            "pragma journal_mode = memory; pragma cache_size = -16000;"
            "create table ids (id_hash integer primary key, checksum integer, added_at integer)"
        )
        self._cleaned_at = time.time()

    def restore_entries(self, entries: Iterable[InsertIdEntry], added_at: float) -> None:
        """Add the entries that an earlier session wrote at the time `added_at`."""
        with self._database:
            self._database.executemany(
                f"insert or replace into ids values (?, ?, {added_at:.0f})", entries
            )

    def add_entries(self, entries: list[InsertIdEntry]) -> dict[int, int]:
        """Add `entries`. For each repeated one, map its index to the first row's checksum."""
        now = time.time()
        if now - self._cleaned_at > _CLEANUP_INTERVAL_SECONDS:
            with self._database:
                self._database.execute(
                    "delete from ids where added_at < ?", [now - RETENTION_SECONDS]
                )
            self._cleaned_at = now
        with self._database:
            if self._insert_new_entries(entries, now) == len(entries):
                return {}
            self._database.rollback()
            insert_sql = f"insert or ignore into ids values (?, ?, {now:.0f})"
            select_sql = "select checksum from ids where id_hash = ?"
            return {
                index: self._database.execute(select_sql, entry[:1]).fetchone()[0]
                for index, entry in enumerate(entries)
                if not self._database.execute(insert_sql, entry).rowcount
            }

    def remove_entry(self, entry: InsertIdEntry) -> None:
        """Remove the entry of a rejected row, so that its correction can have the same id."""
        with self._database:
            self._database.execute("delete from ids where id_hash = ? and checksum = ?", entry)

    def close(self) -> None:
        """Delete the database."""
        self._database.close()

    def _insert_new_entries(self, entries: list[InsertIdEntry], added_at: float) -> int:
        """Return the number of inserted entries. `executemany` would release the GIL for each."""
        return self._database.execute(
            "insert or ignore into ids select cast(key as integer), value, ? from json_each(?)",
            [round(added_at), msgspec.json.encode(dict(entries)).decode()],
        ).rowcount
