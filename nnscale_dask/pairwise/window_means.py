"""Predictions of numbers, as means weighted by a window (Nadaraya and Watson, 1964).

Window sums take no negative weight. So each output has one sum for its excess over a centre and one for its
shortfall, beside the plain sum that divides them.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ..kernels.runtime.jit import Floats, Integers
from ..kernels.search.topk import NO_ROWS
from .arrays import Array, Arrays, Layout, Points
from .checks import finite_values
from .parzen import Density
from .reduction import References
from .window_index import WindowShape, WindowSums, index_windows


class Levels(NamedTuple):
    """Where the values of the whole reference lie, for each output."""

    centre: Floats  # The median, so that neither an offset nor an outlier costs the other rows their digits.
    mean: Floats
    lowest: Floats
    highest: Floats

    @classmethod
    def of(cls, values: Floats) -> "Levels":
        return cls(np.median(values, axis=0), values.mean(axis=0), values.min(axis=0), values.max(axis=0))

    def window_means(self, log_sums: Floats) -> Floats:
        """From sums along the last axis, as `ValueSums` gives them. A query outside every window gets the mean."""
        is_covered = log_sums[..., :1] > -np.inf
        with np.errstate(
            over="ignore"
        ):  # Far from every row, rounding swamps the difference of two logarithms.
            shares = np.exp(log_sums[..., 1:] - np.where(is_covered, log_sums[..., :1], 0))
        shares = np.minimum(shares, np.repeat(self.highest - self.lowest, 2))
        means = self.centre + (shares[..., 0::2] - shares[..., 1::2])
        return np.where(is_covered, means.clip(self.lowest, self.highest), self.mean)


class ValueSums:
    """`deviations` are the rows' values less the centre, as (row, output)."""

    def __init__(
        self,
        points: Points,
        shape: WindowShape,
        deviations: Floats,
        weights: Floats | None = None,
        n_threads: int = 1,
    ) -> None:
        self._indexes = [index_windows(points, shape, None, 1, weights, None, n_threads)]
        for output in deviations.T:
            sides, sizes = (output < 0).astype(np.int64), abs(output if weights is None else output * weights)
            self._indexes.append(index_windows(points, shape, sides, 2, sizes, None, n_threads))

    def log_sums(self, queries: Points, excluded: Integers = NO_ROWS, n_threads: int = 1) -> Floats:
        """As (query, scale, sum): the plain sum, and then each output's excess and shortfall."""
        return np.concatenate([one.log_sums(queries, excluded, n_threads) for one in self._indexes], axis=2)


@dataclass(frozen=True, eq=False, kw_only=True)
class WindowMeans(Density):
    """It has a column of values for each output, and its result is (query, output)."""

    levels: Levels
    name = "parzen_means"

    @property
    def outputs(self) -> Sequence[Layout]:
        return ((self.levels.centre.shape, np.float64),)

    @property
    def values_per_query(self) -> int:
        return self._n_groups + 1

    @property
    def _n_groups(self) -> int:
        return 1 + 2 * len(self.levels.centre)

    def prepare_columns(self, columns: Sequence[Array], first_row: int) -> Arrays:
        return tuple(finite_values(column, first_row) for column in columns)

    def _index(self, references: References, n_threads: int) -> WindowSums:
        deviations = np.column_stack(references.columns) - self.levels.centre
        return ValueSums(references.points, self.shape, deviations, n_threads=n_threads)

    def _sums_to_keep(self, log_sums: Floats) -> Floats:
        """A mean is right to a share of the values' range."""
        return log_sums[..., 0]

    def finalize(self, state: Arrays) -> Arrays:
        return (self.levels.window_means(state[0][:, 0]),)
