"""Exact nearest neighbours."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ..core.jit import Floats, frozen
from ..core.topk import NO_ROW, merge_lists
from ..core.tree_search import make_metric
from .checks import as_pair, check_n_neighbors
from .index import NeighborIndex
from .metrics import Space
from .reduction import Arrays, Geometry, Queries, Reduction, References, Searcher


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
    def outputs(self) -> Sequence[tuple[tuple[int, ...], Any]]:
        return ((self.k,), np.float64), ((self.k,), np.int64)

    def fewest_queries(self, n_rows: int, n_features: int) -> int:
        return max(8192, n_rows // 4 if n_features <= 8 else 0)

    def prepare(
        self, points: NDArray[Any], name: str, first_row: int = 0, n_threads: int = 1
    ) -> NDArray[Any]:
        return self.space.prepare(points, name, first_row, n_threads)

    def searcher(self, references: References, n_threads: int) -> Searcher:
        index = NeighborIndex(references.points, self.space)

        def search(queries: Queries) -> Arrays:
            own = references.places_of(queries.own_rows)
            distances, places = index.search(queries.points, self.k, own, n_threads, queries.bounds)
            return distances, references.rows_at(places)

        return search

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


def kneighbors(
    reference: ArrayLike,
    queries: ArrayLike | None = None,
    n_neighbors: int = 1,
    metric: str = "euclidean",
    *,
    p: float | None = None,
    period: ArrayLike | None = None,
    n_jobs: int | None = None,
) -> tuple[Any, Any]:
    """The exact nearest reference rows of each query.

    The answer is that of float64 differences summed in feature order, with ties going to the
    lowest row, whatever the dtype, offset, scale, chunking or threads.

    Parameters
    ----------
    reference : (n_references, n_features) NumPy, sparse or Dask array
    queries : (n_queries, n_features) NumPy or Dask array, or None
        None queries each reference row against all the others.
    n_neighbors : int
    metric : "euclidean", "sqeuclidean", "manhattan", "chebyshev", "minkowski" or "cosine"
    p : float, optional
        The Minkowski power, from 1 to infinity.
    period : float or (n_features,), optional
        Wrap distances around a box of this size. Infinity leaves a feature unwrapped.
    n_jobs : int, optional
        Threads for NumPy input. By default, all cores.

    Returns
    -------
    distances, rows : (n_queries, n_neighbors) float64 and int64, nearest first
        Lazy Dask arrays if either input is one. Compute them together, with `dask.compute`.

    Examples
    --------
    >>> kneighbors([[0.0], [3.0], [7.0]], [[6.0]], n_neighbors=2)
    (array([[1., 3.]]), array([[2, 1]]))
    """
    table, queries = as_pair(reference, queries)
    k = check_n_neighbors(n_neighbors, len(table), leaves_one_out=queries is None)
    distances, rows = Neighbors(k, Space.named(metric, p, period, table.shape[1])).apply(
        table, (), queries, n_jobs
    )
    return distances, rows
