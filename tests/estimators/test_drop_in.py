"""Our estimators in scikit-learn's own tests, in pipelines, and on the inputs that pipelines hand them."""

import os
import re
import subprocess
import sys
import tracemalloc
from pathlib import Path

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from commands import pytest_command
from oracles import awkward_points
from scipy import sparse, stats
from sklearn import cluster, neighbors
from sklearn.base import clone
from sklearn.pipeline import make_pipeline

import nnscale_dask as nn
from nnscale_dask.kernels.losses.vote_weights import samworth_weights
from nnscale_dask.pairwise import sparse_rows

X, Y = nn.problems.GaussianMixture([[0, 0, 1], [2, 0, 1], [0, 2, 1]]).sample(np.random.default_rng(0), 400, 3)
QUERIES = X[:60] + 0.3
ROOT = Path(__file__).parents[2]


@pytest.mark.slow
def test_scikit_learns_own_tests_fail_only_where_the_manual_says(tmp_path):
    modules = [
        f"sklearn.neighbors.tests.test_{name}" for name in ("neighbors", "graph", "neighbors_pipeline")
    ]
    command = pytest_command(tmp_path, "--tb=no", "-p", "sklearn_swap", "--pyargs", *modules)
    environment = os.environ | {"PYTHONPATH": os.pathsep.join([str(ROOT / "tests"), *sys.path])}
    run = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
    failed = set(re.findall(r"^(?:FAILED|ERROR) \S*::(\w+)", run.stdout, re.MULTILINE))
    assert failed == set(re.findall(r"`(test_\w+)`", (ROOT / "docs/estimators.md").read_text())), run.stdout
    assert int(re.search(r"(\d+) passed", run.stdout)[1]) > 80
    assert int(re.search(r"our fits: (\d+)", run.stdout)[1]) > 200


def test_settings_changed_after_the_fit_count():
    ours, theirs = nn.KNeighborsClassifier(1).fit(X, Y), neighbors.KNeighborsClassifier(1).fit(X, Y)
    for change in ({"n_neighbors": 7}, {"weights": "distance"}):
        expected = theirs.set_params(**change).predict_proba(QUERIES)
        np.testing.assert_allclose(ours.set_params(**change).predict_proba(QUERIES), expected, atol=1e-12)
    assert (
        ours.set_params(n_neighbors="sqrt").kneighbors(QUERIES)[1].shape
        == (60, ours.n_neighbors_)
        == (60, 20)
    )
    with pytest.raises(ValueError, match="chosen by fit"):
        ours.set_params(n_neighbors="loo").predict(QUERIES)
    density = nn.KNeighborsDensity(3).fit(X).set_params(n_neighbors=9)
    np.testing.assert_array_equal(
        density.score_samples(QUERIES), nn.KNeighborsDensity(9).fit(X).score_samples(QUERIES)
    )


def test_infinite_weights_take_the_vote_and_unusable_ones_are_refused():
    assert nn.KNeighborsClassifier(5, weights=lambda d: 1 / d**2).fit(X, Y).score(X, Y) == 1
    for weights, message in (
        (lambda d: 0 * d, "zero weights"),
        (lambda d: -d, "0 or more"),
        (np.sum, "each distance"),
    ):
        with pytest.raises(ValueError, match=message):
            nn.KNeighborsClassifier(weights=weights).fit(X, Y).predict(QUERIES)


@pytest.mark.parametrize("kind", ["normal", "ties"])
def test_samworths_votes_average_over_the_orders_of_ties(kind, nnscale):
    points, queries, k = awkward_points(kind, 400, 3), awkward_points(kind, 30, 3) + 1, 9
    distances, expected = np.sqrt(((queries[:, None] - points) ** 2).sum(axis=2)), np.zeros((30, 3))
    by_rank = np.pad(samworth_weights(k, 3), (0, 400 - k))
    for query, own in enumerate(distances):
        shared = [by_rank[np.sort(own) == distance].mean() for distance in own]
        expected[query] = np.bincount(Y, shared)
    model = nn.KNeighborsClassifier(k, weights="samworth")
    np.testing.assert_allclose(model.fit(points, Y).predict_proba(queries), expected, atol=1e-12)
    np.save("r.npy", np.column_stack([points, Y]))
    np.save("q.npy", queries)
    assert (
        nnscale(
            "predict", "r.npy", "q.npy", "--target", "last", "-k", k, "--weights", "samworth", "-o", "p.zarr"
        )[0]
        == 0
    )
    np.testing.assert_array_equal(xr.open_zarr("p.zarr").posterior, model.predict_proba(queries))


def test_weighted_votes_break_ties_as_equal_ones_do():
    points, queries = awkward_points("ties", 400, 3), awkward_points("ties", 200, 3)
    equal, weighted = (
        nn.KNeighborsClassifier(6, weights=weights).fit(points, Y) for weights in (None, np.ones_like)
    )
    np.testing.assert_array_equal(weighted.predict(queries), equal.predict(queries))


def merged_frame():
    frame = pd.DataFrame(X + 20 * Y[:, None], columns=list("abc")).assign(key=range(400), label=Y)
    left, right = (
        dd.from_pandas(frame[names], npartitions=6) for names in (["key", *"abc"], ["key", "label"])
    )
    return frame, left.merge(right, on="key")


@pytest.mark.parametrize("where", ["threads", "cluster"])
@pytest.mark.slow
def test_rows_and_labels_of_a_merged_frame_stay_together(where, request):
    if where == "cluster":
        request.getfixturevalue("client")
    frame, merged = merged_frame()
    features = merged[list("abc")]
    for model in (nn.KNeighborsClassifier(1), nn.ParzenClassifier(1.0)):
        assert model.fit(features, merged.label).score(frame[list("abc")], Y) == 1
    assert model.score(features, merged.label) == 1
    assert nn.learning_curve(features, merged.label, n_samples=399).error.item() == 0
    assert len(nn.EditedNearestNeighbors().fit_resample(features, merged.label)[1]) == 400
    for labels in (merged.label.compute(), merged.label.values):
        with pytest.raises(ValueError, match=r"frame\.persist"):
            model.fit(features.values, labels)


def test_a_source_that_draws_anew_each_time_is_computed_once():
    blocks = [dask.delayed(lambda: np.random.default_rng().normal(size=(100, 2)))() for _ in range(3)]
    points = da.concatenate([da.from_delayed(block, (100, 2), float) for block in blocks])
    model = nn.KNeighborsClassifier(1).fit(points, points[:, 0] > 0)
    assert model.score(None, model._outputs[0][1] == 1) > 0.9
    assert model.predict([[2, 0], [-2, 0], [1, 1], [-1, 1]]).tolist() == [True, False, True, False]


def test_nullable_dask_columns_and_negative_n_jobs():
    frame = pd.DataFrame(X.round(), columns=list("abc")).astype({"a": "Int64", "b": "Float64"})
    lazy = dd.from_pandas(frame.assign(label=pd.array(Y, "Int64")), 3)
    for model in (nn.KNeighborsClassifier(n_jobs=-2), nn.ParzenClassifier(1.0, n_jobs=-2)):
        expected = clone(model).fit(frame, Y).predict_proba(frame)
        np.testing.assert_allclose(
            model.fit(lazy[list("abc")], lazy.label).predict_proba(frame), expected, atol=1e-9
        )


@pytest.mark.parametrize(
    "model", [nn.KNeighborsClassifier(), nn.ParzenClassifier(), nn.PNNClassifier(), nn.VectorQuantizer()]
)
def test_masked_values_are_refused(model):
    with pytest.raises(ValueError, match="row 3, column 1"):
        model.fit(np.ma.masked_equal(X, X[3, 1]), Y)
    labels = np.ma.array(Y, mask=np.arange(400) == 7)
    for call in (model.fit, nn.learning_curve, lambda X, y: nn.ParzenDensity().fit(X, sample_weight=y)):
        with pytest.raises(ValueError, match="masked in row 7"):
            call(X, labels)


def test_editing_spares_a_class_that_would_vanish(nnscale):
    labels = np.where(np.arange(400) % 100 == 0, "rare", Y.astype(str))
    editor = nn.EditedNearestNeighbors()
    assert np.sum(editor.fit_resample(X, labels)[1] == "rare") == 4
    assert editor.spared_classes_.tolist() == ["rare"]
    pd.DataFrame(X, columns=list("abc")).assign(label=labels).to_csv("t.csv", index=False)
    assert (
        "kept whole: rare" in nnscale("predict", "t.csv", "t.csv", "--target", "label", "--reduce", "edit")[2]
    )


@pytest.mark.slow
def test_a_density_fits_on_more_lazy_rows_than_it_samples():
    column = np.random.default_rng(0).random((1_000_000, 1), np.float32)

    def block():
        return np.broadcast_to(column, (len(column), 8192))

    points = da.map_blocks(block, chunks=((len(column),) * 21, (8192,)), meta=block()[:0])
    assert nn.KNeighborsDensity().fit(points).resolution_ > 0


@pytest.mark.parametrize(
    "model", [nn.KNeighborsClassifier(weights="distance"), nn.ParzenClassifier(), nn.PNNClassifier(0.3)]
)
def test_sparse_input_in_many_blocks_gives_the_dense_answer(model, monkeypatch):
    monkeypatch.setattr(sparse_rows, "BLOCK_BYTES", 8 * 3 * 47)
    points = X * (abs(X) > 0.7)
    expected = clone(model).fit(points, Y).predict_proba(points[:100] * 1.1)
    for reference in (sparse.csc_matrix(points), points):
        found = model.fit(reference, Y).predict_proba(sparse.coo_array(points[:100] * 1.1))
        np.testing.assert_allclose(found, expected, atol=1e-9)
    np.testing.assert_array_equal(
        nn.kneighbors(sparse.csr_array(points), None, 3), nn.kneighbors(points, None, 3)
    )


def peak_bytes(function):
    tracemalloc.start()
    try:
        function()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def test_memory_follows_a_sparse_block_and_dense_rows_are_not_copied():
    wide = sparse.random_array((4000, 20_000), density=1e-3, rng=0, format="csr")
    model = nn.KNeighborsClassifier()
    assert peak_bytes(lambda: model.fit(wide, np.arange(4000) % 2).predict(wide[:20])) < 4000 * 20_000 * 8 / 4
    dense = np.random.default_rng(0).random((20_000, 100))
    assert peak_bytes(lambda: model.fit(dense, np.arange(20_000) % 2)) < dense.nbytes / 10


def test_several_outputs_and_leaving_one_out_on_dask_input():
    labels = np.column_stack([Y, X[:, 2] > 1])
    expected = neighbors.KNeighborsClassifier(3, weights="distance").fit(X, labels).predict(None)
    for points in (X, da.from_array(X, 150)):
        np.testing.assert_array_equal(
            nn.KNeighborsClassifier(3, weights="distance").fit(points, labels).predict(None), expected
        )


def test_the_graph_serves_a_pipeline_and_can_be_symmetric():
    chained = make_pipeline(
        nn.KNeighborsTransformer(n_neighbors=60), cluster.DBSCAN(0.4, metric="precomputed")
    )
    np.testing.assert_array_equal(chained.fit_predict(X), cluster.DBSCAN(0.4).fit_predict(X))
    plain, both = (nn.KNeighborsTransformer(symmetric=flag).fit_transform(X) for flag in (False, True))
    np.testing.assert_array_equal(both.toarray(), plain.maximum(plain.T).toarray())
    assert both.nnz == np.count_nonzero(both.toarray()) + 400
    assert all(np.all(np.diff(row) >= 0) for row in np.split(both.data, both.indptr[1:-1]))


def test_a_classifier_without_labels_only_searches():
    model = nn.KNeighborsClassifier(4).fit(X)
    np.testing.assert_array_equal(model.kneighbors(X, return_distance=False), nn.kneighbors(X, X, 4)[1])
    with pytest.raises(ValueError, match="without labels"):
        model.predict(X)


def bell(offsets):
    return stats.norm.pdf(offsets).prod(axis=1)


@pytest.mark.parametrize("window", [bell, stats.norm.pdf])
def test_a_window_function_that_is_gaussian_gives_the_gaussians_answer(window):
    settings = {"weights": np.arange(400), "labels": Y, "scales": [1, 2]}
    expected = nn.parzen_log_density(X, None, [0.5, 0.6, 0.7], **settings)
    found = nn.parzen_log_density(da.from_array(X, 150), None, [0.5, 0.6, 0.7], window, **settings)
    np.testing.assert_allclose(found, expected, atol=1e-9)
    own, named = nn.ParzenDensity(window=window).fit(X), nn.ParzenDensity().fit(X)
    np.testing.assert_allclose(own.bandwidth_, named.bandwidth_, rtol=0.01)
    np.testing.assert_array_equal(
        nn.ParzenClassifier(0.5, window=lambda u: 3 * window(u)).fit(X, Y).predict(QUERIES),
        nn.ParzenClassifier(0.5).fit(X, Y).predict(QUERIES),
    )


def test_a_window_function_must_be_a_density():
    nn.ParzenDensity(1, window=lambda u: (abs(u) <= 0.5).all(axis=1)).fit(X)
    nn.ParzenDensity(window=stats.cauchy.pdf).fit(X[:, :1])
    for window, message in (
        (lambda u: 2 * bell(u), "integrates to about 2"),
        (np.sin, "0 or more"),
        (np.sum, "shape"),
    ):
        with pytest.raises(ValueError, match=message):
            nn.ParzenDensity(1, window=window).fit(X)


def test_the_lectures_first_point_and_its_k1():
    line = np.array([[-1.0], [0.5], [4.0]])
    found = nn.ParzenDensity("width", h1=0.5).fit([[1.0]]).score_samples(line)
    np.testing.assert_allclose(found, stats.norm.logpdf(line[:, 0], 1, 0.5))
    found = np.exp(nn.KNeighborsDensity().fit([[1.0]]).score_samples([*line, [1.0]]))
    np.testing.assert_allclose(found, [1 / 4, 1, 1 / 6, np.inf])
    assert [nn.KNeighborsDensity(k1=k1).fit(X).n_neighbors_ for k1 in (0.01, 2, 99)] == [2, 40, 400]


LAWS = {
    "normal": [(1, stats.norm())],
    "lognormal": [(1, stats.lognorm(1))],
    "Student": [(1, stats.t(2))],
    "bimodal": [(0.5, stats.norm(-3)), (0.5, stats.norm(3, 0.5))],
    "contaminated": [(0.97, stats.norm()), (0.03, stats.norm(0, 40))],
}


@pytest.mark.parametrize("n_rows", [500, 2000])
@pytest.mark.parametrize("name", LAWS)
@pytest.mark.slow
def test_the_default_width_is_near_the_best_in_l1(name, n_rows):
    shares, laws = zip(*LAWS[name], strict=True)
    # L1 is twice the mass that the estimate lacks, here summed over quantiles of each part.
    probes = np.concatenate([law.ppf((np.arange(1000) + 0.5) / 1000) for law in laws])
    truth = sum(share * law.pdf(probes) for share, law in LAWS[name])
    chosen, fixed = [], []
    for rng in map(np.random.default_rng, range(100, 106)):
        counts = rng.multinomial(n_rows, shares)
        points = np.concatenate([law.rvs(count, rng) for law, count in zip(laws, counts, strict=True)])
        widths = np.append(nn.ParzenDensity().fit(points[:, None]).bandwidth_, np.geomspace(0.02, 1, 30))
        estimates = np.exp(nn.parzen_log_density(points, probes, 1, scales=widths))
        errors = 2 * np.repeat(shares, 1000) / 1000 @ np.maximum(0, 1 - estimates / truth[:, None])
        chosen.append(errors[0])
        fixed.append(errors[1:].min())
    assert np.mean(chosen) <= 1.25 * np.mean(fixed)


def test_one_outlier_does_not_widen_the_window():
    points = np.append(np.random.default_rng(0).normal(size=1999), 1e6)[:, None]
    assert 0.15 < nn.ParzenDensity().fit(points).bandwidth_[0] < 0.3
