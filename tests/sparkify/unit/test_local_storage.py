import pytest

from sparkify.storage.local import LocalStorage


@pytest.mark.parametrize(("byte_count", "expected"), [(0, b""), (2, b"ab"), (9, b"abc")])
def test_read_prefix_stops_at_the_byte_count_or_the_end(tmp_path, byte_count, expected):
    (tmp_path / "a.json").write_bytes(b"abc")
    assert LocalStorage(str(tmp_path)).read_prefix("a.json", byte_count) == expected
