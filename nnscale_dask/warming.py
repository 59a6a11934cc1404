"""Small calls that between them compile every kernel, for each type of input."""

import os
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np

import nnscale_dask as nn

from .diagnostics.probe import Neighborhoods
from .kernels.runtime.jit import frozen
from .kernels.runtime.teamwork import FOLDER_VARIABLE
from .kernels.search.cells import find_cells
from .kernels.search.screens import Screen, usable_screens
from .kernels.search.topk import NO_BOUNDS, NO_ROWS, merge_lists
from .kernels.search.tree_search import make_metric
from .pairwise.dask.cutting import Sample, plan_cut
from .pairwise.leading import Trial
from .pairwise.metrics import Space
from .pairwise.neighbors import Neighbors
from .pairwise.routes import DirectScan, Request, ScreenedScan, TreeSearch

_N_FEATURES = 4
_DTYPES = np.float64, np.float32
_SCORES = "error", "rmse"  # Of classes, and of numbers.
_SCREENS = *usable_screens(_N_FEATURES, 2), *usable_screens(_N_FEATURES, 1)


def _table(n_rows: int = 600) -> tuple[np.ndarray, np.ndarray]:
    return nn.problems.GaussianPair().sample(np.random.default_rng(0), n_rows, _N_FEATURES)


def screened_search(screen: Screen, dtype: type, query_dtype: type) -> None:
    points, labels = _table()
    points = points + 100 * labels[:, None]  # Far apart, the classes make a cell each.
    reference = frozen(points, dtype)
    route = ScreenedScan(reference, make_metric(2, None, _N_FEATURES), screen, find_cells(reference, 100))
    route.answer(Request.new(frozen(points, query_dtype), NO_ROWS, NO_BOUNDS, 1), 1, 0)


def other_searches(dtype: type) -> None:
    points, metric = frozen(_table()[0], dtype), make_metric(2, None, _N_FEATURES)
    for route in (DirectScan(points, metric), TreeSearch(points, metric)):
        for queries in (points, frozen(points.copy(), dtype)):
            route.answer(Request.new(queries, NO_ROWS, NO_BOUNDS, 1), 1, 0)
    Trial(points, find_cells(points, 1), [_N_FEATURES])
    found = nn.kneighbors(points, None, 2, "cosine")
    merge_lists(2, *(frozen(array, array.dtype) for array in (*found, *found)))
    plan_cut(Neighbors(1, Space()), Sample(points, (), 10**6), None, 4)


def _table_for(score: str, n_rows: int = 600) -> tuple[np.ndarray, np.ndarray]:
    points, labels = _table(n_rows)
    return points, labels if score == "error" else labels + np.sin(points.sum(axis=1))


def curves(score: str) -> None:
    nn.learning_curve(*_table_for(score), ["1-NN", "3-NN"], score=score)
    nn.learning_curve(*_table_for(score, 50), "3-NN", score=score)  # So few rows are summed exactly.


def curves_of_groups(score: str) -> None:
    points, target = _table_for(score)
    for size in (3, 30):
        groups = np.arange(len(points)) // size
        nn.learning_curve(points, target, ["1-NN", "3-NN"], groups=groups, score=score)
    points, target = _table_for(score, 6000)
    nn.learning_curve(points, target, groups=np.arange(len(points)) // 2, n_samples=2999, score=score)


def curve_of_categories() -> None:
    levels = np.random.default_rng(0).integers(0, 30, (3000, 3))
    nn.learning_curve(np.eye(30)[levels].reshape(len(levels), -1), levels[:, 0] % 2, n_samples=2999)


def assessment(score: str) -> None:
    import pandas as pd

    points, target = _table_for(score)
    nn.assess(pd.DataFrame(points).add_prefix("x").assign(y=target), "y")


def neighbors_outside_groups() -> None:
    points, labels = _table()
    Neighborhoods(points, np.arange(100), length=1).apart(labels.astype(np.int64), 1)


def row_scores() -> None:
    nn.row_scores(*_table())


def predictors(dtype: type) -> None:
    points, labels = _table()
    given: np.ndarray = points.astype(dtype)
    nn.ParzenDensity().fit(given).score_samples(given)
    nn.ParzenClassifier().fit(given, labels).predict(given)
    nn.ParzenRegressor().fit(given, points[:, 0]).predict(given)
    nn.KNeighborsClassifier("loo").fit(given, labels).predict(given)
    nn.KNeighborsRegressor("loo").fit(given, points[:, 0]).predict(given)


def samplers(dtype: type) -> None:
    points, labels = _table()
    for sampler in (nn.EditedNearestNeighbors, nn.CondensedNearestNeighbors, nn.VectorQuantizer):
        sampler().fit_resample(points.astype(dtype), labels)


def studies() -> None:
    rules = ["1-NN", "3-NN", "samworth", "parzen", "sqrt-NN-density"]
    for method in ("auto", "bernoulli"):
        nn.simulate(nn.problems.GaussianPair(), 2, [100, 20_000], rules, n_trials=4, method=method)


# Any order is right. Long steps go first and short ones last, so that the processes end together.
STEPS: list[Callable[[], None]] = [
    studies,
    *(partial(step, score) for step in (curves, curves_of_groups, assessment) for score in _SCORES),
    *(partial(step, dtype) for dtype in _DTYPES for step in (predictors, samplers, other_searches)),
    *(
        partial(screened_search, screen, dtype, query_dtype)
        for query_dtype in _DTYPES
        for screen in _SCREENS
        for dtype in _DTYPES
    ),
    row_scores,
    curve_of_categories,
    neighbors_outside_groups,
]


def run_unclaimed_steps() -> None:
    """Each process of `nnscale compile` takes the next step that no other has."""
    for number, step in enumerate(STEPS):
        try:
            Path(os.environ[FOLDER_VARIABLE], f"{number}.step").touch(exist_ok=False)
        except FileExistsError:
            continue
        step()
