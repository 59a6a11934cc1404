"""The tasks that every flow shares. They are few and coarse: Dask schedules the units."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from pathlib import Path
from typing import Generic

from prefect import Task, get_run_logger
from prefect.cache_policies import NO_CACHE
from prefect.client.schemas import State, TaskRun
from prefect.context import FlowRunContext
from prefect.runtime import deployment

from nnscale_dask.interface import Interface, speaking_to
from nnscale_dask.io.store.zarr_store import Store
from nnscale_dask.jobs.job import Job, Result
from nnscale_dask.pairwise.reduction import active_client
from nnscale_dask.paths import Location, UnreachableError, storage_faults
from nnscale_dask.specs.cluster import ClusterSettings, load_cluster

from . import execution
from .artifacts import ProgressArtifact, publish_link
from .job_flow import RESUME

_PAUSE_GROWTH = 3


@dataclass
class Handover(Generic[Result]):
    """A command opens its job before Prefect starts, so that bad input fails at once. The flow carries on with it."""

    job: Job[Result]
    result: Result | None = None
    fault: BaseException | None = None  # If Prefect fails while reporting this, it raises its own error.


handover: ContextVar[Handover | None] = ContextVar("handover", default=None)


class _Stages(ExitStack, Generic[Result]):
    """They share one open job. A fault closes it, and the retry opens it afresh from its store."""

    def __init__(
        self,
        make_job: Callable[[], Job[Result]],
        store: Location,
        cluster: ClusterSettings,
        report: Callable[[Store, Result], None],
    ) -> None:
        super().__init__()
        self._make_job, self._store, self._cluster, self._report = make_job, store, cluster, report
        self._given = handover.get()
        self._job: Job[Result] | None = self._given.job if self._given else None
        self._has_opened = False

    @contextmanager
    def _open_job(self) -> Iterator[Job[Result]]:
        try:
            with storage_faults():
                if self._job is None:
                    job = self._make_job()
                    job.use_store(self._store)
                    self._job, self._has_opened = self.enter_context(job), True
                yield self._job
        except Exception as fault:
            self._job = None
            self.close()
            if isinstance(fault, UnreachableError) and self._has_opened:
                raise OSError(str(fault)) from None
            raise

    def _compute(self, job: Job[Result]) -> None:
        if not job.is_computed:
            with ProgressArtifact() as progress:
                execution.compute(job, self._cluster, publish_link, progress.update)

    def plan(self) -> None:
        with self._open_job():
            pass

    def compute(self) -> None:
        with self._open_job() as job:
            self._compute(job)

    def finish(self) -> None:
        with self._open_job() as job:
            self._compute(job)  # A retry may find a unit damaged.
            result = job.finish()
            if self._given:
                self._given.result = result
            assert job.store is not None
            self._report(job.store, result)


def _is_fault(task: Task, task_run: TaskRun, state: State) -> bool:
    """Bad input, a bug or a cancellation would only happen again."""
    return isinstance(state.data, OSError | MemoryError)


def _run_stage(name: str, stage: Callable[[], None], cluster: ClusterSettings) -> None:
    retries = 0 if handover.get() else cluster.retries  # A command's user is told of a fault at once.
    Task(
        lambda: stage(),
        name=name,
        retries=retries,
        retry_delay_seconds=[cluster.retry_seconds * _PAUSE_GROWTH**retry for retry in range(retries)],
        retry_condition_fn=_is_fault,
        # The store is the only cache, so Prefect need neither hash inputs nor keep results.
        persist_result=False,
        cache_policy=NO_CACHE,
    )()


def interface() -> Interface:
    """How the running flow was started, and so how its messages should name a setting."""
    if handover.get():
        return "command"
    context = FlowRunContext.get()
    return "form" if context and context.flow_run and context.flow_run.deployment_id else "python"


def run_stages(
    make_job: Callable[[], Job[Result]],
    store: Location,
    cluster: ClusterSettings,
    last_stage: str = "aggregate",
    report: Callable[[Store, Result], None] = lambda *_: None,
) -> str:
    """Finish the job, have `report` publish its result, and return the store's full path."""
    given = handover.get()
    # A deployed run starts in a temporary folder, and a store there would be deleted with it.
    if deployment.id and not given and "://" not in str(store) and not Path(store).expanduser().is_absolute():
        raise ValueError(f"A deployed run needs an absolute store path, but got {store}.")
    if not (given or active_client()):
        cluster = load_cluster(**cluster.model_dump(exclude_defaults=True))
    try:
        with speaking_to(interface()), _Stages(make_job, store, cluster, report) as stages:
            _run_stage("plan", stages.plan, cluster)
            _run_stage("compute", stages.compute, cluster)
            _run_stage(last_stage, stages.finish, cluster)
    except BaseException as fault:
        if given:
            given.fault = fault
        if not isinstance(fault, ValueError):
            get_run_logger().warning(RESUME)
        raise
    return str(Store(store))
