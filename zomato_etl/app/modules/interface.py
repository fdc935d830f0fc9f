"""The interface that the three modules of the job implement."""

from collections.abc import Iterator
from typing import Protocol

from zomato_etl.app.context import JobContext, SimulationContext
from zomato_etl.app.modules import convert_json, load_hive, load_summary
from zomato_etl.app.state.runs import Run


class Module(Protocol):
    """A step of the job. It derives its work from the state, so it can be repeated."""

    def has_pending_work(self, context: JobContext) -> bool:
        """Return whether `run_module` would change anything. No JVM is started."""

    def describe_plan(self, context: SimulationContext, modules: list[int]) -> Iterator[str]:
        """Yield the actions that the module would take in a run of `modules`."""

    def run_module(self, context: JobContext, run: Run) -> list[str]:
        """Do the work. Return the command that the wrapper must run to complete it, if any."""


MODULES: dict[int, Module] = {1: convert_json, 2: load_hive, 3: load_summary}
