"""A window that the user writes as a function of offsets, in units of the bandwidth."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from ..kernels.runtime.jit import Floats, Integers
from ..kernels.search.topk import NO_ROWS
from .arrays import Points, Sparse

WindowFunction = Callable[[Floats], ArrayLike]
_BLOCK_VALUES = 2**18
_N_PROBES, _LOG_REACH = 2**16, math.log(1e4)  # Offsets from 1e-4 to 1e4 are probed.
_MOST_CHECKED_FEATURES = 6  # In more, too few probes find a cube's corners.


def heights(function: WindowFunction, offsets: Floats) -> Floats:
    """A value for each feature makes a product window."""
    values = np.asarray(function(offsets), float)
    if values.shape not in ((len(offsets),), (len(offsets), 1), offsets.shape):
        raise ValueError(
            "A window function takes offsets as (pairs, n_features), and must return one value for each pair, "
            f"but gave the shape {values.shape} for {offsets.shape}."
        )
    if not (np.isfinite(values).all() and values.min() >= 0):
        raise ValueError("A window function must return finite values of 0 or more.")
    return values.reshape(len(offsets), -1).prod(axis=1)


class Extent(NamedTuple):
    integral: float
    integral_error: float
    median_radius: float


def measure(function: WindowFunction, n_features: int) -> Extent:
    """By random directions, and even steps in the logarithm of the radius."""
    directions = np.random.default_rng(0).standard_normal((_N_PROBES // (1 + n_features // 32), n_features))
    log_radii = np.linspace(-_LOG_REACH, _LOG_REACH, len(directions))
    offsets = directions * (np.exp(log_radii) / np.linalg.norm(directions, axis=1))[:, None]
    log_sphere = math.log(2) + n_features / 2 * math.log(math.pi) - math.lgamma(n_features / 2)
    with np.errstate(all="ignore"):
        logs = np.log(heights(function, offsets)) + n_features * log_radii + log_sphere
        if logs.max() == -np.inf:
            raise ValueError(
                "The window function is zero everywhere. It takes offsets in units of the bandwidth."
            )
        masses, unit = np.exp(logs - logs.max()), np.exp(logs.max()) * 2 * _LOG_REACH / len(logs)
    middle = np.searchsorted(np.cumsum(masses), masses.sum() / 2)
    return Extent(unit * masses.sum(), unit * np.linalg.norm(np.diff(masses)), math.exp(log_radii[middle]))


def check_integral(function: WindowFunction, n_features: int) -> None:
    integral, error, _ = measure(function, n_features)
    if n_features <= _MOST_CHECKED_FEATURES and not abs(integral - 1) <= 0.01 + 5 * error:
        raise ValueError(
            f"The window function integrates to about {integral:.3g} over {n_features} features, "
            "and a density needs 1. Divide it by its integral."
        )


class OwnWindowIndex(NamedTuple):
    """As `WindowIndex`, term by term."""

    reference: Points
    function: WindowFunction
    widths: list[Floats]  # For each scale.
    memberships: Sparse  # As (row, group), which holds the weights.

    def log_sums(self, queries: Points, excluded: Integers = NO_ROWS, n_threads: int = 1) -> Floats:
        n_rows, n_features = self.reference.shape
        sums = np.zeros((len(queries), len(self.widths), self.memberships.shape[1]))
        row_step = max(1, _BLOCK_VALUES // n_features)
        query_step = max(1, row_step // n_rows)
        for start in range(0, n_rows, row_step):
            rows = np.arange(start, min(start + row_step, n_rows))
            points, memberships = self.reference[rows].astype(float), self.memberships[rows]
            for part in (slice(first, first + query_step) for first in range(0, len(queries), query_step)):
                gaps = (queries[part, None] - points).reshape(-1, n_features)
                for scale, width in enumerate(self.widths):
                    terms = heights(self.function, gaps / width).reshape(-1, len(rows))
                    if excluded.size:
                        terms[excluded[part, None] == rows] = 0
                    sums[part, scale] += terms @ memberships
        with np.errstate(divide="ignore"):
            return np.log(sums)
