"""`apply`: execute a file of messages without a broker."""

import time
from contextlib import closing
from typing import BinaryIO

from google.cloud import bigquery

from etl_common.errors import PipelineError
from schema_consumer.bigquery.client import BigQueryClient
from schema_consumer.bigquery.deliveries import DeadLetter, Delivery
from schema_consumer.bigquery.writer import Writer
from schema_consumer.commands.message_files import print_error, read_messages
from schema_consumer.concurrency import CancellationToken
from schema_consumer.config import WriterConfig
from schema_consumer.metrics import Metrics

_BATCH_SIZE = 2000


class _FileSource:
    """Implements `MessageSource` for a file, which needs no acknowledgements."""

    def __init__(self, file_name: str) -> None:
        self._file_name = file_name

    def take_ack_token(self) -> None:
        """Return no token."""

    def acknowledge_messages(self, deliveries: list[Delivery], prefix_length: int) -> None:
        """Do nothing."""

    def publish_dead_letters(self, letters: list[DeadLetter]) -> None:
        """Print the error of each rejected message or row."""
        for letter in letters:
            print_error(self._file_name, letter.delivery.position, letter.error)


def apply_file(file: BinaryIO, google_client: bigquery.Client, config: WriterConfig) -> str:
    """Execute the valid messages and rows of `file`. Raise at the end if any was rejected."""
    client = BigQueryClient(google_client, config, Metrics(), CancellationToken())
    with closing(Writer(client, _FileSource(file.name), "apply", _BATCH_SIZE)) as writer:
        writer.ensure_checkpoint_table()
        writer.start_writing()
        started_at = time.monotonic()
        deliveries = (
            Delivery(line_number, body, started_at)
            for line_number, body in read_messages(file, file.name)
        )
        while groups := writer.parse_next_chunk(deliveries):
            for group in groups:
                writer.add_group(group)
        writer.flush_messages()
    totals = client.metrics.totals
    summary = f"{file.name}: {totals['messages']} messages, {totals['rows']} rows inserted"
    if totals["duplicates"]:
        summary += f", {totals['duplicates']} dropped for a repeated insertId"
    if totals["dead_letters"]:
        raise PipelineError(f"{summary}, {totals['dead_letters']} rejected")
    return summary
