"""Module 2: make the raw table match the active deliveries, and load the country table."""

import csv
import hashlib
import logging
import shutil
from collections.abc import Iterator, Mapping
from pathlib import Path

from msgspec.structs import replace

from etl_common.checks import CheckFailedError
from etl_common.errors import PipelineError
from zomato_etl.app.context import JobContext, SimulationContext
from zomato_etl.app.hadoop.hive_client import HiveSession
from zomato_etl.app.hadoop.hql_templates import quote_literal, render_template
from zomato_etl.app.modules import hive_tables, user_checks
from zomato_etl.app.modules.check_policy import Check, Violation, enforce_check_results
from zomato_etl.app.modules.convert_json import restore_csv_files
from zomato_etl.app.modules.input_discovery import record_input_error
from zomato_etl.app.modules.partition_selection import read_country_file
from zomato_etl.app.modules.raw_changes import RawChanges, list_unknown_files, plan_raw_changes
from zomato_etl.app.state.deliveries import Delivery
from zomato_etl.app.state.partitions import RawFile, RawFileStatus
from zomato_etl.app.state.runs import Run

log = logging.getLogger(__name__)


def has_pending_work(context: JobContext) -> bool:
    """See `Module`."""
    file_system, store = context.file_system, context.partitions
    file_sizes = (
        file_system.list_file_sizes(context.tables.raw.location) if file_system.is_local else None
    )
    if plan_raw_changes(context, file_sizes).filedates:
        return True
    if store.get_raw_partitions() != dict.fromkeys(_list_stored_filedates(context), True):
        return True
    if not store.list_raw_files():
        return False
    if store.get_extra_column_count(context.tables.raw) != len(
        context.deliveries.list_extra_columns()
    ):
        return True
    try:
        return read_country_file(context) != store.get_countries()
    except PipelineError, OSError:
        return True  # so that the module reports the error


def describe_plan(context: SimulationContext, modules: list[int]) -> Iterator[str]:
    """See `Module`."""
    changes, location = plan_raw_changes(context), context.tables.raw.location
    for delivery in changes.stored_deliveries:
        name = delivery.archive_name or delivery.name
        yield f"{delivery.csv_name} (from {name}) -> {location}/filedate={delivery.filedate}"
    for raw_file in [*changes.deleted_files, *changes.expired_files]:
        yield f"delete {location}/{raw_file.relative_path}"
    country_path = context.workspace.resolve_path(context.settings.country_file)
    yield f"{country_path} -> {context.tables.countries.name}, if changed"


def run_module(context: JobContext, run: Run) -> list[str]:
    """See `Module`. Every check runs before a table changes."""
    countries = read_country_file(context)
    enforce_check_results(context, run, _check_countries(context, countries))
    file_sizes = context.file_system.list_file_sizes(context.tables.raw.location)
    changes = plan_raw_changes(context, file_sizes, countries)
    _reject_unknown_files(context, changes, file_sizes)
    _ensure_csv_files(context, changes.stored_deliveries)  # while the embedded server starts
    with context.backend.open_session() as session:
        hive_tables.ensure_tables(context, session)
        changes = plan_raw_changes(
            context, file_sizes, countries
        )  # a table may have been recreated
        _ensure_csv_files(context, changes.stored_deliveries)
        new_deliveries = [
            delivery for delivery in changes.stored_deliveries if not delivery.is_published
        ]
        if new_deliveries and user_checks.list_enabled_user_checks(context):
            if not context.partitions.get_countries():  # a check may join the country table
                _load_countries(context, session, countries)
            _enforce_user_checks(context, run, session, new_deliveries)
        _apply_raw_changes(context, changes)
        _update_raw_partitions(context, session)
        if countries != context.partitions.get_countries() or context.settings.historical:
            _load_countries(context, session, countries)
    for delivery in context.deliveries.list_active():  # also those that a killed run stored
        (context.csv_directory / delivery.csv_name).unlink(missing_ok=True)
    for path in filter(Path.is_file, context.csv_directory.glob("[!.]*")):
        log.warning("%s is not pending output of module 1; it is not loaded.", path)
    return []


def _check_countries(context: JobContext, countries: Mapping[int, str]) -> Iterator[Violation]:
    """Yield a violation if `countries` lacks a loaded country that has restaurants."""
    used_codes = {
        code for file in context.partitions.list_raw_files() for code in file.country_codes
    }
    if removed := [
        f"{name} ({code})"
        for code, name in context.partitions.get_countries().items()
        if code in used_codes and code not in countries
    ]:
        path, names = context.settings.country_file, ", ".join(removed)
        yield Violation(Check.REMOVED_COUNTRY, f"{path} lacks {names}, whose rows would move to NA")


def _enforce_user_checks(
    context: JobContext, run: Run, session: HiveSession, deliveries: list[Delivery]
) -> None:
    """Run the user's checks on `deliveries`, and record a failure with each of them."""
    violations = user_checks.run_user_checks(context, session, _strip_headers(context, deliveries))
    try:
        enforce_check_results(context, run, violations)
    except CheckFailedError as error:
        for delivery in deliveries:
            record_input_error(context, delivery, str(error.failures[0]))
        raise
    for delivery in deliveries:
        delivery.error_message = ""
        context.deliveries.save_delivery(delivery)


def _reject_unknown_files(
    context: JobContext, changes: RawChanges, file_sizes: Mapping[str, int]
) -> None:
    """Raise PipelineError if a partition to change, or a new table, has an unknown file."""
    is_new_table = not context.partitions.list_raw_files()
    directories = {f"filedate={filedate}" for filedate in changes.filedates}
    for path in list_unknown_files(context, file_sizes):
        if is_new_table or path.partition("/")[0] in directories:
            raise PipelineError(
                f"{context.tables.raw.location}/{path} is a file that"
                f" {context.workspace.database_path} does not know: run `zomato rebuild` if the"
                " state was lost or restored; else remove the file,"
                " or set another hdfs_root and database"
            )


def _ensure_csv_files(context: JobContext, deliveries: list[Delivery]) -> None:
    """Convert again those of `deliveries` whose CSV file is missing or outdated."""
    column_count = len(context.deliveries.list_extra_columns())

    def has_current_csv(delivery: Delivery) -> bool:
        """Return whether source/csv has the rows of `delivery`."""
        path = context.csv_directory / delivery.csv_name
        if delivery.extra_column_count != column_count or not path.is_file():
            return False
        with path.open("rb") as file:
            file.readline()
            return hashlib.file_digest(file, "sha256").hexdigest() == delivery.csv_digest

    if missing_deliveries := [delivery for delivery in deliveries if not has_current_csv(delivery)]:
        restore_csv_files(context, missing_deliveries)


def _strip_headers(context: JobContext, deliveries: list[Delivery]) -> dict[Path, RawFile]:
    """Copy each CSV file without its header, which Spark would read as a row, to scratch."""
    raw_files = {}
    for delivery in deliveries:
        path = context.workspace.scratch_directory / delivery.csv_name
        with (
            (context.csv_directory / delivery.csv_name).open("rb") as source,
            path.open("wb") as copy,
        ):
            source.readline()
            shutil.copyfileobj(source, copy)
        raw_files[path] = RawFile(
            delivery.filedate,
            delivery.csv_name,
            RawFileStatus.STORED,
            delivery.name,
            delivery.csv_digest,
            path.stat().st_size,
            delivery.extra_column_count,
            delivery.counts.row_count,
            delivery.counts.rejected_count,
            delivery.country_codes,
        )
    return raw_files


def _apply_raw_changes(context: JobContext, changes: RawChanges) -> None:
    """Write and delete the files. Each is marked `writing` first, so a kill leaves none unknown."""
    store, table = context.partitions, context.tables.raw
    new_files = _strip_headers(context, changes.stored_deliveries)
    removed_files = [*changes.deleted_files, *changes.expired_files]
    with context.database.open_transaction():
        for raw_file in [*new_files.values(), *removed_files]:
            store.save_raw_file(replace(raw_file, status=RawFileStatus.WRITING))
        store.save_raw_partitions(
            {file.filedate for file in new_files.values()}, is_registered=False
        )
    if new_files:
        context.file_system.move_from_local(
            {f"{table.location}/{file.relative_path}": path for path, file in new_files.items()}
        )
    active_filedates = {delivery.filedate for delivery in context.deliveries.list_active()}
    removed_paths = {
        file.relative_path if file.filedate in active_filedates else f"filedate={file.filedate}"
        for file in removed_files
    }
    context.file_system.remove_paths([f"{table.location}/{path}" for path in sorted(removed_paths)])
    with context.database.open_transaction():
        for raw_file in new_files.values():
            store.save_raw_file(raw_file)
            row_count = f"{raw_file.row_count:,}"
            log.info(
                "%s -> %s, filedate=%s: %s rows",
                raw_file.csv_name,
                table.name,
                raw_file.filedate,
                row_count,
            )
        for raw_file in changes.deleted_files:
            store.delete_raw_file(raw_file)
            log.info("%s is deleted from %s.", raw_file.csv_name, table.name)
        for raw_file in changes.expired_files:
            store.save_raw_file(replace(raw_file, status=RawFileStatus.EXPIRED))
            log.info("%s has expired from %s (raw_retention_days).", raw_file.csv_name, table.name)


def _list_stored_filedates(context: JobContext) -> set[str]:
    """Return the filedates that have a file in the raw table."""
    return {
        file.filedate
        for file in context.partitions.list_raw_files()
        if file.status is RawFileStatus.STORED
    }


def _update_raw_partitions(context: JobContext, session: HiveSession) -> None:
    """Add the partitions that have files, and drop those that have none."""
    store, table = context.partitions, context.tables.raw
    partitions, stored_filedates = store.get_raw_partitions(), _list_stored_filedates(context)
    empty_filedates = sorted(partitions.keys() - stored_filedates)
    added_filedates = [
        filedate
        for filedate in sorted(stored_filedates)
        if context.settings.historical or not partitions.get(filedate)
    ]
    # A partition keeps the columns that the table had when it was added.
    outdated_filedates = added_filedates if context.deliveries.list_extra_columns() else []
    drop_specs, add_specs = (
        [f"filedate = {quote_literal(filedate)}" for filedate in filedates]
        for filedates in ([*empty_filedates, *outdated_filedates], added_filedates)
    )
    with context.database.open_transaction():
        store.save_raw_partitions(added_filedates, is_registered=False)
    session.run_statements(
        hive_tables.build_partition_statements(context, "drop", table, drop_specs)
        + hive_tables.build_partition_statements(context, "add", table, add_specs)
    )
    with context.database.open_transaction():
        store.delete_raw_partitions(empty_filedates)
        store.save_raw_partitions(added_filedates, is_registered=True)


def _load_countries(
    context: JobContext, session: HiveSession, countries: Mapping[int, str]
) -> None:
    """Replace the rows of the country table."""
    table = context.tables.countries
    path = context.workspace.scratch_directory / hive_tables.COUNTRY_CSV_NAME
    with path.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file, lineterminator="\n").writerows(countries.items())
    location = f"{context.tables.root_location}/{path.name}"
    context.file_system.move_from_local({location: path})
    context.partitions.replace_countries({})  # unknown until the statement succeeds
    values = {"table": table.qualified_name, "file": quote_literal(location)}
    session.run_statements([render_template(context.config, "dml/load_dim_country", **values)])
    context.partitions.replace_countries(countries)
    log.info("%s: %d countries", table.name, len(countries))
