"""`zomato rollback`, `withdraw` and `rebuild`, which the wrapper runs under its lock."""

import os
from collections.abc import Sequence
from typing import NoReturn

from zomato_etl.app.config.workspace import PACKAGED_WRAPPER, Workspace


def execute_wrapper(workspace: Workspace, operation: str, options: Sequence[str]) -> NoReturn:
    """Replace this process by the wrapper, so that signals and the exit code are the wrapper's."""
    arguments = ["bash", str(PACKAGED_WRAPPER), "-m", "all", "--operation", operation, *options]
    os.execvpe("bash", arguments, {**os.environ, **workspace.variables})
