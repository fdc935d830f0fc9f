"""`--dry-run`: describe a run without executing it."""

from collections.abc import Iterator

from zomato_etl.app.context import SimulationContext
from zomato_etl.app.modules.interface import MODULES
from zomato_etl.app.orchestration.run_lifecycle import RunRequest, format_module_command, plan_run


def simulate_run(context: SimulationContext, request: RunRequest) -> Iterator[str]:
    """Plan `request`, and yield the lines that describe the plan."""
    plan = plan_run(context, request)
    context, modules = plan.context, plan.run.modules
    if not modules:
        yield "Nothing new: a run would do nothing."
        return
    if plan.description:
        yield f"Would {plan.description}."
    for module in modules:
        yield f"Module {module}: {format_module_command(context, module)}"
        yield from (f"  {line}" for line in MODULES[module].describe_plan(context, modules))
    row_count = len(modules) + bool(plan.description)
    yield f"Log: beeline would add {row_count} rows to {context.tables.log.name}."
