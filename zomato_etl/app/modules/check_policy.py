"""The names and levels of the checks, and the handling of their violations."""

import logging
from collections.abc import Iterable
from enum import StrEnum, auto
from pathlib import Path
from typing import NamedTuple

from etl_common.checks import CheckFailedError, CheckLevel, CheckResult
from etl_common.errors import UsageError
from zomato_etl.app.context import JobContext
from zomato_etl.app.state.runs import Run

log = logging.getLogger(__name__)

_DISABLED = "off"


class Check(StrEnum):
    """The built-in checks. docs/zomato_checks.md describes each."""

    MISSING_FIELD = auto()
    NO_OUTPUT = auto()
    SHRUNK_FILEDATE = auto()
    UNRELATED_FILE = auto()
    REMOVED_COUNTRY = auto()
    UNUSUAL_SIZE = auto()
    NO_RESTAURANTS = auto()
    NULL_SHARE = auto()
    NEW_KEYS = auto()
    EXTRA_FIELD = auto()
    REPLACED_FILE = auto()
    REPEATED_CONTENT = auto()
    DUPLICATE_FILE = auto()
    IGNORED_INPUT = auto()
    QUARANTINED_FILE = auto()


_FAILING_CHECKS = {
    Check.MISSING_FIELD,
    Check.NO_OUTPUT,
    Check.SHRUNK_FILEDATE,
    Check.UNRELATED_FILE,
    Check.REMOVED_COUNTRY,
}


class Violation(NamedTuple):
    """A finding of the check `name`, before a level is assigned."""

    name: str
    message: str


def list_user_checks(context: JobContext) -> dict[str, Path]:
    """Return the HQL files in hive/checks by check name."""
    paths = sorted(context.workspace.check_directory.glob("[!.]*.hql", case_sensitive=False))
    return {path.stem: path for path in paths}


def get_check_levels(context: JobContext) -> dict[str, CheckLevel]:
    """Return the level of each enabled check, after check_levels and --accept-check."""
    levels: dict[str, str] = dict.fromkeys(Check, CheckLevel.WARN)
    levels |= dict.fromkeys([*_FAILING_CHECKS, *list_user_checks(context)], CheckLevel.FAIL)
    settings = context.settings
    entries = [("check_levels", entry) for entry in settings.check_levels.split(",")]
    entries += [
        ("--accept-check", f"{name}:warn") for name in settings.accept_check.split(",") if name
    ]
    for origin, entry in entries:
        name, _, level = map(str.strip, entry.partition(":"))
        if not entry.strip():
            continue
        if name not in levels:
            raise UsageError(f"{origin}: unknown check {name}; accepted: {', '.join(levels)}")
        if level.lower() not in (*CheckLevel, _DISABLED):
            raise UsageError(f"{origin}: {entry.strip()}: expected {name}:fail, :warn or :off")
        levels[name] = level.lower()
    return {name: CheckLevel(level) for name, level in levels.items() if level != _DISABLED}


def assign_levels(context: JobContext, violations: Iterable[Violation]) -> list[CheckResult]:
    """Return the result for each violation of an enabled check."""
    levels = get_check_levels(context)
    return [
        CheckResult(str(name), levels[name], message)
        for name, message in violations
        if name in levels
    ]


def enforce_check_results(context: JobContext, run: Run, violations: Iterable[Violation]) -> None:
    """Store `violations` with `run`. Raise CheckFailedError if one has the level `fail`."""
    results = assign_levels(context, violations)
    failures = [result for result in results if result.level is CheckLevel.FAIL]
    if results:  # warnings about input that is not loaded would be misleading
        run.checks = [*run.checks, *(failures or results)]
        context.history.save_run(run)
    if failures:
        flags = " ".join(dict.fromkeys(f"--accept-check {result.name}" for result in failures))
        raise CheckFailedError(failures, f"If this is intended, resume with {flags}")
    for result in results:
        log.warning("%s", result)
