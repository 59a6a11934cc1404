"""From the cells' sums to a study's variables: errors, and the paired differences between rules."""

from typing import NamedTuple

import numpy as np
import xarray as xr

from ..kernels.runtime.jit import Floats
from ..rules import NeighborRule, NetworkRule, ParzenRule, Rule, samworth_gain, unweighted
from . import stopping
from .cell import Cell
from .grid import Grid, Index
from .sums import batch_deviations


class _Offset(NamedTuple):
    """What a cell's scores are measured from."""

    value: float
    standard_error: float


class _Measured(NamedTuple):
    offset: _Offset
    score: stopping.MeanScore
    deviations: Floats


def _spread(own: _Measured, other: _Measured, factor: float) -> float:
    """The standard error of own - factor * other."""
    paired = np.linalg.norm(own.deviations - factor * other.deviations)
    apart = np.hypot(own.score.standard_error, factor * other.score.standard_error)
    return float(apart if np.isnan(paired) else paired)


def _rival_rows(rules: list[Rule]) -> list[int]:
    """A weighted vote is held against its plain one, and any other rule against the first of its kind."""
    rows, first_of_kind = [], dict[bool, int]()
    for row, rule in enumerate(rules):
        plain = unweighted(rule)
        rows.append(rules.index(plain) if plain else first_of_kind.setdefault(rule.estimates_density, row))
    return rows


class Results:
    """It fills `dataset` in place."""

    def __init__(self, grid: Grid) -> None:
        self._grid, self.dataset = grid, grid.blank_dataset()
        self._values = {str(name): variable.values for name, variable in self.dataset.data_vars.items()}
        self._measured: dict[Index, _Measured] = {}

    def _limit(self, index: Index) -> _Offset:
        return _Offset(self._values["error_limit"][index[:-1]], self._values["error_limit_se"][index[:-1]])

    def _offset(self, index: Index, cell: Cell) -> _Offset:
        if cell.is_plain or cell.rule.estimates_density:
            return _Offset(0.0, 0.0)
        if cell.rule.has_limit:
            return self._limit(index)
        at = (*index[:-3], index[-2])
        return _Offset(self._values["bayes_error"][at], self._values["bayes_error_se"][at])

    def baseline(self, index: Index, cell: Cell) -> float:
        """The mean score at which the excess is zero or, without a limit, the error."""
        return float(np.nan_to_num(self._limit(index).value) - self._offset(index, cell).value)

    def record(self, index: Index, cell: Cell, sums: Floats, *, is_capped: bool) -> None:
        result, offset, limit = stopping.mean_score(cell, sums), self._offset(index, cell), self._limit(index)
        self._measured[index] = _Measured(offset, result, batch_deviations(sums, result.n_replicates))
        baseline = self.baseline(index, cell)
        is_met = result.standard_error <= stopping.target(cell, abs(result.mean - baseline))
        has_limit = np.isfinite(limit.value)
        limit_error = limit.standard_error if cell.is_plain else 0
        values = {
            "error": offset.value + result.mean,
            "error_se": np.hypot(result.standard_error, offset.standard_error),
            "excess": result.mean - baseline if has_limit else np.nan,
            "excess_se": np.hypot(result.standard_error, limit_error) if has_limit else np.nan,
            "n_replicates": result.n_replicates,
            "capped": is_capped,
            "target_met": bool(cell.spec.n_trials)
            or (is_met and not (is_capped and not result.standard_error)),
        }
        if isinstance(cell.rule, NeighborRule):
            values["n_neighbors"] = cell.n_neighbors
        elif isinstance(cell.rule, ParzenRule | NetworkRule):
            values["bandwidth"] = cell.bandwidth
        for name, value in values.items():
            self._values[name][index] = value

    def _compare(self, index: Index, rival: Index) -> dict[str, float]:
        own, other, cell = self._measured[index], self._measured[rival], self._grid.cells[index]
        of_offsets = 0 if own.offset == other.offset else np.hypot(own.offset[1], other.offset[1])
        values = {
            "difference": self._values["error"][index] - self._values["error"][rival],
            "difference_se": np.hypot(_spread(own, other, 1), of_offsets),
        }
        if unweighted(cell.rule):
            self._values["gain_theory"][index[:-1]] = samworth_gain(cell.dimension)
            if (plain_excess := self._values["excess"][rival]) > 0:
                ratio = self._values["excess"][index] / plain_excess
                values |= {"gain": 1 - ratio, "gain_se": _spread(own, other, ratio) / plain_excess}
        return values

    def compared(self) -> xr.Dataset:
        names, rivals = list(self._grid.rules), _rival_rows(list(self._grid.rules.values()))
        for index in self._measured:
            *position, row, column, layer = index
            rival = (*position, rivals[row], column, layer)
            self._values["versus"][(*position, row)] = names[rivals[row]]
            if rival in self._measured:
                for name, value in self._compare(index, rival).items():
                    self._values[name][index] = value
        return self.dataset
