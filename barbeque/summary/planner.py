"""Resolve a job against the tables in BigQuery. Planning writes nothing."""

from collections.abc import Sequence
from dataclasses import dataclass

from google.cloud import bigquery

from barbeque.bigquery import table_schema
from barbeque.bigquery.client import BigQueryClient
from barbeque.config.identifiers import TableName
from barbeque.config.models import DAY_COLUMN, Job, RunOptions
from barbeque.summary import ownership, validation
from barbeque.summary.definition import Definition, build_definition
from barbeque.summary.state import State, StateStore
from etl_common.errors import PipelineError, UsageError


class SourceNotFoundError(UsageError):
    """The source table of a job does not exist."""


@dataclass(frozen=True)
class Plan:
    """A validated job, the table that it needs, and the table that exists."""

    job: Job
    definition: Definition
    location: str | None
    # With `upstream`, this is the table as that job will leave it.
    source_table: bigquery.Table
    expected_table: bigquery.Table
    # The target, or the staging table of a rebuild that stopped before its rename.
    actual_table: bigquery.Table | None
    state: State
    # The schema differences that cannot be applied in place.
    differences: str
    upstream: Plan | None
    dependencies: Sequence[Plan]

    @property
    def needs_rename(self) -> bool:
        """Whether `actual_table` is the staging table of an interrupted rebuild."""
        table = self.actual_table
        return table is not None and table.table_id == self.job.staging_table.table

    @property
    def target_matches_schema(self) -> bool:
        """Whether the target exists with exactly the expected columns."""
        return (
            self.actual_table is not None
            and not self.needs_rename
            and not table_schema.format_differences(self.actual_table, self.expected_table)
        )

    @property
    def are_inputs_ready(self) -> bool:
        """Whether the job's query is valid before its dependencies have run."""
        return all(dependency.target_matches_schema for dependency in self.dependencies)


def plan_job(
    client: BigQueryClient, job: Job, dependencies: Sequence[Plan], options: RunOptions
) -> Plan:
    """Validate `job` against its source and its target. `dependencies` run before it."""
    source_key = job.source.get_comparison_key(client.project)
    plans = {plan.job.target.get_comparison_key(client.project): plan for plan in dependencies}
    if upstream := plans.get(source_key):
        source, location = upstream.expected_table, upstream.location
        upstream_definition: Definition | None = upstream.definition
    else:
        source = _get_source_table(client, job)
        location = (client.get_dataset(job.source) or source).location or source.location
        upstream_definition = read_table_state(client, job.source, source).definition
    job = validation.resolve_job(job.accept_checks(options.accepted_checks), source)
    column_types = validation.get_summary_column_types(job, source)
    if upstream_definition or ownership.has_summary_shape(source):
        validation.validate_rollup(job, upstream_definition or validation.infer_definition(source))
    _check_location(client, job, location)

    definition = build_definition(job, client.project, upstream_definition)
    reference = client.get_reference(job.target)
    expected = table_schema.build_partitioned_table(reference, column_types, DAY_COLUMN)
    actual = client.get_table(job.target) or client.get_table(job.staging_table)
    state, differences = State(), ""
    if actual:
        state = read_table_state(client, job.target, actual)
        differences = _check_target(client, job, actual, expected, state, definition, options)
    return Plan(
        job=job,
        definition=definition,
        location=location,
        source_table=source,
        expected_table=expected,
        actual_table=actual,
        state=state,
        differences=differences,
        upstream=upstream,
        dependencies=dependencies,
    )


def read_table_state(client: BigQueryClient, name: TableName, table: bigquery.Table) -> State:
    """Return the state of `table`, which is empty unless it is a labelled summary."""
    generation = ownership.get_generation(table)
    return StateStore(client, name, generation).read_state() if generation else State()


def _get_source_table(client: BigQueryClient, job: Job) -> bigquery.Table:
    """Return the source of `job`. The error for a missing one lists its dataset's tables."""
    if source := client.get_table(job.source):
        return source
    table_names = client.list_table_names(job.source)
    hint = (
        f"there is no dataset {job.source.dataset}"
        if table_names is None
        else f"{job.source.dataset} has: {', '.join(table_names) or 'no tables'}"
    )
    reference = client.get_reference(job.source)
    raise SourceNotFoundError(f"{job.path}: table: {reference} not found; {hint}")


def _check_location(client: BigQueryClient, job: Job, source_location: str | None) -> None:
    """Reject a target dataset outside `source_location`. A query cannot span locations."""
    dataset = client.get_dataset(job.target)
    if dataset and dataset.location and dataset.location.lower() != str(source_location).lower():
        raise UsageError(
            f"{job.path}: target_dataset: {job.target.dataset} is in the location "
            f"{dataset.location}, but {job.source} is in {source_location}; "
            f"accepted: a dataset in {source_location}"
        )


def _check_target(
    client: BigQueryClient,
    job: Job,
    actual: bigquery.Table,
    expected: bigquery.Table,
    state: State,
    definition: Definition,
    options: RunOptions,
) -> str:
    """Reject a target that `job` may not write. Return the differences that need a rebuild."""
    name = TableName(job.target.project, job.target.dataset, actual.table_id)
    all_differences = table_schema.format_differences(actual, expected)
    ownership.check_summary_shape(job, name, actual, all_differences)
    aggregate_names = {column.name.lower() for column in job.aggregates}
    differences = table_schema.format_differences(actual, expected, aggregate_names)
    if state.definition and (period := state.definition.period) is not job.period:
        differences += f"\n  its period is {period}, but should be {job.period}"
    if not options.adopt:
        has_conflict = state.definition is not None and state.definition.conflicts_with(definition)
        ownership.check_owner(job, client.project, actual, differences, has_conflict)
    if differences and not options.rebuild:
        raise PipelineError(
            f"{job.path}: the table {job.target} does not match this job:{differences}\n"
            "Pass --rebuild to recompute all of its days."
        )
    return differences
