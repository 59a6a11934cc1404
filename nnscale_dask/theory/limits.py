"""Errors with infinitely many samples."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ..problems.base import Floats, Problem, knows_target, target_method
from ..problems.regression import RegressionTorus
from .election import elect
from .quadrature import integrate, unwrap

_TOLERANCE = 1e-5  # Between two grids. The finer one is far better, and draws would give 1e-4.
_BATCH = 2**16
_BATCHES = 64


class Limit(NamedTuple):
    value: float
    standard_error: float

    def times(self, factor: float) -> "Limit":
        return Limit(float(factor * self.value), float(factor * self.standard_error))


def limiting_loss(posterior: Floats, n_neighbors: int | None) -> Floats:
    """The chance of an error at each point, for k-NN or, given None, the Bayes classifier."""
    if n_neighbors is None:
        return 1 - posterior.max(axis=1)
    return 1 - np.einsum("ij,ij->i", posterior, elect(posterior, n_neighbors))


def _mean_of_draws(
    function: Callable[[Floats], Floats], problem: Problem, n_features: int, seed: int
) -> Limit:
    rng = np.random.default_rng(seed)
    means = [np.mean(function(problem.sample_points(rng, _BATCH, n_features))) for _ in range(_BATCHES)]
    return Limit(float(np.mean(means)), float(np.std(means, ddof=1) / np.sqrt(_BATCHES)))


def _squared_limit(problem: Problem, n_features: int, n_neighbors: int | None, seed: int) -> Limit:
    """The mean variance of the query's noise, and a k-th of it again for that of the neighbours."""
    if type(problem) is RegressionTorus:
        noise = Limit(problem.noise**2 * (1 + problem.ripple * problem.noise_ripple / 2), 0.0)
    else:
        noise = _mean_of_draws(problem.target_variance, problem, n_features, seed)
    return noise if n_neighbors is None else noise.times(1 + 1 / n_neighbors)


def find_limit(problem: Problem, n_features: int, n_neighbors: int | None, seed: int = 0) -> Limit:
    """By quadrature where that passes its checks, else from four million draws."""
    if not knows_target(problem):
        raise ValueError(
            f"{type(problem).__name__} has no {target_method(problem)} method, so its limit is unknown."
        )
    problem, n_features = unwrap(problem, n_features)
    if problem.is_regression:
        return _squared_limit(problem, n_features, n_neighbors, seed)
    # On a grid of two or more dimensions, the kink of the Bayes loss costs more digits than it shows.
    has_hidden_kink = n_neighbors is None and getattr(problem, "n_informative", 1) > 1

    def loss(points: Floats) -> Floats:
        return limiting_loss(problem.posterior(points), n_neighbors)

    def loss_density(nodes: Floats) -> Floats:
        return problem.density(nodes) * loss(nodes)

    if not has_hidden_kink and (checked := integrate(problem, loss_density, _TOLERANCE)):
        return Limit(float(np.sum(checked[1])), 0.0)
    return _mean_of_draws(loss, problem, getattr(problem, "n_informative", n_features), seed)


def check_counts(**counts: int) -> None:
    for name, count in counts.items():
        if not isinstance(count, int | np.integer) or count < 1:
            raise ValueError(f"{name} must be a whole number of at least 1, but got {count!r}.")


def bayes_error(problem: Problem, n_features: int = 1) -> float:
    """The least error that any rule can have: E[1 - max eta] or, for a numeric target, its noise's variance.

    It is exact for a problem with one informative feature, and otherwise a Monte Carlo estimate
    with a standard error of about 1e-4.

    Parameters
    ----------
    problem : Problem
        A built-in problem, or your own.
    n_features : int
        The dimension. It matters only if the problem's difficulty depends on it, as your own problem's may.

    Returns
    -------
    float
        An error rate, or a mean squared error.

    Examples
    --------
    >>> import nnscale_dask as nn
    >>> round(nn.theory.bayes_error(nn.problems.GaussianPair(mu=1)), 6)
    0.158655
    """
    return find_limit(problem, n_features, None).value


def error_limit(problem: Problem, n_features: int = 1, n_neighbors: int = 1) -> float:
    """P_inf of k-NN, for any k and number of classes, with tied votes split evenly.

    For a numeric target it is the noise's variance times 1 + 1/k. For classes it is found by quadrature for
    up to three informative features, if a coarser grid agrees, and otherwise by Monte Carlo with a standard
    error of about 1e-4.

    Parameters
    ----------
    problem : Problem
        A built-in problem, or your own.
    n_features : int
        The dimension. It matters only if the problem's difficulty depends on it, as your own problem's may.
    n_neighbors : int
        The k of the rule.

    Returns
    -------
    float
        The error rate, or the mean squared error, that k-NN approaches with unlimited references.

    Examples
    --------
    >>> from nnscale_dask.problems import GaussianPair
    >>> round(error_limit(GaussianPair(mu=1)), 5)
    0.2248
    """
    check_counts(n_features=n_features, n_neighbors=n_neighbors)
    return find_limit(problem, n_features, n_neighbors).value


def cover_hart_bounds(bayes_error: float, n_classes: int = 2) -> tuple[float, float]:
    """The range of the 1-NN limit: P_B to P_B (2 - C P_B / (C - 1)) (Cover and Hart, 1967).

    Parameters
    ----------
    bayes_error : float
        The least possible error, P_B.
    n_classes : int
        The number of classes, C.

    Returns
    -------
    low, high : float
        The least and the greatest error that 1-NN can have with unlimited references.

    Examples
    --------
    >>> import nnscale_dask as nn
    >>> nn.theory.cover_hart_bounds(0.25)
    (0.25, 0.375)
    """
    if n_classes < 2 or not 0 <= bayes_error <= 1 - 1 / n_classes + 1e-12:
        raise ValueError("n_classes must be 2 or more, and bayes_error from 0 to 1 - 1/n_classes.")
    return bayes_error, bayes_error * (2 - n_classes * bayes_error / (n_classes - 1))
