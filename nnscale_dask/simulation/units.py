"""Computing one unit of a cell: the power sums of its replicates' scores."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from ..problems.base import Floats
from ..rules import ParzenRule
from . import density_errors, neighbor_votes, trials, window_votes
from .cell import Cell
from .stopping import SUMS, Segment


def _estimator(cell: Cell) -> Callable[[Cell, np.random.Generator], Floats]:
    if cell.is_plain:
        return trials.density_trials if cell.rule.estimates_density else trials.classification_trials
    if isinstance(cell.rule, ParzenRule):
        return (
            density_errors.window_density_error if cell.rule.estimates_density else window_votes.leave_one_out
        )
    return (
        density_errors.neighbor_density_error if cell.rule.estimates_density else neighbor_votes.leave_one_out
    )


def _power_sums(cell: Cell, scores: Floats) -> Floats:
    if not np.isfinite(scores).all():
        raise ValueError(
            f"The problem gave NaN or infinity at {cell.key}. Check its sample, posterior and density."
        )
    squares = scores * scores
    return np.array([1, scores.sum(), squares.sum(), (squares * scores).sum(), (squares * squares).sum()])


def run_segment(cell: Cell, segment: Segment, stored: Floats) -> Floats:
    """Continue from the `stored` sums if they are a beginning; adding in block order gives the same bits."""
    sums = stored if stored[0] < segment.n_blocks else np.zeros(len(SUMS))
    for block in range(segment.first_block + int(sums[0]), segment.first_block + segment.n_blocks):
        sums = sums + _power_sums(cell, _estimator(cell)(cell, cell.rng(segment.stream, block)))
    return sums


def segment_work(cell: Cell, segment: Segment, stored: Floats) -> Any:
    """A function of no arguments or, for a large reference set, a Dask graph."""
    if not cell.is_chunked:
        return partial(run_segment, cell, segment, stored)
    import dask

    from .large_sets import large_set_score

    return dask.delayed(partial(_power_sums, cell), name="sums")(
        large_set_score(cell, segment.stream, segment.first_block)
    )
