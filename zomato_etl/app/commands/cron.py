"""A workspace's line in the user's crontab. Every other line is kept byte for byte."""

import os
import shlex
import shutil
import subprocess
from pathlib import Path

from etl_common.errors import PipelineError, UsageError
from etl_common.spark.java import find_java
from zomato_etl.app.config.job_config import JobConfig
from zomato_etl.app.config.workspace import CONFIG_VARIABLE, Workspace

_CRON_PATH = "/usr/bin:/bin"


def install_line(config: JobConfig) -> str:
    """Add the workspace's line, or replace it, and return it."""
    workspace = config.workspace
    template = workspace.find_resource("script/crontab").read_text("utf-8-sig").splitlines()
    command = _format_wrapper_path(workspace)
    if workspace.properties_path != workspace.default_properties_path:
        command = f"{CONFIG_VARIABLE}={_quote_path(workspace.properties_path.resolve())} {command}"
    java = find_java(config.environment)
    if java != Path(shutil.which("java", path=_CRON_PATH) or "/").resolve():
        command = f"JAVA_HOME={_quote_path(java.parents[1])} {command}"
    own_lines = [line.replace("{wrapper}", command) for line in template if "{wrapper}" in line]
    _write_crontab([*_partition_lines(workspace)[1], *own_lines])
    return "\n".join(own_lines)


def get_line(workspace: Workspace) -> str:
    """Return the workspace's line."""
    if own_lines := _partition_lines(workspace)[0]:
        return "\n".join(own_lines)
    raise PipelineError(f"no line for {workspace.root}; add one with `zomato cron install`")


def remove_line(workspace: Workspace) -> str:
    """Remove the workspace's line."""
    own_lines, other_lines = _partition_lines(workspace)
    if own_lines:
        _write_crontab(other_lines)
    return "Removed." if own_lines else "There was no line to remove."


def _partition_lines(workspace: Workspace) -> tuple[list[str], list[str]]:
    """Return the crontab's lines that run the whole job in this workspace, and the rest."""
    process = _run_crontab("-l")
    if process.returncode and b"no crontab" not in process.stderr:
        raise PipelineError(f"crontab -l: {os.fsdecode(process.stderr).strip()}")
    lines = list(map(os.fsdecode, process.stdout.splitlines()))
    command_pattern = f" {_format_wrapper_path(workspace)} -m all >"
    own_lines = [
        line for line in lines if command_pattern in line and not line.lstrip().startswith("#")
    ]
    return own_lines, [line for line in lines if line not in own_lines]


def _write_crontab(lines: list[str]) -> None:
    """Replace the crontab."""
    process = _run_crontab("-", os.fsencode("".join(f"{line}\n" for line in lines)))
    if process.returncode:
        raise PipelineError(f"crontab: {os.fsdecode(process.stderr).strip()}")


def _run_crontab(argument: str, text: bytes = b"") -> subprocess.CompletedProcess[bytes]:
    """Run the crontab program."""
    if not shutil.which("crontab"):
        raise UsageError("no crontab on the PATH: install cron (apt install cron)")
    environment = {**os.environ, "LC_ALL": "C"}
    return subprocess.run(["crontab", argument], input=text, capture_output=True, env=environment)


def _format_wrapper_path(workspace: Workspace) -> str:
    """Return the wrapper's path, quoted for a crontab."""
    return _quote_path(workspace.wrapper_path)


def _quote_path(path: Path) -> str:
    """Quote a path for the shell, and for cron, which reads a bare % as a line break."""
    if not str(path).isprintable():
        raise UsageError(f"{path!r}: cron cannot run a path with control characters")
    return shlex.quote(str(path)).replace("%", r"\%")
