"""A power series in 1/M, fitted on the linear scale. Unlike a fit of logarithms, it can find a = 0."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy import special

from ..kernels.runtime.jit import Floats

_MOST_TERMS = 4
_ADEQUATE_P_VALUE = 0.02
_NEGLIGIBLE_Z = 1.5


@dataclass(frozen=True)
class Curve:
    """Measurements, and the series M^-decay (A + B M^-gap + C M^-2gap + ...) expected of them."""

    sizes: Floats
    values: Floats
    errors: Floats
    decay: float
    gap: float
    has_free_limit: bool
    # Neighbour radii have moments Gamma(M+1) / Gamma(M+1+s), which absorb the 1/M corrections to M^-s.
    uses_gamma: bool = True

    def tail(self, start: int) -> "Curve":
        return replace(self, sizes=self.sizes[start:], values=self.values[start:], errors=self.errors[start:])

    def term(self, order: int) -> Floats:
        power = self.decay + order * self.gap
        return 1 / special.poch(self.sizes + 1, power) if self.uses_gamma else self.sizes**-power


class Fit(NamedTuple):
    coefficient: float
    error: float
    limit: float
    limit_error: float
    fitted: Floats
    chi_squared: float
    freedom: int

    @property
    def p_value(self) -> float:
        return float(special.chdtrc(self.freedom, self.chi_squared)) if self.freedom > 0 else np.nan


def solve(columns: list[Floats], values: Floats, errors: Floats) -> tuple[Floats, Floats] | None:
    """Weighted least squares: parameters and their standard errors."""
    design = np.array(columns).T / errors[:, None]
    norms = np.linalg.norm(design, axis=0)
    if len(values) < len(columns) or not (np.isfinite(norms).all() and norms.all()):
        return None
    left, singular, right = np.linalg.svd(design / norms, full_matrices=False)
    if singular[-1] < 1e-12:
        return None
    inverse = right.T / singular / norms[:, None]
    return inverse @ (left.T @ (values / errors)), np.linalg.norm(inverse, axis=1)


def _summarise(curve: Curve, parameters: Floats, errors: Floats, fitted: Floats) -> Fit:
    limit, limit_error = (parameters[-1], errors[-1]) if curve.has_free_limit else (np.nan, np.nan)
    chi_squared = float(np.sum(((curve.values - fitted) / curve.errors) ** 2))
    freedom = len(fitted) - len(parameters)
    return Fit(parameters[0], errors[0], limit, limit_error, fitted, chi_squared, freedom)


def _fit_terms(curve: Curve, n_terms: int) -> Fit | None:
    """The series at the theoretical exponent."""
    columns = [curve.term(order) for order in range(n_terms)] + [
        np.ones_like(curve.sizes)
    ] * curve.has_free_limit
    solution = solve(columns, curve.values, curve.errors)
    return solution and _summarise(curve, *solution, solution[0] @ np.array(columns))


def _widest_adequate(curve: Curve, n_terms: int) -> Fit | None:
    """On the widest range where n_terms are enough, the fit with one term more.

    A term too small to detect still biases the estimate by about its standard error. Fitting it
    anyway turns that bias into variance, which the interval then shows.
    """
    for start in range(len(curve.sizes)):
        tail = curve.tail(start)
        plain = _fit_terms(tail, n_terms)
        if plain and plain.freedom < 2:
            break
        if plain and plain.p_value > _ADEQUATE_P_VALUE:
            richer = _fit_terms(tail, n_terms + 1)
            if richer and plain.chi_squared - richer.chi_squared < _NEGLIGIBLE_Z**2:
                return richer
    return None


def fit_series(curve: Curve) -> tuple[Fit | None, bool]:
    """The most precise adequate fit and True; failing that, a rough fit to the largest sizes and False."""
    for family in (curve, replace(curve, uses_gamma=False)):
        fits = [fit for n_terms in range(1, _MOST_TERMS + 1) if (fit := _widest_adequate(family, n_terms))]
        if fits:
            return min(fits, key=lambda fit: fit.error), True
    top = curve.tail(-5 - curve.has_free_limit)
    fits = [
        fit
        for n_terms in (3, 2, 1)
        if (fit := _fit_terms(top, n_terms)) and (fit.freedom > 0 or n_terms == 1)
    ]
    return (fits[0] if fits else None), False
