"""Problems whose target is a number."""

from dataclasses import dataclass

import numpy as np

from .base import Floats, RegressionProblem, require
from .bounded import rippled_density, rippled_positions


@dataclass(frozen=True)
class RegressionTorus(RegressionProblem):
    """The law's ideal case for a numeric target: smooth, with wrapped distances and so no walls or tails.

    The target is amplitude * sum(cos(2 pi x_i)) over all features, plus normal noise of variance
    noise^2 (1 + noise_ripple cos(4 pi x_1)). The density is 1 + ripple cos(4 pi x_1).

    Parameters
    ----------
    amplitude : float
        The size of the signal.
    noise : float
        The standard deviation of the noise.
    ripple, noise_ripple : float
        How uneven the density and the noise's variance are, between -1 and 1.

    Examples
    --------
    >>> import nnscale_dask as nn
    >>> round(nn.theory.bayes_error(nn.problems.RegressionTorus(noise=0.5)), 4)
    0.25
    """

    amplitude: float = 1.0
    noise: float = 0.5
    ripple: float = 0.0
    noise_ripple: float = 0.0
    period = 1.0

    def __post_init__(self) -> None:
        require(0 <= self.amplitude < np.inf, self, "a finite amplitude of 0 or more")
        require(0 <= self.noise < np.inf, self, "a finite noise of 0 or more")
        require(abs(self.ripple) < 1, self, "a ripple between -1 and 1")
        require(abs(self.noise_ripple) <= 1, self, "a noise_ripple from -1 to 1")

    def sample_points(self, rng: np.random.Generator, n_samples: int, n_features: int) -> Floats:
        first = rippled_positions(rng, n_samples, self.ripple)
        return np.column_stack([first, rng.random((n_samples, n_features - 1))])

    def sample(self, rng: np.random.Generator, n_samples: int, n_features: int) -> tuple[Floats, Floats]:
        points = self.sample_points(rng, n_samples, n_features)
        return points, rng.normal(self.target_mean(points), np.sqrt(self.target_variance(points)))

    def target_mean(self, points: Floats) -> Floats:
        return self.amplitude * np.cos(2 * np.pi * points).sum(axis=1)

    def target_variance(self, points: Floats) -> Floats:
        return self.noise**2 * rippled_density(points[:, 0], self.noise_ripple)

    def density(self, points: Floats) -> Floats:
        return rippled_density(points[:, 0], self.ripple)
