"""The estimators against scikit-learn and imbalanced-learn, on one thread."""

import warnings
from functools import partial

import numpy as np
from sklearn import neighbors
from sklearn.model_selection import train_test_split
from threadpoolctl import threadpool_limits

import nnscale_dask as nn
from nnscale_dask.pairwise.metrics import Space
from nnscale_dask.pairwise.voting import NeighborVotes

from ..harness import best_time, make_points, print_header, print_row, real_tables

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


def fit_and_predict(model, X, y, queries):
    return model.fit(X, y).predict(queries)


def race_predictors(name, X, values, queries):
    """The classifier gets the halves of the values. The peer searches by a tree in up to ten features."""
    distances = neighbors.NearestNeighbors().fit(X).kneighbors(queries, 6)[0]
    is_clear = distances[:, 5] > distances[:, 4] * (1 + 1e-6) + 1e-6  # Ties are settled differently.
    cells = []
    for kind, y in (
        ("KNeighborsClassifier", (values > np.median(values)) * 1),
        ("KNeighborsRegressor", values),
    ):
        peer = getattr(neighbors, kind)(algorithm="kd_tree" if X.shape[1] <= 10 else "brute")
        theirs, ours = (
            partial(fit_and_predict, one, X, y, queries) for one in (peer, getattr(nn, kind)(n_jobs=1))
        )
        np.testing.assert_allclose(ours()[is_clear], theirs()[is_clear], atol=1e-9)
        their_seconds, our_seconds = best_time(theirs, 0.5, 20)[0], best_time(ours, 0.5, 20)[0]
        cells += [their_seconds, our_seconds, their_seconds / our_seconds]
    print_row(name, *cells)


def predictors(shrink, tables):
    columns = [
        f"{kind}: {cell}" for kind in ("classifier", "regressor") for cell in ("peer, s", "ours, s", "ratio")
    ]
    print_header("5-NN, fit and predict", *columns)
    cases = [(kind, make_points(kind, max(100, n_rows // shrink), width)) for kind, n_rows, width in GRAPHS]
    for name, points in cases + [(name, points) for name, points, _ in real_tables(tables)]:
        X, queries = train_test_split(points, test_size=0.25, random_state=0)
        values = np.random.default_rng(0).normal(size=len(X))
        race_predictors(f"{name}, {len(points):,} x {points.shape[1]}", X, values, queries)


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


def main(tables: str | None = None, shrink: int = 1):
    """`tables` is a folder of NAME.csv.gz, each with its label last."""
    with threadpool_limits(1), warnings.catch_warnings(action="ignore"):
        transformer(shrink)
        predictors(shrink, tables)
        overhead(shrink)
        results = {name: on_table(name, points, labels) for name, points, labels in real_tables(tables)}
    print()
    print_header("method", *results)
    for method in max(results.values(), key=len, default=()):
        print_row(method, *(cells.get(method, "") for cells in results.values()))
