"""The mass of each class in balls around query points, on a quadrature grid."""

import math
from typing import NamedTuple

import numpy as np
from scipy import special, stats

from ..problems import Cube, GaussianPair, IdenticalClasses, Problem, Torus
from ..problems.base import Floats
from .coefficients import log_ball_volume
from .quadrature import panels


class Balls(NamedTuple):
    query_mass: Floats  # (query,)
    posterior: Floats  # (query, class)
    inside: Floats  # (query, radius, class): F_c
    shell: Floats  # The same shape: dF_c, the radial quadrature weight included.
    covered: float = 1.0  # Every query's largest ball holds at least this mass.


class Resolution(NamedTuple):
    """What a grid of balls must resolve."""

    dimension: int
    k: int
    largest_size: int
    fineness: float

    @property
    def smallest_mass(self) -> float:
        """Balls with less mass than this hardly ever hold the k-th neighbour."""
        return 10 ** -(3 + 3 * self.fineness) / self.largest_size

    def radii_up_to(self, end: float, peak_density: float) -> tuple[Floats, Floats]:
        """Nodes and weights on panels that shrink geometrically towards zero."""
        log_start = (
            math.log(self.smallest_mass / peak_density) - log_ball_volume(self.dimension)
        ) / self.dimension
        span = max(math.log(end) - log_start, 1.0)
        count = math.ceil(span * self.dimension * self.k**0.5 * self.fineness / 1.5) + 1
        return panels(end * np.union1d(np.linspace(0, 1, 13), np.exp(np.linspace(-span, 0, count + 1))), 10)


def ball_masses(problem: Problem, resolution: Resolution) -> Balls | None:
    if type(problem) is GaussianPair:
        return _gaussian_pair(problem, resolution)
    if type(problem) is Torus:
        return _torus(problem, resolution)
    if type(problem) is Cube and resolution.dimension == 1:
        return _interval(resolution)
    if type(problem) is IdenticalClasses:
        return Balls(np.zeros(1), np.full((1, 2), 0.5), np.full((1, 1, 2), 0.25), np.ones((1, 1, 2)))
    return None


def _gaussian_pair(problem: GaussianPair, resolution: Resolution) -> Balls | None:
    """A query reduces to its first feature and its distance from that axis."""
    mu, (dimension, k, _, fineness) = abs(problem.mu / problem.sigma), resolution
    if mu > 6 or dimension > 64 or k > 50:
        return None
    reach = math.sqrt(2 * math.log(resolution.largest_size) + 26 + 20 * fineness)
    step = 0.25 / fineness / max(1, mu * k**0.3)
    along = np.arange(-mu - reach, mu + reach, step)
    line = GaussianPair(mu, 1, problem.prior)
    across, across_mass = np.zeros(1), np.ones(1)
    if dimension > 1:
        across, widths = panels(
            np.array([0, math.sqrt(dimension - 1) + reach - 1]), round(12 + 28 * fineness)
        )
        across_mass = widths * stats.chi.pdf(across, dimension - 1)
    query_mass = np.outer(step * line.density(along[:, None]), across_mass).ravel()
    kept = query_mass > query_mass.max() * math.exp(-(reach**2) / 2)
    along, across = (axis.ravel()[kept] for axis in np.meshgrid(along, across, indexing="ij"))

    # Radii are geometric while small and even beyond; the trapezoid rule converges geometrically.
    log_start = (math.log(resolution.smallest_mass) - log_ball_volume(dimension)) / dimension
    pace = 0.3 / fineness / math.sqrt(k) / (dimension + 1)
    bend = (dimension + 1) / (math.sqrt(dimension) + 4)
    end = math.sqrt(2 * dimension) + 2 * mu + 1.5 * reach
    steps = np.arange(log_start - math.log(bend), end / bend, pace)
    radii, widths = bend * np.logaddexp(0, steps), bend * pace * special.expit(steps)

    # The noncentral chi-squared law is a Poisson mixture of central ones, so one product gives all.
    rates = np.stack([(along - mu) ** 2 + across**2, (along + mu) ** 2 + across**2], axis=1) / 2
    counts = np.arange(int(rates.max() + 8 * math.sqrt(rates.max()) + 20))
    mixture = np.exp(special.xlogy(counts, rates[..., None]) - rates[..., None] - special.gammaln(counts + 1))
    mixture *= np.array([[problem.prior], [1 - problem.prior]])
    freedom = dimension + 2 * counts[:, None]
    central = stats.chi2.cdf(radii**2, freedom), stats.chi.pdf(radii, freedom) * widths
    inside, shell = (np.tensordot(mixture, table, 1).swapaxes(1, 2) for table in central)
    return Balls(query_mass[kept], line.posterior(along[:, None]), inside, shell)


def _torus(problem: Torus, resolution: Resolution) -> Balls:
    """The joint density is a few cosines, and a ball damps each by a Bessel factor."""
    dimension = resolution.dimension
    count = round(32 * resolution.fineness * resolution.k**0.5 / math.sqrt(1 - abs(problem.ripple))) + 16
    positions = (np.arange(count) / count)[:, None]
    posterior, density = problem.posterior(positions), problem.density(positions)
    spectrum = np.fft.rfft(posterior * density[:, None], axis=0)[:4, None]
    radii, widths = resolution.radii_up_to(0.5, 2.0)
    volumes = np.exp(log_ball_volume(dimension)) * radii**dimension
    phases = -((np.pi * np.arange(4)[:, None] * radii) ** 2)
    in_ball = volumes * special.hyp0f1(dimension / 2 + 1, phases)
    on_shell = dimension * volumes / radii * widths * special.hyp0f1(dimension / 2, phases)
    inside, shell = (
        np.fft.irfft(spectrum * factor[..., None], count, axis=0) for factor in (in_ball, on_shell)
    )
    covered = (
        1.0
        if dimension == 1
        else (1 - abs(problem.ripple)) * math.exp(log_ball_volume(dimension)) / 2**dimension
    )
    return Balls(density / count, posterior, inside, shell, covered)


def _interval(resolution: Resolution) -> Balls:
    """The one-dimensional cube. A ball that meets no wall has the query's own posterior: no excess."""
    positions, widths = resolution.radii_up_to(0.5, 1.0)
    growth, growth_widths = resolution.radii_up_to(1.0, 1.0)
    span = (1 - 2 * positions)[:, None]
    ends = 2 * positions[:, None] + span * growth
    inside = np.stack([ends**2 / 2, ends - ends**2 / 2], axis=-1)
    shell = np.stack([ends, 1 - ends], axis=-1) * (span * growth_widths)[..., None]
    return Balls(2 * widths, Cube().posterior(positions[:, None]), inside, shell)
