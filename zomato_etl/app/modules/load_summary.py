"""Module 3: write the plan of the Spark application, and register the partitions it published."""

import logging
import zipfile
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import msgspec

from etl_common.errors import PipelineError
from zomato_etl.app.config.workspace import PACKAGE_DIRECTORY
from zomato_etl.app.context import JobContext, SimulationContext
from zomato_etl.app.hadoop.hql_templates import quote_literal
from zomato_etl.app.modules import hive_tables, partition_selection
from zomato_etl.app.modules.raw_changes import plan_raw_changes
from zomato_etl.app.state.deliveries import DeliveryStatus
from zomato_etl.app.state.partitions import RawFile, RawFileStatus, SummaryPartition
from zomato_etl.app.state.runs import Run
from zomato_etl.spark.contract import LoadPlan, LoadResult, RowCounts

log = logging.getLogger(__name__)

_APP_PATH = PACKAGE_DIRECTORY / "spark" / "load_summary.py"


class _Registration(msgspec.Struct):
    """What `register_result` records if the application succeeds."""

    country_filters: dict[str, str]
    partitions: list[SummaryPartition]
    previously_loaded_filedates: list[str]


def has_pending_work(context: JobContext) -> bool:
    """See `Module`. Archiving follows module 3, so it counts as its work."""
    has_unarchived_input = any(
        delivery.status is not DeliveryStatus.RECEIVED
        and (not delivery.is_published or (delivery.is_in_source and not context.is_trial))
        for delivery in context.deliveries.list_all()
    )
    has_snapshots = any(context.snapshot_directory.glob("[!.]*"))
    stale_filedates = partition_selection.list_stale_filedates(context)
    return bool(
        context.settings.filters or stale_filedates or has_unarchived_input or has_snapshots
    )


def describe_plan(context: SimulationContext, modules: list[int]) -> Iterator[str]:
    """See `Module`."""
    filedates: set[str] = set()
    if 2 in modules:
        filedates = plan_raw_changes(context).filedates
        with suppress(PipelineError, OSError):  # module 2 reports it
            countries = partition_selection.read_country_file(context)
            filedates.update(partition_selection.list_stale_filedates(context, countries))
    country = context.settings.country or "*"
    for filedate in partition_selection.select_filedates(context, filedates):
        yield f"{context.tables.summary.name}: p_filedate={filedate}/p_country_name={country}"


def run_module(context: JobContext, run: Run) -> list[str]:
    """See `Module`. The command is spark-submit; `register_result` follows it."""
    if 2 not in run.modules:
        with context.backend.open_session() as session:
            hive_tables.ensure_tables(context, session)
    filedates = set(partition_selection.select_filedates(context))
    if not filedates:
        log.info("%s is up to date.", context.tables.summary.name)
        return []
    raw_files = [file for file in context.partitions.list_raw_files() if file.filedate in filedates]
    for raw_file in raw_files:
        if raw_file.status is not RawFileStatus.STORED:
            raise PipelineError(
                f"filedate {raw_file.filedate} is not in {context.tables.raw.name}: use -m all"
            )
    _delete_filedates(context, sorted(filedates - {raw_file.filedate for raw_file in raw_files}))
    if not raw_files:
        return []
    _write_plan(context, raw_files)
    return build_command(context)


def build_command(context: JobContext) -> list[str]:
    """Return the command that runs the Spark application."""
    filters = (f"{key}={value}" for key, value in context.settings.filters.items())
    arguments = [
        *("--name", " ".join([context.tables.summary.name, *filters])),
        *("--plan", str(_get_scratch_path(context, "plan.json"))),
        *("--result", str(_get_scratch_path(context, "result.json"))),
    ]
    code_archive = _get_scratch_path(context, "zomato_etl.zip")
    return context.backend.build_submit_command(_APP_PATH, code_archive, arguments)


def read_result(context: JobContext) -> LoadResult:
    """Return the application's result, which is empty if the application did not write one."""
    try:
        return msgspec.json.decode(
            _get_scratch_path(context, "result.json").read_bytes(), type=LoadResult
        )
    except FileNotFoundError, msgspec.DecodeError:
        return LoadResult()


def register_result(context: JobContext, run: Run) -> None:
    """Make Hive's partitions match the published directories, and record the load in `run`."""
    result, table, store = read_result(context), context.tables.summary, context.partitions
    if not result.is_complete:
        raise PipelineError("the Spark application ended without a result")
    content = _get_scratch_path(context, "registration.json").read_bytes()
    registration = msgspec.json.decode(content, type=_Registration)
    expected: set[tuple[str, ...]] = {
        (group.filedate, group.country) for group in result.group_counts
    }
    _replace_hive_partitions(
        context,
        {
            filedate: registration.country_filters[filedate]
            for filedate in registration.previously_loaded_filedates
        },
        expected,
    )
    run.statistics, run.counts = result.statistics, result.counts
    run.filedates = sorted(registration.country_filters)
    with context.database.open_transaction():
        for partition in registration.partitions:
            store.save_summary_partition(partition)
        store.replace_summary_counts(registration.country_filters, result.group_counts)
        context.history.save_run(run)
    log.info(
        "%s: %d partitions; %s", table.name, len(expected), format_reconciliation(result.counts)
    )


def format_reconciliation(counts: RowCounts) -> str:
    """Return the equation that accounts for every input record."""
    return f"{counts.rows_in:,} rows in = {counts.format_outcomes()}"


def _get_scratch_path(context: JobContext, name: str) -> Path:
    """Return the path of the file `name`, which lasts for one run."""
    return context.workspace.scratch_directory / name


def _write_plan(context: JobContext, raw_files: list[RawFile]) -> None:
    """Write the application's plan and code, and mark the filedates of `raw_files` incomplete."""
    store, tables = context.partitions, context.tables
    if not (countries := store.get_countries()):
        raise PipelineError(f"{tables.countries.name} is not loaded: run module 2 first")
    country = partition_selection.select_country(context.settings, countries)
    old_partitions, fingerprints = (
        store.get_summary_partitions(),
        partition_selection.get_fingerprints(context),
    )
    registration = _Registration({}, [], [])
    with context.database.open_transaction():
        for filedate in sorted({raw_file.filedate for raw_file in raw_files}):
            old_partition, fingerprint = old_partitions.get(filedate), fingerprints[filedate]
            # If the sources have changed, a restaurant may have moved to another country.
            has_changed = old_partition is not None and old_partition.fingerprint != fingerprint
            if country and has_changed:
                log.info(
                    "The sources of filedate %s have changed, so all its countries are loaded.",
                    filedate,
                )
            registration.country_filters[filedate] = "" if has_changed else country
            is_complete = (
                not country or has_changed or bool(old_partition and old_partition.is_complete)
            )
            registration.partitions.append(SummaryPartition(filedate, fingerprint, is_complete))
            if old_partition:
                registration.previously_loaded_filedates.append(filedate)
            store.save_summary_partition(
                SummaryPartition(filedate, "" if has_changed else fingerprint)
            )
    plan = LoadPlan(
        raw_location=tables.raw.location,
        summary_location=tables.summary.location,
        source_files={
            f"{tables.raw.location}/{file.relative_path}": file.extra_column_count
            for file in raw_files
        },
        extra_columns={
            column.name: column.type for column in context.deliveries.list_extra_columns()
        },
        country_filters=registration.country_filters,
        countries={str(code): name for code, name in countries.items()},
        indian_cuisines=partition_selection.read_indian_cuisines(context),
        user=context.config.user,
        record_count=sum(file.row_count + file.rejected_count for file in raw_files),
        rejected_count=sum(file.rejected_count for file in raw_files),
    )
    _get_scratch_path(context, "plan.json").write_bytes(msgspec.json.encode(plan))
    _get_scratch_path(context, "registration.json").write_bytes(msgspec.json.encode(registration))
    with zipfile.ZipFile(_get_scratch_path(context, "zomato_etl.zip"), "w") as archive:
        for path in [PACKAGE_DIRECTORY / "__init__.py", *_APP_PATH.parent.glob("*.py")]:
            archive.writestr(str(path.relative_to(PACKAGE_DIRECTORY.parent)), path.read_bytes())


def _delete_filedates(context: JobContext, filedates: list[str]) -> None:
    """Delete `filedates`, which the raw table no longer has, from the summary."""
    if not filedates:
        return
    table, store = context.tables.summary, context.partitions
    with context.database.open_transaction():
        for filedate in filedates:
            store.save_summary_partition(SummaryPartition(filedate))
    _replace_hive_partitions(context, dict.fromkeys(filedates, ""), set())
    context.file_system.remove_paths(
        [f"{table.location}/p_filedate={filedate}" for filedate in filedates]
    )
    with context.database.open_transaction():
        for filedate in filedates:
            store.delete_summary_partition(filedate)
    log.info("Deleted from %s: %s", table.name, ", ".join(filedates))


def _replace_hive_partitions(
    context: JobContext, country_filters: dict[str, str], expected: set[tuple[str, ...]]
) -> None:
    """Add the partitions `expected`, and drop the others that match `country_filters`."""
    table = context.tables.summary
    with context.backend.open_session() as session:
        specs = [f"p_filedate = {quote_literal(filedate)}" for filedate in country_filters]
        actual = {
            partition
            for partition in hive_tables.list_partitions(session, table, specs)
            if country_filters.get(partition[0]) in ("", partition[1])
        }
        # A partition keeps the columns that the table had when it was added.
        retained = set() if context.deliveries.list_extra_columns() else actual & expected
        drop_specs, add_specs = (
            [
                f"p_filedate = {quote_literal(filedate)}, p_country_name = {quote_literal(country)}"
                for filedate, country in sorted(partitions - retained)
            ]
            for partitions in (actual, expected)
        )
        session.run_statements(
            hive_tables.build_partition_statements(context, "drop", table, drop_specs)
            + hive_tables.build_partition_statements(context, "add", table, add_specs)
        )
