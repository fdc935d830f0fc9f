import tarfile

import pytest

from sparkify.session import open_lazy_session
from tests.sparkify.helpers import make_play, make_song, write_lines


@pytest.fixture(scope="module")
def spark():
    with open_lazy_session("sail", "") as get_session:
        yield get_session()


@pytest.fixture
def source(tmp_path):
    """An input directory with one song, and one play of it in each of two months."""
    directory = tmp_path / "input"
    write_lines(directory / "song_data/A/B/one.json", make_song())
    write_lines(directory / "log_data/november.json", make_play("2018-11-05 10:00"))
    write_lines(directory / "log_data/december.json", make_play("2018-12-05 10:00"))
    return directory


@pytest.fixture
def lake(tmp_path):
    return tmp_path / "lake"


@pytest.fixture(scope="module")
def real_input(real_data, tmp_path_factory):
    directory = tmp_path_factory.mktemp("real")
    with tarfile.open(real_data / "sparkify.tar.gz") as archive:
        archive.extractall(directory, filter="data")
    return directory
