import os

from schema_consumer.bigquery.deletion_log import DeletionLog
from tests.schema_consumer.support import read_version_1_state


def test_version_1_deletion_record_is_read(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    path = tmp_path / read_version_1_state()["deletion_record"]
    path.parent.mkdir(parents=True)
    path.touch()
    os.utime(path, (1000, 1000))
    log = DeletionLog("https://bigquery.googleapis.com/shop")
    assert log.get_deletion_time("datasets/release_one/tables/t") == 1000
