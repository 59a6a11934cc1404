"""An in-memory reference set that picks the cheapest route from how its data behave."""

import threading
from collections.abc import Hashable

import numpy as np

from ..kernels.runtime.jit import Floats, Integers, frozen
from ..kernels.search.cells import Cells, find_cells
from ..kernels.search.screens import BYTES, Screen, usable_screens
from ..kernels.search.shortlist import MOST_ROWS
from ..kernels.search.topk import NO_BOUNDS, NO_ROWS
from ..kernels.search.tree_search import make_metric
from . import costs
from .arrays import Points
from .leading import LeadingScan, Trial, affordable_widths
from .metrics import Space
from .routes import DirectScan, Request, Route, ScreenedScan, TreeSearch

_FEW_FEATURES, MANY_FEATURES = 6, 24
_LEAST_WORK_FOR_CELLS = 1e9  # Values times queries. Less work does not repay a look for clusters.
_ORDINARY_EXPONENT = 300  # Squares of numbers beyond 2 to this power may need the slow, careful distance.

_Choice = tuple[Route, float]  # With a query's cost.


def _are_same(first: Points, second: Points) -> bool:
    return (
        first.shape == second.shape
        and np.array_equal(first[-1:], second[-1:])
        and np.array_equal(first, second)
    )


def _rescaled(points: Points, exponent: int) -> Points | None:
    """Times a power of two, if that is exact."""
    with np.errstate(over="ignore", under="ignore"):
        scaled = np.ldexp(points, exponent, dtype=float)
        return frozen(scaled) if np.array_equal(np.ldexp(scaled, -exponent), points) else None


class NeighborIndex:
    """Points must come from `space.prepare`. Routes are built when they pay, and kept."""

    def __init__(self, reference: Points, space: Space, expected_queries: int = 0) -> None:
        self.reference, self.space = reference, space
        self._metric = make_metric(space.power, space.period, reference.shape[1])
        self._routes: dict[Hashable, Route] = {}
        self._choices: dict[int, tuple[int, Route, float]] = {}
        self._cells: Cells | None = None
        self._trial: Trial | None = None
        self._n_asked = expected_queries
        self._planning = threading.Lock()

    def __reduce__(self) -> tuple[object, ...]:
        """Routes suit one processor, so they are built again rather than saved."""
        return _restore, (self.reference, self.space)

    def search(
        self,
        queries: Points,
        k: int,
        excluded: Integers = NO_ROWS,
        n_threads: int = 1,
        bounds: Floats = NO_BOUNDS,
    ) -> tuple[Floats, Integers]:
        """Distances and rows, nearest first. Query i skips row excluded[i]. Short lists end in NO_ROW.

        With `bounds`, a list is right only up to its query's bound.
        """
        if queries is not self.reference and _are_same(queries, self.reference):
            queries = self.reference
        if (rescaled := self._search_rescaled(queries, k, excluded, n_threads)) is not None:
            return rescaled
        request = Request.new(queries, excluded, np.require(bounds, np.float64, ["C", "W"]), k)
        with self._planning:
            # A trickle of small calls adds up, so that it earns an index as one large call would.
            self._n_asked += len(queries) + 4
            if k not in self._choices or self._n_asked > 4 * self._choices[k][0]:
                self._choices[k] = self._n_asked, *self._plan(request, self._n_asked, n_threads)
            _, route, cost = self._choices[k]
        route.answer(request, n_threads, cost)
        return request.distances, request.rows

    def search_both_ways(
        self, other: "NeighborIndex", k: int, bounds: Floats, other_bounds: Floats
    ) -> tuple[tuple[Floats, Integers], tuple[Floats, Integers]]:
        """As `search`: for our rows among the other's, and for its rows among ours. The bounds go with the queries."""
        request = Request.new(other.reference, NO_ROWS, other_bounds, k)
        with self._planning:
            route, cost = self._plan(request, len(other.reference), 1)
            if isinstance(route, ScreenedScan) and len(route.cells.units) > 1:
                route, _ = self._as_one_cell(request, len(other.reference), 1, route.cells, (route, 2 * cost))
        if not isinstance(route, ScreenedScan) or len(route.cells.units) > 1:
            return other.search(self.reference, k, bounds=bounds), self.search(
                other.reference, k, bounds=other_bounds
            )
        reverse = Request.new(self.reference, NO_ROWS, bounds, k)
        route.answer_both(request, reverse)
        return (reverse.distances, reverse.rows), (request.distances, request.rows)

    def _search_rescaled(
        self, queries: Points, k: int, excluded: Integers, n_threads: int
    ) -> tuple[Floats, Integers] | None:
        if self.space.power != 2 or self.space.period is not None or self.reference.size * len(queries) < 1e6:
            return None
        peaks = np.sort(abs(self.reference[:: len(self.reference) // 16 + 1]).max(axis=1))
        exponent = int(np.frexp(peaks[len(peaks) // 2])[1])
        if abs(exponent) < _ORDINARY_EXPONENT:
            return None
        reference, scaled = _rescaled(self.reference, -exponent), _rescaled(queries, -exponent)
        if reference is None or scaled is None:
            return None
        scaled = reference if queries is self.reference else scaled
        distances, rows = NeighborIndex(reference, self.space).search(scaled, k, excluded, n_threads)
        with np.errstate(over="ignore"):
            return np.ldexp(distances, exponent), rows

    def _hopeful_tree_cost(self, request: Request) -> float:
        """A query's cost, extrapolated on the low side from a tree on a sample."""
        (n_rows, n_features), k = self.reference.shape, request.rows.shape[1]
        if n_features <= _FEW_FEATURES or self.reference.size < 50_000 or "tree" in self._routes:
            return costs.filling_a_list(k)
        step = max(n_rows // max(512, min(4096, 2**17 // n_features)), 8)
        sample, sample_k = frozen(self.reference[::step], self.reference.dtype), k // step + 2
        cost = TreeSearch(sample, self._metric).cost(
            request.probe(sample_k)._replace(excluded=NO_ROWS, bounds=NO_BOUNDS)
        )
        cost -= costs.filling_a_list(sample_k)
        share = min(1, cost / costs.tree_visits(len(sample), n_features, self._metric))
        # The wider the data, the less a deeper tree prunes.
        cost *= step ** min(1, max(0.7, n_features / 32) * share**2)
        n_visited = cost / costs.tree_visits(1, n_features, self._metric)
        return costs.filling_a_list(k) + cost * costs.tree_slowdown(n_visited, self.reference.shape)

    def _n_screened(self, request: Request, cells: Cells | None) -> float:
        """For a query that needs no cell but its own."""
        n_rows = len(self.reference) * (cells.share if cells else 1)
        return n_rows / 2 if request.is_mutual(self.reference) else n_rows

    def _hopeful_screen_costs(
        self, request: Request, n_queries: int, cells: Cells | None
    ) -> dict[Screen, float]:
        (n_rows, n_features), k = self.reference.shape, request.rows.shape[1]
        if self.space.period is not None or n_rows > MOST_ROWS:
            return {}
        n_screened, n_cells = self._n_screened(request, cells), len(cells.units) if cells else 1
        return {
            screen: n_screened * costs.screening(screen, n_features)
            + costs.least_shortlisting(k, n_features)
            + ((screen, n_cells) not in self._routes) * costs.screen_build(n_rows, n_features) / n_queries
            for screen in usable_screens(n_features, self.space.power)
        }

    def _plan(self, request: Request, n_queries: int, n_threads: int) -> _Choice:
        """Build a route only if, at its most hopeful, it beats the best so far; then measure its work."""
        n_rows, n_features = self.reference.shape
        best: Route = DirectScan(self.reference, self._metric)
        best_cost = best.cost(request)
        hopes = self._hopeful_screen_costs(request, n_queries, self._cells)
        if (
            n_features > MANY_FEATURES
            and self.reference.size * max(n_queries, 1000) > _LEAST_WORK_FOR_CELLS
            and min(hopes.values(), default=np.inf) < best_cost
        ):
            self._cells = self._cells or find_cells(self.reference, n_queries)
            hopes = self._hopeful_screen_costs(request, n_queries, self._cells)
        rival = min([best_cost, *hopes.values()])
        tree_build = ("tree" not in self._routes) * costs.tree_build(n_rows, n_features) / n_queries
        if tree_build < rival and tree_build + self._hopeful_tree_cost(request) < rival:
            if "tree" not in self._routes:
                self._routes["tree"] = TreeSearch(self.reference, self._metric, n_threads)
            best, best_cost = _cheaper((best, best_cost), self._routes["tree"], request)
        if min(hopes.values(), default=np.inf) >= best_cost:
            return best, best_cost
        cells = self._cells = self._cells or find_cells(self.reference, n_queries)
        choice = self._screened(request, n_queries, n_threads, cells, (best, best_cost))
        # Pairs across cells are screened twice, which cells that overlap do not repay.
        if request.is_mutual(self.reference):
            return self._as_one_cell(request, n_queries, n_threads, cells, choice)
        return self._leading(request, n_queries, n_threads, cells.joined(), choice)

    def _as_one_cell(
        self, request: Request, n_queries: int, n_threads: int, cells: Cells, best: _Choice
    ) -> _Choice:
        best = self._leading(request, n_queries, n_threads, cells.joined(), best)
        if len(cells.units) == 1:
            return best
        return self._screened(request, n_queries, n_threads, cells.joined(), best)

    def _screened(
        self, request: Request, n_queries: int, n_threads: int, cells: Cells, best: _Choice
    ) -> _Choice:
        for screen, hope in self._hopeful_screen_costs(request, n_queries, cells).items():
            if hope < best[1]:
                if (key := (screen, len(cells.units))) not in self._routes:
                    self._routes[key] = ScreenedScan(self.reference, self._metric, screen, cells, n_threads)
                best = _cheaper(best, self._routes[key], request)
        return best

    def _leading(
        self, request: Request, n_queries: int, n_threads: int, cell: Cells, best: _Choice
    ) -> _Choice:
        n_rows, n_features = self.reference.shape
        widths = affordable_widths(n_rows, n_features, n_queries * best[1])
        if not widths or BYTES not in usable_screens(n_features, self.space.power):
            return best
        if self._trial is None or len(widths) > len(self._trial.widths):
            self._trial = Trial(self.reference, cell, widths)
        n_screened, k = self._n_screened(request, cell), request.rows.shape[1]
        hope, width = min(
            (
                costs.leading_query(width, n_features, n_screened, n_passed, k)
                + (width not in self._routes) * costs.leading_build(n_rows, n_features, width) / n_queries,
                width,
            )
            for width, n_passed in self._trial.passes(request, best[0]).items()
        )
        if hope >= best[1]:
            return best
        if width not in self._routes:
            projection = self._trial.projection(width)
            self._routes[width] = LeadingScan(self.reference, self._metric, projection, cell, n_threads)
        return _cheaper(best, self._routes[width], request)


def _cheaper(best: _Choice, route: Route, request: Request) -> _Choice:
    cost = route.cost(request)
    return (route, cost) if cost < best[1] else best


def _restore(reference: Points, space: Space) -> NeighborIndex:
    return NeighborIndex(frozen(reference, reference.dtype), space)
