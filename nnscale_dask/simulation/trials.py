"""The paper's plain trial: one reference set and one query.

It is the independent check, so it uses direct distances and none of the search engine.
"""

import numpy as np

from ..kernels.losses.expected_votes import class_totals, win_shares
from ..problems.base import Floats, Targets
from ..rules import ParzenRule
from .cell import Cell
from .density_errors import draw_probes, neighbor_density
from .draws import Draws
from .neighborhoods import rank_weights
from .window_votes import window_of


def _gaps(cell: Cell, references: Floats, queries: Floats) -> Floats:
    """From queries (set, feature) to their references (set, point, feature)."""
    gaps, period = abs(references - queries[:, None]), cell.problem.period
    return np.minimum(gaps, period - gaps) if period else gaps


def _windows(cell: Cell, gaps: Floats) -> Floats:
    """With a peak of one. A Gaussian's are relative to the nearest point's, so that they never all vanish."""
    assert isinstance(cell.rule, ParzenRule)
    if cell.rule.window == "hypercube":
        return (gaps.max(axis=-1) <= cell.bandwidth / 2).astype(float)
    squares = np.sum((gaps / cell.bandwidth) ** 2, axis=-1)
    if cell.rule.window == "epanechnikov":
        return np.maximum(1 - squares, 0)
    return np.exp((squares.min(axis=1, keepdims=True) - squares) / 2)


def _heeded(cell: Cell, draws: Draws, targets: Targets) -> tuple[np.ndarray, Floats | None]:
    """The reference targets that each set's query heeds, and their weights unless those are equal."""
    n_sets, k = cell.sets_per_block, cell.n_neighbors
    points = draws.points().reshape(n_sets, -1, cell.n_features)
    gaps = _gaps(cell, points[:, 1:], points[:, 0])
    if isinstance(cell.rule, ParzenRule):
        return targets[:, 1:], _windows(cell, gaps)
    weights = rank_weights(cell, n_sets)
    ranks = k - 1 if weights is None else np.arange(k)
    nearest = np.argpartition(np.linalg.norm(gaps, cell.rule.p, axis=-1), ranks, axis=1)[:, :k]
    return np.take_along_axis(targets[:, 1:], nearest, axis=1), weights


def classification_trials(cell: Cell, draws: Draws) -> Floats:
    labels = draws.labels().reshape(cell.sets_per_block, -1)
    totals = class_totals(*_heeded(cell, draws, labels), labels.max() + 1)
    return 1 - win_shares(totals)[np.arange(len(labels)), labels[:, 0]]


def regression_trials(cell: Cell, draws: Draws) -> Floats:
    targets = draws.numbers().reshape(cell.sets_per_block, -1)
    heeded, weights = _heeded(cell, draws, targets)
    if weights is not None:
        weights[~weights.any(axis=1)] = 1  # An empty window predicts the mean of the whole set.
    return (np.average(heeded, axis=1, weights=weights) - targets[:, 0]) ** 2


def _window_density(cell: Cell, rule: ParzenRule, gaps: Floats) -> Floats:
    if rule.window != "gaussian":
        return _windows(cell, gaps).mean(axis=1) * np.exp(-window_of(cell).log_volumes())
    period = cell.problem.period
    reach = int(8 * cell.bandwidth / period) + 1 if period else 0
    images = (gaps + turns * (period or 0) for turns in range(-reach, reach + 1))
    windows = sum(np.exp(-((image / cell.bandwidth) ** 2) / 2) for image in images)
    return np.prod(windows / (np.sqrt(2 * np.pi) * cell.bandwidth), axis=-1).mean(axis=1)


def density_trials(cell: Cell, draws: Draws) -> Floats:
    probes, k = draw_probes(cell, cell.sets_per_block, draws.rng), cell.n_neighbors
    gaps = _gaps(cell, draws.references(), probes.points)
    if isinstance(cell.rule, ParzenRule):
        estimates = _window_density(cell, cell.rule, gaps)
    else:
        radii = np.partition(np.linalg.norm(gaps, cell.rule.p, axis=-1), k - 1)[:, k - 1]
        estimates = neighbor_density(cell, radii)
    return (estimates - probes.density) ** 2 * probes.weights
