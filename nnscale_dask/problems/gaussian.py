"""Normally distributed classes."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from .base import Floats, Labels, ProductProblem, require


@dataclass(frozen=True)
class GaussianPair(ProductProblem):
    """The paper's problem: N(+mu e1, sigma^2 I) with probability `prior`, else N(-mu e1, sigma^2 I).

    Parameters
    ----------
    mu : float
        Half the distance between the classes' centres.
    sigma : float
        The standard deviation of every feature within a class.
    prior : float
        The probability of class 0.

    Examples
    --------
    >>> import nnscale_dask as nn
    >>> round(nn.theory.bayes_error(nn.problems.GaussianPair(mu=1)), 4)
    0.1587
    """

    mu: float = 1.0
    sigma: float = 1.0
    prior: float = 0.5

    def __post_init__(self) -> None:
        require(np.isfinite(self.mu), self, "a finite mu")
        require(0 < self.sigma < np.inf, self, "sigma above 0")
        require(0 < self.prior < 1, self, "a prior between 0 and 1")
        object.__setattr__(self, "noise_scale", self.sigma)

    def sample_informative(self, rng: np.random.Generator, n_samples: int) -> Floats:
        centres = np.copysign(1.0, self.prior - rng.random(n_samples)) * self.mu
        return (centres + rng.normal(0, self.sigma, n_samples))[:, None]

    def log_joint(self, informative: Floats) -> Floats:
        offsets = informative[:, 0] - np.array([[self.mu], [-self.mu]])
        scales = np.log(np.array([[self.prior], [1 - self.prior]]) / (np.sqrt(2 * np.pi) * self.sigma))
        return scales - offsets * offsets * (0.5 / self.sigma**2)

    def breakpoints(self, reach: float) -> Sequence[Floats]:
        end = abs(self.mu) + reach * self.sigma
        return [np.linspace(-end, end, 41)]


@dataclass(frozen=True, eq=False)
class GaussianMixture(ProductProblem):
    """Any mixture of Gaussians. Features past the length of the means are standard normal noise.

    Parameters
    ----------
    means : (n_components, n_informative)
    covariances : scalar, (n_components,), or (n_components, n_informative, n_informative)
        Variances, or whole matrices.
    weights : (n_components,), optional
        Equal by default. They are scaled to sum to one.
    classes : (n_components,), optional
        The class of each component, counted from 0. By default each is its own class.

    Examples
    --------
    >>> import nnscale_dask as nn
    >>> problem = nn.problems.GaussianMixture(means=[[-2], [0], [2]], classes=[0, 1, 0])
    >>> import numpy as np
    >>> problem.posterior(np.array([[0.0], [3.0]])).round(2)
    array([[0.21, 0.79],
           [0.98, 0.02]])
    """

    means: ArrayLike
    covariances: ArrayLike = 1.0
    weights: ArrayLike | None = None
    classes: ArrayLike | None = None
    noise_scale = 1.0

    def __post_init__(self) -> None:
        object.__setattr__(self, "n_informative", self.components[1].shape[1])

    @cached_property
    def components(self) -> tuple[Floats, Floats, Floats, Labels]:
        """Weights, means, covariance matrices and classes, checked and spelt out."""
        means = np.asarray(self.means, float)
        require(
            means.ndim == 2 and means.size and np.isfinite(means).all(), self, "a row of means per component"
        )
        count, width = means.shape
        covariances = np.asarray(self.covariances, float)
        if covariances.shape in ((), (count,)):
            covariances = np.broadcast_to(covariances, count)[:, None, None] * np.eye(width)
        require(
            covariances.shape == (count, width, width)
            and np.allclose(covariances, covariances.swapaxes(1, 2))
            and (np.linalg.eigvalsh(covariances) > 0).all(),
            self,
            "a positive variance or a positive definite matrix per component",
        )
        weights = np.ones(count) if self.weights is None else np.asarray(self.weights, float)
        require(weights.shape == (count,) and (weights > 0).all(), self, "a positive weight per component")
        classes = np.arange(count) if self.classes is None else np.asarray(self.classes)
        numbered = classes.shape == (count,) and set(classes) == set(range(len(set(classes))))
        require(numbered, self, "a class per component, numbered 0, 1, ... without gaps")
        return weights / weights.sum(), means, covariances, classes

    def sample_informative(self, rng: np.random.Generator, n_samples: int) -> Floats:
        weights, means, covariances, _ = self.components
        chosen = rng.choice(len(weights), n_samples, p=weights)
        points = rng.standard_normal((n_samples, self.n_informative))
        for component, root in enumerate(np.linalg.cholesky(covariances)):
            members = chosen == component
            # einsum, unlike BLAS, rounds the same way for any number of threads.
            points[members] = means[component] + np.einsum("ij,kj->ik", points[members], root)
        return points

    def log_joint(self, informative: Floats) -> Floats:
        weights, means, covariances, classes = self.components
        features = np.ascontiguousarray(informative.T)
        sums: dict[int, Floats] = {}
        for weight, mean, root, label in zip(
            weights, means, np.linalg.cholesky(covariances), classes, strict=True
        ):
            white = np.einsum("kj,ji->ki", np.linalg.inv(root), features - mean[:, None])
            scale = np.log(weight) - np.log(np.sqrt(2 * np.pi) * np.diag(root)).sum()
            term = scale - (white * white).sum(axis=0) / 2
            sums[label] = np.logaddexp(sums[label], term) if label in sums else term
        return np.array([sums[label] for label in sorted(sums)])

    def breakpoints(self, reach: float) -> Sequence[Floats]:
        _, means, covariances, _ = self.components
        spreads = np.sqrt(np.diagonal(covariances, axis1=1, axis2=2))
        steps = np.array([-reach, -5, -2.5, 0, 2.5, 5, reach])
        edges = means[..., None] + spreads[..., None] * steps
        return [np.unique(edges[:, feature]) for feature in range(self.n_informative)]
