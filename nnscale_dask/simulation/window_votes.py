"""The low-variance estimator of the Parzen classifier's excess over the Bayes error."""

import numpy as np

from ..kernels.losses.expected_votes import win_shares
from ..kernels.runtime.jit import Floats
from ..pairwise.window_index import WindowIndex, WindowShape
from ..rules import ParzenRule
from .cell import Cell
from .draws import Draws
from .search import leading_rows

_TIE = 1e-12  # Equal counts in a hypercube may differ by rounding, once chunks are added up.


def window_of(cell: Cell) -> WindowShape:
    assert isinstance(cell.rule, ParzenRule)
    return WindowShape.named(cell.rule.window, cell.bandwidth, None, cell.n_features)


def regrets(posterior: Floats, log_sums: Floats) -> Floats:
    """With the query's own label integrated out, only a decision unlike Bayes's costs anything."""
    is_leading = log_sums >= log_sums.max(axis=1, keepdims=True) - _TIE
    return posterior.max(axis=1) - np.einsum("ij,ij->i", posterior, win_shares(is_leading.astype(float)))


def leave_one_out(cell: Cell, draws: Draws) -> Floats:
    n_sets, set_size, own = cell.sets_per_block, cell.n_samples + 1, leading_rows(cell)
    points, labels = draws.points(), draws.labels()
    posterior = np.asarray(cell.problem.posterior(points[own]))
    n_classes = posterior.shape[1]
    groups = labels + n_classes * np.arange(n_sets).repeat(set_size)
    index = WindowIndex(points, window_of(cell), groups, n_sets * n_classes, period=cell.problem.period)
    return (
        regrets(posterior, index.log_sums_by_set(points[own], own, n_sets)[:, 0])
        .reshape(n_sets, -1)
        .mean(axis=1)
    )
