"""What a problem's own methods show of its shape: jumps, walls and tails. They decide which law can hold."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ..problems.base import Floats, Problem, ProductProblem
from ..problems.wrappers import Embedded, NoiseFeatures
from .quadrature import unwrap

_N_SEGMENTS = 256
_N_HALVINGS = 36  # A smooth function then changes by nothing that could be taken for a jump.
_SMALLEST_JUMP = 1e-3
_FAR = (
    6  # Times a sampled point's distance from the centre. Gaussian densities have not yet underflowed there.
)


class Shape(NamedTuple):
    """Of the innermost problem, and of the noise that is added to it."""

    is_flat: bool  # The posterior, or a numeric target's mean, is the same everywhere.
    target_jumps: bool  # The posterior, or that mean.
    noise_varies: bool  # A numeric target's variance.
    noise_jumps: bool
    density_jumps: bool  # Within the support.
    has_walls: bool  # The density drops to zero from a finite value.
    has_tails: bool  # Or may have: without a density, nothing rules them out.


def _largest_jump(function: Callable[[Floats], Floats], starts: Floats, ends: Floats) -> float:
    """Halve each segment towards the side on which (point, value) changes more. NaN marks no value."""
    first, last = function(starts), function(ends)
    for _ in range(_N_HALVINGS):
        middles = (starts + ends) / 2
        middle = function(middles)
        is_left = np.nan_to_num(abs(middle - first)).max(axis=1) >= np.nan_to_num(abs(last - middle)).max(
            axis=1
        )
        is_left = is_left[:, None]
        starts, first = np.where(is_left, starts, middles), np.where(is_left, first, middle)
        ends, last = np.where(is_left, middles, ends), np.where(is_left, middle, last)
    return float(np.nan_to_num(abs(last - first)).max())


def noise_scales(problem: Problem, n_features: int) -> list[float]:
    """The standard deviation of each normal noise feature."""
    if isinstance(problem, NoiseFeatures | Embedded):
        added = [problem.scale] if isinstance(problem, NoiseFeatures) and not problem.period else []
        return added * (n_features - problem.n_inner) + noise_scales(problem.problem, problem.n_inner)
    if isinstance(problem, ProductProblem) and problem.noise_scale:
        return [problem.noise_scale] * (n_features - problem.n_informative)
    return []


@np.errstate(all="ignore")  # A user's methods are asked outside the support.
def shape_of(problem: Problem, n_features: int) -> Shape:
    core, width = unwrap(problem, n_features)
    points = np.asarray(core.sample_points(np.random.default_rng(0), 2 * _N_SEGMENTS, width), float)
    starts, ends = np.split(points, 2)
    knows_density = core.provides("density")

    def inside(values: Floats, where: Floats) -> Floats:
        return (
            np.where(np.asarray(core.density(where))[:, None] > 0, values, np.nan)
            if knows_density
            else values
        )

    def varies_and_jumps(function: Callable[[Floats], Floats]) -> tuple[bool, bool]:
        """Numbers have any scale, so a jump is judged against their spread."""
        values = np.asarray(function(points), float)
        if np.ptp(values) <= 1e-14 * abs(values).max():
            return False, False
        jump = _largest_jump(
            lambda where: inside(np.asarray(function(where), float)[:, None], where), starts, ends
        )
        return True, bool(jump > _SMALLEST_JUMP * values.std())

    is_flat = target_jumps = noise_varies = noise_jumps = density_jumps = has_walls = False
    if core.is_regression and core.provides("target_mean"):
        mean_varies, target_jumps = varies_and_jumps(core.target_mean)
        noise_varies, noise_jumps = varies_and_jumps(core.target_variance)
        is_flat = not mean_varies
    if core.provides("posterior"):
        is_flat = bool(np.ptp(core.posterior(points), axis=0).max() < 1e-14)
        jump = _largest_jump(lambda where: inside(np.asarray(core.posterior(where)), where), starts, ends)
        target_jumps = jump > _SMALLEST_JUMP
    has_tails = not core.period
    if knows_density:
        usual = np.median(core.density(points))

        def relative_density(where: Floats) -> Floats:
            return np.asarray(core.density(where))[:, None] / usual

        jump = _largest_jump(lambda where: inside(relative_density(where), where), starts, ends)
        density_jumps = jump > _SMALLEST_JUMP
        if not core.period:
            far = points.mean(axis=0) + _FAR * (points - points.mean(axis=0))
            has_walls = _largest_jump(relative_density, points, far) > _SMALLEST_JUMP
            middle = (points.min(axis=0) + points.max(axis=0)) / 2
            is_beyond = (abs(far - middle) > np.ptp(points, axis=0)).any(axis=1)
            has_tails = not has_walls or bool(np.any(np.asarray(core.density(far))[is_beyond] > 0))
    return Shape(
        is_flat,
        target_jumps,
        noise_varies,
        noise_jumps,
        density_jumps,
        has_walls,
        has_tails or bool(noise_scales(problem, n_features)),
    )
