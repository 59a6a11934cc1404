"""Computing one unit of a cell: the sums of its replicates' scores."""

import math
from collections.abc import Callable
from contextlib import nullcontext
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
from threadpoolctl import threadpool_limits

from ..problems.base import Floats
from ..rules import FittedRule, ParzenRule
from . import (
    density_errors,
    neighbor_means,
    neighbor_votes,
    neighborhoods,
    trials,
    window_means,
    window_votes,
)
from .cell import Cell
from .draws import Draws
from .stopping import Segment
from .sums import N_SUMS, sums_of

if TYPE_CHECKING:
    from dask.delayed import Delayed


def scorer_of(cell: Cell) -> Callable[[Cell, Draws], Floats]:
    rule = cell.rule
    if isinstance(rule, FittedRule):
        from . import fitted  # Only these rules need scikit-learn.

        return fitted.counted_errors if cell.is_plain else fitted.mean_regret
    is_window = isinstance(rule, ParzenRule)
    if rule.estimates_density:
        if cell.is_plain:
            return trials.density_trials
        return density_errors.window_density_error if is_window else density_errors.neighbor_density_error
    if cell.is_plain:
        return trials.regression_trials if cell.averages_targets else trials.classification_trials
    if is_window:
        return window_means.leave_one_out if cell.averages_targets else window_votes.leave_one_out
    losses = neighbor_means.excess_losses if cell.averages_targets else neighbor_votes.excess_losses
    return partial(neighborhoods.leave_one_out, losses)


def _block_sums(cell: Cell, block: int, share: float, scores: Floats) -> Floats:
    """A fixed number of trials may keep only a `share` of its last block."""
    if not np.isfinite(scores).all():
        raise ValueError(
            f"The problem gave NaN or infinity at {cell.key}. Check what each of its methods returns."
        )
    return sums_of(scores[: round(share * len(scores))], block * cell.sets_per_block, share)


def run_segment(cell: Cell, segment: Segment, stored: Floats) -> Floats:
    """Continue from the `stored` sums if they are a beginning; adding in block order gives the same bits."""
    is_beginning = stored[0] < segment.n_blocks and stored[0].is_integer()
    sums = stored if is_beginning else np.zeros(N_SUMS)
    score, draws = scorer_of(cell), Draws(cell, segment.stream)
    # Units already fill the cores. OpenMP's limit is for this thread alone.
    with threadpool_limits(1, "openmp") if isinstance(cell.rule, FittedRule) else nullcontext():
        for done in range(int(sums[0]), math.ceil(segment.n_blocks)):
            block, share = segment.first_block + done, min(segment.n_blocks - done, 1)
            sums = sums + _block_sums(cell, block, share, score(cell, draws.move_to(block)))
    return sums


def segment_work(cell: Cell, segment: Segment, stored: Floats) -> "Callable[[], Floats] | Delayed":
    """A function of no arguments or, for a large reference set, a Dask graph."""
    if not cell.is_chunked:
        return partial(run_segment, cell, segment, stored)
    import dask

    from .large_sets import large_set_score

    block = segment.first_block
    return dask.delayed(partial(_block_sums, cell, block, 1), name="sums")(
        large_set_score(cell, segment.stream, block)
    )
