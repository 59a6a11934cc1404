"""The tasks that every flow shares. They are few and coarse: Dask schedules the units."""

from collections.abc import Callable
from contextlib import ExitStack
from contextvars import ContextVar
from dataclasses import dataclass
from pathlib import Path, PurePath
from typing import Any

from prefect import flow, get_client, get_run_logger, task
from prefect.cache_policies import NO_CACHE
from prefect.exceptions import CancelledRun
from prefect.runtime import deployment, flow_run
from prefect.states import Cancelled

from nnscale_dask.interface import speaking_to
from nnscale_dask.jobs.job import Job, Result
from nnscale_dask.paths import storage_faults
from nnscale_dask.specs.cluster import ClusterSettings, load_cluster

from . import execution
from .artifacts import ProgressArtifact, publish_link

_RESUME = "Finished work is saved: a run with the same parameters resumes it."


@dataclass
class Handover:
    """A command opens its job before Prefect starts, so that bad input fails at once. The flow carries on with it."""

    job: Job
    result: Any = None
    fault: BaseException | None = None  # If Prefect fails while reporting this, it raises its own error.


handover: ContextVar[Handover | None] = ContextVar("handover", default=None)
# The store is the only cache, so Prefect need neither hash inputs nor keep results.
stage: Any = task(persist_result=False, cache_policy=NO_CACHE)


def _mark_cancellation(_: Any, run: Any, state: Any) -> None:
    """A flow that stops itself would stay Cancelling, or fail."""
    if state.is_cancelling() or isinstance(state.result(raise_on_failure=False), CancelledRun):
        with get_client(sync_client=True) as client:
            client.set_flow_run_state(run.id, Cancelled(message=_RESUME), force=True)


job_flow: Any = flow(
    persist_result=False,
    flow_run_name=lambda: PurePath(flow_run.parameters["store"].strip()).name,
    on_failure=[_mark_cancellation],
    on_cancellation=[_mark_cancellation],
)


@stage
def plan(make_job: Callable[[], Job], store: str, resources: ExitStack) -> Job:
    if given := handover.get():
        return given.job
    # A deployed run starts in a temporary folder, and a store there would be deleted with it.
    if deployment.id and "://" not in store and not Path(store).expanduser().is_absolute():
        raise ValueError(f"A deployed run needs an absolute store path, but got {store}.")
    with speaking_to("form"):
        job = make_job()
    job.use_store(store)
    return resources.enter_context(job)


@stage
def compute(job: Job, cluster: ClusterSettings) -> None:
    if not job.is_computed:
        with ProgressArtifact() as progress:
            execution.compute(job, cluster, publish_link, progress.update)


@stage
def aggregate(job: Job[Result]) -> Result:
    return job.finish()


def run_stages(
    make_job: Callable[[], Job[Result]], store: str, cluster: ClusterSettings, last_stage: str = "aggregate"
) -> Result:
    given, store = handover.get(), store.strip()  # Enter in a form's box adds a line break.
    try:
        with ExitStack() as resources, storage_faults():
            job = plan(make_job, store, resources)
            compute(job, cluster if given else load_cluster(**cluster.model_dump(exclude_defaults=True)))
            result = aggregate.with_options(name=last_stage)(job)
    except BaseException as fault:
        if given:
            given.fault = fault
        if not isinstance(fault, ValueError):
            get_run_logger().warning(_RESUME)
        raise
    if given:
        given.result = result
    return result
