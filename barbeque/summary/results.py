"""The results of a command. `--json` prints these structs, so their field names are public."""

import logging
from datetime import date
from enum import StrEnum
from pathlib import Path

import msgspec

from barbeque.config.date_range import DateRange
from etl_common.checks import CheckResult

log = logging.getLogger(__name__)


class DayStatus(StrEnum):
    """How a day of the summary relates to the source and the job."""

    CURRENT = "current"
    MISSING = "missing"
    SOURCE_CHANGED = "source_changed"
    DEFINITION_CHANGED = "definition_changed"
    COLUMN_ADDED = "column_added"
    TARGET_CHANGED = "target_changed"
    UNVERIFIED = "unverified"
    SOURCE_EXPIRED = "source_expired"
    STREAMING_BUFFER = "streaming_buffer"


class JobOutcome(StrEnum):
    """How a job ended. It is skipped if a job that it depends on did not succeed."""

    NOT_FINISHED = "not_finished"
    SUCCEEDED = "succeeded"
    FAILED = "failed"
    SKIPPED = "skipped"


class DayResult(msgspec.Struct):
    """A day's status before the command, and in a dry run of `sync` its estimate."""

    day: date
    status: DayStatus
    estimated_bytes: int | None = None


class WriteResult(msgspec.Struct):
    """One atomic replacement of `ranges`."""

    ranges: list[DateRange]
    inserted_row_count: int
    deleted_row_count: int
    bytes_processed: int
    job_id: str


class JobResult(msgspec.Struct):
    """What a command did, or would do, for the job file `file`."""

    file: Path
    table: str | None = None
    period: str | None = None
    outcome: JobOutcome = JobOutcome.NOT_FINISHED
    error: str | None = None
    days: list[DayResult] = []
    # The ranges that the command writes, or would write.
    ranges: list[DateRange] = []
    writes: list[WriteResult] = []
    # None unless a dry run could estimate the job.
    estimated_bytes: int | None = None
    excluded_row_count: int = 0
    checks: list[CheckResult] = []
    warnings: list[str] = []

    def add_warning(self, message: str) -> None:
        """Record and log `message`."""
        self.warnings.append(message)
        log.warning("%s: %s", self.file, message)
