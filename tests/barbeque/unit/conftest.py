import pytest


@pytest.fixture
def write_file(tmp_path):
    def write_job(text, name="job.yml", encoding="utf-8"):
        (tmp_path / name).write_text(text, encoding)
        return tmp_path / name

    return write_job
