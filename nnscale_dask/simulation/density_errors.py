"""Estimators of the mean integrated squared error of a density estimate."""

import math
from typing import NamedTuple

import numpy as np
from scipy import special

from ..core.jit import Floats
from ..core.topk import NO_ROWS
from ..theory.coefficients import log_ball_volume
from ..theory.mise import window_overlap
from .cell import Cell
from .search import nearest_in_sets

_WIDE_SHARE = 0.2


class Probes(NamedTuple):
    """Places to compare an estimate with the truth: mean(weight * error^2) is the integral."""

    points: Floats
    density: Floats
    weights: Floats


def density_at(cell: Cell, points: Floats) -> Floats:
    period = cell.problem.period
    return np.asarray(cell.problem.density(points - period * np.floor(points / period) if period else points))


def draw_probes(cell: Cell, count: int, rng: np.random.Generator) -> Probes:
    """Mostly from the density; some from a Cauchy law, since an estimate spills far past the support."""
    n_features, period = cell.n_features, cell.problem.period
    if period:
        points = rng.uniform(0, period, (count, n_features))
        return Probes(points, density_at(cell, points), np.full(count, period**n_features))
    guide = np.asarray(cell.problem.sample_points(rng, 256, n_features))
    centre, scale = guide.mean(axis=0), 1.5 * guide.std(axis=0)
    points = np.array(cell.problem.sample_points(rng, count, n_features), float)
    wide = np.flatnonzero(rng.random(count) < _WIDE_SHARE)
    points[wide] = centre + scale * rng.standard_normal((len(wide), n_features)) / abs(
        rng.standard_normal((len(wide), 1))
    )
    offsets, half = (points - centre) / scale, (n_features + 1) / 2
    log_cauchy = (
        special.gammaln(half)
        - np.log(scale).sum()
        - half * np.log(np.pi * (1 + np.einsum("ij,ij->i", offsets, offsets)))
    )
    density = density_at(cell, points)
    return Probes(points, density, 1 / ((1 - _WIDE_SHARE) * density + _WIDE_SHARE * np.exp(log_cauchy)))


def ball_volumes(cell: Cell, radii: Floats) -> Floats:
    return np.exp(log_ball_volume(cell.n_features, cell.rule.p) + cell.n_features * np.log(radii))


def neighbor_density(cell: Cell, radii: Floats) -> Floats:
    return (cell.n_neighbors - 1) / cell.n_samples / ball_volumes(cell, radii)


def _ball_mass_control(cell: Cell, probes: Probes, radii: Floats, rng: np.random.Generator) -> Floats:
    """Has mean zero, and mimics the squared error where the density is flat.

    The ball's true mass is Beta(k, M - k + 1), and two mirrored pairs of points in it estimate that mass twice.
    """
    k, size, period = cell.n_neighbors, cell.n_samples, cell.problem.period
    product = np.ones(len(radii))
    for _ in range(2):
        offsets = rng.standard_normal((cell.n_features + 2, len(radii)))
        offsets = (offsets[:-2] * radii / np.sqrt((offsets * offsets).sum(axis=0))).T
        mean_density = (
            density_at(cell, probes.points + offsets) + density_at(cell, probes.points - offsets)
        ) / 2
        if period:
            mean_density *= abs(offsets).max(axis=1) <= period / 2
        product *= mean_density * ball_volumes(cell, radii) * (size + 1) / k - 1
    return probes.density**2 * (product - ((k + 1) * (size + 1) / (k * (size + 2)) - 1))


def neighbor_errors(cell: Cell, probes: Probes, radii: Floats, rng: np.random.Generator) -> Floats:
    squares = (neighbor_density(cell, radii) - probes.density) ** 2
    # In more dimensions a ball is seldom flat, and the control adds more noise than it takes.
    if cell.rule.p == 2 and cell.n_features <= 4:
        squares -= (1 if cell.n_features <= 2 else 0.5) * _ball_mass_control(cell, probes, radii, rng)
    return squares * probes.weights


def neighbor_density_error(cell: Cell, rng: np.random.Generator) -> Floats:
    points = cell.problem.sample_points(rng, cell.sets_per_block * cell.n_samples, cell.n_features)
    probes = draw_probes(cell, cell.sets_per_block * cell.n_queries, rng)
    radii = nearest_in_sets(cell, points, probes.points, NO_ROWS)[0][:, -1]
    return neighbor_errors(cell, probes, radii, rng).reshape(cell.sets_per_block, -1).mean(axis=1)


def window_density_error(cell: Cell, rng: np.random.Generator) -> Floats:
    """A Parzen estimate is linear in its sample, so the reference set integrates out.

    MISE = E[p(x + sqrt(2) h z) (1 - 1/M) - 2 p(x + h z) + p(x)] + integral(K^2) / M, for x from p and
    normal z. With z mirrored, the noise of the first three orders in h cancels.
    """
    points = np.asfortranarray(
        cell.problem.sample_points(rng, cell.sets_per_block * cell.n_queries, cell.n_features)
    )
    steps = cell.bandwidth * rng.standard_normal(points.shape[::-1]).T
    once, twice = (
        (density_at(cell, points + step) + density_at(cell, points - step)) / 2
        for step in (steps, math.sqrt(2) * steps)
    )
    variance = (window_overlap(cell.bandwidth, cell.n_features, cell.problem.period) - twice) / cell.n_samples
    return (
        (twice - 2 * once + density_at(cell, points) + variance).reshape(cell.sets_per_block, -1).mean(axis=1)
    )
