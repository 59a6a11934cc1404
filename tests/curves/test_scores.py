"""Each score equals scikit-learn's, and its influences are its true derivatives."""

import numpy as np
import pytest
from sklearn import metrics

from nnscale_dask.curves.choice import best_of
from nnscale_dask.curves.learners import boosting
from nnscale_dask.curves.learners.base import Features, Lesson
from nnscale_dask.curves.scores import SCORES
from nnscale_dask.curves.scores.base import Estimate, HeldOut
from nnscale_dask.curves.target import Classes, Numbers, Output


def held_out(name, seed, n_rows=300, share=0.3):
    """Its chances have many ties."""
    rng = np.random.default_rng(seed)
    if SCORES[name].task == "numbers":
        target = Numbers(rng.normal(size=n_rows))
        output = Output(target.values + rng.normal(size=n_rows))
    else:
        target = Classes((rng.random(n_rows) < share).astype(int), np.array(["a", "b"]))
        chances = np.round(1 / (1 + np.exp(1 - 2 * target.values - rng.normal(size=n_rows))), 1).clip(
            0.05, 0.95
        )
        output = Output(np.column_stack([1 - chances, chances]))
    return HeldOut(
        target, target.packed(output, target), np.arange(n_rows) % 10, np.ones(n_rows)
    ), output.values


@pytest.mark.parametrize("name", SCORES)
def test_a_score_equals_scikit_learns(name):
    cases, values = held_out(name, 0)
    cases = cases._replace(weights=np.random.default_rng(0).uniform(1, 3, 300))
    score = SCORES[name].of(cases.truth)
    oracle, predicted = {
        "error": lambda: (metrics.zero_one_loss, values.argmax(axis=1)),
        "balanced": lambda: (
            lambda *both, **own: 1 - metrics.balanced_accuracy_score(*both, **own),
            score.decisions(cases),
        ),
        "f1": lambda: (metrics.f1_score, score.decisions(cases)),
        "auc": lambda: (metrics.roc_auc_score, values[:, 1]),
        "average-precision": lambda: (metrics.average_precision_score, values[:, 1]),
        "log-loss": lambda: (metrics.log_loss, values),
        "rmse": lambda: (metrics.root_mean_squared_error, values),
        "mae": lambda: (metrics.mean_absolute_error, values),
    }[name]()
    expected = oracle(cases.truth.values, predicted, sample_weight=cases.weights)
    assert score.value(score.estimate(cases).loss) == pytest.approx(expected)


@pytest.mark.parametrize("name", SCORES)
def test_an_influence_is_the_change_when_a_row_weighs_more(name):
    cases, _ = held_out(name, 1)
    score, steps = SCORES[name].of(cases.truth), 1e-7 * np.random.default_rng(0).normal(size=300)
    estimate = score.estimate(cases)
    change = score.estimate(cases._replace(weights=1 + steps)).loss - estimate.loss
    assert change == pytest.approx(estimate.influences @ steps, rel=1e-4)


@pytest.mark.parametrize("name", SCORES)
def test_the_interval_holds_even_with_twenty_rare_rows(name):
    """Over 150 draws, a coverage of 95% has a standard error of 1.8 points."""
    score, n_held = SCORES[name](1), 0
    truth = score.estimate(held_out(name, 999, 60_000, 0.05)[0]).loss
    if score.has_threshold:  # The truth is then that of a threshold from as few rows.
        truth = np.mean(
            [score.estimate(held_out(name, seed, 400, 0.05)[0]).loss for seed in range(1000, 1200)]
        )
    for seed in range(150):
        cases, _ = held_out(name, seed, 400, 0.05)
        estimate, rows = score.estimate(cases), np.arange(400)
        spread = estimate.standard_error(rows), estimate.skew(rows), score.grain(cases.truth.counts)
        low, high = score.interval(estimate.loss, *spread)
        n_held += low <= truth <= high
    assert n_held / 150 > 0.95 - 3 * 0.018


def test_a_threshold_never_depends_on_the_labels_of_its_own_fold():
    cases, _ = held_out("balanced", 0)
    score, is_own = SCORES["balanced"].of(cases.truth), cases.folds == 3
    flipped = Classes(np.where(is_own, 1 - cases.truth.values, cases.truth.values), cases.truth.names)
    np.testing.assert_array_equal(
        score.decisions(cases)[is_own], score.decisions(cases._replace(truth=flipped))[is_own]
    )


def test_the_allowance_for_a_choice_undoes_its_luck_and_spares_a_clear_winner():
    rng, rows, corrected, raw = np.random.default_rng(0), np.arange(200), [], []
    for _ in range(300):
        estimates = [Estimate.of_mean(losses, np.ones(200)) for losses in 5 + rng.normal(size=(6, 200))]
        best, flattery = best_of(estimates, rows)
        raw.append(estimates[best].loss - 5)
        corrected.append(estimates[best].loss - 5 + flattery)
    assert abs(np.mean(corrected)) < 3 * np.std(corrected) / 300**0.5 < -np.mean(raw) / 5
    assert best_of([*estimates, estimates[0]._replace(loss=4)], rows) == (6, pytest.approx(0, abs=1e-6))


@pytest.mark.parametrize("n_classes", [0, 2, 3])
def test_trees_are_as_good_where_lightgbm_cannot_load(monkeypatch, n_classes):
    points, rows = np.random.default_rng(0).normal(size=(1200, 4)), np.arange(1200)
    target, learner = Numbers(abs(points[:, 0]) + points[:, 1]), boosting.BoostedNumbers()
    if n_classes:
        target = Classes.of(np.digitize(target.values, [0.5, 1.5][: n_classes - 1]))
        learner = boosting.BoostedClasses()
    score, truth = SCORES[target.default_score].of(target), target.take(rows[600:])

    def loss():
        lesson = Lesson(Features(points), rows[:600], rows[600:], target.take(rows[:600]), score, 0)
        packed = truth.packed(list(learner.predict(lesson))[-1], lesson.target)
        return score.estimate(HeldOut(truth, packed, rows[:600] % 2, np.ones(600))).loss

    usual = loss()
    monkeypatch.setattr(boosting, "_lightgbm", lambda: None)
    assert max(usual, loss()) < score.baseline(target) / 4
