"""Slow, obvious versions of the engine, and awkward data for it."""

import numpy as np
from scipy.special import gammaln, logsumexp

DATA_KINDS = [
    "normal",
    "ties",
    "copies",
    "offset",
    "outliers",
    "clusters",
    "one wide column",
    "skewed",
    "constant",
]


def awkward_points(kind, n_rows, n_features, seed=0):
    rng = np.random.default_rng(seed)
    points = rng.standard_normal((n_rows, n_features))
    match kind:
        case "ties":
            points = points.round()
        case "copies":
            points = points[rng.integers(1 + n_rows // 300, size=n_rows)]
        case "offset":
            points += 1.7e9
        case "outliers":
            points[::37] *= 10.0 ** rng.integers(3, 30, (len(points[::37]), 1))
        case "clusters":
            points = points * 1e-3 + 1e3 * rng.standard_normal((5, n_features))[rng.integers(5, size=n_rows)]
        case "one wide column":
            points[:, 0] *= 1e6
        case "skewed":
            points = np.exp(8 * points)
        case "constant":
            points[:] = 3
    return points


def all_distances(reference, queries, p=2, period=None):
    total = np.zeros((len(queries), len(reference)))
    for column in range(reference.shape[1]):
        gaps = abs(queries[:, column, None].astype(float) - reference[:, column].astype(float))
        if period is not None:
            gaps = np.minimum(gaps, period - gaps)
        total = np.maximum(total, gaps) if p == np.inf else total + gaps**p
    return total if p == np.inf else total ** (1 / p)


def brute_neighbors(reference, queries, k, p=2, period=None):
    distances = all_distances(reference, reference if queries is None else queries, p, period)
    if queries is None:
        np.fill_diagonal(distances, np.nan)
    rows = np.argsort(distances, axis=1, kind="stable")[:, :k]
    return np.take_along_axis(distances, rows, axis=1), rows


def brute_log_density(reference, queries, bandwidth, window="gaussian", weights=None, members=True):
    n = reference.shape[1]
    weights = np.ones(len(reference)) if weights is None else weights
    weights = weights * (1 - np.eye(len(reference)) if queries is None else np.ones((len(queries), 1)))
    offsets = ((reference if queries is None else queries)[:, None].astype(float) - reference) / bandwidth
    squares = (offsets**2).sum(axis=2)
    log_ball = n / 2 * np.log(np.pi) - gammaln(n / 2 + 1)
    with np.errstate(divide="ignore"):
        logs = {
            "gaussian": -squares / 2 - n / 2 * np.log(2 * np.pi),
            "hypercube": np.log(1.0 * (abs(offsets) <= 0.5).all(axis=2)),
            "epanechnikov": np.log(np.maximum(1 - squares, 0) * (n + 2) / 2) - log_ball,
        }[window]
        total = logsumexp(logs + np.log(weights * members), axis=1)
    return total - np.log(weights.sum(axis=1)) - np.log(np.broadcast_to(bandwidth, n)).sum()
