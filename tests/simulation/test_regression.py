"""Studies of a numeric target, against reference values, closed forms and plain loops."""

import json
from dataclasses import dataclass

import numpy as np
import pytest
import xarray as xr
from oracles import all_distances
from reference_values import REGRESSION_TORUS
from scipy import integrate, stats
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.neighbors import KNeighborsRegressor
from sklearn.tree import DecisionTreeRegressor

import nnscale_dask as nn
from nnscale_dask import theory
from nnscale_dask.problems import Embedded, NoiseFeatures, Problem, RegressionProblem, RegressionTorus
from nnscale_dask.problems.agreement import check_agreement
from nnscale_dask.problems.description import fingerprint
from nnscale_dask.report.page import render_page
from nnscale_dask.rules import parse_rule
from nnscale_dask.theory.coefficients import find_coefficient
from nnscale_dask.theory.shape import shape_of

TORUS = RegressionTorus()
UNEVEN = RegressionTorus(amplitude=0.3, noise=1, ripple=0.6, noise_ripple=-0.8)


def z_scores(first, second):
    return ((first.error - second.error) / np.hypot(first.error_se, second.error_se)).values.ravel()


@dataclass
class SamplerOnly(RegressionProblem):
    """A ramp on the unit cube. Its noise is skewed, and grows towards one wall."""

    scale: float = 1.0
    offset: float = 0.0

    def sample(self, rng, n_samples, n_features):
        points = rng.random((n_samples, n_features))
        noise = (rng.exponential(size=n_samples) - 1) * points[:, 0]
        return points, self.offset + self.scale * (points[:, 0] + noise)


class WithMoments(SamplerOnly):
    def target_mean(self, points):
        return self.offset + self.scale * points[:, 0]

    def target_variance(self, points):
        return (self.scale * points[:, 0]) ** 2


class Ramp(WithMoments):
    def density(self, points):
        return ((points >= 0) & (points <= 1)).all(axis=1).astype(float)


@dataclass
class Plane(RegressionProblem):
    """The first of some standard normal features, plus Student noise."""

    freedom: float = 30.0

    def sample(self, rng, n_samples, n_features):
        points = rng.standard_normal((n_samples, n_features))
        return points, self.target_mean(points) + rng.standard_t(self.freedom, n_samples)

    def target_mean(self, points):
        return points[:, 0]

    def target_variance(self, points):
        return np.full(len(points), self.freedom / (self.freedom - 2))

    def density(self, points):
        return np.exp(-(points**2).sum(axis=1) / 2) / (2 * np.pi) ** (points.shape[1] / 2)


class OwnTorus(RegressionTorus):
    """Theory knows no closed form for a subclass."""


@pytest.mark.parametrize(("n", "k"), REGRESSION_TORUS)
def test_the_torus_gives_the_reference_values(n, k):
    coefficient, excess, simulated, simulated_se = REGRESSION_TORUS[n, k]
    assert theory.coefficient(TORUS, n, k) == pytest.approx(coefficient, abs=5e-6)
    assert theory.error_limit(TORUS, n, k) == 0.25 * (1 + 1 / k)
    assert theory.exact_error(TORUS, n, 1000, k) - 0.25 * (1 + 1 / k) == pytest.approx(excess, rel=2e-6)
    cell = nn.simulate(TORUS, n, 1000, f"{k}-NN", target_rse=0.002).squeeze()
    assert abs(cell.excess - excess) < 4 * cell.excess_se < 0.01 * excess
    assert abs(cell.excess - simulated) < 3 * np.hypot(cell.excess_se, simulated_se)


@pytest.mark.slow
def test_the_fit_finds_the_reference_coefficients():
    sizes = [32, 64, 125, 250, 500, 1000, 2000, 4000]
    study = nn.simulate(TORUS, [2, 3], sizes, ["1-NN", "5-NN"], target_rse=0.01)
    assert study.attrs["task"] == "numbers"
    assert study.follows_law.all()
    for (n, k), (coefficient, *_) in REGRESSION_TORUS.items():
        curve = study.sel(rule=f"{k}-NN", n_features=n)
        assert curve.coefficient_low < coefficient < curve.coefficient_high < 1.05 * curve.coefficient_low
        assert curve.exponent_low < -2 / n < curve.exponent_high
    z = ((study.error - study.error_exact) / study.error_se).values
    z = z[np.isfinite(z)]
    assert len(z) >= 30
    assert abs(z).max() < 4


@pytest.mark.parametrize("size", [2, 7, 10**6])
def test_the_exact_error_on_a_circle_agrees_with_adaptive_quadrature(size):
    # Twice the nearest distance is Beta(1, M), and a gap r costs 1 - cos(2 pi r).
    def loss(share):
        return 2 * np.sin(np.pi * stats.beta.ppf(share, 1, size) / 2) ** 2

    expected = integrate.quad(loss, 0, 1, epsabs=0, epsrel=1e-9)[0]
    assert theory.exact_error(RegressionTorus(noise=0), 1, size) == pytest.approx(expected, rel=1e-7, abs=0)


def test_the_exact_error_is_withheld_where_it_does_not_hold():
    with pytest.raises(ValueError, match="wraps around"):
        theory.exact_error(TORUS, 4, 10)
    with pytest.raises(ValueError, match="does not reach"):
        theory.exact_error(UNEVEN, 2, 1000)


@pytest.mark.parametrize(("n", "k"), [(1, 1), (3, 4)])
def test_draws_give_the_closed_forms_of_an_uneven_torus(n, k):
    own = OwnTorus(**vars(UNEVEN))
    found = find_coefficient(own, n, k, 2.0, shape_of(own, n))
    expected = theory.coefficient(UNEVEN, n, k)
    assert abs(found.value - expected) < 4 * found.standard_error < 0.15 * abs(expected)
    assert theory.bayes_error(own, n) == pytest.approx(theory.bayes_error(UNEVEN), abs=1e-3)


@pytest.mark.parametrize(
    ("problem", "n", "size", "rule"),
    [
        (UNEVEN, 2, 8000, "3-NN"),
        (TORUS, 2, 1500, "2-NN(p=1)"),
        (NoiseFeatures(UNEVEN, 1), 2, 3000, "1-NN"),
        (Embedded(TORUS, 2), 4, 1500, "1-NN"),
        (Ramp(), 1, 200, "1-NN"),
        (Ramp(), 1, 400, "2-NN"),
    ],
)
@pytest.mark.slow
def test_the_coefficient_agrees_with_simulation(problem, n, size, rule):
    cell = nn.simulate(problem, n, size, rule, target_rse=0.03).squeeze()
    leading = cell.coefficient_theory * size**cell.exponent_theory
    assert abs(cell.excess - leading) < 4 * cell.excess_se + 0.02 * abs(leading)  # For the next term.
    assert cell.excess_se < 0.04 * abs(leading)


def test_normal_features_have_a_coefficient_only_from_three_dimensions():
    # B times the integral of p^(1 - 2/n), at n = 4.
    expected = 0.75 * np.sqrt(np.pi) / 6 / np.sqrt(np.pi**2 / 2) * 8 * np.pi
    assert theory.coefficient(Plane(), 4) == pytest.approx(expected, rel=0.02)
    with pytest.raises(theory.NoCoefficientError, match="tails dominate"):
        theory.coefficient(Plane(), 2)


class Stair(RegressionTorus):
    def target_mean(self, points):
        return 1e-6 * (points[:, 0] < 0.5)


def test_a_jump_in_the_mean_converges_at_half_the_rate():
    study = nn.simulate(Stair(noise=0), 2, [200, 800, 2000], target_rse=0.02).squeeze()
    assert study.exponent_theory == -0.5
    assert abs(study.slope + 0.5) < 4 * study.slope_se
    assert "the target's mean jumps" in study.fit_note.item()


RULES = [
    "1-NN",
    "4-NN(p=1)",
    "sqrt-NN",
    "samworth(k1=0.5)",
    "parzen(h1=0.2)",
    "parzen(h1=0.5, window=hypercube)",
    "parzen(h1=0.2, schedule=fixed, window=epanechnikov)",
    "parzen-density(h1=0.3)",
]


@pytest.mark.parametrize(
    "problem",
    [UNEVEN, RegressionTorus(noise=0), Ramp(), WithMoments(), Plane(), NoiseFeatures(Plane(), 1, 0.5)],
    ids=lambda problem: type(problem).__name__,
)
@pytest.mark.slow
def test_every_rule_agrees_with_plain_trials(problem):
    rules = RULES if problem.provides("density") else RULES[:-1]
    fast = nn.simulate(problem, 2, 24, rules, n_trials=3000)
    plain = nn.simulate(problem, 2, 24, rules, method="bernoulli", n_trials=60_000, rng=1)
    assert abs(z_scores(fast, plain)).max() < 4.2, dict(zip(rules, z_scores(fast, plain), strict=True))
    assert (plain.error_se < 0.02 * plain.error).all()


def window_means(points, targets, queries):
    heights = np.exp(-((all_distances(points, queries) / 0.1) ** 2) / 2)
    return heights @ targets / heights.sum(axis=1)


def fitted(model):
    return lambda points, targets, queries: model.fit(points, targets).predict(queries)


@pytest.mark.parametrize(
    ("rule", "by_hand"),
    [
        ("3-NN", fitted(KNeighborsRegressor(3))),
        ("parzen(h1=0.1, schedule=fixed)", window_means),
        (KNeighborsRegressor(3), fitted(KNeighborsRegressor(3))),
        (DecisionTreeRegressor(max_depth=3), fitted(DecisionTreeRegressor(max_depth=3, random_state=0))),
    ],
)
@pytest.mark.slow
def test_a_rule_agrees_with_a_plain_loop(rule, by_hand):
    rng, errors = np.random.default_rng(5), []
    for _ in range(400):
        points, targets = Ramp().sample(rng, 340, 2)
        errors.append(np.mean((by_hand(points[:40], targets[:40], points[40:]) - targets[40:]) ** 2))
    for problem in (Ramp(), SamplerOnly()):
        n_trials = 20_000 if isinstance(rule, str) else 200
        cell = nn.simulate(problem, 2, 40, rule, n_trials=n_trials).squeeze()
        assert abs(cell.error - np.mean(errors)) < 4 * np.hypot(cell.error_se, stats.sem(errors))


def test_least_squares_has_its_known_error():
    cell = nn.simulate(Plane(), 3, 30, LinearRegression(), n_trials=250).squeeze()
    expected = 30 / 28 * (1 + 1 / 30) * (1 + 3 / (30 - 3 - 2))  # From the mean of an inverse Wishart matrix.
    assert abs(cell.error - expected) < 4 * cell.error_se < 0.04


@pytest.mark.slow
def test_growing_k_and_windows_approach_the_noise_at_the_rate_of_theory():
    rules = ["optimal-NN(k1=0.2)", "parzen(h1=0.1)"]
    study = nn.simulate(
        TORUS, 2, [160, 320, 640, 1250, 2500, 5000], rules, target_rse=0.01, min_replicates=16
    ).squeeze()
    assert (study.error_limit == 0.25).all()
    np.testing.assert_allclose(study.exponent_theory, -2 / 3)
    growing, window = study.isel(rule=0), study.isel(rule=1, n_samples=-1)
    assert window.follows_law
    assert (abs(growing.error - growing.error_exact) < 4 * growing.error_se).all()
    # The variances of the noise and of the slope within a window, and the squared bias of smoothing the cosines.
    spread = 2 * np.pi**2 * window.bandwidth**2
    expected = (0.25 + spread) / (4 * np.pi * 5000 * window.bandwidth**2) + (1 - np.exp(-spread)) ** 2
    assert (
        abs(window.excess - expected) < 4 * window.excess_se + 0.015 * expected
    )  # A window holds 70 points.


@pytest.mark.parametrize(("n", "rule"), [(1, "sqrt-NN(k1=2)"), (2, "optimal-NN(k1=0.5)"), (6, "sqrt-NN")])
def test_a_growing_k_has_the_coefficient_that_its_exact_errors_tend_to(n, rule):
    law, size = nn.simulate(TORUS, n, 20, rule, n_trials=2).squeeze(), 10**15
    k = parse_rule(rule).n_neighbors(size, n)
    excess = theory.exact_error(TORUS, n, size, k) - 0.25
    assert excess / size ** law.exponent_theory.item() == pytest.approx(
        law.coefficient_theory.item(), rel=0.02
    )


@pytest.mark.parametrize(
    "rule",
    [
        "optimal-NN(k1=0.5)",
        "parzen(h1=0.15)",
        "parzen(h1=0.5, window=hypercube)",
        "parzen(h1=0.35, window=epanechnikov)",
    ],
)
@pytest.mark.slow
def test_the_coefficient_of_a_local_mean_agrees_with_simulation(rule):
    problem = RegressionTorus(ripple=0.4, noise_ripple=0.7)
    cell = nn.simulate(problem, 1, 10_000, rule, target_rse=0.02).squeeze()
    leading = cell.coefficient_theory * 10_000**cell.exponent_theory
    assert abs(cell.excess - leading) < 4 * cell.excess_se + 0.05 * leading  # For the next terms.
    drawn = nn.simulate(OwnTorus(**vars(problem)), 1, 20, rule, n_trials=2).squeeze()
    assert drawn.coefficient_theory.item() == pytest.approx(cell.coefficient_theory.item(), rel=0.02)


@pytest.mark.slow
def test_walls_slow_a_growing_mean():
    class Bare(Ramp):
        def sample(self, rng, n_samples, n_features):
            points = rng.random((n_samples, n_features))
            return points, points[:, 0]

        def target_variance(self, points):
            return np.zeros(len(points))

    study = nn.simulate(Bare(), 1, [300, 1000, 3000], "optimal-NN", target_rse=0.03).squeeze()
    assert study.exponent_theory == pytest.approx(-3 / 5)
    assert abs(study.slope + 3 / 5) < 4 * study.slope_se + 0.02


@pytest.mark.slow
def test_no_fixed_choice_beats_the_best_one():
    rivals = (
        [f"{k}-NN" for k in (2, 5, 10, 20)],
        [f"parzen(h1={h}, schedule=fixed)" for h in (0.02, 0.04, 0.08)],
    )
    for best, others in zip(("best-NN", "best-parzen"), rivals, strict=True):
        study = nn.simulate(TORUS, 1, 100, [best, *others], n_trials=1000, unit_seconds=0.1).squeeze()
        assert (study.difference >= -3 * study.difference_se - 0.05 * study.excess[0]).all()


@pytest.mark.slow
def test_the_targets_units_change_nothing():
    rules = ["3-NN", "parzen(h1=0.3)", "parzen(h1=0.3, window=epanechnikov)"]
    settings = {"n_features": 2, "n_samples": 50, "rules": rules, "target_rse": 0.05}
    for kind in (Ramp, SamplerOnly):
        plain, small, shifted = (
            nn.simulate(kind(scale, offset), **settings) for scale, offset in ((1, 0), (1e-6, 0), (1e3, 1e12))
        )
        np.testing.assert_allclose(small.error, 1e-12 * plain.error, rtol=1e-8)
        np.testing.assert_allclose(shifted.error, 1e6 * plain.error, rtol=1e-5)


@pytest.mark.slow
def test_large_sets_run_in_chunks():
    rules = [
        "3-NN",
        "parzen(h1=0.2)",
        "parzen(h1=0.1, window=epanechnikov)",
        "parzen(h1=0.1, window=hypercube)",
    ]
    settings = {"n_features": 2, "n_samples": 1500, "rules": rules}
    chunked = nn.simulate(UNEVEN, **settings, max_set_values=2900, n_trials=24)
    assert abs(z_scores(chunked, nn.simulate(UNEVEN, **settings, n_trials=50))).max() < 4.5


def test_a_store_grows_to_what_a_fresh_run_gives(tmp_path):
    store, rules = tmp_path / "a.zarr", ["1-NN", "parzen(h1=0.2)"]
    nn.simulate(TORUS, 2, [20], sweep={"noise": [0.5]}, target_rse=0.05, store=store)
    larger = {"n_samples": [20, 60], "rules": rules, "sweep": {"noise": [0.5, 2]}, "target_rse": 0.02}
    nn.simulate(TORUS, 2, **larger, store=store)
    stored = xr.open_zarr(store).load()
    xr.testing.assert_identical(stored, nn.simulate(TORUS, 2, **larger))
    assert stored.bayes_error.values.ravel().tolist() == [0.25, 4]
    assert stored.error.long_name.startswith("mean squared error")
    assert json.loads(stored.attrs["spec"])["problem"]["name"] == "RegressionTorus"


def test_a_doubled_target_is_another_problem():
    assert len({fingerprint(kind(scale), 2) for kind in (Ramp, SamplerOnly) for scale in (1, 2, 8)}) == 6


def test_the_page_speaks_of_squared_errors():
    study = nn.simulate(RegressionTorus(noise=0.5), 2, [20, 50, 100, 300, 1000], target_rse=0.02)
    page = render_page(study, "a.zarr")
    assert "to reach a mean squared error of 0.525 (its limit is 0.5): about 2" in page
    assert "Mean squared error above its limit" in page
    assert "52.5%" not in page


def test_a_squared_error_above_one_is_reported_as_it_is():
    study = nn.simulate(RegressionTorus(30, 15), 2, [20, 50, 100, 200, 400], target_rse=0.02)
    page = render_page(study, "a.zarr")
    assert "to reach a mean squared error of 472.5 (its limit is 450): about 2" in page
    assert "1-NN tends to a mean squared error of 450; the noise&#39;s variance is 225." in page
    band = nn.forecast(study, 4000)
    assert band.error_low < theory.exact_error(RegressionTorus(30, 15), 2, 4000) < band.error_high


def changed(**methods):
    return type("Changed", (Ramp,), methods)()


@pytest.mark.parametrize(
    ("problem", "rule", "message"),
    [
        (TORUS, "pnn", "is for classes"),
        (TORUS, "condensed-1-NN", "is for classes"),
        (TORUS, LogisticRegression(), "Use a regressor"),
        (changed(target_variance=Problem.target_variance), "1-NN", "both target_mean and target_variance"),
        (changed(target_variance=lambda _, points: 0.25), "1-NN", "one finite value of 0 or more per point"),
        (changed(target_variance=lambda _, points: points[:, 0]), "1-NN", "not their standard deviation"),
        (changed(target_variance=lambda _, points: points[:, 1] ** 2), "1-NN", "target_variance disagrees"),
        (changed(target_mean=lambda _, points: points[:, 0] ** 1.2), "1-NN", "target_mean disagrees"),
        (changed(target_mean=lambda _, points: points[:, :1]), "1-NN", "one finite value per point"),
        (changed(posterior=lambda _, points: points), "1-NN", "has no classes"),
        (changed(is_regression=False), "1-NN", "subclass RegressionProblem"),
        (Ramp(offset=np.nan), "1-NN", "finite numbers"),
    ],
)
def test_what_cannot_be_measured_is_refused_before_any_work(tmp_path, problem, rule, message):
    with pytest.raises(ValueError, match=message):
        nn.simulate(problem, 2, 20, rule, store=tmp_path / "a.zarr")
    assert not (tmp_path / "a.zarr").exists()


class Understated(Plane):
    def target_variance(self, points):
        return np.ones(len(points))


def test_heavy_tails_alone_are_no_disagreement():
    for freedom in (2.1, 2.5, 3, 5):
        check_agreement(Plane(freedom), 2)
    with pytest.raises(ValueError, match="target_variance disagrees"):
        check_agreement(Understated(3), 2)
