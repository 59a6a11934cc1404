"""A screened scan of the rows' leading principal directions, and the trial that tells whether it would pay."""

import numpy as np

from ..kernels.runtime.jit import Floats, Integers, frozen
from ..kernels.search.cells import Cells
from ..kernels.search.codes import ERROR, SLACK, Visitors, code_visitors
from ..kernels.search.distance import Metric
from ..kernels.search.projection import Projection, leading_directions, orthonormal_columns
from ..kernels.search.screens import BYTES
from ..kernels.search.whole_codes import WholeCodes
from . import costs
from .arrays import Points
from .routes import Request, Route, ScreenedScan

_WIDTH_STEP, _WIDEST = 64, 256  # Of a shadow. Narrower ones would save less than a pair's test costs.
_FEWEST_SAMPLED, _MOST_SAMPLED, _SAMPLE_STEP = 1024, 8192, 16
_TRIAL_SHARE = 0.03  # Of a search's cost, which is lost where the rows have no leading directions.


def affordable_widths(n_rows: int, n_features: int, search_cost: float) -> list[int]:
    """Of the shadows that are worth a trial."""
    return [
        width
        for width in range(_WIDTH_STEP, min(n_features // 2, _WIDEST) + 1, _WIDTH_STEP)
        if costs.leading_trial(_sample_size(n_rows), n_features, width) <= _TRIAL_SHARE * search_cost
    ]


def _sample_size(n_rows: int) -> int:
    return int(np.clip(n_rows // _SAMPLE_STEP, _FEWEST_SAMPLED, _MOST_SAMPLED))


class Trial:
    """Leading directions found on a sample. `cell` holds all the rows."""

    def __init__(self, reference: Points, cell: Cells, widths: list[int]) -> None:
        self._reference, self._cell, self.widths = reference, cell, widths
        n_rows = len(reference)
        rows = np.random.default_rng(0).integers(n_rows, size=_sample_size(n_rows) + _FEWEST_SAMPLED)
        # Rows that chose the directions lie closer to them than others do.
        fitted, self._held_out = reference[rows[_FEWEST_SAMPLED:]], reference[rows[:_FEWEST_SAMPLED]]
        self._directions = leading_directions(fitted, cell.centres[0], cell.unit, widths[-1] - 1)

    @np.errstate(all="ignore")  # Wild values can spoil only the speed.
    def passes(self, request: Request, known: Route) -> dict[int, float]:
        """For each width of shadow, how many rows a query would fail to rule out."""
        n_rows = len(self._reference)
        probe = request.probe(min(costs.typical_rank(request.rows.shape[1]), n_rows - 1))
        known.answer(probe, 1, 0)
        projection = Projection(self._directions, self._cell.centres[0], self._cell.unit)
        queries, rows = (
            projection.shadows(own).points / projection.unit for own in (probe.queries, self._held_out)
        )
        reach = np.minimum(probe.distances[:, -1], probe.bounds if probe.bounds.size else np.inf)
        limits, passes = (reach[:, None] / projection.unit) ** 2, {}
        for width in self.widths:
            first, second = _narrowed(queries, width), _narrowed(rows, width)
            squares = _squares(first)[:, None] + _squares(second) - 2 * np.einsum("ik,jk->ij", first, second)
            passes[width] = n_rows * (1 - float(np.mean(squares > limits)))
        return passes

    def projection(self, width: int) -> Projection:
        """Mixing the directions evens out a shadow's coordinates, which makes its code sharper."""
        mixing = orthonormal_columns(np.random.default_rng(0).standard_normal((width - 1, width - 1)))
        directions = np.einsum("ik,kj->ij", self._directions[:, : width - 1], mixing)
        return Projection(directions, self._cell.centres[0], self._cell.unit)


def _squares(points: Floats) -> Floats:
    return np.einsum("ij,ij->i", points, points)


def _narrowed(shadows: Floats, width: int) -> Floats:
    return np.column_stack([shadows[:, : width - 1], np.sqrt(_squares(shadows[:, width - 1 :]))])


class LeadingScan(ScreenedScan):
    """Its panels hold shadows. Pairs that pass are bounded by the codes of their whole rows."""

    def __init__(
        self, reference: Points, metric: Metric, projection: Projection, cell: Cells, n_threads: int = 1
    ) -> None:
        self._projection, self._whole_cell = projection, cell
        self._shadows = projection.shadows(reference, n_threads)
        centre = np.zeros((1, projection.n_directions + 1))
        centre[0, -1] = np.median(self._shadows.points[:, -1])
        super().__init__(
            self._shadows.points, metric, BYTES, cell._replace(centres=np.nan_to_num(centre)), n_threads
        )
        self.reference, rows = reference, self.panels.rows
        self.panels.terms[:, ERROR] += (1 + SLACK) * self._shadows.drifts[rows]
        self._whole = self._code_whole(reference, rows.ravel(), n_threads)

    def _code_whole(self, points: Points, chosen: Integers, n_threads: int) -> Visitors:
        cell, homes = self._whole_cell, np.zeros(len(chosen), np.int64)
        return code_visitors(points, chosen, homes, cell.centres, cell.units, BYTES, n_threads)

    def code(
        self, queries: Points, chosen: Integers, cells: Integers, n_threads: int
    ) -> tuple[Visitors, WholeCodes]:
        if queries is self.reference:
            shadows, places = self._shadows, chosen
        else:
            shadows = self._projection.shadows(frozen(queries[chosen], queries.dtype), n_threads)
            places = np.arange(len(chosen))
        visitors, _ = super().code(shadows.points, places, cells, n_threads)
        visitors.terms[: len(chosen), ERROR] += (1 + SLACK) * shadows.drifts[places]
        are_lanes = queries is self.reference and np.array_equal(chosen, self.panels.rows.ravel())
        whole = self._whole if are_lanes else self._code_whole(queries, chosen, n_threads)
        rounding = BYTES.rounding(queries.shape[1])
        return visitors, WholeCodes(self._whole.codes, self._whole.terms, whole.codes, whole.terms, rounding)

    def _cost_of(self, work: Floats) -> float:
        return costs.leading_query(self._projection.n_directions + 1, self.reference.shape[1], *work)
