"""The execution order of several jobs."""

from collections.abc import Sequence
from dataclasses import replace
from graphlib import CycleError, TopologicalSorter

from barbeque.config.models import DAY_COLUMN, REBUILD_SUFFIX, Job
from etl_common.errors import UsageError


def sort_by_dependency(jobs: Sequence[Job], project: str | None) -> list[Job]:
    """Sort `jobs` so that each follows its dependencies. `project` is the default project."""
    jobs_by_target: dict[str, Job] = {}
    for job in jobs:
        target_key = job.target.get_comparison_key(project)
        if job.source.get_comparison_key(project) in (target_key, target_key + REBUILD_SUFFIX):
            raise UsageError(
                f"{job.path}: name: the target {job.target} is the source; "
                "choose another name or target_dataset"
            )
        if (other_job := jobs_by_target.setdefault(target_key, job)) is not job:
            raise UsageError(f"{job.path}: name: {other_job.path} also writes {job.target}")
    sorter: TopologicalSorter[Job] = TopologicalSorter({job: [] for job in jobs})
    for job in jobs:
        sorter.add(job, *(other for other in jobs if depends_on(job, other, project)))
    try:
        sorted_jobs = list(sorter.static_order())
    except CycleError as error:
        cycle = " -> ".join(str(job.path) for job in error.args[1])
        raise UsageError(f"table: these jobs form a dependency cycle: {cycle}") from None
    return [
        replace(job, partition_field=job.partition_field or DAY_COLUMN)
        if job.source.get_comparison_key(project) in jobs_by_target
        else job
        for job in sorted_jobs
    ]


def depends_on(job: Job, other_job: Job, project: str | None) -> bool:
    """Return whether `job` reads the target of `other_job`, as its source or in a subquery."""
    return job.path != other_job.path and (
        job.source.get_comparison_key(project) == other_job.target.get_comparison_key(project)
        or job.references_table(other_job.target)
    )
