"""The `--config` file."""

import pytest

from barbeque.commands.demo import SAMPLE_JOB
from tests.barbeque.support import run_bbq


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("colour = 1", "unknown key 'colour'"),
        ("project = 1", "$.project"),
        ("max-bytes = 0", "--max-bytes: '0' is not a size"),
        ("", "--endpoint: 'nowhere' is not"),
        ("notify_urls = ['nowhere']", "address 1 of notify_urls"),
    ],
)
def test_invalid_setting_is_rejected(write_file, text, message):
    path = write_file(f"endpoint = 'nowhere'\n{text}", "bbq.toml")
    assert message in run_bbq("sync", SAMPLE_JOB, "--config", path, exit_code=2).stderr


def test_flag_overrides_file(write_file):
    path = write_file("max_bytes = 0", "bbq.toml")
    assert "SELECT" in run_bbq(SAMPLE_JOB, "--sql", "--config", path, "--max-bytes=1GB").stdout
