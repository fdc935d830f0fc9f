"""Compare the state with the archive, the files of the tables and the Hive metastore."""

from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from urllib.parse import unquote

from etl_common.errors import PipelineError
from zomato_etl.app.context import JobContext
from zomato_etl.app.hadoop import table_ddl
from zomato_etl.app.hadoop.hive_client import HiveSession
from zomato_etl.app.modules import hive_tables, snapshots
from zomato_etl.app.modules.raw_changes import is_damaged, list_unknown_files
from zomato_etl.app.state.content_hash import compute_content_hash
from zomato_etl.app.state.manifest import read_manifest_revision
from zomato_etl.app.state.partitions import RawFileStatus


def compare_manifest(context: JobContext) -> Iterator[str]:
    """Yield a difference if the archive has changes that the state lacks."""
    if read_manifest_revision(context.manifest_path) > context.deliveries.get_dataset().revision:
        yield (
            f"{context.manifest_path} has changes that {context.workspace.database_path} lacks, as"
            " after a restore of an old backup"
        )


def compare_archive(context: JobContext) -> Iterator[str]:
    """Yield each active delivery whose content cannot be read from the archive."""
    for delivery in context.deliveries.list_active():
        try:
            if delivery.is_published:
                snapshots.find_content_path(context, delivery)
        except PipelineError as error:
            yield str(error)


def compare_files(context: JobContext, *, read_content: bool) -> Iterator[str]:
    """Yield the differences between the state and the files of both tables."""
    file_system, tables = context.file_system, context.tables
    file_sizes = file_system.list_file_sizes(tables.raw.location)
    for raw_file in context.partitions.list_raw_files():
        location = f"{tables.raw.location}/{raw_file.relative_path}"
        if is_damaged(raw_file, file_sizes):
            yield f"{location} is missing or has another size"
        elif (
            read_content
            and file_system.is_local
            and raw_file.status is RawFileStatus.STORED
            and compute_content_hash(Path(location.removeprefix("file:"))) != raw_file.csv_digest
        ):
            yield f"{location} has been modified"
    for path in list_unknown_files(context, file_sizes):
        yield f"{tables.raw.location}/{path} is not in the state"
    directories = {
        tuple(unquote(part.partition("=")[2]) for part in path.split("/")[:-1])
        for path in file_system.list_file_sizes(tables.summary.location)
    }
    yield from _compare_summary_partitions(context, directories, "files")


def compare_hive(context: JobContext, session: HiveSession, *, count_rows: bool) -> Iterator[str]:
    """Yield the differences between the state and the tables that Hive serves."""
    tables, store = context.tables, context.partitions
    if store.get_extra_column_count(tables.raw) is None:  # the next run creates the tables
        return
    present_names = table_ddl.list_table_names(context.config, session)
    all_tables = (tables.raw, tables.countries, tables.summary, tables.log)
    if missing_names := [table.name for table in all_tables if table.name not in present_names]:
        yield f"Hive lacks the tables {', '.join(missing_names)}"
        return
    expected, actual = store.get_raw_partitions(), hive_tables.list_partitions(session, tables.raw)
    for filedate, is_registered in sorted(expected.items()):
        if is_registered and (filedate,) not in actual:
            yield f"{tables.raw.name}: filedate={filedate} has no Hive partition"
    actual = hive_tables.list_partitions(session, tables.summary)
    differences = list(_compare_summary_partitions(context, actual, "Hive partition"))
    yield from differences
    if count_rows and not differences:
        query = (
            f"select p_filedate, count(*) from {tables.summary.qualified_name} group by p_filedate"
        )
        actual_counts = {filedate: int(count) for filedate, count in session.run_query(query)[1]}
        expected_counts: Counter[str] = Counter()
        for group in store.list_summary_counts():
            expected_counts[group.filedate] += group.row_count
        for filedate, partition in sorted(store.get_summary_partitions().items()):
            actual_count = actual_counts.get(filedate, 0)
            if partition.is_complete and actual_count != expected_counts[filedate]:
                yield (
                    f"{tables.summary.name}: p_filedate={filedate} has {actual_count:,} rows;"
                    f" expected {expected_counts[filedate]:,}"
                )


def _compare_summary_partitions(
    context: JobContext, actual: set[tuple[str, ...]], noun: str
) -> Iterator[str]:
    """Yield the differences between the summary's partitions in the state and `actual`."""
    expected: set[tuple[str, ...]] = {
        (group.filedate, group.country) for group in context.partitions.list_summary_counts()
    }
    partitions = context.partitions.get_summary_partitions()
    for values in sorted(expected ^ actual):
        partition = partitions.get(values[0]) if values else None
        if partition is None or partition.is_complete:  # else the next run loads it
            problem = f"has no {noun}" if values in expected else f"is not in the state ({noun})"
            yield f"{context.tables.summary.name}: partition {'/'.join(values)} {problem}"
