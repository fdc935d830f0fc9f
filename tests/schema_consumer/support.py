"""Build messages, and invoke the command in the test's process."""

import json
from pathlib import Path

from click.testing import CliRunner

from schema_consumer.cli import main

ID = {"name": "id", "type": "integer", "mode": "required"}
NOTE = {"name": "note", "type": "string"}


def build_message(target, action, **schema):
    return {"target": target, "action": action, "data": {"schema": schema}}


def encode_body(message):
    return message if isinstance(message, bytes) else json.dumps(message).encode()


def invoke_command(*args, exit_code=0, **options):
    result = CliRunner().invoke(main, [*map(str, args)], catch_exceptions=False, **options)
    assert result.exit_code == exit_code, result.output
    return result


def write_message_file(directory, *messages):
    path = directory / "messages.json"
    path.write_bytes(b"\n".join(map(encode_body, messages)))
    return path


def read_version_1_state():
    return json.loads((Path(__file__).parent / "fixtures/format_v1/state.json").read_text())
