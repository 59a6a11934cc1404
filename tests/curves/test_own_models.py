"""A user's own model: what it is given, what it is judged at, and how it fails."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from commands import assert_same_stores
from sklearn.base import BaseEstimator
from sklearn.compose import make_column_transformer
from sklearn.datasets import load_digits
from sklearn.linear_model import LinearRegression, LogisticRegression, RidgeClassifier
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline

import nnscale_dask as nn
from benchmarks.tables.generated import blobs, frame_of, quantities

PAIR = nn.problems.GaussianPair()


@pytest.fixture
def rng():
    return np.random.default_rng(3)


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
    """It fails unless a gap was filled from its own rows, and says "well" only of a subject that it knows."""

    def fit(self, X, y):
        assert set(y) <= {"ill", "well"}
        is_filled = X[:, 0] % 3 == 0
        if is_filled.any() and not is_filled.all():
            assert (X[is_filled, 1] == np.median(X[~is_filled, 1])).all()
        self.subjects_ = set(X[:, 0])
        return self

    def predict(self, X):
        return np.where(np.isin(X[:, 0], list(self.subjects_)), "well", "ill")


def test_a_model_respects_groups_and_sees_nothing_of_the_tested_rows():
    rng, subjects = np.random.default_rng(0), np.repeat(np.arange(120), 4)
    frame = pd.DataFrame({"who": subjects, "code": subjects * 1.0, "level": rng.lognormal(size=480)})
    frame = frame.assign(level=frame.level.mask(subjects % 3 == 0), y=rng.choice(["ill", "well"], 480))
    answer = nn.assess(frame, "y", group="who", keep=["code"], rules={"spy": Spy()})
    assert "spy was given numbers" in " ".join(answer.summary()["summary"])
    curve = answer.sel(rule="spy")
    assert curve.error.sel(n_samples=curve.n_samples >= 4).notnull().all()
    assert curve.full_error.item() == pytest.approx(np.mean(frame.y == "well"))
    assert answer.naive_loss.item() == pytest.approx(np.mean(frame.y == "ill"), abs=0.02)


@pytest.mark.slow
def test_the_command_answers_for_a_model_and_resumes_it(nnscale):
    frame_of(*PAIR.sample(np.random.default_rng(0), 1000, 4)).to_csv("t.csv", index=False)
    command = "curve", "t.csv", "--target", "y", "--n-samples", 50, 999, "--json", "--model"
    answer = json.loads(nnscale(*command, "logistic", "-o", "a.zarr")[1])
    assert answer["rule"] == "logistic"
    assert abs(answer["error"] - nn.theory.bayes_error(PAIR)) < 3 * answer["error_se"]
    assert any("Back-test" in sentence for sentence in answer["details"])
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


def mixed_table(rng, n_rows=500):
    frame = pd.DataFrame({"colour": rng.choice(list("abcd"), n_rows), "size": rng.normal(size=n_rows)})
    return frame.assign(noise=rng.normal(size=n_rows), y=frame["size"] + 0.3 * rng.normal(size=n_rows) > 0)


@pytest.mark.parametrize("columns", [["size"], [1]])
def test_a_pipeline_gets_the_tables_own_columns(rng, columns):
    model = make_pipeline(make_column_transformer(("passthrough", columns)), LogisticRegression())
    answer = nn.assess(mixed_table(rng), "y", model=model, n_samples=[400]).summary()
    assert abs(answer["error"] - np.arctan(0.3) / np.pi) < 3 * answer["error_se"]
    assert "given the table as it is" in " ".join(answer["summary"])


def test_a_pipeline_that_cannot_take_the_table_never_gets_other_columns(rng):
    model = make_pipeline(make_column_transformer(("passthrough", [0, 1])), LogisticRegression())
    with pytest.raises(ValueError, match=r"Pipeline.* failed on .* could not convert"):
        nn.assess(mixed_table(rng), "y", model=model)


def test_an_unweighted_model_is_judged_at_a_threshold_from_its_training_rows(rng):
    frame = frame_of(*blobs(rng, 2500, 3, (0.96, 0.04), 1.2))
    least = 1 - 0.8020  # Phi(1.2 / sqrt(2)).
    for model in (LogisticRegression(), RidgeClassifier()):
        answer = nn.assess(frame, "y", model=model, n_samples=[2000]).summary()
        assert answer["score"] == "balanced"
        assert abs(answer["score_value"] - least) < 3 * answer["score_se"] < 0.08
        assert "threshold" in " ".join(answer["summary"])


class Guesser(BaseEstimator):
    def fit(self, X, y):
        self.label_ = y[0]
        return self

    def predict(self, X):
        return np.full(len(X), self.label_)


def test_a_score_that_the_model_cannot_give_names_the_remedy(rng):
    frame = frame_of(*blobs(rng, 200))
    with pytest.raises(ValueError, match="auc needs a model with predict_proba or decision_function"):
        nn.assess(frame, "y", model=Guesser(), score="auc")
    with pytest.raises(ValueError, match=r"log-loss needs .* CalibratedClassifierCV"):
        nn.assess(frame, "y", model=RidgeClassifier(), score="log-loss")
    with pytest.raises(ValueError, match=r"is a classifier.*task='classes'"):
        nn.assess(frame_of(*quantities(rng, 200)), "y", model=LogisticRegression())
    with pytest.raises(ValueError, match="ridge is not for classes"):
        nn.assess(frame, "y", model="ridge", task="classes")


def test_a_regressor_has_its_own_score(rng):
    points = rng.normal(size=(600, 3))
    frame = frame_of(points, 1e9 + points[:, 0] + 0.5 * rng.normal(size=600))
    answer = nn.assess(frame, "y", model=LinearRegression(), n_samples=[500]).summary()
    assert answer["model"] == "LinearRegression"
    assert abs(answer["score_value"] - 0.5) < 3 * answer["score_se"]
