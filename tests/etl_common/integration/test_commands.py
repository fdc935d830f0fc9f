import pytest

from tests.support import run_command


@pytest.mark.parametrize("command", ["zomato", "sparkify", "bing-news", "bbq", "schema-consumer"])
def test_command_has_standard_options(command):
    assert run_command(command, "--version").stdout.startswith(f"{command} 0.")
    help_text = run_command(command, "-h").stdout
    assert "Examples:" in help_text
    assert "--debug" in help_text
    assert run_command(command, "--nonsense", check=False).returncode == 2
