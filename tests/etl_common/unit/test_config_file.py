import click
import pytest
from click.testing import CliRunner

from etl_common.config_file import create_config_option, read_config_file
from etl_common.errors import UsageError
from etl_common.notifications import get_notify_urls


@click.command()
@create_config_option("TEST_CONFIG", lambda _context, path: read_config_file(path, ["batch_rows"]))
@click.option("--batch-rows", default=1, envvar="TEST_BATCH_ROWS")
def print_batch_rows(batch_rows):
    click.echo(batch_rows)


@pytest.mark.parametrize(
    ("args", "variable", "expected"), [([], None, 2), ([], "3", 3), (["--batch-rows=4"], "3", 4)]
)
def test_flag_overrides_variable_and_file(tmp_path, args, variable, expected):
    path = tmp_path / "settings.toml"
    path.write_bytes(b"\xef\xbb\xbfbatch-rows = 2\r\n")
    env = {"TEST_CONFIG": str(path), "TEST_BATCH_ROWS": variable}
    assert CliRunner().invoke(print_batch_rows, args, env=env).output == f"{expected}\n"


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"rows = 1", "unknown key 'rows'; the keys are batch_rows"),
        (b"batch_rows = ", "is not valid TOML"),
        (b"# caf\xe9", "is not UTF-8"),
    ],
)
def test_invalid_file_error_names_cause(tmp_path, content, message):
    (tmp_path / "settings.toml").write_bytes(content)
    with pytest.raises(UsageError, match=message):
        read_config_file(tmp_path / "settings.toml", ["batch_rows"])


def test_malformed_notify_url_error_omits_url(monkeypatch):
    monkeypatch.setenv("TEST_NOTIFY_URLS", "json://127.0.0.1/hook, secret")
    with pytest.raises(UsageError, match=r"^address 2 of TEST_NOTIFY_URLS is not an Apprise URL$"):
        get_notify_urls("TEST_NOTIFY_URLS")
