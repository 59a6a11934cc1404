import json
import re

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

import nnscale_dask as nn
from nnscale_dask.problems import GaussianPair, Torus

SIZES = np.array([10, 30, 100, 300, 1000, 3000, 10_000])


def law(sizes):
    return 0.1 + 0.8 * np.asarray(sizes, float) ** -0.5


def holds(result, name, truth):
    return bool(((result[f"{name}_low"] <= truth) & (truth <= result[f"{name}_high"])).all())


@pytest.mark.parametrize(
    "options",
    [{}, {"n_features": 4}, {"error_se": 1e-5}, {"limit": 0.1}, {"one_term": True}, {"min_samples": 30}],
)
def test_any_fit_is_forecast_by_its_law_and_limit(options):
    fit, sizes = nn.fit_power_law(n_samples=SIZES, error=law(SIZES), **options), [500, 20_000, 10**6, 10**15]
    ahead = nn.forecast(fit, sizes)
    assert ahead.error.values.ravel() == pytest.approx(law(sizes), rel=1e-3)
    assert holds(ahead, "error", law(sizes))
    needed = nn.samples_needed(fit, 0.101)
    assert needed.n_samples.item() == pytest.approx(640_000, rel=0.01)
    assert needed.n_samples_low.item() <= 640_000 <= needed.n_samples_high.item() < 2_500_000
    verdicts = [nn.samples_needed(fit, error).verdict.item() for error in (0.2, 0.101, 0.1001, 0.09)]
    assert verdicts == ["already reached", "likely reachable", "cannot tell", "probably unreachable"]


def test_forecasts_of_noisy_curves_cover_and_say_something():
    rng, truth = np.random.default_rng(0), law(10**5)
    fits = [
        nn.fit_power_law(n_samples=SIZES, error=rng.normal(law(SIZES), 5e-4), error_se=5e-4)
        for _ in range(20)
    ]
    bands = [nn.forecast(fit, 10**5) for fit in fits]
    assert sum(holds(band, "error", truth) for band in bands) >= 16  # 90%, less 1.5 standard errors.
    assert np.median([(band.error_high - band.error_low).item() for band in bands]) < law(10**4) - 0.1


@pytest.mark.parametrize("limit", ["free", 0.1])
@pytest.mark.parametrize("largest", [10, 30, 500])
def test_sizes_above_max_samples_are_not_seen(limit, largest):
    def answers(errors):
        fit = nn.fit_power_law(n_samples=SIZES, error=errors, error_se=1e-4, limit=limit, max_samples=largest)
        return nn.forecast(fit, [1000, 10_000]), nn.samples_needed(fit, 0.11)

    spoilt = np.where(largest < SIZES, 0.05, law(SIZES))
    for result, other in zip(answers(law(SIZES)), answers(spoilt), strict=True):
        xr.testing.assert_identical(result, other)
    assert holds(answers(spoilt)[0], "error", law([1000, 10_000]))


def test_a_refit_forgets_the_earlier_settings():
    cut = nn.fit_power_law(n_samples=SIZES, error=law(SIZES), max_samples=np.int64(300), one_term=True)
    xr.testing.assert_identical(nn.fit_power_law(cut), nn.fit_power_law(n_samples=SIZES, error=law(SIZES)))


def test_an_own_rule_is_not_forecast_below_the_bayes_error():
    rules = {"LDA": LinearDiscriminantAnalysis()}
    study = nn.simulate(GaussianPair(), 4, [20, 40, 80, 160, 320], rules, n_trials=40)
    far, bayes = nn.forecast(study, 10**6), study.bayes_error.item()
    assert bayes <= far.error_low.item() <= far.error.item() < bayes + 0.003  # LDA is consistent here.
    assert nn.samples_needed(study, 0.15).verdict.item() == "probably unreachable"


@pytest.mark.parametrize("data_vars", ["all", "different"])
def test_joined_and_cut_studies_are_fitted_again(data_vars):
    parts = [nn.simulate(Torus(0.8), 2, sizes, target_rse=0.05) for sizes in ([20, 40, 80], [160, 320])]
    joined = xr.concat(parts, "n_samples", data_vars=data_vars, compat="equals")
    whole = nn.fit_power_law(joined)
    xr.testing.assert_identical(nn.forecast(joined, 5000), nn.forecast(whole, 5000))
    xr.testing.assert_identical(nn.samples_needed(joined, 0.3401), nn.samples_needed(whole, 0.3401))
    assert nn.forecast(joined, 5000).error != nn.forecast(parts[0], 5000).error
    cut = whole.sel(n_samples=slice(0, 80))
    xr.testing.assert_allclose(nn.forecast(cut, 5000), nn.forecast(parts[0], 5000))


def test_repeated_sizes_are_averaged():
    curve = xr.Dataset({"error": ("n_samples", law(SIZES)), "error_se": ("n_samples", 0 * SIZES + 1e-4)})
    curve = curve.assign_coords(n_samples=SIZES)
    twice = xr.concat([curve.assign(error=curve.error + shift) for shift in (1e-4, -1e-4)], "n_samples")
    once = curve.assign(error_se=curve.error_se / np.sqrt(2))
    xr.testing.assert_allclose(*(nn.forecast(nn.fit_power_law(own), [50, 10**5]) for own in (twice, once)))


def test_one_size_of_a_fit_claims_no_more_than_its_limit():
    fit = nn.fit_power_law(n_samples=SIZES, error=law(SIZES), error_se=1e-4, limit=0.1)
    assert holds(nn.forecast(fit.sel(n_samples=100), 1000), "error", law(1000))


def test_a_fitted_table_follows_the_fit():
    X, y = Torus(0.8).sample(np.random.default_rng(0), 500, 2)
    fit = nn.fit_power_law(nn.learning_curve(X, y), limit=0.34, min_samples=4)
    assert nn.forecast(fit, 10**15).error.item() == pytest.approx(0.34, abs=1e-3)
    assert nn.plot_curve(fit).get_ylabel() == "Error above its limit"


def test_squared_errors_and_losses_may_pass_one():
    fit = nn.fit_power_law(n_samples=SIZES, error=40 * law(SIZES))
    assert nn.forecast(fit, [30, 10**6]).error.values.ravel() == pytest.approx(
        40 * law([30, 10**6]), rel=1e-3
    )
    assert nn.samples_needed(fit, 4.04).n_samples.item() == pytest.approx(640_000, rel=0.01)
    small = nn.fit_power_law(n_samples=SIZES, error=law(SIZES))
    assert nn.samples_needed(small.assign_attrs(task="numbers"), 5).verdict.item() == "already reached"
    with pytest.raises(ValueError, match="rate from 0 up to 1"):
        nn.samples_needed(small, 5)


def test_curves_with_no_law_claim_nothing():
    few = nn.fit_power_law(n_samples=[10, 100], error=[0.3, 0.2])
    assert nn.forecast(few, 1000).error.isnull().item()
    assert nn.samples_needed(few, 0.1).verdict.item() == "cannot tell"
    flat = nn.fit_power_law(n_samples=SIZES, error=np.full(7, 0.25))
    assert nn.forecast(flat, 10**6).error.item() == 0.25
    assert nn.samples_needed(flat, 0.1).verdict.item() == "probably unreachable"


def test_the_command_forecasts_and_speaks_plainly(nnscale):
    pd.DataFrame({"n_samples": SIZES, "error": law(SIZES)}).to_csv("curve.csv")
    arguments = "fit", "curve.csv", "--at", 40_000, "1e6", "--target-error", "10.1%"
    text = " ".join(nnscale(*arguments)[1].split())
    assert re.search(r"falls towards a limit of 0\.(1000|0999)", text)
    assert "ten times the data closes 68% of the gap" in text
    assert "at 40,000 samples, expect an error of 0.1040" in text
    assert "about 640,000 samples" in text
    result = json.loads(nnscale(*arguments, "--json")[1])
    assert [row["error"] for row in result["forecast"]] == pytest.approx(law([40_000, 10**6]), rel=1e-4)
    assert result["needed"][0]["n_samples"] == pytest.approx(640_000, rel=0.01)
    (beyond,) = json.loads(nnscale("fit", "curve.csv", "--target-error", 0.05, "--json")[1])["needed"]
    assert (beyond["n_samples"], beyond["verdict"]) == (None, "probably unreachable")


def test_the_command_forecasts_each_point_of_a_sweep(nnscale):
    sweep = {"amplitude": [0.5, 0.8]}
    nn.simulate(Torus(0.8), 2, [20, 40, 80, 160], sweep=sweep, target_rse=0.05, store="swept.zarr")
    arguments = "fit", "swept.zarr", "--at", 1000, "--target-error", 0.4
    text = " ".join(nnscale(*arguments)[1].split())
    assert re.search(r"amplitude=0.8, n = 2: at 1,000 samples, expect an error of 34\.0\d*%", text)
    assert 'amplitude=0.5, n = 2: for an error of 40%, the verdict is "probably unreachable"' in text
    result = json.loads(nnscale(*arguments, "--json")[1])
    assert [row["amplitude"] for row in result["forecast"] + result["needed"]] == [0.5, 0.8] * 2


@pytest.mark.parametrize(
    ("option", "message"),
    [(("--at", 0), "sizes of at least 1"), (("--target-error", "low"), "0.05 or 5%")],
)
def test_bad_sizes_and_targets_are_refused(nnscale, option, message):
    pd.DataFrame({"n_samples": SIZES, "error": law(SIZES)}).to_csv("curve.csv")
    code, _, err = nnscale("fit", "curve.csv", *option)
    assert code != 0
    assert message in " ".join(err.split())
