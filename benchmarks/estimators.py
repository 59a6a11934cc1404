"""The estimators against scikit-learn, statsmodels and imbalanced-learn, on one thread."""

import argparse
import warnings
from functools import partial

import numpy as np
from harness import best_time, make_points, print_header, print_row, real_tables
from sklearn import neighbors
from sklearn.model_selection import train_test_split
from threadpoolctl import threadpool_limits

import nnscale_dask as nn
from nnscale_dask.pairwise.metrics import Space
from nnscale_dask.pairwise.voting import NeighborVotes

GRAPHS = [
    ("gaussian", 10_000, 3),
    ("clustered", 200_000, 4),
    ("clustered", 20_000, 20),
    ("gaussian", 20_000, 100),
    ("gaussian", 10_000, 500),
]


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


def transformer(shrink):
    print_header("graph of 10 neighbours", "peer", "peer, s", "ours, s", "ratio")
    for kind, n_rows, width in GRAPHS:
        points = make_points(kind, max(100, n_rows // shrink), width, np.float32)
        ours = partial(nn.KNeighborsTransformer(n_neighbors=10, n_jobs=1).fit_transform, points)
        peers = [
            neighbors.KNeighborsTransformer(n_neighbors=10, algorithm=name) for name in ("brute", "kd_tree")
        ]
        peer = peers[width <= 6]  # Whichever is faster there.
        np.testing.assert_allclose(ours().data, peer.fit_transform(points).data, atol=0.05)
        race(f"{kind}, {len(points):,} x {width}", "scikit-learn", partial(peer.fit_transform, points), ours)


def overhead(shrink):
    """Each estimator against the function under it, on the same rows."""
    print_header("estimator", "function", "function, s", "estimator, s", "ratio")
    for kind, n_rows, width in GRAPHS[::2]:
        X = make_points(kind, max(100, n_rows // shrink), width)
        y, queries, title = (X[:, 0] > X[:, 1]).astype(int), X[:10_000] + 0.1, f", {len(X):,} x {width}"
        classifier, density = nn.KNeighborsClassifier(n_jobs=1), nn.ParzenDensity(1.0, n_jobs=1)
        votes = partial(NeighborVotes(5, Space(), np.arange(2)).apply, X, [y], queries, 1)
        race(
            "classifier" + title,
            "votes",
            votes,
            lambda m=classifier, x=X, y=y, q=queries: m.fit(x, y).predict(q),
        )
        search, graph = partial(nn.kneighbors, X, X, 6, n_jobs=1), nn.KNeighborsTransformer(n_jobs=1)
        race("transformer" + title, "kneighbors", search, partial(graph.fit_transform, X))
        sums = partial(nn.parzen_log_density, X, queries[:1000], 1.0, n_jobs=1)
        race(
            "density" + title,
            "parzen_log_density",
            sums,
            lambda m=density, x=X, q=queries: m.fit(x).score_samples(q[:1000]),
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
        transformer(shrink)
        overhead(shrink)
        results = {name: on_table(name, points, labels) for name, points, labels in real_tables(tables)}
    print()
    print_header("method", *results)
    for method in max(results.values(), key=len, default=()):
        print_row(method, *(cells.get(method, "") for cells in results.values()))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tables", help="a folder of real tables, as NAME.csv.gz")
    main(**vars(parser.parse_args()))
