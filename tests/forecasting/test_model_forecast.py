import numpy as np
import pytest
from scipy import special
from sklearn.datasets import load_breast_cancer, make_friedman1
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import KNeighborsRegressor

import nnscale_dask as nn
from nnscale_dask.curves.arrays import measurement_of_arrays
from nnscale_dask.forecasting.bands import band_of
from nnscale_dask.forecasting.model_forecast import curve_of
from nnscale_dask.forecasting.stored import interval_of, today
from nnscale_dask.jobs.table_curve import TableCurve
from nnscale_dask.specs.curve import AssessSpec

EIGHT_TIMES = 6  # Its place among the forecast's sizes.


def answer_for(X, y, groups=None, **options):
    spec = AssessSpec(n_samples=[len(np.unique(groups) if groups is not None else y) - 1], **options)
    return TableCurve(measurement_of_arrays(X, y, groups, spec, {})).run(None, 1)


def at_eight_times(curve, rule=0):
    return [curve[f"forecast_error{end}"].values[rule, EIGHT_TIMES] for end in ("", "_low", "_high")]


def two_gaussians(rng, n_rows, n_features):
    """The Bayes error is 20%."""
    y = rng.random(n_rows) < 0.5
    X = rng.normal(size=(n_rows, n_features))
    X[:, 0] += 2 * special.ndtri(0.8) * y
    return X, y


def crossed(rng, n_rows):
    """A line gets most of it, and trees find the products only with many rows."""
    X = rng.normal(size=(n_rows, 10))
    return X, 1.3 * X[:, 0] + X[:, 1] * X[:, 2] + X[:, 3] * X[:, 4] > 0


def assert_is_sound(row):
    sizes = (row.anchor_samples.values[-1] + 1e-6) * np.geomspace(1, 1000, 60)
    centre, low, high = band_of(row.drop_vars("back_test_error_low"), sizes, 0.9)
    assert centre[0] == pytest.approx(today(row), rel=1e-5)
    assert (np.diff(centre) <= 0).all()
    assert ((row.bayes_error_low.item() <= low) & (low <= centre) & (centre <= high)).all()
    assert (high - low >= np.ptp(interval_of(row, special.ndtri(0.95))) * (1 - 1e-9)).all()


@pytest.mark.parametrize("score", ["error", "balanced", "auc", "average-precision", "f1", "log-loss"])
def test_it_meets_todays_score_never_rises_and_keeps_its_doubt(score):
    curve = answer_for(*(own[::2] for own in load_breast_cancer(return_X_y=True)), score=score)
    assert_is_sound(curve.isel(rule=0, n_features=0))
    assert curve.back_test_error_low[0] <= curve.back_test_error[0] <= curve.back_test_error_high[0]


@pytest.mark.parametrize("groups", [None, np.arange(300) // 3])
@pytest.mark.parametrize("score", ["rmse", "mae"])
def test_numbers_are_forecast_in_their_own_units(score, groups):
    X, y = make_friedman1(300, 5, noise=1, random_state=0)
    curve, scaled = (answer_for(X, own, groups, score=score) for own in (y, y * 2.0**-30))
    for rule in (0, 1):
        assert_is_sound(curve.isel(rule=rule, n_features=0))
    if groups is None:  # The target's values seed the order of groups.
        np.testing.assert_allclose(scaled.forecast_error * 2.0**30, curve.forecast_error, rtol=1e-4)


def test_the_best_family_is_told_from_a_named_model_and_from_a_users():
    X, y = two_gaussians(np.random.default_rng(0), 120, 2)
    best, named = answer_for(X, y), answer_for(X, y, model="logistic")
    own = nn.learning_curve(X, y, {"boosting": LogisticRegression()}, n_samples=[119])
    read = [curve_of(curve.isel(rule=0, n_features=0)) for curve in (best, named, own)]
    assert [curve.is_best for curve in read] == [True, False, False]
    assert [curve.sort for curve in read[1:]] == ["linear", None]
    assert [len(curve.families) for curve in read] == [3, 3, 0]


def test_a_model_without_mistakes_stays_so_within_its_doubt():
    y = np.arange(200) % 2
    curve = answer_for(y[:, None] + np.random.default_rng(0).random((200, 1)) / 10, y)
    ahead, low, high = at_eight_times(curve)
    assert ahead == low == 0
    assert 0.01 < high < 0.03  # About the rule of three.


@pytest.mark.slow
@pytest.mark.parametrize("model", [None, "logistic"])
@pytest.mark.parametrize("n_features", [5, 40])
def test_a_linear_model_at_its_limit_gains_little(model, n_features):
    curves = [
        answer_for(*two_gaussians(np.random.default_rng(seed), 2400, n_features), model=model)
        for seed in range(3)
    ]
    assert [curve.verdict for curve in curves] == ["helps little"] * 3
    standard_error = np.sqrt(0.2 * 0.8 / 2400 / 3)
    assert np.mean([at_eight_times(curve)[0] for curve in curves]) > 0.2 - 3 * standard_error


@pytest.mark.slow
def test_trees_that_overtake_a_line_are_foreseen_but_do_not_help_the_line():
    rng = np.random.default_rng(0)
    X, y = crossed(rng, 600)
    best, line = answer_for(X, y), answer_for(X, y, model="logistic")
    truth = 1 - HistGradientBoostingClassifier().fit(*crossed(rng, 4800)).score(*crossed(rng, 10_000))
    assert (best.verdict, line.verdict) == ("helps", "helps little")
    _, low, high = at_eight_times(best)
    assert low < truth < high


@pytest.mark.slow
def test_bands_hold_the_rmse_of_plain_models_with_eight_times_the_rows():
    X, y = make_friedman1(14_000, noise=1, random_state=0)
    models = HistGradientBoostingRegressor(), KNeighborsRegressor(1)
    truths = [
        np.sqrt(np.mean((own.fit(X[:4000], y[:4000]).predict(X[4000:]) - y[4000:]) ** 2)) for own in models
    ]
    curves = [
        answer_for(X[start : start + 500], y[start : start + 500], score="rmse")
        for start in range(0, 3000, 500)
    ]
    for rule, truth in enumerate(truths):
        ahead, low, high = np.transpose([at_eight_times(curve, rule) for curve in curves])
        now = np.array([curve.anchor_error.values[rule, -1] for curve in curves])
        assert np.sum((low < truth) & (truth < high)) >= 4  # 0.9 of 6, less 2 standard errors.
        assert abs(ahead - truth).mean() < 0.5 * abs(now - truth).mean()


@pytest.mark.slow
@pytest.mark.xfail(reason="A known limit: the fall stops dead, and nothing shows it yet.", strict=True)
@pytest.mark.parametrize("gaps", [np.linspace(0.1, 0.8, 15)[:, None], 0.1], ids=["by degrees", "wholly"])
def test_bands_hold_for_many_classes_of_which_some_overlap(gaps):
    rng = np.random.default_rng(0)
    centres = rng.normal(size=(110, 32))
    centres[1:30:2] = centres[:30:2] + gaps * rng.normal(size=(15, 32))

    def draw(n_rows):
        y = rng.integers(110, size=n_rows)
        return centres[y] + 0.9 * rng.normal(size=(n_rows, 32)), y

    truth = 1 - LinearDiscriminantAnalysis().fit(*draw(8000)).score(*draw(10_000))
    _, low, high = np.transpose([at_eight_times(answer_for(*draw(1000))) for _ in range(6)])
    assert np.sum((low < truth) & (truth < high)) >= 4  # 0.9 of 6, less 2 standard errors.
