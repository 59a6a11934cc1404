import numpy as np
import pytest

import nnscale_dask as nn
from nnscale_dask import schema
from nnscale_dask.problems import GaussianPair, Torus
from nnscale_dask.simulation.expectations import with_theory
from nnscale_dask.spec import StudySpec


def quarter_decades(first, last):
    return np.unique(np.logspace(first, last, round(4 * (last - first)) + 1).round()).astype(int).tolist()


def noisy_curves(problem, n_features, sizes, noise, count):
    """Exact curves with normal noise of a known size."""
    spec = StudySpec(problem={}, n_features=[n_features], n_samples=sizes)
    curve = with_theory(schema.new_curve(["1-NN"], [n_features], sizes), problem, spec)
    exact = nn.theory.exact_error(problem, n_features, sizes)
    curve.error_se.values[:] = noise * abs(exact - curve.error_limit.item())
    for seed in range(count):
        curve.error.values[:] = np.random.default_rng(seed).normal(exact, curve.error_se)
        yield curve


def covers(fit, name, truth):
    return (fit[f"{name}_low"] <= truth <= fit[f"{name}_high"]).item()


@pytest.mark.parametrize("n_features", [2, 4])
def test_the_torus_is_recovered_and_the_intervals_cover(n_features):
    problem = Torus(0.8)
    truths = {"exponent": -2 / n_features, "coefficient": nn.theory.coefficient(problem, n_features)}
    fits = [
        nn.fit_power_law(c) for c in noisy_curves(problem, n_features, quarter_decades(1.75, 5), 0.002, 200)
    ]
    for name, truth in truths.items():
        assert np.mean([abs(fit[name].item() / truth - 1) < 0.01 for fit in fits]) > 0.95
        assert 0.90 <= np.mean([covers(fit, name, truth) for fit in fits]) <= 0.98
    assert np.mean([fit.follows_law.item() for fit in fits]) > 0.95


@pytest.mark.parametrize("last_decade", [2.3, 4, 6])
@pytest.mark.parametrize("n_features", [1, 16])
def test_no_law_is_claimed_for_gaussians_at_the_extremes(n_features, last_decade):
    for curve in noisy_curves(GaussianPair(), n_features, quarter_decades(0, last_decade), 0.005, 5):
        assert not nn.fit_power_law(curve).follows_law.item()
        assert not nn.fit_power_law(curve[["error", "error_se", "error_limit"]]).follows_law.item()


@pytest.mark.parametrize("problem", [GaussianPair(), GaussianPair(0.5, 1, 0.3)])
@pytest.mark.parametrize("n_features", [3, 5, 8, 16])
def test_gaussian_intervals_hold_the_asymptotic_truth(problem, n_features):
    fits = [nn.fit_power_law(c) for c in noisy_curves(problem, n_features, quarter_decades(0, 4), 0.007, 30)]
    assert np.mean([covers(fit, "exponent", -2 / n_features) for fit in fits]) >= 0.85
    assert np.mean([covers(fit, "coefficient", fit.coefficient_theory.item()) for fit in fits]) >= 0.85


def test_negative_and_zero_coefficients():
    (negative,) = map(nn.fit_power_law, noisy_curves(Torus(0.8, 0.8), 2, quarter_decades(2, 5), 0.003, 1))
    assert negative.coefficient.item() == pytest.approx(-0.502655, rel=0.01)
    assert negative.follows_law.item()
    (zero,) = map(nn.fit_power_law, noisy_curves(Torus(0.8, 8 / 17), 2, quarter_decades(1.5, 3), 0.01, 1))
    assert abs(zero.coefficient.item()) < 0.003
    assert zero.exponent.item() == pytest.approx(-2, abs=0.15)
    assert "consistent with 0" in zero.fit_note.item()


def test_a_free_limit_is_found_and_costs_precision():
    (curve,) = noisy_curves(Torus(0.8), 4, quarter_decades(2, 5), 0.001, 1)
    known, free = nn.fit_power_law(curve), nn.fit_power_law(curve, limit="free")
    assert free.fitted_limit.item() == pytest.approx(
        0.34, abs=2 * (free.fitted_limit_high - free.fitted_limit).item()
    )
    assert free.coefficient.item() == pytest.approx(0.314992, rel=0.02)
    assert free.coefficient_high - free.coefficient_low > known.coefficient_high - known.coefficient_low


def test_a_pure_power_with_the_wrong_exponent_is_measured_and_flagged():
    curve = schema.new_curve(["1-NN"], [2], quarter_decades(1, 4))
    curve.error.values[:] = 0.1 + 0.3 * curve.n_samples.values**-0.6
    curve.error_se.values[:] = 1e-7
    fit = nn.fit_power_law(curve.squeeze(), limit=0.1)
    assert fit.exponent.item() == pytest.approx(-0.6, abs=1e-3)
    assert fit.local_slope.values == pytest.approx(-0.6)
    assert "not yet asymptotic" in fit.fit_note.item()


@pytest.mark.parametrize("sizes", [[100], [100, 1000], [30, 100, 1000]])
def test_a_few_sizes_prove_nothing(sizes):
    (fit,) = map(nn.fit_power_law, noisy_curves(Torus(0.8), 2, sizes, 0.01, 1))
    assert not fit.follows_law.item()
