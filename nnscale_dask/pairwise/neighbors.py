"""Exact nearest neighbours."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..core.jit import frozen
from ..core.topk import NO_ROW, merge_lists
from .checks import as_pair, check_n_neighbors
from .index import NeighborIndex
from .metrics import Space
from .reduction import Arrays, Pairing, Reduction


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

    @property
    def outputs(self) -> Sequence[tuple[tuple[int, ...], Any]]:
        return ((self.k,), np.float64), ((self.k,), np.int64)

    def fewest_queries(self, n_rows: int, n_features: int) -> int:
        return max(8192, n_rows // 4 if n_features <= 8 else 0)

    def partial(self, pairing: Pairing) -> Arrays:
        reference, queries = pairing.prepared(self.space.prepare)
        index, k = NeighborIndex(reference, self.space), min(self.k, len(reference))
        distances, rows = index.search(queries, k, pairing.own_rows(), pairing.n_threads)
        if pairing.reference_start:
            np.add(rows, pairing.reference_start, out=rows, where=rows != NO_ROW)
        return distances, rows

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
