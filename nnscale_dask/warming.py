"""Small calls that between them compile every kernel, for each type of input."""

from collections.abc import Callable

import numpy as np

import nnscale_dask as nn

from .kernels.runtime.jit import frozen
from .kernels.search.cells import find_cells
from .kernels.search.screens import usable_screens
from .kernels.search.topk import NO_BOUNDS, NO_ROWS, merge_lists
from .kernels.search.tree_search import make_metric
from .pairwise.dask.cutting import Sample, plan_cut
from .pairwise.metrics import Space
from .pairwise.neighbors import Neighbors
from .pairwise.routes import DirectScan, Request, ScreenedScan, TreeSearch


def _table(n_rows: int = 600) -> tuple[np.ndarray, np.ndarray]:
    return nn.problems.GaussianPair().sample(np.random.default_rng(0), n_rows, 4)


def _search(dtype: type, other: type) -> None:
    points, metric = frozen(_table()[0], dtype), make_metric(2, None, 4)
    routes = [DirectScan(points, metric), TreeSearch(points, metric)]
    screens = *usable_screens(4, 2), *usable_screens(4, 1)
    routes += [ScreenedScan(points, metric, screen, find_cells(points, 100)) for screen in screens]
    for queries in (points, frozen(points, other)):
        for route in routes:
            route.answer(Request.new(queries, NO_ROWS, NO_BOUNDS, 1), 1, 0)
    found = nn.kneighbors(points, None, 2, "cosine")
    merge_lists(2, *(frozen(array, array.dtype) for array in (*found, *found)))
    plan_cut(Neighbors(1, Space()), Sample(points, (), 10**6), None, 4)


def search_doubles() -> None:
    _search(np.float64, np.float32)


def search_floats() -> None:
    _search(np.float32, np.float64)


def curves() -> None:
    points, labels = _table()
    nn.learning_curve(points, labels, ["1-NN", "3-NN"])
    for size in (3, 30):
        nn.learning_curve(points, labels, ["1-NN", "3-NN"], groups=np.arange(len(points)) // size)
    many, classes = _table(6000)
    nn.learning_curve(many, classes, groups=np.arange(len(many)) // 2, n_samples=2999)
    nn.row_scores(points, labels)
    import pandas as pd

    nn.assess(pd.DataFrame(points).add_prefix("x").assign(y=labels), "y")


def estimators() -> None:
    points, labels = _table()
    for dtype in (np.float64, np.float32):
        given = points.astype(dtype)
        nn.ParzenDensity().fit(given).score_samples(given)
        nn.ParzenClassifier().fit(given, labels).predict(given)
        nn.KNeighborsClassifier("loo").fit(given, labels).predict(given)
        nn.ParzenRegressor().fit(given, points[:, 0]).predict(given)
        for sampler in (nn.EditedNearestNeighbors, nn.CondensedNearestNeighbors, nn.VectorQuantizer):
            sampler().fit_resample(given, labels)


def studies() -> None:
    rules = ["1-NN", "3-NN", "samworth", "parzen", "sqrt-NN-density"]
    for method in ("auto", "bernoulli"):
        nn.simulate(nn.problems.GaussianPair(), 2, [100, 20_000], rules, n_trials=4, method=method)


# Steps of one chain need each other's kernels, and the chains can run side by side.
CHAINS: list[list[Callable[[], None]]] = [[search_doubles, estimators], [search_floats, curves, studies]]


def run_chain(number: int) -> None:
    for step in CHAINS[number]:
        step()
