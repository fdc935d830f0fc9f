"""`status`: show the state of a queue without consuming it."""

from dataclasses import asdict, dataclass

import pika

from etl_common.errors import PipelineError
from etl_common.output import print_json, print_table
from schema_consumer.amqp.connection import open_connection
from schema_consumer.amqp.queues import get_queue_status


@dataclass(frozen=True)
class StatusReport:
    """The fields of `status --json`."""

    queue: str
    queued_messages: int
    consumers: int
    dead_letter_queue: str
    dead_letters: int


def print_status(
    parameters: pika.URLParameters, queue: str, dead_letter_queue: str, as_json: bool
) -> None:
    """Print the numbers of waiting messages, active consumers and dead letters."""
    with open_connection(parameters) as connection:
        status = get_queue_status(connection, queue)
        dead_letter_status = get_queue_status(connection, dead_letter_queue)
    if status is None:
        raise PipelineError(f"--queue={queue} does not exist; `publish` and `run` create it")
    dead_letter_count = dead_letter_status.message_count if dead_letter_status else 0
    report = StatusReport(
        queue, status.message_count, status.consumer_count, dead_letter_queue, dead_letter_count
    )
    if as_json:
        print_json(report)
    else:
        print_table(list(asdict(report)), [list(asdict(report).values())])
