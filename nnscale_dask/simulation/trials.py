"""The paper's plain trial: one reference set, one query, right or wrong.

It is the independent check, so it uses direct distances and none of the search engine.
"""

import numpy as np

from ..core.votes import win_shares
from ..problems.base import Floats, Labels
from .cell import Cell


def direct_distances(cell: Cell, references: Floats, queries: Floats) -> Floats:
    """From queries (set, feature) to their references (set, point, feature)."""
    gaps = abs(references - queries[:, None])
    if period := cell.problem.period:
        gaps = np.minimum(gaps, period - gaps)
    return np.linalg.norm(gaps, cell.rule.p, axis=-1)


def class_totals(labels: Labels, weights: Floats | None, n_classes: int) -> Floats:
    """Per row of `labels`, the summed weight (by default the count) of each class."""
    slots = labels + n_classes * np.arange(len(labels))[:, None]
    totals = np.bincount(slots.ravel(), None if weights is None else weights.ravel(), len(labels) * n_classes)
    return totals.astype(float).reshape(-1, n_classes)


def classification_trials(cell: Cell, rng: np.random.Generator) -> Floats:
    n_sets, k = cell.sets_per_block, cell.n_neighbors
    points, labels = cell.problem.sample(rng, n_sets * (cell.n_samples + 1), cell.n_features)
    points = np.asarray(points, float).reshape(n_sets, -1, cell.n_features)
    labels = np.asarray(labels, np.int64).reshape(n_sets, -1)
    distances = direct_distances(cell, points[:, 1:], points[:, 0])
    nearest = np.argpartition(distances, k - 1, axis=1)[:, :k]
    totals = class_totals(np.take_along_axis(labels[:, 1:], nearest, axis=1), None, labels.max() + 1)
    return 1 - win_shares(totals)[np.arange(n_sets), labels[:, 0]]
