"""Classification tasks for training: generated from a seed, or derived from a real table."""

import numpy as np
import pandas as pd

from .corpus import standardised


def _latent(rng, n_rows, dimension):
    n_clusters = int(np.exp(rng.uniform(0, np.log(80))))
    clusters = rng.choice(n_clusters, n_rows, p=rng.dirichlet(np.full(n_clusters, rng.choice([0.5, 3]))))
    centres = rng.normal(size=(n_clusters, dimension)) * rng.uniform(0.3, 3) * (4 / dimension) ** 0.3
    spreads = np.exp(rng.normal(size=(n_clusters, dimension)) * rng.uniform(0, 0.7))
    decay = np.arange(1, dimension + 1) ** -rng.uniform(0, 1)
    return (centres[clusters] + spreads[clusters] * rng.normal(size=(n_rows, dimension))) * decay, clusters


def _labels(rng, latent, clusters, is_clean):
    n_classes = int(rng.choice([2, 2, 2, 2, 3, 3, 4, 5, 7, 10, 16, 26]))
    if clusters.max() >= n_classes and rng.random() < 0.5:
        labels = clusters % n_classes
    else:
        used = standardised(latent[:, : rng.integers(1, latent.shape[1] + 1)])
        frequencies = rng.normal(size=(used.shape[1], 32)) * rng.uniform(0.3, 2.5) / used.shape[1] ** 0.5
        scores = standardised(
            np.sin(used @ frequencies + rng.uniform(0, 7, 32)) @ rng.normal(size=(32, n_classes))
        )
        scores += rng.normal(size=n_classes) * rng.uniform(0, 1) - scores.mean(axis=0)
        softness = np.exp(rng.uniform(-5, -1.5) if is_clean else rng.uniform(-2, 1))
        labels = np.argmax(scores + softness * rng.gumbel(size=scores.shape), axis=1)
    is_wrong = rng.random(len(labels)) < (0 if is_clean or rng.random() < 0.6 else rng.uniform(0, 0.3))
    return np.where(is_wrong, rng.permutation(labels), labels)


def _as_measured(rng, latent):
    points = latent
    if rng.random() < 0.3:  # A curved sheet in more dimensions.
        mixing = rng.normal(size=(latent.shape[1], rng.integers(8, 40))) / latent.shape[1] ** 0.5
        points = np.tanh(latent @ mixing * rng.uniform(0.3, 1.5))
    if rng.random() < 0.35:
        useless = rng.normal(size=(len(points), rng.integers(1, 20))) * points.std() * rng.uniform(0.1, 1)
        points = np.hstack([points, useless])
    if rng.random() < 0.3:
        points = np.exp(
            standardised(points - points.mean(axis=0)).clip(-6, 6) * rng.uniform(0, 1.2, points.shape[1])
        )
    if rng.random() < 0.4:
        is_coarse = rng.random(points.shape[1]) < rng.choice([0.5, 0.85, 1])
        steps = points.std(axis=0) * np.exp(rng.uniform(-2, 1.3, points.shape[1]))
        points = np.where(is_coarse, np.round(points / steps) * steps, points)
    if rng.random() < 0.3:
        points = points * np.exp(rng.normal(size=points.shape[1]) * rng.uniform(0.5, 2.5))
    return points


def generated(rng):
    """Points, labels and perhaps groups."""
    n_rows, is_clean = int(np.exp(rng.uniform(np.log(2000), np.log(16_000)))), rng.random() < 0.45
    latent, clusters = _latent(rng, n_rows, int(np.exp(rng.uniform(np.log(2), np.log(28)))))
    labels, groups = _labels(rng, latent, clusters, is_clean), None
    kind = rng.choice(["plain", "copies", "repeats", "groups"], p=[0.6, 0.08, 0.14, 0.18])
    if kind == "groups":
        groups = rng.integers(max(240, n_rows // rng.integers(3, 30)), size=n_rows)
        if rng.random() < 0.5:  # Each subject has one label.
            latent = latent[groups] + rng.uniform(0.05, 0.8) * latent.std(axis=0) * rng.normal(
                size=latent.shape
            )
            labels = labels[groups]
        else:
            latent = latent + rng.uniform(0.1, 1) * latent.std(axis=0) * rng.normal(size=latent.shape)[groups]
    elif kind != "plain":
        originals = rng.integers(n_rows // rng.uniform(0.7, 12) % n_rows + 50, size=n_rows) % n_rows
        originals = np.where(rng.random(n_rows) < rng.uniform(0.1, 1), originals, np.arange(n_rows))
        jitter = np.exp(rng.uniform(-5, -0.5)) * (kind == "repeats") * latent.std(axis=0)
        latent = latent[originals] + jitter * rng.normal(size=latent.shape)
        labels = np.where(
            rng.random(n_rows) < rng.uniform(0, 0.3) * (not is_clean), labels, labels[originals]
        )
    return _as_measured(rng, latent), labels, groups


def derived(rng, points, labels):
    """Another column as the target, merged classes, fewer columns or a projection."""
    rows = rng.permutation(len(labels))[:14_000]
    points, labels = points[rows][:, rng.permutation(points.shape[1])[:80]], labels[rows]
    points = standardised(points) if rng.random() < 0.7 else points
    if rng.random() < 0.6 and points.shape[1] > 2:
        column, points = points[:, 0], points[:, 1:]
        is_coarse = len(np.unique(column)) <= 12
        labels = column if is_coarse else pd.qcut(column, rng.integers(2, 7), labels=False, duplicates="drop")
    elif labels.max() > 1:
        labels = rng.permutation(labels.max() + 1)[labels] % rng.integers(2, labels.max() + 2)
    if rng.random() < 0.5:
        points = points[:, : max(2, rng.integers(points.shape[1] + 1))]
    elif rng.random() < 0.25:
        points = points @ rng.normal(size=(points.shape[1], rng.integers(3, 16)))
    return points, np.unique(labels, return_inverse=True)[1], None


def with_groups(rng, points, labels):
    """Real rows in groups of like rows: the cells of two columns' values, cut into runs."""
    order = np.lexsort(points[:, rng.permutation(points.shape[1])[:2]].T)
    groups = np.empty(len(labels), int)
    groups[order] = np.arange(len(labels)) * max(480, len(labels) // rng.integers(4, 20)) // len(labels)
    return points, labels, groups
