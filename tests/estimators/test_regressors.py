import pickle

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from oracles import awkward_points
from scipy import sparse, special, stats
from scipy.spatial.distance import cdist
from sklearn import neighbors
from sklearn.base import clone
from sklearn.utils.estimator_checks import parametrize_with_checks

import nnscale_dask as nn
from nnscale_dask.pairwise import sparse_rows
from nnscale_dask.pairwise.dask import cutting

RNG = np.random.default_rng(0)
X, QUERIES = RNG.normal(size=(400, 3)), RNG.normal(size=(60, 3))
Y = np.column_stack([np.sin(2 * X[:, 0]), 100 * X[:, 1] ** 2]) + RNG.normal(size=(400, 2)) * [0.3, 30]
REGRESSORS = [nn.KNeighborsRegressor(), nn.ParzenRegressor()]


def nadaraya_watson(points, values, queries, bandwidth, window="gaussian"):
    offsets = ((points if queries is None else queries)[:, None] - points) / bandwidth
    squares = (offsets**2).sum(axis=2)
    if queries is None:
        np.fill_diagonal(squares, np.inf)
    if window == "gaussian":
        return special.softmax(-squares / 2, axis=1) @ values
    heights = (1 - squares).clip(0) if window == "epanechnikov" else 1.0 * (abs(offsets) <= 0.5).all(axis=2)
    heights[~heights.any(axis=1)] = 1
    return heights / heights.sum(axis=1, keepdims=True) @ values


@parametrize_with_checks(REGRESSORS)
@pytest.mark.slow
def test_scikit_learns_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("values", [Y, Y[:, 0], Y[:, :1], Y[:, 1].astype(int), pd.DataFrame(Y)])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"n_neighbors": 1},
        {"weights": "distance", "p": 1},
        {"weights": "distance", "metric": "cosine"},
        {"weights": lambda d: np.exp(-d)},
    ],
)
def test_the_regressor_is_a_drop_in(options, values):
    ours, theirs = (
        kind(**options).fit(X, values) for kind in (nn.KNeighborsRegressor, neighbors.KNeighborsRegressor)
    )
    for queries in (QUERIES, None):
        np.testing.assert_allclose(ours.predict(queries), theirs.predict(queries) * 1.0, 1e-9, strict=True)
    assert ours.score(None, values) == pytest.approx(theirs.score(None, values))


def test_precomputed_distances_share_ties_as_features_do():
    points, queries = awkward_points("ties", 400, 3), awkward_points("ties", 50, 3)
    given = nn.KNeighborsRegressor(metric="precomputed").fit(cdist(points, points), Y)
    plain = nn.KNeighborsRegressor().fit(points, Y)
    np.testing.assert_allclose(given.predict(cdist(queries, points)), plain.predict(queries))
    np.testing.assert_allclose(given.predict(None), plain.predict(None))


@pytest.mark.parametrize("unit", [1, 1e-9])
def test_leaving_one_out_chooses_the_k_with_the_least_squared_error(unit):
    values = unit * Y[:, 0]
    model = nn.KNeighborsRegressor("loo").fit(X, values)
    errors = [
        np.mean((neighbors.KNeighborsRegressor(k).fit(X, values).predict(None) - values) ** 2)
        for k in range(1, 51)
    ]
    np.testing.assert_allclose(model.loo_errors_, errors)
    assert model.n_neighbors_ == 1 + np.argmin(errors) > 1


@pytest.mark.parametrize("bandwidth", [0.7, np.array([0.5, 1, 2])])
@pytest.mark.parametrize("window", ["gaussian", "hypercube", "epanechnikov"])
def test_window_means_equal_the_formula_near_and_far(window, bandwidth):
    queries = np.concatenate([QUERIES, 40 * QUERIES[:5]])
    found = nn.ParzenRegressor(bandwidth, window=window).fit(X, Y).predict(queries)
    np.testing.assert_allclose(found, nadaraya_watson(X, Y, queries, bandwidth, window), 1e-8, 1e-8)


def test_a_window_function_need_not_integrate_to_one():
    found = nn.ParzenRegressor(0.7, window=lambda u: 3 * stats.norm.pdf(u)).fit(X, Y).predict(QUERIES)
    np.testing.assert_allclose(found, nadaraya_watson(X, Y, QUERIES, 0.7), 1e-9)


def test_an_offset_or_a_distant_outlier_costs_a_window_mean_no_digits():
    expected, model = nadaraya_watson(X, Y[:, 0], QUERIES, 0.5), nn.ParzenRegressor(0.5)
    np.testing.assert_allclose(model.fit(X, Y[:, 0] + 1e9).predict(QUERIES) - 1e9, expected, atol=1e-6)
    model.fit([*X, [99, 99, 99]], [*Y[:, 0], -1e15])
    np.testing.assert_allclose(model.predict(QUERIES), expected, atol=1e-9)


def test_a_window_mean_stays_among_the_values_however_far_the_query():
    queries = np.concatenate([QUERIES * 10.0**power for power in (6, 9, 12, 17, 30, 200)])
    found = nn.ParzenRegressor(0.5).fit(X, Y).predict(queries)
    assert ((Y.min(axis=0) <= found) & (found <= Y.max(axis=0))).all()


def test_the_chosen_width_is_near_the_best_on_new_rows():
    def truth(points):
        return np.sin(3 * points[:, 0]) + points[:, 1] / 1000

    rng = np.random.default_rng(1)
    points, new = rng.uniform(-2, 2, (2, 1000, 2)) * [1, 1000]
    values = truth(points) + rng.normal(scale=0.5, size=1000)
    chosen, *fixed = (
        np.mean((nn.ParzenRegressor(width).fit(points, values).predict(new) - truth(new)) ** 2)
        for width in ["cv", *np.geomspace(0.02, 1, 25)[:, None] * [1, 1000]]
    )
    assert chosen <= 1.15 * min(fixed)


def test_neither_copies_nor_order_nor_units_sway_the_chosen_width():
    width, order = nn.ParzenRegressor().fit(X, Y).bandwidth_, RNG.permutation(400)
    for points, values in ((X[order], Y[order] * [1e150, 1e-150]), (np.tile(X, (3, 1)), np.tile(Y, (3, 1)))):
        np.testing.assert_allclose(nn.ParzenRegressor().fit(points, values).bandwidth_, width, 0.01)


@pytest.mark.parametrize("model", [*REGRESSORS, nn.KNeighborsRegressor("loo", weights="distance")])
def test_lazy_sparse_and_pickled_give_the_same_predictions(model, monkeypatch):
    monkeypatch.setattr(sparse_rows, "BLOCK_BYTES", 8 * 3 * 47)
    model = clone(model)
    expected = pickle.loads(pickle.dumps(model.fit(X, Y))).predict(QUERIES)
    np.testing.assert_allclose(model.fit(sparse.csr_array(X), Y).predict(QUERIES), expected, 1e-8)
    with dask.config.set({"array.chunk-size": "8kB"}):
        found = model.fit(da.from_array(X, 90), da.from_array(Y, 70)).predict(da.from_array(QUERIES, 25))
    assert isinstance(found, da.Array)
    np.testing.assert_allclose(found, expected, 1e-8)
    frame = dd.from_pandas(pd.DataFrame(X, columns=list("abc")).assign(y=Y[:, 0]), 3)
    expected = clone(model).fit(X, Y[:, 0]).score(X, Y[:, 0])
    assert model.fit(frame[list("abc")], frame.y).score(frame[list("abc")], frame.y) == pytest.approx(
        expected
    )


@pytest.mark.parametrize("window", ["gaussian", "epanechnikov"])
def test_window_means_by_parts_of_space(window, monkeypatch):
    monkeypatch.setattr(cutting, "FEWEST_ROWS", 0)
    points, queries = np.random.default_rng(2).uniform(0, 30, (2, 1500, 2))
    values = points[:, 0] - points[:, 1] ** 2
    with dask.config.set({"array.chunk-size": "30kB"}):
        model = nn.ParzenRegressor(0.5, window=window).fit(da.from_array(points, 200), values)
        found = model.predict(da.from_array(queries, 200))
    assert any("gather" in str(key) for key in found.dask)
    np.testing.assert_allclose(found, nadaraya_watson(points, values, queries, 0.5, window), atol=1e-7)


@pytest.mark.parametrize("model", REGRESSORS)
def test_a_constant_is_predicted_and_a_bad_target_is_named(model):
    model = clone(model)
    assert (model.fit(X, np.full(400, 7)).predict(QUERIES) == 7).all()
    for values, message in (
        (np.where(np.arange(400) == 9, np.nan, 1), "nan in row 9"),
        (np.ma.array(Y[:, 0], mask=np.arange(400) == 7), "masked in row 7"),
        (Y[:-1], "one value per reference row"),
        (["dear"] * 400, "dear"),
    ):
        with pytest.raises(ValueError, match=message):
            model.fit(X, values)
