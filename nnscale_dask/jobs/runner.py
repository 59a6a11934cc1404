"""The one runner: it keeps a window of a job's units in flight, on Dask or on local threads."""

import itertools
import json
import pickle
import time
import uuid
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from functools import cache
from queue import Empty, SimpleQueue
from typing import Any, NamedTuple, Self

import xarray as xr

from ..core.threads import thread_count
from ..io.store import Location, Store
from ..pairwise.reduction import active_client

_REPORT_SECONDS = 0.5


@dataclass(frozen=True)
class Unit:
    """Work that may safely run twice."""

    label: str  # Its name on the dashboard.
    work: Any  # A function of `inputs`, or a dask.delayed graph.
    on_receipt: Callable[[Any], None]  # Runs in the driver.
    inputs: tuple[Any, ...] = ()  # Large objects, sent to a cluster once for all units.


class Work(NamedTuple):
    done: float
    total: float  # In the same arbitrary measure; an estimate that may change.
    detail: str


class Progress(NamedTuple):
    fraction: float
    detail: str
    seconds_left: float | None


class Job(ABC):
    """Constructing a job checks its input. Entering it locks the store, then creates or resumes it."""

    store: Store | None = None
    attributes: dict[str, Any]  # What the store will say about its origin.

    def use_store(self, location: Location | None, default_name: str = "") -> Store:
        """Write to `location`; if None, to the first free or resumable store under the default name."""
        if location is not None:
            self.store = Store(location)
            return self.store
        for number in itertools.count(1):
            self.store = Store(f"{default_name}{f'-{number}' * (number > 1)}.zarr")
            with suppress(ValueError):
                self._check_store()
                break
        assert self.store is not None
        return self.store

    def _conflict(self, stored: dict[str, Any]) -> str | None:
        """What keeps this job from resuming a store of its kind that has these attributes."""
        old, new = json.loads(stored["spec"]), json.loads(self.attributes["spec"])
        edited = (
            "its input has changed"
            if stored.get("input_stamps") != self.attributes.get("input_stamps")
            else None
        )
        return next((f"its {key} is {old.get(key)}" for key in new if old.get(key) != new[key]), edited)

    def _check_store(self) -> None:
        if self.store and (stored := self.store.attributes()):
            is_same_kind = stored["kind"] == self.attributes["kind"]
            if conflict := self._conflict(stored) if is_same_kind else f"it is a {stored['kind']} store":
                raise ValueError(f"{self.store} holds other results ({conflict}). Choose another path.")

    def warm_up(self) -> None:  # noqa: B027
        """Compile the kernels that workers will need, so that they find them in the cache."""

    def __enter__(self) -> Self:
        with ExitStack() as resources:
            if self.store:
                resources.enter_context(self.store.locked())
                self._check_store()
            self._open(resources)
            self._resources = resources.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._resources.close()

    @abstractmethod
    def _open(self, resources: ExitStack) -> None: ...

    @property
    @abstractmethod
    def is_computed(self) -> bool:
        """Whether every unit has its receipt."""

    @abstractmethod
    def next_unit(self) -> Unit | None:
        """None when nothing can start now. Receipts may lead to more units."""

    @abstractmethod
    def work(self) -> Work: ...

    @abstractmethod
    def finish(self) -> xr.Dataset:
        """Aggregate the units, and write and return the result."""


class _Executor(NamedTuple):
    submit: Callable[[Unit], Any]
    capacity: Callable[[], int]


@contextmanager
def _threads(n_threads: int) -> Iterator[_Executor]:
    def submit(unit: Unit) -> Any:
        if hasattr(unit.work, "dask"):
            return graphs.submit(unit.work.compute, scheduler="threads", pool=functions)
        return functions.submit(unit.work, *unit.inputs)

    # The threads of `graphs` only wait; every task of theirs runs on `functions`.
    with ThreadPoolExecutor(n_threads) as functions, ThreadPoolExecutor(n_threads) as graphs:
        yield _Executor(submit, lambda: n_threads + 1)


@contextmanager
def _cluster(client: Any) -> Iterator[_Executor]:
    @cache
    def sent(value: Any) -> Any:
        # As a task's result, and not scattered, it survives the loss of the workers that hold it.
        return client.submit(pickle.loads, pickle.dumps(value), key=f"input-{uuid.uuid4().hex}")

    def submit(unit: Unit) -> Any:
        if hasattr(unit.work, "dask"):
            # Graphs finish in turn and not all at once, so that a kill loses little.
            return client.compute(unit.work, fifo_timeout="0 ms")
        return client.submit(unit.work, *map(sent, unit.inputs), key=f"{unit.label}-{uuid.uuid4().hex}")

    yield _Executor(submit, lambda: 3 * sum(client.nthreads().values()) + 2)


class _Meter:
    """Time left, from the pace since the first receipt; what came before was starting up."""

    def __init__(self, job: Job) -> None:
        self._job = job
        self._first: tuple[float, float] | None = None

    def note_receipt(self) -> None:
        self._first = self._first or (time.monotonic(), self._job.work().done)

    def read(self) -> Progress:
        done, total, detail = self._job.work()
        seconds_left = 0.0 if self._job.is_computed else None
        if self._first and done > self._first[1]:
            seconds_left = (time.monotonic() - self._first[0]) * (total - done) / (done - self._first[1])
        return Progress(done / total, detail, seconds_left)


def run_units(
    job: Job, on_progress: Callable[[Progress], None] | None = None, n_jobs: int | None = None
) -> None:
    """Compute what is missing, on the active Dask client if there is one."""
    client, meter = active_client(), _Meter(job)
    live: dict[Any, Unit] = {}
    finished: SimpleQueue[Any] = SimpleQueue()
    with _cluster(client) if client else _threads(thread_count(n_jobs)) as executor:
        reported, capacity = -_REPORT_SECONDS, 1
        try:
            while not job.is_computed:
                if time.monotonic() - reported >= _REPORT_SECONDS:
                    reported, capacity = time.monotonic(), executor.capacity()
                    if on_progress:
                        on_progress(meter.read())
                while len(live) < capacity and (unit := job.next_unit()):
                    future = executor.submit(unit)
                    live[future] = unit
                    future.add_done_callback(finished.put)
                with suppress(Empty):
                    future = finished.get(timeout=_REPORT_SECONDS)
                    live.pop(future).on_receipt(future.result())
                    meter.note_receipt()
        finally:
            for future in live:
                future.cancel()
    if on_progress:
        on_progress(meter.read())
