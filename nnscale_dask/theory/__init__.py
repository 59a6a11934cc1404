"""Limits, coefficients and exact errors, all computed from the problem itself."""

from .coefficients import coefficient, sample_size
from .drawn import NoCoefficientError
from .exact import exact_error
from .limits import bayes_error, cover_hart_bounds, error_limit
from .mise import parzen_mise

__all__ = [
    "NoCoefficientError",
    "bayes_error",
    "coefficient",
    "cover_hart_bounds",
    "error_limit",
    "exact_error",
    "parzen_mise",
    "sample_size",
]
