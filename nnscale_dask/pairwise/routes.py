"""Three routes to the same neighbours, each with a model of its cost in nanoseconds."""

from abc import ABC, abstractmethod
from typing import NamedTuple

import numpy as np

from ..kernels.runtime.jit import Floats, Integers, frozen
from ..kernels.runtime.threads import in_parts
from ..kernels.search.cells import Cells, build_panels
from ..kernels.search.codes import code_visitors
from ..kernels.search.direct_scan import scan_directly
from ..kernels.search.distance import Metric
from ..kernels.search.screens import Screen
from ..kernels.search.shortlist import Exact
from ..kernels.search.tree import build_tree
from ..kernels.search.tree_search import leaf_order, leaf_size_for, search_tree
from ..kernels.search.whole_codes import NO_WHOLE_CODES
from . import costs
from .arrays import Points
from .scans import Coded, Scan, most_visitors

_PROBES = 12
FEWEST_MUTUAL = 2000  # Rows. Fewer do not repay the rounds of meetings.


class Request(NamedTuple):
    queries: Points
    excluded: Integers  # A row per query, or empty.
    bounds: Floats  # Likewise: a distance beyond which rows may be passed over.
    distances: Floats
    rows: Integers

    @classmethod
    def new(cls, queries: Points, excluded: Integers, bounds: Floats, k: int) -> "Request":
        shape = len(queries), k
        return cls(queries, excluded, bounds, np.empty(shape), np.empty(shape, np.int64))

    def is_mutual(self, reference: Points) -> bool:
        """Whether the queries are the references, so that a pair need be screened only once."""
        if self.queries is not reference or len(reference) < FEWEST_MUTUAL:
            return False
        return not self.excluded.size or np.array_equal(self.excluded, np.arange(len(reference)))

    def probe(self, k: int | None = None) -> "Request":
        return self.only(np.arange(_PROBES) * (len(self.queries) - 1) // (_PROBES - 1), k)

    def only(self, chosen: Integers, k: int | None = None) -> "Request":
        excluded = self.excluded[chosen] if self.excluded.size else self.excluded
        bounds = self.bounds[chosen] if self.bounds.size else self.bounds
        queries = frozen(self.queries[chosen], self.queries.dtype)
        return self.new(queries, excluded, bounds, k or self.rows.shape[1])


class Route(ABC):
    def __init__(self, reference: Points, metric: Metric) -> None:
        self.reference, self.metric = reference, metric

    @abstractmethod
    def answer(self, request: Request, n_threads: int, cost: float) -> float:
        """Fill in the results. `cost` estimates a query's cost, and the result is what it came to."""

    def cost(self, request: Request) -> float:
        """Of a query, from the work that a few of them take."""
        return self.answer(request.probe(), 1, 0)


class DirectScan(Route):
    def answer(self, request: Request, n_threads: int, cost: float) -> float:
        queries, excluded, bounds, distances, rows = request

        def scan(start: int, stop: int) -> None:
            part = slice(start, stop)
            scan_directly(
                self.reference,
                frozen(queries[part]),
                excluded[part],
                bounds[part],
                self.metric,
                distances[part],
                rows[part],
            )

        in_parts(
            scan, len(queries), n_threads, 1e-9 * cost * len(queries), max(256, 2**22 // queries.shape[1])
        )
        return cost

    def cost(self, request: Request) -> float:
        n_rows, n_features = self.reference.shape
        return n_rows * costs.pair(n_features, self.metric) + 2 * costs.filling_a_list(request.rows.shape[1])


class TreeSearch(Route):
    def __init__(self, reference: Points, metric: Metric, n_threads: int = 1) -> None:
        super().__init__(reference, metric)
        self.tree = build_tree(reference, leaf_size_for(reference.shape[1]), n_threads=n_threads)

    def answer(self, request: Request, n_threads: int, cost: float) -> float:
        n_queries, n_features = request.queries.shape
        queries = frozen(request.queries)
        # Neighbouring queries visit the same leaves, which are then in cache.
        if request.queries is self.reference:
            order = self.tree.points.rows[:n_queries]
        else:
            order = leaf_order(self.tree, queries, n_threads)

        def search(start: int, stop: int) -> int:
            part = order[start:stop]
            return search_tree(
                self.tree,
                queries,
                part,
                request.excluded,
                request.bounds,
                n_queries,
                self.metric,
                *request[3:],
            )

        visited = sum(in_parts(search, n_queries, n_threads, 1e-9 * cost * n_queries)) / n_queries
        visiting = costs.tree_visits(visited, n_features, self.metric) * costs.tree_slowdown(
            visited, self.reference.shape
        )
        return visiting + costs.filling_a_list(request.rows.shape[1])


class ScreenedScan(Route):
    def __init__(
        self, reference: Points, metric: Metric, screen: Screen, cells: Cells, n_threads: int = 1
    ) -> None:
        super().__init__(reference, metric)
        self.screen, self.cells = screen, cells
        self.panels = build_panels(reference, cells, cells.assign(reference, n_threads), screen, n_threads)

    def answer(self, request: Request, n_threads: int, cost: float) -> float:
        return self._cost_of(self._work(request, n_threads, cost))

    def answer_both(self, request: Request, reverse: Request) -> None:
        """There is one cell. The reverse asks for our rows' neighbours among the request's queries."""
        exact = Exact(request.queries, reverse.queries, self.metric, reverse.distances, reverse.rows)
        lanes = Scan(
            self, exact, self.panels.rows.ravel(), reverse.excluded, reverse.bounds, is_hopeful=False
        )
        self._scan(request, np.arange(len(request.queries)), is_hopeful=False).meet_lanes(lanes)

    def cost(self, request: Request) -> float:
        work = self._work(request.probe(), 1, 0)
        if request.is_mutual(self.reference):  # A probe screens its own cell in full.
            work[0] -= min(work[0], self.cells.share * len(self.reference)) / 2
        return self._cost_of(work)

    def code(self, queries: Points, chosen: Integers, cells: Integers, n_threads: int) -> Coded:
        centres, units = self.cells.centres, self.cells.units
        return code_visitors(queries, chosen, cells, centres, units, self.screen, n_threads), NO_WHOLE_CODES

    def _cost_of(self, work: Floats) -> float:
        return costs.screened_query(self.screen, self.reference.shape[1], *work)

    def _work(self, request: Request, n_threads: int, cost: float) -> Floats:
        """For each query: the pairs screened, passed and rechecked. Where a guess fell short, it is repeated."""
        n_queries, seconds = len(request.queries), 1e-9 * cost * len(request.queries)
        if request.is_mutual(self.reference):
            scan = self._scan(request, self.panels.rows.ravel(), is_hopeful=True)
            scan.meet_each_other(n_threads, seconds)
            work, missed = scan.work, scan.missed()
        else:
            work, missed = self._visit(request, np.arange(n_queries), n_threads, seconds, is_hopeful=True)
        if missed.size:
            seconds *= len(missed) / n_queries
            work += self._visit(request, missed, n_threads, seconds, is_hopeful=False)[0]
        return work / n_queries

    def _scan(self, request: Request, chosen: Integers, *, is_hopeful: bool) -> Scan:
        exact = Exact(self.reference, request.queries, self.metric, request.distances, request.rows)
        return Scan(self, exact, chosen, request.excluded, request.bounds, is_hopeful=is_hopeful)

    def _visit(
        self, request: Request, chosen: Integers, n_threads: int, seconds: float, *, is_hopeful: bool
    ) -> tuple[Floats, Integers]:
        """The work of these queries, and those whose guess fell short."""
        is_all = len(chosen) == len(request.queries) and is_hopeful
        homes = self.cells.assign(request.queries if is_all else request.queries[chosen], n_threads)
        order = np.argsort(homes, kind="stable")

        def visit(start: int, stop: int) -> tuple[Floats, Integers]:
            part = order[start:stop]
            scan = self._scan(request, chosen[part], is_hopeful=is_hopeful)
            scan.visit(homes[part])
            return scan.work, scan.missed()

        largest = most_visitors(request.rows.shape[1], self.reference.shape[1])
        works, misses = zip(*in_parts(visit, len(chosen), n_threads, seconds, largest), strict=True)
        return np.sum(works, axis=0), np.concatenate(misses)
