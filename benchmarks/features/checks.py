"""Answers against full distance matrices on a spread of queries, or against a law. Peers may work in float32."""

import numpy as np
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist

import nnscale_dask as nn

from ..harness import plain_log_density
from . import model_peers
from .cases import PROBLEM
from .inputs import WRONG_SHARE


def _spread(rows, count=12):
    return np.linspace(0, len(rows) - 1, count).astype(int)


def _distances(inputs, count=12):
    """Some queries' numbers, and their distances to every row."""
    own = inputs.queries is None
    queries = inputs.points if own else inputs.queries
    picked = _spread(queries, count)
    distances = cdist(queries[picked], inputs.points)
    if own:
        distances[np.arange(count), picked] = np.inf
    return picked, distances


def _nearest(distances, k):
    """Ties go to the lowest row."""
    near = (np.flatnonzero(row <= np.partition(row, k - 1)[k - 1]) for row in distances)
    return np.array(
        [rows[np.argsort(row[rows], kind="stable")[:k]] for row, rows in zip(distances, near, strict=True)]
    )


def neighbors(case, inputs, answer, exact):
    picked, distances = _distances(inputs)
    rows = _nearest(distances, case.k)
    truth, given = (np.take_along_axis(distances, x.astype(int), 1) for x in (rows, answer["row"][picked]))
    for found in (answer["distance"][picked], given):
        assert_allclose(found, truth, rtol=1e-9 if exact else 1e-3)
    if exact:
        assert_array_equal(answer["row"][picked], rows)


def ball(case, inputs, answer, exact):
    assert case.n_features == 3, "The volume below is a sphere's."
    picked, distances = _distances(inputs)
    volumes = 4 / 3 * np.pi * np.partition(distances, case.k - 1)[:, case.k - 1] ** 3
    assert_allclose(answer["log_density"][picked], np.log((case.k - 1) / case.n_rows / volumes), atol=1e-9)


def vote(case, inputs, answer, exact):
    picked, distances = _distances(inputs, 30)
    for label, votes in zip(answer["label"][picked], inputs.labels[_nearest(distances, case.k)], strict=True):
        assert np.sum(votes == label) == np.bincount(votes).max(), f"{label} does not win the vote {votes}."


def mean(case, inputs, answer, exact):
    picked, distances = _distances(inputs, 30)
    assert_allclose(answer["prediction"][picked], inputs.labels[_nearest(distances, case.k)].mean(axis=1))


def density(case, inputs, answer, exact):
    picked = _spread(inputs.queries)
    truth = plain_log_density(inputs.points, inputs.queries[picked], answer.get("bandwidth", case.bandwidth))
    assert_allclose(answer["log_density"][picked], truth, rtol=1e-12, atol=1e-9 if exact else 1e-4)


def window_vote(case, inputs, answer, exact):
    picked, (classes, counts) = _spread(inputs.queries, 30), np.unique(inputs.labels, return_counts=True)
    points, queries = (
        x / np.linalg.norm(x, axis=1, keepdims=True) if case.job == "pnn" else x
        for x in (inputs.points, inputs.queries[picked])
    )
    logs = [plain_log_density(points[inputs.labels == label], queries, case.bandwidth) for label in classes]
    assert_array_equal(answer["label"][picked], classes[(np.transpose(logs) + np.log(counts)).argmax(axis=1)])


def bandwidth(case, inputs, answer, exact):
    density(case, inputs, answer, exact)
    half, chosen, double = (
        plain_log_density(inputs.points, inputs.queries[:200], factor * answer["bandwidth"]).mean()
        for factor in (0.5, 1, 2)
    )
    assert chosen > max(half, double), "Half or twice the bandwidth suits new points better."


def _classify(points, labels, queries):
    return labels[cdist(queries, points).argmin(axis=1)]


def reduced(case, inputs, answer, exact):
    kept, classes, picked = answer["kept"], answer["kept_label"], _spread(inputs.queries, 30)
    assert_array_equal(answer["label"][picked], _classify(kept, classes, inputs.queries[picked]))
    rows, distances = _distances(inputs._replace(queries=None), 60)
    points, labels = inputs.points[rows], inputs.labels[rows]
    if case.job == "edit":
        agrees = (inputs.labels[_nearest(distances, 3)] == labels[:, None]).sum(axis=1) >= 2
        assert_array_equal(cdist(points, kept).min(axis=1) == 0, agrees)
    elif case.job == "condense":
        assert_array_equal(_classify(kept, classes, points), labels)
        assert len(kept) < 0.8 * case.n_rows, "Hardly a row was dropped."
    else:
        assert_array_equal(np.bincount(classes), [20] * case.n_classes)
        plain = np.mean(_classify(inputs.points[:2000], inputs.labels, inputs.queries) != inputs.truth)
        assert np.mean(answer["label"] != inputs.truth) < plain + 2 / case.n_queries**0.5, "Worse than 1-NN."


def curve(case, inputs, answer, exact):
    """At the largest size, against errors counted on up to 2,000 rows, with ties split evenly."""
    sizes, errors = (np.atleast_2d(answer[name]).mean(axis=0) for name in ("n_samples", "error"))
    points, rows, losses = inputs.points.astype(float), np.arange(min(case.n_rows, 2000)), []
    norms = np.einsum("ij,ij->i", points, points)
    for block in np.array_split(rows, 20):
        squares = norms - 2 * points[block] @ points.T
        squares[np.arange(len(block)), block] = np.inf
        tied = squares == squares.min(axis=1, keepdims=True)
        queries, voters = np.nonzero(tied)
        misses = inputs.labels[block[queries]] - inputs.labels[voters]
        own = misses**2 if case.kind == "numbers" else misses != 0
        losses.extend(np.bincount(queries, own) / np.bincount(queries))
    errors = errors**2 if case.kind == "numbers" else errors
    is_whole = exact and len(rows) == case.n_rows
    assert sizes[-1] >= (case.n_rows - 1 if exact else 0.79 * case.n_rows), "The curve stops short."
    assert_allclose(
        errors[-1], np.mean(losses), atol=1e-6 if is_whole else 4 * np.std(losses) / len(rows) ** 0.5
    )


def whole_answer(case, inputs, answer, exact):
    """Against the best model's loss on the held-out queries, within four standard errors of a share or an RMSE."""
    fitted = (model.fit(inputs.points, inputs.labels) for model in model_peers.models(case))
    best = min(model_peers.loss(case, model.predict(inputs.queries), inputs.truth) for model in fitted)
    spread = best if case.kind == "numbers" else (best * (1 - best)) ** 0.5
    assert_allclose(answer["loss"], best, atol=4 * spread * (1 / case.n_rows + 1 / case.n_queries) ** 0.5)


def picks(case, inputs, answer, exact):
    picked = answer["picked"]
    assert len(set(picked)) == case.n_picks, "A row was picked twice."
    chances = model_peers.models(case)[1].fit(inputs.points, inputs.labels).predict_proba(inputs.queries)
    doubts = 1 - chances.max(axis=1)
    assert doubts[picked].mean() > doubts.mean(), "The picks are no more in doubt than random rows."


def suspects(case, inputs, answer, exact):
    n_wrong = int(WRONG_SHARE * case.n_rows)
    precision = np.mean(np.argsort(-answer["suspicion"])[:n_wrong] < n_wrong)
    assert precision > 4 * WRONG_SHARE, f"Only {precision:.0%} of the first suspects are wrong."


def study(case, inputs, answer, exact):
    problem = nn.problems.GaussianPair(**PROBLEM)
    truth = np.array([nn.theory.exact_error(problem, case.n_features, size) for size in case.study_sizes])
    scores = (answer["error"] - truth) / answer["error_se"]
    assert np.all(abs(scores) < 4.5), f"The errors are {scores} standard errors from the exact ones."


def read(case, inputs, answer, exact):
    assert_allclose(answer["points"], inputs.points, rtol=1e-12)
    assert_array_equal(answer["labels"], inputs.labels)


def check(case, inputs, answer, exact):
    """Raises AssertionError on a wrong answer."""
    checks = {
        "neighbors": neighbors,
        "ball": ball,
        "vote": vote,
        "mean": mean,
        "answer": whole_answer,
        "picks": picks,
        "suspects": suspects,
        "density": density,
        "window_vote": window_vote,
        "pnn": window_vote,
        "bandwidth": bandwidth,
        "curve": curve,
        "study": study,
        "read": read,
    }
    checks.get(case.job, reduced)(case, inputs, answer, exact)
