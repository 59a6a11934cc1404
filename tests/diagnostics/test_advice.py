"""What to do next is measured on the model in the headline."""

import numpy as np
import pandas as pd
import pytest
from sklearn.neighbors import KNeighborsClassifier

import nnscale_dask as nn

PAIR = nn.problems.GaussianPair()


def frame_of(X, y):
    return pd.DataFrame(X).add_prefix("x").assign(y=y)


def actions_of(frame, **options):
    return {action["kind"]: action for action in nn.assess(frame, "y", **options).summary()["actions"]}


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.slow
def test_on_noise_nothing_is_recommended(seed):
    rng = np.random.default_rng(seed)
    shares = [[0.5, 0.5], [0.7, 0.3], [0.9, 0.1], [0.4, 0.3, 0.2, 0.1]][seed % 4]
    frame = frame_of(rng.normal(size=(1200, 8)), rng.choice(len(shares), 1200, p=shares))
    assert not actions_of(frame)
    assert not actions_of(frame, rules="1-NN")


def test_advice_gains_what_it_says_on_new_rows():
    X, y = PAIR.sample(np.random.default_rng(0), 22_000, 30)
    actions = actions_of(frame_of(X[:2000], y[:2000]), rules="1-NN")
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

    assert actions["other-model"]["model"] in ("logistic", "boosting")


def test_another_model_gains_the_difference_of_the_two_figures_that_are_shown():
    points = np.random.default_rng(0).normal(size=(900, 3))
    frame = frame_of(points, points[:, 0] * points[:, 1] > 0)
    answer = nn.assess(frame, "y", model="logistic", target_error=0.2, label_cost=2).summary()
    scores = {own["name"]: own["score_value"] for own in answer["models"]}
    first = answer["actions"][0]
    assert (first["kind"], first["price"]) == ("other-model", 0)
    assert first["gain"] == pytest.approx(scores["logistic"] - scores[first["model"]])
    assert "meets it with the data in hand" in " ".join(answer["summary"])
    assert set(actions_of(frame)) <= {"more-rows"}
