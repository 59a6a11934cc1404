"""The exact 1-NN curve, against scikit-learn's learning_curve and against plain folds on the fastest search."""

import re
from functools import partial
from pathlib import Path
from statistics import geometric_mean

import numpy as np
import pandas as pd
from joblib import parallel_config
from sklearn.model_selection import PredefinedSplit, learning_curve
from sklearn.neighbors import KNeighborsClassifier
from threadpoolctl import threadpool_limits

import nnscale_dask as nn

from ..features import checks, peers
from ..features.cases import Case
from ..features.inputs import Inputs, make_inputs
from ..features.processes import in_fork, time_call
from ..features.race import Timing, finishers, preload
from ..harness import print_header, print_row, real_tables

RESULTS = Path(__file__).parents[2] / "docs/speed-curves.csv"
GENERATED = ((2000, 8), (20_000, 3), (200_000, 4), (20_000, 16), (20_000, 64), (20_000, 384))
_WARMING_ROWS = 600
_CATEGORY_ROWS, _N_LEVELS = 25_000, (2, 3, 5, 7, 12, 16, 41, 50)


def _case(n_rows, n_features):
    return Case("table curve", "", "curve", n_rows, n_features, 0, {})


def _categories():
    """Only categories, with uneven shares, so that most distances tie."""
    rng = np.random.default_rng(0)
    shares = [rng.dirichlet(np.ones(count)) for count in _N_LEVELS]
    points = np.hstack([rng.multinomial(1, share, _CATEGORY_ROWS) for share in shares]).astype(float)
    scores = points @ rng.standard_normal(points.shape[1]) + rng.standard_normal(_CATEGORY_ROWS)
    return Inputs(points, (scores > np.median(scores)).astype(int), None, None)


def _tables(folder):
    """Each with its rows in random order, since the peers take the first rows as a smaller sample."""
    for shape in GENERATED:
        yield "generated", make_inputs(_case(*shape), None)
    yield "categories", _categories()
    for name, points, labels in real_tables(folder):
        order = np.random.default_rng(0).permutation(len(points))
        yield name, Inputs(points[order], np.unique(labels, return_inverse=True)[1][order], None, None)


def _ours(case, inputs, threads):
    curve = nn.learning_curve(inputs.points, inputs.labels, n_jobs=threads)
    return {"n_samples": curve.n_samples.values, "error": curve.error.values.ravel()}


def _scikit_learn(shares_folds, case, inputs, threads):
    """At its default five sizes, on the same five folds. The threads share either the folds or each search."""
    folds = PredefinedSplit(np.arange(case.n_rows) % peers.N_FOLDS)
    with parallel_config("threading"), threadpool_limits(1 if shares_folds else threads):
        sizes, _, scores = learning_curve(
            KNeighborsClassifier(1),
            inputs.points,
            inputs.labels,
            cv=folds,
            n_jobs=threads if shares_folds else 1,
        )
    return {"n_samples": sizes, "error": 1 - scores.mean(axis=1)}


def _fastest(calls, inputs, threads):
    """Each runs in a fork, which is ended once it has lost."""
    case = _case(*inputs.points.shape)
    few = inputs._replace(points=inputs.points[:_WARMING_ROWS], labels=inputs.labels[:_WARMING_ROWS])

    def measure(name, limit):
        calls[name](_case(*few.points.shape), few, threads)
        with threadpool_limits(threads):
            seconds, megabytes, answer = time_call(partial(calls[name], case, inputs, threads), limit)
        return Timing(seconds, megabytes, name, answer)

    best = finishers(calls, partial(in_fork, measure), 1.2)[0]
    in_fork(checks.curve, case, inputs, best.answer, best.name == "ours")
    return best


def _race(name, inputs, threads):
    n_rows, n_features = inputs.points.shape
    ways = {"folds": partial(_scikit_learn, True), "searches": partial(_scikit_learn, False)}
    ours = _fastest({"ours": _ours}, inputs, threads).seconds
    usual = _fastest(dict(list(ways.items())[:threads]), inputs, threads).seconds
    peer = _fastest(peers.peers(_case(n_rows, n_features), threads), inputs, threads)
    row = {"data": name, "rows": n_rows, "features": n_features, "threads": threads, "seconds": ours}
    row |= {"scikit_learn_ratio": usual / ours, "peer": peer.name, "ratio": peer.seconds / ours}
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
    preload()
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
