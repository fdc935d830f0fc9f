"""Module 1: convert each JSON file to CSV, and accept it if it passes the checks."""

import itertools
import logging
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

from etl_common.errors import PipelineError
from etl_common.filesystem import sync_files
from zomato_etl.app.context import JobContext, SimulationContext
from zomato_etl.app.modules import input_discovery, snapshots
from zomato_etl.app.modules.check_policy import Check, Violation, enforce_check_results
from zomato_etl.app.modules.csv_writer import ConversionResult, ConversionTask, convert_files
from zomato_etl.app.modules.input_checks import check_delivery, check_overlap
from zomato_etl.app.state.deliveries import Delivery, DeliveryStatus, RecordCounts
from zomato_etl.app.state.runs import Run
from zomato_etl.spark.schema import FIELDS

log = logging.getLogger(__name__)


def has_pending_work(context: JobContext) -> bool:
    """See `Module`."""
    return bool(input_discovery.list_unconverted_files(context) or _list_received(context))


def describe_plan(context: SimulationContext, modules: list[int]) -> Iterator[str]:
    """See `Module`. The files are recorded as accepted, so that modules 2 and 3 plan for them."""
    store = context.deliveries
    for path in input_discovery.list_unconverted_files(context):
        try:
            filedate, series = input_discovery.assign_filedate(context, path)
        except PipelineError as error:
            yield f"would fail on {path}: {error}"
            continue
        replaced_names = [old.name for old in store.list_active() if old.slot == (filedate, series)]
        delivery = Delivery(
            store.get_next_id(), path.name, series, filedate, DeliveryStatus.ACCEPTED
        )
        delivery.csv_name, delivery.counts = _choose_csv_name(context, delivery), RecordCounts(1)
        store.save_delivery(delivery)
        note = f", replacing {replaced_names[0]} if it differs" if replaced_names else ""
        yield f"{path.name}: filedate {filedate} -> source/csv/{delivery.csv_name}{note}"


def run_module(context: JobContext, run: Run) -> list[str]:
    """See `Module`. An invalid file fails the module only after the others are converted."""
    errors = []
    for path, message in input_discovery.register_input_files(context).items():
        if context.settings.on_bad_file == "quarantine" and not context.is_trial:
            _quarantine_file(context, run, path, path.name, message)
            path.unlink()
        else:
            errors.append(message)
    deliveries = sorted(_list_received(context), key=lambda delivery: (delivery.slot, delivery.id))
    snapshot_paths = [snapshots.get_snapshot_path(context, delivery) for delivery in deliveries]
    with ThreadPoolExecutor(1) as pool:
        sync_future = pool.submit(sync_files, snapshot_paths)
        with _convert_deliveries(context, deliveries, snapshot_paths) as conversions:
            sync_future.result()
            for delivery, task, result in conversions:
                try:
                    _accept_delivery(context, run, delivery, task, result)
                except PipelineError as error:
                    errors += _handle_invalid_delivery(context, run, delivery, str(error))
    if errors:
        raise PipelineError("\n".join(errors))
    if not deliveries:
        log.info("No files to convert.")
    return []


def restore_csv_files(context: JobContext, deliveries: Sequence[Delivery]) -> None:
    """Convert accepted `deliveries` again, from their snapshots or the archive, without checks."""
    content_paths = [snapshots.find_content_path(context, delivery) for delivery in deliveries]
    with _convert_deliveries(context, deliveries, content_paths) as conversions:
        for delivery, task, result in conversions:
            if result.error_message:
                raise PipelineError(f"{task.content_path}: {result.error_message}")
            _apply_result(delivery, task, result)
            _install_reject_file(context, delivery, task)
            task.csv_path.replace(context.csv_directory / delivery.csv_name)
            context.deliveries.save_delivery(delivery)


def _list_received(context: JobContext) -> list[Delivery]:
    """Return the deliveries that await conversion."""
    pending = context.deliveries.list_pending()
    return [delivery for delivery in pending if delivery.status is DeliveryStatus.RECEIVED]


@contextmanager
def _convert_deliveries(
    context: JobContext, deliveries: Sequence[Delivery], content_paths: Sequence[Path]
) -> Iterator[Iterator[tuple[Delivery, ConversionTask, ConversionResult]]]:
    """Convert `deliveries` to hidden files. Those that the block does not rename are deleted."""
    directories = (context.csv_directory, context.workspace.reject_directory)
    for directory in directories:
        directory.mkdir(parents=True, exist_ok=True)
    extra_columns = context.deliveries.list_extra_columns()
    tasks = []
    for delivery, content_path in zip(deliveries, content_paths, strict=True):
        csv_path, reject_path = (directory / f".{delivery.id}.part" for directory in directories)
        tasks.append(
            ConversionTask(content_path, delivery.name, csv_path, reject_path, extra_columns)
        )
    try:
        results = convert_files(tasks)
        sync_files(task.csv_path for task in tasks)
        yield zip(deliveries, tasks, results, strict=True)
    finally:
        for directory in directories:
            for path in directory.glob(".*.part"):
                path.unlink()


def _accept_delivery(
    context: JobContext,
    run: Run,
    delivery: Delivery,
    task: ConversionTask,
    result: ConversionResult,
) -> None:
    """Record `delivery` as accepted or as a duplicate. Raise PipelineError if it is invalid."""
    source_path = context.workspace.json_directory / delivery.name
    if result.error_message:
        raise PipelineError(f"{source_path}: {result.error_message}")
    _apply_result(delivery, task, result)
    counts, active_deliveries = delivery.counts, context.deliveries.list_active()
    siblings = [other for other in active_deliveries if other.filedate == delivery.filedate]
    replaced = next((other for other in siblings if other.slot == delivery.slot), None)
    for other in [replaced] if replaced else siblings:
        if other.content_hash == delivery.content_hash:
            message = (
                f"{delivery.name} equals {other.name} of filedate {other.filedate}; nothing changes"
            )
            enforce_check_results(context, run, [Violation(Check.DUPLICATE_FILE, message)])
            delivery.status, delivery.error_message = DeliveryStatus.DUPLICATE, ""
            context.deliveries.save_delivery(delivery)
            return
    if replaced and not replaced.is_published and replaced.is_in_source and counts.row_count:
        raise PipelineError(
            f"{source_path} and {replaced.name} are two versions of one file for filedate"
            f" {delivery.filedate}: remove one, or give them different names to load both"
        )

    delivery.csv_name = _choose_csv_name(context, delivery)
    reject_path = context.get_reject_path(delivery)
    reject_percent = 100 * counts.rejected_count / max(counts.row_count + counts.rejected_count, 1)
    if reject_percent > context.settings.max_reject_percent or reject_percent == 100:
        _install_reject_file(context, delivery, task)
        raise PipelineError(
            f"{source_path}: {result.first_reject}. {counts.rejected_count:,} rejected is"
            f" {reject_percent:.1f}% of the records"
            f" (max_reject_percent={context.settings.max_reject_percent:g}); see {reject_path}"
        )
    violations = [
        *check_delivery(delivery, result.statistics, active_deliveries),
        *check_overlap(context, delivery, replaced),
    ]
    enforce_check_results(context, run, violations)
    if counts.row_count:
        _install_reject_file(context, delivery, task)
        task.csv_path.replace(context.csv_directory / delivery.csv_name)
        _log_conversion(delivery, result, reject_path)
    else:
        delivery.csv_name = ""
    delivery.status, delivery.error_message = DeliveryStatus.ACCEPTED, ""
    context.deliveries.save_delivery(delivery)


def _apply_result(delivery: Delivery, task: ConversionTask, result: ConversionResult) -> None:
    """Copy the statistics of `result` to `delivery`."""
    statistics = result.statistics
    delivery.csv_digest, delivery.csv_size = result.csv_digest, task.csv_path.stat().st_size
    delivery.extra_column_count = len(task.extra_columns)
    delivery.counts = RecordCounts(
        statistics.row_count,
        statistics.rejected_count,
        statistics.api_messages.total(),
        statistics.empty_page_count,
    )
    delivery.country_codes = sorted(statistics.country_codes)
    paths = [*(field.json_path for field in FIELDS), *(c.json_path for c in task.extra_columns)]
    delivery.present_counts = {path: statistics.present_counts[path] for path in paths}
    delivery.unknown_keys = [key for key, _ in statistics.unknown_key_counts.most_common(100)]


def _choose_csv_name(context: JobContext, delivery: Delivery) -> str:
    """Return the CSV name of the slot of `delivery`, or else the first unused one."""
    slots = {
        other.csv_name: other.slot
        for other in context.deliveries.list_all()
        if other.filedate == delivery.filedate and other.status is DeliveryStatus.ACCEPTED
    }
    if names := [name for name, slot in slots.items() if name and slot == delivery.slot]:
        return names[0]
    suffixes = itertools.chain([""], (f"_{number}" for number in itertools.count(2)))
    candidates = (f"zomato_{delivery.filedate}{suffix}.csv" for suffix in suffixes)
    return next(name for name in candidates if name not in slots)


def _install_reject_file(context: JobContext, delivery: Delivery, task: ConversionTask) -> None:
    """Give the rejects of `task` their final name, or delete those of an earlier version."""
    reject_path = context.get_reject_path(delivery)
    if delivery.counts.rejected_count:
        reject_path.parent.mkdir(exist_ok=True)
        task.reject_path.replace(reject_path)
    else:
        reject_path.unlink(missing_ok=True)


def _handle_invalid_delivery(
    context: JobContext, run: Run, delivery: Delivery, message: str
) -> list[str]:
    """Quarantine `delivery` if it is configured or its file is gone; else return its error."""
    is_configured = context.settings.on_bad_file == "quarantine" and not context.is_trial
    if not is_configured and delivery.is_in_source:
        input_discovery.record_input_error(context, delivery, message)
        return [message]
    _quarantine_file(
        context, run, snapshots.get_snapshot_path(context, delivery), delivery.name, message
    )
    if input_discovery.is_in_source(context, delivery):
        (context.workspace.json_directory / delivery.name).unlink()
    input_discovery.discard_delivery(context, delivery)
    return []


def _quarantine_file(context: JobContext, run: Run, path: Path, name: str, reason: str) -> None:
    """Copy `path` to the quarantine directory as `name`, and record a violation."""
    reason = reason.partition("\nIf this is intended")[0]
    destination_path = snapshots.copy_to_quarantine(context, path, name, reason)
    printable_path = bytes(destination_path).decode(errors="replace")
    violation = Violation(Check.QUARANTINED_FILE, f"moved to {printable_path}: {reason}")
    enforce_check_results(context, run, [violation])


def _log_conversion(delivery: Delivery, result: ConversionResult, reject_path: Path) -> None:
    """Log the counts of an accepted file."""
    counts = delivery.counts
    messages = "; ".join(repr(text) for text, _ in result.statistics.api_messages.most_common(3))
    log.info(
        f"%s -> %s: {counts.row_count:,} rows, {counts.rejected_count:,} rejected,"
        f" {counts.api_error_count:,} API errors%s, {counts.empty_page_count:,} empty pages",
        *(delivery.name, delivery.csv_name, f" ({messages})" if messages else ""),
    )
    if counts.rejected_count:
        log.warning("%s, %s; see %s", delivery.name, result.first_reject, reject_path)
