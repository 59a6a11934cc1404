"""Users' estimators and the lecture's rules in a study, their shared draws, sweeps, and joined studies."""

import json
import sys
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from commands import snapshot
from reference_values import GAUSSIAN
from scipy import stats
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeClassifier, ExtraTreeClassifier

import nnscale_dask as nn
from nnscale_dask.kernels.losses.vote_weights import samworth_weights
from nnscale_dask.problems import GaussianMixture, GaussianPair, LabelNoise, Problem, Torus
from nnscale_dask.rules import samworth_gain

PAIR = GaussianPair()


def is_within(first, second, n_errors=4):
    return (abs(first.error - second.error) <= n_errors * np.hypot(first.error_se, second.error_se)).all()


def plain_loop(problem, n_features, size, fit_and_predict, n_sets=150):
    rng, errors = np.random.default_rng(5), []
    for _ in range(n_sets):
        points, labels = problem.sample(rng, size + 400, n_features)
        errors.append(np.mean(fit_and_predict(points[:size], labels[:size], points[size:]) != labels[size:]))
    return pd.Series({"error": np.mean(errors), "error_se": stats.sem(errors)})


def test_an_estimator_has_the_exact_error_and_less_noise_than_a_plain_loop():
    rules = {"mine": KNeighborsClassifier(1), "ours": nn.KNeighborsClassifier(1)}
    study = nn.simulate(PAIR, 2, 200, rules, n_trials=60).squeeze()
    assert (abs(study.error - GAUSSIAN[1.0, 0.5, 2, 1][200]) < 4 * study.error_se).all()
    assert (study.error_se < 0.035 / np.sqrt(60) / 4).all()  # A plain loop's replicates scatter by 0.035.
    assert study.difference.values.tolist() == study.difference_se.values.tolist() == [0, 0]
    assert study.error_limit.isnull().all()


def after(sampler):
    return lambda X, y, queries: KNeighborsClassifier(1).fit(*sampler.fit_resample(X, y)).predict(queries)


@pytest.mark.parametrize(
    ("rule", "by_hand"),
    [
        (DecisionTreeClassifier(), lambda X, y, queries: DecisionTreeClassifier().fit(X, y).predict(queries)),
        (
            "pnn(h1=0.5, schedule=fixed)",
            lambda X, y, queries: nn.PNNClassifier(0.5).fit(X, y).predict(queries),
        ),
        ("edited-1-NN(k=5)", after(nn.EditedNearestNeighbors(5))),
        ("condensed-1-NN", after(nn.CondensedNearestNeighbors())),
        ("quantized-1-NN(prototypes=2)", after(nn.VectorQuantizer(2))),
    ],
)
@pytest.mark.slow
def test_fitted_rules_agree_with_a_plain_loop(rule, by_hand):
    problem = GaussianMixture([[1, 0], [-1, 1], [0, -1.5]], weights=[2, 1, 1])
    study = nn.simulate(problem, 2, 50, rule, n_trials=80).squeeze()
    assert is_within(study, plain_loop(problem, 2, 50, by_hand, 100))


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.slow
def test_every_way_of_measuring_agrees_with_plain_trials_on_a_random_mixture(seed):
    rng, n = np.random.default_rng(seed), (1, 2, 2, 5)[seed]
    factors = np.eye(n) + 0.4 * rng.normal(size=(4, n, n))
    classes = rng.permutation(4) % rng.integers(2, 5)
    problem = GaussianMixture(rng.normal(size=(4, n)), factors @ factors.mT, rng.uniform(0.3, 1, 4), classes)
    rules = ["1-NN", "2-NN(p=1)", "sqrt-NN", "samworth", "parzen", "parzen(window=epanechnikov)"]
    rules += ["parzen(h1=2, window=hypercube)", "parzen-density", "parzen-density(h1=2, window=epanechnikov)"]
    rules += ["9-NN-density"]
    size = int(rng.integers(20, 60))
    plain = nn.simulate(problem, n, size, rules, method="bernoulli", n_trials=20_000, rng=1)
    assert is_within(nn.simulate(problem, n, size, rules, n_trials=1000), plain, 4.2)
    fitted = nn.simulate(problem, n, size, KNeighborsClassifier(1), n_trials=100)
    assert is_within(fitted.squeeze(), plain.sel(rule="1-NN").squeeze())


@dataclass
class Ramp(Problem):
    slope: float = 1.0

    def sample(self, rng, n_samples, n_features):
        points = rng.random((n_samples, n_features))
        return points, (rng.random(n_samples) < 0.5 + self.slope * (points[:, 0] - 0.5)).astype(int)


def test_plain_trials_give_every_rule_the_same_sets_and_queries():
    rules = {"built in": "3-NN", "made": lambda n_samples, n_features: KNeighborsClassifier(n_samples // 5)}
    study = nn.simulate(Ramp(), 2, 15, rules, method="bernoulli", n_trials=301).squeeze()
    assert study.n_replicates.values.tolist() == [301, 301]
    assert study.error[0] == study.error[1]
    counted = nn.simulate(Ramp(), 1, 10, KNeighborsClassifier(1), n_trials=200).squeeze()
    assert abs(counted.error - (1 / 3 + 35 / (2 * 11 * 12 * 13))) < 4 * counted.error_se < 0.03


@pytest.mark.parametrize("stop", [{"n_trials": 400}, {"target_rse": 0.05}])
@pytest.mark.slow
def test_a_difference_scatters_as_its_own_standard_error_says(stop):
    rules = ["parzen(h1=0.3)", "parzen(h1=0.35)"]
    studies = [nn.simulate(Torus(0.8), 1, 100, rules, rng=seed, **stop).isel(rule=1) for seed in range(40)]
    differences, errors, own = (
        np.array([study[name].item() for study in studies])
        for name in ("difference", "difference_se", "error_se")
    )
    ratio = differences.std(ddof=1) / np.sqrt(np.mean(errors**2))
    assert abs(ratio - 1) < 3.5 / np.sqrt(2 * 40)
    assert errors.mean() < 0.6 * np.sqrt(2) * own.mean()


def test_a_fixed_number_of_trials_can_grow(tmp_path):
    for n_trials in (1001, 5000):
        grown = nn.simulate(
            PAIR, 2, [5, 50], method="bernoulli", n_trials=n_trials, store=tmp_path / "a.zarr"
        )
        assert (grown.n_replicates == n_trials).all()
    xr.testing.assert_identical(grown, nn.simulate(PAIR, 2, [5, 50], method="bernoulli", n_trials=5000))
    with pytest.raises(ValueError, match="not both"):
        nn.simulate(PAIR, 2, 5, n_trials=10, target_se=0.1)


@pytest.mark.slow
def test_a_random_estimator_is_seeded_on_a_cluster_and_its_store_notices_a_change(client, tmp_path):
    def run(tree, **more):
        rules = {"tree": make_pipeline(StandardScaler(copy=False), tree)}
        return nn.simulate(PAIR, 2, **{"n_samples": [2, 30], "rules": rules, "n_trials": 20} | more)

    tree = ExtraTreeClassifier()
    on_cluster = run(tree, store=tmp_path / "a.zarr")
    client.close()
    xr.testing.assert_identical(on_cluster, run(tree, n_jobs=1))
    assert tree.random_state is None
    before = snapshot(tmp_path)
    with pytest.raises(ValueError, match="holds other results"):
        run(ExtraTreeClassifier(max_depth=2), store=tmp_path / "a.zarr")
    with pytest.raises(ValueError, match="'tree' is not among those given"):
        run(tree, rules="1-NN", store=tmp_path / "a.zarr")
    assert snapshot(tmp_path) == before
    xr.testing.assert_identical(
        run(tree, n_samples=9, store=tmp_path / "a.zarr"), run(tree, n_samples=[2, 9, 30])
    )


def test_a_function_whose_estimator_has_changed_is_refused(tmp_path):
    def run(strength):
        rules = {"mine": lambda n_samples, n_features: LogisticRegression(C=strength / n_samples)}
        return nn.simulate(PAIR, 1, 20, rules, n_trials=4, store=tmp_path / "a.zarr")

    xr.testing.assert_identical(run(1), run(1))
    with pytest.raises(ValueError, match="its rule 'mine' have changed"):
        run(2)


@pytest.mark.parametrize(
    ("rules", "message"),
    [
        (KNeighborsClassifier(30), "failed on 20 rows"),
        (LinearRegression(), "must predict one of the classes"),
        (StandardScaler(), "must be a model"),
        (lambda n_samples: None, r"must take \(n_samples, n_features\)"),
        ([KNeighborsClassifier(1), KNeighborsClassifier(3)], "Name them"),
        ("no_such_module:model", "Cannot import the rule"),
        ("5-NN(weights=samworth)", "has no option"),
    ],
)
def test_an_unusable_rule_is_refused_before_any_work(tmp_path, rules, message):
    with pytest.raises(ValueError, match=message):
        nn.simulate(PAIR, 2, 20, rules, store=tmp_path / "a.zarr")
    assert not (tmp_path / "a.zarr").exists()


OWN_RULE = """
import numpy as np

class NearestMean:
    def fit(self, X, y):
        self.means = np.array([X[y == label].mean(axis=0) for label in (0, 1)])

    def predict(self, X):
        return np.linalg.norm(X[:, None] - self.means, axis=2).argmin(axis=1)

def make(n_samples, n_features):
    return NearestMean()
"""
SPEC = """
n_features = [1, 3]
n_samples = [10, 30, 100]
n_trials = 32
rules = { nearest = "1-NN", "<b>means</b>" = "my_rules:make" }
sweep = { mu = [0.5, 1] }
problem = { name = "GaussianPair" }
"""


@pytest.mark.slow
def test_a_spec_with_a_sweep_and_a_rule_whose_file_the_workers_lack(nnscale, scheduler, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    Path("own").mkdir()
    Path("own/my_rules.py").write_text(OWN_RULE)
    Path("own/spec.toml").write_text(SPEC)
    command = "simulate", "own/spec.toml", "--no-prefect", "--scheduler", scheduler
    _, out, err = nnscale(*command, "--json")
    cells = pd.DataFrame(json.loads(out or err)["cells"]).query("n_samples == 100 and rule != 'nearest'")
    assert (cells.error - stats.norm.sf(cells.mu)).between(0, 0.02).all()
    assert (cells.difference < -4 * cells.difference_se).all()
    for out in (nnscale(*command)[1], nnscale("fit", "spec.zarr")[1]):
        assert all(text in out for text in ("mu=0.5", "difference"))
    page = Path("spec.zarr.html").read_text()
    assert all(
        text in page for text in ("Rule against rule", "&lt;b&gt;means&lt;/b&gt;, mu=1", "is not built in")
    )
    assert "<b>means" not in page
    assert nnscale("report", "spec.zarr", "--csv", ".")[0] == nnscale("status", "spec.zarr")[0] == 0
    assert len(pd.read_csv("spec.zarr.fits.csv").groupby(["mu", "rule", "n_features"])) == 8


@pytest.mark.slow
def test_each_point_of_a_sweep_is_that_problems_own_study(tmp_path):
    grid = {"n_features": 3, "n_samples": [20, 50, 150, 400], "target_rse": 0.05}
    problem, store = LabelNoise(PAIR), tmp_path / "a.zarr"
    nn.simulate(problem, **grid, sweep={"mu": [1], "rate": [0, 0.1]}, store=store)
    swept = nn.simulate(problem, **grid, sweep={"mu": [0.5], "rate": [0.1]}, store=store)
    assert swept.error.sizes == {"mu": 2, "rate": 2, "rule": 1, "n_features": 1, "n_samples": 4}
    xr.testing.assert_identical(swept, xr.open_zarr(store).load())
    alone, point = nn.simulate(LabelNoise(GaussianPair(0.5), 0.1), **grid), {"mu": 0.5, "rate": 0.1}
    for derive in (
        lambda study: study,
        lambda study: nn.forecast(study, 900),
        lambda study: nn.samples_needed(study, 0.45),
    ):
        xr.testing.assert_equal(derive(swept).sel(point, drop=True), derive(alone))
    assert len(nn.plot_curve(swept).containers) >= 4
    with pytest.raises(ValueError, match="Its parameters are: rate, mu"):
        nn.simulate(problem, **grid, sweep={"m": [1]})
    assert nn.simulate(Ramp(), 1, 5, sweep={"slope": [0, 1]}, n_trials=9).error.dims[0] == "problem_slope"


@pytest.mark.parametrize(
    ("dim", "first", "second"),
    [
        ("n_samples", [20, 80, 320, 1280], [40, 80, 160, 640]),
        ("n_features", [1], [2]),
        ("rule", ["1-NN"], ["3-NN"]),
    ],
)
@pytest.mark.slow
def test_studies_join_in_xarray_and_in_a_store(tmp_path, dim, first, second):
    def run(values, store=None):
        grid = {"n_features": 2, "n_samples": [20, 40, 80, 160, 320], "target_rse": 0.03}
        return nn.simulate(Torus(0.8), **grid | {"rules" if dim == "rule" else dim: values}, store=store)

    whole, names = run(first + second), ["error", "exponent", "coefficient", "error_limit", "bayes_error"]
    joined = xr.concat([run(first, tmp_path / "a.zarr"), run(second)], dim, data_vars="all")
    xr.testing.assert_allclose(nn.fit_power_law(joined)[names], whole[names])
    assert nn.plot_curve(joined).containers
    assert nn.forecast(joined, 5000).error.notnull().all()
    xr.testing.assert_equal(run(second, tmp_path / "a.zarr")[names].sortby("rule"), whole[names])


@pytest.mark.parametrize(
    ("best", "rivals", "chosen"),
    [
        ("best-NN", [f"{k}-NN" for k in (3, 9, 15, 25, 41)], "n_neighbors"),
        ("best-parzen", [f"parzen(h1={h}, schedule=fixed)" for h in (0.03, 0.07, 0.15, 0.3)], "bandwidth"),
        ("best-parzen-density", [f"parzen-density(h1={h})" for h in (0.1, 0.2, 0.3, 0.5)], "bandwidth"),
    ],
)
@pytest.mark.slow
def test_no_fixed_choice_beats_the_best_one(best, rivals, chosen):
    problem = GaussianMixture([[0.0], [0.5]], [[[0.3**2]], [[0.1**2]]])
    study = nn.simulate(problem, 1, 100, [best, *rivals], n_trials=3000, unit_seconds=0.2).squeeze()
    excess = study.error[0] - study.error_limit[0]
    assert (study.difference >= -3 * study.difference_se - 0.05 * excess).all()
    assert study[chosen][1] < study[chosen][0] < study[chosen][-1]


def test_samworths_weights_gain_what_theory_predicts():
    ranks, k, d = np.arange(1, 8), 7, 3
    published = (1 + d / 2 - d / (2 * k ** (2 / d)) * (ranks ** (1 + 2 / d) - (ranks - 1) ** (1 + 2 / d))) / k
    np.testing.assert_allclose(samworth_weights(k, d), published)
    assert 1 - samworth_gain(d) == pytest.approx(
        4 ** (-d / (d + 4)) * ((2 * d + 4) / (d + 4)) ** ((2 * d + 4) / (d + 4))
    )
    study = nn.simulate(Torus(0.8), 2, 2000, "samworth(k1=0.25)", n_trials=600).squeeze()
    assert study.versus.values.tolist() == ["optimal-NN(k1=0.25)"] * 2
    weighted = study.isel(rule=0)
    assert abs(weighted.gain - weighted.gain_theory) < 4 * weighted.gain_se + 0.015  # The next term is 1/k.
    assert weighted.gain > 4 * weighted.gain_se
