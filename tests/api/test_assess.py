"""The default answer is for the best model, in the user's score, and the same through every interface."""

import html
import json
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from oracles import all_distances
from sklearn import metrics
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import KNeighborsClassifier

import nnscale_dask as nn
from benchmarks.tables import generated
from benchmarks.tables.generated import blobs, frame_of, people, quantities
from nnscale_dask.forecasting.conclusion import answer_of


@pytest.fixture
def rng():
    return np.random.default_rng(3)


@pytest.mark.parametrize("k", [1, 5])
def test_time_tests_only_on_later_rows(rng, k):
    points, labels = blobs(rng, 500)
    frame = frame_of(points, labels, day=pd.date_range("2020-01-01", periods=500))
    frame.loc[500] = [*points[0], pd.NaT, 1]
    curve = nn.assess(
        frame.sample(frac=1, random_state=0),
        "y",
        time="day",
        scale="none",
        rules=f"{k}-NN",
        n_samples=[50, 300],
    )
    for size in (50, 300):
        errors = [
            1
            - KNeighborsClassifier(k)
            .fit(points[start - size : start], labels[start - size : start])
            .score(points[start : start + 20], labels[start : start + 20])
            for start in range(300, 500, 20)
        ]
        cell = curve.isel(rule=0).sel(n_samples=size)
        assert (cell.error.item(), cell.error_se.item()) == pytest.approx(
            (np.mean(errors), np.std(errors) / 3)
        )
    assert "1 row without a time in day" in curve.data_check
    in_file = nn.assess(
        frame[:500].drop(columns="day"),
        "y",
        time="file-order",
        scale="none",
        rules=f"{k}-NN",
        n_samples=[50, 300],
    )
    xr.testing.assert_equal(in_file.error, curve.error)


def test_rows_of_one_moment_never_train_on_each_other(rng):
    points, labels, owners = people(rng, 100, 12)
    frame = frame_of(points, rng.integers(2, size=100)[owners], week=owners)
    assert nn.assess(frame, "y", time="week", rules="1-NN").verdict == "no better than guessing"
    answer = nn.assess(frame, "y", time="week").summary()
    assert answer["naive_score"] < 0.25 < answer["score_value"]
    assert answer["score_low"] < 0.5 < answer["score_high"]
    with pytest.raises(ValueError, match="same time"):
        nn.assess(frame_of(points, labels, week=1), "y", time="week")


def test_forecasts_never_cross_the_floor(rng):
    answer = nn.assess(frame_of(*blobs(rng, 2000, 2)), "y", rules="1-NN")
    lowest = nn.forecast(answer, [4000, 10**6, 10**12]).error_low
    assert lowest.min() == answer.bayes_error_low > 0.03
    assert nn.samples_needed(answer, 0.01).verdict == "probably unreachable"


def test_times_that_test_nothing_are_refused(rng):
    frame = frame_of(*blobs(rng, 200))
    with pytest.raises(ValueError, match="hardly any times"):
        nn.assess(frame.assign(t=np.nan), "y", time="t")
    with pytest.raises(ValueError, match="all have the label 1"):
        nn.assess(frame.sort_values("y"), "y", time="file-order")


def shaped(shape, rng, n_rows):
    points = rng.normal(size=(n_rows, 2 if shape == "best-NN" else 12))
    x0, x1 = points[:, 0], points[:, 1]
    rules = {
        "logistic": points.sum(axis=1) > 0,
        "boosting": (x0 > 0.5) ^ (x1 > -0.5),
        "best-NN": np.sin(5 * (x0 + x1)) > 0,
    }
    return points, rules[shape] ^ (rng.random(n_rows) < 0.03)


@pytest.mark.parametrize("best", ["logistic", "boosting", "best-NN"])
def test_the_answer_is_for_the_best_family_and_holds_on_new_cases(rng, best):
    frame, fresh = frame_of(*shaped(best, rng, 900)), shaped(best, rng, 5000)
    curve = nn.assess(frame, "y", scale="none")
    answer = curve.summary()
    assert curve.rule.values.tolist() == [best, "1-NN"]
    assert [own["name"] for own in answer["models"]][::3] == [answer["model"], "1-NN"] == [best, "1-NN"]
    assert answer["score_value"] == answer["error"] == min(own["score_value"] for own in answer["models"][:3])
    models = {
        "logistic": LogisticRegression(),
        "boosting": HistGradientBoostingClassifier(max_iter=40),
        "best-NN": KNeighborsClassifier(int(answer["best_k"])),
    }
    truth = 1 - models[best].fit(frame.to_numpy()[:, :-1], frame.y).score(*fresh)
    assert abs(answer["error"] - truth) < 3 * answer["error_se"]
    exact = nn.learning_curve(frame.iloc[:, :-1], frame.y)
    np.testing.assert_array_equal(curve.error.sel(rule="1-NN"), exact.error[0])


def test_naming_a_rule_gives_its_exact_answer(rng):
    points, labels = blobs(rng, 400)
    curve = nn.assess(frame_of(points, labels), "y", rules="1-NN", scale="none")
    distances = all_distances(points, points) + np.diag(np.full(400, np.inf))
    assert curve.rule.values.tolist() == ["1-NN"]
    assert curve.summary()["error"] == pytest.approx(np.mean(labels[distances.argmin(axis=1)] != labels))


@pytest.mark.slow
def test_the_best_model_is_not_flattered_by_its_choice():
    """Nothing can be learnt, so any gain over a half is luck. Without the allowance, it is about 2.5 points."""
    gains = []
    for seed in range(16):
        frame = frame_of(np.random.default_rng(seed).normal(size=(200, 3)), np.arange(200) % 2)
        answer = nn.assess(frame, "y", independent=True, scale="none").summary()
        assert not answer["verdict"].startswith("helps")
        gains.append(0.5 - answer["score_value"])
    assert abs(np.mean(gains)) < 2.5 * np.std(gains) / 16**0.5


def test_a_table_that_is_learnt_is_never_called_guessing(rng):
    """The larger class is the likelier everywhere, so no model lowers the error, though each ranks well."""
    points = rng.normal(size=(1200, 4))
    frame = frame_of(points, rng.random(1200) < 0.45 / (1 + np.exp(-3 * points[:, 0])))
    answer = nn.assess(frame, "y", score="error").summary()
    assert answer["verdict"].startswith("helps")
    assert answer["auc_low"] > 0.65
    assert "has learnt something" in " ".join(answer["summary"])


def test_a_rare_class_of_noise_reaches_nothing(rng):
    points, labels = rng.normal(size=(1500, 4)), rng.random(1500) < 0.03
    answer = nn.assess(frame_of(points, labels), "y", target_error="60%").summary()
    assert (answer["score"], answer["verdict"]) == ("balanced", "no better than guessing")
    assert answer["score_value"] == pytest.approx(answer["balanced_error"])
    assert "reached" not in " ".join(answer["summary"])
    assert answer["forecast"] == []
    assert nn.samples_needed(nn.learning_curve(points, labels), 0.2).verdict == "no better than guessing"
    assert nn.assess(frame_of(points[:200], np.arange(200) == 0), "y").verdict == "cannot tell"


@pytest.mark.parametrize("rules", [None, "1-NN"])
def test_ten_rare_rows_without_a_miss_leave_a_wide_interval_and_floor(rng, rules):
    labels = np.arange(2000) < 10
    frame = frame_of(rng.normal(size=(2000, 3)) + 8 * labels[:, None], labels).sample(frac=1, random_state=0)
    answer = nn.assess(frame, "y", rules=rules, target_error=0.01).summary()
    # Of ten rows, 26% missed still leaves a chance of 5% that none is. It counts for half of the score.
    assert answer["score_value"] < 0.01
    assert min(answer["score_high"], answer["bayes_error_high"]) > 0.129
    assert "still allows" in " ".join(answer["summary"])


def test_a_higher_is_better_score_has_its_own_units_and_target(rng):
    frame = frame_of(*blobs(rng, 800, shares=(0.7, 0.3), gap=1))
    curve = nn.assess(frame, "y", score="auc", target_score=0.6)
    answer = curve.summary()
    assert abs(answer["score_value"] - 0.8413) < 3 * answer["score_se"]  # Phi(1).
    assert answer["score_low"] < answer["score_value"] == answer["auc"] < answer["score_high"]
    assert 0.15 < answer["error"] < 0.3
    values = [own["score_value"] for own in answer["forecast"]]
    assert values == sorted(values)
    assert (values[0], answer["forecast"][0]["error"]) == (pytest.approx(answer["score_value"]), None)
    assert answer["samples_needed"]["verdict"] == "already reached"
    assert nn.forecast(curve, 1600).score_value[0].item() == pytest.approx(values[2])
    assert nn.samples_needed(curve, score=0.999).verdict[0] == "probably unreachable"


def test_the_positive_class_is_the_rarer_unless_named(rng):
    points, labels = blobs(rng, 500, shares=(0.75, 0.25), gap=1)
    frame = frame_of(points, np.array(["no", "yes"])[labels])
    rare, common = (nn.assess(frame, "y", score="f1", positive=name).summary() for name in (None, "No"))
    assert (rare["positive"], common["positive"]) == ("yes", "no")
    assert rare["score_high"] < common["score_low"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"score": "auc"}, "auc is for two classes, and the target has 3 classes"),
        ({"score": "recall"}, "Unknown score 'recall'.*average-precision"),
        ({"score": "rmse", "task": "classes"}, "rmse is for numbers"),
        ({"positive": 1}, "A positive class is for two classes"),
        ({"target_error": 5}, "must be a rate such as 0.05"),
        ({"target_error": 0.1, "target_score": 0.1}, "not both"),
    ],
)
def test_a_question_that_cannot_be_answered_names_the_cause(rng, options, message):
    with pytest.raises(ValueError, match=message):
        nn.assess(frame_of(*generated.three_classes(rng, 100)), "y", **options)


def test_a_wrong_positive_class_or_kind_of_target_names_the_remedy(rng):
    frame = frame_of(*blobs(rng, 100))
    with pytest.raises(ValueError, match=r"no class 'ill'.* 0 and 1"):
        nn.assess(frame, "y", positive="ill")
    with pytest.raises(ValueError, match="Give target_score="):
        nn.assess(frame, "y", score="auc", target_error=0.1)
    with pytest.raises(ValueError, match=r"Every row has the (value|label) 2\.5"):
        nn.assess(frame.assign(y=2.5), "y")


@pytest.mark.parametrize("score", [None, "mae"])
def test_prices_in_whole_numbers_are_a_quantity(rng, score):
    (points, values), (fresh, truths) = quantities(rng, 1200), quantities(rng, 5000)
    frame = frame_of(points, np.round(5000 + 100 * values).astype(int))
    answer = nn.assess(frame, "y", score=score, target_score=90).summary()
    assert (answer["task"], answer["score"], answer["error"]) == ("numbers", score or "rmse", None)
    assert ("is taken as a quantity" in " ".join(answer["summary"])) == (score is None)
    predicted = HistGradientBoostingRegressor(max_iter=50).fit(points, values).predict(fresh)
    measure = metrics.mean_absolute_error if score else metrics.root_mean_squared_error
    assert abs(answer["score_value"] - 100 * measure(truths, predicted)) < 4 * answer["score_se"]
    assert answer["r2"] == pytest.approx(metrics.r2_score(truths, predicted), abs=0.06)
    json.dumps(answer, allow_nan=False)


def test_ratings_stay_classes_unless_overruled(rng):
    points = rng.normal(size=(300, 2))
    frame = frame_of(
        points, np.clip(np.round(3 + points[:, 0] + 0.5 * rng.normal(size=300)), 1, 5).astype(int)
    )
    answer = nn.assess(frame, "y").summary()
    assert answer["task"] == "classes"
    assert "task='numbers'" in " ".join(answer["summary"])
    assert nn.assess(frame, "y", task="numbers").summary()["score"] == "rmse"


def test_heavy_tails_widen_the_interval_upwards_and_offer_the_mae(rng):
    points = rng.normal(size=(800, 3))
    answer = nn.assess(frame_of(points, np.exp(points[:, 0] + 1.3 * rng.normal(size=800))), "y").summary()
    assert "score='mae'" in next(own["text"] for own in answer["findings"] if own["kind"] == "heavy-tails")
    assert answer["score_high"] - answer["score_value"] > 1.5 * (answer["score_value"] - answer["score_low"])


def test_very_many_classes_get_a_model_that_needs_only_their_means(rng):
    labels = np.repeat(np.arange(150), 5)
    frame = frame_of(
        2 * rng.normal(size=(150, 10))[labels] + rng.normal(size=(750, 10)), [f"c{own}" for own in labels]
    )
    answer = nn.assess(frame.sample(frac=1, random_state=0), "y").summary()
    assert [own["name"] for own in answer["models"]] == ["discriminant", "best-NN", "1-NN"]


def test_a_missed_back_test_widens_the_bands_and_the_counts(rng):
    points = rng.random((3000, 4))
    held = nn.assess(frame_of(points, points.sum(axis=1) > 2), "y", rules="1-NN")
    today = held.full_error.item()
    missed = held.assign(
        back_test_error=held.back_test_error * 0 + today / 2,
        back_test_error_high=held.back_test_error * 0 + today / 1.5,
    )
    target = nn.forecast(held, 50_000).error_high.item()
    before, after = (nn.samples_needed(curve, target).squeeze() for curve in (held, missed))
    assert (before.verdict, after.verdict) == ("likely reachable", "may be reachable")
    assert after.n_samples_low <= before.n_samples_low < before.n_samples_high < after.n_samples_high
    assert "back-test" in {finding.kind for finding in answer_of(missed, target).findings}


def test_too_little_data_gives_strict_json_and_no_counts_or_floor(rng):
    tiny = frame_of([[0.1], [0.4], [0.2], [5.1], [5.3], [5.2]], list("aaabbb"))
    two_days = frame_of(*blobs(rng, 200), t=np.arange(200) // 100)
    for frame, time, few in ((tiny, None, "rows"), (two_days, "t", "periods")):
        answer = nn.assess(frame, "y", time=time, target_error=0.01).summary()
        json.dumps(answer, allow_nan=False)
        assert answer["summary"][0] == f"Cannot tell: there are too few {few}."
        assert "An error of 1.00%: cannot tell." in answer["summary"]
        assert (answer["forecast"], answer["actions"]) == ([], [])


@pytest.mark.parametrize("task", ["classes", "numbers"])
def test_every_interface_gives_one_answer(nnscale, rng, task):
    points, labels, owners = people(rng, 300, 5)
    values = labels if task == "classes" else 3 * labels + points[:, 2] + rng.normal(size=300)[owners]
    frame = frame_of(points * [1, 1, 1, 1, 1, 500], values, user_id=owners)
    frame.to_parquet("a.parquet")
    command = (
        "curve",
        "a.parquet",
        "--target",
        "y",
        "--target-error",
        "20%",
        "--label-cost",
        3,
        "-o",
        "a.zarr",
    )
    printed, as_json = nnscale(*command, "--verbose")[1], json.loads(nnscale(*command, "--json")[1])
    page = html.unescape(Path("a.zarr.html").read_text())
    assert all(line in printed for line in as_json["summary"] + as_json["details"])
    assert all(re.sub(r"^Next, \d: |\.$", "", line) in page for line in as_json["summary"])
    assert "--label-cost 3" in page
    assert nnscale("report", "a.zarr", "--csv", ".")[0] == 0
    for name in ("forecast", "models"):
        table, listed = pd.read_csv(f"a.zarr.{name}.csv"), pd.DataFrame(as_json[name])
        figures = ["score_value", "score_low", "score_high"]
        np.testing.assert_allclose(table[figures][: len(listed)], listed[figures], rtol=1e-12)

    answer = nn.assess("a.parquet", "y", target_error=0.2, label_cost=3)
    stored = xr.open_zarr("a.zarr").load()
    xr.testing.assert_identical(xr.Dataset(answer.data_vars, attrs=answer.attrs), stored)
    assert answer_of(stored, 0.2).to_json() == stored.attrs["answer"]
    from_frame = nn.assess(frame.sample(frac=1, random_state=0), "y", target_error=0.2)
    xr.testing.assert_equal(from_frame, answer)
    assert f"<h1>{as_json['summary'][0][:-1]}</h1>" in html.unescape(from_frame._repr_html_())
    assert "<iframe" not in answer.isel(rule=0)._repr_html_()
    assert (
        nnscale(*command[:4], "--target-error", "0.1", "-o", "a.zarr")[0] == 0
    )  # Another target, the same store.
