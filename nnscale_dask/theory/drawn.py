"""Integrals of a problem's derivatives against a power of its density, by draws and finite differences."""

import math
from collections.abc import Callable, Iterator

import numpy as np
from scipy import stats

from ..problems.base import Floats, Problem
from .limits import Limit
from .shape import Shape

OFFSETS = (-2, -1, 0, 1, 2)
FIRST = np.array([1, -8, 0, 8, -1]) / 12  # The five-point stencils of the first and second derivative.
SECOND = np.array([-1, 16, -30, 16, -1]) / 12
MOST_DRAWN_FEATURES = 64
_DRAWN_VALUES, _FEWEST_DRAWS, _MOST_DRAWS = 2**22, 2**12, 2**17  # The cost grows as the features squared.
# The integral diverges if this share of it lies where the density is below its median by e^depth, and by
# e for each feature. For Gaussians that share is under 0.5% from three dimensions on, and over 20% in two.
_TAIL_DEPTH, _TAIL_SHARE = 24, 0.03
_LEAST_LOG_DENSITY = -600  # Below it, a density soon loses its digits.


class NoCoefficientError(ValueError):
    """The law's coefficient does not exist for this problem and dimension.

    Examples
    --------
    >>> import nnscale_dask as nn
    >>> try:
    ...     nn.theory.coefficient(nn.problems.GaussianPair(), n_features=1)
    ... except nn.theory.NoCoefficientError:
    ...     print("The tails dominate.")
    The tails dominate.
    """


def check_convergence(parts: Floats, log_densities: Floats, usual: float, n_features: int) -> None:
    depths = (usual - log_densities) / (_TAIL_DEPTH + n_features)
    deep, before = abs(parts[depths > 1]).sum(), abs(parts[(depths > 0.5) & (depths <= 1)]).sum()
    is_dying = deep < before / 2  # As under heavy tails, where it converges slowly.
    if not np.isfinite(parts).all() or (deep > _TAIL_SHARE * abs(parts).sum() and not is_dying):
        raise NoCoefficientError("No coefficient exists: the tails dominate.")


def wall_pull(dimension: int) -> float:
    return dimension / 2 * (2 ** (2 / dimension) - 1)


def _wide_draws(own: Floats, power: float, log_density: Callable[[Floats], Floats]) -> tuple[Floats, Floats]:
    """Points that reach as far as p^power does, and the log of the density that they are drawn from."""
    rng, count = np.random.default_rng(1), len(own) // 3
    spread = np.atleast_2d(np.cov(own.T)) / max(power, 1 / 3)
    wide = [
        stats.multivariate_t(own.mean(axis=0), spread, freedom, allow_singular=True) for freedom in (20, 1)
    ]
    points = np.vstack([own[:count], *(law.rvs(count, rng).reshape(count, -1) for law in wide)])
    logs = [log_density(points), *(law.logpdf(points) for law in wide)]
    return points, np.logaddexp.reduce(logs, axis=0) - math.log(3)


class Nodes:
    """Points drawn for an integral against p^power. `is_known` marks those whose derivatives can be taken."""

    def __init__(self, problem: Problem, width: int, power: float, shape: Shape) -> None:
        self._problem = problem
        count = int(np.clip(_DRAWN_VALUES // width**2, _FEWEST_DRAWS, _MOST_DRAWS))
        self._own = own = np.asarray(problem.sample_points(np.random.default_rng(0), count, width), float)
        if shape.has_tails and not problem.period:
            self.points, self._log_chances = _wide_draws(own, power, self._log_density)
        else:
            self.points, self._log_chances = own, self._log_density(own)
        self.log_densities = self._log_density(self.points)
        self.is_known = self.log_densities > _LEAST_LOG_DENSITY

    def wrapped(self, points: Floats) -> Floats:
        return points % self._problem.period if self._problem.period else points

    def _log_density(self, points: Floats) -> Floats:
        return np.log(self._problem.density(self.wrapped(points)))

    def stencils(self, function: Callable[[Floats], Floats]) -> Iterator[tuple[Floats, Floats, float]]:
        """Along each principal axis: the function and the log density at each of OFFSETS, and the step."""
        variances, axes = np.linalg.eigh(np.atleast_2d(np.cov(self._own.T)))
        for step, axis in zip(2e-4 * np.sqrt(variances), axes.T, strict=True):
            shifted = [self.points + offset * step * axis for offset in OFFSETS]
            log_densities = np.array(list(map(self._log_density, shifted)))
            self.is_known &= np.isfinite(log_densities).all(axis=0)  # Not across a wall.
            yield np.array([function(self.wrapped(points)) for points in shifted]), log_densities, step

    def integral(self, integrand: Floats) -> Limit:
        """`integrand` has a value for each known point."""
        parts = np.zeros(len(self.points))
        parts[self.is_known] = integrand * np.exp(-self._log_chances[self.is_known])
        usual = np.median(self._log_density(self._own))
        check_convergence(parts, self.log_densities, usual, self.points.shape[1])
        return Limit(float(parts.mean()), float(parts.std() / math.sqrt(len(parts))))
