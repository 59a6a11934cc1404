"""Whether a fitted curve follows the law, and why an asymptote is withheld. An empty note means no objection."""

from typing import NamedTuple

import numpy as np

from .asymptote import Asymptote
from .slope import CLEAR_Z, Data, Interval, Line

FOLLOWS = "follows the law"
_LARGEST_EXPANSION_PARAMETER = 0.15
_LARGEST_SLOPE_GAP = 0.15
_VAGUEST_EXPONENT = 0.25
_FEWEST_TO_CONFIRM = 4
_LEADING_FACTOR = 2  # The first term leads if the others neither double it nor halve it.
_LARGEST_SWING = 0.06  # As a share of the slope. It was set with the allowances in asymptote.py.
_ZERO_COEFFICIENT = 1e-6  # Quadrature gives less where a is zero.
_DIFFERS = "the fitted exponent differs from theory"


class Theory(NamedTuple):
    exponent: float  # NaN if the dimension is unknown.
    gap: float | None = None  # Between the exponents of the corrections.
    has_tails: bool = True
    coefficient: float = np.nan
    coefficient_error: float = 0
    objection: str = ""

    @property
    def is_sure(self) -> bool:
        """Whether it is a study's, which has checked that the law can hold. Only that knows the gap."""
        return self.gap is not None

    @property
    def has_no_first_term(self) -> bool:
        return abs(self.coefficient) + CLEAR_Z * self.coefficient_error < _ZERO_COEFFICIENT


def _gap(interval: Interval, value: float, z: float, value_error: float = 0) -> float:
    """From the estimate to the value, in standard errors, where the interval's ends lie z away."""
    end = interval.high if value > interval.estimate else interval.low
    error = np.hypot((end - interval.estimate) / z, value_error)
    return float(abs(value - interval.estimate) / max(error, 1e-300))


def _coefficient_gap(coefficient: Interval, theory: Theory, z: float) -> float:
    """In standard errors; NaN if theory has no coefficient."""
    return _gap(coefficient, theory.coefficient, z, theory.coefficient_error)


def is_vague(exponent: Interval, expected: float) -> bool:
    return exponent.width > 2 * _VAGUEST_EXPONENT * abs(expected)


def _first_term_share(data: Data, coefficient: float, exponent: float) -> float:
    """Of the change over the last decade, which needs no limit to measure. NaN if that change is not clear."""
    top = data.last(10, 2)
    if not top.is_clear(None):
        return np.nan
    first, last = coefficient * top.sizes[[0, -1]] ** exponent
    return float((first - last) / (top.values[0] - top.values[-1]))


def _too_small(data: Data, theory: Theory) -> str:
    if not data.sizes[-1] ** theory.exponent > _LARGEST_EXPANSION_PARAMETER:
        return ""
    log_needed = np.log10(_LARGEST_EXPANSION_PARAMETER) / theory.exponent
    needed = f"about {10**log_needed:.1g}" if log_needed < 15 else "above 1e15"
    return f"higher-order terms are not small until M is {needed}"


def _doubted(reason: str, *, is_certain: bool) -> str:
    return f"{'not yet asymptotic' if is_certain else 'cannot tell'}: {reason}"


def higher_term_leads(
    data: Data, theory: Theory, exponent: Interval, coefficient: Interval | None, z: float
) -> bool:
    """Whether a study's curve is too steep, and its a is zero within an error that leaves it no room to lead."""
    if not (theory.is_sure and coefficient and exponent.high < theory.exponent):
        return False
    largest = np.nanmax(np.abs([coefficient.low, coefficient.high, theory.coefficient]))
    share = abs(_first_term_share(data, largest, theory.exponent))
    return _gap(coefficient, 0, z) <= CLEAR_Z and share < 1 / _LEADING_FACTOR


def outweighed(data: Data, theory: Theory, *, is_limit_free: bool) -> str:
    """Why the first term, as theory knows it, cannot be read off these sizes."""
    share = _first_term_share(data, theory.coefficient, theory.exponent)
    if share < 0:
        return _doubted("theory's first term moves the other way", is_certain=not is_limit_free)
    if share < 1 / _LEADING_FACTOR or share > _LEADING_FACTOR:
        reason = f"theory's first term is {share:.0%} of the last tenfold's change"
        return _doubted(reason, is_certain=not is_limit_free)
    return ""


def _may_be_chance(data: Data, theory: Theory, *, is_limit_free: bool) -> bool:
    """Whether an interval that narrowly misses theory is just the one in twenty that does.

    Otherwise other terms are the likelier cause, or a fitted limit that is then wrong as well.
    """
    share = _first_term_share(data, theory.coefficient, theory.exponent)
    is_plain = theory.has_no_first_term or not abs(share - 1) > _LARGEST_SLOPE_GAP
    return is_plain and not is_limit_free


def contradicted(data: Data, theory: Theory, exponent: Interval, z: float, *, is_limit_free: bool) -> str:
    """Why a study's curve gets no asymptote. With a free limit, the fault may lie with that."""
    if note := outweighed(data, theory, is_limit_free=is_limit_free):
        return note
    if exponent.holds(theory.exponent):
        return ""
    if too_small := _too_small(data, theory):
        return _doubted(too_small, is_certain=not is_limit_free)
    gap = _gap(exponent, theory.exponent, z)
    if gap <= CLEAR_Z and _may_be_chance(data, theory, is_limit_free=is_limit_free):
        return ""
    return _doubted(_DIFFERS, is_certain=gap > CLEAR_Z and not is_limit_free)


def coefficient_contradicted(
    data: Data, theory: Theory, coefficient: Interval, z: float, *, is_limit_free: bool
) -> str:
    gap = _coefficient_gap(coefficient, theory, z)
    if not gap > (CLEAR_Z if _may_be_chance(data, theory, is_limit_free=is_limit_free) else z):
        return ""
    return _doubted(
        f"theory gives a = {theory.coefficient:.3g}", is_certain=gap > CLEAR_Z and not is_limit_free
    )


def unsettled(asymptote: Asymptote, *, has_turned: bool) -> str:
    """Why a curve with no theory behind it gets no asymptote."""
    if has_turned:
        return "cannot tell: the curve turns, or crosses its limit"
    if min(asymptote.flattening, asymptote.steepening) > _LARGEST_SWING:
        return "cannot tell: the slope moves both ways"
    return ""


def on_the_law(
    data: Data,
    theory: Theory,
    line: Line | None,
    exponent: Interval,
    coefficient: Interval,
    z: float,
    *,
    is_adequate: bool,
) -> str:
    """The verdict on an asymptote that is given. It never says "follows" of an interval that excludes theory."""
    if not theory.exponent < 0:
        return (
            "fitted, with no dimension to test it against" if is_adequate else "cannot tell: the fit misses"
        )
    if reason := _too_small(data, theory):
        return _doubted(reason, is_certain=True)
    slope, slope_error = line.slope if line else (np.nan, np.nan)
    if abs(slope - theory.exponent) > -_LARGEST_SLOPE_GAP * theory.exponent + CLEAR_Z * slope_error:
        return _doubted(f"the measured slope is {slope:.3g}", is_certain=True)
    if not exponent.holds(theory.exponent):
        return _doubted(_DIFFERS, is_certain=_gap(exponent, theory.exponent, z) > CLEAR_Z)
    if _coefficient_gap(coefficient, theory, z) > z:
        return f"cannot tell: theory gives a = {theory.coefficient:.3g}"
    if not is_adequate or len(data.sizes) < _FEWEST_TO_CONFIRM:
        return "cannot tell: the series does not fit these sizes, or they are too few to test it"
    if is_vague(exponent, theory.exponent):
        return "cannot tell: add larger sizes or precision"
    return FOLLOWS
