"""The low-variance estimator of k-NN's excess error.

Each point of a set is classified by the others. Labels are integrated out, the point's own
limiting loss is subtracted, and each neighbour is averaged with its mirror images.
"""

import numpy as np

from ..core.jit import Floats, Integers
from ..core.tree_search import make_metric, neighbors_within_sets
from ..core.votes import can_enumerate, expected_wins, win_shares
from ..problems.base import draw_classes
from .cell import Cell
from .trials import class_totals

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
    uniforms = None if can_enumerate(k, n_classes) else rng.random((n_queries, k))

    def wins(laws: Floats) -> Floats:
        if uniforms is None:
            return expected_wins(laws)
        return win_shares(class_totals(draw_classes(laws, uniforms), None, n_classes))

    if cell.rule.has_fixed_k:
        return np.einsum("ij,ij->i", own, wins(np.broadcast_to(own[:, None], voters.shape)) - wins(voters))
    return own.max(axis=1) - np.einsum("ij,ij->i", own, wins(voters))


def score_rows(
    cell: Cell, points: Floats, queries: Integers, neighbors: Integers, rng: np.random.Generator
) -> Floats:
    """`excess_losses` for rows of `points`, a slice at a time."""
    step = max(1, _SLICE_VALUES // (cell.n_neighbors * min(cell.n_features + 2, 16)))
    parts = (slice(start, start + step) for start in range(0, len(queries), step))
    return np.concatenate(
        [
            excess_losses(cell, points.take(queries[part], 0), points.take(neighbors[part], 0), rng)
            for part in parts
        ]
    )


def leave_one_out(cell: Cell, rng: np.random.Generator) -> Floats:
    n_sets, set_size = cell.sets_per_block, cell.n_samples + 1
    points = np.asarray(cell.problem.sample_points(rng, n_sets * set_size, cell.n_features), float)
    metric = make_metric(cell.rule.p, cell.problem.period, cell.n_features)
    _, neighbors = neighbors_within_sets(points, set_size, cell.n_queries, cell.n_neighbors, metric)
    queries = (np.arange(n_sets)[:, None] * set_size + np.arange(cell.n_queries)).ravel()
    return score_rows(cell, points, queries, neighbors, rng).reshape(n_sets, -1).mean(axis=1)
