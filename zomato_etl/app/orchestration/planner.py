"""Decide which modules a call of the wrapper runs, and with which settings."""

import logging
from contextlib import suppress

from etl_common.errors import PipelineError, UsageError
from zomato_etl.app.config.settings import FILTER_KEYS
from zomato_etl.app.context import JobContext
from zomato_etl.app.modules import input_discovery, partition_selection
from zomato_etl.app.modules.interface import MODULES
from zomato_etl.app.state.runs import Run, RunStatus

log = logging.getLogger(__name__)

_DATASET_KEYS = ("database", "raw_table", "hdfs_root")
# The overrides that determine what a run loads, and where. Others are not resumed.
_TARGET_KEYS = (
    *_DATASET_KEYS,
    *("country_table", "summary_table", "log_table", "hive_url"),
    *("country_file", "base_date", "extra_fields"),
)


def get_failed_run(context: JobContext) -> Run | None:
    """Return the last run of the dataset if it failed."""
    run = context.history.get_last_run()
    return run if run and run.status is RunStatus.FAILED else None


def restore_target_overrides[Context: JobContext](context: Context) -> Context:
    """Return the context with the database and tables of the failed run that --resume continues."""
    run = get_failed_run(context)
    if run is None and not _select_overrides(list(context.config.overrides), _DATASET_KEYS):
        run = context.history.get_last_run(in_any_dataset=True)
    if run is None or run.status is not RunStatus.FAILED:
        return context
    overrides = _select_overrides(run.overrides, _TARGET_KEYS)
    return context.add_overrides(overrides) if overrides else context


def restore_filters[Context: JobContext](
    context: Context, failed_run: Run, modules: list[int]
) -> Context:
    """Return the context with the filters of `failed_run`, unless they match nothing."""
    overrides = _select_overrides(failed_run.overrides, FILTER_KEYS)
    if context.settings.filters or not overrides:
        return context
    filtered_context = context.add_overrides(overrides)
    try:
        validate_filters(filtered_context, modules)
    except UsageError as error:
        log.warning("The filters of the failed run are dropped: %s", error)
        return context
    return filtered_context


def select_modules(context: JobContext, requested: list[int], unfinished: list[int]) -> list[int]:
    """Return the modules to run, which are none if nothing is pending. `unfinished` have failed."""
    for module in requested:
        if module in unfinished or MODULES[module].has_pending_work(context):
            return [later for later in requested if later >= module or not unfinished]
    return []


def validate_filters(context: JobContext, modules: list[int]) -> None:
    """Raise UsageError for a filedate or a country that will not exist when module 3 runs."""
    if not context.settings.filters or 3 not in modules:
        return
    filedates, countries = set(), context.partitions.get_countries()
    if 2 in modules:
        filedates = {delivery.filedate for delivery in context.deliveries.list_pending()}
        for path in input_discovery.list_unconverted_files(context) if 1 in modules else ():
            with suppress(PipelineError):  # module 1 reports it
                filedates.add(input_discovery.assign_filedate(context, path)[0])
    partition_selection.select_filedates(context, filedates)
    try:
        countries = partition_selection.read_country_file(context) if 2 in modules else countries
    except PipelineError, OSError:
        return  # module 2 reports it
    partition_selection.select_country(context.settings, countries)


def _select_overrides(overrides: list[str], keys: tuple[str, ...]) -> list[str]:
    """Return those of the `key=value` strings `overrides` that set one of `keys`."""
    return [
        override for override in overrides if override.partition("=")[0].strip().lower() in keys
    ]
