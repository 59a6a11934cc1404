"""Computing one unit of a cell: the power sums of its replicates' scores."""

from collections.abc import Callable

import numpy as np

from ..problems.base import Floats
from .cell import Cell
from .neighbor_votes import leave_one_out
from .stopping import SUMS, Segment
from .trials import classification_trials


def _estimator(cell: Cell) -> Callable[[Cell, np.random.Generator], Floats]:
    return classification_trials if cell.is_plain else leave_one_out


def add_scores(cell: Cell, sums: Floats, scores: Floats) -> Floats:
    if not np.isfinite(scores).all():
        raise ValueError(
            f"The problem gave NaN or infinity at {cell.key}. Check its sample, posterior and density."
        )
    squares = scores * scores
    return sums + [1, scores.sum(), squares.sum(), (squares * scores).sum(), (squares * squares).sum()]


def run_segment(cell: Cell, segment: Segment, stored: Floats) -> Floats:
    """Continue from the `stored` sums if they are a beginning; adding in block order gives the same bits."""
    sums = stored if stored[0] < segment.n_blocks else np.zeros(len(SUMS))
    for block in range(segment.first_block + int(sums[0]), segment.first_block + segment.n_blocks):
        rng = np.random.Generator(np.random.SFC64(cell.seeds(segment.stream, block)))
        sums = add_scores(cell, sums, _estimator(cell)(cell, rng))
    return sums
