import shlex
from pathlib import Path

from tests.schema_consumer.support import ID, build_message, invoke_command, write_message_file

CREATE = build_message("table", "create", dataset="d", name="t", fields=[ID])


def test_environment_overrides_the_config_file(tmp_path):
    (config_path := tmp_path / "settings.toml").write_text('allow = ["other"]\nbatch-rows = 9\n')
    arguments = "validate", write_message_file(tmp_path, CREATE), "--config", config_path
    assert "no --allow rule" in invoke_command(*arguments, exit_code=1).stderr
    assert "all valid" in invoke_command(*arguments, env={"SCHEMA_CONSUMER_ALLOW": "x d"}).stdout


def test_unknown_config_key_is_a_usage_error(tmp_path):
    (config_path := tmp_path / "settings.toml").write_text("batch_size = 9\n")
    result = invoke_command("status", "--config", config_path, exit_code=2)
    assert "unknown key 'batch_size'; the keys are allow, amqp_url" in result.stderr


def test_apply_dry_run_prints_the_changes(tmp_path):
    insert = build_message("table", "insert", dataset="d", name="t", rows=[{"json": {"id": 1}}])
    path = write_message_file(tmp_path, CREATE, insert, insert)
    stdout = invoke_command("apply", path, "--dry-run").stdout
    assert stdout == "would create d.t\nwould insert d.t: 2 rows\n"


def test_systemd_unit_runs_this_installation():
    lines = invoke_command("systemd-unit").stdout.splitlines()
    [command] = [line.partition("=")[2] for line in lines if line.startswith("ExecStart=")]
    executable, subcommand = shlex.split(command)
    assert (Path(executable).is_file(), subcommand) == (True, "run")
