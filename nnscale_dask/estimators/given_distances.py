"""Neighbours from distances that are already known, for `metric="precomputed"`."""

from typing import Any

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_non_negative, validate_data

from ..kernels.runtime.jit import Floats, Integers
from ..kernels.search.topk import NO_ROW
from ..pairwise.arrays import Sparse


def checked_distances(estimator: BaseEstimator, X: Any, *, fitting: bool) -> Any:
    """As (query, training row). A sparse matrix lists only some of them."""
    if sparse.issparse(X) and X.format not in ("csr", "csc", "coo", "lil"):
        raise TypeError(
            f"The sparse format {X.format} is not supported due to its handling of explicit zeros, which are "
            "distances here. Build the graph as CSR."
        )
    X = validate_data(estimator, X, reset=fitting, accept_sparse="csr", dtype=float)
    check_non_negative(X, "a precomputed metric")
    if fitting and X.shape[0] != X.shape[1]:
        raise ValueError(
            f"Precomputed distances between training rows must be square, but have the shape {X.shape}."
        )
    return X


def sorted_lists(given: Sparse, k: int, *, leaves_one_out: bool) -> tuple[Floats, Integers]:
    """All that each query lists, nearest first, and then at least one empty place."""
    n_queries = given.shape[0]
    counts = np.diff(given.indptr) if sparse.issparse(given) else np.full(n_queries, given.shape[1])
    is_listed = np.arange(counts.max() + 1) < counts[:, None]
    distances, rows = np.full(is_listed.shape, np.inf), np.full(is_listed.shape, NO_ROW)
    if sparse.issparse(given):
        distances[is_listed], rows[is_listed] = given.data, given.indices
    else:
        distances[:, :-1], rows[:, :-1] = given, np.arange(given.shape[1])
    if leaves_one_out:
        is_own = rows == np.arange(n_queries)[:, None]
        distances[is_own], rows[is_own] = np.inf, NO_ROW
    if (fewest := np.isfinite(distances).sum(axis=1).min()) < k:
        raise ValueError(
            f"A row of the graph lists {fewest} neighbours, and {k} are needed. Make it with more."
        )
    order = np.lexsort((rows, distances))
    return np.take_along_axis(distances, order, axis=1), np.take_along_axis(rows, order, axis=1)
