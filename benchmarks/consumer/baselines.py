"""Baseline consumers, written as the documentation of pika and BigQuery suggests."""

import ast
import sys
import time
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import pika


def receive_only(url: str, queue: str, count: str) -> None:
    """Receive `count` messages and acknowledge them in batches."""
    with pika.BlockingConnection(pika.URLParameters(url)) as connection:
        channel, last_tag = connection.channel(), int(count)
        channel.basic_qos(prefetch_count=4000)

        def handle_message(_channel: Any, method: Any, _properties: Any, _body: bytes) -> None:
            """Do nothing with a message."""
            if method.delivery_tag % 1000 == 0 or method.delivery_tag == last_tag:
                channel.basic_ack(method.delivery_tag, multiple=True)
            if method.delivery_tag == last_tag:
                channel.stop_consuming()

        channel.basic_consume(queue, handle_message)
        channel.start_consuming()


def insert_one_by_one(url: str, queue: str, count: str, endpoint: str, seconds_path: str) -> None:
    """Insert and acknowledge each message, and write the loop's duration to `seconds_path`."""
    from etl_common.bigquery.client import create_client

    client = create_client("local", endpoint)
    with pika.BlockingConnection(pika.URLParameters(url)) as connection:
        channel = connection.channel()
        channel.basic_qos(prefetch_count=100)
        started_at = time.perf_counter()
        for method, _, body in channel.consume(queue):
            assert method and method.delivery_tag and body
            insert = ast.literal_eval(body.decode())["data"]["schema"]
            rows = [row["json"] for row in insert["rows"]]
            for row in rows:
                row["placedAt"] = datetime.fromtimestamp(int(row["placedAt"]), UTC).isoformat()
            ids = [row["insertId"] for row in insert["rows"]]
            if errors := client.insert_rows_json(
                f"{insert['dataset']}.{insert['name']}", rows, ids
            ):
                sys.exit(str(errors))
            channel.basic_ack(method.delivery_tag)
            if method.delivery_tag == int(count):
                break
        Path(seconds_path).write_text(str(time.perf_counter() - started_at))


if __name__ == "__main__":
    globals()[sys.argv[1]](*sys.argv[2:])
