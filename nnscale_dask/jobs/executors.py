"""Where units run: on local threads, or on a Dask cluster whose workers come and go."""

import pickle
import time
import uuid
from collections.abc import Callable, Collection, Hashable, Iterable
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from contextlib import suppress
from typing import TYPE_CHECKING, Protocol, Self, TypeVar

from .job import Job, Unit
from .workers import check_workers, resume_pausing, stop_pausing

if TYPE_CHECKING:
    import distributed

_UNITS_PER_THREAD = 3  # Enough to keep a worker busy while the driver saves.
_FETCH_SECONDS = 180  # A finished unit is computed again if its worker is cut off just then.
_LOST = "The Dask scheduler was lost, or it cancelled the work"
_CLOSING_SECONDS = 2


class Pending(Protocol):
    """A unit's future."""

    def add_done_callback(self, fn: Callable[[Self], object]) -> None: ...


_Future = TypeVar("_Future", bound=Pending)


class Executor(Protocol[_Future]):
    n_threads: int
    capacity: int  # Units in flight.

    def check(self, patience: float) -> None: ...
    def describe(self) -> str: ...
    def submit(self, unit: Unit) -> _Future: ...
    def result(self, future: _Future) -> object: ...
    def close(self, futures: Iterable[_Future]) -> None: ...


class Threads:
    def __init__(self, n_threads: int) -> None:
        self.n_threads, self.capacity = n_threads, _UNITS_PER_THREAD * n_threads
        # The threads of `_graphs` only wait; every task of theirs runs on `_functions`.
        self._functions, self._graphs = ThreadPoolExecutor(n_threads), ThreadPoolExecutor(n_threads)

    def check(self, patience: float) -> None:
        pass

    def describe(self) -> str:
        return ""

    def submit(self, unit: Unit) -> Future[object]:
        if hasattr(unit.work, "dask"):
            from dask.threaded import get  # Given its name, Dask would first import distributed.

            return self._graphs.submit(unit.work.compute, scheduler=get, pool=self._functions)
        return self._functions.submit(unit.work, *unit.inputs)

    def result(self, future: Future[object]) -> object:
        return future.result()

    def close(self, futures: Iterable[Future[object]]) -> None:
        # Functions first, which ends a running graph after its present tasks. Ctrl-C waits for neither.
        self._functions.shutdown(wait=False, cancel_futures=True)
        self._graphs.shutdown(wait=False, cancel_futures=True)


class Cluster:
    """Its faults are OSError: the job is sound, and can be resumed."""

    def __init__(self, client: "distributed.Client", job: Job, wait_seconds: float) -> None:
        from .batch import jobs_of

        self._batch_jobs, self._run = jobs_of(client), uuid.uuid4().hex
        self._client, self._job, self._wait_seconds = client, job, wait_seconds
        self._checked: set[str] = set()
        self._present: set[str] = set()
        self._inputs: dict[Hashable, distributed.Future] = {}
        self._staffed = time.monotonic()
        self.n_threads, self.capacity = 0, 0

    @property
    def _is_connected(self) -> bool:
        return self._client.status == "running"

    def check(self, patience: float) -> None:
        """Newcomers are checked here, before any result of theirs is saved."""
        if self._batch_jobs:
            self._batch_jobs.check()
        try:
            threads = self._client.nthreads(callback_timeout=patience) if self._is_connected else {}
            if newcomers := threads.keys() - self._checked:
                passed = check_workers(self._client, newcomers, self._job.try_storage, patience)
                self._checked |= passed
                self._on_workers(stop_pausing, passed, patience)
        except (OSError, CancelledError):
            raise ConnectionError(_LOST) from None
        except Exception:
            if self._is_connected:  # A closing client raises all sorts.
                raise
        if not self._is_connected:
            raise ConnectionError(_LOST)
        self._present, self.n_threads = set(threads), sum(threads.values())
        self.capacity = _UNITS_PER_THREAD * self.n_threads + 2
        if threads:
            self._staffed = time.monotonic()
        elif time.monotonic() - self._staffed > self._wait_seconds:
            raise TimeoutError(
                f"The cluster has had no worker for {self._wait_seconds:g} s (wait_seconds). "
                + (f"It has {jobs}" if (jobs := self._jobs()) else "They may be queued, or short of memory")
            )

    def _jobs(self) -> str:
        return self._batch_jobs.describe() if self._batch_jobs else ""

    def describe(self) -> str:
        n_workers = len(self._present)
        workers = {0: "", 1: "1 worker"}.get(n_workers, f"{n_workers:,} workers")
        return ", ".join(filter(None, [workers, self._jobs()]))

    def _on_workers(self, action: Callable[..., None], addresses: Collection[str], patience: float) -> None:
        """One that has left is passed over."""
        self._client.sync(
            self._client.run,
            action,
            self._run,
            workers=list(addresses),
            on_error="ignore",
            callback_timeout=patience,
        )

    def _sent(self, value: Hashable) -> "distributed.Future":
        """As a task's result, and not scattered, it survives the loss of the workers that hold it."""
        if value not in self._inputs:
            key = f"input-{uuid.uuid4().hex}"
            self._inputs[value] = self._client.submit(pickle.loads, pickle.dumps(value), key=key)
        return self._inputs[value]

    def submit(self, unit: Unit) -> "distributed.Future":
        import dask

        if not self._is_connected:
            raise ConnectionError(_LOST)
        # A table that was read here has no other way to the workers.
        with dask.config.set({"distributed.admin.large-graph-warning-threshold": "1TB"}):
            if hasattr(unit.work, "dask"):
                # Graphs finish in turn and not all at once, so that a kill loses little.
                return self._client.compute(unit.work, fifo_timeout="0 ms")
            key = f"{unit.label}-{uuid.uuid4().hex}"
            return self._client.submit(unit.work, *map(self._sent, unit.inputs), key=key)

    def result(self, future: "distributed.Future") -> object:
        from distributed import KilledWorker

        try:
            return future.result(_FETCH_SECONDS)
        except KilledWorker:
            raise OSError("Workers keep dying on the same unit, most often for lack of memory") from None
        except (CancelledError, TimeoutError):
            raise ConnectionError(_LOST) from None

    def close(self, futures: Iterable["distributed.Future"]) -> None:
        for future in futures:
            future.release()
        if self._is_connected:
            with suppress(Exception):  # Whatever ended the run is the fault to report.
                self._on_workers(resume_pausing, self._checked & self._present, _CLOSING_SECONDS)
