"""Run BigQuery query and load jobs: retried if transient, and cancelled on Ctrl-C."""

import hashlib
import logging
import os
import time
import uuid
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import IO, Any

from google.api_core import exceptions
from google.api_core.retry import Retry, exponential_sleep_generator, if_exception_type
from google.cloud import bigquery

from barbeque.bigquery.client import RETRY_TIMEOUT_SECONDS, BigQueryClient
from barbeque.bigquery.errors import API_ERRORS, QueryFailedError, format_api_error
from barbeque.config.identifiers import TableName
from barbeque.sql.replacement import Replacement
from etl_common.bigquery.errors import TRANSIENT_REASONS

log = logging.getLogger(__name__)

CANCEL_TIMEOUT_SECONDS = 5
NOT_FOUND_GRACE_SECONDS = 60
MAX_JOB_ATTEMPTS = 5
# With a page size, the first page comes with the schema, which saves one request.
_ROWS_PER_PAGE = 100_000


@dataclass(frozen=True)
class DmlResult:
    """The statistics of one replacement."""

    job_id: str
    inserted_row_count: int
    deleted_row_count: int
    bytes_processed: int


@dataclass
class ByteBudget:
    """The limit `max_bytes` on the bytes billed by all queries that read table data."""

    max_bytes: int | None = None
    billed_bytes: int = 0

    def get_remaining_bytes(self) -> int | None:
        """Return the limit for the next query. Raise QueryFailedError if nothing remains."""
        if self.max_bytes is None:
            return None
        if self.billed_bytes >= self.max_bytes:
            raise QueryFailedError(f"earlier queries have used up --max-bytes {self.max_bytes:,}")
        return self.max_bytes - self.billed_bytes


class QueryExecutor:
    """Runs the BigQuery jobs for `table` in `location`. Their ids share a prefix per table."""

    def __init__(
        self,
        client: BigQueryClient,
        table: TableName,
        location: str | None,
        budget: ByteBudget | None = None,
    ) -> None:
        self.client, self.location = client, location
        self._budget = budget or ByteBudget()
        self._api, self._request_options = client.api, client.request_options
        table_key = table.get_comparison_key(client.project)
        self._job_id_prefix = f"bbq_{hashlib.sha256(table_key.encode()).hexdigest()[:8]}"

    def run_dry(self, sql: str) -> bigquery.QueryJob:
        """Validate `sql`, and return the job with its estimate and its referenced tables."""
        config = _create_query_config(dry_run=True, use_query_cache=False)
        return self._api.query(
            sql, config, location=self.location, job_retry=None, **self._request_options
        )

    def run_query(self, sql: str, *, is_metadata: bool = False) -> bigquery.QueryJob:
        """Run `sql` to completion. Unless `is_metadata` is set, it counts towards the budget."""
        config = _create_query_config()
        if not is_metadata and (remaining_bytes := self._budget.get_remaining_bytes()):
            config.maximum_bytes_billed = remaining_bytes
        options = {"location": self.location, "job_retry": None, **self._request_options}
        job = self._run_job(lambda job_id: self._api.query(sql, config, job_id, **options))
        if not is_metadata:
            self._budget.billed_bytes += job.total_bytes_billed or 0
        return job

    def read_rows(self, sql: str, *, is_metadata: bool = False) -> list[bigquery.Row]:
        """Run the query `sql` and return its rows."""
        job = self.run_query(sql, is_metadata=is_metadata)
        return list(job.result(_ROWS_PER_PAGE, job_retry=None, **self._request_options))

    def upload_rows(self, json_lines: IO[bytes], table: bigquery.Table) -> None:
        """Atomically replace the content of `table` with the file `json_lines`."""
        config = bigquery.LoadJobConfig(
            schema=table.schema,
            write_disposition="WRITE_TRUNCATE",
            source_format="NEWLINE_DELIMITED_JSON",
        )
        options: dict[str, Any] = {
            "rewind": True,
            "size": json_lines.seek(0, os.SEEK_END),
            "location": self.location,
            "job_config": config,
            "timeout": RETRY_TIMEOUT_SECONDS,
        }
        upload_file = self.client.retry(self._api.load_table_from_file)
        self._run_job(lambda job_id: upload_file(json_lines, table, job_id=job_id, **options))

    def replace_rows(self, replacement: Replacement) -> DmlResult:
        """Apply `replacement` atomically."""
        try:
            job = self.run_query(replacement.build_merge())
            statements = [job]
        except QueryFailedError as error:
            # The emulator does not see the merge's filter on a table that requires one.
            if "partition elimination" not in str(error):
                raise
            job = self.run_query(replacement.build_transaction())
            statements = list(self._api.list_jobs(parent_job=job.job_id, **self._request_options))
        statistics = [statement.dml_stats for statement in statements if statement.dml_stats]
        return DmlResult(
            job.job_id,
            inserted_row_count=sum(counts.inserted_row_count for counts in statistics),
            deleted_row_count=sum(counts.deleted_row_count for counts in statistics),
            bytes_processed=job.total_bytes_processed or 0,
        )

    def wait_for_earlier_jobs(self) -> None:
        """Wait for unfinished jobs on the same table, such as those of a killed run.

        Two merges that only insert do not conflict in BigQuery, so both would add their rows.
        """
        states: Any = ["pending", "running"]
        with suppress(exceptions.Forbidden):  # not every role may list jobs
            for job in self._api.list_jobs(state_filter=states, **self._request_options):
                if job.job_id.startswith(self._job_id_prefix):
                    log.info("Waiting for job %s, which writes the same table", job.job_id)
                    self._wait_for_job(job)

    def _run_job(self, submit_job: Callable[[str], Any]) -> Any:
        """Run a job. It is resubmitted with a new id only after it is known to have failed."""
        delays = exponential_sleep_generator(initial=1, maximum=30)
        for remaining_attempts in reversed(range(MAX_JOB_ATTEMPTS)):
            job_id = f"{self._job_id_prefix}_{uuid.uuid4().hex[:20]}"
            try:
                try:
                    job = submit_job(job_id)
                except exceptions.Conflict:  # a retry of a request whose response was lost
                    job = _retry_not_found(self._api.get_job)(
                        job_id, location=self.location, **self._request_options
                    )
                self._wait_for_job(job)
            except KeyboardInterrupt:
                self._cancel_job(job_id)
                raise
            if not (failure := job.error_result):
                return job
            if not remaining_attempts or failure.get("reason") not in TRANSIENT_REASONS:
                break
            log.warning("Retrying: job %s failed: %s", job_id, failure.get("message"))
            time.sleep(next(delays))
        raise QueryFailedError(f"job {job_id} failed: {failure.get('message')}")

    def _wait_for_job(self, job: Any) -> None:
        """Poll `job`. Unlike `result`, this separates a failed job from a failed request."""
        start_time = time.monotonic()
        while not _retry_not_found(job.done)(**self._request_options):
            time.sleep(min(0.05 + (time.monotonic() - start_time) / 10, 5))

    def _cancel_job(self, job_id: str) -> None:
        """Cancel the job `job_id`, whose insert request can still be in flight."""
        is_retryable = if_exception_type(exceptions.NotFound, exceptions.ServerError)
        retry = Retry(is_retryable, initial=0.2, timeout=CANCEL_TIMEOUT_SECONDS)
        try:
            self._api.cancel_job(
                job_id, location=self.location, retry=retry, timeout=CANCEL_TIMEOUT_SECONDS
            )
            log.warning("Asked BigQuery to cancel job %s", job_id)
        except API_ERRORS as error:
            log.warning("Could not cancel job %s: %s", job_id, format_api_error(error))


def _create_query_config(**properties: Any) -> bigquery.QueryJobConfig:
    """Return a configuration in UTC, which overrides a project's `default_time_zone`."""
    time_zone = bigquery.ConnectionProperty("time_zone", "UTC")
    return bigquery.QueryJobConfig(connection_properties=[time_zone], **properties)


def _retry_not_found(request: Callable[..., Any]) -> Callable[..., Any]:
    """Wrap `request` to retry a 404: a job that was just inserted can be invisible at first."""
    is_not_found = if_exception_type(exceptions.NotFound)
    return Retry(is_not_found, initial=0.2, maximum=5, timeout=NOT_FOUND_GRACE_SECONDS)(request)
