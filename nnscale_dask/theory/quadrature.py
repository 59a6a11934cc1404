"""Quadrature over a problem's informative features."""

from functools import reduce

import numpy as np
from scipy import special

from ..problems.base import Floats, Problem, ProductProblem
from ..problems.wrappers import Wrapper

REACH = 9.0  # Standard deviations; the mass beyond is below 1e-18.
_ORDERS = {1: 32, 2: 16, 3: 5}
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


def _with_decision_boundaries(problem: ProductProblem, edges: Floats) -> Floats:
    """Add the places where the likeliest class changes: losses have a kink or a steep step there."""

    def likeliest(positions: Floats) -> np.ndarray:
        return problem.log_joint(positions[:, None]).argmax(axis=0)

    grid = panels(edges, 16)[0]
    changes = np.flatnonzero(np.diff(likeliest(grid)))
    low, high = grid[changes], grid[changes + 1]
    for _ in range(50):
        middle = (low + high) / 2
        same = likeliest(middle) == likeliest(low)
        low, high = np.where(same, middle, low), np.where(same, high, middle)
    nearby = low[:, None] + np.ptp(edges) * np.array([-1e-2, -1e-3, 0, 1e-3, 1e-2])
    return np.union1d(edges, nearby.clip(edges[0], edges[-1]))


def informative_nodes(problem: Problem, reach: float = REACH) -> tuple[Floats, Floats] | None:
    """Nodes (n_nodes, n_informative) and their volumes, or None if quadrature is out of reach."""
    if not isinstance(problem, ProductProblem) or problem.n_informative not in _ORDERS:
        return None
    edges = list(problem.breakpoints(reach))
    if problem.n_informative == 1:
        edges = [_with_decision_boundaries(problem, edges[0])]
    nodes, weights = zip(*(panels(axis, _ORDERS[len(edges)]) for axis in edges), strict=True)
    if np.prod([len(axis) for axis in nodes]) > _MOST_NODES:
        return None
    grid = np.stack(np.meshgrid(*nodes, indexing="ij"), axis=-1)
    return grid.reshape(-1, len(edges)), reduce(np.multiply.outer, weights).ravel()
