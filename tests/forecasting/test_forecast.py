import numpy as np
import pytest
from oracles import brute_neighbors
from sklearn.datasets import load_digits

import nnscale_dask as nn
from nnscale_dask.problems import Cube, Embedded, GaussianPair, Torus


def curve_of(problem, n_rows, n_features, seed=0):
    return nn.learning_curve(*problem.sample(np.random.default_rng(seed), n_rows, n_features))


@pytest.mark.parametrize("n_features", [2, 16])
@pytest.mark.slow
def test_intervals_hold_the_exact_error_of_eight_times_the_data(n_features):
    truth = nn.theory.exact_error(GaussianPair(), n_features, 4000)
    bands = [nn.forecast(curve_of(GaussianPair(), 500, n_features, seed), 4000) for seed in range(30)]
    assert (
        np.mean([band.error_low <= truth <= band.error_high for band in bands]) >= 0.8
    )  # 0.9 less 2 standard errors
    assert np.median([band.error_high / band.error_low for band in bands]) < 2.2


def test_a_real_table_outside_the_calibration():
    X, y = load_digits(return_X_y=True)
    curve = nn.learning_curve(X, y).isel(rule=0)
    assert curve.back_test_error_low < curve.error[0, -1] < curve.back_test_error_high
    sample = nn.learning_curve(X[::8], y[::8])
    ahead = nn.forecast(sample, len(y)).error.item()
    assert abs(ahead - curve.error[0, -1]) < abs(sample.error[0, 0, -1] - curve.error[0, -1]) / 3


def test_samples_needed_inverts_the_forecast_and_admits_its_limits():
    curve = nn.learning_curve(*load_digits(return_X_y=True))
    needed = nn.samples_needed(curve, error=0.008)
    assert needed.n_samples_low <= needed.n_samples <= needed.n_samples_high
    assert nn.forecast(curve, needed.n_samples.item()).error.item() == pytest.approx(0.008, rel=0.01)
    assert nn.samples_needed(curve, error=0.05).verdict == "already reached"
    flat = curve_of(GaussianPair(), 3000, 1)
    assert [nn.samples_needed(flat, error).verdict for error in (0.02, 0.19)] == [
        "probably unreachable",
        "may be reachable",
    ]
    with pytest.raises(ValueError, match="rate from 0 up to 1"):
        nn.samples_needed(curve, error=5)


def test_the_law_is_never_claimed_for_a_table():
    fit = nn.fit_power_law(curve_of(Torus(0.8), 500, 2))
    assert not fit.follows_law.item()
    assert "use forecast" in fit.fit_note.item()


def test_a_study_is_forecast_by_its_law():
    study = nn.simulate(Torus(0.8), 2, [20, 40, 80, 160, 320, 640, 1280])
    ahead = nn.forecast(study, 100_000)
    assert ahead.error_low < nn.theory.exact_error(Torus(0.8), 2, 100_000) < ahead.error_high < 0.34 + 7e-6


@pytest.mark.parametrize("noise", [0, 0.2])
@pytest.mark.parametrize(
    ("problem", "n_features"),
    [
        (GaussianPair(), 2),
        (GaussianPair(), 16),
        (GaussianPair(2), 5),
        (Cube(), 3),
        (Torus(0.9, n_classes=3), 2),
    ],
)
def test_bayes_estimates_bracket_the_truth_under_label_noise_and_copies(problem, n_features, noise):
    rng = np.random.default_rng(0)
    X, y = problem.sample(rng, 3000, n_features)
    n_classes = y.max() + 1
    y = np.where(rng.random(3000) < noise, rng.integers(n_classes, size=3000), y)
    truth = (1 - noise) * nn.theory.bayes_error(problem) + noise * (1 - 1 / n_classes)
    low, high = nn.bayes_error_bounds(nn.learning_curve(X, y, n_samples=2999))
    assert truth / 5 < low < truth < high < truth + 0.08
    doubled = nn.learning_curve(np.vstack([X, X]), np.append(y, y), n_samples=5999)
    assert nn.bayes_error_bounds(doubled) == pytest.approx((low, high))


def test_bayes_estimates_on_a_few_repeated_points():
    rng = np.random.default_rng(0)
    X = rng.integers(2, size=(4000, 3))
    low, high = nn.bayes_error_bounds(nn.learning_curve(X, (X.sum(axis=1) + (rng.random(4000) < 0.1)) % 2))
    assert 0.03 < low < 0.1 < high < 0.22


@pytest.mark.parametrize("dimension", [1, 3, 6])
def test_intrinsic_dimension(dimension):
    curve = curve_of(Embedded(GaussianPair(), dimension), 3000, 20)
    assert curve.intrinsic_dimension.item() == pytest.approx(dimension, rel=0.1)


def test_a_curve_that_plunges_is_not_forecast_to_stall():
    rng = np.random.default_rng(0)
    labels = np.arange(600) % 100  # Errors end once each class has a row or two.
    curve = nn.learning_curve(
        3 * rng.standard_normal((100, 50))[labels] + rng.standard_normal((600, 50)), labels
    )
    sizes = [75, 106, 150, 212, 300, 424, 599]
    curve = curve.assign(
        anchor_error=curve.anchor_error.copy(data=[[0.53, 0.4, 0.27, 0.15, 0.056, 0.0135, 0.0033]])
    )
    assert curve.anchor_samples.values.tolist() == sizes
    assert nn.forecast(curve.drop_vars(["error", "error_se"]), 4800).error < 0.001


@pytest.mark.parametrize(
    "options", [{}, {"rules": "5-NN"}, {"score": "balanced"}, {"groups": np.arange(1797) // 6}]
)
def test_it_meets_the_measured_error_never_rises_and_widens_past_its_tests(options):
    curve = nn.learning_curve(*load_digits(return_X_y=True), **options)
    for given in (curve, curve.drop_vars("row_signal")):
        sizes = curve.n_samples.values[-1] * np.geomspace(1 + 1e-9, 1000, 200)
        band = nn.forecast(given, sizes).squeeze()
        assert band.error[0] == pytest.approx(curve.error[0, 0, -1].item(), rel=1e-6)
        assert (np.diff(band.error) <= 0).all()
        assert ((band.error_low <= band.error) & (band.error <= band.error_high)).all()
        assert nn.samples_needed(given, band.error[-30].item()).verdict != "likely reachable"


def test_row_signals_equal_their_definitions():
    X, y = Torus(0.8).sample(np.random.default_rng(0), 700, 3)
    distances, rows = brute_neighbors(X, None, 32)
    losses, closeness = y[rows] != y[:, None], distances[:, 0] / distances[:, 4:12].mean(axis=1)
    signals = nn.learning_curve(X, y).row_signal.to_series()
    assert signals.near_loss_all == pytest.approx(losses[:, 0].mean())
    assert signals["far_loss_within_0.3"] == pytest.approx(
        np.mean(losses[:, 4:16].mean(axis=1) * (closeness <= 0.3))
    )
    assert signals.loss_at_ranks_17_to_32 == pytest.approx(losses[:, 16:].mean())
    weights = 4 * (1 - (closeness.argsort().argsort() + 0.5) / 700) ** 3
    assert signals.near_loss_times_4 == pytest.approx(np.mean(weights * losses[:, 0]), abs=0.003)
