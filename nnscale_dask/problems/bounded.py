"""Problems on a bounded domain. The first feature is informative; the rest are uniform on [0, 1]."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from .base import Floats, ProductProblem, require


def _log(joint: Floats | Sequence[Floats]) -> Floats:
    return np.log(np.maximum(joint, 1e-300))


def rippled_density(positions: Floats, ripple: float) -> Floats:
    return 1 + ripple * np.cos(4 * np.pi * positions) if ripple else np.ones(len(positions))


def rippled_positions(rng: np.random.Generator, n_samples: int, ripple: float) -> Floats:
    positions = rng.random(n_samples)
    if not ripple:
        return positions
    # A quarter turn flips the ripple's sign, so rejected draws are right where they land.
    rejected = 2 * rng.random(n_samples) > rippled_density(positions, ripple)
    return (positions + rejected / 4) % 1


class _OnUnitCube(ProductProblem):
    def sample_informative(self, rng: np.random.Generator, n_samples: int) -> Floats:
        return rng.random((n_samples, 1))

    def breakpoints(self, reach: float) -> Sequence[Floats]:
        return [np.linspace(0, 1, 17)]


@dataclass(frozen=True)
class Torus(_OnUnitCube):
    """The law's ideal case: smooth, with wrapped distances and so no walls or tails.

    The density is 1 + ripple cos(4 pi x), and class c of C has the posterior
    (1 + amplitude cos(2 pi (x - c / C))) / C.

    Parameters
    ----------
    amplitude : float
        How far the posteriors swing, from 0 to 1.
    ripple : float
        How uneven the density is, between -1 and 1.
    n_classes : int
        The number of classes, C.

    Examples
    --------
    >>> import nnscale_dask as nn
    >>> round(nn.theory.bayes_error(nn.problems.Torus(amplitude=1)), 4)
    0.1817
    """

    amplitude: float
    ripple: float = 0.0
    n_classes: int = 2
    period = 1.0

    def __post_init__(self) -> None:
        require(0 <= self.amplitude <= 1, self, "an amplitude from 0 to 1")
        require(abs(self.ripple) < 1, self, "a ripple between -1 and 1")
        require(
            isinstance(self.n_classes, int) and self.n_classes >= 2, self, "a whole n_classes of 2 or more"
        )

    def sample_informative(self, rng: np.random.Generator, n_samples: int) -> Floats:
        return rippled_positions(rng, n_samples, self.ripple)[:, None]

    def posterior(self, points: Floats) -> Floats:
        phases = np.arange(self.n_classes - 1)[:, None] / self.n_classes
        leading = (1 + self.amplitude * np.cos(2 * np.pi * (points[:, 0] - phases))) / self.n_classes
        return np.vstack([leading, 1 - leading.sum(axis=0)]).T

    def density(self, points: Floats) -> Floats:
        return rippled_density(points[:, 0], self.ripple)

    def log_joint(self, informative: Floats) -> Floats:
        return _log(self.posterior(informative).T * self.density(informative))

    def breakpoints(self, reach: float) -> Sequence[Floats]:
        return [np.linspace(0, 1, 8 * self.n_classes + 1)]


@dataclass(frozen=True)
class Cube(_OnUnitCube):
    """The uniform unit cube with posterior x. Its whole coefficient comes from the walls.

    Examples
    --------
    >>> import nnscale_dask as nn
    >>> round(nn.theory.bayes_error(nn.problems.Cube()), 4)
    0.25
    """

    def posterior(self, points: Floats) -> Floats:
        return np.array([points[:, 0], 1 - points[:, 0]]).T

    def log_joint(self, informative: Floats) -> Floats:
        return _log(self.posterior(informative.clip(0, 1)).T)


@dataclass(frozen=True)
class IdenticalClasses(_OnUnitCube):
    """Two classes with one uniform distribution. More data gains nothing: a = 0.

    Parameters
    ----------
    prior : float
        The probability of class 0.

    Examples
    --------
    >>> import nnscale_dask as nn
    >>> round(nn.theory.error_limit(nn.problems.IdenticalClasses(prior=0.2)), 4)
    0.32
    """

    prior: float = 0.5
    period = 1.0

    def __post_init__(self) -> None:
        require(0 < self.prior < 1, self, "a prior between 0 and 1")

    def log_joint(self, informative: Floats) -> Floats:
        return _log(np.outer([self.prior, 1 - self.prior], np.ones(len(informative))))


@dataclass(frozen=True)
class Step(_OnUnitCube):
    """The uniform torus, whose posterior is (1 + amplitude) / 2 for x < 1/2 and (1 - amplitude) / 2 beyond.

    Parameters
    ----------
    amplitude : float
        The size of the jump, above 0 and at most 1.

    Examples
    --------
    >>> import nnscale_dask as nn
    >>> round(nn.theory.bayes_error(nn.problems.Step(amplitude=0.8)), 4)
    0.1
    """

    amplitude: float = 0.8
    period = 1.0

    def __post_init__(self) -> None:
        require(0 < self.amplitude <= 1, self, "an amplitude above 0 and at most 1")

    def log_joint(self, informative: Floats) -> Floats:
        tilt = np.where(informative[:, 0] % 1 < 0.5, self.amplitude, -self.amplitude)
        return _log([(1 + tilt) / 2, (1 - tilt) / 2])


@dataclass(frozen=True)
class UniformTriangle(ProductProblem):
    """The lecture's mixture: class 0 is uniform with probability `prior`, class 1 a symmetric triangle.

    Parameters
    ----------
    uniform, triangle : (float, float)
        The (low, high) ends of each class's range.
    prior : float
        The probability of class 0.

    Examples
    --------
    >>> import nnscale_dask as nn
    >>> round(nn.theory.bayes_error(nn.problems.UniformTriangle()), 4)
    0.0625
    """

    uniform: Sequence[float] = (-1.5, 0.5)
    triangle: Sequence[float] = (0.0, 2.0)
    prior: float = 0.5

    def __post_init__(self) -> None:
        for ends in (self.uniform, self.triangle):
            require(len(ends) == 2 and -np.inf < ends[0] < ends[1] < np.inf, self, "ranges as (low, high)")
        require(0 < self.prior < 1, self, "a prior between 0 and 1")

    def sample_informative(self, rng: np.random.Generator, n_samples: int) -> Floats:
        flat = rng.uniform(self.uniform[0], self.uniform[1], n_samples)
        peaked = rng.triangular(self.triangle[0], sum(self.triangle) / 2, self.triangle[1], n_samples)
        return np.where(rng.random(n_samples) < self.prior, flat, peaked)[:, None]

    def log_joint(self, informative: Floats) -> Floats:
        positions, (low, high) = informative[:, 0], self.uniform
        flat = ((positions >= low) & (positions <= high)) / (high - low)
        half = (self.triangle[1] - self.triangle[0]) / 2
        peaked = (half - abs(positions - sum(self.triangle) / 2)) / half**2
        return _log([self.prior * flat, (1 - self.prior) * peaked])

    def breakpoints(self, reach: float) -> Sequence[Floats]:
        return [np.unique([*np.linspace(self.triangle[0], self.triangle[1], 9), *self.uniform])]
