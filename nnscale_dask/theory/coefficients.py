"""The coefficient a of P_M ~ P_inf + a M^(-2/n). docs/theory.md has the formulas."""

import itertools
import math
from typing import NamedTuple

import numpy as np
from scipy import special

from ..problems.base import Floats, Problem, ProductProblem, knows_target, target_method
from ..problems.gaussian import GaussianMixture
from ..problems.regression import RegressionTorus
from .drawn import (
    FIRST,
    MOST_DRAWN_FEATURES,
    OFFSETS,
    SECOND,
    NoCoefficientError,
    Nodes,
    check_convergence,
    wall_pull,
)
from .election import elect_slope
from .limits import Limit, check_counts
from .quadrature import REACH, decision_boundaries, integrate, unwrap
from .regression import coefficient_integral
from .shape import Shape, noise_scales, shape_of

_TOLERANCE = 1e-3  # Between two grids.
_LEAST_POSTERIOR = 1e-12  # Below it, a user's 1 - eta is rounding.


def log_ball_volume(dimension: int, power: float = 2.0) -> float:
    """Of the unit Minkowski ball."""
    return dimension * (math.log(2) + math.lgamma(1 + 1 / power)) - math.lgamma(1 + dimension / power)


def neighbor_spread(dimension: int, k: int, power: float) -> float:
    """The mean square of one coordinate of a neighbour's offset, where M p(x) = 1."""
    in_unit_ball = 1 / 3
    if power < math.inf:
        in_unit_ball = special.poch(1 / power, 2 / power) / special.poch(1 + dimension / power, 2 / power)
    volume = math.exp(log_ball_volume(dimension, power) * 2 / dimension)
    return in_unit_ball * special.poch(k + 1, 2 / dimension) / volume


class _Stencil(NamedTuple):
    """Five points along one direction, around each node."""

    posteriors: Floats  # (offset, node, class)
    log_densities: Floats  # (offset, node)
    step: float

    def _of_posterior(self, weights: Floats) -> Floats:
        """The likeliest class's is minus the others', whose small posteriors keep more digits."""
        sums = np.einsum("s,sij->ij", weights, self.posteriors - self.posteriors[2])
        likeliest = np.arange(len(sums)), self.posteriors[2].argmax(axis=1)
        sums[likeliest] = 0
        sums[likeliest] = -sums.sum(axis=1)
        return sums

    def slope(self) -> Floats:
        return self._of_posterior(FIRST) / self.step

    def drift(self) -> Floats:
        """This direction's part of L eta."""
        log_slope = np.einsum("s,si->i", FIRST, self.log_densities)[:, None] / self.step
        return self.slope() * log_slope + self._of_posterior(SECOND) / self.step**2 / 2

    def outflow(self, k: int, power: float) -> Floats:
        """Its part of the divergence of p^power G[grad eta], whose integral is that over the walls."""
        sides = []
        for side in (1, 3):
            slope = (self.posteriors[side + 1] - self.posteriors[side - 1]) / (2 * self.step)
            sides.append(np.exp(power * self.log_densities[side]) * _gain(self.posteriors[side], slope, k))
        return (sides[1] - sides[0]) / (2 * self.step)


def _gain(posterior: Floats, direction: Floats, k: int) -> Floats:
    """G: the rise in accuracy as the neighbours' posterior moves along `direction`."""
    return np.sum(posterior * elect_slope(posterior, direction, k), axis=1)


def _log_density(problem: ProductProblem, nodes: Floats) -> Floats:
    return np.logaddexp.reduce(problem.log_joint(nodes), axis=0)


def _stencil(problem: ProductProblem, nodes: Floats, axis: int) -> _Stencil:
    scale = float(np.median(np.diff(problem.breakpoints(REACH)[axis])))
    if type(problem) is GaussianMixture:  # Along an axis, a correlated component is narrower than it is wide.
        scale = min(scale, 2.5 / math.sqrt(np.linalg.inv(problem.components[2])[:, axis, axis].max()))
    step = 2e-3 * scale
    shifted = [nodes + offset * step * np.eye(nodes.shape[1])[axis] for offset in OFFSETS]
    posteriors = np.array([problem.posterior(points) for points in shifted])
    return _Stencil(posteriors, np.array([_log_density(problem, points) for points in shifted]), step)


def _by_quadrature(problem: ProductProblem, dimension: int, k: int) -> float | None:
    power, width = 1 - 2 / dimension, problem.n_informative

    def integrand(nodes: Floats) -> Floats:
        drift = sum(_stencil(problem, nodes, axis).drift() for axis in range(width))
        return -np.exp(power * _log_density(problem, nodes)) * _gain(
            problem.posterior(nodes), np.asarray(drift), k
        )

    if (checked := integrate(problem, integrand, _TOLERANCE, REACH / math.sqrt(max(power, 1 / 3)))) is None:
        return None
    grid, parts = checked
    if problem.noise_scale:
        usual = np.median(_log_density(problem, problem.sample_informative(np.random.default_rng(0), 256)))
        check_convergence(parts, _log_density(problem, grid.nodes), usual, width)
    if not problem.has_walls:
        return float(parts.sum())
    walls = problem.breakpoints(REACH)[0][[0, -1], None]
    outward = _stencil(problem, walls, 0).slope() * np.array([[-1], [1]])
    flow = np.exp(power * _log_density(problem, walls)) * _gain(problem.posterior(walls), outward, k)
    return float(parts.sum() + wall_pull(dimension) * flow.sum())


@np.errstate(all="ignore")  # A user's methods are asked outside the support.
def _by_draws(problem: Problem, width: int, dimension: int, k: int, shape: Shape) -> Limit:
    """From `posterior` and `density` alone."""
    power = 1 - 2 / dimension

    def posterior(points: Floats) -> Floats:
        values = np.asarray(problem.posterior(points), float)
        return np.where(values < _LEAST_POSTERIOR, 0, values)

    nodes = Nodes(problem, width, power, shape)
    here = posterior(nodes.wrapped(nodes.points))
    drift, outflow = np.zeros_like(here), np.zeros(len(here))
    for stencil in itertools.starmap(_Stencil, nodes.stencils(posterior)):
        # Not across the cut at the least posterior.
        nodes.is_known &= ((stencil.posteriors == 0) == (here == 0)).all(axis=(0, 2))
        drift += stencil.drift()
        if shape.has_walls:
            outflow += stencil.outflow(k, power)
    known = nodes.is_known
    inner = -np.exp(power * nodes.log_densities[known]) * _gain(here[known], drift[known], k)
    return nodes.integral(inner + wall_pull(dimension) * outflow[known])


def jump_note(problem: Problem) -> str:
    return "the target's mean jumps" if problem.is_regression else "the posterior jumps"


def roughness(problem: Problem, n_features: int, shape: Shape) -> str | None:
    """Why the smoothness that the law assumes fails, if it does."""
    if shape.target_jumps:
        return f"{jump_note(problem)}, so the excess falls as M^(-1/n)"
    if shape.noise_jumps:
        return "the target's variance jumps"
    if shape.density_jumps:
        return "the density jumps"
    return getattr(unwrap(problem, n_features)[0], "roughness", None)


def find_coefficient(problem: Problem, n_features: int, k: int, p: float, shape: Shape) -> Limit:
    """With a standard error, which is zero if quadrature passed its checks."""
    core, width = unwrap(problem, n_features)
    dimension = problem.intrinsic_dimension(n_features)
    if reason := roughness(problem, n_features, shape):
        raise NoCoefficientError(f"No coefficient exists: {reason}.")
    if shape.is_flat and not shape.noise_varies:
        return Limit(0.0, 0.0)
    scales, power = noise_scales(problem, n_features), 1 - 2 / dimension
    if scales and power <= 0:  # The integral has a factor of their density to this power.
        raise NoCoefficientError("No coefficient exists: the tails dominate.")
    if not (knows_target(core) and core.provides("density")) or core.intrinsic_dimension(width) < width:
        raise ValueError(
            f"The coefficient needs a problem with a {target_method(core)}, and a density over all its features."
        )
    if p != 2 and (shape.has_walls or dimension < n_features):
        raise ValueError("With walls or an embedding, the coefficient is known only for Euclidean distance.")
    exact = _by_quadrature(core, dimension, k) if isinstance(core, ProductProblem) else None
    if exact is not None:
        integral = Limit(exact, 0.0)
    else:
        if isinstance(core, ProductProblem) and core.noise_scale:
            width = core.n_informative
        else:
            scales = scales[: len(scales) - len(noise_scales(core, width))]  # Its density holds its own.
        if width > MOST_DRAWN_FEATURES and type(core) is not RegressionTorus:
            raise ValueError(
                f"The coefficient is found for up to {MOST_DRAWN_FEATURES} informative features."
            )
        if core.is_regression:
            integral = coefficient_integral(core, width, dimension, shape)
        else:
            integral = _by_draws(core, width, dimension, k, shape)
    factor = neighbor_spread(dimension, k, p)
    if (
        core.is_regression
    ):  # The neighbours' directions are independent, so their mean has a k-th of the variance.
        factor /= k
    for scale in scales:
        factor *= (2 * np.pi * scale**2) ** (1 / dimension) / math.sqrt(power)
    if core.period:  # Wrappers add uniform features.
        factor *= core.period ** (2 / dimension * (dimension - unwrap(problem, n_features)[1]))
    return integral.times(factor)


def coefficient(problem: Problem, n_features: int, n_neighbors: int = 1, p: float = 2.0) -> float:
    """The coefficient a in the law P_M = P_inf + a M^(-2/n), for M references in n dimensions.

    This is the paper's Theorem 3 for any k, classes and Minkowski power, with the wall term that it omits.
    For a numeric target it is that theorem's twin for the mean squared error. It is found by quadrature for a
    built-in problem with up to three informative features, and otherwise by draws from the problem's own methods,
    to about 1%.

    Parameters
    ----------
    problem : Problem
        A built-in problem, or your own.
    n_features : int
        The dimension n.
    n_neighbors : int
        The k of the rule.
    p : float
        The Minkowski power of the distance.

    Returns
    -------
    float
        The coefficient, which may be zero or negative.

    Raises
    ------
    NoCoefficientError
        If none exists: where the integral diverges, as for `GaussianPair` at n <= 2, or the problem is not smooth.
    ValueError
        If one may exist but is out of reach.

    Examples
    --------
    >>> from nnscale_dask.problems import Cube
    >>> round(coefficient(Cube(), n_features=1), 6)
    1.5
    """
    check_counts(n_features=n_features, n_neighbors=n_neighbors)
    return find_coefficient(problem, n_features, n_neighbors, p, shape_of(problem, n_features)).value


def is_unbiased_at_the_boundary(problem: Problem, n_features: int) -> bool:
    """Whether smoothing leaves the Bayes boundary in place, as on a problem that is symmetric about it."""
    core, _ = unwrap(problem, n_features)
    if not isinstance(core, ProductProblem) or core.n_informative > 1:
        return False
    stencil = _stencil(core, decision_boundaries(core, core.breakpoints(REACH)[0])[:, None], 0)
    rivals = np.argsort(stencil.posteriors[2], axis=1)[:, -2:]
    drifts, slopes = (
        np.diff(np.take_along_axis(values, rivals, axis=1)) for values in (stencil.drift(), stencil.slope())
    )
    return bool((abs(drifts) <= 1e-6 * slopes**2).all())


def sample_size(coefficient: float, excess: float, n_features: int) -> float:
    """The number of references M at which the law's leading term, a M^(-2/n), falls to `excess`.

    Parameters
    ----------
    coefficient : float
        The law's a. Its sign is ignored.
    excess : float
        How far above its limit the error may stay.
    n_features : int
        The dimension n.

    Returns
    -------
    float
        (abs(a) / excess)^(n/2), not rounded.

    Examples
    --------
    >>> import nnscale_dask as nn
    >>> round(nn.theory.sample_size(0.2, excess=0.01, n_features=4))
    400
    """
    check_counts(n_features=n_features)
    if not excess > 0:
        raise ValueError(f"excess must be above 0, but got {excess}.")
    with np.errstate(over="ignore"):
        return float(np.float64(abs(coefficient) / excess) ** (n_features / 2))
