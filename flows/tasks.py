"""The tasks that every flow shares. They are few and coarse: Dask schedules the units."""

from collections.abc import Callable
from contextlib import ExitStack
from typing import Any

import xarray as xr
from prefect import task
from prefect.cache_policies import NO_CACHE

from nnscale_dask.jobs.cluster import ClusterSettings
from nnscale_dask.jobs.runner import Job

from . import execution
from .artifacts import ProgressArtifact, publish_link

# The store is the only cache, so Prefect need neither hash inputs nor keep results.
stage: Any = task(persist_result=False, cache_policy=NO_CACHE)


@stage
def plan(make_job: Callable[[], Job], resources: ExitStack) -> Job:
    return resources.enter_context(make_job())


@stage
def compute(job: Job, cluster: ClusterSettings) -> None:
    if not job.is_computed:
        with ProgressArtifact() as progress:
            execution.compute(job, cluster, publish_link, progress.update)


@stage
def aggregate(job: Job) -> xr.Dataset:
    return job.finish()


def run_stages(
    make_job: Callable[[], Job], cluster: ClusterSettings, last_stage: str = "aggregate"
) -> xr.Dataset:
    with ExitStack() as resources:
        job = plan(make_job, resources)
        compute(job, cluster)
        return aggregate.with_options(name=last_stage)(job)
