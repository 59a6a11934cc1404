"""Choosing a Parzen window's width. Every choice is in the units of the data."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from ..kernels.losses.hashes import point_hashes
from ..kernels.runtime.jit import Floats, Integers, frozen
from ..pairwise.arrays import Array, Matrix
from ..pairwise.checks import finite_points, positive_per_feature
from ..pairwise.own_window import WindowFunction, measure
from ..pairwise.ties import distinct_rows
from ..pairwise.window_index import WindowIndex, WindowShape
from ..pairwise.window_means import Levels, ValueSums

METHODS = ("cv", "scott", "silverman", "volume", "width")
_TRIAL_ROWS = 30_000
_TRIAL_QUERIES = 2000
_LAZY_VALUES, _FEWEST_ROWS = 2**23, 64
_FACTORS = 2 ** np.arange(-6, 2.1, 0.5)  # Times Scott's width.
_NORMAL_QUARTILE_RANGE = 1.349
# A density's width. No density is best served by one above 1.08 times Scott's (Terrell, 1990).
_WIDEST = 1.1
_DENSITY_FACTORS = 2 ** np.append(np.arange(-6, 0.6, 0.5), np.arange(1, 8))
_N_TRIED = 14  # The rest serve as the background.
# These two were set on normal, skewed, heavy-tailed, bimodal and contaminated samples of one and two features.
_BACKGROUND_SHARE = 0.003
_HALVING_COST = 5  # In log likelihood, which a narrower window must gain. It is paid for one halving at most.


def sample_rows(points: Matrix, *columns: Array | None) -> tuple[Any, ...]:
    """In memory: all of NumPy input, and seeded random rows of a large sparse or Dask array."""
    if isinstance(points, np.ndarray) or points.size <= _LAZY_VALUES:
        return tuple(None if array is None else np.asarray(array[:]) for array in (points, *columns))
    rows = np.sort(
        np.random.default_rng(0).choice(
            len(points), min(len(points), max(_LAZY_VALUES // points.shape[1], _FEWEST_ROWS)), replace=False
        )
    )
    sample = np.asarray(points[rows])
    suspect = np.isfinite(sample).all(axis=1).argmin()
    finite_points(sample[suspect, None], "X", rows[suspect])  # To name its row in the whole array.
    return sample, *(None if column is None else np.asarray(column[rows]) for column in columns)


def _spreads(points: Floats, weights: Floats) -> Floats | None:
    """Standard deviations, with the others' geometric mean for a constant column; None if all are constant."""
    shares, varies = weights / weights.sum(), np.ptp(points, axis=0) > 0
    if not varies.any():
        return None
    units = np.where(varies, np.ptp(points, axis=0), 1)
    scaled = (points - points[0]) / units
    scaled -= np.einsum("i,ij->j", shares, scaled)
    spreads = units * np.sqrt(
        np.einsum("i,ij,ij->j", shares, scaled, scaled) / max(1 - np.sum(shares**2), 1e-16)
    )
    return np.where(varies, spreads, np.exp(np.log(spreads[varies]).mean()))


def _robust_spreads(points: Floats, weights: Floats, deviations: Floats) -> Floats:
    """The standard deviation, or what the quartiles make of it if that is less. Equal quartiles say nothing."""
    rows = np.argsort(point_hashes(points))[:_TRIAL_ROWS]
    low, high = np.quantile(points[rows], [0.25, 0.75], axis=0, weights=weights[rows], method="inverted_cdf")
    return np.where(high > low, np.minimum(deviations, (high - low) / _NORMAL_QUARTILE_RANGE), deviations)


def _distinct(points: Floats, weights: Floats, classes: Integers) -> tuple[Floats, Floats, Integers]:
    """Copies as one weighted row, or a row would vouch for itself. The result is shuffled.

    Equal points that disagree on the class are separate draws, and stay separate rows.
    """
    _, firsts, numbers = np.unique(point_hashes(points), return_index=True, return_inverse=True)
    is_mixed = np.bincount(numbers, classes != classes[firsts][numbers]) > 0
    rows = np.append(firsts[~is_mixed], np.flatnonzero(is_mixed[numbers]))
    rows = np.random.default_rng(0).permutation(rows[np.lexsort((classes[rows], numbers[rows]))])
    return (
        points[rows],
        np.where(is_mixed[numbers], weights, np.bincount(numbers, weights)[numbers])[rows],
        classes[rows],
    )


def _left_out_sums(
    points: Floats, weights: Floats, classes: Integers, widths: Floats, factors: Floats, n_threads: int
) -> tuple[Floats, WindowShape]:
    shape = WindowShape.named("gaussian", widths, factors, points.shape[1])
    index = WindowIndex(
        frozen(points), shape, classes, int(classes.max()) + 1, weights if np.ptp(weights) else None
    )
    queries = frozen(points[:_TRIAL_QUERIES])
    return index.log_sums(queries, np.arange(len(queries)), n_threads), shape


def _density_factor(points: Floats, weights: Floats, widths: Floats, n_threads: int) -> float:
    """By leave-one-out likelihood, in which a faint background of far wider windows accounts for outliers."""
    from scipy.interpolate import CubicSpline

    varies = np.ptp(points, axis=0) > 0  # A constant column would reward ever narrower windows.
    groups, own = np.zeros(len(points), np.int64), weights[:_TRIAL_QUERIES]
    logs, shape = _left_out_sums(
        points[:, varies], weights, groups, widths[varies], _DENSITY_FACTORS, n_threads
    )
    logs, octaves = logs[..., 0] - shape.log_volumes(), np.log2(_DENSITY_FACTORS)
    is_seen = logs[:, -1] > logs.max() - 1e3  # Otherwise it lies beyond even the background.
    logs, own, scores = logs[is_seen], own[is_seen], []
    for at in range(_N_TRIED):
        is_wide = np.isin(octaves - np.ceil(octaves[at]), np.arange(2, 8))
        background = special.logsumexp(logs[:, is_wide], axis=1, b=_BACKGROUND_SHARE / is_wide.sum())
        mixed = np.logaddexp(logs[:, at], np.maximum(background, logs[:, -1] - 10))
        scores.append(len(own) * np.average(mixed, weights=own))
    halvings = np.arange(0, np.log2(_WIDEST) - octaves[0], 1 / 32)
    likelihoods = CubicSpline(octaves[:_N_TRIED], scores)(np.log2(_WIDEST) - halvings)
    return float(_WIDEST / 2 ** halvings[np.argmax(likelihoods - _HALVING_COST * np.minimum(halvings, 1))])


class _Trial(NamedTuple):
    """Distinct rows in a shuffled order, of which the first are left out in turn."""

    points: Floats
    weights: Floats
    groups: Integers  # Equal where the targets are.
    scott: float  # Scott's factor for these rows.
    full_scott: float  # For all the distinct rows.

    @classmethod
    def of(cls, points: Floats, weights: Floats, groups: Integers) -> "_Trial":
        points, weights, groups = _distinct(points, weights, groups)
        rate, kept = -1 / (points.shape[1] + 4), slice(_TRIAL_ROWS)
        return cls(points[kept], weights[kept], groups[kept], len(points[kept]) ** rate, len(points) ** rate)

    def best_widths(self, candidates: list[Floats], scores: list[Floats]) -> Floats:
        """`candidates` are spreads to scale, and each has a score for every factor."""
        best, factor = np.unravel_index(np.argmax(np.nan_to_num(scores)), np.shape(scores))
        return candidates[best] * self.full_scott * _FACTORS[factor]


def _for_density(points: Floats, weights: Floats, spreads: Floats, n_threads: int) -> Floats:
    trial = _Trial.of(points, weights, np.zeros(len(points), np.int64))
    widths = spreads * np.full(points.shape[1], trial.scott)
    return spreads * trial.full_scott * _density_factor(trial.points, trial.weights, widths, n_threads)


def _for_classes(
    points: Floats,
    weights: Floats,
    classes: Integers,
    candidates: list[Floats],
    log_boosts: Floats | float,
    n_threads: int,
) -> Floats:
    """The widths with the least leave-one-out error."""
    trial, scores = _Trial.of(points, weights, classes), []
    own = trial.weights[:_TRIAL_QUERIES]
    for spreads in candidates:
        widths = spreads * trial.scott
        logs = _left_out_sums(trial.points, trial.weights, trial.groups, widths, _FACTORS, n_threads)[0]
        logs += np.atleast_1d(log_boosts)[: logs.shape[2]]
        right = logs[np.arange(len(own)), :, trial.groups[: len(own)]]
        is_right = (right == logs.max(axis=2)) / (logs == logs.max(axis=2, keepdims=True)).sum(axis=2)
        misfit = (1 - np.exp(right - special.logsumexp(logs, axis=2))) ** 2
        scores.append(np.average(is_right - 1e-4 * misfit, 0, own))  # The posteriors settle equal errors.
    return trial.best_widths(candidates, scores)


def _for_values(
    points: Floats, weights: Floats, values: Floats, candidates: list[Floats], n_threads: int
) -> Floats:
    """The widths with the least leave-one-out squared error, with each output in its standard deviations."""
    firsts, groups = distinct_rows(values)
    trial, scores = _Trial.of(points, weights, groups), []
    values = values[firsts[trial.groups]]
    if (units := _spreads(values, trial.weights)) is not None:
        values = (values - np.median(values, axis=0)) / units
    levels, queries = Levels.of(values), frozen(trial.points[:_TRIAL_QUERIES])
    own, copies = np.arange(len(queries)), trial.weights if np.ptp(trial.weights) else None
    for spreads in candidates:
        shape = WindowShape.named("gaussian", spreads * trial.scott, _FACTORS, points.shape[1])
        sums = ValueSums(frozen(trial.points), shape, values - levels.centre, copies)
        misses = levels.window_means(sums.log_sums(queries, own, n_threads)) - values[own, None]
        scores.append(-np.average((misses**2).sum(axis=2), 0, trial.weights[own]))
    return trial.best_widths(candidates, scores)


def _overall(spreads: Floats) -> Floats:
    return np.array(spreads.max() * np.sqrt(np.mean((spreads / spreads.max()) ** 2)))


def _width_per_deviation(window: str | WindowFunction, n_features: int) -> float:
    """For the variance of a Gaussian; or for its median radius, since a user's window may have no variance."""
    if isinstance(window, str):
        return {"hypercube": 12**0.5, "epanechnikov": (n_features + 4) ** 0.5}.get(window, 1.0)
    return float(np.sqrt(special.chdtri(n_features, 0.5)) / measure(window, n_features).median_radius)


def choose_bandwidth(
    points: Matrix,
    bandwidth: ArrayLike = "cv",
    window: str | WindowFunction = "gaussian",
    *,
    h1: float = 1.0,
    weights: Floats | None = None,
    classes: Integers | None = None,
    log_boosts: Floats | float = 0.0,
    values: Floats | None = None,
    isotropic: bool = False,
    n_threads: int = 1,
) -> Floats:
    """A scalar, or one width per feature. `classes` numbers the rows, and `log_boosts` tilts their priors.

    `values` is a numeric target, as (row, output), in place of classes. Methods choose a Gaussian's standard
    deviation; another window gets the width of the same variance.
    """
    n_rows, n_features = points.shape
    if not isinstance(bandwidth, str):
        return positive_per_feature(bandwidth, "bandwidth", n_features)
    if bandwidth not in METHODS:
        raise ValueError(
            f"bandwidth must be a positive number, one per feature, or one of {', '.join(METHODS)}."
        )
    points, weights, classes, values = sample_rows(points, weights, classes, values)
    has_target = classes is not None or values is not None
    unsampled, weights = (
        n_rows / len(points),
        np.ones(len(points)) if weights is None else weights / weights.max(),
    )
    kept = weights > 0
    points = finite_points(points, "X")
    points, weights = (points if kept.all() else points[kept]).astype(float, copy=False), weights[kept]
    if (spreads := _spreads(points, weights)) is None:
        if has_target:
            return np.array(1.0)  # All windows coincide, and any width gives the same answer.
        if n_rows > 1 and bandwidth not in ("volume", "width"):
            raise ValueError("The rows are copies of one, so there is no spread to go by. Give a bandwidth.")
        # As the lecture does with its first point, take the features' own unit.
        spreads, bandwidth = np.ones(n_features), "scott" if bandwidth == "cv" else bandwidth
    overall = _overall(spreads)
    size, rate = unsampled * weights.sum() ** 2 / np.sum(weights**2), -1 / (n_features + 4)
    if bandwidth == "cv":
        robust = _robust_spreads(points, weights, spreads)
        if isotropic or not has_target:
            candidates = [overall if isotropic else robust]
        else:
            has_outliers = bool(np.any(robust < spreads / 2))
            candidates = [overall, spreads] + [robust] * has_outliers
        if values is not None:
            deviation = _for_values(points, weights, values[kept], candidates, n_threads)
        elif classes is not None:
            deviation = _for_classes(points, weights, classes[kept], candidates, log_boosts, n_threads)
        else:
            deviation = _for_density(points, weights, candidates[0], n_threads)
        deviation = deviation * unsampled**rate
    else:
        factors = {
            "scott": size**rate,
            "silverman": (size * (n_features + 2) / 4) ** rate,
            "volume": positive_per_feature(h1, "h1", 1) * size ** (-0.5 / n_features),
            "width": positive_per_feature(h1, "h1", 1) * size**-0.5,
        }
        deviation = (overall if isotropic else spreads) * factors[bandwidth]
    return np.asarray(deviation * _width_per_deviation(window, n_features))
