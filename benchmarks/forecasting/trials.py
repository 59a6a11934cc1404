"""A trial: the curve of a random share of a task's rows or groups, and the errors that it should forecast."""

import os
import pickle
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from typing import NamedTuple
from unittest import mock

import numpy as np
from threadpoolctl import threadpool_limits

from nnscale_dask.api.neighbors import kneighbors
from nnscale_dask.curves.arrays import measurement_of_arrays
from nnscale_dask.curves.exact import levels, tallies
from nnscale_dask.forecasting.bands import top_of
from nnscale_dask.forecasting.signals import Curve
from nnscale_dask.pairwise.metrics import Space
from nnscale_dask.pairwise.voting import NeighborVotes, vote_losses
from nnscale_dask.specs.curve import CurveSpec

from . import corpus, tasks

SAMPLES = {2: 2, 8: 4, 32: 6}  # Of a real table, by the factor of growth.
FEWEST_ROWS, FEWEST_GROUPS = 80, 15


class Trial(NamedTuple):
    source: str  # "real", "derived" or "generated".
    table: str
    growth: float
    curve: Curve
    sizes: np.ndarray  # The whole first.
    truths: np.ndarray


def _truth(points, labels, groups, k, is_balanced):
    """By leaving each row or group out. It shares no code with the curve's sums."""
    if groups is None:
        (shares,) = NeighborVotes(k, Space(), np.arange(labels.max() + 1)).apply(points, [labels], None, 1)
        losses = vote_losses(shares, labels, k)
    else:
        rows = kneighbors(points, None, min(np.bincount(groups).max(), len(points) - 1), n_jobs=1)[1]
        nearest = rows[np.arange(len(rows)), np.argmax(groups[rows] != groups[:, None], axis=1)]
        losses = labels[nearest] != labels
    counts = np.bincount(labels)
    return (
        np.mean(np.bincount(labels, losses)[counts > 0] / counts[counts > 0])
        if is_balanced
        else losses.mean()
    )


def _tops(points, labels, groups, ks, score):
    n_owners = len(labels) if groups is None else len(np.unique(groups))
    spec = CurveSpec(rules=[f"{k}-NN" for k in ks], n_samples=[n_owners - 1], score=score)
    # Drawn votes are quicker than exact ones, and the back-test is of no use here.
    with (
        mock.patch.object(tallies, "_MOST_EXACT_STEPS", 0),
        mock.patch.object(levels, "_SMALLEST_BACK_TEST", np.inf),
    ):
        measurement = measurement_of_arrays(points, labels, groups, spec, {})
    curve, _ = measurement.measured([task.measure(*task.inputs) for task in measurement.tasks])
    return [top_of(curve.isel(rule=at, n_features=0)) for at in range(len(ks))]


def _trials(rng, source, name, task, growths, ks, score):
    points, labels, groups = task
    owners = np.arange(len(labels)) if groups is None else np.unique(groups, return_inverse=True)[1]
    n_owners, ks = owners.max() + 1, ks if groups is None else (1,)
    ranks = rng.permutation(n_owners)[owners]

    def part(is_kept):
        return points[is_kept], labels[is_kept], None if groups is None else owners[is_kept]

    sizes = n_owners // np.array([1, 2, 4, 8])
    truths = np.array([[_truth(*part(ranks < size), k, score == "balanced") for size in sizes] for k in ks])
    for growth in growths:
        size = int(n_owners / growth)
        # The sample lies within every part that it forecasts, as a user's rows lie within their later table.
        within = max(size, sizes[sizes >= 1.9 * size].min(initial=n_owners)) if source != "real" else n_owners
        sample = part(np.isin(ranks, rng.permutation(within)[:size]))
        is_enough = len(sample[1]) >= FEWEST_ROWS and size >= FEWEST_GROUPS
        if is_enough and 1 < len(np.unique(sample[1])) <= len(sample[1]) / 2:
            is_ahead = sizes > 1.3 * size
            for top, own in zip(_tops(*sample, ks, score), truths, strict=True):
                yield Trial(source, name, growth, top, sizes[is_ahead] - 1, own[is_ahead])


def _training_trials(rng, source, name, task):
    growths = np.exp([rng.uniform(0.4, 1.5), rng.uniform(1.5, 2.5), rng.uniform(2, 3.3), rng.uniform(3, 4.2)])
    ks = 1, int(rng.choice([3, 5, 5, 9, 15]))
    return _trials(rng, source, name, task, growths, ks, "balanced" if rng.random() < 0.25 else "error")


def of_seed(seed):
    rng = np.random.default_rng([1, seed])
    while True:
        task = tasks.generated(rng)
        # Left alone, most tasks would be harder than most real tables.
        error = _truth(task[0][:1500], task[1][:1500], None, 1, False)
        if len(np.unique(task[1])) > 1 and rng.random() < np.exp(-4 * max(0, error - 0.15)):
            return list(_training_trials(rng, "generated", "", task))


def of_table(name, n_derived=7):
    rng = np.random.default_rng([2, *name.encode()])
    raw, labels = corpus.load(name)
    scaled, trials = corpus.standardised(raw), []
    growths = [growth for growth, count in SAMPLES.items() for _ in range(count)]
    for points in (raw, scaled):
        trials += _trials(rng, "real", name, (points, labels, None), growths, (1, 5), "error")
    trials += _trials(rng, "real", name, (scaled, labels, None), growths, (1,), "balanced")
    grouped = tasks.with_groups(rng, scaled[:8000], labels[:8000])
    trials += _trials(rng, "real", name, grouped, growths, (1,), "error")
    for _ in range(n_derived if corpus.fold_of(name) else 0):
        trials += _training_trials(rng, "derived", name, tasks.derived(rng, raw, labels))
    return trials


def _kept(folder, task):
    path = folder / f"{task}.pickle"
    if not path.exists():
        with threadpool_limits(1):
            path.write_bytes(pickle.dumps(of_table(task) if isinstance(task, str) else of_seed(task)))
    return pickle.loads(path.read_bytes())


def gather(folder, n_generated):
    """Each task's trials are kept in `folder`, so that an interrupted run goes on."""
    folder.mkdir(exist_ok=True)
    with ProcessPoolExecutor(initializer=os.environ.update, initargs=({"NUMBA_NUM_THREADS": "1"},)) as pool:
        found = pool.map(partial(_kept, folder), [*corpus.RECIPES.index, *range(n_generated)])
        return [trial for trials in found for trial in trials]
