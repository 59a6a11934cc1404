"""Two things that real data have and the textbook problems lack: wrong labels and heavy tails."""

import math
from dataclasses import dataclass

import numpy as np
from scipy import special

from .base import Floats, Labels, Problem, draw_classes, require


@dataclass(frozen=True)
class LabelNoise(Problem):
    """Another problem, with a share of its labels, the queries' too, changed to any other class.

    Parameters
    ----------
    problem : Problem
        The clean problem. It must have a `posterior`.
    rate : float
        The share of labels that are changed, from 0 to 1.

    Examples
    --------
    >>> import nnscale_dask as nn
    >>> import numpy as np
    >>> nn.problems.LabelNoise(nn.problems.Cube(), rate=0.1).posterior(np.array([[1.0]]))
    array([[0.9, 0.1]])
    """

    problem: Problem
    rate: float = 0.1

    def __post_init__(self) -> None:
        has_posterior = isinstance(self.problem, Problem) and self.problem.provides("posterior")
        require(has_posterior, self, "a Problem that has a posterior")
        require(0 <= self.rate <= 1, self, "a rate from 0 to 1")
        object.__setattr__(self, "period", self.problem.period)

    def sample_points(self, rng: np.random.Generator, n_samples: int, n_features: int) -> Floats:
        return self.problem.sample_points(rng, n_samples, n_features)

    def sample(self, rng: np.random.Generator, n_samples: int, n_features: int) -> tuple[Floats, Labels]:
        points = self.sample_points(rng, n_samples, n_features)
        return points, draw_classes(self.posterior(points), rng.random(n_samples))

    def posterior(self, points: Floats) -> Floats:
        clean = np.asarray(self.problem.posterior(points))
        return (1 - self.rate) * clean + self.rate * (1 - clean) / (clean.shape[1] - 1)

    def density(self, points: Floats) -> Floats:
        return self.problem.density(points)

    def intrinsic_dimension(self, n_features: int) -> int:
        return self.problem.intrinsic_dimension(n_features)

    def provides(self, method: str) -> bool:
        return self.problem.provides(method)


@dataclass(frozen=True)
class StudentPair(Problem):
    """A spherical Student t of unit scale, centred at +mu e1 with probability `prior`, and else at -mu e1.

    As `freedom` grows, it becomes `GaussianPair`.

    Parameters
    ----------
    mu : float
        Half the distance between the classes' centres.
    freedom : float
        The degrees of freedom, at least 1. Fewer give heavier tails.
    prior : float
        The probability of class 0.

    Examples
    --------
    >>> import nnscale_dask as nn
    >>> import numpy as np
    >>> nn.problems.StudentPair(mu=1, freedom=3).posterior(np.array([[1.0], [100.0]])).round(2)
    array([[0.84, 0.16],
           [0.52, 0.48]])
    """

    mu: float = 1.0
    freedom: float = 3.0
    prior: float = 0.5

    def __post_init__(self) -> None:
        require(math.isfinite(self.mu), self, "a finite mu")
        require(1 <= self.freedom < math.inf, self, "a finite freedom of at least 1")
        require(0 < self.prior < 1, self, "a prior between 0 and 1")

    def sample(self, rng: np.random.Generator, n_samples: int, n_features: int) -> tuple[Floats, Labels]:
        classes = (rng.random(n_samples) >= self.prior).astype(np.int64)
        points = rng.normal(size=(n_samples, n_features))
        points /= np.sqrt(rng.chisquare(self.freedom, (n_samples, 1)) / self.freedom)
        points[:, 0] += self.mu * (1 - 2 * classes)
        return points, classes

    def _log_joint(self, points: Floats) -> Floats:
        n_features, freedom = points.shape[1], self.freedom
        power = (freedom + n_features) / 2
        constant = (
            math.lgamma(power) - math.lgamma(freedom / 2) - n_features / 2 * math.log(math.pi * freedom)
        )
        others = np.einsum("ij,ij->i", points[:, 1:], points[:, 1:])
        squares = others + (points[:, 0] - np.array([[self.mu], [-self.mu]])) ** 2
        return constant + np.log([[self.prior], [1 - self.prior]]) - power * np.log1p(squares / freedom)

    def posterior(self, points: Floats) -> Floats:
        return special.softmax(self._log_joint(points), axis=0).T

    def density(self, points: Floats) -> Floats:
        return self.joint(points).sum(axis=0)

    def joint(self, points: Floats) -> Floats:
        return np.exp(self._log_joint(points))
