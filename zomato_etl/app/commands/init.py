"""`zomato init`: create a workspace."""

import os
import shlex
import sys
from pathlib import Path

from zomato_etl.app.config.workspace import (
    PACKAGE_DIRECTORY,
    PACKAGED_WRAPPER,
    SAMPLE_DIRECTORY,
    Workspace,
)

_DATA_DIRECTORIES = ("source/json", "source/csv", "archive", "logs", "hive/checks")
_COPIED_FILES = (
    "script/zomato.properties",
    "script/indian_cuisines.txt",
    "spark/jars/README.md",
    "spark/scala/README.md",
)
_OVERRIDE_README = "A file here overrides the packaged file of the same name in {}\n"
_LAUNCHER_TEMPLATE = """\
#!/usr/bin/env bash
# Runs the packaged wrapper on this workspace. See --help.
script_directory=$(dirname -- "$(readlink -f -- "${{BASH_SOURCE[0]}}")")
export ZOMATO_WORKSPACE=$script_directory/../..
export ZOMATO_PYTHON=${{ZOMATO_PYTHON:-{python}}}
exec bash {wrapper} "$@"
"""


def initialize_workspace(workspace: Workspace) -> list[Path]:
    """Create the directories and files that `workspace` lacks, and return the new files."""
    etl_directory = workspace.etl_directory
    for name in _DATA_DIRECTORIES:
        (etl_directory / name).mkdir(parents=True, exist_ok=True)
    launcher = _LAUNCHER_TEMPLATE.format(
        python=shlex.quote(sys.executable), wrapper=shlex.quote(str(PACKAGED_WRAPPER))
    )
    contents = {workspace.wrapper_path: os.fsencode(launcher)}
    for name in _COPIED_FILES:
        contents[etl_directory / name] = (PACKAGE_DIRECTORY / name).read_bytes()
    for name in ("hive/ddl", "hive/dml"):
        readme = _OVERRIDE_README.format(PACKAGE_DIRECTORY / name)
        contents[etl_directory / name / "README.md"] = os.fsencode(readme)
    for sample_path in SAMPLE_DIRECTORY.iterdir():
        contents[workspace.root / SAMPLE_DIRECTORY.name / sample_path.name] = (
            sample_path.read_bytes()
        )

    modes = {workspace.wrapper_path: 0o755, workspace.default_properties_path: 0o600}
    created_paths = [path for path in contents if not os.path.lexists(path)]
    for path in created_paths:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch(modes.get(path, 0o644))
        path.write_bytes(contents[path])
    return created_paths
