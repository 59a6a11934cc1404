"""The low-variance estimator of k-NN's excess error.

Each point of a set is classified by the others. Labels are integrated out, the point's own
limiting loss is subtracted, and each neighbour is averaged with its mirror images.
"""

import numpy as np

from ..kernels.losses.expected_votes import can_enumerate, class_totals, expected_wins, win_shares
from ..kernels.runtime.jit import Floats
from ..problems.base import draw_classes
from .cell import Cell
from .neighborhoods import SMALLEST_SAFE_DENSITY, mirror_images, rank_weights


@np.errstate(all="ignore")  # An image may lie outside the support, where its weight is zero.
def _mirrored_posterior(cell: Cell, queries: Floats, neighbors: Floats) -> Floats:
    """Points are (feature, pair), and the result is (class, pair)."""
    problem, joint = cell.problem, np.zeros(())
    for images in mirror_images(cell, queries, neighbors):
        joint = joint + problem.joint(images)
    density = np.sum(joint, axis=0)
    posterior = joint / density
    if not SMALLEST_SAFE_DENSITY < density.min() <= density.max() < np.inf:
        lost = ~((density > SMALLEST_SAFE_DENSITY) & (density < np.inf))
        posterior[:, lost] = np.transpose(problem.posterior(neighbors.T[lost]))
    return posterior


def excess_losses(cell: Cell, queries: Floats, neighbors: Floats, rng: np.random.Generator) -> Floats:
    """Of queries (query, feature), given their neighbours (query, voter, feature)."""
    problem, (n_queries, k, n_features) = cell.problem, neighbors.shape
    columns, neighbors = np.ascontiguousarray(queries.T), neighbors.reshape(-1, n_features)
    own = np.asarray(problem.posterior(columns.T))
    if problem.provides("density"):
        repeated = columns if k == 1 else columns.repeat(k, axis=1)
        voters = _mirrored_posterior(cell, repeated, np.ascontiguousarray(neighbors.T)).T
    else:
        voters = np.asarray(problem.posterior(neighbors))
    voters = voters.reshape(n_queries, k, -1)
    n_classes = voters.shape[2]
    # Where tallies are too many to list, draw the labels; shared uniforms keep the control close.
    weights = rank_weights(cell, n_queries)
    uniforms = None if weights is None and can_enumerate(k, n_classes) else rng.random((n_queries, k))

    def wins(laws: Floats) -> Floats:
        if uniforms is None:
            return expected_wins(laws)
        return win_shares(class_totals(draw_classes(laws, uniforms), weights, n_classes))

    if cell.rule.has_fixed_k:
        return np.einsum("ij,ij->i", own, wins(np.broadcast_to(own[:, None], voters.shape)) - wins(voters))
    return own.max(axis=1) - np.einsum("ij,ij->i", own, wins(voters))
