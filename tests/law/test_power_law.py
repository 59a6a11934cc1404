import json
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import optimize

import nnscale_dask as nn
from nnscale_dask import schema
from nnscale_dask.problems import GaussianPair, Torus
from nnscale_dask.report.study.terminal import fit_table, remarks
from nnscale_dask.simulation.expectations import with_theory
from nnscale_dask.specs.study import StudySpec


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
@pytest.mark.slow
def test_the_torus_is_recovered_and_the_intervals_cover(n_features):
    problem = Torus(0.8)
    truths = {"exponent": -2 / n_features, "coefficient": nn.theory.coefficient(problem, n_features)}
    fits = [
        nn.fit_power_law(c) for c in noisy_curves(problem, n_features, quarter_decades(1.75, 5), 0.002, 200)
    ]
    for name, truth in truths.items():
        misses = np.array([fit[name].item() - truth for fit in fits])
        assert np.mean(abs(misses / truth) < 0.01) > 0.95  # A withheld value counts against it.
        # The intervals also allow for terms that this curve lacks, so they cover up to 98.5%, and a bound
        # of 98% would fail them. Their width is bounded instead, by the scatter of the estimates.
        assert 0.90 <= np.mean([covers(fit, name, truth) for fit in fits]) <= 0.99
        widths = [(fit[f"{name}_high"] - fit[f"{name}_low"]).item() for fit in fits]
        assert np.nanmedian(widths) < 1.5 * 2 * 1.96 * np.sqrt(np.nanmean(misses**2))
    # The verdict is that of the two 95% intervals, which together hold 90% of the time or more.
    agrees = [all(covers(fit, name, truth) for name, truth in truths.items()) for fit in fits]
    assert [fit.follows_law.item() for fit in fits] == agrees
    assert np.mean(agrees) >= 0.90


@pytest.mark.parametrize("last_decade", [2.3, 4, 6])
@pytest.mark.parametrize("n_features", [1, 16])
def test_no_law_is_claimed_for_gaussians_at_the_extremes(n_features, last_decade):
    for curve in noisy_curves(GaussianPair(), n_features, quarter_decades(0, last_decade), 0.005, 5):
        assert not nn.fit_power_law(curve).follows_law.item()
        assert not nn.fit_power_law(curve[["error", "error_se", "error_limit"]]).follows_law.item()


@pytest.mark.parametrize("problem", [GaussianPair(), GaussianPair(0.5, 1, 0.3)])
@pytest.mark.parametrize("n_features", [3, 5, 8, 16])
@pytest.mark.slow
def test_gaussian_intervals_hold_the_asymptotic_truth(problem, n_features):
    fits = [nn.fit_power_law(c) for c in noisy_curves(problem, n_features, quarter_decades(0, 4), 0.007, 30)]
    assert np.mean([covers(fit, "exponent", -2 / n_features) for fit in fits]) >= 0.85
    assert np.mean([covers(fit, "coefficient", fit.coefficient_theory.item()) for fit in fits]) >= 0.85


def test_negative_and_zero_coefficients():
    curves = noisy_curves(Torus(0.8, 0.8), 2, quarter_decades(2, 5), 0.003, 20)
    negative = [nn.fit_power_law(curve) for curve in curves]
    assert [fit.coefficient.item() for fit in negative] == pytest.approx([-0.502655] * 20, rel=0.01)
    assert sum(fit.follows_law.item() for fit in negative) >= 16  # 90%, less 1.5 standard errors.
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


def test_three_four_and_five_dimensions_are_told_apart():
    fits = [
        nn.fit_power_law(next(noisy_curves(GaussianPair(), n, quarter_decades(0, 4), 0.007, 1)))
        for n in (3, 4, 5)
    ]
    assert all(covers(fit, "exponent", -2 / n) for fit, n in zip(fits, (3, 4, 5), strict=True))
    assert fits[0].exponent_high.item() < fits[1].exponent_low.item()
    assert fits[1].exponent_high.item() < fits[2].exponent_low.item()


def test_under_no_law_only_the_slope_is_given_and_it_still_forecasts():
    (fit,) = map(nn.fit_power_law, noisy_curves(GaussianPair(), 1, quarter_decades(0, 4), 0.007, 1))
    assert fit[["exponent", "exponent_low", "coefficient", "fitted_limit"]].to_array().isnull().all()
    assert (fit.slope_min_samples.item(), fit.slope_max_samples.item()) == (1000, 10_000)
    before, after, later = nn.theory.exact_error(GaussianPair(), 1, [1e3, 1e4, 1e6]) - fit.error_limit.item()
    assert abs(fit.slope.item() - np.log10(after / before)) < 3 * fit.slope_se.item()
    ahead = nn.forecast(fit, 10**6) - fit.error_limit.item()
    assert ahead.error_low.item() < later < ahead.error_high.item()


@pytest.mark.parametrize("limit", ["known", "free"])
@pytest.mark.parametrize("n_features", [1, 3, 8])
def test_the_printed_formula_gives_back_the_curve(n_features, limit):
    (curve,) = noisy_curves(GaussianPair(), n_features, quarter_decades(0, 4), 0.005, 1)
    text = " ".join(remarks(nn.fit_power_law(curve, limit)))
    match = re.search(r"error = (\S+) \+ (\S+) M\^(\S+) for M from (\S+) to (\S+)\.", text.replace(",", ""))
    constant, factor, power, first, last = map(float, match.groups())
    shown = curve.sel(n_samples=slice(first, last))
    misses = (constant + factor * shown.n_samples**power - shown.error) / (shown.error - shown.error_limit)
    assert abs(misses).max() < 0.04


SIZES = np.geomspace(10, 1e4, 13).round().astype(int)


@pytest.mark.parametrize("n_features", [None, 2, 20, 784])
@pytest.mark.parametrize("error_se", [None, 0])
def test_a_plain_power_law_is_found_whatever_the_dimension(n_features, error_se):
    error = 0.1 + 0.8 * SIZES**-0.35
    fit = nn.fit_power_law(n_samples=SIZES, error=error, error_se=error_se, n_features=n_features)
    found = fit.fitted_limit.item(), fit.coefficient.item(), fit.exponent.item()
    assert found == pytest.approx((0.1, 0.8, -0.35), rel=1e-3)


def test_scatter_stands_in_for_standard_errors():
    rng = np.random.default_rng(0)
    truth = 0.1 + 0.8 * SIZES**-0.35
    fits = [
        nn.fit_power_law(n_samples=SIZES, error=rng.binomial(20_000, truth) / 20_000, one_term=True)
        for _ in range(100)
    ]
    assert np.mean([covers(fit, "exponent", -0.35) for fit in fits]) > 0.95 - 3 * 0.022


def test_the_one_term_fit_equals_scipys_on_the_chosen_range():
    (curve,) = noisy_curves(GaussianPair(), 3, quarter_decades(0, 4), 0.01, 1)
    fit = nn.fit_power_law(curve, "free", one_term=True, min_samples=10, max_samples=200).squeeze()
    part = curve.squeeze().sel(n_samples=slice(10, 200))
    best, covariance = optimize.curve_fit(
        lambda m, c, a, s: c + a * m**s, part.n_samples, part.error, (0.2, 0.3, -0.6), part.error_se, True
    )
    assert [fit.fitted_limit, fit.coefficient, fit.exponent] == pytest.approx(best, rel=1e-4)
    assert fit.slope_se == pytest.approx(covariance[2, 2] ** 0.5, rel=1e-3)


def test_arrays_frames_and_files_give_one_fit(nnscale):
    repeats = 0.1 + 0.8 * SIZES[:, None] ** -0.35 + np.random.default_rng(0).normal(0, 0.002, (13, 3))
    expected = nn.fit_power_law(n_samples=SIZES, error=repeats).exponent.item()
    frame = pd.DataFrame({"Train size": SIZES.repeat(3), "Error": repeats.ravel()}).sample(
        frac=1, random_state=0
    )
    assert nn.fit_power_law(frame).exponent.item() == pytest.approx(expected, rel=1e-5)
    frame.to_csv("plain.csv")
    frame.to_csv("german.csv", index=False, sep=";", decimal=",", encoding="utf-8-sig")
    for name in ("plain.csv", "german.csv"):
        (fit,) = json.loads(nnscale("fit", name, "--json")[1])["fits"]
        assert fit["exponent"] == pytest.approx(expected, rel=1e-5)
    assert "for M from 100 to 10,000" in " ".join(nnscale("fit", "plain.csv", "--n-features", 6)[1].split())


def test_a_table_may_hold_several_curves(nnscale):
    slopes = {"small": -0.3, "=big": -0.7}
    parts = [
        pd.DataFrame({"model": name, "n_samples": SIZES, "error": 0.05 + SIZES**slope})
        for name, slope in slopes.items()
    ]
    pd.concat([parts[0], parts[1][2:]]).to_csv("both.csv", index=False)
    fits = json.loads(nnscale("fit", "both.csv", "--json")[1])["fits"]
    assert {fit["rule"]: fit["exponent"] for fit in fits} == pytest.approx(slopes, abs=1e-3)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("n_samples,accuracy\n10,0.5\n20,0.6\n", "no column named error"),
        ("n_samples,error\n0.1,0.5\n0.2,0.4\n", "Give counts"),
        ("n_samples,error,se\n10,0.5,\n20,0.4,0.1\n", "Fill it in"),
        ("n_samples,error\n10,0.5\n20,high\n", "high"),
    ],
)
def test_a_bad_curve_is_refused_with_the_cause(nnscale, text, message):
    Path("curve.csv").write_text(text)
    code, _, err = nnscale("fit", "curve.csv")
    assert code != 0
    assert message in " ".join(err.split())


def test_a_plain_power_law_gets_a_narrow_exponent():
    rng = np.random.default_rng(0)
    curves = [rng.normal(0.1 + 0.8 * SIZES**-0.5, 0.001) for _ in range(15)]
    fits = [nn.fit_power_law(n_samples=SIZES, error=error, error_se=0.001) for error in curves]
    assert np.median([(fit.exponent_high - fit.exponent_low).item() for fit in fits]) < 0.1
    assert sum(covers(fit, "exponent", -0.5) for fit in fits) >= 13


def test_a_flattening_curve_leaves_room_for_a_slower_term():
    error = 0.1 + 0.05 * SIZES**-0.4 + SIZES**-0.8  # The second term is the larger up to M = 1,800.
    fit = nn.fit_power_law(n_samples=SIZES, error=error, error_se=0.01 * (error - 0.1), limit=0.1)
    assert fit.slope.item() < -0.55
    assert covers(fit, "exponent", -0.4)
    assert fit.coefficient.isnull().item()
    assert "too vague to give a" in fit.fit_note.item()


def test_a_curve_that_crosses_its_limit_gets_the_slope_alone():
    error = 0.1 - 0.1 * SIZES**-0.5 + 0.6 / SIZES
    fit = nn.fit_power_law(n_samples=SIZES, error=error, error_se=1e-5, limit=0.1)
    assert fit[["exponent", "coefficient"]].to_array().isnull().all()
    assert fit.slope.item() < 0
    assert "crosses its limit" in fit.fit_note.item()


def two_term_study(first, second, exponent=-0.25, noise=0.01):
    """As `simulate` would give it, with theory that knows the first term."""
    sizes = 50 * 2 ** np.arange(7)
    study = schema.with_blanks(schema.new_curve(["1-NN"], [round(-2 / exponent)], sizes), schema.THEORY)
    excess = first * sizes**exponent + second * sizes ** (2 * exponent)
    known = {
        "error": 0.03 + excess,
        "error_se": noise * abs(excess),
        "error_limit": 0.03,
        "exponent_theory": exponent,
        "correction_exponent": -exponent,
        "coefficient_theory": first,
        "coefficient_theory_se": 0,
        "has_tails": True,
    }
    for name, value in known.items():
        study[name].values[:] = value
    return study


@pytest.mark.parametrize("limit", ["known", "free"])
@pytest.mark.parametrize("second", [-0.5, -0.3, 0, 0.3, 1, 3])
def test_a_study_shows_no_exponent_that_its_theory_contradicts(second, limit):
    fit = nn.fit_power_law(two_term_study(0.2, second), limit)
    assert fit.exponent.isnull().item() or covers(fit, "exponent", -0.25)
    assert fit.coefficient.isnull().item() or covers(fit, "coefficient", 0.2)
    if second == 0:
        assert covers(fit, "exponent", -0.25)
    if second <= 1:  # The first term is then most of the excess at the largest size.
        assert "higher-order term leads" not in fit.fit_note.item()


def test_a_first_term_of_the_other_sign_is_the_reason_given():
    fit = nn.fit_power_law(two_term_study(-0.05, 1, noise=0.002))
    assert fit[["exponent", "coefficient"]].to_array().isnull().all()
    assert fit.fit_note.item() == "not yet asymptotic: theory's first term moves the other way"


@pytest.mark.parametrize("one_term", [False, True])
def test_there_is_one_limit_and_it_is_not_negative(one_term):
    sizes = 10**6 * 2 ** np.arange(6)
    error = np.array(
        [0.75920, 0.65579, 0.59055, 0.50852, 0.43819, 0.38692]
    )  # An unbounded fit ends at -0.08.
    fit = nn.fit_power_law(n_samples=sizes, error=error, one_term=one_term)
    assert 0 <= fit.fitted_limit_low.item() <= fit.fitted_limit.item() == fit.slope_limit.item()
    line = fit.slope_limit.item() + fit.slope_coefficient.item() * sizes ** fit.slope.item()
    assert line == pytest.approx(error, rel=0.03)
    assert "±" not in fit_table(fit.expand_dims("rule").transpose("rule", ...))[0]["limit, fitted"]


def test_a_store_is_fitted_by_its_path(nnscale):
    study = nn.simulate(Torus(0.8), 2, [20, 40, 80, 160], target_rse=0.05, store="study.zarr")
    for path in ("study.zarr", Path("study.zarr")):
        assert nn.fit_power_law(path).slope.item() == study.slope.item()
    (printed,) = json.loads(nnscale("fit", "study.zarr", "--json")[1])["fits"]
    assert printed["slope"] == study.slope.item()
