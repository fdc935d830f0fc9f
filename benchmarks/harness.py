"""Time whole commands side by side and compare their medians.

A pipeline's module has `run_comparisons(scratch_directory, repeat_count)`, which raises
`PipelineError` when its output differs from a baseline's.
"""

import logging
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

from etl_common.errors import PipelineError

log = logging.getLogger(__name__)

PIPELINES = ("zomato", "sparkify", "news", "bbq", "consumer")
BIN = Path(sys.executable).parent
REAL_DATA = Path(__file__).resolve().parents[2] / "shared" / "data"
_SAMPLE_INTERVAL_SECONDS = 0.25


@dataclass(frozen=True)
class Measurement:
    """Wall time, and the peak resident memory of a process with its descendants."""

    seconds: float
    peak_mb: float


@dataclass(frozen=True)
class Comparison:
    """One row of the result. `target` is the minimum ratio of their time to ours."""

    work: str
    baseline: str
    ours: Measurement
    theirs: Measurement
    target: float

    @property
    def ratio(self) -> float:
        """The baseline's time divided by ours."""
        return self.theirs.seconds / self.ours.seconds


def _get_resident_bytes(process: psutil.Process) -> int:
    """Return the RSS of `process`. A JVM's child shares the JVM's memory until exec."""
    try:
        program, parent = process.exe(), process.parent()
        shares_memory = Path(program).name == "java" and parent and parent.exe() == program
        return 0 if shares_memory else process.memory_info().rss
    except psutil.NoSuchProcess:
        return 0


def measure_command(
    command: Sequence[str | Path],
    *,
    cwd: Path | None = None,
    env: Mapping[str, str] | None = None,
    pid_file: Path | None = None,
) -> Measurement:
    """Run `command` to completion. `pid_file` names a server whose memory is included."""
    peak_bytes = 0
    has_exited = threading.Event()

    def sample_memory(root: psutil.Process) -> None:
        """Sample the memory of the process tree."""
        nonlocal peak_bytes
        while not has_exited.wait(_SAMPLE_INTERVAL_SECONDS):
            roots = [root]
            with suppress(psutil.Error, OSError, ValueError):
                roots += [psutil.Process(int(pid_file.read_text()))] if pid_file else []
            with suppress(psutil.Error):
                tree = {
                    process
                    for parent in roots
                    for process in (parent, *parent.children(recursive=True))
                }
                peak_bytes = max(peak_bytes, sum(map(_get_resident_bytes, tree)))

    with tempfile.TemporaryFile("w+", errors="replace") as output:
        started = time.perf_counter()
        child = subprocess.Popen(command, cwd=cwd, env=env, stdout=output, stderr=output)
        threading.Thread(
            target=sample_memory, args=[psutil.Process(child.pid)], daemon=True
        ).start()
        status = child.wait()
        seconds = time.perf_counter() - started
        has_exited.set()
        if status:
            output.seek(0)
            raise PipelineError(f"{command} exited with {status}:\n{output.read()[-3000:]}")
    return Measurement(seconds, peak_bytes / 1e6)


def measure_medians(
    contenders: Mapping[str, Callable[[], Measurement]], repeats: int
) -> dict[str, Measurement]:
    """Run `contenders` round-robin, so that drift affects all equally, and return the medians."""
    results: dict[str, list[Measurement]] = {name: [] for name in contenders}
    for _ in range(repeats):
        for name, contender in contenders.items():
            results[name].append(contender())
            log.info("%s: %.1f s", name, results[name][-1].seconds)
    return {
        name: Measurement(
            statistics.median(run.seconds for run in runs), max(run.peak_mb for run in runs)
        )
        for name, runs in results.items()
    }
