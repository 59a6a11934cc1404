"""What the low-variance estimators of k-NN share: each point queried against the others, and mirror images."""

from collections.abc import Callable, Iterator

import numpy as np

from ..kernels.losses.vote_weights import samworth_weights
from ..kernels.runtime.jit import Floats
from ..rules import unweighted
from .cell import Cell
from .draws import Draws
from .search import leading_rows, nearest_in_sets

SMALLEST_SAFE_DENSITY = 1e-280
_SLICE_VALUES = 2**15  # Small enough to stay in cache.

# Of queries (query, feature), given their neighbours (query, rank, feature).
ExcessLosses = Callable[[Cell, Floats, Floats, np.random.Generator], Floats]


def mirror_images(cell: Cell, queries: Floats, neighbors: Floats) -> Iterator[Floats]:
    """The points that are given are (feature, pair), and each image is (pair, feature).

    Mirroring a neighbour through its query, or cycling its offset's coordinates with one change of
    sign, keeps its distance. Given those images, it is each in proportion to the density there.
    """
    period, offsets = cell.problem.period, neighbors - queries
    cycle = np.concatenate([-offsets[len(offsets) - cell.n_turns + 1 :], offsets])
    for turn in range(cell.n_turns):
        for move in (np.add, np.subtract):
            images = move(queries, cycle[turn : turn + len(offsets)])
            if period:
                images -= period * np.floor(images / period)
            yield images.T


def rank_weights(cell: Cell, n_queries: int) -> Floats | None:
    """As (query, rank), or None if the neighbours count equally."""
    if not unweighted(cell.rule):
        return None
    return np.tile(samworth_weights(cell.n_neighbors, cell.dimension), (n_queries, 1))


def leave_one_out(excess_losses: ExcessLosses, cell: Cell, draws: Draws) -> Floats:
    own, points, rng = leading_rows(cell), draws.points(), draws.rng
    queries = points if len(own) == len(points) else points[own]
    _, neighbors = nearest_in_sets(cell, points, queries, own)
    step = max(1, _SLICE_VALUES // (cell.n_neighbors * min(cell.n_features + 2, 16)))
    parts = (slice(start, start + step) for start in range(0, len(own), step))
    losses = [excess_losses(cell, queries[part], points.take(neighbors[part], 0), rng) for part in parts]
    return np.concatenate(losses).reshape(cell.sets_per_block, -1).mean(axis=1)
