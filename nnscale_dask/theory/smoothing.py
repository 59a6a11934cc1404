"""The leading terms of the squared error of a local mean whose k grows, or whose window shrinks, with M."""

import math

import numpy as np

from ..problems import Problem, RegressionTorus
from ..problems.base import Floats
from ..rules import NeighborRule, ParzenRule
from .coefficients import log_ball_volume, neighbor_spread
from .drawn import FIRST, SECOND, Nodes
from .limits import Limit, find_limit
from .quadrature import unwrap
from .regression import TORUS_ANGLES
from .shape import Shape

_LARGE_K = 10**9  # At which the neighbours' spread is its limit, a constant times k^(2/n), to nine digits.


def _over_added_features(problem: Problem, n_features: int, power: float) -> float:
    """The integral of the density to this power over the uniform features that wrappers add."""
    n_added = problem.intrinsic_dimension(n_features) - unwrap(problem, n_features)[1]
    return (problem.period or 1.0) ** (n_added * (1 - power))


def _noise_integral(problem: Problem, width: int, shape: Shape) -> Limit:
    """Of v over the support."""
    if type(problem) is RegressionTorus:
        return Limit(problem.noise**2, 0.0)
    nodes = Nodes(problem, width, 0, shape)
    return nodes.integral(np.asarray(problem.target_variance(nodes.points))[nodes.is_known])


@np.errstate(all="ignore")  # A user's methods are asked outside the support.
def _drift_integral(problem: Problem, width: int, power: float, shape: Shape) -> Limit:
    """Of p^power (L m)^2."""
    if type(problem) is RegressionTorus:
        angles = TORUS_ANGLES
        density = 1 + problem.ripple * np.cos(2 * angles)
        # In units of 2 pi^2 amplitude. Each other feature adds a cosine, whose mean square is a half.
        first = 4 * problem.ripple * np.sin(angles) * np.sin(2 * angles) / density - np.cos(angles)
        integral = float(np.mean(density**power * (first**2 + (width - 1) / 2)))
        return Limit((2 * np.pi**2 * problem.amplitude) ** 2 * integral, 0.0)
    nodes = Nodes(problem, width, power, shape)
    drift: Floats = np.zeros(len(nodes.points))
    for means, log_densities, step in nodes.stencils(problem.target_mean):
        changes = means - means[2]
        drift += ((FIRST @ changes) * (FIRST @ log_densities) + SECOND @ changes / 2) / step**2
    return nodes.integral((np.exp(power * nodes.log_densities) * drift**2)[nodes.is_known])


def variance_term(problem: Problem, rule: NeighborRule | ParzenRule, n_features: int, shape: Shape) -> Limit:
    """The coefficient of the prediction's variance, for equal weights on a problem without tails."""
    if isinstance(rule, NeighborRule):
        return find_limit(problem, n_features, None).times(1 / rule.k1)
    dimension = problem.intrinsic_dimension(n_features)
    squared_window = {  # The integral of the square of a unit window.
        "gaussian": (4 * math.pi) ** (-dimension / 2),
        "hypercube": 1.0,
        "epanechnikov": 2 * (dimension + 2) / (dimension + 4) * math.exp(-log_ball_volume(dimension)),
    }[rule.window]
    factor = squared_window / rule.h1**dimension * _over_added_features(problem, n_features, 0)
    return _noise_integral(*unwrap(problem, n_features), shape).times(factor)


def bias_term(problem: Problem, rule: NeighborRule | ParzenRule, n_features: int, shape: Shape) -> Limit:
    """The coefficient of its squared bias, for equal weights on a smooth problem that has a period.

    The bias is L m times the mean square of one coordinate of the offsets that are averaged over.
    """
    dimension = problem.intrinsic_dimension(n_features)
    if isinstance(rule, NeighborRule):
        power = 1 - 4 / dimension
        spread = neighbor_spread(dimension, _LARGE_K, rule.p) * (rule.k1 / _LARGE_K) ** (2 / dimension)
    else:
        power = 1
        spread = rule.h1**2 / {"gaussian": 1, "hypercube": 12, "epanechnikov": dimension + 4}[rule.window]
    factor = spread**2 * _over_added_features(problem, n_features, power)
    return _drift_integral(*unwrap(problem, n_features), power, shape).times(factor)
