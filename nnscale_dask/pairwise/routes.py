"""Three routes to the same neighbours, each with a model of its cost in nanoseconds."""

import math
from abc import ABC, abstractmethod
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ..kernels.runtime.jit import Floats, Integers, frozen
from ..kernels.runtime.threads import in_parts
from ..kernels.search.cells import Cells, build_panels
from ..kernels.search.direct_scan import scan_directly
from ..kernels.search.distance import Metric
from ..kernels.search.screened_scan import scan_screened
from ..kernels.search.screens import Screen
from ..kernels.search.topk import NO_BOUNDS, NO_ROWS
from ..kernels.search.tree import build_tree
from ..kernels.search.tree_search import leaf_order, leaf_size_for, search_tree
from . import costs
from .arrays import Points

_PROBES = 12
# Measured on 384 to 1,024 features: a guess costs a twentieth of the scan, and pays from about this k.
_SAMPLE_STEP, _LEAST_GUESSED_K = 24, 30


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

    @cached_property
    def _sample(self) -> "ScreenedScan":
        rows = frozen(self.reference[::_SAMPLE_STEP], self.reference.dtype)
        return ScreenedScan(rows, self.metric, self.screen, self.cells)

    def answer(self, request: Request, n_threads: int, cost: float) -> float:
        """A long list starts from a guess at its last distance. Where that was too short, the query is repeated."""
        n_queries, k = request.rows.shape
        owners = self.cells.assign(request.queries, n_threads)
        if k < _LEAST_GUESSED_K or len(self.reference) < _SAMPLE_STEP * k or request.bounds.size:
            return self._scan(request, owners, n_threads, cost)
        # The sample holds a Poisson number of the k nearest. This is three deviations above its mean.
        expected = k / _SAMPLE_STEP
        trial = Request.new(
            request.queries, NO_ROWS, NO_BOUNDS, int(expected + 3 * math.sqrt(expected) + 1.5)
        )
        spent = self._sample._scan(trial, owners, n_threads, cost / _SAMPLE_STEP)
        guesses = trial.distances[:, -1].copy()
        spent += self._scan(request._replace(bounds=guesses), owners, n_threads, cost)
        missed = np.flatnonzero(request.distances[:, -1] > guesses)
        if missed.size:
            again = request.only(missed)
            spent += self._scan(again, owners[missed], n_threads, cost) * len(missed) / n_queries
            request.distances[missed], request.rows[missed] = again.distances, again.rows
        return spent

    def _scan(self, request: Request, owners: Integers, n_threads: int, cost: float) -> float:
        n_queries, n_features = request.queries.shape
        order = np.argsort(owners, kind="stable")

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
        return costs.screened_query(self.screen, n_features, *work)
