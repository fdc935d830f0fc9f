import pytest

from etl_common.errors import PipelineError
from etl_common.versioned_state import CorruptStateError, read_format_version


def test_older_version_is_returned_for_migration():
    assert read_format_version(b'{"version": 1, "other": []}', "state.json", 2) == 1


def test_newer_version_is_rejected():
    with pytest.raises(PipelineError, match=r"state\.json has format version 3.*up to 2"):
        read_format_version(b'{"version": 3}', "state.json", 2)


def test_truncated_state_is_corrupt():
    with pytest.raises(CorruptStateError, match=r"state\.json is corrupt"):
        read_format_version(b'{"version"', "state.json", 2)
