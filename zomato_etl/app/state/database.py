"""The SQLite state database, and the mapping between its rows and structs."""

import sqlite3
import weakref
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

import msgspec

from etl_common.versioned_state import check_format_version

FORMAT_VERSION = 2
_BUSY_TIMEOUT_SECONDS = 30


class Database:
    """A connection to the file `path`, or with `is_copy` to an in-memory copy of it."""

    def __init__(self, path: Path, *, is_copy: bool = False) -> None:
        self.is_copy = is_copy
        self.connection = sqlite3.connect(
            ":memory:" if is_copy else path, timeout=_BUSY_TIMEOUT_SECONDS, isolation_level=None
        )
        weakref.finalize(self, self.connection.close)
        if is_copy and path.exists():
            with closing(sqlite3.connect(path, timeout=_BUSY_TIMEOUT_SECONDS)) as original:
                original.backup(self.connection)
        check_format_version(self.get_format_version(), path, FORMAT_VERSION)

    def disable_writes(self) -> None:
        """Make every later write raise sqlite3.OperationalError.

        Unlike SQLite's `mode=ro`, this can roll back the journal that a killed writer has left.
        """
        self.connection.execute("pragma query_only = on")

    def get_format_version(self) -> int:
        """Return the format version, which is 0 for a new database."""
        return self.connection.execute("pragma user_version").fetchone()[0]

    def create_schema(self) -> None:
        """Create the tables of the current format, in the caller's transaction."""
        for statement in Path(__file__).with_name("schema.sql").read_text().split(";\n"):
            self.connection.execute(statement)
        self.connection.execute(f"pragma user_version = {FORMAT_VERSION}")

    @contextmanager
    def open_transaction(self) -> Iterator[None]:
        """Make the writes of a block atomic. A nested block joins the outer transaction."""
        if self.connection.in_transaction:
            yield
            return
        self.connection.execute("begin immediate")
        with self.connection:
            yield

    @contextmanager
    def read_transaction(self) -> Iterator[None]:
        """Make the reads of a block consistent. A writer's commit waits until the block ends."""
        self.connection.execute("begin deferred")
        with self.connection:
            yield

    def execute(self, statement: str, *parameters: object) -> sqlite3.Cursor:
        """Run `statement` with positional `parameters`."""
        return self.connection.execute(statement, parameters)

    def select_records[T](self, record_type: type[T], query: str, *parameters: object) -> list[T]:
        """Return the rows of `query` as structs of `record_type`, matching columns by name."""
        cursor = self.execute(query, *parameters)
        names = [column[0] for column in cursor.description]
        rows = [dict(zip(names, map(_decode_value, row), strict=True)) for row in cursor]
        return [msgspec.convert(row, record_type, strict=False) for row in rows]

    def save_record(self, table: str, record: msgspec.Struct, **key_columns: str) -> None:
        """Insert or replace `record` in `table`, with the further values `key_columns`."""
        values = {**key_columns, **msgspec.structs.asdict(record)}
        placeholders = ", ".join("?" * len(values))
        statement = f"insert or replace into {table} ({', '.join(values)}) values ({placeholders})"
        self.execute(statement, *map(_encode_value, values.values()))


def _encode_value(value: object) -> object:
    """Return a scalar unchanged, and any other value as a JSON blob."""
    return value if isinstance(value, str | int | float | None) else msgspec.json.encode(value)


def _decode_value(value: object) -> object:
    """Reverse `_encode_value`."""
    return msgspec.json.decode(value) if isinstance(value, bytes) else value
