"""Quadrature over a problem's informative features, which is believed only if it passes its own checks."""

from collections.abc import Callable
from functools import reduce
from typing import NamedTuple

import numpy as np
from scipy import special

from ..problems.base import Floats, Problem, ProductProblem, log_normal_density
from ..problems.gaussian import GaussianMixture
from ..problems.wrappers import Wrapper

REACH = 9.0  # Standard deviations; the mass beyond is below 1e-18.
# By the number of informative features, the coarse rule and the fine one that it is checked against.
_ORDERS = {1: (24, 32), 2: (12, 16), 3: (4, 5)}
_STEPS = {2: (0.16, 0.11), 3: (0.5, 0.36)}  # In standard deviations.
_ROUNDING = 1e-9  # Of an integral of second differences whose true value is zero.
_MOST_NODES = 2_000_000


def unwrap(problem: Problem, n_features: int) -> tuple[Problem, int]:
    """The innermost problem and its dimension. Wrappers do not change the law of the posterior."""
    while isinstance(problem, Wrapper):
        n_features, problem = problem.n_inner, problem.problem
    return problem, n_features


def panels(edges: Floats, order: int) -> tuple[Floats, Floats]:
    """Gauss-Legendre nodes and weights on each interval between `edges`."""
    nodes, weights = special.roots_sh_legendre(order)
    widths = np.diff(edges)[:, None]
    return (edges[:-1, None] + widths * nodes).ravel(), (widths * weights).ravel()


def decision_boundaries(problem: ProductProblem, edges: Floats) -> Floats:
    """The places on its one informative feature where the likeliest class changes."""

    def likeliest(positions: Floats) -> np.ndarray:
        return problem.log_joint(positions[:, None]).argmax(axis=0)

    grid = panels(edges, 16)[0]
    changes = np.flatnonzero(np.diff(likeliest(grid)))
    low, high = grid[changes], grid[changes + 1]
    for _ in range(50):
        middle = (low + high) / 2
        same = likeliest(middle) == likeliest(low)
        low, high = np.where(same, middle, low), np.where(same, high, middle)
    return low


def _with_decision_boundaries(problem: ProductProblem, edges: Floats) -> Floats:
    """Losses have a kink or a steep step there."""
    nearby = decision_boundaries(problem, edges)[:, None] + np.ptp(edges) * np.array(
        [-1e-2, -1e-3, 0, 1e-3, 1e-2]
    )
    return np.union1d(edges, nearby.clip(edges[0], edges[-1]))


class Grid(NamedTuple):
    nodes: Floats  # (node, informative feature)
    volumes: Floats


def _on_panels(problem: ProductProblem, reach: float, order: int) -> Grid | None:
    edges = list(problem.breakpoints(reach))
    if problem.n_informative == 1:
        edges = [_with_decision_boundaries(problem, edges[0])]
    nodes, weights = zip(*(panels(axis, order) for axis in edges), strict=True)
    if np.prod([len(axis) for axis in nodes]) > _MOST_NODES:
        return None
    grid = np.stack(np.meshgrid(*nodes, indexing="ij"), axis=-1)
    return Grid(grid.reshape(-1, len(edges)), reduce(np.multiply.outer, weights).ravel())


def _around_components(problem: GaussianMixture, reach: float, step: float) -> Grid | None:
    """An even grid in each component's own axes, so that no correlation or scale matters.

    Each grid takes its component's share of the integrand. For smooth ones the error falls geometrically.
    """
    weights, means, covariances, _ = problem.components
    width = problem.n_informative
    axis = step * np.arange(-(reach // step), reach // step + 1)
    standard = np.stack(np.meshgrid(*[axis] * width, indexing="ij"), axis=-1).reshape(-1, width)
    standard = standard[(standard**2).sum(axis=1) <= reach**2]
    if len(standard) * len(weights) > _MOST_NODES:
        return None
    roots = np.linalg.cholesky(covariances)
    nodes = (means[:, None] + np.einsum("ij,ckj->cik", standard, roots)).reshape(-1, width)
    log_masses = np.log(weights * step**width)[:, None] + log_normal_density(standard, 1.0)
    return Grid(nodes, np.exp(log_masses.ravel() - special.logsumexp(problem.log_joint(nodes), axis=0)))


def _holds_the_mass(problem: ProductProblem, grid: Grid, tolerance: float) -> bool:
    """A mixture's grids hold the whole mass by design, but each class's only if they resolve one another."""
    masses = np.einsum("ci,i->c", np.exp(problem.log_joint(grid.nodes)), grid.volumes)
    if type(problem) is GaussianMixture:
        weights, _, _, classes = problem.components
        return bool(abs(masses - np.bincount(classes, weights)).max() <= tolerance)
    return bool(abs(masses.sum() - 1) <= tolerance)


def grids(problem: Problem, reach: float) -> tuple[Grid, Grid] | None:
    """A coarse and a fine one, or None if quadrature is out of reach."""
    if not isinstance(problem, ProductProblem) or problem.n_informative not in _ORDERS:
        return None
    if type(problem) is GaussianMixture and problem.n_informative in _STEPS:
        coarse, fine = (_around_components(problem, reach, step) for step in _STEPS[problem.n_informative])
    else:
        coarse, fine = (_on_panels(problem, reach, order) for order in _ORDERS[problem.n_informative])
    return None if coarse is None or fine is None else (coarse, fine)


def integrate(
    problem: Problem, integrand: Callable[[Floats], Floats], tolerance: float, reach: float = REACH
) -> tuple[Grid, Floats] | None:
    """The fine grid and each node's part of the integral, or None if the mass or a coarser grid disagrees.

    `tolerance` is relative to the integral of the integrand's size.
    """
    if (pair := grids(problem, reach)) is None:
        return None
    assert isinstance(problem, ProductProblem)
    coarse, fine = (grid.volumes * integrand(grid.nodes) for grid in pair)
    is_converged = abs(coarse.sum() - fine.sum()) <= tolerance * abs(fine).sum() + _ROUNDING
    return (pair[1], fine) if is_converged and _holds_the_mass(problem, pair[1], tolerance) else None
