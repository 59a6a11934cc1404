"""A job: units of work that may run twice, and the store that remembers them."""

import itertools
import json
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from typing import Any, Generic, NamedTuple, Self, TypeVar

from ..io.store.lease import Lease
from ..io.store.zarr_store import Attributes, Store
from ..paths import Location

Result = TypeVar("Result")
_FILE_SUFFIXES = (".csv", ".tsv", ".xlsx", ".parquet", ".npy", ".json", ".html", ".png")


@dataclass(frozen=True)
class Unit:
    """Work that may safely run twice."""

    label: str  # Its name on the dashboard.
    work: Any  # A function of `inputs`, or a dask.delayed graph.
    on_receipt: Callable[[Any], None]  # Runs in the driver.
    inputs: tuple[Hashable, ...] = ()  # Large objects, sent to a cluster once for all units.


class Work(NamedTuple):
    done: float
    total: float  # In the same arbitrary measure; an estimate that may change.
    detail: str


class Progress(NamedTuple):
    fraction: float
    detail: str
    seconds_left: float | None
    has_workers: bool = True
    cluster: str = ""  # Its workers and batch jobs, in words.


class Job(ABC, Generic[Result]):
    """Constructing a job checks its input. Entering it locks the store, then creates or resumes it."""

    store: Store | None = None
    attributes: Attributes  # What the store will say about its origin.
    try_storage: Callable[[], None] | None = None  # Each worker must pass this, if workers read or write.
    _lease: Lease | None = None

    def use_store(self, location: Location | None, default_name: str = "") -> Store:
        """Write to `location`; if None, to the first free or resumable store under the default name."""
        if location is not None:
            self.store = Store(location)
            if self.store.path.suffix.lower() in _FILE_SUFFIXES and not self.store.path.exists():
                raise ValueError(
                    f"A store is a Zarr folder, not a {self.store.path.suffix} file. Name it NAME.zarr; "
                    "nnscale report then makes a page or CSV files of it."
                )
            return self.store
        for number in itertools.count(1):
            self.store = Store(f"{default_name}{f'-{number}' * (number > 1)}.zarr")
            with suppress(ValueError):
                self._check_store()
                break
            if not self.store.path.exists():  # The folder is at fault, and another name will not help.
                break
        assert self.store is not None
        return self.store

    def _conflict(self, stored: Attributes) -> str | None:
        """What keeps this job from resuming a store of its kind that has these attributes."""
        old, new = json.loads(stored["spec"]), json.loads(self.attributes["spec"])
        edited = (
            "its input has changed"
            if stored.get("input_stamps") != self.attributes.get("input_stamps")
            else None
        )
        # A setting that is newer than the store is off in it.
        changed = (key for key, value in new.items() if (old[key] != value if key in old else value))
        return next((f"its {key} is {old.get(key)}" for key in changed), edited)

    def _check_store(self) -> bool:
        """Whether it is yet to be created."""
        if not (self.store and (stored := self.store.attributes())):
            return True
        is_same_kind = stored["kind"] == self.attributes["kind"]
        if conflict := self._conflict(stored) if is_same_kind else f"it is a {stored['kind']} store":
            raise ValueError(f"{self.store} holds other results ({conflict}). Choose another path.")
        return False

    def warm_up(self) -> None:
        """Compile the kernels that workers will need, so that they find them in the cache."""

    def __enter__(self) -> Self:
        with ExitStack() as resources:
            is_new = True
            if self.store:
                self._lease = self.store.lock(resources)
                is_new = self._check_store()
            self._open()
            if self.store and not self.is_computed and not is_new:
                self.store.set_status("running")
            self._resources = resources.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._resources.close()

    def save(self, progress: Progress) -> None:
        """Store the receipts taken since the last call, and tell `nnscale status`."""
        if self._lease:
            self._lease.check()
            self._save()
            self._lease.progress = {} if self.is_computed else progress._asdict()

    @abstractmethod
    def _open(self) -> None:
        """Create the store or read what it holds. Damaged units count as missing."""

    @abstractmethod
    def _save(self) -> None: ...

    @property
    @abstractmethod
    def is_computed(self) -> bool:
        """Whether every unit has its receipt."""

    @abstractmethod
    def next_unit(self, n_threads: int) -> Unit | None:
        """None when nothing can start now. Receipts may lead to more units. `n_threads` will share them."""

    @abstractmethod
    def work(self) -> Work: ...

    @abstractmethod
    def finish(self) -> Result:
        """Aggregate the units, and write and return the result."""
