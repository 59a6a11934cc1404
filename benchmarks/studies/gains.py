"""Variance x CPU time of each rule, against the same study in SciPy or scikit-learn, on one thread."""

import time
from typing import Literal

import numpy as np
from scipy import special, stats
from scipy.spatial import cKDTree
from scipy.spatial.distance import cdist
from sklearn import base, ensemble, linear_model, neighbors, svm, tree
from threadpoolctl import threadpool_limits

import nnscale_dask as nn
from nnscale_dask.rules import ParzenRule, parse_rule

from ..harness import print_header, print_row, print_summary
from .costs import nearest_neighbor, our_cost

RULES = ["1-NN", "5-NN", "1-NN(p=1)", "sqrt-NN", "parzen", "parzen-density", "sqrt-NN-density"]
ESTIMATORS = {
    "logistic regression": linear_model.LogisticRegression(),
    "support vectors": svm.SVC(),
    "5 neighbours": neighbors.KNeighborsClassifier(),
    "a full tree": tree.DecisionTreeClassifier(),
    "10 trees": ensemble.RandomForestClassifier(10),
}
PROBLEM = nn.problems.GaussianPair()
REGRESSORS = {name: name for name in ("1-NN", "5-NN", "sqrt-NN", "parzen(h1=0.15)")} | {
    "a full tree": tree.DecisionTreeRegressor(),
    "5 neighbours": neighbors.KNeighborsRegressor(),
}
REGRESSION = nn.problems.RegressionTorus()


def draw(rng, count, n_features):
    first, points = rng.random(count) < 0.5, rng.standard_normal((count, n_features))
    points[:, 0] += np.where(first, 1, -1)
    return points, first


def replicate(rule, n_features, n_samples, n_queries, rng):
    """Counted errors; or the squared error of a density, integrated by importance sampling."""
    (points, labels), (queries, truth) = draw(rng, n_samples, n_features), draw(rng, n_queries, n_features)
    if rule.estimates_density:
        chi = np.sqrt(rng.chisquare(3, (n_queries, 1)) / 3)
        queries = 1.3 * rng.standard_normal(queries.shape) / chi
    if isinstance(rule, ParzenRule):
        width = rule.bandwidth(n_samples, n_features)
        windows = np.exp(cdist(queries, points, "sqeuclidean") * (-0.5 / width**2))
        estimate = (
            windows.mean(axis=1) / (2 * np.pi * width**2) ** (n_features / 2)
            if rule.estimates_density
            else windows @ (labels - 0.5) > 0
        )
    else:
        k = rule.n_neighbors(n_samples, n_features)
        radii, rows = cKDTree(points, balanced_tree=False).query(
            queries, [k] if rule.estimates_density else k, p=rule.p
        )
        if rule.estimates_density:
            estimate = (
                (k - 1)
                * special.gamma(1 + n_features / 2)
                / n_samples
                / (np.pi**0.5 * radii[:, 0]) ** n_features
            )
        else:
            estimate = (1 + np.sign(labels[rows.reshape(n_queries, k)].mean(axis=1) - 0.5)) / 2
    if not rule.estimates_density:
        return np.mean(abs(1.0 * estimate - truth))
    proposal = stats.multivariate_t.pdf(queries, np.zeros(n_features), 1.3**2 * np.eye(n_features), 3)
    return np.mean((estimate - PROBLEM.density(queries)) ** 2 / proposal)


def baseline_cost(rule, n_features, n_samples, seconds):
    """At the better of two numbers of queries per set."""
    results = []
    for n_queries in (
        (200, 1000)
        if isinstance(rule, ParzenRule)
        else (n_samples // 16, n_samples // 4 if rule.estimates_density else n_samples)
    ):
        rng, scores, start = np.random.default_rng(0), [], time.process_time()
        while time.process_time() - start < seconds / 2 or len(scores) < 20:
            scores.append(replicate(rule, n_features, n_samples, n_queries, rng))
        variance = np.var(scores, ddof=1) / len(scores)
        results.append((variance * (time.process_time() - start), np.mean(scores), variance**0.5))
    return min(results)


def loop_cost(estimator, n_features, n_samples, seconds):
    """A test set as large as the training set."""
    rng, scores, start = np.random.default_rng(0), [], time.process_time()
    while time.process_time() - start < seconds or len(scores) < 20:
        fitted = base.clone(estimator).fit(*draw(rng, n_samples, n_features))
        scores.append(1 - fitted.score(*draw(rng, n_samples, n_features)))
    variance = np.var(scores, ddof=1) / len(scores)
    return variance * (time.process_time() - start), np.mean(scores), variance**0.5


def race(rules, cells, seconds, problem=PROBLEM):
    print_header("rule", "n", "M", "peer", "ours", "ratio")
    ratios = []
    for name, rule in rules.items():
        for n_features, n_samples in cells:
            with threadpool_limits(1):
                if problem.is_regression:
                    peer = parse_rule(rule) if isinstance(rule, str) else rule
                    theirs = regression_cost(peer, n_features, n_samples, seconds / 2)
                elif isinstance(rule, str):
                    theirs = baseline_cost(parse_rule(rule), n_features, n_samples, seconds)
                else:
                    theirs = loop_cost(rule, n_features, n_samples, seconds / 2)
                ours = our_cost(problem, n_features, n_samples, seconds, rule)
            assert abs(theirs[1] - ours[1]) < 5 * np.hypot(theirs[2], ours[2])
            ratios.append(theirs[0] / ours[0])
            print_row(name, n_features, f"{n_samples:,}", theirs[0], ours[0], f"{ratios[-1]:,.1f}")
    print_summary(ratios)


def predict_means(rule, points, targets, queries):
    """On the unit torus."""
    n_samples, n_features = points.shape
    if not isinstance(rule, ParzenRule):
        k = rule.n_neighbors(n_samples, n_features)
        _, rows = cKDTree(points, balanced_tree=False, boxsize=1).query(queries, k)
        return targets[rows.reshape(len(queries), k)].mean(axis=1)
    squares = np.zeros((len(queries), n_samples))
    for feature in range(n_features):
        gaps = abs(queries[:, feature, None] - points[:, feature])
        squares += np.minimum(gaps, 1 - gaps) ** 2
    windows = np.exp(squares * (-0.5 / rule.bandwidth(n_samples, n_features) ** 2))
    return windows @ targets / windows.sum(axis=1)


def regression_cost(rule, n_features, n_samples, seconds):
    """Squared errors on a test set with noise of its own, as large as the training set or, for a window, of 1,000."""
    n_queries = 1000 if isinstance(rule, ParzenRule) else n_samples
    rng, scores, start = np.random.default_rng(0), [], time.process_time()
    while time.process_time() - start < seconds or len(scores) < 20:
        points, targets = REGRESSION.sample(rng, n_samples, n_features)
        queries, truth = REGRESSION.sample(rng, n_queries, n_features)
        if isinstance(rule, base.BaseEstimator):
            answers = base.clone(rule).fit(points, targets).predict(queries)
        else:
            answers = predict_means(rule, points, targets, queries)
        scores.append(np.mean((answers - truth) ** 2))
    variance = np.var(scores, ddof=1) / len(scores)
    return variance * (time.process_time() - start), np.mean(scores), variance**0.5


def main(part: Literal["nearest", "rules", "estimators", "regression"], seconds: float = 2.0):
    if part == "nearest":
        nearest_neighbor(seconds)
    elif part == "rules":
        race({name: name for name in RULES}, ((2, 1000), (5, 1000), (3, 10_000)), seconds)
    elif part == "regression":
        race(REGRESSORS, ((2, 1000), (4, 1000)), seconds, REGRESSION)
    else:
        race(ESTIMATORS, ((2, 200), (5, 1000)), 3 * seconds)
