"""The coefficient a of P_M ~ P_inf + a M^(-2/n). docs/theory.md has the formulas."""

import math

import numpy as np
from scipy import special

from ..problems.base import Floats, Problem, ProductProblem
from ..problems.wrappers import Embedded, NoiseFeatures
from .election import elect_slope
from .limits import check_counts
from .quadrature import REACH, informative_nodes, unwrap

_OFFSETS = (-2, -1, 0, 1, 2)
_FIRST = np.array([1, -8, 0, 8, -1]) / 12
_SECOND = np.array([-1, 16, -30, 16, -1]) / 12


class NoCoefficientError(ValueError):
    """The law's coefficient does not exist for this problem and dimension."""


def log_ball_volume(dimension: int, power: float = 2.0) -> float:
    """Of the unit Minkowski ball."""
    return dimension * (math.log(2) + math.lgamma(1 + 1 / power)) - math.lgamma(1 + dimension / power)


def _neighbor_spread(dimension: int, k: int, power: float) -> float:
    """The mean square of one coordinate of a neighbour's offset, where M p(x) = 1."""
    in_unit_ball = 1 / 3
    if power < math.inf:
        in_unit_ball = special.poch(1 / power, 2 / power) / special.poch(1 + dimension / power, 2 / power)
    volume = math.exp(log_ball_volume(dimension, power) * 2 / dimension)
    return in_unit_ball * special.poch(k + 1, 2 / dimension) / volume


def _derivatives(problem: ProductProblem, nodes: Floats, axis: int) -> tuple[Floats, Floats, Floats]:
    """d eta, d^2 eta and d ln p along one feature, by five-point differences."""
    step = 2e-3 * np.median(np.diff(problem.breakpoints(REACH)[axis]))
    shifted = [nodes + offset * step * np.eye(nodes.shape[1])[axis] for offset in _OFFSETS]
    posteriors = np.array([problem.posterior(points) for points in shifted])
    posteriors -= posteriors[2]
    log_densities = [special.logsumexp(problem.log_joint(points), axis=0) for points in shifted]
    return (
        np.einsum("s,sij->ij", _FIRST, posteriors) / step,
        np.einsum("s,sij->ij", _SECOND, posteriors) / step**2,
        np.einsum("s,si->i", _FIRST, log_densities)[:, None] / step,
    )


def _gain(problem: ProductProblem, nodes: Floats, direction: Floats, k: int, density_power: float) -> Floats:
    """p^(1-2/n) times the rise in accuracy as the neighbours' posterior moves along `direction`."""
    posterior = problem.posterior(nodes)
    weight = np.exp(density_power * special.logsumexp(problem.log_joint(nodes), axis=0))
    return weight * np.sum(posterior * elect_slope(posterior, direction, k), axis=1)


def obstacle(problem: Problem, n_features: int) -> str | None:
    """Why the law cannot hold for this problem, if that is known."""
    core, _ = unwrap(problem, n_features)
    if not isinstance(core, ProductProblem):
        return None
    if core.roughness:
        return core.roughness
    if has_tails(problem, n_features) and problem.intrinsic_dimension(n_features) <= 2 and not _is_flat(core):
        return "the Gaussian tails dominate at n <= 2"
    return None


def has_tails(problem: Problem, n_features: int) -> bool:
    return bool(
        _noise_scales(problem, n_features) or getattr(unwrap(problem, n_features)[0], "noise_scale", None)
    )


def _is_flat(problem: ProductProblem) -> bool:
    points = problem.sample_points(np.random.default_rng(0), 64, problem.n_informative)
    return bool(np.ptp(problem.posterior(points), axis=0).max() < 1e-14)


def _noise_scales(problem: Problem, n_features: int) -> list[float]:
    """The standard deviation of each normal noise feature."""
    if isinstance(problem, NoiseFeatures | Embedded):
        added = [problem.scale] if isinstance(problem, NoiseFeatures) and not problem.period else []
        return added * (n_features - problem.n_inner) + _noise_scales(problem.problem, problem.n_inner)
    if isinstance(problem, ProductProblem) and problem.noise_scale:
        return [problem.noise_scale] * (n_features - problem.n_informative)
    return []


def coefficient(problem: Problem, n_features: int, n_neighbors: int = 1, p: float = 2.0) -> float:
    """The paper's Theorem 3 for any k, classes and Minkowski power, with the wall term it omits.

    The result may be zero or negative.

    Raises
    ------
    NoCoefficientError
        If none exists: for Gaussians at n <= 2, and for problems that are not smooth.
    ValueError
        If one may exist but is out of reach of quadrature.

    Examples
    --------
    >>> from nnscale_dask.problems import Cube
    >>> round(coefficient(Cube(), n_features=1), 6)
    1.5
    """
    check_counts(n_features=n_features, n_neighbors=n_neighbors)
    if reason := obstacle(problem, n_features):
        raise NoCoefficientError(f"No coefficient exists: {reason}.")
    core, _ = unwrap(problem, n_features)
    dimension = problem.intrinsic_dimension(n_features)
    density_power = 1 - 2 / dimension
    grid = informative_nodes(core, REACH / math.sqrt(max(density_power, 1 / 3)))
    if grid is None or not isinstance(core, ProductProblem):
        raise ValueError("The coefficient needs a ProductProblem with up to three informative features.")
    if p != 2 and (core.has_walls or dimension < n_features):
        raise ValueError("With walls or an embedding, the coefficient is known only for Euclidean distance.")
    if _is_flat(core):
        return 0.0
    nodes, volumes = grid
    derivatives = (_derivatives(core, nodes, axis) for axis in range(core.n_informative))
    drift = sum(slope * log_slope + curvature / 2 for slope, curvature, log_slope in derivatives)
    total = -np.sum(volumes * _gain(core, nodes, np.asarray(drift), n_neighbors, density_power))
    if core.has_walls:
        walls = core.breakpoints(REACH)[0][[0, -1], None]
        outward = _derivatives(core, walls, 0)[0] * np.array([[-1], [1]])
        pull = dimension / 2 * (2 ** (2 / dimension) - 1)
        total += pull * _gain(core, walls, outward, n_neighbors, density_power).sum()
    for scale in _noise_scales(problem, n_features):
        total *= (2 * np.pi * scale**2) ** (1 / dimension) / math.sqrt(density_power)
    return float(_neighbor_spread(dimension, n_neighbors, p) * total)


def sample_size(coefficient: float, excess: float, n_features: int) -> float:
    """The M at which the leading term falls to `excess`: (|a| / excess)^(n/2)."""
    check_counts(n_features=n_features)
    if not excess > 0:
        raise ValueError(f"excess must be above 0, but got {excess}.")
    with np.errstate(over="ignore"):
        return float(np.float64(abs(coefficient) / excess) ** (n_features / 2))
