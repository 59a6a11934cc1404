"""What a curve tends to, with an error that the curve itself sets.

The model is log |error - limit| = log a + exponent log M + corrections. The corrections are a series in
u = (M / M*)^-gap, and a slow term for tails. No data pin them all down, so their coefficients are integrated out
under normal priors, and so are the priors' scales. A curve that bends much gets large scales and wide intervals,
and a straight one narrow intervals.

Without a study's theory, nothing says that the corrections have this form. The slope may then go on moving beyond the
largest size, by an amount in proportion to how far it moved among the measured ones.
"""

import itertools
from collections.abc import Callable, Sequence
from functools import cache
from typing import NamedTuple

import numpy as np
from scipy import optimize, special

from ..kernels.runtime.jit import Floats
from .slope import Data, Interval

_N_TERMS = 5
_FIRST_PARAMETERS = np.array([0.03, 0.1, 0.25, 0.5, 1, 2])  # u at the smallest size.
_SCALES = np.array([0.003, 0.03, 0.2, 0.6, 2])
# On exact Gaussian curves (mu 0.4 to 1.8, n 3 to 16), tails take about this much from log excess at this size.
_TAIL_SIZE, _TAIL_MEAN, _TAIL_SD = 1e4, 0.15, 0.075
# There it falls as a power of M: half the leading one, but no more than this.
_TAIL_RATE = 0.22
# Logarithms raise that power by twice the first for each factor of e, and the second is its uncertainty.
_TAIL_CURVATURE, _TAIL_BEND = 0.01, 0.006
_UNKNOWN_GAPS = (0.5, 1)  # Times the curve's own slope: walls halve it.
# Heavy tails and unequal covariances add a slow term of either sign, at this share of the leading power.
_OTHER_TAIL_RATE, _OTHER_TAIL_SCALES = 0.3, (0.3, 1.5)
# The next four were set on Gaussians, tori, mixtures and Student's t; docs/fits.md has the test on other curves.
# Without theory, a plain power law gains this factor of prior weight for each decade that could have shown a bend.
_PLAIN_WEIGHT, _MOST_DECADES = 3, 3
# Terms of one sign flatten a curve, and the slowest may hide under the others, so the exponent lies further that way.
_FURTHER_FLATTENING = 0.5
_FURTHER_STEEPENING = 0.3  # The leading term is in sight when the others take from it.
_FURTHER_DEPTH = 1.5  # The error of the limit's log depth, for each share by which the slope moved.
_FLATTEST = 0.02  # A slope that is nearer to zero scales nothing.
_VAGUE = 1e3
_N_LIMITS, _MOST_HALVINGS, _NEGLIGIBLE_LOG = 32, 30, 8
_LARGEST_MASS = 0.12  # Of the posterior, at one value of the limit.
_FINEST_NOISE = 1e-7  # Relative.


class Terms(NamedTuple):
    """What is known of the corrections."""

    gap: float | None  # The spacing of their exponents.
    has_tails: bool  # Or may have.
    exponent: float | None = None  # If it is held fixed.

    @property
    def is_open(self) -> bool:
        """Whether no theory says where the slope is going."""
        return not self.gap and self.exponent is None


class _Mixture(NamedTuple):
    """One normal posterior for each choice of the priors' scales."""

    log_weights: Floats
    means: Floats  # (choice, log a or exponent)
    deviations: Floats
    fitted: Floats  # Under the likeliest choice: the excess at each size.
    n_parameters: float  # Effective, under that choice.
    flattening: Floats  # How far the log-log slope moves towards zero, summed over the sizes.
    steepening: Floats
    last_slopes: Floats


class Asymptote(NamedTuple):
    exponent: Interval
    coefficient: Interval
    limit: Interval | None
    fitted: Floats  # The error at each size, corrections included.
    n_parameters: float
    flattening: float  # As a share of the last slope.
    steepening: float


def _tails(sizes: Floats, decay: float, terms: Terms) -> list[Floats]:
    """Equally likely kinds of tail, each as (size, term). The last term has a prior mean, and the first none."""
    kinds, logs = [np.zeros((len(sizes), 2))], np.log(sizes / _TAIL_SIZE)
    if not terms.has_tails:
        return kinds
    normal = np.exp(-(min(decay / 2, _TAIL_RATE) + _TAIL_CURVATURE * logs) * logs)
    # A study has seen the tails in its problem's density, and any other curve only may have them.
    kinds += [np.column_stack([_TAIL_BEND * normal * logs, _TAIL_SD * normal])] * (2 if terms.gap else 1)
    if terms.exponent:  # With a free exponent, a slow term of any size would leave it unknown.
        slow = np.exp(-_OTHER_TAIL_RATE * decay * logs)
        kinds += [np.column_stack([scale * slow, 0 * slow]) for scale in _OTHER_TAIL_SCALES]
    return kinds


def _priors(sizes: Floats, slope: float, terms: Terms) -> tuple[Floats, Floats]:
    """Each correction at its prior standard deviation, as (choice, size, term), and each choice's log weight."""
    decay = max(abs(slope), _FLATTEST)
    gaps = [terms.gap] if terms.gap else [share * decay for share in _UNKNOWN_GAPS]
    tails, choices = _tails(sizes, decay, terms), []
    # Moments of the neighbours' distance shift M by about one.
    shift = decay * (1 + decay) / sizes
    for gap, first in itertools.product(gaps, _FIRST_PARAMETERS):
        parameter = first * (sizes / sizes[0]) ** -gap
        # Euler's transform, by which the series converges at the small sizes too.
        ratio = parameter / (1 + parameter)
        series = np.column_stack([*(ratio**order / order for order in range(1, _N_TERMS + 1)), shift])
        choices += [np.hstack([scale * series, tail]) for scale in _SCALES for tail in tails]
    weights = np.ones((len(gaps) * len(_FIRST_PARAMETERS), len(_SCALES), len(tails)))
    if not terms.gap:
        weights[:, 0, 0] = _PLAIN_WEIGHT ** min(np.log10(sizes[-1] / sizes[0]), _MOST_DECADES)
    return np.array(choices), np.log(weights).ravel()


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
    corrections, log_priors = _priors(data.sizes, slope, terms)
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
    log_weights = log_priors - triangle[:, -1, -1] ** 2 / 2 - log_determinants

    reported = _VAGUE * np.array([[1, -middle], [0, 1]]) * [1, terms.exponent is None]
    means = solution[:, :2] @ reported.T + (terms.exponent or 0) * np.array([-middle, 1])
    deviations = np.linalg.norm(np.einsum("ri,cij->crj", reported, inverse[:, :2]), axis=2)
    best = log_weights.argmax()
    log_fits = np.einsum("cij,cj->ci", design, solution) + (terms.exponent or 0) * log_sizes
    fitted = np.exp(np.minimum(log_fits[best], 700))
    leverage = np.sum((design[best] / noise[:, None] @ inverse[best]) ** 2)
    slopes = np.diff(log_fits) / np.diff(log_sizes)
    bends = np.diff(slopes)
    return _Mixture(
        log_weights,
        means,
        deviations,
        fitted,
        float(leverage),
        flattening=np.maximum(bends, 0).sum(axis=1),
        steepening=np.maximum(-bends, 0).sum(axis=1),
        last_slopes=np.maximum(abs(slopes[:, -1]), _FLATTEST),
    )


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


def _scan(log_density: Callable[[float], float], low: float, high: float) -> Floats:
    """Steps that resolve every peak of a density. A nearly exact power law has a very narrow one."""
    steps = np.linspace(low, high, _N_LIMITS)
    for _ in range(_MOST_HALVINGS):
        logs = np.array(list(map(log_density, steps)))
        masses = special.softmax(logs + np.log(np.gradient(steps)))
        before, after = np.diff(logs, prepend=-np.inf), -np.diff(logs, append=-np.inf)
        # Between its neighbours, a peak rises by less than it stands above the lower one.
        rise = np.maximum(before, after)
        rise[[0, -1]] = after[0], before[-1]
        is_sharp_peak = (before > 0) & (after > 0) & (rise > 1) & (logs + rise > logs.max() - _NEGLIGIBLE_LOG)
        is_coarse = is_sharp_peak | (masses > _LARGEST_MASS)
        if not is_coarse.any():
            break
        steps = np.union1d(steps, ((steps[:-1] + steps[1:]) / 2)[is_coarse[:-1] | is_coarse[1:]])
    return steps


def _signed(interval: Interval, sign: float) -> Interval:
    estimate, low, high = sign * np.exp(np.minimum(interval, 700))
    return Interval(estimate, min(low, high), max(low, high))


def _joined(mixtures: Sequence[_Mixture], log_priors: Floats, best: int) -> _Mixture:
    """One mixture of those at each value of the limit, with the fit of the best."""
    return _Mixture(
        np.concatenate([part.log_weights + prior for part, prior in zip(mixtures, log_priors, strict=True)]),
        np.concatenate([part.means for part in mixtures]),
        np.concatenate([part.deviations for part in mixtures]),
        mixtures[best].fitted,
        mixtures[best].n_parameters + 1,
        np.concatenate([part.flattening for part in mixtures]),
        np.concatenate([part.steepening for part in mixtures]),
        np.concatenate([part.last_slopes for part in mixtures]),
    )


def _widened(
    weights: Floats, means: Floats, deviations: Floats, shifts: Floats, spreads: Floats, confidence: float
) -> Interval:
    """The model's estimate, in an interval that also allows for what the model lacks."""
    plain = _quantiles(weights, means, deviations, confidence)
    wide = _quantiles(weights, means + shifts, np.hypot(deviations, spreads), confidence)
    return Interval(plain.estimate, min(plain.low, wide.low), max(plain.high, wide.high))


def _summarise(
    mixture: _Mixture, data: Data, sign: float, limit: float, terms: Terms, confidence: float
) -> Asymptote:
    weights = special.softmax(mixture.log_weights)
    shifts = spreads = np.zeros_like(weights)
    if terms.is_open:
        shifts = _FURTHER_FLATTENING * mixture.flattening
        spreads = mixture.flattening + _FURTHER_STEEPENING * mixture.steepening
    lever = -np.log(data.sizes[-1])  # The line turns about the largest size.
    means, deviations = mixture.means.T, mixture.deviations.T
    log_coefficient = _widened(weights, means[0], deviations[0], lever * shifts, lever * spreads, confidence)
    return Asymptote(
        exponent=_widened(weights, means[1], deviations[1], shifts, spreads, confidence),
        coefficient=_signed(log_coefficient, sign),
        limit=None,
        fitted=limit + sign * mixture.fitted,
        n_parameters=mixture.n_parameters,
        flattening=float(weights @ mixture.flattening / (weights @ mixture.last_slopes)),
        steepening=float(weights @ mixture.steepening / (weights @ mixture.last_slopes)),
    )


def _with_known_limit(data: Data, limit: float, terms: Terms, confidence: float) -> Asymptote:
    """The excess must be of one sign."""
    sign = float(np.sign(np.sum((data.values - limit) / data.errors)))
    mixture = _posterior(data, sign * (data.values - limit), terms)
    return _summarise(mixture, data, sign, limit, terms, confidence)


def _with_free_limit(data: Data, terms: Terms, confidence: float) -> Asymptote:
    """The curve must move one way."""
    sign = 1.0 if data.falls else -1.0
    heights = sign * data.values
    # A limit may lie a little above the last value, by noise.
    ceiling = np.min(heights + 3 * data.errors)
    nearest = max(data.errors[-1] / 2, 1e-9 * np.ptp(heights))
    bound = data.reach[0] if data.falls else data.reach[1]
    farthest = max(ceiling - sign * bound, 2 * nearest)

    @cache
    def evaluate(log_depth: float) -> _Mixture:
        return _posterior(data, heights - (ceiling - np.exp(log_depth)), terms)

    # The limit's depth below the ceiling has a prior that is even in its logarithm.
    low, high = np.log([nearest, farthest])
    logs = _scan(lambda log_depth: special.logsumexp(evaluate(log_depth).log_weights), low, high)
    mixtures, widths = [evaluate(log_depth) for log_depth in logs], np.gradient(logs)
    densities = special.softmax([special.logsumexp(mixture.log_weights) for mixture in mixtures])
    best = int(densities.argmax())
    mixture = _joined(mixtures, np.log(widths), best)

    n_choices, none = len(mixtures[0].log_weights), np.zeros_like(mixture.log_weights)
    movement = (mixture.flattening + mixture.steepening) / mixture.last_slopes
    log_depth = _widened(
        special.softmax(mixture.log_weights),
        logs.repeat(n_choices),
        widths.repeat(n_choices) / 2,
        none,
        _FURTHER_DEPTH * movement if terms.is_open else none,
        confidence,
    )
    estimate, near, far = sign * (ceiling - np.exp(np.minimum(log_depth, high)))
    if densities[-1] * widths[-1] > 0.05 * np.max(densities * widths):
        far = bound  # The data allow it.
    limit = Interval(*np.maximum([estimate, min(near, far), max(near, far)], data.floor))
    likeliest = sign * (ceiling - np.exp(logs[best]))
    return _summarise(mixture, data, sign, likeliest, terms, confidence)._replace(limit=limit)


def find_asymptote(data: Data, limit: float | None, terms: Terms, confidence: float) -> Asymptote:
    """A limit of None is fitted."""
    if limit is None:
        return _with_free_limit(data, terms, confidence)
    return _with_known_limit(data, limit, terms, confidence)
