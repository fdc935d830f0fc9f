"""`sparkify sql` and `export`: run a Spark SQL query on an engine that answers it correctly."""

import logging
import re
from collections.abc import Collection
from pathlib import Path

import pyarrow as pa

from etl_common.errors import UsageError
from etl_common.export import export_batches, get_export_format
from etl_common.spark.java import require_supported_java
from sparkify.commands.sail_dialect import correct_query, find_unverified_construct
from sparkify.lake.layout import COLUMN_TYPES, TABLES
from sparkify.lake.reader import open_published_lake, require_intact_tables
from sparkify.lake.transaction import LakeTransaction, StoredLake
from sparkify.operations.removal import migrate_lake
from sparkify.session import open_lazy_session
from sparkify.storage import Location, SessionFactory, open_storage

log = logging.getLogger(__name__)

_EXPORT_BATCH_ROW_COUNT = 100_000
_READ_ONLY_STATEMENT = re.compile(
    r"(\s|\(|--[^\n]*\n|/\*.*?\*/)*+(select|with|from|table|values|desc|describe|explain|show)\b",
    re.IGNORECASE | re.DOTALL,
)


def run_query(output: str, query: str, requested_engine: str | None) -> pa.Table:
    """Return the result of `query` on the lake `output`."""
    if not _READ_ONLY_STATEMENT.match(query):
        raise UsageError("give a query that starts with select, with, describe, explain or show")
    engine = select_engine(query, requested_engine)
    with open_lazy_session(engine, output) as get_session:
        return execute_query(
            get_session, output, correct_query(query) if engine == "sail" else query
        )


def export_query(
    output: str, source: str, requested_engine: str | None, path: Path, export_format: str | None
) -> int:
    """Write the table or query `source` to `path`, and return the row count."""
    export_format = get_export_format(path, export_format)
    query = f"select * from {source}" if source.isidentifier() else source
    result = run_query(output, query, requested_engine)
    batches = (  # combined one slice at a time, so that the result is not in memory twice
        batch
        for offset in range(0, result.num_rows, _EXPORT_BATCH_ROW_COUNT)
        for batch in result.slice(offset, _EXPORT_BATCH_ROW_COUNT).combine_chunks().to_batches()
    )
    return export_batches(result.schema, batches, path, export_format)


def select_engine(query: str, requested_engine: str | None) -> str:
    """Return the engine for `query`: Sail only if it is known to agree with Apache Spark."""
    if requested_engine not in (None, "sail"):
        return requested_engine
    construct = find_unverified_construct(query)
    if construct is None:
        return "sail"
    cause = f"Sail is not known to give Apache Spark's result for {construct}"
    if requested_engine:
        raise UsageError(f"{cause}: rewrite the query, or use --engine spark")
    try:
        require_supported_java()
    except UsageError as error:
        raise UsageError(f"{cause}, and Apache Spark needs Java: {error}") from error
    log.info("Starting Apache Spark, because %s", cause)
    return "spark"


def execute_query(get_session: SessionFactory, output: Location, query: str) -> pa.Table:
    """Return the result of `query` on the session, which must be in UTC."""
    from pyspark.logger import PySparkLogger

    from sparkify.tables.reader import read_table

    named_tables = [name for name in COLUMN_TYPES if re.search(rf"\b{name}\b", query, re.I)]
    tables = named_tables or list(COLUMN_TYPES)
    lake = open_lake_with_tables(get_session, output, named_tables or TABLES[:-1])
    spark = get_session()
    for table in tables:
        read_table(spark, lake, table).createOrReplaceTempView(table)
    # PySpark would also log a failed query as JSON, with a Java stack trace.
    PySparkLogger.getLogger("SQLQueryContextLogger").addFilter(lambda _record: False)
    return spark.sql(query).toArrow()  # `collect` would convert times to the machine's zone


def open_lake_with_tables(
    get_session: SessionFactory, output: Location, tables: Collection[str]
) -> StoredLake:
    """Open the lake and verify `tables`. Format 1 is migrated if they need `events`."""
    storage = open_storage(output, get_session)
    stored_tables = {table if table in TABLES else "events" for table in tables}
    lake = open_published_lake(storage)
    if "events" in stored_tables:
        if lake.manifest_v1:
            with LakeTransaction.begin(storage) as transaction:
                migrate_lake(get_session, transaction)
            lake = open_published_lake(storage)
        if names := lake.manifest.current.list_plays_only_logs():
            log.warning(
                "`events` has only the plays of %d log file(s), such as %s; `sparkify run` adds "
                "the other events of those that are still in the input",
                *(len(names), names[0]),
            )
    require_intact_tables(lake, stored_tables)
    return lake
