"""A reduction over references, written once for an array in memory and for Dask chunks."""

import math
import sys
from abc import ABC, abstractmethod
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..core.jit import Integers
from ..core.threads import thread_count
from .checks import is_lazy
from .sparse_rows import SparseRows, block_rows

Arrays = tuple[NDArray[Any], ...]


def active_client() -> Any:
    # Importing distributed takes a second, and until that has ended there can be no client.
    if default_client := getattr(sys.modules.get("distributed"), "default_client", None):
        with suppress(ValueError):
            return default_client()
    return None


class Pairing(NamedTuple):
    """Some rows of the reference, with their labels or weights, and some of the queries."""

    reference: NDArray[Any]
    columns: Sequence[NDArray[Any]]
    reference_start: int
    queries: NDArray[Any]
    query_start: int
    leaves_one_out: bool
    n_threads: int

    def prepared(self, prepare: Any) -> tuple[NDArray[Any], NDArray[Any]]:
        reference = prepare(self.reference, "reference", self.reference_start)
        if self.queries is self.reference:
            return reference, reference
        return reference, prepare(
            self.queries, "reference" if self.leaves_one_out else "queries", self.query_start
        )

    def own_rows(self) -> Integers:
        """For each query, its row among these references or -1; empty if nothing is left out."""
        rows = np.arange(len(self.queries) * self.leaves_one_out) + (self.query_start - self.reference_start)
        return np.where((rows >= 0) & (rows < len(self.reference)), rows, -1)


class Reduction(ABC):
    name: str  # Its tasks' name on the dashboard.

    @property
    @abstractmethod
    def outputs(self) -> Sequence[tuple[tuple[int, ...], Any]]:
        """The shape and dtype of each result for one query."""

    @property
    def values_per_query(self) -> int:
        """In a partial result."""
        return sum(math.prod(shape) for shape, _ in self.outputs)

    def fewest_queries(self, n_rows: int, n_features: int) -> int:
        """That repay reading and indexing these references."""
        return 2048

    @abstractmethod
    def partial(self, pairing: Pairing) -> Arrays: ...

    @abstractmethod
    def merge(self, first: Arrays, second: Arrays) -> Arrays:
        """`first` comes from earlier references than `second`."""

    @abstractmethod
    def finalize(self, state: Arrays) -> Arrays: ...

    def apply(
        self, reference: Any, columns: Sequence[Any], queries: Any, n_jobs: int | None = None
    ) -> tuple[Any, ...]:
        """Lazy if any input is. Without queries, each row is one and leaves itself out."""
        if any(map(is_lazy, (reference, queries, *columns))):
            from .chunked import reduce_in_chunks

            return reduce_in_chunks(
                self, reference, columns, reference if queries is None else queries, queries is None
            )
        own = queries is None
        if isinstance(reference, SparseRows) or isinstance(queries, SparseRows):
            return self._apply_in_blocks(reference, columns, queries, thread_count(n_jobs))
        pairing = Pairing(reference, columns, 0, reference if own else queries, 0, own, thread_count(n_jobs))
        return self.finalize(self.partial(pairing))

    def _apply_in_blocks(
        self, reference: Any, columns: Sequence[Any], queries: Any, n_threads: int
    ) -> Arrays:
        own, step, results = queries is None, block_rows(reference.shape[1]), []
        queries = reference if own else queries
        for first in range(0, len(queries), step):
            batch, state = queries[first : first + step], None
            for start in range(0, len(reference), step):
                block, *parts = (array[start : start + step] for array in (reference, *columns))
                found = self.partial(Pairing(block, parts, start, batch, first, own, n_threads))
                state = found if state is None else self.merge(state, found)
            assert state is not None
            results.append(self.finalize(state))
        return tuple(map(np.concatenate, zip(*results, strict=True)))
