"""Estimators of the mean integrated squared error of a density estimate."""

import math
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy import special

from ..kernels.runtime.jit import Floats
from ..kernels.search.topk import NO_ROWS
from ..rules import NeighborRule, ParzenRule
from ..theory.coefficients import log_ball_volume
from ..theory.mise import window_overlap
from .cell import Cell
from .draws import Draws
from .search import nearest_in_sets
from .window_votes import window_of

_WIDE_SHARE = 0.2
_MASS_POWERS = 4
_REFERENCES_PER_PROBE = 8  # Their part of a control's noise is then small.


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
    assert isinstance(cell.rule, NeighborRule)
    return (cell.n_neighbors - (cell.rule.numerator == "k-1")) / cell.n_samples / ball_volumes(cell, radii)


def _ball_masses(cell: Cell, probes: Probes, radii: Floats, rng: np.random.Generator) -> Floats:
    """Independent and unbiased estimates, as (estimate, probe), each from a mirrored pair of points in the ball."""
    offsets = rng.standard_normal((cell.n_features + 2, _MASS_POWERS * len(radii)))
    offsets = offsets[:-2] * (np.tile(radii, _MASS_POWERS) / np.sqrt(np.einsum("ij,ij->j", offsets, offsets)))
    densities = _mirrored_density(cell, np.tile(probes.points.T, _MASS_POWERS).T, offsets.T)
    if period := cell.problem.period:
        densities *= abs(offsets).max(axis=0) <= period / 2
    return densities.reshape(_MASS_POWERS, -1) * ball_volumes(cell, radii)


def _centred_powers(estimates: Floats, k: int, size: int) -> list[Floats]:
    """Of u, the ball's mass over its mean, less one: estimates of u, u^2, ..., each less its exact mean."""
    products = [
        np.ones(estimates.shape[1]),
        *np.zeros(estimates.shape),
    ]  # Summed over all j distinct estimates.
    for estimate in estimates * (size + 1) / k - 1:
        for j in range(_MASS_POWERS, 0, -1):
            products[j] = products[j] + products[j - 1] * estimate
    moments = np.cumprod([1, *((k + i) * (size + 1) / (k * (size + 1 + i)) for i in range(_MASS_POWERS))])
    return [
        products[j] / math.comb(_MASS_POWERS, j) - np.diff(moments, j)[0] for j in range(1, _MASS_POWERS + 1)
    ]


def _mass_controls(cell: Cell, probes: Probes, radii: Floats, rng: np.random.Generator) -> Floats:
    """The ball's true mass is Beta(k, M - k + 1) wherever it lies, so these have mean zero.

    Its powers mimic the squared error where the density is flat, and the rest its product with the bias.
    """
    if cell.rule.p != 2:
        return np.zeros((1, len(radii)))
    mass, *powers = _centred_powers(_ball_masses(cell, probes, radii, rng), cell.n_neighbors, cell.n_samples)
    heights = [probes.density**power * probes.weights for power in (2, 1, 3)]
    return np.array([power * heights[0] for power in powers] + [mass * height for height in heights])


def _place_controls(cell: Cell, probes: Probes, references: Floats) -> Floats:
    """Per set: the integrals of p, p^1.5, p^2 and p^3 by the probes, less the same by the reference points."""
    n_sets = len(references)
    some = references[:, : _REFERENCES_PER_PROBE * cell.n_queries]
    at_references = density_at(cell, some.reshape(-1, cell.n_features)).reshape(n_sets, -1)
    at_probes, weights = probes.density.reshape(n_sets, -1), probes.weights.reshape(n_sets, -1)
    return np.array(
        [
            np.mean(at_probes**power * at_probes * weights, axis=1) - np.mean(at_references**power, axis=1)
            for power in (0, 0.5, 1, 2)
        ]
    )


def _squared_errors(cell: Cell, probes: Probes, radii: Floats) -> Floats:
    return (neighbor_density(cell, radii) - probes.density) ** 2 * probes.weights


def neighbor_errors(cell: Cell, probes: Probes, radii: Floats, rng: np.random.Generator) -> Floats:
    """For a set in chunks, whose controls are not tuned. In more dimensions a ball is seldom flat."""
    weight = 1 if cell.n_features <= 2 else 0.5 if cell.n_features <= 4 else 0
    return _squared_errors(cell, probes, radii) - weight * _mass_controls(cell, probes, radii, rng)[0]


def errors_and_controls(cell: Cell, draws: Draws) -> tuple[Floats, Floats]:
    """Of a block's sets, as (set,) and (set, control)."""
    references, n_sets = draws.references(), cell.sets_per_block
    probes = draw_probes(cell, n_sets * cell.n_queries, draws.rng)
    radii = nearest_in_sets(cell, references.reshape(-1, cell.n_features), probes.points, NO_ROWS)[0][:, -1]
    of_mass = _mass_controls(cell, probes, radii, draws.rng).reshape(-1, n_sets, cell.n_queries).mean(axis=2)
    controls = np.vstack([of_mass, _place_controls(cell, probes, references)])
    return _squared_errors(cell, probes, radii).reshape(n_sets, -1).mean(axis=1), controls.T


def neighbor_density_error(cell: Cell, draws: Draws) -> Floats:
    errors, controls = errors_and_controls(cell, draws)
    return errors - controls @ cell.controls if cell.controls else errors


def _mirrored_density(cell: Cell, points: Floats, steps: Floats) -> Floats:
    return (density_at(cell, points + steps) + density_at(cell, points - steps)) / 2


def window_density_error(cell: Cell, draws: Draws) -> Floats:
    """A Parzen estimate is linear in its sample, so the reference set integrates out.

    MISE = E[p(x + y + z) (1 - 1/M) - 2 p(x + z) + p(x)] + integral(K^2) / M, for x from p, and y and z from
    the window. With y and z mirrored, the noise of the first three orders in h cancels.
    """
    assert isinstance(cell.rule, ParzenRule)
    count, rng, shape = cell.sets_per_block * cell.n_queries, draws.rng, window_of(cell)
    points = np.asfortranarray(cell.problem.sample_points(rng, count, cell.n_features))
    mirrored = partial(_mirrored_density, cell, points)
    if cell.rule.window == "gaussian":  # The sum of two is one of a larger width.
        steps = cell.bandwidth * rng.standard_normal(points.shape[::-1]).T
        once, twice = mirrored(steps), mirrored(math.sqrt(2) * steps)
        overlap = float(window_overlap(cell.bandwidth, cell.n_features, cell.problem.period))
    else:
        first, second = shape.draw(rng, count), shape.draw(rng, count)
        once = (mirrored(first) + mirrored(second)) / 2
        twice = (mirrored(first + second) + mirrored(first - second)) / 2
        mean_height = 1 if cell.rule.window == "hypercube" else 4 / (cell.n_features + 4)
        overlap = mean_height * math.exp(-shape.log_volumes()[0])
    scores = twice - 2 * once + density_at(cell, points) + (overlap - twice) / cell.n_samples
    return scores.reshape(cell.sets_per_block, -1).mean(axis=1)
