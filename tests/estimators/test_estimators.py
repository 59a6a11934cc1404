import pickle
import runpy
from pathlib import Path

import dask
import dask.array as da
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from oracles import awkward_points, brute_log_density
from scipy import integrate, stats
from sklearn import neighbors
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler, normalize
from sklearn.utils.estimator_checks import parametrize_with_checks

import nnscale_dask as nn

CLASSIFIERS = [nn.KNeighborsClassifier(), nn.ParzenClassifier(), nn.PNNClassifier()]
DENSITIES = [nn.KNeighborsDensity(), nn.ParzenDensity()]
WINDOWS = ["gaussian", "hypercube", "epanechnikov"]
X, Y = nn.problems.GaussianMixture([[0, 0, 1], [2, 0, 1], [0, 2, 1]]).sample(np.random.default_rng(0), 400, 3)
QUERIES = X[:60] + 0.3


@parametrize_with_checks([*CLASSIFIERS, *DENSITIES, nn.KNeighborsTransformer()])
@pytest.mark.slow
def test_scikit_learns_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"weights": "distance", "p": 1},
        {"metric": "cosine", "n_neighbors": 8},
        {"weights": lambda d: np.exp(-d)},
    ],
)
def test_it_is_a_drop_in(options):
    ours, theirs = (
        nn.KNeighborsClassifier(**options).fit(X, Y),
        neighbors.KNeighborsClassifier(**options).fit(X, Y),
    )
    np.testing.assert_allclose(ours.predict_proba(QUERIES), theirs.predict_proba(QUERIES), atol=1e-12)
    np.testing.assert_allclose(ours.kneighbors(), theirs.kneighbors(), atol=1e-12)


def test_distance_weights_use_the_named_metric_and_favour_the_nearer_class():
    options = {"metric": "cosine", "weights": "distance"}
    ours, theirs = (
        kind(**options).fit(X, Y) for kind in (nn.KNeighborsClassifier, neighbors.KNeighborsClassifier)
    )
    np.testing.assert_allclose(ours.predict_proba(QUERIES), theirs.predict_proba(QUERIES), atol=1e-9)
    assert (
        nn.KNeighborsClassifier(3, weights="distance").fit([[1], [2], [-2]], list("baa")).predict([[0]])
        == "b"
    )


def test_a_dask_frame_keeps_its_column_names():
    import dask.dataframe

    frame = dask.dataframe.from_pandas(pd.DataFrame(X, columns=list("uvw")), 2)
    with pytest.raises(ValueError, match="same order"):
        nn.KNeighborsClassifier().fit(frame, Y).predict(frame[list("wvu")])


def test_the_network_with_announced_refused_and_zero_patterns():
    network = nn.PNNClassifier().partial_fit(
        [[0, 0], [1, 0], [0, 1], [1, 1]], [0, 1, 1, 1], classes=[0, 1, 2]
    )
    assert network.predict_proba([[0, 0]]).tolist() == [[0.25, 0.75, 0]]
    network = nn.PNNClassifier(0.5, priors=[0.5, 0.5]).fit([[1, 0], [0, 1]], ["b", "c"])
    with pytest.raises(ValueError, match="priors"):
        network.partial_fit([[1, 1]], ["a"])
    assert network.predict([[1, 0]]) == "b"


def test_cross_validation_resolves_repeated_points_with_noisy_labels():
    rng = np.random.default_rng(0)
    points = rng.integers(4, size=(1000, 2))
    parity = points.sum(axis=1) % 2
    assert nn.ParzenClassifier().fit(points, parity ^ (rng.random(1000) < 0.2)).score(points, parity) == 1


def test_the_lectures_example():
    model = nn.KNeighborsClassifier(3).fit(
        [[0.15, 0.35], [0.10, 0.28], [0.12, 0.20], [0.9, 0.9]], ["w1", "w2", "w2", "w1"]
    )
    assert model.predict([[0.10, 0.25]]).tolist() == ["w2"]
    assert model.predict_proba([[0.10, 0.25]])[0] == pytest.approx([1 / 3, 2 / 3])


def test_row_order_and_class_names_change_nothing():
    points, labels = awkward_points("ties", 300, 2), Y[:300]
    order, renamed = np.random.default_rng(0).permutation(300), np.array([2, 0, 1])
    for k in (4, "loo"):
        first = nn.KNeighborsClassifier(k).fit(points, labels).predict_proba(QUERIES[:, :2])
        second = (
            nn.KNeighborsClassifier(k)
            .fit(points[order], renamed[labels[order]])
            .predict_proba(QUERIES[:, :2])
        )
        np.testing.assert_array_equal(first, second[:, renamed])


def test_leave_one_out_for_all_k():
    model = nn.KNeighborsClassifier("loo").fit(X[:60], Y[:60])
    for k in (1, 2, 9):
        fits = (
            nn.KNeighborsClassifier(k).fit(np.delete(X[:60], row, 0), np.delete(Y[:60], row))
            for row in range(60)
        )
        assert model.loo_errors_[k - 1] == pytest.approx(
            np.mean([fit.predict(X[[row]])[0] != Y[row] for row, fit in enumerate(fits)])
        )
    assert model.loo_errors_[model.n_neighbors_ - 1] == pytest.approx(model.loo_errors_.min())
    assert nn.KNeighborsClassifier("sqrt").fit(X, Y).n_neighbors_ == 20


def test_the_neighbor_density_is_unbiased():
    rng = np.random.default_rng(0)
    estimates = np.exp(
        [nn.KNeighborsDensity(6).fit(rng.random((200, 2))).score_samples([[0.5, 0.5]])[0] for _ in range(400)]
    )
    assert abs(estimates.mean() - 1) < 3.5 * stats.sem(estimates)
    assert np.exp(
        nn.KNeighborsDensity(2, unbiased=False).fit([[0], [1], [3]]).score_samples([[0]])
    ) == pytest.approx(2 / 3 / 2)
    assert np.isfinite(nn.KNeighborsDensity().fit([[3]] * 6 + [[8]]).score_samples([[3]])).all()


@pytest.mark.parametrize("window", WINDOWS)
def test_parzen_densities_integrate_to_one_and_match_their_samples(window):
    model = nn.ParzenDensity(window=window).fit(X[:40, :1], sample_weight=np.arange(40))
    line = np.linspace(-12, 14, 100_001)
    cumulative = integrate.cumulative_trapezoid(np.exp(model.score_samples(line[:, None])), line, initial=0)
    assert cumulative[-1] == pytest.approx(1, abs=1e-3)
    assert (
        stats.kstest(model.sample(20_000, 0)[:, 0], lambda x: np.interp(x, line, cumulative)).pvalue > 0.001
    )


def test_cross_validation_finds_the_best_likelihood_in_any_unit_despite_copies():
    bandwidth = nn.ParzenDensity().fit(X).bandwidth_
    scores = [brute_log_density(X, None, bandwidth * factor).sum() for factor in (0.9, 1, 1.1)]
    assert np.argmax(scores) == 1
    awkward = np.column_stack([np.vstack([X, X]) * [1e-3, 1, 1e3], np.ones(800)])
    assert nn.ParzenDensity().fit(awkward).bandwidth_[:3] == pytest.approx(
        bandwidth * [1e-3, 1, 1e3], rel=0.02
    )
    assert nn.ParzenClassifier().fit(awkward, np.append(Y, Y)).score(awkward[:400] + [1e-5, 0, 0, 0], Y) < 0.9


def test_rules_of_thumb_and_schedules():
    for method in ("scott", "silverman"):
        expected = np.sqrt(np.diag(stats.gaussian_kde(X.T, method).covariance))
        assert nn.ParzenDensity(method).fit(X).bandwidth_ == pytest.approx(expected)
    assert nn.ParzenDensity("width", h1=2).fit(X).bandwidth_ == pytest.approx(X.std(axis=0, ddof=1) / 10)
    assert np.prod(nn.ParzenDensity("volume").fit(X).bandwidth_ / X.std(axis=0, ddof=1)) == pytest.approx(
        1 / 20
    )


def test_priors():
    priors = np.array([0.7, 0.2, 0.1])
    joint = np.exp([brute_log_density(X[label == Y], QUERIES, 0.5) for label in range(3)]).T * priors
    model = nn.ParzenClassifier(0.5, priors=priors).fit(X, Y)
    np.testing.assert_allclose(
        model.predict_proba(QUERIES), joint / joint.sum(axis=1, keepdims=True), atol=1e-9
    )
    assert model.set_params(window="hypercube").fit(X, Y).predict_proba([[99, 0, 0]])[0] == pytest.approx(
        priors
    )


def test_the_network_is_parzen_on_unit_rows_and_learns_online():
    network = nn.PNNClassifier(0.3).fit(X, Y)
    parzen = nn.ParzenClassifier(0.3).fit(normalize(X), Y)
    np.testing.assert_allclose(
        network.predict_proba(QUERIES), parzen.predict_proba(normalize(QUERIES)), atol=1e-9
    )
    assert network.predict_proba([[0, 0, 0]])[0] == pytest.approx(np.bincount(Y) / len(Y))
    online = nn.PNNClassifier(0.3)
    for rows in np.split(np.argsort(-Y), [1, 50, 300]):
        online.partial_fit(X[rows], Y[rows])
    np.testing.assert_allclose(online.predict_proba(QUERIES), network.predict_proba(QUERIES), atol=1e-9)


@pytest.mark.parametrize("estimator", CLASSIFIERS + DENSITIES, ids=lambda estimator: type(estimator).__name__)
def test_dask_pandas_and_pickle_agree(estimator):
    method, labels = (
        "predict_proba" if estimator in CLASSIFIERS else "score_samples",
        np.array(["a", "b", "c"])[Y],
    )
    expected = getattr(clone(estimator).fit(X, labels), method)(QUERIES)
    framed = pickle.loads(
        pickle.dumps(clone(estimator).fit(pd.DataFrame(X, columns=list("uvw")), pd.Series(labels)))
    )
    np.testing.assert_allclose(
        getattr(framed, method)(pd.DataFrame(QUERIES, columns=list("uvw"))), expected, atol=1e-9
    )
    with dask.config.set({"array.chunk-size": "8kB"}):
        lazy = clone(estimator).fit(da.from_array(X, (70, 2)), da.from_array(labels, 90))
        found = getattr(lazy, method)(da.from_array(QUERIES, 25))
        assert isinstance(found, da.Array)
        np.testing.assert_allclose(found, expected, atol=1e-9)
        if estimator in CLASSIFIERS:
            assert (
                lazy.predict(da.from_array(QUERIES, 25)).compute().tolist()
                == lazy.classes_[expected.argmax(1)].tolist()
            )


def test_pipelines_and_grid_search():
    search = GridSearchCV(
        make_pipeline(StandardScaler(), nn.KNeighborsClassifier()),
        {"kneighborsclassifier__n_neighbors": [1, "sqrt"]},
    )
    assert search.fit(X, Y).best_params_ == {"kneighborsclassifier__n_neighbors": "sqrt"}


@pytest.mark.parametrize("kind", ["normal", "ties"])
def test_condensed_rows_classify_every_training_row(kind):
    points = awkward_points(kind, 1000, 4)
    labels = pd.Series(np.where(points[:, 0] + points[:, 1] > 0, "up", "down"))
    kept, kept_labels = nn.CondensedNearestNeighbors().fit_resample(pd.DataFrame(points), labels)
    assert len(kept) < 300
    assert (neighbors.KNeighborsClassifier(1).fit(kept, kept_labels).predict(points) == labels).all()


def test_refining_prototypes_lowers_the_training_error():
    fits = (nn.VectorQuantizer(4, n_epochs=epochs).fit_resample(X, Y) for epochs in (0, 30))
    plain, refined = (nn.KNeighborsClassifier(1).fit(*fit) for fit in fits)
    assert refined.n_samples_fit_ == 12
    assert refined.score(X, Y) > plain.score(X, Y)


class TestFaultsOfOtherTools:
    @pytest.mark.parametrize("order", [1, -1])
    def test_a_tied_distance_is_shared(self, order):
        model = nn.KNeighborsClassifier(1).fit([[-1], [1]][::order], ["a", "b"][::order])
        assert model.predict_proba([[0]]).tolist() == [[0.5, 0.5]]

    @pytest.mark.parametrize("labels", [["a", "b"], ["b", "a"]])
    def test_a_tied_vote_goes_to_the_nearer_class(self, labels):
        model = nn.KNeighborsClassifier(2).fit([[1], [5]], labels)
        assert model.predict([[0]])[0] == labels[0]
        assert model.predict_proba([[0]])[0] == pytest.approx(0.5, abs=1e-12)

    def test_a_row_is_not_its_own_neighbour_in_editing(self):
        editor = nn.EditedNearestNeighbors(1).fit([[0], [0], [10], [11], [30], [31]], [0, 1, 0, 0, 1, 1])
        assert editor.sample_indices_.tolist() == [2, 3, 4, 5]

    @pytest.mark.parametrize("unit", [1, 1000])
    def test_scotts_rule_follows_the_scale(self, unit):
        assert nn.ParzenDensity("scott").fit(unit * np.arange(5)[:, None]).bandwidth_ == pytest.approx(
            1.14598 * unit, rel=1e-5
        )

    def test_repeated_values(self):
        assert 0.5 < nn.ParzenDensity().fit([[3]] * 6 + [[8]]).bandwidth_ < 10
        with pytest.raises(ValueError, match="no spread"):
            nn.ParzenDensity().fit([[3]] * 3)

    def test_the_default_bandwidth_has_no_unit(self):
        points = np.random.default_rng(0).standard_normal((500, 1))
        widths = [nn.ParzenDensity().fit(points * unit).bandwidth_[0] / unit for unit in (1e-3, 1, 1e3)]
        assert widths == pytest.approx([widths[1]] * 3, rel=1e-6)

    def test_every_class_is_condensed(self):
        points = np.add.outer([0, 20, 40], np.arange(4)).reshape(-1, 1)
        assert nn.CondensedNearestNeighbors().fit_resample(points, np.repeat([0, 1, 2], 4))[1].tolist() == [
            0,
            1,
            2,
        ]


@pytest.mark.parametrize("reduction", [None, "edit", "condense", "quantize"])
def test_commands_choose_and_reduce_as_the_estimators_do(nnscale, reduction):
    np.save("r.npy", np.column_stack([X, Y]))
    np.save("q.npy", QUERIES)
    samplers = {
        "edit": nn.EditedNearestNeighbors,
        "condense": nn.CondensedNearestNeighbors,
        "quantize": nn.VectorQuantizer,
    }
    kept = samplers[reduction]().fit_resample(X, Y) if reduction else (X, Y)
    common = "r.npy", "q.npy", "--target", "last", *["--reduce", reduction] * bool(reduction)
    nnscale("predict", *common, "--method", "parzen", "-o", "p.zarr")
    nnscale("density", *common, "-o", "d.zarr")
    np.testing.assert_allclose(
        xr.open_zarr("p.zarr").posterior, nn.ParzenClassifier().fit(*kept).predict_proba(QUERIES), atol=1e-9
    )
    np.testing.assert_allclose(
        xr.open_zarr("d.zarr").log_density, nn.ParzenDensity().fit(kept[0]).score_samples(QUERIES)
    )


def test_the_figures_script_runs(tmp_path):
    runpy.run_path(Path(__file__).parents[2] / "docs/lecture_figures.py")["main"](tmp_path / "figures.png")
    assert (tmp_path / "figures.png").stat().st_size > 100_000
