"""The exact mean integrated squared error of a Gaussian Parzen window."""

import numpy as np
from numpy.typing import ArrayLike

from ..problems import GaussianMixture, GaussianPair, Problem, Torus
from ..problems.base import Floats
from .limits import check_counts


def window_overlap(bandwidth: Floats | float, n_features: int, period: float | None) -> Floats:
    """The integral of the squared window, which wraps around if there is a period."""
    bandwidth = np.asarray(bandwidth)
    along_one = 1 / (2 * np.sqrt(np.pi) * bandwidth)
    if period:
        reach = int(14 * bandwidth.max() / period) + 1
        images = np.arange(-reach, reach + 1) * period
        along_one = along_one * np.exp(-((images / (2 * bandwidth[..., None])) ** 2)).sum(axis=-1)
    return along_one**n_features


def _smoothed_overlap(problem: Problem, n_features: int, variance: Floats) -> Floats:
    """The integral of p times (p blurred by a normal of this variance)."""
    if type(problem) is Torus:
        return 1 + problem.ripple**2 / 2 * np.exp(-8 * np.pi**2 * variance)
    noise_variance = (getattr(problem, "noise_scale", None) or 1) ** 2
    if type(problem) is GaussianPair:
        problem = GaussianMixture(
            [[problem.mu], [-problem.mu]], noise_variance, [problem.prior, 1 - problem.prior]
        )
    if type(problem) is not GaussianMixture:
        raise ValueError("The exact MISE is known for GaussianPair, GaussianMixture and Torus. Use simulate.")
    weights, means, covariances, _ = problem.components
    spreads, axes = np.linalg.eigh(covariances[:, None] + covariances)
    offsets = np.einsum("abij,abi->abj", axes, means[:, None] - means)
    spreads = spreads + variance[..., None, None, None]
    pairs = np.exp(-(offsets**2 / spreads + np.log(2 * np.pi * spreads)).sum(axis=-1) / 2)
    noise = (2 * np.pi * (2 * noise_variance + variance)) ** ((problem.n_informative - n_features) / 2)
    return np.einsum("...ab,a,b->...", pairs, weights, weights) * noise


def parzen_mise(problem: Problem, n_features: int, n_samples: ArrayLike, bandwidth: ArrayLike) -> Floats:
    """The exact mean integrated squared error of a Gaussian Parzen estimate of the pooled density.

    Parameters
    ----------
    problem : Problem
        `GaussianPair`, `GaussianMixture` or `Torus`.
    n_features : int
        The dimension n.
    n_samples : int or array
        The sizes M.
    bandwidth : float or array
        The window's standard deviation.

    Returns
    -------
    float or array
        The error, with `n_samples` and `bandwidth` broadcast against each other.

    Examples
    --------
    >>> from nnscale_dask.problems import GaussianPair
    >>> print(parzen_mise(GaussianPair(mu=0), n_features=1, n_samples=100, bandwidth=0.5).round(6))
    0.005604
    """
    check_counts(n_features=n_features)
    sizes, widths = np.asarray(n_samples, float), np.asarray(bandwidth, float)
    if not (np.all(sizes >= 1) and np.all(widths > 0) and np.isfinite(widths).all()):
        raise ValueError("n_samples must be at least 1, and bandwidth above 0.")
    never, once, twice = (_smoothed_overlap(problem, n_features, np.asarray(t * widths**2)) for t in range(3))
    return (window_overlap(widths, n_features, problem.period) - twice) / sizes + twice - 2 * once + never
