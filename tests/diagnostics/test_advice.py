"""A user's own model, the scores of rows, what to do next, and comparing sets of features."""

import itertools
import json
import math
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from commands import assert_same_stores
from oracles import all_distances
from sklearn.base import BaseEstimator
from sklearn.datasets import load_digits
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import average_precision_score
from sklearn.neighbors import KNeighborsClassifier

import nnscale_dask as nn

PAIR = nn.problems.GaussianPair()


def frame_of(X, y):
    return pd.DataFrame(X).add_prefix("x").assign(y=y)


def actions_of(frame, **options):
    return {action["kind"]: action for action in nn.assess(frame, "y", **options).summary()["actions"]}


def test_an_estimator_has_the_curve_of_the_same_rule_and_a_back_tested_forecast():
    X, y = load_digits(return_X_y=True)
    rules = {"mine": KNeighborsClassifier(1), "exact": "1-NN"}
    curve = nn.learning_curve(X, y.astype(str), rules).sel(n_features=64)
    mine, exact = (curve.sel(rule=name, n_samples=curve.n_samples >= 10) for name in rules)
    assert (abs(mine.error - exact.error) < 4 * mine.error_se).all()
    assert curve.error.sel(rule="mine", n_samples=1).isnull()
    assert mine.back_test_error_low < mine.full_error < mine.back_test_error_high
    assert (np.diff(mine.forecast_error) <= 0).all()
    np.testing.assert_array_equal(curve.error[1], nn.learning_curve(X, y.astype(str)).error[0, 0])


class Spy(BaseEstimator):
    """It fails unless its second feature was filled in from its own rows, and no subject is on both sides."""

    def fit(self, X, y):
        assert set(y) <= {"ill", "well"}
        is_filled = X[:, 0] % 3 == 0
        if is_filled.any() and not is_filled.all():
            assert (X[is_filled, 1] == np.median(X[~is_filled, 1])).all()
        self.subjects_ = set(X[:, 0])
        return self

    def predict(self, X):
        assert not self.subjects_ & set(X[:, 0])
        return np.full(len(X), "ill")


def test_a_model_respects_groups_and_sees_nothing_of_the_tested_rows():
    rng, subjects = np.random.default_rng(0), np.repeat(np.arange(120), 4)
    frame = pd.DataFrame({"who": subjects, "code": subjects * 1.0, "level": rng.lognormal(size=480)})
    frame = frame.assign(level=frame.level.mask(subjects % 3 == 0), y=rng.choice(["ill", "well"], 480))
    curve = nn.assess(frame, "y", group="who", keep=["code"], rules={"spy": Spy()})
    assert curve.error.sel(n_samples=curve.n_samples >= 4).notnull().all()
    assert curve.full_error.item() == pytest.approx(np.mean(frame.y == "well"))


@pytest.mark.slow
def test_the_command_answers_for_a_model_and_resumes_it(nnscale):
    frame_of(*PAIR.sample(np.random.default_rng(0), 1000, 4)).to_csv("t.csv", index=False)
    command = "curve", "t.csv", "--target", "y", "--n-samples", 50, 999, "--json", "--model"
    answer = json.loads(nnscale(*command, "logistic", "-o", "a.zarr")[1])
    assert answer["rule"] == "logistic"
    assert abs(answer["error"] - nn.theory.bayes_error(PAIR)) < 3 * answer["error_se"]
    assert any("Back-test" in sentence for sentence in answer["summary"])
    nnscale(*command, "logistic", "-o", "b.zarr", "--workers", 1)
    assert_same_stores("a.zarr", "b.zarr")
    Path("my_models.py").write_text("from sklearn.naive_bayes import GaussianNB\nbayes = GaussianNB()")
    assert json.loads(nnscale(*command, "my_models:bayes")[1])["error"] < 0.2
    assert "Use boosting, logistic" in nnscale(*command, "forest")[2]
    assert "holds other results" in nnscale(*command, "boosting", "-o", "a.zarr")[2]


def test_a_model_in_time_is_tested_on_later_rows():
    X, y = PAIR.sample(np.random.default_rng(0), 1000, 2)
    frame = frame_of(X, np.where(np.arange(1000) < 600, y, 1 - y))
    curve = nn.assess(frame, "y", time="file-order", rules=[LogisticRegression()], n_samples=[30, 600])
    assert curve.error[0, 0, 0] < 0.4 < curve.error[0, 0, 1]


@pytest.mark.parametrize("k", [1, 3, 6])
@pytest.mark.parametrize("groups", [None, [0, 0, 1, 2, 2, 2, 3]])
def test_values_are_shapley_values_by_enumeration(k, groups):
    rng = np.random.default_rng(k)
    X, y = rng.normal(size=(7, 2)), np.array([0, 1, 1, 0, 2, 1, 0])
    owners, expected = np.arange(7) if groups is None else np.array(groups), np.zeros(7)
    for test, distances in enumerate(all_distances(X, X)):
        players = np.flatnonzero(owners != owners[test])
        for order in itertools.permutations(players):
            worth = [
                np.sum(y[sorted(order[:n], key=distances.__getitem__)[:k]] == y[test]) / k
                for n in range(len(order) + 1)
            ]
            expected[list(order)] += np.diff(worth) / math.factorial(len(players)) / 7
    np.testing.assert_allclose(nn.row_scores(X, y, k, groups=groups).value, expected, atol=1e-12)


def noisy_digits(rate=0.12):
    X, y = load_digits(return_X_y=True)
    rng = np.random.default_rng(0)
    is_wrong = rng.random(len(y)) < rate
    return X, y, np.where(is_wrong, (y + rng.integers(1, 10, len(y))) % 10, y), is_wrong


@pytest.mark.slow
def test_wrong_labels_are_suspected_mended_and_worth_little(nnscale):
    X, truths, labels, is_wrong = noisy_digits()
    scores = nn.row_scores(X, labels)
    assert average_precision_score(is_wrong, scores.suspicion) > 0.97
    assert average_precision_score(is_wrong, -scores.value) > 0.9
    assert np.mean(scores.suggested[is_wrong] == truths[is_wrong]) > 0.93

    frame = (
        frame_of(X, labels)
        .assign(case_id=[f"=case{row}" for row in range(len(X))])
        .sample(frac=1, random_state=0)
    )
    frame.assign(y=frame.y.mask(frame.index == 3)).to_csv("t.csv", index=False)
    command = "curve", "t.csv", "--target", "y", "--scale", "none", "--label-cost", 2, "--json", "--rows"
    actions = {action["kind"]: action for action in json.loads(nnscale(*command, "rows.csv")[1])["actions"]}
    rows = pd.read_csv("rows.csv")
    assert list(rows) == ["row", "case_id", "label", "suspicion", "suggested", "value"]
    assert (rows.case_id == "'" + frame.case_id.to_numpy()[rows.row]).all()
    assert average_precision_score(is_wrong[frame.index[rows.row]], rows.suspicion) > 0.97
    recheck = actions["recheck-labels"]
    assert recheck["price"] == 2 * recheck["count"] == pytest.approx(2 * is_wrong.sum(), rel=0.3)
    suspects = np.argsort(-scores.suspicion.values)[: recheck["count"]]
    mended = labels.copy()
    mended[suspects] = truths[suspects]
    nearest = nn.kneighbors(X)[1][:, 0]
    assert (
        recheck["gain_low"]
        < np.mean(labels[nearest] != labels) - np.mean(mended[nearest] != labels)
        < recheck["gain_high"]
    )
    assert "What to do next" in Path("t-curve.zarr.html").read_text()
    assert nnscale(*command, "rows.csv")[0] == 0
    assert "is an input" in nnscale(*command, "t.csv")[2]


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.slow
def test_on_noise_nothing_is_recommended(seed):
    rng = np.random.default_rng(seed)
    shares = [[0.5, 0.5], [0.7, 0.3], [0.9, 0.1], [0.4, 0.3, 0.2, 0.1]][seed % 4]
    assert not actions_of(frame_of(rng.normal(size=(1200, 8)), rng.choice(len(shares), 1200, p=shares)))


def test_advice_gains_what_it_says_on_new_rows():
    X, y = PAIR.sample(np.random.default_rng(0), 22_000, 30)
    actions = actions_of(frame_of(X[:2000], y[:2000]))
    assert "recheck-labels" not in actions
    assert [own["gain"] for own in actions.values()] == sorted(
        (own["gain"] for own in actions.values()), reverse=True
    )

    def error(k=1, columns=slice(None)):
        return 1 - KNeighborsClassifier(k).fit(X[:2000, columns], y[:2000]).score(X[2000:, columns], y[2000:])

    fewer, larger = actions["fewer-features"], actions["larger-k"]
    assert "x0" in fewer["columns"]
    assert (
        fewer["gain_low"]
        < error() - error(1, [int(name[1:]) for name in fewer["columns"]])
        < fewer["gain_high"]
    )
    assert larger["gain_low"] < error() - error(larger["k"]) < larger["gain_high"]


def test_more_of_a_rare_class_gains_what_it_says():
    X, y = nn.problems.GaussianPair(1.5, prior=0.95).sample(np.random.default_rng(0), 60_000, 4)
    rare = np.bincount(y).argmin()
    action = actions_of(frame_of(X[:3000], y[:3000]))["more-of-class"]
    extra = 3000 + np.flatnonzero(y[3000:] == rare)[: action["count"]]
    errors = []
    for rows in (np.arange(3000), np.r_[:3000, extra]):
        is_wrong = y[rows][nn.kneighbors(X[rows], X[20_000:])[1][:, 0]] != y[20_000:]
        errors.append(np.mean([is_wrong[y[20_000:] == label].mean() for label in (0, 1)]))
    assert action["name"] == str(rare)
    assert action["gain_low"] < errors[0] - errors[1] < action["gain_high"]


@pytest.mark.slow
def test_compare_pairs_the_sets_and_says_how_many_more_rows(nnscale):
    X, y = load_digits(return_X_y=True)
    frame = pd.DataFrame({"all": list(X), "most": list(X[:, 8:]), "top": list(X[:, :32]), "y": y})
    frame.to_parquet("t.parquet")
    sets = "--set", "top=top", "--set", "whole=all", "--set", "$most=most"
    code, out, err = nnscale(
        "compare", "t.parquet", "--target", "y", "--scale", "none", "--independent", *sets, "--json"
    )
    assert code == 0, err
    answer = json.loads(out)
    by_name = {own["name"]: own for own in answer["sets"]}
    for name, points in (("whole", X), ("top", X[:, :32])):
        assert by_name[name]["score"] == pytest.approx(
            nn.learning_curve(points, y).full_error.item(), abs=1e-6
        )
    assert answer["sets"][-1]["name"] == "top"
    assert "even with 32 times the rows" in answer["summary"][-1]
    assert 1 <= answer["sets"][1]["times_the_rows_low"] <= answer["sets"][1]["times_the_rows"] < 32
    close = answer["sets"][1]
    assert close["difference_se"] < np.hypot(close["score_se"], answer["sets"][0]["score_se"])
    twins = nn.compare(
        frame.assign(flipped=list(-X)), "y", sets={"a": ["all"], "b": ["flipped"]}, scale="none"
    )
    assert (twins.difference_se < 0.01 * twins.score_se).all()
    assert Path(answer["figure"]).read_bytes().startswith(b"\x89PNG")
    assert (
        json.loads(
            nnscale(
                "compare", "t.parquet", "--target", "y", "--scale", "none", "--independent", *sets, "--json"
            )[1]
        )
        == answer
    )
    assert nn.compare(frame, "y", sets={"a": ["top"], "b": ["all"]}, scale="none").rule.values.tolist() == [
        "b",
        "a",
    ]
    assert "at least two sets" in nnscale("compare", "t.parquet", "--target", "y", *sets[:2])[2]
    assert (
        "There is no column"
        in nnscale("compare", "t.parquet", "--target", "y", *sets[:2], "--set", "b=nope")[2]
    )
