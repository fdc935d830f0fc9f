"""Create and alter the target table of a job."""

from datetime import timedelta

from google.cloud import bigquery

from barbeque.bigquery import table_schema
from barbeque.bigquery.client import BigQueryClient
from barbeque.bigquery.partitions import get_partition_lifetime
from barbeque.bigquery.queries import QueryExecutor
from barbeque.config.identifiers import TableName
from barbeque.config.models import DAY_COLUMN, Job
from barbeque.summary import ownership
from barbeque.summary.planner import Plan

_EXPIRY_TOLERANCE = timedelta(minutes=1)


def prepare_target(client: BigQueryClient, plan: Plan) -> bigquery.Table:
    """Return the target, after creating it or giving it the job's labels and new columns."""
    table = client.get_table(plan.job.target) if plan.needs_rename else plan.actual_table
    if table is None:
        return create_summary_table(client, plan, plan.job.target)
    if plan.state.definition is None:  # the table is adopted, or its first run was interrupted
        table = _clear_inherited_expiry(client, plan.job.target, table)
    changed_properties = []
    labels = ownership.build_labels(plan.job, client.project, ownership.get_generation(table))
    if not labels.items() <= table.labels.items():
        table.labels = table.labels | labels
        changed_properties.append("labels")
    existing_columns = table_schema.get_lower_case_column_types(table)
    expected_fields = plan.expected_table.schema
    if fields := [field for field in expected_fields if field.name.lower() not in existing_columns]:
        table.schema = [*table.schema, *fields]
        changed_properties.append("schema")
    return client.update_table(table, changed_properties) if changed_properties else table


def create_summary_table(client: BigQueryClient, plan: Plan, name: TableName) -> bigquery.Table:
    """Create the table `name` with the job's columns and the old target's user metadata."""
    client.ensure_dataset(name, plan.location)
    column_types = table_schema.get_column_types(plan.expected_table.schema)
    reference = client.get_reference(name)
    table = table_schema.build_partitioned_table(reference, column_types, DAY_COLUMN)
    table.labels = ownership.build_labels(plan.job, client.project)
    if previous_table := plan.actual_table:
        table.labels = previous_table.labels | table.labels
        table.description = previous_table.description
    return _clear_inherited_expiry(client, name, client.create_table(table))


def rename_staging_table(executor: QueryExecutor, job: Job) -> None:
    """Give the complete staging table of a rebuild the name of the deleted target."""
    statement = f"alter table `{job.staging_table}` rename to `{job.target.table}`"
    executor.run_query(statement, is_metadata=True)


def _clear_inherited_expiry(
    client: BigQueryClient, name: TableName, table: bigquery.Table
) -> bigquery.Table:
    """Remove the table and partition expiry of `table` if they equal the dataset's defaults."""
    if (dataset := client.get_dataset(name)) is None:
        return table
    changed_properties = []
    default_lifetime = timedelta(milliseconds=dataset.default_table_expiration_ms or 0)
    if table.expires and abs(table.expires - table.created - default_lifetime) < _EXPIRY_TOLERANCE:
        table.expires = None
        changed_properties.append("expires")
    default_lifetime = timedelta(milliseconds=dataset.default_partition_expiration_ms or 0)
    if get_partition_lifetime(table) == default_lifetime:
        table.time_partitioning.expiration_ms = None
        changed_properties.append("time_partitioning")
    return client.update_table(table, changed_properties) if changed_properties else table
