"""The curve of a table that is too large to hold. Here "large" is 40,000 rows."""

import json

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
from nnscale_dask.curves.exact.layers import NestedVotes, lots
from nnscale_dask.pairwise.dask.by_rows import ByRows
from nnscale_dask.pairwise.metrics import Space
from nnscale_dask.pairwise.voting import NeighborVotes

PAIR = nn.problems.GaussianPair()


@pytest.fixture(autouse=True)
def _small_limits(monkeypatch):
    for name, value in {"MOST_HELD_ROWS": 20_000, "BATCH_ROWS": 1000, "_CHUNK_BYTES": 400_000}.items():
        monkeypatch.setattr(large, name, value)


@pytest.mark.parametrize("kind", ["normal", "ties", "copies"])
@pytest.mark.parametrize("k", [1, 4])
def test_nested_votes_equal_brute_force_on_each_training_set(kind, k):
    points, labels = awkward_points(kind, 900, 3), np.random.default_rng(1).integers(3, size=900)
    shares, rows = np.array([0.05, 0.3, 1.01]), np.arange(0, 900, 13)
    nested = NestedVotes(NeighborVotes(k, Space(), np.arange(3)), shares, rows, 7)
    found = (
        ByRows(nested, da.from_array(points, 70), [labels], 8000)
        .answer(points[rows], n_threads=2)[0]
        .compute()
    )
    for at, share in enumerate(shares):
        distances = all_distances(points, points[rows])
        distances[:, lots(np.arange(900), 7) > share] = distances[np.arange(len(rows)), rows] = np.inf
        edges = np.sort(distances)[:, k - 1, None]
        inside, at_edge = distances < edges, distances == edges
        votes = inside + at_edge * (k - inside.sum(1, keepdims=True)) / at_edge.sum(1, keepdims=True)
        np.testing.assert_allclose(found[:, at], votes @ np.eye(3)[labels] / k, atol=1e-11)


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
    command = "curve", "t.parquet", "--target", "y", "--json", "-o"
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
    assert nn.assess(frame, "y").verdict == "cannot tell"
    named = nn.assess(frame.assign(patient=subjects).sample(frac=1, random_state=0), "y").summary()
    assert (named["group"], named["error"] > 0.2) == ("patient", True)
    X, y = PAIR.sample(rng, 40_000, 8)
    rows = rng.permutation(np.r_[:38_800, :1200])
    copied = nn.assess(frame_of(X[rows], y[rows]), "y").summary()
    assert {"scattered-copies", "copies"} & {finding["kind"] for finding in copied["findings"]}
