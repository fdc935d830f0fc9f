import pytest

from etl_common.errors import LockHeldError
from etl_common.filesystem import write_atomically
from etl_common.locks import hold_exclusive_lock, hold_shared_lock, is_locked


def test_failed_write_keeps_previous_content(tmp_path):
    (tmp_path / "f").write_text("old")
    with pytest.raises(KeyError), write_atomically(tmp_path / "f") as temporary_path:
        temporary_path.write_text("partial")
        raise KeyError
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


def test_exclusive_lock_has_one_holder(tmp_path):
    with hold_exclusive_lock(tmp_path / "lock"):
        assert is_locked(tmp_path / "lock")
        with pytest.raises(LockHeldError), hold_exclusive_lock(tmp_path / "lock"):
            pass
    assert not is_locked(tmp_path / "lock")


def test_shared_locks_coexist_and_block_exclusive_lock(tmp_path):
    path = tmp_path / "lock"
    with (
        hold_shared_lock(path),
        hold_shared_lock(path),
        pytest.raises(LockHeldError),
        hold_exclusive_lock(path),
    ):
        pass
