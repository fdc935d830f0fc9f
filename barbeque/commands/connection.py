"""Connect to BigQuery."""

import importlib
from typing import TYPE_CHECKING

from etl_common.bigquery.client import create_client
from etl_common.process_setup import block_imports

if TYPE_CHECKING:
    from barbeque.bigquery.client import BigQueryClient

# google-cloud-bigquery imports these if they are installed, which triples its import time.
_UNUSED_OPTIONAL_MODULES = (
    "google.cloud.bigquery_storage",
    "google.cloud.bigquery_storage_v1",
    "grpc",
    "numpy",
    "pandas",
    "pyarrow",
    "tqdm",
)


def connect_client(project: str | None, endpoint: str | None) -> BigQueryClient:
    """Import Google's library without its DataFrame support, and return a client."""
    with block_imports(*_UNUSED_OPTIONAL_MODULES):
        importlib.import_module("google.cloud.bigquery")
    from barbeque.bigquery.client import BigQueryClient

    return BigQueryClient(create_client(project, endpoint))
