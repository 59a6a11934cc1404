"""An in-memory reference set that picks the cheapest route from how its data behave."""

import threading

import numpy as np

from ..kernels.runtime.jit import Floats, Integers, frozen
from ..kernels.search.cells import Cells, find_cells
from ..kernels.search.screens import Screen, usable_screens
from ..kernels.search.topk import NO_BOUNDS, NO_ROWS
from ..kernels.search.tree_search import make_metric
from . import costs
from .arrays import Points
from .metrics import Space
from .routes import DirectScan, Request, Route, ScreenedScan, TreeSearch

_FEW_FEATURES, _MANY_FEATURES = 6, 24
_ORDINARY_EXPONENT = 300  # Squares of numbers beyond 2 to this power may need the slow, careful distance.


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
        self._routes: dict[str | Screen, Route] = {}
        self._choices: dict[int, tuple[int, Route, float]] = {}
        self._cells: Cells | None = None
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

    def _hopeful_screen_costs(self, k: int, n_queries: int) -> dict[Screen, float]:
        n_rows, n_features = self.reference.shape
        share = self._cells.share if self._cells else 1
        return {
            screen: share * n_rows * costs.screening(screen, n_features)
            + costs.least_shortlisting(k, n_features)
            + (screen not in self._routes) * costs.screen_build(n_rows, n_features) / n_queries
            for screen in usable_screens(n_features, self.space.power)
            if self.space.period is None
        }

    def _plan(self, request: Request, n_queries: int, n_threads: int) -> tuple[Route, float]:
        """Build a route only if, at its most hopeful, it beats the best so far; then measure its work."""
        (n_rows, n_features), k = self.reference.shape, request.rows.shape[1]
        best: Route = DirectScan(self.reference, self._metric)
        best_cost = best.cost(request)
        hopes = self._hopeful_screen_costs(k, n_queries)
        if (
            n_features > _MANY_FEATURES
            and self.reference.size > 1e6
            and min(hopes.values(), default=np.inf) < best_cost
        ):
            self._cells = self._cells or find_cells(self.reference, n_queries)
            hopes = self._hopeful_screen_costs(k, n_queries)
        rival = min([best_cost, *hopes.values()])
        tree_build = ("tree" not in self._routes) * costs.tree_build(n_rows, n_features) / n_queries
        if tree_build < rival and tree_build + self._hopeful_tree_cost(request) < rival:
            if "tree" not in self._routes:
                self._routes["tree"] = TreeSearch(self.reference, self._metric, n_threads)
            if (cost := self._routes["tree"].cost(request)) < best_cost:
                best, best_cost = self._routes["tree"], cost
        for screen, hope in hopes.items():
            if hope < best_cost:
                if screen not in self._routes:
                    self._cells = self._cells or find_cells(self.reference, n_queries)
                    self._routes[screen] = ScreenedScan(
                        self.reference, self._metric, screen, self._cells, n_threads
                    )
                if (cost := self._routes[screen].cost(request)) < best_cost:
                    best, best_cost = self._routes[screen], cost
        return best, best_cost


def _restore(reference: Points, space: Space) -> NeighborIndex:
    return NeighborIndex(frozen(reference, reference.dtype), space)
