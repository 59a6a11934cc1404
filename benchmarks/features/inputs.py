"""A case's arrays."""

from pathlib import Path
from typing import NamedTuple

import numpy as np

LABELLED = ("vote", "mean", "window_vote", "pnn", "edit", "condense", "quantize")


class Inputs(NamedTuple):
    points: np.ndarray | None
    labels: np.ndarray | None
    queries: np.ndarray | None
    folder: Path
    truth: np.ndarray | None = None  # The queries' labels, for checks only.


WRONG_SHARE = 0.1  # Of the labels in a case of suspects. They are the first rows'.
_N_WORDS = 5000


def _sentences(rng, labels, n_classes):
    """Words as frequent as Zipf's law says, and each class's own a little more so."""
    letters = np.array(list("abcdefghiklmnoprstuvy"))
    words = np.array(["".join(rng.choice(letters, size)) for size in rng.integers(2, 9, _N_WORDS)])
    chances = rng.lognormal(0, 0.6, (n_classes, _N_WORDS)) / np.arange(1, _N_WORDS + 1)
    limits = np.cumsum(chances, axis=1) / chances.sum(axis=1, keepdims=True)
    drawn = (np.searchsorted(limits[label, :-1], rng.random(rng.integers(6, 30))) for label in labels)
    return np.array([[" ".join(words[numbers])] for numbers in drawn])


def make_inputs(case, folder):
    """Overlapping classes with heavy tails, correlated features and unequal scales; or small counts."""
    rng, count = np.random.default_rng([7919, case.n_features]), case.n_rows + case.n_queries
    n_hidden = min(case.n_features, 30)
    centres = rng.normal(0, 4 / n_hidden**0.5, (case.n_classes, n_hidden))
    mixing = np.linalg.qr(rng.normal(size=(case.n_features, n_hidden)))[0] * rng.uniform(0.6, 1.5, n_hidden)
    shares = rng.uniform(1, 3, case.n_classes)
    labels = rng.choice(case.n_classes, count, p=shares / shares.sum())
    if case.kind == "counts":
        points = rng.poisson(0.6 * np.exp(0.4 * centres)[labels])
    elif case.kind == "prose":
        points = _sentences(rng, labels, case.n_classes)
    else:
        points = (centres[labels] + rng.gumbel(size=(count, n_hidden))) @ mixing.T
        if case.n_features > n_hidden:
            points += rng.uniform(-0.3, 0.3, points.shape)
        points = points.astype(np.float32) if case.kind == "float32" else points.round(6)
    if case.kind == "numbers":
        labels = (labels + np.sin(points[:, 0]) + rng.normal(0, 0.5, count)).round(6)
    if case.job == "suspects":
        labels[: int(WRONG_SHARE * case.n_rows)] += 1
        labels %= case.n_classes
    rows, rest = slice(case.n_rows), slice(case.n_rows, None)
    return Inputs(points[rows], labels[rows], points[rest] if case.n_queries else None, folder, labels[rest])
