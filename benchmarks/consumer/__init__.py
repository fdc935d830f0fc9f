"""schema-consumer compared with one insert per message, and with bare pika."""

import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from benchmarks.consumer.sink import run_instant_sink
from benchmarks.consumer.workload import DATASET, FIELDS, QUEUE, TABLE, fill_queue
from benchmarks.harness import BIN, Comparison, Measurement, measure_command, measure_medians
from etl_common.bigquery.client import create_client
from etl_common.errors import PipelineError
from etl_common.sandbox import HOST, run_service

_BASELINES = Path(__file__).with_name("baselines.py")
_EMULATOR_MESSAGES, _ONE_BY_ONE_MESSAGES = 50_000, 200
_SINK_MESSAGES, _BACKLOG_MESSAGES = 200_000, 1_000_000


def run_comparisons(scratch: Path, repeats: int) -> list[Comparison]:
    """Consume one-row, single-quoted, nested messages from a real broker."""
    with run_service("rabbitmq", scratch / "rabbitmq") as port:
        url = f"amqp://guest:guest@{HOST}:{port}"
        row_samples: list[list[tuple]] = []
        times = measure_medians(
            {
                "ours, emulator": lambda: _measure_on_emulator(url, scratch, row_samples),
                "one by one": lambda: _measure_one_by_one(url, scratch, row_samples),
                "ours, sink": lambda: _measure_on_sink(url, _SINK_MESSAGES),
                "bare pika": lambda: _measure_bare_pika(url),
            },
            repeats,
        )
        if any(rows != row_samples[0] for rows in row_samples):
            raise PipelineError("the consumers wrote different rows")
        backlog = _measure_on_sink(url, _BACKLOG_MESSAGES)
    sink, factor = times["ours, sink"], _BACKLOG_MESSAGES // _SINK_MESSAGES
    return [
        Comparison(
            f"{_EMULATOR_MESSAGES:,} messages into the emulator",
            f"an insert a message, scaled from {_ONE_BY_ONE_MESSAGES}",
            times["ours, emulator"],
            times["one by one"],
            100,
        ),
        Comparison(
            f"{_SINK_MESSAGES:,} messages into an instant sink",
            "pika alone, doing nothing",
            sink,
            times["bare pika"],
            0.65,
        ),
        Comparison(
            f"{_BACKLOG_MESSAGES:,} queued, one run",
            f"ours on {_SINK_MESSAGES:,}, times {factor}",
            backlog,
            Measurement(sink.seconds * factor, sink.peak_mb),
            0.8,
        ),
    ]


def _measure_consumer(url: str, endpoint: str) -> Measurement:
    """Time the whole command, with default settings."""
    options = ["--amqp-url", url, "--queue", QUEUE, "--project", "local", "--endpoint", endpoint]
    return measure_command([BIN / "schema-consumer", "run", "--until-empty", *options])


def _measure_on_emulator(url: str, scratch: Path, row_samples: list[list[tuple]]) -> Measurement:
    """Consume into a new emulator."""
    fill_queue(url, _EMULATOR_MESSAGES)
    with _run_emulator(scratch, _EMULATOR_MESSAGES, row_samples) as endpoint:
        return _measure_consumer(url, endpoint)


def _measure_one_by_one(url: str, scratch: Path, row_samples: list[list[tuple]]) -> Measurement:
    """Scale up the baseline's time in its loop; its start-up time is excluded."""
    count, seconds_path = _ONE_BY_ONE_MESSAGES, scratch / "seconds"
    fill_queue(url, count)
    with _run_emulator(scratch, count, row_samples) as endpoint:
        arguments = [url, QUEUE, str(count), endpoint, str(seconds_path)]
        measurement = measure_command([sys.executable, _BASELINES, "insert_one_by_one", *arguments])
    return Measurement(
        float(seconds_path.read_text()) * _EMULATOR_MESSAGES / count, measurement.peak_mb
    )


def _measure_on_sink(url: str, count: int) -> Measurement:
    """Consume into a server that only counts."""
    fill_queue(url, count)
    with run_instant_sink() as (endpoint, row_counts):
        result = _measure_consumer(url, endpoint)
    if sum(row_counts) != count:
        raise PipelineError(f"the sink got {sum(row_counts)} rows of {count}")
    return result


def _measure_bare_pika(url: str) -> Measurement:
    """Receive and acknowledge, and nothing else."""
    fill_queue(url, _SINK_MESSAGES)
    return measure_command(
        [sys.executable, _BASELINES, "receive_only", url, QUEUE, str(_SINK_MESSAGES)]
    )


@contextmanager
def _run_emulator(
    scratch: Path, expected_count: int, row_samples: list[list[tuple]]
) -> Iterator[str]:
    """Yield an emulator with an empty table; then count its rows and keep the first ones."""
    from google.cloud.bigquery import SchemaField, Table

    with run_service("bigquery", Path(tempfile.mkdtemp(dir=scratch))) as port:
        client = create_client("local", endpoint := f"http://{HOST}:{port}")
        client.create_dataset(DATASET)
        name = f"local.{DATASET}.{TABLE}"
        client.create_table(Table(name, [SchemaField.from_api_repr(field) for field in FIELDS]))
        yield endpoint
        [[count]] = client.query_and_wait(f"select count(*) from `{name}`")
        if count != expected_count:
            raise PipelineError(f"the emulator holds {count} rows of {expected_count}")
        sample_query = f"select * from `{name}` order by id limit {_ONE_BY_ONE_MESSAGES}"
        row_samples.append([row.values() for row in client.query_and_wait(sample_query)])
