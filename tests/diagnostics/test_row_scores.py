"""Suspect labels, and what each row is worth."""

import itertools
import math
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from oracles import all_distances
from sklearn.datasets import load_digits
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import average_precision_score
from sklearn.model_selection import cross_val_predict

import nnscale_dask as nn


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


def test_wrong_labels_are_suspected_mended_and_worth_little():
    X, truths, labels, is_wrong = noisy_digits()
    scores = nn.row_scores(X, labels)
    assert average_precision_score(is_wrong, scores.suspicion) > 0.97
    assert average_precision_score(is_wrong, -scores.value) > 0.9
    assert np.mean(scores.suggested[is_wrong] == truths[is_wrong]) > 0.93


def test_where_neighbours_fail_the_ranking_is_as_good_as_a_linear_models():
    rng = np.random.default_rng(1)
    truths = rng.integers(0, 20, 1500)
    styles = rng.normal(size=(1500, 8)) @ rng.normal(size=(8, 48))
    X = 0.6 * rng.normal(size=(20, 48))[truths] + rng.normal(size=(1500, 48)) + 0.6 * styles
    labels = np.where(rng.random(1500) < 0.08, rng.integers(0, 20, 1500), truths)
    chances = cross_val_predict(LogisticRegression(max_iter=2000), X, labels, method="predict_proba")
    is_wrong, theirs = labels != truths, -chances[np.arange(1500), labels]
    ours = nn.row_scores(X, labels, values=False).suspicion.values

    def lead(rows):
        return np.subtract(*(average_precision_score(is_wrong[rows], by[rows]) for by in (ours, theirs)))

    standard_error = np.std([lead(rows) for rows in rng.integers(0, 1500, (100, 1500))])
    assert standard_error < 0.02
    assert lead(slice(None)) > -standard_error


@pytest.mark.parametrize("centre", [(4, 12), (20, 0), (4, 0)])
def test_a_small_class_that_stands_apart_has_no_suspects(centre):
    labels = np.repeat([0, 1, 2], [300, 300, 4])
    noise = np.random.default_rng(0).normal(size=(604, 2)) * np.array([1, 1, 0.1])[labels, None]
    scores = nn.row_scores(noise + np.array([(0, 0), (8, 0), centre])[labels], labels, values=False)
    assert (scores.suggested[-4:] == 2).all()
    assert (scores.suspicion[-4:] < 0.5).all()


def test_a_group_cannot_vouch_for_its_own_wrong_label():
    rng, groups = np.random.default_rng(0), np.repeat(np.arange(30), 40)
    sides = groups % 2
    X = rng.normal(size=(30, 2))[groups] + 0.01 * rng.normal(size=(1200, 2)) + 8 * sides[:, None]
    scores = nn.row_scores(X, np.where(groups == 7, 0, sides), groups=groups, values=False)
    assert scores.suspicion[groups == 7].min() > scores.suspicion[groups != 7].max()


@pytest.mark.slow
def test_memory_does_not_grow_with_rows_times_classes():
    rng, n_rows, n_classes = np.random.default_rng(0), 30_000, 2000
    labels = rng.integers(0, n_classes, n_rows)
    X = rng.normal(size=(n_rows, 3)) + 2 * rng.normal(size=(n_classes, 3))[labels]
    tracemalloc.start()
    nn.row_scores(X, labels, values=False)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * n_rows * n_classes


def test_a_slipped_digit_in_a_quantity_is_suspected():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(600, 4))
    truths = 50 + 5 * X[:, 0] + rng.normal(size=600)
    scores = nn.row_scores(X, np.where(np.arange(600) < 5, truths + 10, truths))
    assert set(np.argsort(-scores.suspicion.values)[:5]) == set(range(5))
    np.testing.assert_allclose(scores.suggested[:5], truths[:5], atol=4)  # Standard deviations of the noise.
    assert scores.value[:5].mean() < scores.value.mean()


@pytest.mark.slow
@pytest.mark.parametrize("options", [(), ("--rules", "1-NN"), ("--task", "numbers")])
def test_the_file_of_rows_has_the_worst_first_with_their_own_cells(nnscale, options):
    rng = np.random.default_rng(0)
    truths = rng.integers(0, 2, 400)
    frame = pd.DataFrame({"case_id": [f"=case{row}" for row in rng.permutation(400)]})
    frame = frame.assign(x=rng.normal(size=400) - 9 * truths, value=rng.choice(["@a", "b"], 400), y=truths)
    frame.loc[[7, 90, 333], "y"] = 1 - truths[[7, 90, 333]]
    frame.assign(y=frame.y.mask(frame.index == 3)).to_csv("t.csv", index=False)
    command = "curve", "t.csv", "--target", "y", *options, "--rows"
    code, _, err = nnscale(*command, "rows.csv")
    assert code == 0, err
    rows = pd.read_csv("rows.csv")
    assert list(rows) == ["row", "case_id", "label", "suspicion", "suggested", "value", "x", "table's value"]
    assert set(rows.row[:3]) == {7, 90, 333}
    assert rows.suspicion.is_monotonic_decreasing
    own = frame.iloc[rows.row].reset_index()
    assert (rows.case_id == "'" + own.case_id).all()
    assert (rows["table's value"] == own.value.replace("@a", "'@a")).all()
    np.testing.assert_allclose(rows.x, own.x)
    assert nnscale(*command, "rows.csv")[0] == 0
    assert "is an input" in nnscale(*command, "t.csv")[2]
