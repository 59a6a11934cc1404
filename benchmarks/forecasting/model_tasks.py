"""Tasks for the forecast of fitted models: rare classes, embeddings, plateaus and quantities."""

from typing import NamedTuple

import numpy as np
from sklearn.decomposition import PCA

from . import tasks
from .corpus import standardised


class Task(NamedTuple):
    points: np.ndarray
    labels: np.ndarray  # Floats if they are a quantity.
    groups: np.ndarray | None = None
    is_embedding: bool = False

    def take(self, rows):
        groups = None if self.groups is None else self.groups[rows]
        return self._replace(points=self.points[rows], labels=self.labels[rows], groups=groups)

    @property
    def has_numbers(self):
        return self.labels.dtype.kind == "f"


def _log_uniform(rng, low, high):
    return np.exp(rng.uniform(np.log(low), np.log(high)))


def with_a_rare_class(rng, task):
    """One class against the rest, thinned to between 2% and 10% of the rows."""
    counts = np.bincount(task.labels)
    share = _log_uniform(rng, 0.02, 0.1)
    is_fit = (counts >= 0.02 * counts.sum()) & (counts <= counts.sum() / 2)
    is_rare = task.labels == rng.choice(np.flatnonzero(is_fit) if is_fit.any() else [counts.argmax()])
    kept = share / (1 - share) * (~is_rare).sum() / is_rare.sum()
    return task._replace(labels=is_rare.astype(int)).take(~is_rare | (rng.random(len(is_rare)) < kept))


def with_some_classes(rng, task, count):
    return task.take(np.isin(task.labels, rng.permutation(task.labels.max() + 1)[:count]))


def _unit(points):
    return points / np.linalg.norm(points, axis=1, keepdims=True)


def weaker_embedding(rng, task):
    """Fewer classes and dimensions, uneven classes, and perhaps some wrong labels."""
    task = with_some_classes(rng, task, int(_log_uniform(rng, 15, 150)))
    task = task.take(rng.random(len(task.labels)) < rng.uniform(0.3, 1.5, task.labels.max() + 1)[task.labels])
    width = int(_log_uniform(rng, 20, 96))
    if rng.random() < 0.5:
        points = PCA(width, random_state=0).fit_transform(task.points)
    else:
        points = task.points @ rng.normal(size=(task.points.shape[1], width))
    is_wrong = rng.random(len(points)) < rng.choice([0, 0.02, 0.05, 0.12])
    return task._replace(
        points=_unit(points), labels=np.where(is_wrong, rng.permutation(task.labels), task.labels)
    )


def clusters(rng, twin_share=0.0):
    """Many classes in topics, each with a few modes, on the unit sphere. Some may have a twin that nearly coincides."""
    n_rows, width = int(_log_uniform(rng, 4000, 12_000)), int(_log_uniform(rng, 24, 96))
    n_classes, n_modes = int(_log_uniform(rng, 12, 140)), rng.integers(1, 8)
    labels = rng.choice(n_classes, n_rows, p=rng.dirichlet(np.full(n_classes, rng.choice([2, 30]))))
    topics = rng.normal(size=(n_classes, width))[rng.integers(n_classes // 4, size=n_classes)]
    centres = topics + np.exp(0.4 * rng.normal(size=(n_classes, 1))) * rng.normal(size=(n_classes, width))
    modes = centres[:, None] + rng.uniform(0.2, 1) * rng.normal(size=(n_classes, n_modes, width))
    twins = np.arange(1, int(twin_share * n_classes), 2)
    modes[twins] += 0.85 * (modes[twins - 1] - modes[twins])
    spreads = (
        rng.uniform(0.9, 2)
        * (width / 50) ** 0.4
        * (1 - twin_share)
        * np.exp(0.25 * rng.normal(size=(n_rows, 1)))
    )
    points = modes[labels, rng.integers(n_modes, size=n_rows)] + spreads * rng.normal(size=(n_rows, width))
    points *= (np.arange(width) + 5) ** -rng.uniform(0, 0.6)
    is_wrong = rng.random(n_rows) < rng.choice([0, 0.02, 0.06])
    return Task(_unit(points), np.where(is_wrong, rng.permutation(labels), labels), None, True)


def _signal(rng, points):
    """A line, to which bends, steps and products of columns may add. Trees find those late."""
    used = standardised(points - points.mean(axis=0)).clip(-4, 4)
    used = used[:, rng.permutation(used.shape[1])[: rng.integers(2, 12)]]
    first, second, third = (used[:, rng.integers(used.shape[1], size=rng.integers(1, 8))].T for _ in range(3))
    parts = [
        used @ rng.normal(size=used.shape[1]),
        sum(np.sin(rng.uniform(0.7, 3) * own + rng.uniform(0, 7)) for own in first),
        sum(
            np.prod(used[:, rng.integers(used.shape[1], size=3)] > rng.normal(-0.4, 0.5), axis=1)
            for _ in second
        ),
        sum(own * used[:, rng.integers(used.shape[1])] for own in third),
    ]
    weights = np.append(rng.uniform(0.1, 1), rng.random(3) * (rng.random(3) < 0.6) * (rng.random() < 0.75))
    signal = standardised(np.transpose(parts).astype(float)) @ weights
    return (signal - signal.mean()) / signal.std()


def _points(rng):
    if rng.random() < 0.6:
        points, _, groups = tasks.generated(rng)
        return points, groups
    return rng.normal(size=(int(_log_uniform(rng, 3000, 16_000)), int(_log_uniform(rng, 2, 40)))), None


def _with_noise(rng, points, groups):
    noise = rng.normal(size=len(points))
    if groups is not None:
        noise = (noise + rng.normal(size=len(points))[groups]) / 2**0.5
    return _signal(rng, points), _log_uniform(rng, 0.08, 2) * noise


def of_a_formula(rng):
    points, groups = _points(rng)
    values = sum(_with_noise(rng, points, groups))
    shares = [[0.5], [0.7], [0.85], [0.95], [0.33, 0.67]][rng.integers(5)]
    return Task(points, np.searchsorted(np.quantile(values, shares), values), groups)


def quantity(rng):
    """Its tails may be light, or heavy from the noise or from a skewed scale."""
    points, groups = _points(rng)
    signal, noise = _with_noise(rng, points, groups)
    tails = rng.choice(["light", "noise", "scale"], p=[0.5, 0.2, 0.3])
    if tails == "noise":
        freedom = rng.uniform(2.5, 5)
        noise *= np.sqrt((freedom - 2) / rng.chisquare(freedom, len(noise)))
    values = signal + noise
    if tails == "scale":
        values = np.exp(rng.uniform(0.3, 1.3) * (values / values.std()).clip(-5, 5))
    return Task(points, values, groups)


def generated(rng, has_numbers):
    if has_numbers:
        return quantity(rng)
    kind = rng.choice(["mixture", "rare", "formula", "clusters"], p=[0.37, 0.2, 0.33, 0.1])
    if kind == "formula":
        return of_a_formula(rng)
    if kind == "clusters":
        return clusters(rng)
    task = Task(*tasks.generated(rng))
    if kind == "rare":
        return with_a_rare_class(rng, task)
    return task._replace(labels=task.labels % rng.choice([2, 2, 3, 5]))  # Trees are slow on many classes.
