"""The paper's plain fit, error = limit + b M^slope. It describes the sizes that it was given, and no others."""

from typing import NamedTuple

import numpy as np
from scipy import optimize, special

from ..kernels.runtime.jit import Floats
from .series import solve

_SLOPES = np.linspace(-6, 3, 181) + 0.01  # At zero, a power cannot be told from the limit.
_FINEST_SCATTER = 1e-7  # Relative.
_FARTHEST_REACH = 30  # Times the change that was measured.
CLEAR_Z = 3.0  # Standard errors, before a difference is taken as real.


class Data(NamedTuple):
    sizes: Floats
    values: Floats
    errors: Floats
    floor: float = -np.inf  # No limit lies below it.

    def since(self, start: int) -> "Data":
        return Data(self.sizes[start:], self.values[start:], self.errors[start:], self.floor)

    def last(self, span: float, fewest: int) -> "Data":
        """The sizes within a factor of `span` of the largest, and more if they are too few."""
        start = np.searchsorted(self.sizes, self.sizes[-1] / span / 1.01)
        return self.since(max(0, min(int(start), len(self.sizes) - fewest)))

    @property
    def falls(self) -> bool:
        return bool(self.values[0] > self.values[-1])

    @property
    def reach(self) -> tuple[float, float]:
        """The lowest and the highest that a limit is taken to lie."""
        distance = _FARTHEST_REACH * np.ptp(self.values)
        return self.floor if np.isfinite(self.floor) else self.values[-1] - distance, self.values[
            -1
        ] + distance

    def is_clear(self, limit: float | None) -> bool:
        """Whether there is an excess to fit."""
        if limit is None:
            return bool(abs(self.values[0] - self.values[-1]) > CLEAR_Z * np.hypot(*self.errors[[0, -1]]))
        return bool(np.sum(abs(self.values - limit) > CLEAR_Z * self.errors) >= 2)


class Interval(NamedTuple):
    estimate: float
    low: float
    high: float

    @property
    def width(self) -> float:
        return self.high - self.low

    def holds(self, value: float) -> bool:
        return bool(self.low <= value <= self.high)


class Line(NamedTuple):
    """Each pair is an estimate and its statistical standard error."""

    slope: tuple[float, float]
    coefficient: tuple[float, float]
    limit: tuple[float, float]
    fitted: Floats


def _project(data: Data, limit: float | None, slope: float, n_terms: int) -> tuple[Floats, Floats]:
    """The best linear parameters at this slope, and the residuals in standard errors."""
    powers = (data.sizes / data.sizes[-1]) ** slope
    columns = [powers ** (order + 1) for order in range(n_terms)] + [np.ones_like(powers)] * (limit is None)
    design = np.column_stack(columns) / data.errors[:, None]
    norms = abs(design).max(axis=0)
    targets = (data.values - (limit or 0)) / data.errors
    parameters = np.linalg.lstsq(design / norms, targets)[0] / norms
    return parameters, targets - design @ parameters


def _best_slope(data: Data, limit: float | None, n_terms: int) -> float:
    def residuals(slope: Floats) -> Floats:
        return _project(data, limit, slope.item(), n_terms)[1]

    start = min(_SLOPES, key=lambda slope: np.linalg.norm(residuals(slope)))
    return optimize.least_squares(residuals, start, bounds=_SLOPES[[0, -1]], xtol=1e-12).x.item()


def fit_line(data: Data, limit: float | None) -> Line | None:
    """Weighted, on the linear scale. None if the sizes do not determine it."""
    if len(data.sizes) < 2 + (limit is None):
        return None
    slope = _best_slope(data, limit, 1)
    parameters, residuals = _project(data, limit, slope, 1)
    constant = parameters[-1] if limit is None else limit
    # A falling power with a slope above zero has no limit at all, and passes through any floor.
    if limit is None and data.falls and np.isfinite(data.floor) and (constant < data.floor or slope > 0):
        constant = data.floor
        slope = _best_slope(data, constant, 1)
        parameters, residuals = _project(data, constant, slope, 1)
    coefficient, powers = parameters[0] * data.sizes[-1] ** -slope, data.sizes**slope
    columns = [coefficient * powers * np.log(data.sizes), powers] + [np.ones_like(powers)] * (limit is None)
    if (solution := solve(columns, data.values, data.errors)) is None:
        return None
    errors = solution[1]
    return Line(
        (slope, errors[0]),
        (coefficient, errors[1]),
        (constant, errors[-1] if limit is None else 0.0),
        data.values - residuals * data.errors,
    )


def errors_from_scatter(
    sizes: Floats, values: Floats, limit: float | None, confidence: float
) -> Floats | None:
    """For a curve that states none: as large as its scatter about one or two terms, with Student's allowance.

    Their variance is taken to grow with the error, as that of a count of mistakes does.
    """
    n_parameters = 2 + (limit is None)
    if len(sizes) <= n_parameters:
        return None
    n_terms = 1 + (len(sizes) > n_parameters + 3)
    freedom = len(sizes) - n_parameters - (n_terms - 1)
    shape = np.sqrt(np.maximum(abs(values) / abs(values).max(), 0.01))
    data = Data(sizes, values, shape)
    residuals = _project(data, limit, _best_slope(data, limit, n_terms), n_terms)[1]
    level = (1 + confidence) / 2
    scatter = (
        np.sqrt(residuals @ residuals / freedom) * special.stdtrit(freedom, level) / special.ndtri(level)
    )
    return shape * max(scatter, _FINEST_SCATTER * abs(values).max())
