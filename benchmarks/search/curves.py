"""The exact 1-NN curve, against scikit-learn's learning_curve and against plain folds on the fastest search."""

import re
from functools import partial
from pathlib import Path
from statistics import geometric_mean

import numpy as np
import pandas as pd
from sklearn.model_selection import learning_curve
from sklearn.neighbors import KNeighborsClassifier
from threadpoolctl import threadpool_limits

import nnscale_dask as nn

from ..features import checks, peers
from ..features.cases import Case
from ..features.inputs import Inputs, make_inputs
from ..harness import best_time, print_header, print_row, real_tables
from .searchers import searchers

RESULTS = Path(__file__).parents[2] / "docs/speed-curves.csv"
GENERATED = ((2000, 8), (20_000, 3), (200_000, 4), (20_000, 16), (20_000, 64), (20_000, 384))


def _tables(folder):
    """Each with its rows in random order, since the peers take the first rows as a smaller sample."""
    for n_rows, n_features in GENERATED:
        yield "generated", make_inputs(_case(n_rows, n_features), None)
    for name, points, labels in real_tables(folder):
        order = np.random.default_rng(0).permutation(len(points))
        yield name, Inputs(points[order], np.unique(labels, return_inverse=True)[1][order], None, None)


def _case(n_rows, n_features):
    return Case("table curve", "", "curve", n_rows, n_features, 0, {})


def _ours(inputs, threads):
    curve = nn.learning_curve(inputs.points, inputs.labels, n_jobs=threads)
    return {"n_samples": curve.n_samples.values, "error": curve.error.values.ravel()}


def _scikit_learn(inputs, n_jobs):
    """At its default five sizes, on the same five folds."""
    folds = PredefinedSplit(np.arange(len(inputs.labels)) % peers.N_FOLDS)
    model = KNeighborsClassifier(1)
    with parallel_config("threading"):
        sizes, _, scores = learning_curve(model, inputs.points, inputs.labels, cv=folds, n_jobs=n_jobs)
    return {"n_samples": sizes, "error": 1 - scores.mean(axis=1)}


def _timed(call, case, inputs, is_exact=False):
    seconds, answer = best_time(call, 0.5)
    checks.curve(case, inputs, answer, is_exact)
    return seconds


def _fastest_search(case, inputs, threads):
    """Each runs one fold, in a fork that is ended once it has lost. The winner runs them all."""

    def trial(name, limit):
        with threadpool_limits(threads):
            peers.curve(name, _SMALL, make_inputs(_SMALL, None), threads, [0])
            return time_call(partial(peers.curve, name, case, inputs, threads, [0]), limit)[0], name

    _, name = finishers(peers.searching(case), partial(in_fork, trial))[0]
    with threadpool_limits(threads):
        return _timed(partial(peers.curve, name, case, inputs, threads), case, inputs), name


def _race(name, inputs, threads):
    case = _case(*inputs.points.shape)
    _ours(inputs, threads)  # It loads the kernels.
    seconds = _timed(partial(_ours, inputs, threads), case, inputs, is_exact=True)
    with threadpool_limits(threads):
        usual = _timed(partial(_scikit_learn, inputs, threads), case, inputs)
        fastest, peer = _fastest_search(case, inputs, threads)
    row = {"data": name, "rows": case.n_rows, "features": case.n_features, "threads": threads}
    row |= {
        "seconds": seconds,
        "scikit_learn_ratio": usual / seconds,
        "peer": peer,
        "ratio": fastest / seconds,
    }
    print_row(*row.values())
    return row


def main(tables: str | None = None, only: str = "", out: Path = RESULTS):
    """Each on one thread and on two. Where AVX-512 exists, set OPENBLAS_CORETYPE=SkylakeX for the peers.

    Parameters
    ----------
    tables
        A folder of NAME.csv.gz, each with its label last.
    only
        A regular expression for "DATA ROWS FEATURES". With it, nothing is saved.
    """
    for build in searchers(np.eye(20), 1, "euclidean", 1).values():
        build()  # threadpool_limits reaches only loaded libraries.
    print_header("data", "rows", "features", "threads", "s", "over scikit-learn", "fastest", "over it")
    frame = pd.DataFrame(
        _race(name, inputs, threads)
        for name, inputs in _tables(tables)
        if re.search(only, "{} {} {}".format(name, *inputs.points.shape))
        for threads in (1, 2)
    )
    for column in ("scikit_learn_ratio", "ratio"):
        ratios = frame[column]
        print(f"\n{column}: {geometric_mean(ratios):.2f}, from {ratios.min():.2f} to {ratios.max():.2f}")
    if not only:
        frame.to_csv(out, index=False, float_format="%.3g")
