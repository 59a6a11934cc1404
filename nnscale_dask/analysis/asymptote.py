"""What a curve tends to, with an error that the curve itself sets.

The model is log |error - limit| = log a + exponent log M + corrections. The corrections are a series in
u = (M / M*)^-gap, and a slow term for tails. No data pin them all down, so their coefficients are integrated out
under normal priors, and so are the priors' scales. A curve that bends much gets large scales and wide intervals,
and a straight one narrow intervals.
"""

import itertools
from collections.abc import Callable, Sequence
from functools import cache
from typing import NamedTuple

import numpy as np
from scipy import optimize, special

from ..core.jit import Floats
from .one_term import Data, Interval, fit_line

_N_TERMS = 5
_FIRST_PARAMETERS = np.array([0.03, 0.1, 0.25, 0.5, 1, 2])  # u at the smallest size.
_SCALES = np.array([0.003, 0.03, 0.2, 0.6, 2])
# On exact Gaussian curves (mu 0.4 to 1.8, n 3 to 16), tails take about this much from log excess at this size.
_TAIL_SIZE, _TAIL_MEAN, _TAIL_SD = 1e4, 0.15, 0.06
# There it falls as a power of M: half the leading one, but no more than this.
_TAIL_RATE = 0.22
# Logarithms raise that power by twice the first for each factor of e, and the second is its uncertainty.
_TAIL_CURVATURE, _TAIL_BEND = 0.01, 0.006
_UNKNOWN_GAPS = (0.5, 1)  # Times the curve's own slope: walls halve it.
# The prior chance of tails.
_TAIL_CHANCES = {True: {0: 0.5, 1: 0.5}, False: {0: 1.0}}
_VAGUE = 1e3
_N_LIMITS, _MOST_SCANS, _NEGLIGIBLE_LOG = 40, 8, 12
_FINEST_NOISE = 1e-7  # Relative.


class Terms(NamedTuple):
    """What is known of the corrections."""

    gap: float | None  # The spacing of their exponents.
    has_tails: bool  # Or may have.
    exponent: float | None = None  # If it is held fixed.


class _Mixture(NamedTuple):
    """One normal posterior for each choice of the priors' scales."""

    log_weights: Floats
    means: Floats  # (choice, log a or exponent)
    deviations: Floats
    fitted: Floats  # Under the likeliest choice: the excess at each size.
    n_parameters: float  # Effective, under that choice.


class Asymptote(NamedTuple):
    exponent: Interval
    coefficient: Interval
    limit: Interval | None
    fitted: Floats  # The error at each size, corrections included.
    n_parameters: float


def _priors(sizes: Floats, slope: float, terms: Terms) -> tuple[Floats, Floats]:
    """Each correction at its prior standard deviation, as (choice, size, term), and each choice's log chance."""
    decay = max(abs(slope), 0.02)
    gaps = [terms.gap] if terms.gap else [share * decay for share in _UNKNOWN_GAPS]
    tail_shares = _TAIL_CHANCES[terms.has_tails]
    logs = np.log(sizes / _TAIL_SIZE)
    choices, chances = [], []
    for gap, first, scale, tail_share in itertools.product(gaps, _FIRST_PARAMETERS, _SCALES, tail_shares):
        parameter = first * (sizes / sizes[0]) ** -gap
        # Euler's transform, by which the series converges at the small sizes too.
        series = [(parameter / (1 + parameter)) ** order / order for order in range(1, _N_TERMS + 1)]
        # Moments of the neighbours' distance shift M by about one.
        shift = decay * (1 + decay) / sizes
        tail = tail_share * np.exp(-(min(decay / 2, _TAIL_RATE) + _TAIL_CURVATURE * logs) * logs)
        bend = _TAIL_BEND * tail * logs
        choices.append(np.column_stack([scale * np.column_stack([*series, shift]), bend, _TAIL_SD * tail]))
        chances.append(tail_shares[tail_share])
    return np.array(choices), np.log(chances)


def _smooth_excess(log_sizes: Floats, excess: Floats, errors: Floats) -> Floats:
    """Positive everywhere. Linearising around it, and not around the data, keeps noisy sizes unbiased."""
    clear = np.maximum(excess, errors)
    degree = min(2, len(excess) - 1)
    weights = np.minimum(clear / errors, 20)
    smooth = np.exp(np.polyval(np.polyfit(log_sizes, np.log(clear), degree, w=weights), log_sizes))
    share = np.clip(10 * errors / smooth - 0.3, 0, 1)  # A size known to 3% needs no smoothing.
    return smooth**share * clear ** (1 - share)


def _posterior(data: Data, excess: Floats, terms: Terms) -> _Mixture:
    middle = np.log(data.sizes).mean()
    log_sizes = np.log(data.sizes) - middle
    centre = _smooth_excess(log_sizes, excess, data.errors)
    logs = np.log(centre) + excess / centre - 1
    noise = np.maximum(data.errors / centre, _FINEST_NOISE)
    top = slice(len(logs) // 3, None)
    slope = (
        terms.exponent
        or np.polyfit(log_sizes[top], np.log(centre[top]), 1, w=1 / np.maximum(noise[top], 0.02))[0]
    )
    corrections, log_chances = _priors(data.sizes, slope, terms)
    leading = _VAGUE * np.column_stack([np.ones_like(logs), log_sizes * (terms.exponent is None)])
    design = np.concatenate(
        [np.broadcast_to(leading, (len(corrections), *leading.shape)), corrections], axis=2
    )
    targets = logs - (terms.exponent or 0) * log_sizes

    # Ridge regression by QR, which keeps its digits when the noise is a millionth of the priors.
    n_choices, n_sizes, n_terms = design.shape
    system = np.zeros((n_choices, n_sizes + n_terms, n_terms + 1))
    system[:, :n_sizes, :-1], system[:, :n_sizes, -1] = design / noise[:, None], targets / noise
    system[:, n_sizes:, :-1] = np.eye(n_terms)
    system[:, -1, -1] = -_TAIL_MEAN / _TAIL_SD
    triangle = np.asarray(np.linalg.qr(system, mode="r"))
    inverse = np.linalg.inv(triangle[:, :-1, :-1])
    solution = np.einsum("cij,cj->ci", inverse, triangle[:, :-1, -1])
    log_determinants = np.log(abs(np.diagonal(triangle, axis1=1, axis2=2)[:, :-1])).sum(axis=1)
    log_weights = log_chances - triangle[:, -1, -1] ** 2 / 2 - log_determinants

    reported = _VAGUE * np.array([[1, -middle], [0, 1]]) * [1, terms.exponent is None]
    means = solution[:, :2] @ reported.T + (terms.exponent or 0) * np.array([-middle, 1])
    deviations = np.linalg.norm(np.einsum("ri,cij->crj", reported, inverse[:, :2]), axis=2)
    best = log_weights.argmax()
    fitted = np.exp(np.minimum(design[best] @ solution[best] + (terms.exponent or 0) * log_sizes, 700))
    leverage = np.sum((design[best] / noise[:, None] @ inverse[best]) ** 2)
    return _Mixture(log_weights, means, deviations, fitted, float(leverage))


def _quantiles(weights: Floats, means: Floats, deviations: Floats, confidence: float) -> Interval:
    is_likely = weights > 1e-9 * weights.max()
    weights, means, deviations = (
        weights[is_likely],
        means[is_likely],
        np.maximum(deviations[is_likely], 1e-300),
    )
    ends = (means - 9 * deviations).min(), (means + 9 * deviations).max()

    def at(level: float) -> float:
        if ends[0] == ends[1]:
            return ends[0]
        return optimize.brentq(
            lambda value: weights @ special.ndtr((value - means) / deviations) / weights.sum() - level,
            *ends,
            xtol=1e-15,
        )

    return Interval(at(0.5), at((1 - confidence) / 2), at((1 + confidence) / 2))


def _scan(evaluate: Callable[[float], _Mixture], low: float, high: float) -> Floats:
    """Even steps, narrowed to where the posterior is."""
    for _ in range(_MOST_SCANS):
        steps = np.linspace(low, high, _N_LIMITS)
        totals = np.array([special.logsumexp(evaluate(step).log_weights) for step in steps])
        likely = np.flatnonzero(totals > totals.max() - _NEGLIGIBLE_LOG)
        if likely[-1] - likely[0] >= _N_LIMITS // 2:
            break
        low, high = steps[max(likely[0] - 1, 0)], steps[min(likely[-1] + 1, _N_LIMITS - 1)]
    return steps


def _around_plain_limit(data: Data, sign: float, ceiling: float) -> Floats:
    """Log depths. A nearly exact power law has a peak there, which is too narrow for a scan to find."""
    line = fit_line(data, None)
    if line is None or not (depth := ceiling - sign * line.limit[0]) > 0:
        return np.empty(0)
    offsets = line.limit[1] / depth * 2.0 ** np.arange(-1, 20)
    offsets = offsets[offsets < 0.2]
    return np.log(depth) + np.concatenate([-offsets, [0], offsets])


def _signed(interval: Interval, sign: float) -> Interval:
    estimate, low, high = sign * np.exp(np.minimum(interval, 700))
    return Interval(estimate, min(low, high), max(low, high))


def _summarise(
    mixtures: Sequence[_Mixture], weights: Floats, sign: float, confidence: float
) -> tuple[Interval, Interval]:
    means = np.concatenate([mixture.means for mixture in mixtures])
    deviations = np.concatenate([mixture.deviations for mixture in mixtures])
    log_coefficient, exponent = (
        _quantiles(weights.ravel(), means[:, at], deviations[:, at], confidence) for at in range(2)
    )
    return exponent, _signed(log_coefficient, sign)


def _with_known_limit(data: Data, limit: float, terms: Terms, confidence: float) -> Asymptote:
    """The excess must be of one sign."""
    sign = float(np.sign(np.sum((data.values - limit) / data.errors)))
    mixture = _posterior(data, sign * (data.values - limit), terms)
    weights = np.exp(mixture.log_weights - mixture.log_weights.max())
    exponent, coefficient = _summarise([mixture], weights, sign, confidence)
    return Asymptote(exponent, coefficient, None, limit + sign * mixture.fitted, mixture.n_parameters)


def _with_free_limit(data: Data, terms: Terms, confidence: float) -> Asymptote:
    """The curve must move one way. A falling curve of no negative value has no negative limit."""
    sign = float(np.sign(data.values[0] - data.values[-1]))
    heights = sign * data.values
    # A limit may lie a little above the last value, by noise.
    ceiling = np.min(heights + 3 * data.errors)
    nearest = max(data.errors[-1] / 2, 1e-9 * np.ptp(heights))
    is_bounded = sign > 0 and data.values.min() >= 0
    farthest = max(ceiling if is_bounded else 30 * np.ptp(heights), 2 * nearest)

    @cache
    def evaluate(log_depth: float) -> _Mixture:
        return _posterior(data, heights - (ceiling - np.exp(log_depth)), terms)

    # The limit's depth below the ceiling has a prior that is even in its logarithm.
    low, high = np.log([nearest, farthest])
    near_plain = _around_plain_limit(data, sign, ceiling)
    logs = np.union1d(_scan(evaluate, low, high), near_plain[(low < near_plain) & (near_plain < high)])
    mixtures = [evaluate(log_depth) for log_depth in logs]
    widths = np.minimum(np.gradient(logs), (high - low) / _N_LIMITS)
    log_weights = np.array([mixture.log_weights for mixture in mixtures]) + np.log(widths)[:, None]
    weights = np.exp(log_weights - log_weights.max())
    of_depths = weights.sum(axis=1)
    log_depth = _quantiles(of_depths, logs, widths / 2, confidence)
    estimate, *ends = sign * (ceiling - np.minimum(np.exp(log_depth), farthest))
    if is_bounded and logs[-1] > np.log(farthest) - 1e-9 and of_depths[-1] > 0.05 * of_depths.max():
        ends[1] = 0  # The data allow a limit of zero.
    best = of_depths.argmax()
    fitted = sign * (ceiling - np.exp(logs[best]) + mixtures[best].fitted)
    limit = Interval(estimate, min(ends), max(ends))
    exponent, coefficient = _summarise(mixtures, weights, sign, confidence)
    return Asymptote(exponent, coefficient, limit, fitted, mixtures[best].n_parameters + 1)


def find_asymptote(data: Data, limit: float | None, terms: Terms, confidence: float) -> Asymptote:
    """A limit of None is fitted."""
    if limit is None:
        return _with_free_limit(data, terms, confidence)
    return _with_known_limit(data, limit, terms, confidence)
