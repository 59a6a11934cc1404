"""The estimators against scikit-learn, statsmodels and imbalanced-learn, on one thread."""

import argparse
import warnings

import numpy as np
from harness import best_time, make_points, print_header, print_row, real_tables
from sklearn import neighbors
from sklearn.model_selection import train_test_split
from threadpoolctl import threadpool_limits

import nnscale_dask as nn


def race(name, peer, theirs, ours):
    ours()  # Load the kernels.
    their_seconds, our_seconds = best_time(theirs, 0.5, 20)[0], best_time(ours, 0.5, 20)[0]
    print_row(name, peer, their_seconds, our_seconds, their_seconds / our_seconds)


def speed(shrink):
    from statsmodels.nonparametric.kernel_density import KDEMultivariate

    print_header("job", "peer", "peer, s", "ours, s", "ratio")
    for n_rows, width in ((100, 4), (10_000, 3), (10_000, 64), (100_000, 10)):
        points = make_points("gaussian", max(100, n_rows // shrink), width)
        labels, queries = points[:, 0] > points[:, 1], points[:5000] + 0.1
        models = neighbors.KNeighborsClassifier(), nn.KNeighborsClassifier(n_jobs=1)
        runs = [
            lambda model=model, x=points, y=labels, q=queries: model.fit(x, y).predict(q) for model in models
        ]
        np.testing.assert_array_equal(*(run()[:200] for run in runs))
        race(f"fit and predict, {len(points):,} x {width}", "scikit-learn", *runs)
        race(
            f"one query, {len(points):,} x {width}",
            "scikit-learn",
            *(lambda model=model, q=queries: model.predict(q[:1]) for model in models),
        )
    points = make_points("gaussian", 500 // min(shrink, 10), 5)
    peer = lambda: KDEMultivariate(points, "c" * 5, "cv_ml")  # noqa: E731
    race(
        f"bandwidth by cross-validation, {len(points)} x 5",
        "statsmodels",
        peer,
        lambda: nn.ParzenDensity(n_jobs=1).fit(points),
    )
    points = make_points("gaussian", 10**6 // shrink, 5)
    print_row(
        f"the same, {len(points):,} x 5",
        "",
        "",
        best_time(lambda: nn.ParzenDensity(n_jobs=1).fit(points))[0],
        "",
    )


def on_table(name, points, labels):
    from imblearn import under_sampling

    X, test, y, truth = train_test_split(
        points, np.unique(labels, return_inverse=True)[1], test_size=0.25, random_state=0
    )
    nearest = nn.KNeighborsClassifier(1, n_jobs=1)
    methods = {
        "5-NN": (None, nn.KNeighborsClassifier(n_jobs=1)),
        "5-NN, scikit-learn": (None, neighbors.KNeighborsClassifier()),
        "k by leave-one-out": (None, nn.KNeighborsClassifier("loo", n_jobs=1)),
        "Parzen": (None, nn.ParzenClassifier(n_jobs=1)),
        "PNN": (None, nn.PNNClassifier(n_jobs=1)),
        "edited": (nn.EditedNearestNeighbors(), nearest),
        "edited, imbalanced-learn": (
            under_sampling.EditedNearestNeighbours(sampling_strategy="all", kind_sel="mode"),
            nearest,
        ),
        "condensed": (nn.CondensedNearestNeighbors(), nearest),
        "prototypes": (nn.VectorQuantizer(), nearest),
    }
    if name == "phoneme":  # Elsewhere it takes minutes.
        methods["condensed, imbalanced-learn"] = (
            under_sampling.CondensedNearestNeighbour(random_state=0),
            nearest,
        )
    cells = {}
    for method, (sampler, model) in methods.items():

        def run(sampler=sampler, model=model):
            kept = sampler.fit_resample(X, y) if sampler else (X, y)
            return model.fit(*kept).score(test, truth), len(kept[1])

        seconds, (accuracy, n_kept) = best_time(run, 0.3, 2)
        cells[method] = f"{accuracy:.1%}, {seconds:.2g} s" + f", {n_kept / len(y):.0%} kept" * bool(sampler)
    return cells


def main(tables=None, shrink=1):
    with threadpool_limits(1), warnings.catch_warnings(action="ignore"):
        speed(shrink)
        results = {name: on_table(name, points, labels) for name, points, labels in real_tables(tables)}
    print()
    print_header("method", *results)
    for method in max(results.values(), key=len, default=()):
        print_row(method, *(cells.get(method, "") for cells in results.values()))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tables", help="a folder of real tables, as NAME.csv.gz")
    main(**vars(parser.parse_args()))
