"""The low-variance estimator of the excess squared error of k-NN regression.

Each point of a set is predicted from the others. The noise of every target is integrated out, the point's
own limiting loss is subtracted, and each neighbour is averaged with its mirror images.
"""

import numpy as np

from ..kernels.runtime.jit import Floats
from ..problems import Problem
from .cell import Cell
from .neighborhoods import SMALLEST_SAFE_DENSITY, mirror_images, rank_weights


def _moments(problem: Problem, points: Floats, centres: Floats) -> Floats:
    """The mean and the mean square of each point's target about its centre, as (2, point)."""
    gaps = problem.target_mean(points) - centres
    return np.array([gaps, gaps * gaps + problem.target_variance(points)])


@np.errstate(all="ignore")  # An image may lie outside the support, where its weight is zero.
def _mirrored_moments(cell: Cell, queries: Floats, neighbors: Floats, centres: Floats) -> Floats:
    """Points are (feature, pair)."""
    sums, total = np.zeros((2, len(centres))), np.zeros(len(centres))
    for images in mirror_images(cell, queries, neighbors):
        density = np.asarray(cell.problem.density(images), float)
        np.add(sums, density * _moments(cell.problem, images, centres), out=sums, where=density > 0)
        total += density
    moments = sums / total
    if (lost := ~((total > SMALLEST_SAFE_DENSITY) & (total < np.inf))).any():
        moments[:, lost] = _moments(cell.problem, neighbors.T[lost], centres[lost])
    return moments


def excess_losses(cell: Cell, queries: Floats, neighbors: Floats, rng: np.random.Generator) -> Floats:
    """Each query's squared bias plus the variance of its prediction, less what a fixed k leaves of that."""
    problem, (n_queries, k, n_features) = cell.problem, neighbors.shape
    centres = np.asarray(problem.target_mean(queries), float).repeat(k)
    neighbors = neighbors.reshape(-1, n_features)
    if problem.provides("density"):
        columns = np.ascontiguousarray(queries.T).repeat(k, axis=1)
        moments = _mirrored_moments(cell, columns, np.ascontiguousarray(neighbors.T), centres)
    else:
        moments = _moments(problem, neighbors, centres)
    gaps, squares = moments.reshape(2, n_queries, k)
    variances = squares - gaps * gaps
    if cell.rule.has_fixed_k:
        variances -= np.asarray(problem.target_variance(queries))[:, None]
    weights = rank_weights(cell, n_queries)
    if weights is None:
        weights = np.full((n_queries, k), 1 / k)
    return np.einsum("ij,ij->i", weights, gaps) ** 2 + np.einsum("ij,ij,ij->i", weights, weights, variances)
