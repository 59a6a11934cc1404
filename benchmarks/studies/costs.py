"""The cost of a study's cell, as variance times CPU seconds: ours, and that of counting errors with cKDTree."""

import time

import numpy as np
from scipy.spatial import cKDTree

import nnscale_dask as nn

from ..harness import print_header, print_row

TARGETS = {(2, 200): 5_000, (5, 200): 200, (2, 10_000): 400_000, (5, 10_000): 2_500}


def baseline_cost(mu, prior, n_features, n_samples, seconds):
    """M fresh queries per reference set, counting errors. Returns the cost, estimate and standard error."""
    rng, errors, start = np.random.default_rng(0), [], time.process_time()
    while time.process_time() - start < seconds or len(errors) < 8:
        first = rng.random(2 * n_samples) < prior
        points = rng.standard_normal((2 * n_samples, n_features))
        points[:, 0] += np.where(first, mu, -mu)
        nearest = cKDTree(points[:n_samples], balanced_tree=False).query(points[n_samples:])[1]
        errors.append(np.mean(first[nearest] != first[n_samples:]))
    variance = np.var(errors, ddof=1) / len(errors)
    return variance * (time.process_time() - start), np.mean(errors), variance**0.5


def our_cost(problem, n_features, n_samples, seconds, rule="1-NN"):
    """The whole call is timed: theory, pilot, main run and fit. The target tightens until it takes long enough."""
    nn.simulate(problem, n_features, n_samples, rule, target_se=1, min_replicates=4)  # Load the kernels.
    target, spent = 0.1, 0.0
    while spent < seconds / 2:
        start = time.process_time()
        cell = nn.simulate(problem, n_features, n_samples, rule, target_rse=target, n_jobs=1).squeeze()
        spent = time.process_time() - start
        target *= max((spent / seconds) ** 0.5, 0.2)
    return cell.error_se.item() ** 2 * spent, cell.error.item(), cell.error_se.item()


def nearest_neighbor(seconds=2.0, settings=((1.0, 0.5), (0.5, 0.3), (1.5, 0.2)), cells=TARGETS):
    print_header("mu", "prior", "n", "M", "baseline", "ours", "gain", "target")
    for mu, prior in settings:
        problem = nn.problems.GaussianPair(mu=mu, prior=prior)
        for n_features, n_samples in cells:
            exact = nn.theory.exact_error(problem, n_features, n_samples)
            theirs = baseline_cost(mu, prior, n_features, n_samples, seconds)
            ours = our_cost(problem, n_features, n_samples, seconds)
            assert all(abs(error - exact) < 4.5 * se for _, error, se in (theirs, ours))
            gain, target = theirs[0] / ours[0], TARGETS[n_features, n_samples]
            print_row(
                mu, prior, n_features, f"{n_samples:,}", theirs[0], ours[0], f"{gain:,.0f}", f"{target:,}"
            )
