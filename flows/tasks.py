"""The tasks that every flow shares. They are few and coarse: Dask schedules the units."""

from collections.abc import Callable
from contextlib import ExitStack
from contextvars import ContextVar
from pathlib import Path, PurePath
from typing import Any

import xarray as xr
from prefect import flow, get_client, get_run_logger, task
from prefect.cache_policies import NO_CACHE
from prefect.exceptions import CancelledRun
from prefect.runtime import deployment, flow_run
from prefect.states import Cancelled

from nnscale_dask.io.paths import storage_faults
from nnscale_dask.jobs.cluster import ClusterSettings
from nnscale_dask.jobs.job import Job

from . import execution
from .artifacts import ProgressArtifact, publish_link

_RESUME = "Finished work is saved: a run with the same parameters resumes it."
# The command opens its job before Prefect starts, so that bad input fails at once. The flow carries on with it.
open_job: ContextVar[Job | None] = ContextVar("open_job", default=None)
# The store is the only cache, so Prefect need neither hash inputs nor keep results.
stage: Any = task(persist_result=False, cache_policy=NO_CACHE)


def _mark_cancellation(_: Any, run: Any, state: Any) -> None:
    """A flow that stops itself can only fail."""
    if isinstance(state.result(raise_on_failure=False), CancelledRun):
        with get_client(sync_client=True) as client:
            client.set_flow_run_state(run.id, Cancelled(message=_RESUME), force=True)


job_flow: Any = flow(
    persist_result=False,
    flow_run_name=lambda: PurePath(flow_run.parameters["store"]).name,
    on_failure=[_mark_cancellation],
)


@stage
def plan(make_job: Callable[[], Job], store: str, resources: ExitStack) -> Job:
    if job := open_job.get():
        return job
    # A deployed run starts in a temporary folder, and a store there would be deleted with it.
    if deployment.id and "://" not in store and not Path(store).expanduser().is_absolute():
        raise ValueError(f"A deployed run needs an absolute store path, but got {store}.")
    job = make_job()
    job.use_store(store)
    return resources.enter_context(job)


@stage
def compute(job: Job, cluster: ClusterSettings) -> None:
    if not job.is_computed:
        with ProgressArtifact() as progress:
            execution.compute(job, cluster.or_default(), publish_link, progress.update)


@stage
def aggregate(job: Job) -> xr.Dataset:
    return job.finish()


def run_stages(
    make_job: Callable[[], Job], store: str, cluster: ClusterSettings, last_stage: str = "aggregate"
) -> xr.Dataset:
    try:
        with ExitStack() as resources, storage_faults():
            job = plan(make_job, store, resources)
            compute(job, cluster)
            return aggregate.with_options(name=last_stage)(job)
    except ValueError:
        raise
    except BaseException:
        get_run_logger().warning(_RESUME)
        raise
