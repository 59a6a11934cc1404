import json
import os

import numpy as np
import pandas as pd
import pytest
import xarray as xr
import zarr
from commands import assert_same_stores, finish, start
from sklearn import metrics, neighbors

import nnscale_dask as nn
from nnscale_dask.jobs import queries as query_jobs
from nnscale_dask.pairwise.dask import cutting

RNG = np.random.default_rng(0)
POINTS = RNG.normal(size=(3000, 2))
PRICES = (20_000 + 3000 * POINTS[:, 0] + RNG.normal(scale=500, size=3000)).round().astype(int)
FRAME = pd.DataFrame(POINTS, columns=["u", "v"]).assign(price=PRICES)
X, Y, QUERIES, TRUTHS = POINTS[:600], PRICES[:600], POINTS[600:700], PRICES[600:700]
FILES = "train.csv", "test.csv", "--target", "price"


@pytest.fixture
def predict(nnscale):
    FRAME[:600].to_csv("train.csv", index=False)
    FRAME[600:700].to_csv("test.csv", index=False)

    def run(*arguments):
        code, out, err = nnscale("predict", *arguments, "--json")
        assert code == 0, err
        result = json.loads(out)
        return result, xr.open_zarr(result["store"]).load()

    return run


def assert_scored(result, truths, predictions):
    scores = metrics.root_mean_squared_error, metrics.mean_absolute_error, metrics.r2_score
    expected = [len(truths), *(score(truths, predictions) for score in scores)]
    assert [result[name] for name in ("n_scored", "rmse", "mae", "r2")] == pytest.approx(expected)


def test_prices_are_predicted_scored_and_exported(predict, nnscale):
    expected = neighbors.KNeighborsRegressor(7, weights="distance").fit(X, Y).predict(QUERIES)
    command = *FILES, "-k", 7, "--weights", "distance", "--export", "answers.csv"
    result, stored = predict(*command)
    assert (result["task"], result["variables"], stored.task) == ("numbers", ["prediction"], "numbers")
    assert "unseen" not in {finding["kind"] for finding in result["findings"]}
    assert_scored(result, TRUTHS, expected)
    code, out, err = nnscale("predict", *command)  # It replaces its own export.
    assert code == 0
    assert "price is taken as a quantity. If its values are codes, use --task classes" in err
    assert f"RMSE: {result['rmse']:.4g} on 100 labelled queries" in out
    np.testing.assert_allclose(pd.read_csv("answers.csv").prediction, expected)


def test_windows_predict_as_the_estimator_does(predict):
    model = nn.ParzenRegressor().fit(X, Y)
    _, stored = predict(*FILES, "--method", "parzen")
    np.testing.assert_allclose(json.loads(stored.bandwidth), model.bandwidth_)
    np.testing.assert_allclose(stored.prediction, model.predict(QUERIES))


def test_rows_without_a_value_are_predicted_and_the_others_left_out(predict):
    FRAME[:700].assign(price=FRAME.price[:600]).to_parquet("gaps.parquet")
    result, stored = predict("gaps.parquet", "--target", "price", "-k", 3)
    model = neighbors.KNeighborsRegressor(3).fit(X, Y)
    np.testing.assert_allclose(stored.prediction, [*model.predict(None), *model.predict(QUERIES)])
    assert_scored(result, Y, model.predict(None))


def test_the_task_overrules_the_guess_and_declared_categories_need_none(predict):
    grades = FRAME[:600].assign(price=(X[:, 0] + 3).round().clip(1, 5))
    grades.to_csv("grades.csv", index=False)
    result, _ = predict("grades.csv", "--target", "price")
    assert result["task"] == "classes"
    assert any(
        "5 classes. If it is a quantity, use --task numbers" in one["text"] for one in result["findings"]
    )
    _, stored = predict("grades.csv", "--target", "price", "--task", "numbers", "-k", 4)
    expected = neighbors.KNeighborsRegressor(4).fit(X, grades.price).predict(None)
    np.testing.assert_allclose(stored.prediction, expected)
    assert predict(*FILES, "--task", "classes")[1].sizes["class"] == len(set(Y))
    FRAME[:600].to_parquet("declared.parquet")
    assert predict("declared.parquet", "--target", "price", "--categorical", "price")[0]["task"] == "classes"


def test_queries_with_no_values_or_one_value_have_no_r2(predict, nnscale):
    FRAME[600:700].assign(price=0.1).to_csv("test.csv", index=False)
    assert predict(*FILES)[0].keys() & {"rmse", "r2"} == {"rmse"}
    assert "there is no R²" in nnscale("predict", *FILES)[1]
    FRAME[600:700].assign(price=np.nan).to_csv("test.csv", index=False)
    assert "rmse" not in predict(*FILES)[0]


@pytest.mark.parametrize(
    ("prices", "options", "message"),
    [
        (Y, ("--reduce", "edit"), "Reducing needs classes"),
        (5, ("--task", "numbers"), "price is 5 in every row"),
        ([*Y[:-1], "on request"], (), "'on request' in data row 600"),
    ],
)
def test_an_unusable_target_is_named(predict, nnscale, prices, options, message):
    FRAME[:600].assign(price=prices).to_csv("train.csv", index=False)
    code, _, err = nnscale("predict", *FILES, *options)
    assert (code, message in err) == (2, True), err


def test_a_lost_chunk_is_predicted_again(predict, monkeypatch):
    monkeypatch.setattr(query_jobs, "_CHUNK_BYTES", 60_000)
    command = "train.csv", "--target", "price", "-k", 3, "-o"
    for name in ("whole.zarr", "torn.zarr"):
        predict(*command, name)
    os.remove("torn.zarr/prediction/c/1")
    predict(*command, "torn.zarr")
    assert_same_stores("whole.zarr", "torn.zarr")


def test_a_store_in_which_an_older_reader_took_prices_for_classes_is_computed_again(predict):
    predict(*FILES, "--task", "classes", "-o", "p.zarr")
    attributes = zarr.open_group("p.zarr").attrs
    attributes.update(reader_version=2, spec=json.dumps(json.loads(attributes["spec"]) | {"task": None}))
    assert list(predict(*FILES, "-o", "p.zarr")[1].variables) == ["prediction"]


@pytest.mark.slow
@pytest.mark.parametrize("by_space", [False, True])
@pytest.mark.parametrize(
    ("options", "model"),
    [(("-k", 4), neighbors.KNeighborsRegressor(4)), (("--bandwidth", 0.02), nn.ParzenRegressor(0.02))],
)
def test_beyond_memory(nnscale, monkeypatch, by_space, options, model):
    monkeypatch.setattr(query_jobs, "_CHUNK_BYTES", 30_000)
    monkeypatch.setattr(cutting, "FEWEST_ROWS", 0 if by_space else 10**9)
    FRAME[:1500].to_parquet("r.parquet", row_group_size=400)
    FRAME[1500:].to_parquet("q.parquet", row_group_size=400)
    _, out, err = nnscale("predict", "r.parquet", "q.parquet", "--target", "price", *options, "--json")
    assert ("stage file references" in err) == by_space, err
    expected = model.fit(POINTS[:1500], PRICES[:1500]).predict(POINTS[1500:])
    np.testing.assert_allclose(xr.open_zarr(json.loads(out)["store"]).prediction, expected, 1e-9)
    assert_scored(json.loads(out), PRICES[1500:], expected)


@pytest.mark.slow
def test_the_flow_predicts_the_same_numbers(predict):
    predict(*FILES, "-k", 5, "-o", "plain.zarr")
    finish(start("predict", *FILES, "-k", 5, "-o", "flow.zarr", "--prefect", "--workers", 1))
    assert_same_stores("plain.zarr", "flow.zarr")
