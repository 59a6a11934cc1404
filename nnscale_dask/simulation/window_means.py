"""The low-variance estimator of the excess squared error of Parzen (Nadaraya-Watson) regression.

With window heights K, the prediction has the mean sum(K m) / sum(K) and the variance sum(K^2 v) / sum(K)^2,
so three window sums integrate the noise out. An empty window predicts the mean of the whole set.
"""

import math
from dataclasses import replace

import numpy as np

from ..kernels.runtime.jit import Floats, Integers
from ..pairwise.window_index import WindowIndex, WindowShape
from ..rules import ParzenRule
from .cell import Cell
from .draws import Draws
from .search import leading_rows
from .window_votes import window_of

N_WINDOW_SUMS = 4  # Of K; of K |m| where m is above and below zero; and of K^2 v.


def centred_means(cell: Cell, points: Floats) -> Floats:
    """The target's mean about that at one fixed point, so that a large offset costs the sums no digits."""
    fixed = cell.problem.sample_points(cell.nearest.rng(), 1, cell.n_features)
    return np.asarray(cell.problem.target_mean(points), float) - cell.problem.target_mean(fixed)


def target_moments(cell: Cell, points: Floats, rng: np.random.Generator) -> Floats:
    """The mean and variance of each point's target, as (point, 2).

    The square of an Epanechnikov window is none that we can sum, so there the noise is drawn into the mean.
    Only its variance matters, and a random sign adds the least scatter.
    """
    assert isinstance(cell.rule, ParzenRule)
    means, variances = centred_means(cell, points), np.asarray(cell.problem.target_variance(points), float)
    if cell.rule.window != "epanechnikov":
        return np.column_stack([means, variances])
    noise = rng.choice([-1, 1], len(points)) * np.sqrt(variances)
    return np.column_stack([means + noise, np.zeros(len(points))])


def log_window_sums(
    cell: Cell, points: Floats, moments: Floats, queries: Floats, excluded: Integers, n_sets: int
) -> Floats:
    """As (query, sum). `points` and `queries` each hold the sets one after another."""
    assert isinstance(cell.rule, ParzenRule)
    sets = np.arange(n_sets).repeat(len(points) // n_sets)

    def log_sums(window: WindowShape, weights: Floats | None, groups: Integers, per_set: int) -> Floats:
        if weights is not None and not weights.any():
            return np.full((len(queries), per_set), -np.inf)
        index = WindowIndex(points, window, groups, n_sets * per_set, weights, cell.problem.period)
        return index.log_sums_by_set(queries, excluded, n_sets)[:, 0]

    window = squared = window_of(cell)
    if cell.rule.window == "gaussian":
        squared = replace(window, bandwidth=window.bandwidth / math.sqrt(2))
    means, variances = moments.T
    by_sign = log_sums(window, abs(means), 2 * sets + (means < 0), 2)
    return np.hstack([log_sums(window, None, sets, 1), by_sign, log_sums(squared, variances, sets, 1)])


def excess_losses(cell: Cell, queries: Floats, log_sums: Floats, of_others: Floats) -> Floats:
    """`of_others` holds, for each query, the sums of the moments over its whole reference set."""
    means, variances = (of_others / [cell.n_samples, float(cell.n_samples) ** 2]).T
    is_filled = log_sums[:, 0] > -np.inf
    total, above, below, noise = log_sums[is_filled].T
    means[is_filled] = np.exp(above - total) - np.exp(below - total)
    variances[is_filled] = np.exp(noise - 2 * total)
    return (means - centred_means(cell, queries)) ** 2 + variances


def leave_one_out(cell: Cell, draws: Draws) -> Floats:
    n_sets, own, points = cell.sets_per_block, leading_rows(cell), draws.points()
    moments = target_moments(cell, points, draws.rng)
    log_sums = log_window_sums(cell, points, moments, points[own], own, n_sets)
    of_others = moments.reshape(n_sets, -1, 2).sum(axis=1).repeat(cell.n_queries, axis=0) - moments[own]
    return excess_losses(cell, points[own], log_sums, of_others).reshape(n_sets, -1).mean(axis=1)
