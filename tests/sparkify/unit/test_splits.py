import gzip

import pytest

from sparkify.ingestion import splits
from sparkify.ingestion.change_set import combine_results
from sparkify.ingestion.decoding import DecodingRules
from sparkify.ingestion.discovery import InputFile
from sparkify.ingestion.scheduling import decode_files
from sparkify.lake.parts import PartStore
from sparkify.storage.local import LocalStorage
from tests.sparkify.helpers import encode_record, make_play, make_plays


def decode_file(path):
    storage = LocalStorage(str(path.parent))
    files = [InputFile(path.name, "log_data", storage.list_files()[path.name], 1)]
    outputs = decode_files(files, storage, PartStore(storage), DecodingRules(2**50), None, 1)
    return combine_results(files, (result for result, _ in outputs))


@pytest.mark.parametrize("split_bytes", [1500, 1501, 2048, 5000])
@pytest.mark.parametrize("name", ["big.json", "big.json.gz"])
def test_dividing_a_file_keeps_every_row_and_line_number(tmp_path, monkeypatch, split_bytes, name):
    monkeypatch.setattr(splits, "SPLIT_BYTES", split_bytes)
    monkeypatch.setattr(splits, "BLOCK_BYTES", 900)
    lines = [b"bad" if index % 7 == 0 else make_play(title="x" * index) for index in range(1, 100)]
    content = b"\n".join(map(encode_record, lines))
    (tmp_path / name).write_bytes(gzip.compress(content) if name.endswith("gz") else content)
    decoded = decode_file(tmp_path / name)
    assert decoded.deliveries[1].row_count == 85
    assert [reject.line for reject in decoded.rejects] == list(range(7, 100, 7))


def test_one_line_that_spans_several_splits_is_read_once(tmp_path, monkeypatch):
    monkeypatch.setattr(splits, "SPLIT_BYTES", 1000)
    (tmp_path / "stream.json").write_bytes(b"".join(map(encode_record, make_plays(20))))
    decoded = decode_file(tmp_path / "stream.json")
    assert (decoded.deliveries[1].row_count, decoded.rejects) == (20, [])


def test_overlong_line_makes_the_file_unreadable(tmp_path, monkeypatch):
    monkeypatch.setattr(splits, "SPLIT_BYTES", 1000)
    monkeypatch.setattr(splits, "MAX_LINE_BYTES", 1000)
    (tmp_path / "array.json").write_bytes(encode_record(make_plays(20)))
    assert decode_file(tmp_path / "array.json").errors[1].startswith("array.json: a line is longer")
