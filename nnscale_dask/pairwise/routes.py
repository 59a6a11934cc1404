"""Three routes to the same neighbours, each with a model of its cost in nanoseconds."""

import math
from abc import ABC, abstractmethod
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..core.cells import Cells, build_panels
from ..core.direct_scan import scan_directly
from ..core.distance import Metric
from ..core.jit import Floats, Integers, frozen
from ..core.screened_scan import scan_screened
from ..core.screens import PANEL, Screen
from ..core.threads import in_parts
from ..core.tree import build_tree
from ..core.tree_search import leaf_order, leaf_size_for, search_tree

_PROBES = 12
_CORE_CACHE_VALUES, _SHARED_CACHE_VALUES = 120_000, 2_500_000


class Request(NamedTuple):
    queries: NDArray[Any]
    excluded: Integers  # A row per query, or empty.
    bounds: Floats  # Likewise: a distance beyond which rows may be passed over.
    distances: Floats
    rows: Integers

    @classmethod
    def new(cls, queries: NDArray[Any], excluded: Integers, bounds: Floats, k: int) -> "Request":
        shape = len(queries), k
        return cls(queries, excluded, bounds, np.empty(shape), np.empty(shape, np.int64))

    def probe(self, k: int | None = None) -> "Request":
        chosen = np.arange(_PROBES) * (len(self.queries) - 1) // (_PROBES - 1)
        excluded = self.excluded[chosen] if self.excluded.size else self.excluded
        bounds = self.bounds[chosen] if self.bounds.size else self.bounds
        queries = frozen(self.queries[chosen], self.queries.dtype)
        return self.new(queries, excluded, bounds, k or self.rows.shape[1])


def pair_cost(n_features: int, metric: Metric) -> float:
    """Of one exact distance."""
    return (0.1 + 0.06 * n_features) * (1 if metric.power in (1, 2, math.inf) else 14)


def list_cost(k: int) -> float:
    """Of filling one list of neighbours."""
    return 100 + min(70 * k, 700 + 25 * k)


class Route(ABC):
    def __init__(self, reference: NDArray[Any], metric: Metric) -> None:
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
        return n_rows * pair_cost(n_features, self.metric) + 2 * list_cost(request.rows.shape[1])


class TreeSearch(Route):
    def __init__(self, reference: NDArray[Any], metric: Metric, n_threads: int = 1) -> None:
        super().__init__(reference, metric)
        self.tree = build_tree(reference, leaf_size_for(reference.shape[1]), n_threads=n_threads)

    @staticmethod
    def build_cost(n_rows: int, n_features: int) -> float:
        return 5e4 + n_rows * (15 + 6 * n_features)

    @staticmethod
    def visit_cost(n_rows: float, n_features: int, metric: Metric) -> float:
        """Leaves are not shared among queries, so they come from farther down the cache."""
        return n_rows * (pair_cost(n_features, metric) + 0.05 * n_features)

    @staticmethod
    def slowdown(n_visited: float, reference: NDArray[Any]) -> float:
        """Once a query's leaves outgrow the core's cache, the next query must fetch them again."""
        if n_visited * reference.shape[1] < _CORE_CACHE_VALUES:
            return 1
        return 2 if reference.size < _SHARED_CACHE_VALUES else 4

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
        visiting = self.visit_cost(visited, n_features, self.metric) * self.slowdown(visited, self.reference)
        return visiting + list_cost(request.rows.shape[1])


class ScreenedScan(Route):
    def __init__(
        self, reference: NDArray[Any], metric: Metric, screen: Screen, cells: Cells, n_threads: int = 1
    ) -> None:
        super().__init__(reference, metric)
        self.screen, self.cells = screen, cells
        self.panels = build_panels(reference, cells, cells.assign(reference, n_threads), screen, n_threads)

    @staticmethod
    def build_cost(n_rows: int, n_features: int) -> float:
        return 1e6 + n_rows * (50 + 0.7 * n_features)

    @staticmethod
    def screening_cost(screen: Screen, n_features: int) -> float:
        """Of one row."""
        return (screen.n_words(n_features) + 5) * (0.02 if PANEL == 64 else 0.025)

    @staticmethod
    def shortlist_cost(k: int, n_features: int) -> float:
        """What even the sharpest screen leaves to do."""
        return 1500 + 3 * n_features + k * (500 + n_features)

    def answer(self, request: Request, n_threads: int, cost: float) -> float:
        n_queries, n_features = request.queries.shape
        order = np.argsort(self.cells.assign(request.queries, n_threads), kind="stable")

        def scan(start: int, stop: int) -> tuple[int, int, int]:
            part = order[start:stop]
            return scan_screened(
                self.reference,
                self.panels,
                request.queries,
                part,
                request.excluded,
                request.bounds,
                self.metric,
                *request[3:],
            )

        work = np.sum(in_parts(scan, n_queries, n_threads, 1e-9 * cost * n_queries), axis=0) / n_queries
        return (
            500
            + 3 * n_features
            + work @ [self.screening_cost(self.screen, n_features), 30, 20 + 0.6 * n_features]
        )
