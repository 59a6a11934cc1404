"""The tasks that every flow shares. They are few and coarse: Dask schedules the units."""

from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import xarray as xr
from prefect import task
from prefect.cache_policies import NO_CACHE
from prefect.runtime import deployment

from nnscale_dask.jobs.cluster import ClusterSettings
from nnscale_dask.jobs.runner import Job

from . import execution
from .artifacts import ProgressArtifact, publish_link

# The store is the only cache, so Prefect need neither hash inputs nor keep results.
stage: Any = task(persist_result=False, cache_policy=NO_CACHE)


@stage
def plan(make_job: Callable[[], Job], store: str, resources: ExitStack) -> Job:
    # A deployed run starts in a temporary folder, and a store there would be deleted with it.
    if deployment.id and not Path(store).is_absolute():
        raise ValueError(f"A deployed run needs an absolute store path, but got {store}.")
    job = make_job()
    job.use_store(store)
    return resources.enter_context(job)


@stage
def compute(job: Job, cluster: ClusterSettings) -> None:
    if not job.is_computed:
        with ProgressArtifact() as progress:
            execution.compute(job, cluster, publish_link, progress.update)


@stage
def aggregate(job: Job) -> xr.Dataset:
    return job.finish()


def run_stages(
    make_job: Callable[[], Job], store: str, cluster: ClusterSettings, last_stage: str = "aggregate"
) -> xr.Dataset:
    with ExitStack() as resources:
        job = plan(make_job, store, resources)
        compute(job, cluster)
        return aggregate.with_options(name=last_stage)(job)
