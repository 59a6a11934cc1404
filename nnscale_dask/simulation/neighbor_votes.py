"""The low-variance estimator of k-NN's excess error.

Each point of a set is classified by the others. Labels are integrated out, the point's own
limiting loss is subtracted, and each neighbour is averaged with its mirror images.
"""

import numpy as np

from ..kernels.losses.expected_votes import can_enumerate, class_totals, expected_wins, win_shares
from ..kernels.losses.vote_weights import samworth_weights
from ..kernels.runtime.jit import Floats
from ..problems.base import draw_classes
from ..rules import unweighted
from .cell import Cell
from .draws import Draws
from .search import leading_rows, nearest_in_sets

_SLICE_VALUES = 2**15  # Small enough to stay in cache.
_SMALLEST_SAFE_DENSITY = 1e-280


@np.errstate(all="ignore")  # An image may lie outside the support, where its weight is zero.
def _mirrored_posterior(cell: Cell, queries: Floats, neighbors: Floats) -> Floats:
    """Points are (feature, pair), and the result is (class, pair).

    Mirroring a neighbour through its query, or cycling its offset's coordinates with one change of
    sign, keeps its distance. Given those images, it is each in proportion to the density there.
    """
    problem, period = cell.problem, cell.problem.period
    offsets = neighbors - queries
    cycle = np.concatenate([-offsets[len(offsets) - cell.n_turns + 1 :], offsets])
    joint = np.zeros(())
    for turn in range(cell.n_turns):
        for move in (np.add, np.subtract):
            images = move(queries, cycle[turn : turn + len(offsets)])
            if period:
                images -= period * np.floor(images / period)
            joint = joint + problem.joint(images.T)
    density = np.sum(joint, axis=0)
    posterior = joint / density
    if not _SMALLEST_SAFE_DENSITY < density.min() <= density.max() < np.inf:
        lost = ~((density > _SMALLEST_SAFE_DENSITY) & (density < np.inf))
        posterior[:, lost] = np.transpose(problem.posterior(neighbors.T[lost]))
    return posterior


def rank_weights(cell: Cell, n_queries: int) -> Floats | None:
    """As (query, voter), or None if votes are equal."""
    if not unweighted(cell.rule):
        return None
    return np.tile(samworth_weights(cell.n_neighbors, cell.dimension), (n_queries, 1))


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


def leave_one_out(cell: Cell, draws: Draws) -> Floats:
    own, points, rng = leading_rows(cell), draws.points(), draws.rng
    queries = points if len(own) == len(points) else points[own]
    _, neighbors = nearest_in_sets(cell, points, queries, own)
    step = max(1, _SLICE_VALUES // (cell.n_neighbors * min(cell.n_features + 2, 16)))
    parts = (slice(start, start + step) for start in range(0, len(own), step))
    losses = [excess_losses(cell, queries[part], points.take(neighbors[part], 0), rng) for part in parts]
    return np.concatenate(losses).reshape(cell.sets_per_block, -1).mean(axis=1)
