"""Exact nearest neighbours."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from ..kernels.runtime.jit import Floats, Integers, frozen
from ..kernels.search.topk import NO_ROW, NO_ROWS, merge_lists
from ..kernels.search.tree_search import make_metric
from .arrays import Array, Arrays, Layout, Points
from .index import NeighborIndex
from .metrics import Space
from .reduction import Geometry, Queries, Reduction, References, Searcher

# Gives the state of queries, from the places that they leave out and their lists of neighbours.
Reader = Callable[[Points, Integers, tuple[Floats, Integers]], Arrays]


def merge_with_payload(first: Arrays, second: Arrays, k: int) -> Arrays:
    """As `merge_lists`, for lists whose second array says something else about each neighbour."""
    distances, payload = (np.concatenate([first[field], second[field]], axis=1) for field in range(2))
    nearest = np.arange(len(distances))[:, None], np.argsort(distances, axis=1, kind="stable")[:, :k]
    return distances[nearest], payload[nearest]


@dataclass(frozen=True, eq=False)
class Neighbors(Reduction):
    k: int
    space: Space
    name = "kneighbors"
    prunes = True

    @property
    def outputs(self) -> Sequence[Layout]:
        return ((self.k,), np.float64), ((self.k,), np.int64)

    def fewest_queries(self, n_rows: int, n_features: int) -> int:
        return max(8192, n_rows // 4 if n_features <= 8 else 0)

    def prepare(self, points: Array, name: str, first_row: int = 0, n_threads: int = 1) -> Array:
        return self.space.prepare(points, name, first_row, n_threads)

    @property
    def list_length(self) -> int:
        return self.k

    def reader(self, references: References, index: NeighborIndex, n_threads: int) -> Reader:
        return lambda _, __, found: (found[0], references.rows_at(found[1]))

    def searcher(self, references: References, n_threads: int) -> Searcher:
        index = NeighborIndex(references.points, self.space)
        read = self.reader(references, index, n_threads)

        def search(queries: Queries) -> Arrays:
            own = references.places_of(queries.own_rows)
            found = index.search(queries.points, self.list_length, own, n_threads, queries.bounds)
            return read(queries.points, own, found)

        return search

    def exchanged(
        self, first: References, first_state: Arrays, second: References, second_state: Arrays
    ) -> tuple[Arrays, Arrays]:
        """The states of two groups of rows, once each has seen the other."""
        indexes = NeighborIndex(first.points, self.space), NeighborIndex(second.points, self.space)
        bounds = self.reach(first_state, math.inf), self.reach(second_state, math.inf)
        for_first, for_second = indexes[0].search_both_ways(indexes[1], self.list_length, *bounds)
        return (
            self.merge(first_state, self.reader(second, indexes[1], 1)(first.points, NO_ROWS, for_first)),
            self.merge(second_state, self.reader(first, indexes[0], 1)(second.points, NO_ROWS, for_second)),
        )

    def blank(self, n_queries: int) -> Arrays:
        return np.full((n_queries, self.k), np.inf), np.full((n_queries, self.k), NO_ROW)

    def geometry(self, n_features: int) -> Geometry | None:
        return Geometry(make_metric(self.space.power, self.space.period, n_features))

    def reach(self, state: Arrays, log_weight: float) -> Floats:
        return state[0][:, -1]

    def merge(self, first: Arrays, second: Arrays) -> Arrays:
        return merge_lists(self.k, *(frozen(array, array.dtype) for array in (*first, *second)))

    def finalize(self, state: Arrays) -> Arrays:
        return self.space.report(state[0]), state[1]
