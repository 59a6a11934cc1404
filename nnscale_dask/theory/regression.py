"""The squared error of the mean of k neighbours, for a target with mean m and variance v at each point."""

import numpy as np
from scipy import special

from ..problems import Problem, RegressionTorus
from ..problems.base import Floats
from .drawn import FIRST, SECOND, Nodes, wall_pull
from .limits import Limit
from .quadrature import panels
from .shape import Shape

TORUS_ANGLES = 2 * np.pi * np.arange(4096) / 4096  # Enough for the trapezoid rule at a ripple of 0.999.
_BESSEL_TERMS = 16  # Up to a radius of 1/2, the next is below 1e-20.
_LOST_MASS = 1e-16


def _torus_integral(problem: RegressionTorus, width: int, power: float) -> float:
    """Each feature adds 2 pi^2 amplitude^2 to the mean of |grad m|^2. Only the first meets the ripples."""
    angles = TORUS_ANGLES
    density = 1 + problem.ripple * np.cos(2 * angles)
    of_mean = (2 * np.pi * problem.amplitude) ** 2 * (np.sin(angles) ** 2 + (width - 1) / 2)
    swing = (4 * np.pi * problem.noise) ** 2 * problem.noise_ripple
    of_noise = swing * (problem.ripple * np.sin(2 * angles) ** 2 / density - np.cos(2 * angles) / 2)
    return float(np.mean(density**power * (of_mean + of_noise)))


@np.errstate(all="ignore")  # A user's methods are asked outside the support.
def coefficient_integral(problem: Problem, width: int, dimension: int, shape: Shape) -> Limit:
    """The integral of p^(1-2/n) (|grad m|^2 + L v) over `width` features, less the pull of any walls on v."""
    power = 1 - 2 / dimension
    if type(problem) is RegressionTorus:
        return Limit(_torus_integral(problem, width, power), 0.0)

    def moments(points: Floats) -> Floats:
        return np.array([problem.target_mean(points), problem.target_variance(points)], float)

    nodes = Nodes(problem, width, power, shape)
    integrand = np.zeros(len(nodes.points))
    for values, log_densities, step in nodes.stencils(moments):
        changes = values - values[2]
        mean_slope, variance_slope = np.tensordot(FIRST, changes, 1) / step
        drift = variance_slope * (FIRST @ log_densities) / step
        bend = SECOND @ changes[:, 1] / step**2
        integrand += mean_slope**2 + drift + bend / 2
        if shape.has_walls:  # The flow of p^power grad v through the walls is the integral of its divergence.
            integrand -= wall_pull(dimension) * (power * drift + bend)
    return nodes.integral((np.exp(power * nodes.log_densities) * integrand)[nodes.is_known])


def torus_excess(problem: RegressionTorus, dimension: int, size: float, k: int, log_volume: float) -> float:
    """On a uniform torus, until balls wrap. `log_volume` is that of the unit ball.

    The k neighbours are independent and uniform in the ball that reaches the next one, whose volume is
    Beta(k + 1, M - k). Averaging over that ball takes a Bessel function's share, e, off each cosine.
    """
    ends = special.betaincinv(k + 1, size - k, _LOST_MASS), special.betainccinv(k + 1, size - k, _LOST_MASS)
    logs, widths = panels(np.linspace(np.log(ends[0]), np.log(ends[1]), 17), 16)
    log_chances = (k + 1) * logs + special.xlog1py(size - k - 1, -np.exp(logs))
    radii = np.exp((logs - log_volume) / dimension).clip(max=0.5)
    # As a series, since one less the Bessel function would cancel in a small ball.
    orders = np.arange(1, _BESSEL_TERMS + 1)[:, None]
    lost = -np.cumprod(-((np.pi * radii) ** 2) / (orders * (orders + dimension / 2)), axis=0).sum(axis=0)
    excess = problem.amplitude**2 * dimension * (lost / k + (1 - 1 / k) * lost**2 / 2)
    return float(np.average(excess, weights=widths * special.softmax(log_chances)))
