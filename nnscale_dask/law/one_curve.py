"""One curve's measured slope, its asymptote, and the verdict on whether it follows the law."""

from typing import NamedTuple

import numpy as np
from scipy import special

from ..kernels.runtime.jit import Floats
from .asymptote import Asymptote, Terms, find_asymptote
from .series import Curve, fit_series
from .slope import Data, Interval, Line, fit_line

_VERDICT_Z = 3.0
_LARGEST_EXPANSION_PARAMETER = 0.15
_LARGEST_SLOPE_GAP = 0.15
_VAGUEST_EXPONENT = 0.25
_SMALLEST_SIZE = 8  # Below it, a neighbourhood is the whole sample.
_ENOUGH_SIZES = 6  # No size is left out of fewer.
_FEWEST_TO_CONFIRM = 4
_ADEQUATE_P_VALUE = 0.001
_ZERO_COEFFICIENT = 1e-6  # Quadrature gives less where a is zero.


class Theory(NamedTuple):
    exponent: float  # NaN if the dimension is unknown.
    gap: float | None = None  # Known only for a study, whose exponent is then trusted.
    has_tails: bool = True
    coefficient: float = np.nan
    coefficient_error: float = 0
    objection: str = ""


class Summary(NamedTuple):
    note: str
    line: Line | None = None
    exponent: Interval | None = None
    coefficient: Interval | None = None
    limit: Interval | None = None
    fitted: Floats | None = None  # At the last sizes.
    n_parameters: float = 0


def p_value(data: Data, fitted: Floats, n_parameters: float) -> float:
    """Of values fitted to the last sizes."""
    data, freedom = data.since(-len(fitted)), len(fitted) - n_parameters
    chi_squared = np.sum(((data.values - fitted) / data.errors) ** 2)
    return float(special.chdtrc(freedom, chi_squared)) if freedom > 0.5 else np.nan


def _around(estimate: float, error: float, z: float) -> Interval:
    return Interval(estimate, estimate - z * error, estimate + z * error)


def _is_clear(data: Data, limit: float | None) -> bool:
    """Whether there is an excess to fit."""
    if limit is None:
        return bool(abs(data.values[0] - data.values[-1]) > _VERDICT_Z * np.hypot(*data.errors[[0, -1]]))
    return bool(np.sum(abs(data.values - limit) > _VERDICT_Z * data.errors) >= 2)


def _last_run(data: Data, limit: float | None) -> Data:
    """The largest sizes, back to where the excess changes sign or, without a limit, the curve turns."""
    if limit is None:
        heights, errors = -np.diff(data.values), np.hypot(data.errors[:-1], data.errors[1:])
    else:
        heights, errors = data.values - limit, data.errors
    clear = np.flatnonzero(abs(heights) > _VERDICT_Z * errors)
    opposite = clear[np.sign(heights[clear]) != np.sign(heights[clear[-1:]])]
    # Just after the change, the logarithm still dives.
    return data.since(min(opposite[-1] + 2, len(data.sizes) - 1)) if opposite.size else data


def _measure(data: Data, limit: float | None) -> Line | None:
    """Over the last decade, or over two if the limit is fitted too."""
    span, fewest = (100, 4) if limit is None else (10, 2)
    start = np.searchsorted(data.sizes, data.sizes[-1] / span / 1.01)
    top = data.since(max(0, min(int(start), len(data.sizes) - fewest)))
    return fit_line(top, limit) if _is_clear(top, limit) else None


def _fit_enough(
    data: Data, limit: float | None, terms: Terms, confidence: float
) -> tuple[Data, Asymptote, bool] | None:
    """Small sizes go while the fit misses them. If it still misses, the errors grow, and the flag is False."""
    if len(data.sizes) < 3 + (limit is None) or not _is_clear(data, limit):
        return None
    spare = max(len(data.sizes) - _ENOUGH_SIZES, 0)
    first = min(int(np.searchsorted(data.sizes, _SMALLEST_SIZE)), spare)
    starts = [
        start for start in sorted({first, (first + spare) // 2, spare}) if _is_clear(data.since(start), limit)
    ]
    for start in starts or [0]:
        top = data.since(start)
        found = find_asymptote(top, limit, terms, confidence)
        if not p_value(top, found.fitted, found.n_parameters) < _ADEQUATE_P_VALUE:
            return top, found, True
    misses = np.sum(((top.values - found.fitted) / top.errors) ** 2) / (len(top.sizes) - found.n_parameters)
    top = top._replace(errors=top.errors * np.sqrt(misses))
    return (top, find_asymptote(top, limit, terms, confidence), False) if _is_clear(top, limit) else None


def _excludes(interval: Interval, value: float, z: float, value_error: float = 0) -> bool:
    end = interval.high if value > interval.estimate else interval.low
    return bool(
        abs(value - interval.estimate) > _VERDICT_Z * np.hypot((end - interval.estimate) / z, value_error)
    )


def _doubt(data: Data, theory: Theory, summary: Summary, z: float) -> str:
    """Evidence that the sizes are too small for the law; empty if there is none."""
    assert summary.exponent
    assert summary.coefficient
    if data.sizes[-1] ** theory.exponent > _LARGEST_EXPANSION_PARAMETER:
        log_needed = np.log10(_LARGEST_EXPANSION_PARAMETER) / theory.exponent
        needed = f"about {10**log_needed:.1g}" if log_needed < 15 else "above 1e15"
        return f"higher-order terms are not small until M is {needed}"
    slope, slope_error = summary.line.slope if summary.line else (np.nan, np.nan)
    if abs(slope - theory.exponent) > -_LARGEST_SLOPE_GAP * theory.exponent + _VERDICT_Z * slope_error:
        return f"the measured slope is {slope:.3g}"
    is_outside = not summary.exponent.low <= theory.exponent <= summary.exponent.high
    # Only a study's theory has checked that the law can hold, and so earns the benefit of the doubt.
    if _excludes(summary.exponent, theory.exponent, z) if theory.gap else is_outside:
        return "the fitted exponent differs from theory"
    if _excludes(summary.coefficient, theory.coefficient, z, theory.coefficient_error):
        return f"theory gives a = {theory.coefficient:.3g}"
    return ""


def _verdict(data: Data, theory: Theory, summary: Summary, z: float, *, is_adequate: bool) -> str:
    assert summary.exponent
    if not theory.exponent < 0:
        return (
            "fitted, with no dimension to test it against" if is_adequate else "cannot tell: the fit misses"
        )
    if doubt := _doubt(data, theory, summary, z):
        return f"not yet asymptotic: {doubt}"
    if not is_adequate or len(data.sizes) < _FEWEST_TO_CONFIRM:
        return "cannot tell: the series does not fit these sizes, or they are too few to test it"
    if summary.exponent.high - summary.exponent.low > -2 * _VAGUEST_EXPONENT * theory.exponent:
        return "cannot tell: add larger sizes or precision"
    return "follows the law"


def _by_series(data: Data, limit: float | None, theory: Theory, z: float) -> tuple[Summary | None, bool]:
    """The coefficient on the linear scale, and whether the series fits."""
    if not theory.exponent < 0:
        return None, False
    decay = -theory.exponent
    curve = Curve(
        data.sizes, data.values - (limit or 0), data.errors, decay, theory.gap or decay, limit is None
    )
    fit, is_adequate = fit_series(curve)
    if fit is None:
        return None, False
    is_zero = abs(fit.coefficient) < _VERDICT_Z * fit.error
    return Summary(
        "a is consistent with 0" if is_zero else "no single power fits these sizes",
        coefficient=_around(fit.coefficient, fit.error, z),
        limit=_around(fit.limit, fit.limit_error, z) if limit is None else None,
        fitted=fit.fitted + (limit or 0),
        n_parameters=len(fit.fitted) - fit.freedom,
    ), is_adequate


def summarise(data: Data, limit: float | None, theory: Theory, confidence: float) -> Summary:
    """A limit of None is fitted."""
    z, run = special.ndtri((1 + confidence) / 2), _last_run(data, limit)
    line = _measure(run, limit)
    if theory.objection:
        fitted = line.fitted if line else None
        return Summary(f"no law: {theory.objection}", line, fitted=fitted, n_parameters=2 + (limit is None))
    terms = Terms(theory.gap, theory.has_tails)
    series, series_fits = _by_series(data, limit, theory, z)
    enough = _fit_enough(run, limit, terms, confidence)
    is_falling = line is not None and line.slope[0] + _VERDICT_Z * line.slope[1] < 0
    if enough is None or (is_falling and enough[1].exponent.estimate >= 0):
        if series and (series_fits or theory.gap):
            return series._replace(line=line)
        return Summary("too few sizes to fit, or too little change between them", line)

    top, free, is_adequate = enough
    exponent = free.exponent._replace(high=min(free.exponent.high, 0)) if is_falling else free.exponent
    if theory.gap and series and series.coefficient and series_fits:
        is_steeper = exponent.estimate < theory.exponent and _excludes(exponent, theory.exponent, z)
        if is_steeper and not _excludes(series.coefficient, 0, z):
            # It leads for ever only if a is zero.
            is_for_ever = (
                not abs(theory.coefficient) > _VERDICT_Z * theory.coefficient_error + _ZERO_COEFFICIENT
            )
            note = f"{series.note}: a higher-order term leads"
            return series._replace(note=note, line=line, exponent=exponent if is_for_ever else None)
    held = free
    if theory.exponent < 0 and (theory.gap or exponent.low <= theory.exponent <= exponent.high):
        held = find_asymptote(top, limit, terms._replace(exponent=theory.exponent), confidence)
    summary = Summary("", line, exponent, held.coefficient, held.limit, free.fitted, free.n_parameters)
    note = _verdict(top, theory, summary, z, is_adequate=is_adequate)
    if theory.gap and _excludes(exponent, theory.exponent, z):
        # A study's theory is sure, so corrections that the model lacks must still lead.
        return summary._replace(note=note, exponent=None, coefficient=None, limit=None)
    if _excludes(held.coefficient, theory.coefficient, z, theory.coefficient_error):
        return summary._replace(note=note, coefficient=None)
    return summary._replace(note=note)


def summarise_one_term(data: Data, limit: float | None, confidence: float) -> Summary:
    if not _is_clear(data, limit) or (line := fit_line(data, limit)) is None:
        return Summary("too few sizes to fit, or too little change between them")
    z = special.ndtri((1 + confidence) / 2)
    return Summary(
        "one term, which describes these sizes alone",
        line,
        _around(*line.slope, z),
        _around(*line.coefficient, z),
        _around(*line.limit, z) if limit is None else None,
        line.fitted,
        2 + (limit is None),
    )
