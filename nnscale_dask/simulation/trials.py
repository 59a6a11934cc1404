"""The paper's plain trial: one reference set and one query.

It is the independent check, so it uses direct distances and none of the search engine.
"""

import numpy as np

from ..core.votes import class_totals, win_shares
from ..problems.base import Floats
from ..rules import ParzenRule
from .cell import Cell
from .density_errors import draw_probes, neighbor_density


def _gaps(cell: Cell, references: Floats, queries: Floats) -> Floats:
    """From queries (set, feature) to their references (set, point, feature)."""
    gaps, period = abs(references - queries[:, None]), cell.problem.period
    return np.minimum(gaps, period - gaps) if period else gaps


def classification_trials(cell: Cell, rng: np.random.Generator) -> Floats:
    n_sets, k = cell.sets_per_block, cell.n_neighbors
    points, labels = cell.problem.sample(rng, n_sets * (cell.n_samples + 1), cell.n_features)
    points = np.asarray(points, float).reshape(n_sets, -1, cell.n_features)
    labels = np.asarray(labels, np.int64).reshape(n_sets, -1)
    distances = np.linalg.norm(_gaps(cell, points[:, 1:], points[:, 0]), cell.rule.p, axis=-1)
    if isinstance(cell.rule, ParzenRule):
        exponents = (distances / cell.bandwidth) ** 2 / 2
        totals = class_totals(
            labels[:, 1:], np.exp(exponents.min(axis=1, keepdims=True) - exponents), labels.max() + 1
        )
    else:
        nearest = np.argpartition(distances, k - 1, axis=1)[:, :k]
        totals = class_totals(np.take_along_axis(labels[:, 1:], nearest, axis=1), None, labels.max() + 1)
    return 1 - win_shares(totals)[np.arange(n_sets), labels[:, 0]]


def density_trials(cell: Cell, rng: np.random.Generator) -> Floats:
    n_sets, k, period = cell.sets_per_block, cell.n_neighbors, cell.problem.period
    points = np.asarray(cell.problem.sample_points(rng, n_sets * cell.n_samples, cell.n_features))
    probes = draw_probes(cell, n_sets, rng)
    gaps = _gaps(cell, points.reshape(n_sets, -1, cell.n_features), probes.points)
    if isinstance(cell.rule, ParzenRule):
        reach = int(8 * cell.bandwidth / period) + 1 if period else 0
        images = (gaps + turns * (period or 0) for turns in range(-reach, reach + 1))
        windows = sum(np.exp(-((image / cell.bandwidth) ** 2) / 2) for image in images)
        estimates = np.prod(windows / (np.sqrt(2 * np.pi) * cell.bandwidth), axis=-1).mean(axis=1)
    else:
        estimates = neighbor_density(
            cell, np.partition(np.linalg.norm(gaps, cell.rule.p, axis=-1), k - 1)[:, k - 1]
        )
    return (estimates - probes.density) ** 2 * probes.weights
