import os

import pytest

from etl_common.errors import UsageError
from etl_common.sandbox import rabbitmq
from etl_common.sandbox.installation import ensure_installed


@pytest.fixture
def search_directory(monkeypatch, tmp_path):
    """The only directory on the PATH of a machine without RabbitMQ or conda."""
    monkeypatch.setattr(rabbitmq, "_SYSTEM_DIRECTORIES", ())
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.setenv("PATH", str(tmp_path))
    return tmp_path


def write_script(path, text):
    path.write_text(f"#!/bin/sh\nPATH={os.defpath}\n{text}\n")
    path.chmod(0o755)


def install_server(directory):
    directory.mkdir()
    (directory / "server").touch()


def install_partially(directory):
    install_server(directory)
    (directory / "partial").touch()
    raise KeyboardInterrupt


def test_interrupted_installation_is_repeated(tmp_path):
    directory = tmp_path / "1.0"
    with pytest.raises(KeyboardInterrupt):
        ensure_installed("service", directory, "server", install_partially)
    assert ensure_installed("service", directory, "server", install_server) == directory / "server"
    assert {path.name for path in directory.iterdir()} == {"finished", "server"}


def test_completed_installation_is_reused(tmp_path):
    installed_directories = []
    ensure_installed("service", tmp_path / "1.0", "server", install_server)
    ensure_installed("service", tmp_path / "1.0", "server", installed_directories.append)
    assert installed_directories == []


def test_installation_without_its_executable_is_repeated(tmp_path):
    ensure_installed("service", tmp_path / "1.0", "server", install_server).unlink()
    assert ensure_installed("service", tmp_path / "1.0", "server", install_server).exists()


def test_error_names_what_to_install_without_rabbitmq_or_conda(search_directory):
    with pytest.raises(UsageError, match="apt install rabbitmq-server"):
        rabbitmq.install_server()


def test_system_rabbitmq_is_preferred(search_directory):
    write_script(search_directory / "rabbitmq-server", "")
    assert rabbitmq.install_server() == search_directory / "rabbitmq-server"


def test_conda_error_is_reported(search_directory):
    write_script(search_directory / "micromamba", "echo no space >&2; exit 1")
    with pytest.raises(UsageError, match="no space"):
        rabbitmq.install_server()
