"""The BigQuery metadata API, with a timeout and retries on every request."""

import logging
from contextlib import suppress
from typing import Any

from google.api_core import exceptions
from google.api_core.retry import Retry
from google.cloud import bigquery

from barbeque.bigquery.errors import format_api_error
from barbeque.config.identifiers import TableName
from etl_common.bigquery.errors import NETWORK_ERRORS, TRANSIENT_REASONS, TRANSIENT_STATUS_CODES

log = logging.getLogger(__name__)

REQUEST_TIMEOUT_SECONDS = 60
RETRY_TIMEOUT_SECONDS = 300
MAX_INITIAL_CONNECTION_ATTEMPTS = 4
_MAX_LISTED_TABLES = 30


class BigQueryClient:
    """Reads and changes tables and datasets. `api` is Google's client."""

    def __init__(self, api: bigquery.Client) -> None:
        self.api = api
        self.project: str = api.project
        self._has_connected = False
        self._connection_failure_count = 0
        self._datasets: dict[bigquery.DatasetReference, bigquery.Dataset] = {}
        self.retry = Retry(
            self._is_transient,
            initial=0.5,
            maximum=30,
            timeout=RETRY_TIMEOUT_SECONDS,
            on_error=lambda error: log.warning("Retrying: %s", format_api_error(error)),
        )
        self.request_options: dict[str, Any] = {
            "retry": self.retry,
            "timeout": REQUEST_TIMEOUT_SECONDS,
        }

    def get_reference(self, name: TableName) -> bigquery.TableReference:
        """Return the reference to `name`, with the client's project as the default."""
        return self._get_dataset_reference(name).table(name.table)

    def get_table(self, name: TableName) -> bigquery.Table | None:
        """Return the metadata of the table `name`, or None if it does not exist."""
        try:
            table = self.api.get_table(self.get_reference(name), **self.request_options)
        except exceptions.NotFound:
            table = None
        self._has_connected = True
        return table

    def list_table_names(self, name: TableName) -> list[str] | None:
        """List the first tables in the dataset of `name`, or None if that does not exist."""
        with suppress(exceptions.NotFound):
            tables = self.api.list_tables(
                self._get_dataset_reference(name), _MAX_LISTED_TABLES, **self.request_options
            )
            return [table.table_id for table in tables]
        return None

    def get_dataset(self, name: TableName) -> bigquery.Dataset | None:
        """Return the dataset of the table `name`, or None if it is missing or not readable."""
        reference = self._get_dataset_reference(name)
        if reference not in self._datasets:
            with suppress(exceptions.NotFound, exceptions.Forbidden):
                self._datasets[reference] = self.api.get_dataset(reference, **self.request_options)
        return self._datasets.get(reference)

    def ensure_dataset(self, name: TableName, location: str | None) -> bigquery.Dataset:
        """Return the dataset of the table `name`, after creating it in `location` if missing."""
        if dataset := self.get_dataset(name):
            return dataset
        dataset = bigquery.Dataset(self._get_dataset_reference(name))
        dataset.location = location
        return self.api.create_dataset(dataset, exists_ok=True, **self.request_options)

    def create_table(self, table: bigquery.Table) -> bigquery.Table:
        """Create `table` unless it exists, and return its stored metadata."""
        return self.api.create_table(table, exists_ok=True, **self.request_options)

    def update_table(self, table: bigquery.Table, properties: list[str]) -> bigquery.Table:
        """Store the listed `properties` of `table`, and return its new metadata.

        The request has no etag: DML changes the etag, and so does a request that is retried.
        """
        resource = {key: value for key, value in table.to_api_repr().items() if key != "etag"}
        table = bigquery.Table.from_api_repr(resource)
        return self.api.update_table(table, properties, **self.request_options)

    def delete_table(self, name: TableName) -> None:
        """Delete the table `name` if it exists."""
        self.api.delete_table(self.get_reference(name), not_found_ok=True, **self.request_options)

    def list_rows(self, table: bigquery.Table) -> list[bigquery.Row]:
        """Return all rows of `table`. This runs no query and is not billed."""
        return list(self.api.list_rows(table, **self.request_options))

    def _get_dataset_reference(self, name: TableName) -> bigquery.DatasetReference:
        """Return the reference to the dataset of the table `name`."""
        return bigquery.DatasetReference(name.project or self.project, name.dataset)

    def _is_transient(self, error: Exception) -> bool:
        """Return whether to retry. An endpoint that has never responded gets few attempts."""
        if isinstance(error, exceptions.GoogleAPICallError):
            reasons = {detail.get("reason") for detail in error.errors}
            return error.code in TRANSIENT_STATUS_CODES or bool(reasons & TRANSIENT_REASONS)
        self._connection_failure_count += 1
        return isinstance(error, NETWORK_ERRORS) and (
            self._has_connected or self._connection_failure_count < MAX_INITIAL_CONNECTION_ATTEMPTS
        )
