"""Exact neighbours and Parzen densities, on NumPy or Dask arrays."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..pairwise.checks import as_column, as_pair, check_n_neighbors, find_classes
from ..pairwise.dispatch import reduce
from ..pairwise.metrics import Space
from ..pairwise.neighbors import Neighbors
from ..pairwise.own_window import WindowFunction, check_integral
from ..pairwise.parzen import Density
from ..pairwise.row_order import in_one_order
from ..pairwise.window_index import WindowShape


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
    distances : (n_queries, n_neighbors) array of float64
        The distances, nearest first.
    rows : (n_queries, n_neighbors) array of int64
        The neighbours' row numbers in `reference`. Both results are lazy Dask arrays if either input is one.
        Compute them together, with `dask.compute`.

    Examples
    --------
    >>> kneighbors([[0.0], [3.0], [7.0]], [[6.0]], n_neighbors=2)
    (array([[1., 3.]]), array([[2, 1]]))
    """
    table, queries = as_pair(reference, queries)
    k = check_n_neighbors(n_neighbors, len(table), leaves_one_out=queries is None)
    distances, rows = reduce(
        Neighbors(k, Space.named(metric, p, period, table.shape[1])), table, (), queries, n_jobs
    )
    return distances, rows


def parzen_log_density(
    reference: ArrayLike,
    queries: ArrayLike | None = None,
    bandwidth: ArrayLike = 0.3,
    window: str | WindowFunction = "gaussian",
    *,
    weights: ArrayLike | None = None,
    labels: ArrayLike | None = None,
    classes: ArrayLike | None = None,
    scales: ArrayLike | None = None,
    n_jobs: int | None = None,
) -> Any:
    """The log of the Parzen estimate at each query, right to 1e-9 + 1e-12 abs(log p).

    Parameters
    ----------
    reference : (n_references, n_features) NumPy, sparse or Dask array
    queries : (n_queries, n_features) NumPy or Dask array, or None
        None estimates the density at each reference row from all the others.
    bandwidth : float or (n_features,)
        The Gaussian's standard deviation, the hypercube's side (its faces count as inside), or
        the Epanechnikov window's radius, in the units of the data.
    window : "gaussian", "hypercube", "epanechnikov" or callable
        A function takes (query - reference) / bandwidth as (pairs, n_features), and integrates to one.
    weights : (n_references,), optional
        Zero or more; only their ratios matter.
    labels : (n_references,), optional
        Split the sum by class. Each part is prior times class density, so they add up to the whole.
    classes : optional
        The order of those parts; by default the sorted labels, which for Dask labels are computed at once.
    scales : (n_scales,), optional
        Evaluate several bandwidths in one pass: `bandwidth` times each of these.
    n_jobs : int, optional
        Threads for NumPy input. By default, all cores.

    Returns
    -------
    (n_queries[, n_scales][, n_classes]) float64
        Minus infinity outside every window. A lazy Dask array if any input is one.

    Examples
    --------
    >>> parzen_log_density([[0.0], [1.0]], [[60.0]], bandwidth=1).round(6)
    array([-1742.112086])
    """
    reference, labels, weights = in_one_order(reference=reference, labels=labels, weights=weights)
    table, queries = as_pair(reference, queries)
    if queries is None and len(table) < 2:
        raise ValueError("Leaving one row out needs at least two. Pass queries.")
    shape = WindowShape.named(window, bandwidth, scales, table.shape[1])
    if shape.function:
        check_integral(shape.function, shape.n_features)
    given = {"labels": labels, "weights": weights}
    columns = [as_column(column, name, len(table)) for name, column in given.items() if column is not None]
    if labels is not None and classes is None:
        classes = find_classes(columns[0])
    elif labels is None and classes is not None:
        raise ValueError("classes needs labels. Pass both, or neither.")
    known = None if classes is None else np.asarray(classes)
    return reduce(
        Density(shape, scales is not None, known, weights is not None), table, columns, queries, n_jobs
    )[0]
