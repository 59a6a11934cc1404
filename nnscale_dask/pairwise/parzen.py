"""Exact Parzen-window densities."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ..core.jit import Floats
from .checks import as_column, as_pair, checked_weights, class_numbers, find_classes, finite_points
from .lazy_sources import in_one_order
from .own_window import WindowFunction, check_integral
from .reduction import Arrays, Pairing, Reduction
from .window_index import WindowShape, index_windows


def _log_total_weights(pairing: Pairing, weights: Floats | None) -> Floats:
    """Per query, without its own row. The rest are added up afresh, since a difference could cancel."""
    own = pairing.own_rows() if pairing.leaves_one_out else np.full(len(pairing.queries), -1)
    with np.errstate(divide="ignore"):
        if weights is None:
            return np.log(len(pairing.reference) - (own >= 0))
        unit = weights.max() or 1.0
        before, after = (np.append(0, np.cumsum(run / unit)) for run in (weights, weights[::-1]))
        return np.log(np.where(own >= 0, before[own] + after[len(weights) - 1 - own], before[-1])) + np.log(
            unit
        )


@dataclass(frozen=True, eq=False)
class Density(Reduction):
    """Its columns are the labels, if it has classes, and then the weights, if it is weighted."""

    shape: WindowShape
    has_scales: bool = False
    classes: NDArray[Any] | None = None
    is_weighted: bool = False
    period: float | None = None
    name = "parzen"

    @property
    def outputs(self) -> Sequence[tuple[tuple[int, ...], Any]]:
        classes = () if self.classes is None else (len(self.classes),)
        return (((len(self.shape.scales),) * self.has_scales + classes, np.float64),)

    def partial(self, pairing: Pairing) -> Arrays:
        reference, queries = pairing.prepared(finite_points)
        weights = checked_weights(pairing.columns[-1], pairing.reference_start) if self.is_weighted else None
        groups = (
            None
            if self.classes is None
            else class_numbers(pairing.columns[0], self.classes, pairing.reference_start)
        )
        n_groups = 1 if self.classes is None else len(self.classes)
        index = index_windows(
            reference, self.shape, groups, n_groups, weights, self.period, pairing.n_threads
        )
        return index.log_sums(queries, pairing.own_rows(), pairing.n_threads), _log_total_weights(
            pairing, weights
        )

    def merge(self, first: Arrays, second: Arrays) -> Arrays:
        return tuple(map(np.logaddexp, first, second))

    def finalize(self, state: Arrays) -> Arrays:
        log_sums, log_weights = state
        if log_weights.min() == -np.inf:
            raise ValueError(
                "A query has no reference row with a weight above zero. Give more rows a weight."
            )
        log_densities = log_sums - log_weights[:, None, None] - self.shape.log_volumes()[:, None]
        return (log_densities.reshape(-1, *self.outputs[0][0]),)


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
    """The log of the Parzen estimate at each query, right to 1e-9 + 1e-12 |log p|.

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
    return Density(shape, scales is not None, known, weights is not None).apply(
        table, columns, queries, n_jobs
    )[0]
