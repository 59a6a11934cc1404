"""The finite-sample error of k-NN, by quadrature over the query and the k-th neighbour's radius."""

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from ..problems import Embedded, Problem, RegressionTorus
from ..problems.base import Floats
from .balls import Resolution, ball_masses
from .coefficients import log_ball_volume
from .election import elect, elect_with_one_other
from .limits import check_counts, error_limit
from .regression import torus_excess

_NEGLIGIBLE_MASS = 1e-7


def _squared_excess(problem: RegressionTorus, dimension: int, sizes: Floats, k: int) -> Floats:
    log_volume = log_ball_volume(dimension)
    unwrapped = np.exp(
        log_volume - dimension * np.log(2)
    )  # The volume of the largest ball that does not wrap.
    excess = np.full(len(sizes), np.nan)
    for index, size in enumerate(sizes):
        if size > k and special.betaincc(k + 1, size - k, min(unwrapped, 1)) <= _NEGLIGIBLE_MASS:
            excess[index] = torus_excess(problem, dimension, size, k, log_volume)
    return excess


def exact_excess(
    problem: Problem, n_features: int, sizes: Floats, k: int, fineness: float = 1.0
) -> Floats | None:
    """P_M - P_inf; NaN at a size that is out of reach, and None for such a problem."""
    while isinstance(problem, Embedded):
        n_features, problem = problem.n_inner, problem.problem
    if type(problem) is RegressionTorus and not problem.ripple:
        return _squared_excess(problem, n_features, sizes, k)
    balls = ball_masses(problem, Resolution(n_features, k, int(sizes.max()), fineness))
    if balls is None:
        return None
    mass, shell = balls.inside.sum(axis=-1), balls.shell.sum(axis=-1)
    # Elsewhere the k-th neighbour has a chance below 1e-16 for every size.
    relevant = (mass * sizes.max() > 1e-13) & (shell > 1e-22) & (mass * sizes.min() < 50 + 5 * k)
    queries = np.nonzero(relevant)[0]
    mass, shell = mass[relevant].clip(max=1 - 2**-53), shell[relevant]
    votes = elect_with_one_other(
        balls.inside[relevant] / mass[:, None], balls.shell[relevant] / shell[:, None], k
    )
    losses = np.einsum("ij,ij->i", balls.posterior[queries], elect(balls.posterior, k)[queries] - votes)
    weighted = losses * shell * balls.query_mass[queries]
    log_inside, log_outside = (k - 1) * np.log(mass), np.log1p(-mass)
    excess = np.full(len(sizes), np.nan)
    for index, size in enumerate(sizes):
        if size >= k and special.betaincc(k, size - k + 1, balls.covered) <= _NEGLIGIBLE_MASS:
            log_chance = log_inside + (size - k) * log_outside - special.betaln(k, size - k + 1)
            excess[index] = np.sum(weighted * np.exp(log_chance.clip(min=-700)))
    return excess


def exact_error(problem: Problem, n_features: int, n_samples: ArrayLike, n_neighbors: int = 1) -> Floats:
    """The expected error P_M of Euclidean k-NN with M references, by quadrature, to about 1e-10.

    On a torus of two or more dimensions, M must be large enough that the neighbours' ball does not wrap.

    Parameters
    ----------
    problem : Problem
        `GaussianPair`, `Torus`, `IdenticalClasses`, the one-dimensional `Cube`, `RegressionTorus` without a ripple,
        or any of them `Embedded`.
    n_features : int
        The dimension n.
    n_samples : int or array of int
        The sizes M.
    n_neighbors : int
        The k of the rule.

    Returns
    -------
    float or array
        The error at each size, in the shape of `n_samples`.

    Examples
    --------
    >>> from nnscale_dask.problems import GaussianPair
    >>> exact_error(GaussianPair(mu=1), n_features=1, n_samples=[1, 10]).round(6)
    array([0.5     , 0.237439])
    """
    check_counts(n_features=n_features, n_neighbors=n_neighbors)
    sizes = np.asarray(n_samples, float)
    if not sizes.size or not np.all((sizes >= n_neighbors) & (sizes <= 1e15) & (sizes == sizes.round())):
        raise ValueError(f"n_samples must be whole numbers from n_neighbors = {n_neighbors} to 1e15.")
    excess = exact_excess(problem, n_features, sizes.ravel(), n_neighbors)
    if excess is None:
        raise ValueError(
            f"Quadrature does not reach this {type(problem).__name__} at these settings. Use simulate."
        )
    if np.isnan(excess).any():
        raise ValueError(
            f"At n_samples = {sizes.ravel()[np.isnan(excess)].max():.0f} the neighbours' ball wraps around the "
            "torus, which the quadrature does not cover. Use larger sizes, or simulate."
        )
    return (error_limit(problem, n_features, n_neighbors) + excess).reshape(sizes.shape)[()]
