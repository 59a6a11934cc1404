"""Another problem in more dimensions, to show what fewer features buy."""

from dataclasses import dataclass

import numpy as np
from scipy.fft import dct, idct

from .base import Floats, Problem, Targets, log_normal_density, require


class Wrapper(Problem):
    """A problem whose targets depend only on `problem`, which it holds in `n_inner` dimensions."""

    problem: Problem
    n_inner: int

    def _adopt(self, n_inner: int) -> None:
        require(isinstance(self.problem, Problem), self, "a Problem to wrap")
        require(isinstance(n_inner, int) and n_inner >= 1, self, "a whole number of inner dimensions")
        object.__setattr__(self, "n_inner", n_inner)
        object.__setattr__(self, "period", self.problem.period)
        object.__setattr__(self, "is_regression", self.problem.is_regression)

    def _lift(self, rng: np.random.Generator, inner: Floats, n_extra: int) -> Floats:
        raise NotImplementedError

    def _project(self, points: Floats) -> Floats:
        return points[:, : self.n_inner]

    def _count_extra(self, n_features: int) -> int:
        require(n_features >= self.n_inner, self, f"n_features of at least {self.n_inner}")
        return n_features - self.n_inner

    def sample(self, rng: np.random.Generator, n_samples: int, n_features: int) -> tuple[Floats, Targets]:
        inner, targets = self.problem.sample(rng, n_samples, self.n_inner)
        return self._lift(rng, inner, self._count_extra(n_features)), targets

    def sample_points(self, rng: np.random.Generator, n_samples: int, n_features: int) -> Floats:
        inner = self.problem.sample_points(rng, n_samples, self.n_inner)
        return self._lift(rng, inner, self._count_extra(n_features))

    def posterior(self, points: Floats) -> Floats:
        return self.problem.posterior(self._project(points))

    def target_mean(self, points: Floats) -> Floats:
        return self.problem.target_mean(self._project(points))

    def target_variance(self, points: Floats) -> Floats:
        return self.problem.target_variance(self._project(points))

    def density(self, points: Floats) -> Floats:
        return self.problem.density(self._project(points))

    def provides(self, method: str) -> bool:
        return self.problem.provides(method)


@dataclass(frozen=True)
class NoiseFeatures(Wrapper):
    """Another problem in a few dimensions, followed by useless features up to `n_features`.

    The noise is normal, or uniform if the problem is periodic. Each such feature slows the law.

    Parameters
    ----------
    problem : Problem
        The problem that decides the target.
    n_informative : int
        The number of dimensions that it is given.
    scale : float
        The standard deviation of normal noise.

    Examples
    --------
    >>> import nnscale_dask as nn
    >>> nn.problems.NoiseFeatures(nn.problems.GaussianPair(), n_informative=2).intrinsic_dimension(10)
    10
    """

    problem: Problem
    n_informative: int = 1
    scale: float = 1.0

    def __post_init__(self) -> None:
        self._adopt(self.n_informative)
        require(0 < self.scale < np.inf, self, "a scale above 0")

    def _lift(self, rng: np.random.Generator, inner: Floats, n_extra: int) -> Floats:
        shape = len(inner), n_extra
        noise = rng.uniform(0, self.period, shape) if self.period else rng.normal(0, self.scale, shape)
        return np.hstack([inner, noise])

    def density(self, points: Floats) -> Floats:
        noise = points[:, self.n_inner :]
        factor = (
            self.period ** -noise.shape[1] if self.period else np.exp(log_normal_density(noise, self.scale))
        )
        return super().density(points) * factor

    def intrinsic_dimension(self, n_features: int) -> int:
        return self.problem.intrinsic_dimension(self.n_inner) + n_features - self.n_inner


@dataclass(frozen=True)
class Embedded(Wrapper):
    """Another problem in a few dimensions, on a tilted plane among `n_features`. Distances are unchanged.

    A periodic problem cannot be tilted, so it gains constant features instead.

    Parameters
    ----------
    problem : Problem
        The problem on the plane.
    n_intrinsic : int
        The dimension of the plane.

    Examples
    --------
    >>> import nnscale_dask as nn
    >>> nn.problems.Embedded(nn.problems.GaussianPair(), n_intrinsic=2).intrinsic_dimension(10)
    2
    """

    problem: Problem
    n_intrinsic: int = 2

    def __post_init__(self) -> None:
        self._adopt(self.n_intrinsic)

    def _lift(self, rng: np.random.Generator, inner: Floats, n_extra: int) -> Floats:
        padded = np.pad(inner, ((0, 0), (0, n_extra)))
        return padded if self.period else idct(padded, norm="ortho")

    def _project(self, points: Floats) -> Floats:
        return super()._project(points if self.period else dct(points, norm="ortho"))

    def intrinsic_dimension(self, n_features: int) -> int:
        return self.problem.intrinsic_dimension(self.n_inner)
