"""Totals over every row at exactly the k-th distance, however far that tie outruns a list of neighbours."""

from abc import ABC, abstractmethod
from functools import cached_property
from typing import TYPE_CHECKING, Generic, TypeVar

import numpy as np
from numpy.typing import NDArray

from ..kernels.runtime.jit import Floats, Integers, frozen
from ..kernels.search.topk import NO_ROW
from .arrays import Points
from .index import NeighborIndex

if TYPE_CHECKING:
    from scipy import sparse

_SLICE_VALUES = 2**21

Lists = tuple[Floats, Integers]  # Distances and rows as (query, rank), nearest first.
Total = TypeVar("Total", np.int64, np.float64)


def distinct_rows(points: Points) -> tuple[Integers, Integers]:
    """The first row of each distinct point, and for every row its point's number."""
    records = np.ascontiguousarray(points + 0.0)  # Adding zero turns -0.0 into 0.0.
    _, firsts, numbers = np.unique(
        records.view(f"V{records[0].nbytes}").ravel(), return_index=True, return_inverse=True
    )
    return firsts, numbers


def _outrun(found: Lists, k: int) -> Integers:
    """The queries whose tie at the k-th distance reaches the end of their list."""
    distances, rows = found
    return np.flatnonzero((distances[:, -1] == distances[:, k - 1]) & (rows[:, -1] != NO_ROW))


class TiedRows(ABC, Generic[Total]):
    """Each row of the index adds something to a few columns: a vote for its class, or its values."""

    index: NeighborIndex

    @abstractmethod
    def _listed_totals(self, found: Lists, edges: Floats) -> NDArray[Total]:
        """What the listed rows at each query's edge distance add up to, as (query, column)."""

    @abstractmethod
    def _point_totals(self, points: Integers, n_points: int) -> "sparse.csr_array":
        """What the rows on each distinct point add up to. `points` has the point of each row."""

    @cached_property
    def _without_copies(self) -> tuple[NeighborIndex, "sparse.csr_array"]:
        reference = self.index.reference
        firsts, points = distinct_rows(reference)
        index = NeighborIndex(frozen(reference[firsts], reference.dtype), self.index.space)
        return index, self._point_totals(points, len(firsts))

    def _long_tie_totals(self, queries: Points, edges: Floats, width: int, n_threads: int) -> NDArray[Total]:
        from scipy import sparse

        index, totals = self._without_copies
        at_edge, step = (
            np.empty((len(queries), totals.shape[1]), totals.dtype),
            max(1, _SLICE_VALUES // width),
        )
        for part in (slice(start, start + step) for start in range(0, len(queries), step)):
            chosen = frozen(queries[part], queries.dtype)
            distances, points = index.search(chosen, min(width, len(index.reference)), n_threads=n_threads)
            is_tied = distances == edges[part, None]
            entries = np.ones(is_tied.sum(), np.int64), (np.nonzero(is_tied)[0], points[is_tied])
            at_edge[part] = (sparse.csr_array(entries, (len(chosen), totals.shape[0])) @ totals).toarray()
            if width < len(index.reference) and (goes_on := distances[:, -1] <= edges[part]).any():
                at_edge[part][goes_on] = self._long_tie_totals(
                    chosen[goes_on], edges[part][goes_on], 8 * width, n_threads
                )
        return at_edge

    def _complete_ties(
        self,
        at_edge: NDArray[Total],
        found: Lists,
        queries: Points,
        k: int,
        excluded: Integers,
        n_threads: int,
    ) -> None:
        """Correct `at_edge` in place, wherever the tie may go on beyond the rows that were found."""
        edges = found[0][:, k - 1]
        if not (tied := _outrun(found, k)).size:
            return
        own = excluded[tied] if excluded.size else excluded
        longer = self.index.search(frozen(queries[tied], queries.dtype), 2 * k + 14, own, n_threads)
        at_edge[tied] = self._listed_totals(longer, longer[0][:, k - 1])
        if not (tied := tied[_outrun(longer, k)]).size:
            return
        at_edge[tied] = self._long_tie_totals(queries[tied], edges[tied], 4 * k + 60, n_threads)
        if excluded.size:
            tied = tied[excluded[tied] >= 0]
            itself = np.zeros((len(tied), 1)), excluded[tied, None]
            at_edge[tied] -= self._listed_totals(itself, edges[tied])
