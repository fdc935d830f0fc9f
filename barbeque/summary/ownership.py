"""The labels that tie a summary table to its job."""

import re
import uuid

from google.cloud import bigquery

from barbeque.bigquery.table_schema import (
    MANAGED_LABELS,
    describe_partitioning,
    get_lower_case_column_types,
)
from barbeque.config.identifiers import TableName
from barbeque.config.models import COUNT_COLUMN, DAY_COLUMN, Job
from barbeque.summary.definition import compute_hash
from etl_common.errors import PipelineError
from etl_common.versioned_state import check_format_version

# Release 0.1.0 wrote format version 1: tables without labels and without a state table.
FORMAT_VERSION = 2

_FORMAT_LABEL = "bbq_format"
_JOB_LABEL = "bbq_job"
_SOURCE_LABEL = "bbq_source"
_GENERATION_LABEL = "bbq_generation"
_MAX_LABEL_LENGTH = 63


def build_labels(job: Job, project: str, generation: str | None = None) -> dict[str, str]:
    """Return the labels of the target of `job`. Without `generation`, a new one is created."""
    return MANAGED_LABELS | {
        _FORMAT_LABEL: str(FORMAT_VERSION),
        _JOB_LABEL: re.sub(r"[^a-z0-9_-]", "_", job.path.stem.lower())[:_MAX_LABEL_LENGTH],
        _SOURCE_LABEL: compute_hash(job.source.get_comparison_key(project)),
        _GENERATION_LABEL: generation or uuid.uuid4().hex,
    }


def get_generation(table: bigquery.Table) -> str:
    """Return the generation of `table`, or "" if it has none. Reject a newer format."""
    if (version := table.labels.get(_FORMAT_LABEL, "")).isdecimal():
        check_format_version(int(version), table.reference, FORMAT_VERSION)
    return table.labels.get(_GENERATION_LABEL, "")


def has_summary_shape(table: bigquery.Table) -> bool:
    """Return whether `table` has the partitioning and the fixed columns of every summary."""
    column_types = get_lower_case_column_types(table)
    return (
        describe_partitioning(table).lower() == f"partitioned by day on {DAY_COLUMN}"
        and column_types.get(DAY_COLUMN) == "DATE"
        and column_types.get(COUNT_COLUMN) == "INTEGER"
    )


def check_summary_shape(job: Job, name: TableName, table: bigquery.Table, differences: str) -> None:
    """Reject `table` if it is not a summary. No option overrides this."""
    if not has_summary_shape(table):
        raise PipelineError(
            f"{job.path}: the table {name} exists and is not a bbq summary:{differences}\n"
            "Change the job's name or target_dataset."
        )


def check_owner(
    job: Job, project: str, table: bigquery.Table, differences: str, has_conflict: bool
) -> None:
    """Reject `table` unless it belongs to `job`.

    A labelled table belongs to a job with the same source that either has the same file name or
    changes no stored value (`differences` and `has_conflict` are false). An unlabelled table
    belongs to a job whose columns it has.
    """
    if not get_generation(table):
        if differences:
            raise PipelineError(
                f"{job.path}: the table {job.target} has no bbq labels and does not match this "
                f"job:{differences}\nChange the job's name. If an earlier version of this job "
                "created the table, pass --adopt."
            )
        return
    expected_labels = build_labels(job, project)
    if table.labels.get(_SOURCE_LABEL) != expected_labels[_SOURCE_LABEL]:
        mismatch = f"a source other than {job.source}"
    elif table.labels.get(_JOB_LABEL) != expected_labels[_JOB_LABEL] and (
        differences or has_conflict
    ):
        mismatch = "another definition"
    else:
        return
    raise PipelineError(
        f"{job.path}: the table {job.target} belongs to the job file "
        f"{table.labels.get(_JOB_LABEL)!r}, which has {mismatch}. Change this job's name, "
        "or pass --adopt if this job replaces that one."
    )
