"""Picked rows against random ones and margin sampling, and a pool of a million rows in CPU seconds."""

import numpy as np
from threadpoolctl import threadpool_limits

import nnscale_dask as nn
from nnscale_dask.curves.learners.base import Features
from nnscale_dask.curves.measurement import Reading
from nnscale_dask.curves.rows import labelled_points
from nnscale_dask.curves.scores import Error
from nnscale_dask.curves.target import Classes
from nnscale_dask.diagnostics.picking.choice import Picker
from nnscale_dask.diagnostics.picking.of_arrays import best_model
from nnscale_dask.diagnostics.picking.replay import replay

from ..forecasting import corpus
from ..harness import print_header, print_row
from .rows import cpu_time

TABLES = (
    "pendigits",
    "mnist_pca20",
    "page_blocks",
    "chess",
    "shuttle",
    "Kershaw",
    "Weather",
    "cells",
    "adult",
    "fashion_pca50",
)
N_RANDOM = 3


def doubled(name, n_labelled):
    """The errors on a third of the rows, after doubling the labels in each way, and the gain that was stated."""
    points, labels = (own[:9000] for own in corpus.load(name))
    points, target = corpus.standardised(points), Classes.of(labels)
    start, tested, pool = np.split(np.arange(len(labels)), [n_labelled, n_labelled + len(labels) // 3])
    table = labelled_points(points[start], Classes.of(labels[start]), 0)
    model, features = best_model(table, 0)._replace(score=Error()), Features(points)

    def error(added):
        """Each way gets the setting that suits it best."""
        trained = np.append(start, added)
        outputs = model.at_settings(
            features, trained, target.take(trained), tested, len(model.learner.settings)
        )
        return min(np.mean(own.values.argmax(axis=1) != target.values[tested]) for own in outputs)

    margins = np.diff(np.sort(model.predict(features, start, target.take(start), pool).values)[:, -2:])[:, 0]
    picks = Picker(model, features, start, target.take(start)).pick(pool, n_labelled)
    by_chance = np.mean([error(rows) for rows in pool[: N_RANDOM * n_labelled].reshape(N_RANDOM, -1)])
    worth = replay(Reading(table, Features(table.points)), model, len(pool) / n_labelled, 0)
    by_margin, ours = error(pool[np.argsort(margins, kind="stable")[:n_labelled]]), error(pool[picks.places])
    return model.learner.name, by_chance, by_margin, ours, worth, error(start[:0])


def gains(names, n_labelled):
    print_header("table", "model", "random", "margin", "ours", "gain", "stated from", "to")
    results = []
    for name in names:
        model, by_chance, by_margin, ours, worth, today = doubled(name, n_labelled)
        low, high = (today * worth.low, today * worth.high) if worth else (np.nan, np.nan)
        print_row(name, model, by_chance, by_margin, ours, by_chance - ours, low, high)
        as_commanded = ours if low > 0 else by_chance
        results.append(
            [*np.array([by_margin, ours, as_commanded]) / by_chance, low <= by_chance - ours <= high]
        )
    *ratios, has_held = np.transpose(results)
    by_margin, ours, as_commanded = np.exp(np.log(ratios).mean(axis=1))
    print(
        f"\nOf random rows' error, margins leave {by_margin:.2f}, our picks {ours:.2f}, and picks only where they are "
        f"sure {as_commanded:.2f}. The gain is in its interval on {has_held.sum():.0f} of {len(has_held)}.\n"
    )


def large_pool(n_rows):
    """Ten overlapping classes in 384 features, of which 1,000 rows are labelled."""
    rng = np.random.default_rng(0)
    centres, labels = 0.15 * rng.standard_normal((10, 384), np.float32), rng.integers(10, size=n_rows + 1000)
    points = rng.standard_normal((len(labels), 384), np.float32)
    for number, centre in enumerate(centres):
        points[labels == number] += centre
    seconds, _ = cpu_time(lambda: nn.pick_rows(points[:1000], labels[:1000], points[1000:], 1000))
    print(f"Picking 1,000 of {n_rows:,} rows of 384 features took {seconds:.1f} CPU seconds.")


def main(tables: tuple[str, ...] = TABLES, n_labelled: int = 300, n_pool: int = 1_000_000):
    """The tables are of the forecast's corpus. None of the default ones chose the method."""
    with threadpool_limits(1):
        gains(tables, n_labelled)
        large_pool(n_pool)
