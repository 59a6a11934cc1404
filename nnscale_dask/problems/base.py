"""What simulation and theory ask of a problem."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Labels = NDArray[np.int64]
Targets = Labels | Floats


class Problem(ABC):
    """A joint distribution of features and class, in any number of dimensions.

    Only `sample` is required, and it allows plain Bernoulli trials. `posterior` allows the
    low-variance estimator and gives the limit of the error. `density` lowers the variance
    further, and the density rules need it. For a numeric target, subclass `RegressionProblem`.

    Attributes
    ----------
    period : float or None
        If set, every feature lies in [0, period] and distances wrap around.

    Examples
    --------
    >>> import nnscale_dask as nn
    >>> class Halves(nn.problems.Problem):
    ...     def sample(self, rng, n_samples, n_features):
    ...         points = rng.random((n_samples, n_features))
    ...         return points, (points[:, 0] > 0.5).astype(int)
    >>> errors = nn.simulate(Halves(), n_features=1, n_samples=[2, 100], n_trials=400).error.values.ravel()
    >>> bool(errors[0] > 0.2), bool(errors[1] < 0.03)
    (True, True)
    """

    period: float | None = None
    is_regression = False

    @abstractmethod
    def sample(self, rng: np.random.Generator, n_samples: int, n_features: int) -> tuple[Floats, Targets]:
        """Independent draws: points (n_samples, n_features) and classes 0, 1, ... (n_samples,)."""

    def posterior(self, points: Floats) -> Floats:
        """Class probabilities at each point, (n_points, n_classes)."""
        raise NotImplementedError

    def target_mean(self, points: Floats) -> Floats:
        """The mean of a numeric target at each point, (n_points,)."""
        raise NotImplementedError

    def target_variance(self, points: Floats) -> Floats:
        """The variance of a numeric target at each point, (n_points,)."""
        raise NotImplementedError

    def density(self, points: Floats) -> Floats:
        """The pooled density at each point, (n_points,). It is also asked outside the support, and is zero there."""
        raise NotImplementedError

    def sample_points(self, rng: np.random.Generator, n_samples: int, n_features: int) -> Floats:
        """As `sample`, without the targets. Override it where that saves time."""
        return self.sample(rng, n_samples, n_features)[0]

    def joint(self, points: Floats) -> Floats:
        """Posterior times density, (n_classes, n_points). Override it where that saves time."""
        density = self.density(points)
        return np.where(density > 0, np.transpose(self.posterior(points)) * density, 0.0)

    def intrinsic_dimension(self, n_features: int) -> int:
        """The n of the law, if the points fill fewer dimensions than they have features."""
        return n_features

    def provides(self, method: str) -> bool:
        """Whether an optional method, such as `posterior` or `density`, exists."""
        return getattr(type(self), method) is not getattr(Problem, method)


class RegressionProblem(Problem):
    """A joint distribution of features and a number. A rule's error on it is the mean squared error.

    Only `sample` is required, and it allows plain trials. `target_mean` and `target_variance` together take
    the place of `posterior`: they allow the low-variance estimators and give the limit of the error.
    `density` lowers the variance further, and gives the coefficient.

    Examples
    --------
    >>> import nnscale_dask as nn
    >>> class Line(nn.problems.RegressionProblem):
    ...     def sample(self, rng, n_samples, n_features):
    ...         points = rng.random((n_samples, n_features))
    ...         return points, rng.normal(points[:, 0], 0.5)
    >>> study = nn.simulate(Line(), n_features=1, n_samples=100, n_trials=4000)
    >>> round(study.error.item(), 1)  # 1-NN has twice the noise's variance.
    0.5
    """

    is_regression = True

    @abstractmethod
    def sample(self, rng: np.random.Generator, n_samples: int, n_features: int) -> tuple[Floats, Floats]:
        """Independent draws: points (n_samples, n_features) and targets (n_samples,)."""


def target_method(problem: Problem) -> str:
    """The optional method that says what the target is at a point."""
    return "target_mean" if problem.is_regression else "posterior"


def knows_target(problem: Problem) -> bool:
    """Whether the randomness of the targets can be integrated out."""
    return problem.provides(target_method(problem))


class ProductProblem(Problem):
    """A few informative features followed by independent noise, which keeps its integrals small.

    A subclass gives `sample_informative`, `log_joint` and `breakpoints`. Its limits and its coefficient then
    come from quadrature, and not from draws.

    Attributes
    ----------
    noise_scale : float or None
        The standard deviation of normal noise features; None for uniform ones on [0, 1].
    roughness : str or None
        Why the smoothness that the law assumes fails, if it does. Jumps are found without it.

    Examples
    --------
    >>> import nnscale_dask as nn
    >>> import numpy as np
    >>> class Ramp(nn.problems.ProductProblem):
    ...     def sample_informative(self, rng, n_samples):
    ...         return rng.random((n_samples, 1))
    ...
    ...     def log_joint(self, informative):
    ...         second = 0.25 + informative[:, 0] / 2
    ...         return np.log([1 - second, second])
    ...
    ...     def breakpoints(self, reach):
    ...         return [np.linspace(0, 1, 9)]
    >>> round(nn.theory.bayes_error(Ramp()), 6)
    0.375
    """

    n_informative: int = 1
    noise_scale: float | None = None
    roughness: str | None = None

    @abstractmethod
    def sample_informative(self, rng: np.random.Generator, n_samples: int) -> Floats:
        """Draws of the informative features, (n_samples, n_informative)."""

    @abstractmethod
    def log_joint(self, informative: Floats) -> Floats:
        """log(prior * class density) on the informative features, (n_classes, n_points).

        Past a wall it continues smoothly, so that derivatives exist at the wall.
        """

    @abstractmethod
    def breakpoints(self, reach: float) -> Sequence[Floats]:
        """Per informative feature, edges of panels on which the problem is smooth.

        They span the support, or `reach` standard deviations where it has no end.
        """

    @property
    def has_walls(self) -> bool:
        return self.noise_scale is None and self.period is None

    def sample_points(self, rng: np.random.Generator, n_samples: int, n_features: int) -> Floats:
        if n_features < self.n_informative:
            raise ValueError(f"{type(self).__name__} needs n_features of at least {self.n_informative}.")
        points = np.empty((n_samples, n_features))
        points[:, : self.n_informative] = self.sample_informative(rng, n_samples)
        shape = n_samples, n_features - self.n_informative
        noise = rng.random(shape) if self.noise_scale is None else rng.normal(0, self.noise_scale, shape)
        for feature, column in enumerate(noise.T, self.n_informative):
            points[:, feature] = column
        return points

    def sample(self, rng: np.random.Generator, n_samples: int, n_features: int) -> tuple[Floats, Labels]:
        points = self.sample_points(rng, n_samples, n_features)
        return points, draw_classes(self.posterior(points), rng.random(n_samples))

    def posterior(self, points: Floats) -> Floats:
        log_joint = self.log_joint(points[:, : self.n_informative])
        joint = np.exp(log_joint - log_joint.max(axis=0))
        return (joint / joint.sum(axis=0)).T

    def density(self, points: Floats) -> Floats:
        return self._joint(points).sum(axis=0)

    def joint(self, points: Floats) -> Floats:
        return self._joint(points) if type(self).density is ProductProblem.density else super().joint(points)

    def _joint(self, points: Floats) -> Floats:
        joint = self.log_joint(points[:, : self.n_informative])
        noise = points[:, self.n_informative :]
        if self.noise_scale is not None:
            return np.exp(joint + log_normal_density(noise, self.noise_scale))
        if not self.has_walls:
            return np.exp(joint)
        edges = self.breakpoints(0)[0]
        inside = (points[:, 0] >= edges[0]) & (points[:, 0] <= edges[-1])
        for column in noise.T:
            inside &= (column >= 0) & (column <= 1)
        return np.exp(joint) * inside


def log_normal_density(points: Floats, scale: float) -> Floats:
    squares = np.zeros(len(points))
    for column in points.T:
        squares += column * column
    return squares * (-0.5 / scale**2) - points.shape[1] / 2 * np.log(2 * np.pi * scale**2)


def draw_classes(posterior: Floats, uniforms: Floats) -> Labels:
    """Classes by inverting the cumulative posterior, which lies along the last axis."""
    classes, cumulative = np.zeros(uniforms.shape, np.int64), np.zeros(uniforms.shape)
    for label in range(posterior.shape[-1] - 1):
        cumulative += posterior[..., label]
        classes += uniforms >= cumulative
    return classes


def require(condition: object, problem: Problem, demand: str) -> None:
    if not condition:
        raise ValueError(f"{type(problem).__name__} needs {demand}.")
