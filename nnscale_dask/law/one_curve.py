"""One curve's measured slope, and as much of its asymptote as the curve supports."""

from typing import NamedTuple

import numpy as np
from scipy import special

from ..kernels.runtime.jit import Floats
from . import verdicts
from .asymptote import Asymptote, Terms, find_asymptote
from .series import Curve, fit_series
from .slope import CLEAR_Z, Data, Interval, Line, fit_line
from .verdicts import Theory

# The interval's width over the exponent. At -1/2 and M = 10,000, it leaves a open by a factor of four.
_VAGUEST_FOR_COEFFICIENT = 0.3
_SMALLEST_SIZE = 8  # Below it, a neighbourhood is the whole sample.
_ENOUGH_SIZES = 6  # No size is left out of fewer.
_ADEQUATE_P_VALUE = 0.001
_TOO_FEW = "too few sizes to fit, or too little change between them"


class _Found(NamedTuple):
    data: Data  # The sizes that were kept.
    asymptote: Asymptote
    is_adequate: bool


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


def _around(estimate: float, error: float, z: float, floor: float = -np.inf) -> Interval:
    return Interval(*np.maximum([estimate, estimate - z * error, estimate + z * error], floor))


def _last_run(data: Data, limit: float | None) -> Data:
    """The largest sizes, back to where the excess changes sign or, without a limit, the curve turns."""
    if limit is None:
        heights, errors = -np.diff(data.values), np.hypot(data.errors[:-1], data.errors[1:])
    else:
        heights, errors = data.values - limit, data.errors
    clear = np.flatnonzero(abs(heights) > CLEAR_Z * errors)
    opposite = clear[np.sign(heights[clear]) != np.sign(heights[clear[-1:]])]
    # Just after the change, the logarithm still dives.
    return data.since(min(opposite[-1] + 2, len(data.sizes) - 1)) if opposite.size else data


def _measure(data: Data, limit: float | None) -> Line | None:
    """Over the last decade, or over two if the limit is fitted too."""
    top = data.last(100, 4) if limit is None else data.last(10, 2)
    return fit_line(top, limit) if top.is_clear(limit) else None


def _with_one_limit(data: Data, summary: Summary) -> Summary:
    """The line is drawn again at the fitted limit. Its slope keeps the error that a free limit gives it."""
    if not (summary.line and summary.limit):
        return summary
    line = fit_line(data.since(-len(summary.line.fitted)), summary.limit.estimate)
    return summary._replace(
        line=line._replace(slope=(line.slope[0], summary.line.slope[1])) if line else None
    )


def _fit_enough(data: Data, limit: float | None, terms: Terms, confidence: float) -> _Found | None:
    """Small sizes go while the fit misses them. If it still misses, the errors grow."""
    if len(data.sizes) < 3 + (limit is None) or not data.is_clear(limit):
        return None
    spare = max(len(data.sizes) - _ENOUGH_SIZES, 0)
    first = min(int(np.searchsorted(data.sizes, _SMALLEST_SIZE)), spare)
    starts = [
        start for start in sorted({first, (first + spare) // 2, spare}) if data.since(start).is_clear(limit)
    ]
    for start in starts or [0]:
        top = data.since(start)
        found = find_asymptote(top, limit, terms, confidence)
        if not p_value(top, found.fitted, found.n_parameters) < _ADEQUATE_P_VALUE:
            return _Found(top, found, is_adequate=True)
    misses = np.sum(((top.values - found.fitted) / top.errors) ** 2) / (len(top.sizes) - found.n_parameters)
    top = top._replace(errors=top.errors * np.sqrt(misses))
    return (
        _Found(top, find_asymptote(top, limit, terms, confidence), is_adequate=False)
        if top.is_clear(limit)
        else None
    )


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
    is_zero = abs(fit.coefficient) < CLEAR_Z * fit.error
    return Summary(
        "a is consistent with 0" if is_zero else "no single power fits these sizes",
        coefficient=_around(fit.coefficient, fit.error, z),
        limit=_around(fit.limit, fit.limit_error, z, data.floor) if limit is None else None,
        fitted=fit.fitted + (limit or 0),
        n_parameters=len(fit.fitted) - fit.freedom,
    ), is_adequate


def _slope_alone(note: str, line: Line | None, limit: float | None) -> Summary:
    return Summary(note, line, fitted=line.fitted if line else None, n_parameters=2 + (limit is None))


def _with_asymptote(
    data: Data, limit: float | None, theory: Theory, confidence: float, line: Line | None, found: _Found
) -> Summary:
    """The coefficient and the limit are taken at the theoretical exponent, where that can be trusted."""
    free, z = found.asymptote, special.ndtri((1 + confidence) / 2)
    is_sharp = not verdicts.is_vague(free.exponent, theory.exponent)
    agrees = free.exponent.holds(theory.exponent)
    is_held = theory.exponent < 0 and (theory.is_sure or (agrees and is_sharp))
    held = free
    if is_held:
        held = find_asymptote(
            found.data, limit, Terms(theory.gap, theory.has_tails, theory.exponent), confidence
        )
    summary = Summary("", line, free.exponent, held.coefficient, held.limit, free.fitted, free.n_parameters)
    summary = _with_one_limit(data, summary)
    note = verdicts.on_the_law(
        found.data, theory, summary.line, free.exponent, held.coefficient, z, is_adequate=found.is_adequate
    )
    if theory.is_sure and not agrees:
        return summary._replace(note=note, exponent=None)
    if not is_held and free.exponent.width > _VAGUEST_FOR_COEFFICIENT * abs(free.exponent.estimate):
        return summary._replace(note=f"{note}; the exponent is too vague to give a", coefficient=None)
    return summary._replace(note=note)


def _summarise(
    data: Data, limit: float | None, theory: Theory, confidence: float, line: Line | None
) -> Summary:
    z, run = special.ndtri((1 + confidence) / 2), _last_run(data, limit)
    series, series_fits = _by_series(data, limit, theory, z)
    found = _fit_enough(run, limit, Terms(theory.gap, theory.has_tails), confidence)
    is_falling = line is not None and line.slope[0] + CLEAR_Z * line.slope[1] < 0
    if found is None or (is_falling and found.asymptote.exponent.estimate >= 0):
        if note := verdicts.outweighed(data, theory, is_limit_free=limit is None):
            return _slope_alone(note, line, limit)
        if series and (series_fits or theory.is_sure):
            return _with_one_limit(data, series._replace(line=line))
        return _slope_alone(
            "cannot tell: the slope is still moving towards zero" if found else _TOO_FEW, line, limit
        )

    exponent = found.asymptote.exponent
    if is_falling:
        exponent = exponent._replace(high=min(exponent.high, 0))
        found = found._replace(asymptote=found.asymptote._replace(exponent=exponent))
    if series and series_fits and verdicts.higher_term_leads(data, theory, exponent, series.coefficient, z):
        lasting = exponent if theory.has_no_first_term else None
        note = f"{series.note}: a higher-order term leads"
        return _with_one_limit(data, series._replace(note=note, line=line, exponent=lasting))
    if theory.is_sure:
        note = verdicts.contradicted(data, theory, exponent, z, is_limit_free=limit is None)
    else:
        note = verdicts.unsettled(found.asymptote, has_turned=len(run.sizes) < len(data.sizes))
    if note:
        return _slope_alone(note, line, limit)
    return _with_asymptote(data, limit, theory, confidence, line, found)


def summarise(data: Data, limit: float | None, theory: Theory, confidence: float) -> Summary:
    """A limit of None is fitted."""
    z, line = special.ndtri((1 + confidence) / 2), _measure(_last_run(data, limit), limit)
    if theory.objection:
        return _slope_alone(f"no law: {theory.objection}", line, limit)
    summary = _summarise(data, limit, theory, confidence, line)
    if summary.coefficient is None:
        return summary
    note = verdicts.coefficient_contradicted(
        data, theory, summary.coefficient, z, is_limit_free=limit is None
    )
    return _slope_alone(note, line, limit) if note else summary


def summarise_one_term(data: Data, limit: float | None, confidence: float) -> Summary:
    if not data.is_clear(limit) or (line := fit_line(data, limit)) is None:
        return Summary(_TOO_FEW)
    z = special.ndtri((1 + confidence) / 2)
    return Summary(
        "one term, which describes these sizes alone",
        line,
        _around(*line.slope, z),
        _around(*line.coefficient, z),
        _around(*line.limit, z, data.floor) if limit is None else None,
        line.fitted,
        2 + (limit is None),
    )
