"""Suspect labels against cleanlab, and Shapley values against pyDVL, in CPU seconds on one thread.

pyDVL pins NumPy 1 but works with NumPy 2, so it is installed apart: pip install --no-deps pydvl==0.10.0
"""

import time
import warnings
from functools import partial

import numpy as np
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import average_precision_score
from sklearn.model_selection import cross_val_predict
from sklearn.neighbors import KNeighborsClassifier
from threadpoolctl import threadpool_limits

import nnscale_dask as nn

from ..forecasting import corpus
from ..harness import print_header, print_row

NOISE = 0.15


def cpu_time(call):
    start = time.process_time()
    result = call()
    return time.process_time() - start, result


def with_noise(labels, kind):
    rng, n_classes = np.random.default_rng(0), labels.max() + 1
    if kind == "uniform":
        rates, shifts = NOISE, rng.integers(1, n_classes, len(labels))
    else:  # Each class has its own rate, and is mistaken for one other.
        rates, shifts = rng.uniform(0.2, 1.8, n_classes)[labels] * NOISE, 1
    return np.where(rng.random(len(labels)) < rates, (labels + shifts) % n_classes, labels)


def cleanlab_doubts(model, points, labels):
    from cleanlab.rank import get_label_quality_scores

    return -get_label_quality_scores(labels, cross_val_predict(model, points, labels, method="predict_proba"))


def suspects(names, most_rows=3000):
    """cleanlab gets five-fold posteriors from the better of its two usual models, and is timed on that one."""
    models = {"10-NN": KNeighborsClassifier(10), "logistic": LogisticRegression(max_iter=300)}
    print_header("table", "noise", "cleanlab's model", "its precision", "ours", "its time over ours")
    results = []
    for name in names:
        points, truths = corpus.load(name)
        points, truths = corpus.standardised(points[:most_rows]), truths[:most_rows]
        for kind in ("uniform", "by class"):
            labels = with_noise(truths, kind)
            precision = partial(average_precision_score, labels != truths)
            seconds, scores = cpu_time(partial(nn.row_scores, points, labels, values=False, n_jobs=1))
            peers = {
                key: cpu_time(partial(cleanlab_doubts, model, points, labels))
                for key, model in models.items()
            }
            theirs, best = max((precision(doubts), key) for key, (_, doubts) in peers.items())
            results.append((theirs, precision(scores.suspicion), peers[best][0] / seconds))
            print_row(name, kind, best, *results[-1])
    theirs, ours, ratios = np.transpose(results)
    print(
        f"\nMean average precision {ours.mean():.3f} against {theirs.mean():.3f}; at least level on "
        f"{np.sum(ours >= theirs)} of {len(ours)}. Time ratio {np.exp(np.log(ratios).mean()):.1f} in geometric mean.\n"
    )


def pydvl_values(points, labels, tests, truths):
    from pydvl.valuation import Dataset, KNNShapleyValuation

    valuation = KNNShapleyValuation(KNeighborsClassifier(5), Dataset(tests, truths), progress=False)
    result = valuation.fit(Dataset(points, labels)).result
    return result.values[np.argsort(result.indices)]


def values():
    """pyDVL tests each row against all, itself included, which is the same work."""
    print_header("rows", "pyDVL, s", "ours, s", "ratio")
    problem = nn.problems.GaussianPair()
    for n_rows, n_features in ((2000, 16), (5000, 64)):
        points, labels = problem.sample(np.random.default_rng(0), n_rows, n_features)
        # With one other group, each half is the other's test, as pyDVL can be asked too.
        halves = np.arange(400) % 2
        ours = nn.row_scores(points[:400], labels[:400], groups=halves).value[::2]
        np.testing.assert_allclose(
            2 * ours,
            pydvl_values(points[:400:2], labels[:400:2], points[1:400:2], labels[1:400:2]),
            atol=1e-12,
        )
        theirs, _ = cpu_time(partial(pydvl_values, points, labels, points, labels))
        seconds, _ = cpu_time(partial(nn.row_scores, points, labels, n_jobs=1))
        print_row(f"{n_rows:,} x {n_features}", theirs, seconds, theirs / seconds)


def main(
    tables: tuple[str, ...] = (
        "pendigits",
        "mnist_pca20",
        "fashion_pca50",
        "page_blocks",
        "Kershaw",
        "Weather",
    ),
):
    """The tables are of the forecast's corpus. None of the default ones chose the method."""
    with threadpool_limits(1), warnings.catch_warnings(action="ignore"):
        for width in (3, 60):
            nn.row_scores(*nn.problems.GaussianPair().sample(np.random.default_rng(0), 3000, width))
        suspects(tables)
        values()
