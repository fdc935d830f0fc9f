"""Time each schema-consumer command on generated messages and dead letters."""

from pathlib import Path

from benchmarks.consumer.sink import run_instant_sink
from benchmarks.consumer.workload import QUEUE, build_create_message, build_message
from benchmarks.harness import BIN, Measurement, measure_command
from etl_common.errors import PipelineError
from etl_common.sandbox import HOST, run_service

_MESSAGE_COUNT, _REJECTED_COUNT = 20_000, 2000


def measure_commands(scratch_directory: Path, scale: int) -> dict[str, Measurement]:
    """Run the commands against a real broker and the instant sink."""
    message_count = _MESSAGE_COUNT * scale
    valid_path, invalid_path = scratch_directory / "valid.txt", scratch_directory / "invalid.txt"
    export_path = scratch_directory / "letters.txt"
    valid_path.write_bytes(
        b"\n".join([build_create_message(), *map(build_message, range(message_count))])
    )
    invalid_numbers = range(message_count, message_count + _REJECTED_COUNT * scale)
    invalid_path.write_bytes(
        b"\n".join(build_message(n).replace(b"'paid'", b"'payed'") for n in invalid_numbers)
    )
    with (
        run_service("rabbitmq", scratch_directory / "rabbitmq") as port,
        run_instant_sink() as (endpoint, row_counts),
    ):
        broker = ["--amqp-url", f"amqp://guest:guest@{HOST}:{port}", "--queue", QUEUE]
        bigquery = ["--project", "local", "--endpoint", endpoint]
        consume = ["run", "--until-empty", *broker, *bigquery]
        # Half of the letters are replayed, and the other half is purged.
        replay_options = ["--from", str(export_path), "--limit", str(len(invalid_numbers) // 2)]
        commands: dict[str, list[str | Path]] = {
            "validate": ["validate", valid_path],
            "apply": ["apply", valid_path, *bigquery],
            "publish": ["publish", valid_path, *broker],
            "status": ["status", *broker],
            "run": [*consume],
            "publish, invalid rows": ["publish", invalid_path, *broker],
            "run, invalid rows": [*consume],
            "dead-letters list": ["dead-letters", "list", *broker],
            "dead-letters summary": ["dead-letters", "summary", *broker],
            "dead-letters export": ["dead-letters", "export", export_path, *broker],
            "dead-letters replay": ["dead-letters", "replay", *replay_options, *broker],
            "dead-letters purge": ["dead-letters", "purge", "--all", *broker],
        }
        measurements = {
            name: measure_command([BIN / "schema-consumer", *arguments])
            for name, arguments in commands.items()
        }
    if sum(row_counts) != 2 * message_count:
        raise PipelineError(f"the sink got {sum(row_counts)} rows of {2 * message_count}")
    return measurements
