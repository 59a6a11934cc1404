"""The curve of a table that is too large to hold. Here "large" is 40,000 rows."""

import json
import tracemalloc
from dataclasses import replace

import dask.array as da
import numpy as np
import pandas as pd
import pytest
import xarray as xr
import zarr
from commands import assert_same_stores
from oracles import all_distances, awkward_points

import nnscale_dask as nn
from nnscale_dask.curves.exact import large
from nnscale_dask.curves.exact.layers import NestedLosses
from nnscale_dask.curves.exact.row_losses import MeanLosses, Scored, Standardiser, VoteLosses, lots
from nnscale_dask.diagnostics import large_input
from nnscale_dask.forecasting.conclusion import answer_of
from nnscale_dask.pairwise.dask.by_rows import ByRows
from nnscale_dask.pairwise.metrics import Space
from nnscale_dask.report.table.wording import Wording

PAIR = nn.problems.GaussianPair()


@pytest.fixture(autouse=True)
def _small_limits(monkeypatch):
    for name, value in {"MOST_HELD_ROWS": 20_000, "BATCH_ROWS": 1000, "_CHUNK_BYTES": 2_000_000}.items():
        monkeypatch.setattr(large, name, value)


SHARES = np.array([0.05, 0.3, 1.01])


def nested_losses(votes, n_losses, points, values, rows):
    """As (query, size, loss), from many chunks."""
    nested = NestedLosses(votes, n_losses, SHARES, Scored(rows, values[rows] * 1.0), 7)
    by_rows = ByRows(nested, da.from_array(points, 70), [values], 24_000)
    return by_rows.answer(points[rows], n_threads=2)[0].compute()


def voters_by_size(points, rows, k):
    """For each training set, as (query, row): the rows that are sure to vote, and those tied for the other places."""
    for share in SHARES:
        distances = all_distances(points, points[rows])
        distances[:, lots(np.arange(len(points)), 7) > share] = distances[np.arange(len(rows)), rows] = np.inf
        edges = np.sort(distances)[:, k - 1, None]
        yield distances < edges, distances == edges


@pytest.mark.parametrize("kind", ["normal", "ties", "copies"])
@pytest.mark.parametrize("k", [1, 4])
def test_nested_votes_equal_brute_force_on_each_training_set(kind, k):
    points, labels = awkward_points(kind, 900, 3), np.random.default_rng(1).integers(3, size=900)
    rows = np.arange(0, 900, 13)
    found = nested_losses(VoteLosses(k, Space(), np.arange(3)), 1, points, labels, rows)
    for at, (inside, at_edge) in enumerate(voters_by_size(points, rows, k)):
        votes = inside + at_edge * (k - inside.sum(1, keepdims=True)) / at_edge.sum(1, keepdims=True)
        votes = votes @ np.eye(3)[labels]
        wins = votes if k == 1 else votes > votes.max(axis=1, keepdims=True) - 1e-9
        expected = 1 - wins[np.arange(len(rows)), labels[rows]] / wins.sum(axis=1)
        np.testing.assert_allclose(found[:, at, 0], expected, atol=1e-11)


@pytest.mark.parametrize("kind", ["normal", "ties", "copies"])
@pytest.mark.parametrize("k", [1, 3])
def test_nested_means_average_over_the_orders_of_tied_rows(kind, k):
    rng, rows = np.random.default_rng(1), np.arange(0, 300, 7)
    points, values = awkward_points(kind, 300, 2), rng.exponential(size=300).round(1)
    found = []
    for seed in range(1 if k == 1 else 12):
        votes = MeanLosses(
            k, Space(), scored=Scored(rows, values[rows]), standardiser=Standardiser(0, 0), seed=seed
        )
        found.append(nested_losses(votes, 2, points, values, rows))
    expected, variances = np.empty(found[0].shape), []
    for at, (inside, at_edge) in enumerate(voters_by_size(points, rows, k)):
        for query, row in enumerate(rows):
            sure, tied = (values[own[query]] - values[row] for own in (inside, at_edge))
            misses, chances = sums_of_subsets(tied, k - len(sure))
            misses = abs(misses + sure.sum()) / k
            expected[query, at] = chances @ misses**2, chances @ misses
            variances.append(max(0, chances @ misses**2 - (chances @ misses) ** 2))
    n_exact = 2 if k == 1 else 1
    np.testing.assert_allclose(found[0][..., :n_exact], expected[..., :n_exact], atol=1e-11)
    biases = (np.mean(found, axis=0) - expected)[..., 1].T.ravel()
    standard_errors = np.sqrt(np.array(variances) / len(found))
    assert (abs(biases) <= 5 * standard_errors + 1e-7).all()
    assert abs(biases.sum()) <= 3.5 * np.linalg.norm(standard_errors) + 1e-7


def sums_of_subsets(tenths, size):
    """The possible sums of so many of these multiples of 0.1, and their chances, by counting subsets."""
    steps = np.round(10 * (tenths - tenths.min())).astype(int)
    ways = np.zeros((size + 1, size * steps.max() + 1))
    ways[0, 0] = 1
    for step in steps:
        ways[1:] += np.roll(ways[:-1], step, axis=1)
    return size * tenths.min() + np.arange(ways.shape[1]) / 10, ways[-1] / ways[-1].sum()


def noisy_wave(n_rows, n_features=2):
    rng = np.random.default_rng(0)
    points = rng.random((n_rows, n_features))
    return points, np.cos(2 * np.pi * points).sum(axis=1) + 0.5 * rng.normal(size=n_rows)


@pytest.mark.slow
@pytest.mark.parametrize("is_coarse", [False, True])
def test_lazy_numbers_agree_with_the_curve_of_all_the_rows(monkeypatch, is_coarse):
    X, y = noisy_wave(24_000)
    X, y = X.round(1) if is_coarse else X, 1e9 + y
    monkeypatch.setattr(large, "_CHUNK_BYTES", 2**24)
    rules, sizes = ["1-NN", "5-NN"], [100, 2500, 6000, 23_999]
    curve = nn.learning_curve(da.from_array(X, 3000), da.from_array(y, 7000), rules, sizes, score="rmse")
    monkeypatch.setattr(large, "MOST_HELD_ROWS", 10**6)
    whole = nn.learning_curve(X, y, rules, sizes, score="rmse")
    for name in ("error", "absolute_error"):
        assert (abs(curve[name] - whole[name]) < 4 * curve[f"{name}_se"]).all()
    assert 0.008 < curve.full_error_se[0] / curve.full_error[0] <= large.RELATIVE_TARGET
    assert (curve.n_rows, "class" in curve.dims, curve.is_sampled.all()) == (24_000, False, True)


@pytest.mark.parametrize("hold", [np.asarray, da.from_array])
def test_a_gap_among_large_numbers_is_named(hold):
    X, y = noisy_wave(24_000)
    y[21_234] = np.nan
    with pytest.raises(ValueError, match="no finite number in row 21234"):
        nn.learning_curve(X, hold(y), score="rmse")


@pytest.mark.slow
def test_memory_does_not_grow_with_queries_times_classes(monkeypatch):
    monkeypatch.setattr(large, "_CHUNK_BYTES", 2**24)
    monkeypatch.setattr(large, "RELATIVE_TARGET", 1)
    X, _ = noisy_wave(24_000)
    nn.learning_curve(X, X[:, 0] > 0.5, n_samples=23_999)
    tracemalloc.start()
    curve = nn.learning_curve(X, (600 * X[:, 0]).astype(int), n_samples=23_999, n_jobs=1)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert curve.sizes["class"] == 600
    assert peak < 100e6  # A count for each of 9,600 queries, 14 sizes and 600 classes alone is 645 MB.


@pytest.mark.slow
def test_it_agrees_with_theory_whatever_holds_the_rows(tmp_path):
    X, y = PAIR.sample(np.random.default_rng(0), 40_000, 6)
    curve = nn.learning_curve(da.from_array(X, (3000, 4)), da.from_array(y, 7000), ["1-NN", "5-NN"])
    nearest = curve.sel(rule="1-NN", n_features=6, n_samples=curve.n_samples >= 100)
    exact = [nn.theory.exact_error(PAIR, 6, int(size)) for size in nearest.n_samples]
    assert (abs(nearest.error - exact) < 4 * nearest.error_se).all()
    assert (curve.n_rows, curve.n_samples[-1], curve.class_rows.sum()) == (40_000, 39_999, 40_000)
    assert curve.full_error[1] < curve.full_error[0]
    assert "was scored against all the others" in curve.attrs["notes"]
    stored = [zarr.create_array(tmp_path / name, data=own) for name, own in (("X", X), ("y", y))]
    for given in (stored, (X, y)):
        xr.testing.assert_equal(nn.learning_curve(*given, ["1-NN", "5-NN"]).error, curve.error)


def test_rows_are_scored_only_until_the_standard_error_is_small(monkeypatch):
    monkeypatch.setattr(large, "RELATIVE_TARGET", 0.04)
    curve = nn.learning_curve(*PAIR.sample(np.random.default_rng(0), 40_000, 2)).squeeze()
    n_scored = int(json.loads(curve.notes)[0].split("a sample of ")[1].split()[0].replace(",", ""))
    assert 2000 < n_scored < 4500
    assert 0.03 < curve.full_error_se / curve.full_error <= 0.04


def frame_of(X, y):
    return pd.DataFrame(X).add_prefix("x").assign(y=np.array(["no", "yes", "odd"])[y])


@pytest.mark.slow
def test_the_command_on_parquet_with_gaps_a_rare_class_and_a_resumed_store(nnscale):
    X, y = PAIR.sample(np.random.default_rng(0), 40_000, 3)
    frame = frame_of(X, np.where(np.arange(40_000) == 31_234, 2, y)).assign(row_id=np.arange(40_000))
    frame.loc[::1000, "x2"] = np.nan
    frame.loc[5::1000, "y"] = None
    frame.to_parquet("t.parquet", row_group_size=6000)
    command = "curve", "t.parquet", "--target", "y", "--rules", "1-NN", "--json", "-o"
    code, out, err = nnscale(*command, "a.zarr")
    assert code == 0, err
    answer = json.loads(out)
    assert (answer["n_rows"], answer["n_features"], answer["data_check"]["classes"]["odd"]) == (39_960, 3, 1)
    assert abs(answer["error"] - nn.theory.exact_error(PAIR, 3, 40_000)) < 4 * answer["error_se"]
    assert answer["verdict"] == "helps little"
    assert any("scored against all the others" in sentence for sentence in answer["summary"])
    nnscale(*command, "b.zarr")
    units = zarr.open_array("b.zarr/units/losses")
    units[-8:-5] = np.nan
    nnscale(*command, "b.zarr")
    assert_same_stores("a.zarr", "b.zarr")


@pytest.mark.slow
def test_dependence_that_a_thin_sample_hides_is_still_found():
    rng = np.random.default_rng(0)
    X, y = PAIR.sample(rng, 8000, 8)
    subjects = np.repeat(np.arange(8000), 5)
    frame = frame_of(X[subjects] + 0.01 * rng.normal(size=(40_000, 8)), y[subjects])
    assert nn.assess(frame, "y", rules="1-NN").summary()["error"] > 0.2
    named = nn.assess(
        frame.assign(patient=subjects).sample(frac=1, random_state=0), "y", rules="1-NN"
    ).summary()
    assert (named["group"], named["error"] > 0.2) == ("patient", True)


@pytest.mark.slow
@pytest.mark.parametrize("score", ["error", "rmse"])
def test_scattered_copies_are_not_scored(monkeypatch, score):
    monkeypatch.setattr(large, "RELATIVE_TARGET", 0)
    monkeypatch.setattr(large, "_CHUNK_BYTES", 2**24)
    monkeypatch.setattr(
        large_input, "_changes_the_rows", lambda _: False
    )  # A thinner sample would show none.
    rng = np.random.default_rng(0)
    rows = rng.permutation(np.r_[:22_000, :2000])
    X, y = rng.normal(size=(22_000, 2))[rows], rng.integers(2, size=22_000)[rows]
    frame = pd.DataFrame(X).add_prefix("x").assign(y=y)
    for independent, expected in ((False, 1 / 2), (True, 5 / 12)):
        curve = nn.assess(frame, "y", rules="1-NN", score=score, independent=independent, n_samples=[23_999])
        expected **= 0.5 if score == "rmse" else 1
        assert abs(curve.full_error[0] - expected) < 3.5 * curve.full_error_se[0]
        assert ("scattered-copies" in curve.data_check) != independent


@pytest.mark.slow
@pytest.mark.parametrize("decimals", [0, 6])
def test_the_command_on_a_file_of_numbers(nnscale, monkeypatch, decimals):
    monkeypatch.setattr(large, "_CHUNK_BYTES", 2**24)
    X, y = noisy_wave(24_000)
    frame = pd.DataFrame(X).add_prefix("x").assign(y=(500 + 100 * y).round(decimals))
    frame.loc[5::1000, "y"] = None
    frame.to_parquet("t.parquet", row_group_size=6000)
    code, _, err = nnscale("curve", "t.parquet", "--target", "y", "-o", "a.zarr")
    assert code == 0, err
    curve = xr.open_zarr("a.zarr").sel(rule="1-NN").load()
    assert (curve.task, curve.n_rows, curve.halving_samples[-1]) == ("numbers", 23_976, 2996)
    assert abs(curve.full_error - 50 * 2**0.5) < 4 * curve.full_error_se
    assert "was scored against all the others" in curve.data_check


@pytest.mark.slow
def test_a_model_of_a_sample_is_forecast_for_the_rows_in_hand_before_any_are_bought():
    curve = nn.assess(frame_of(*PAIR.sample(np.random.default_rng(0), 40_000, 16)), "y")
    answer = answer_of(curve)
    sample, whole = answer.lead.score.value, answer.lead.forecast[0].score.value
    assert (answer.n_trained, answer.n_in_hand) == (5000, 40_000)
    assert f"With all 40,000 rows, expect an error of {whole:.1%}" in Wording(answer).expectation()
    assert "it starts from the sample" in Wording(answer).trust()

    within_reach = answer_of(curve, (sample + whole) / 2)
    assert 5000 < within_reach.need.n_samples.value < 40_000
    for verdict, most in (("may be reachable", np.inf), ("likely reachable", 90_000)):
        counts = within_reach.need.n_samples._replace(high=most)
        wording = Wording(
            replace(within_reach, need=replace(within_reach.need, verdict=verdict, n_samples=counts))
        )
        assert wording.headline.startswith("Do not buy labels yet")
        assert wording.first_step().startswith("Train the model on all the rows")
        assert "of the rows in hand" in wording.target_answer()[0]

    beyond = Wording(answer_of(curve, answer.lead.forecast[2].score.value))
    assert "more rows, but no number is sure" in beyond.target_answer()[0]
    assert not beyond.headline.startswith("Do not buy labels yet")
