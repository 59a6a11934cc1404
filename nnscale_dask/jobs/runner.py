"""The one runner: it keeps a window of a job's units in flight, and saves their receipts."""

import math
import time
from collections.abc import Callable
from contextlib import suppress
from queue import Empty, SimpleQueue
from typing import TypeVar

from ..cores import thread_count
from ..pairwise.reduction import active_client
from ..paths import storage_faults
from .executors import Cluster, Executor, Pending, Threads
from .job import Job, Progress, Unit

_Future = TypeVar("_Future", bound=Pending)
# Receipts are saved together, so the store's cost does not grow with the number of workers.
_SAVE_SECONDS = 0.5
_CHECK_SECONDS, _LAST_CHECK_SECONDS = 60, 2  # For a cluster to answer.


class _Meter:
    """Time left, from the pace since the first receipt; what came before was starting up."""

    def __init__(self, job: Job) -> None:
        self._job = job
        self._first: tuple[float, float] | None = None

    def note_receipt(self) -> None:
        self._first = self._first or (time.monotonic(), self._job.work().done)

    def read(self, n_threads: int, cluster: str = "") -> Progress:
        done, total, detail = self._job.work()
        seconds_left = 0.0 if self._job.is_computed else None
        if n_threads and self._first and done > self._first[1]:
            seconds_left = (time.monotonic() - self._first[0]) * (total - done) / (done - self._first[1])
        return Progress(float(done / total), detail, seconds_left, n_threads > 0, cluster)


@storage_faults()
def run_units(
    job: Job,
    on_progress: Callable[[Progress], None] = lambda _: None,
    n_jobs: int | None = None,
    wait_seconds: float = math.inf,
) -> None:
    """Compute what is missing, on the active Dask client if there is one, waiting this long for a worker."""
    if client := active_client():
        _run(job, Cluster(client, job, wait_seconds), on_progress)
    else:
        _run(job, Threads(thread_count(n_jobs)), on_progress)


def _run(job: Job, executor: Executor[_Future], on_progress: Callable[[Progress], None]) -> None:
    meter = _Meter(job)
    live: dict[_Future, Unit] = {}
    finished: SimpleQueue[_Future] = SimpleQueue()

    def save() -> float:
        executor.check(_CHECK_SECONDS)
        progress = meter.read(executor.n_threads, executor.describe())
        job.save(progress)
        on_progress(progress)
        return time.monotonic() + _SAVE_SECONDS

    try:
        due = save()
        while not job.is_computed:
            while len(live) < executor.capacity and (unit := job.next_unit(max(executor.n_threads, 1))):
                future = executor.submit(unit)
                live[future] = unit
                future.add_done_callback(finished.put)
            assert live, "an unfinished job has no unit left"
            with suppress(Empty):
                future = finished.get(timeout=max(0, due - time.monotonic()))
                live.pop(future).on_receipt(executor.result(future))
                meter.note_receipt()
            if job.is_computed or time.monotonic() >= due:
                due = save()
    except BaseException:
        with suppress(Exception):
            executor.check(_LAST_CHECK_SECONDS)  # If it fails, an unfit worker may have sent these receipts.
            job.save(meter.read(1))
        raise
    finally:
        executor.close(live)
