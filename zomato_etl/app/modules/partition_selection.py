"""Determine the filedates and the country that module 3 loads."""

from collections.abc import Iterable, Mapping

from etl_common.errors import UsageError
from zomato_etl.app.config.settings import Settings
from zomato_etl.app.context import JobContext
from zomato_etl.app.parsing.countries import read_countries
from zomato_etl.app.parsing.cuisines import read_cuisines
from zomato_etl.app.state.partitions import SummaryPartition, compute_fingerprints
from zomato_etl.spark.schema import NOT_AVAILABLE


def read_indian_cuisines(context: JobContext) -> list[str]:
    """Return the names in the workspace's indian_cuisines.txt."""
    return read_cuisines(context.workspace.find_resource("script/indian_cuisines.txt"))


def read_country_file(context: JobContext) -> dict[int, str]:
    """Return the countries in the file that the setting country_file names."""
    return read_countries(context.workspace.resolve_path(context.settings.country_file))


def get_fingerprints(
    context: JobContext, countries: Mapping[int, str] | None = None
) -> dict[str, str]:
    """Return the fingerprint of each raw filedate. `countries` defaults to the loaded ones."""
    store = context.partitions
    countries = countries or store.get_countries()
    return compute_fingerprints(store.list_raw_files(), countries, read_indian_cuisines(context))


def list_stale_filedates(
    context: JobContext, countries: Mapping[int, str] | None = None
) -> list[str]:
    """Return the filedates in which the summary does not match the raw table and `countries`."""
    partitions = context.partitions.get_summary_partitions()
    fingerprints = get_fingerprints(context, countries)
    stale_filedates = {
        filedate
        for filedate in fingerprints.keys() | partitions.keys()
        if partitions.get(filedate)
        != SummaryPartition(filedate, fingerprints.get(filedate, "-"), True)
    }
    if context.file_system.is_local:  # a listing of HDFS would start a JVM
        stale_filedates |= list_deleted_summary_filedates(context) & fingerprints.keys()
    return sorted(stale_filedates)


def list_deleted_summary_filedates(context: JobContext) -> set[str]:
    """Return the filedates that should have rows in the summary and have no directory."""
    names = context.file_system.list_names(context.tables.summary.location)
    present_filedates = {name.removeprefix("p_filedate=") for name in names}
    return context.partitions.list_populated_filedates() - present_filedates


def is_selected(settings: Settings, filedate: str) -> bool:
    """Return whether the filters of a manual or historical load select `filedate`."""
    first, last = settings.filedate or settings.from_date, settings.filedate or settings.to_date
    return bool(settings.filters) and first <= filedate <= (last or filedate)


def select_filedates(context: JobContext, incoming_filedates: Iterable[str] = ()) -> list[str]:
    """Return the filedates to load, assuming that `incoming_filedates` will be stored first."""
    settings = context.settings
    if not settings.filters:
        return sorted({*list_stale_filedates(context), *incoming_filedates})
    raw_filedates = {raw_file.filedate for raw_file in context.partitions.list_raw_files()}
    known_filedates = sorted({*raw_filedates, *incoming_filedates})
    candidates = sorted({*known_filedates, *context.partitions.get_summary_partitions()})
    filedates = [filedate for filedate in candidates if is_selected(settings, filedate)]
    requested = settings.filedate or f"{settings.from_date} to {settings.to_date}".strip()
    if not filedates and requested != "to":
        content = (
            f"it has {known_filedates[0]} to {known_filedates[-1]}"
            if known_filedates
            else "it is empty"
        )
        raise UsageError(
            f"{context.tables.raw.name} has no data for filedate {requested}; {content}"
        )
    return filedates


def select_country(settings: Settings, countries: Mapping[int, str]) -> str:
    """Return the partition name that the setting `country` means, or "" for all countries."""
    if settings.country in ("", *countries.values()):
        return settings.country
    names = {name.casefold(): name for name in [NOT_AVAILABLE, *countries.values()]}
    if settings.country.casefold() not in names:
        raise UsageError(
            f"unknown country {settings.country}; accepted: {', '.join(sorted(names.values()))}"
        )
    return names[settings.country.casefold()]
