"""A fitted curve at any size: between its measurements, and beyond them by its law."""

from typing import NamedTuple

import numpy as np
import xarray as xr
from scipy import interpolate, special

from ..kernels.runtime.jit import Floats
from .measurements import FitSettings, is_rate, limit_of, measurements, pooled, scalar
from .slope import Data, Interval, fit_line

# With no exponent, a slope may yet move by this share. That of Gaussians at n = 1 moves by 11% in three decades.
_SLOPE_DRIFT = 0.15
# Corrections die out at about this share of the leading power: walls halve it.
_SETTLING = 0.5
_FARTHEST = 1000  # Times the largest size. No count of samples is claimed beyond it.
_N_TRIED_SIZES = 2000


class _Path(NamedTuple):
    """One way on from the largest size: the log-log slope of the excess settles from `slope` to `exponent`."""

    limit: float
    start: float
    slope: float
    exponent: float
    known_term: float = 0  # A part of the excess at that size, which follows a power of its own.
    known_exponent: float = 0

    def at(self, growth: Floats) -> Floats:
        steps = np.log(growth)
        unsettled = steps * special.exprel(-_SETTLING * abs(self.slope) * steps)
        logs = self.exponent * steps + (self.slope - self.exponent) * unsettled
        rest = (self.start - self.limit - self.known_term) * np.exp(np.minimum(logs, 700))
        return self.limit + self.known_term * growth**self.known_exponent + rest


class _Law(NamedTuple):
    """All that a fit says of the sizes beyond its own."""

    size: float
    likeliest: _Path
    others: list[_Path]
    lowest_limit: float
    limit_margin: float  # A known limit may have an error of its own, which every size shares.
    floor: float

    def band(self, sizes: Floats) -> Floats:
        growth = sizes / self.size
        centre = self.likeliest.at(growth)
        paths = np.array([centre, *(path.at(growth) for path in self.others)])
        low, high = paths.min(axis=0) - self.limit_margin, paths.max(axis=0) + self.limit_margin
        return np.maximum([centre, low, high], self.floor)


def has_own_law(row: xr.Dataset) -> bool:
    """Whether a fit has an exponent, or at least a measured slope, to extrapolate by."""
    return bool(np.isfinite([scalar(row, "exponent", np.nan), scalar(row, "slope", np.nan)]).any())


def _fitted_interval(row: xr.Dataset, name: str, stretch: float) -> Interval | None:
    """Stretched from the fit's level to the forecast's."""
    estimate, low, high = (scalar(row, name + end, np.nan) for end in ("", "_low", "_high"))
    if np.isnan(estimate):
        return None
    return Interval(estimate, estimate + stretch * (low - estimate), estimate + stretch * (high - estimate))


def _limits(row: xr.Dataset, data: Data, request: FitSettings, stretch: float) -> Interval:
    if fitted := _fitted_interval(row, "fitted_limit", stretch):
        return Interval(*np.maximum(fitted, data.floor))
    if (held := limit_of(row, request)) is not None:
        return Interval(held, held, held)
    # The fit gave no limit, so it may lie anywhere that the curve is not clearly leaving.
    last, (low, high), top = data.values[-1], data.reach, data.last(10, 2)
    if top.is_clear(None):
        low, high = (min(low, last), last) if top.falls else (last, high)
    likeliest = np.nan_to_num(scalar(row, "slope_limit", np.nan), nan=last)
    return Interval(np.clip(likeliest, low, high), low, high)


def _slopes(data: Data, limit: float, z: float, request: FitSettings) -> list[float]:
    """Today's slope of the excess over this limit, and then others that the data allow. Empty if it is unclear."""
    top = data if request.one_term else data.last(10, 2)
    if not top.is_clear(limit) or (line := fit_line(top, limit)) is None:
        return []
    slope, error = line.slope
    slopes = [slope, slope - z * error, slope + z * error]
    if len(top.sizes) > 3 and (latest := _slopes(top.since(-3), limit, z, request)):
        slopes.append(latest[0])  # A decade's slope lags behind that of a curve that bends.
    return slopes


def _by_theory(row: xr.Dataset, size: float, limit: float, start: float) -> list[_Path]:
    """Theory's first term, and a remainder that falls faster by half of the gap to the next term, or by all of it."""
    exponent, gap, coefficient = (
        scalar(row, name, np.nan) for name in ("exponent_theory", "correction_exponent", "coefficient_theory")
    )
    if np.isnan(exponent + gap + coefficient):
        return []
    first_term = coefficient * size**exponent
    return [
        _Path(limit, start, exponent - faster, exponent - faster, first_term, exponent)
        for faster in (gap / 2, gap)
    ]


def _exponents(row: xr.Dataset, slope: float, stretch: float, request: FitSettings) -> list[float]:
    """What a slope may settle to, the likeliest first."""
    if not request.one_term and (fitted := _fitted_interval(row, "exponent", stretch)):
        return list(fitted)
    exponents = [slope, slope * (1 + _SLOPE_DRIFT), slope * (1 - _SLOPE_DRIFT)]
    theory = scalar(row, "exponent_theory", np.nan)
    return [*exponents, theory] if np.isfinite(theory) and not scalar(row, "theory_note", "") else exponents


def _law(row: xr.Dataset, data: Data, request: FitSettings, z: float) -> _Law:
    stretch = z / special.ndtri((1 + request.confidence) / 2)
    limits = _limits(row, data, request, stretch)
    start = row.error_fit.values[row.n_samples.values == data.sizes[-1]][0]
    if np.isnan(start):
        start = data.values[-1]
    starts = start - z * data.errors[-1], start + z * data.errors[-1]

    others, centres = [], []
    for limit in dict.fromkeys(limits):
        slopes = _slopes(data, limit, z, request)
        if not slopes:  # The excess is lost in noise: it may stay, or be gone at once.
            others += [_Path(limit, value, 0, 0) for value in (*starts, limit)]
            known = np.array([scalar(row, name, np.nan) for name in ("exponent", "exponent_theory")] + [0])
            slopes = [known[np.isfinite(known)][0]]
        if limits.width:  # A curve that has a fitted limit does not leave it.
            slopes = [min(slope, 0) for slope in slopes]
        exponents = _exponents(row, slopes[0], stretch, request)
        centres.append(_Path(limit, start, slopes[0], exponents[0]))
        others += [
            _Path(limit, value, slope, exponent)
            for value in starts
            for slope in slopes
            for exponent in (*exponents, slope)
        ]
    is_known = isinstance(request.limit, str) and not limits.width
    if not limits.width:  # Nothing else then holds the slope, which may reach its end at once.
        others += [_Path(limits.estimate, value, end, end) for value in starts for end in exponents]
    if is_known and np.isnan(scalar(row, "exponent", np.nan)):
        others += _by_theory(row, data.sizes[-1], limits.estimate, start)
    margin = z * np.nan_to_num(scalar(row, "error_limit_se", 0.0)) if is_known else 0.0
    return _Law(data.sizes[-1], centres[0], others, limits.low - margin, margin, min(data.floor, start))


class _FittedCurve:
    """One rule and dimension of a fit. Sizes above its `max_samples` stay unseen."""

    def __init__(self, row: xr.Dataset, confidence: float) -> None:
        request, self._z = FitSettings.of(row), special.ndtri((1 + confidence) / 2)
        seen = np.isfinite(row.error.values) & (row.n_samples.values <= request.largest)
        measured = (row[name].values[seen] for name in ("n_samples", "error", "error_se"))
        self._sizes, self._values, self._errors, _ = pooled(*measured)
        self._range = (0 if (self._values >= 0).all() else -np.inf), (1 if is_rate(row) else np.inf)
        self._law: _Law | None = None
        data = measurements(row, request)
        if isinstance(data, Data):
            self._law = _law(row, data, request, self._z)
            from_scatter = np.interp(self._sizes, data.sizes, data.errors)
            self._errors = np.where(np.isnan(self._errors), from_scatter, self._errors)
        elif len(self._sizes) > 1 and not np.ptp(self._values):
            constant = _Path(self._values[-1], self._values[-1], 0, 0)
            self._law = _Law(self._sizes[-1], constant, [], constant.limit, 0, -np.inf)
            self._errors = np.nan_to_num(self._errors)

    def _between(self, sizes: Floats) -> Floats:
        logs, known = np.log(sizes), np.log(self._sizes)
        if len(known) > 2:  # A straight line would cut the curve's bend, and err by more than its noise.
            centre = interpolate.pchip_interpolate(known, self._values, np.clip(logs, known[0], known[-1]))
        else:
            centre = np.interp(logs, known, self._values)
        chord = np.interp(logs, known, self._values)
        margin = self._z * np.interp(logs, known, self._errors) + abs(centre - chord)
        return np.where(sizes >= self._sizes[0], [centre, centre - margin, centre + margin], np.nan)

    def band(self, sizes: Floats) -> Floats:
        """Error, low and high. They are NaN below the smallest size, and beyond the largest without a fit."""
        if not self._sizes.size:
            return np.full((3, len(sizes)), np.nan)
        beyond = self._law.band(np.maximum(sizes, self._law.size)) if self._law else np.nan
        return np.clip(np.where(sizes > self._sizes[-1], beyond, self._between(sizes)), *self._range)

    def needed(self, target: float) -> tuple[float, float, float, str]:
        """The sizes at which the error, its low end and its high end reach the target, and the verdict."""
        if not self._sizes.size:
            return np.nan, np.nan, np.nan, "cannot tell"
        farthest = _FARTHEST * self._sizes[-1]
        tried = np.union1d(self._sizes, np.geomspace(self._sizes[0], farthest, _N_TRIED_SIZES).round())
        best, fewest, most = (self._first_reaching(end, tried, target) for end in range(3))
        fewest = min(fewest, best)
        if self._values[-1] <= target:
            return best, fewest, most, "already reached"
        if self._sizes[-1] < most < np.inf:
            return best, fewest, most, "likely reachable"
        if self._law is None:
            return np.nan, np.nan, np.nan, "cannot tell"
        is_below = best == np.inf and target <= self._law.lowest_limit
        return best, fewest, np.inf, "probably unreachable" if is_below else "cannot tell"

    def _first_reaching(self, end: int, sizes: Floats, target: float) -> float:
        """The least size for that row of the band, or infinity if none of `sizes` reaches the target."""
        reaching = np.flatnonzero(self.band(sizes)[end] <= target)
        if not reaching.size:
            return np.inf
        above, below = sizes[max(reaching[0] - 1, 0)], sizes[reaching[0]]
        steps = np.linspace(above, below, _N_TRIED_SIZES).round()
        return float(steps[np.argmax(self.band(steps)[end] <= target)])


def by_law(row: xr.Dataset, sizes: Floats, confidence: float) -> Floats:
    """The error of one fitted rule and dimension at these sizes, and the ends of its interval."""
    return _FittedCurve(row, confidence).band(sizes)


def needed_by_law(row: xr.Dataset, error: float, confidence: float) -> tuple[float, float, float, str]:
    """The variables of `schema.NEEDED`, for one fitted rule and dimension."""
    return _FittedCurve(row, confidence).needed(error)
