"""Create, update and delete datasets and tables. Every operation is idempotent."""

import hashlib
import logging
from typing import Any

from google.api_core.exceptions import PreconditionFailed

from schema_consumer.bigquery.client import PROPAGATION_TIMEOUT_SECONDS, Backoff, BigQueryClient
from schema_consumer.bigquery.schema_cache import SchemaCache, format_denied_reason
from schema_consumer.errors import BigQueryRequestError, InvalidMessageError
from schema_consumer.messages import models
from schema_consumer.messages.models import format_resource
from schema_consumer.messages.table_schema import (
    Fields,
    check_same_schema,
    find_difference,
    get_table_fields,
    list_columns,
)

log = logging.getLogger(__name__)

# The hash of the schema before the first update, so that the table's create message stays valid.
_FIRST_SCHEMA_LABEL = "schema-consumer-first-schema"
_DEFAULT_VALUE_KEY = "defaultValueExpression"

type UpdateMessage = models.UpdateDataset | models.UpdateTable


class DdlExecutor:
    """Executes every message type except inserts."""

    def __init__(self, client: BigQueryClient, cache: SchemaCache) -> None:
        self._client, self._cache = client, cache

    def execute_message(self, message: models.Message) -> None:
        """Execute `message`, or raise InvalidMessageError."""
        try:
            match message:
                case models.CreateDataset():
                    outcome = self._create_dataset(message)
                case models.CreateTable():
                    outcome = self._create_table(message)
                case models.UpdateDataset() | models.UpdateTable():
                    outcome = self._update_resource(message)
                case _:
                    outcome = self._delete_resource(message)
        except InvalidMessageError as error:
            if isinstance(error, BigQueryRequestError) and error.status_code == 403:
                reason = format_denied_reason(message.resource)
                raise InvalidMessageError(reason, models.SCHEMA_PATH, error.reason) from None
            raise error.prefix_path(models.SCHEMA_PATH) from None
        finally:
            self._cache.invalidate_table(message.resource)
        target = "Table" if isinstance(message, models.TableMessage) else "Dataset"
        log.info("%s %s: %s", target, format_resource(message.resource), outcome)

    def _create_resource(
        self, message: models.Message, body: dict[str, Any]
    ) -> dict[str, Any] | None:
        """Create a dataset or table and return None, or return the one that exists."""
        collection = message.resource.rpartition("/")[0]
        backoff = Backoff(self._client)
        while True:
            try:
                self._client.send_request("POST", collection, _remove_nulls(body))
            except BigQueryRequestError as error:
                is_new_dataset = self._cache.is_recently_created(f"datasets/{message.dataset}")
                if error.status_code == 409:
                    if existing := self._client.find_resource(message.resource):
                        return existing
                elif error.status_code not in (403, 404) or not is_new_dataset:
                    raise
                if backoff.elapsed_seconds > PROPAGATION_TIMEOUT_SECONDS:
                    raise
                backoff.wait_for_retry(f"{format_resource(message.resource)} cannot be created yet")
            else:
                self._cache.record_creation(message.resource)
                return None

    def _create_dataset(self, message: models.CreateDataset) -> str:
        """Create a dataset, unless it exists in the same location."""
        body = {
            "datasetReference": self._build_dataset_reference(message),
            "friendlyName": message.friendly_name,
            "description": message.description,
            "location": message.location,
        }
        if (existing := self._create_resource(message, body)) is None:
            return "created"
        location = existing.get("location", "")
        if message.location and message.location.lower() != location.lower():
            raise InvalidMessageError(f"the dataset exists in location {location}", "location")
        return "exists already"

    def _create_table(self, message: models.CreateTable) -> str:
        """Create a table, unless it matches `message` now or did before it was updated."""
        fields, layout = message.build_schema(), message.build_layout()
        body = {
            "tableReference": self._build_dataset_reference(message) | {"tableId": message.table},
            "schema": {"fields": fields},
            "friendlyName": message.friendly_name,
            "description": message.description,
            "requirePartitionFilter": message.require_partition_filter,
        }
        if (existing := self._create_resource(message, body | layout)) is None:
            return "created"
        if existing.get("labels", {}).get(_FIRST_SCHEMA_LABEL) != _hash_schema(fields):
            check_same_schema(get_table_fields(existing), fields)
        for key, expected in layout.items():
            if not _is_same_layout(existing.get(key, {}), expected):
                raise InvalidMessageError(f"the table exists with {key} {existing.get(key)}", key)
        requires_filter = bool(existing.get("requirePartitionFilter"))
        if message.require_partition_filter not in (None, requires_filter):
            reason = f"the table exists with requirePartitionFilter {requires_filter}"
            raise InvalidMessageError(reason, "requirePartitionFilter")
        return "exists already"

    def _update_resource(self, message: UpdateMessage) -> str:
        """Patch a dataset or table. Start again if another client changes it concurrently."""
        backoff, name = Backoff(self._client), format_resource(message.resource)
        while True:
            if (metadata := self._cache.find_resource(message.resource)) is None:
                raise InvalidMessageError(f"{name} does not exist")
            if not (patches := _build_patches(message, metadata)):
                return "up to date"
            try:
                for patch in patches:
                    headers = _remove_nulls({"If-Match": metadata.get("etag")})
                    metadata = self._client.send_request(
                        "PATCH", message.resource, patch, headers=headers
                    )
                break
            except PreconditionFailed:
                backoff.wait_for_retry(f"{name} was changed by another client")
            except BigQueryRequestError as error:
                if (
                    error.status_code != 404
                    or backoff.elapsed_seconds > PROPAGATION_TIMEOUT_SECONDS
                ):
                    raise
                backoff.wait_for_retry(f"{name} is not found yet")
        if (expected_fields := get_table_fields(patches[-1])) and (
            difference := find_difference(get_table_fields(metadata), expected_fields)
        ):
            raise InvalidMessageError(f"BigQuery did not apply the update: {difference}", "fields")
        return "updated"

    def _delete_resource(self, message: models.Message) -> str:
        """Delete a table, or a dataset that is empty or whose message sets `deleteContents`."""
        resource = message.resource
        self._cache.shorten_visibility_deadline(resource)
        if self._cache.find_resource(resource) is None:
            return "deleted already"
        delete_contents = isinstance(message, models.DeleteDataset) and message.delete_contents
        if delete_contents or isinstance(message, models.DeleteTable):
            self._cache.deletion_log.record_deletion(resource)
        elif self._client.send_request("GET", f"{resource}/tables").get("tables"):
            reason = (
                f"dataset {message.dataset} has tables; set deleteContents: true to delete them"
            )
            raise InvalidMessageError(reason, "deleteContents")
        try:
            parameters = {"deleteContents": "true"} if delete_contents else None
            self._client.send_request("DELETE", resource, query_params=parameters)
        except BigQueryRequestError as error:
            if error.status_code != 404:
                raise
        self._cache.remove_deleted_resource(resource)
        return "deleted"

    def _build_dataset_reference(self, message: models.Message) -> dict[str, str]:
        """Return the REST API's reference to the dataset of `message`."""
        return {"projectId": self._client.project, "datasetId": message.dataset}


def _build_patches(message: UpdateMessage, metadata: dict[str, Any]) -> list[dict[str, Any]]:
    """Return the PATCH bodies that apply `message` to the resource `metadata`, in order."""
    description = (
        message.description if message.new_description is None else message.new_description
    )
    requested = {"friendlyName": message.new_friendly_name, "description": description}
    patch = {
        key: value for key, value in requested.items() if value not in (None, metadata.get(key))
    }
    current_fields = get_table_fields(metadata)
    if isinstance(message, models.UpdateTable):
        return _add_schema_change(patch, metadata, message.merge_schema(current_fields))
    return [patch] if patch else []


def _add_schema_change(
    patch: dict[str, Any], metadata: dict[str, Any], new_fields: Fields
) -> list[dict[str, Any]]:
    """Return the PATCH bodies that apply `patch` and change the table's columns to `new_fields`.

    BigQuery cannot add a column with a default value, so a second request sets the default.
    """
    current_fields = get_table_fields(metadata)
    if new_fields == current_fields:
        return [patch] if patch else []
    if find_difference(current_fields, new_fields):
        label = {_FIRST_SCHEMA_LABEL: _hash_schema(current_fields)}
        patch = patch | {"labels": label | metadata.get("labels", {})}
    fields_without_defaults = new_fields[: len(current_fields)] + [
        _remove_nulls(field | {_DEFAULT_VALUE_KEY: None})
        for field in new_fields[len(current_fields) :]
    ]
    patches = [patch | {"schema": {"fields": fields_without_defaults}}]
    if fields_without_defaults != new_fields:
        patches.append({"schema": {"fields": new_fields}})
    return patches


def _remove_nulls(properties: dict[str, Any]) -> dict[str, Any]:
    """Return `properties` without the keys whose value is None."""
    return {key: value for key, value in properties.items() if value is not None}


def _hash_schema(fields: Fields) -> str:
    """Return a digest of `fields` that fits in a label value."""
    return hashlib.sha256(repr(sorted(list_columns(fields))).encode()).hexdigest()[:32]


def _is_same_layout(actual: dict[str, Any], expected: dict[str, Any]) -> bool:
    """Compare partitioning or clustering. An unset expiry is inherited from the dataset."""

    def normalize_layout(layout: dict[str, Any]) -> str:
        """Return comparable text. The API returns numbers as strings."""
        bounds = sorted((key, int(value)) for key, value in layout.get("range", {}).items())
        expiry = int(layout.get("expirationMs") or 0) if "expirationMs" in expected else None
        return repr([*map(layout.get, ("type", "field", "fields")), bounds, expiry]).lower()

    return normalize_layout(actual) == normalize_layout(expected)
