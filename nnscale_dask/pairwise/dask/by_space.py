"""A reduction over parts of space, after Patwary and others (PANDA, 2016).

Rows are filed under their parts once. Each part answers its own queries, and sends on only those whose
ball crosses a wall. The stages post parcels to each other, and know nothing of how those travel.
"""

import functools
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ...kernels.runtime.jit import Floats, Integers, frozen
from ...kernels.search.parts import Walls
from ...kernels.search.topk import NO_BOUNDS, NO_ROWS
from ..arrays import Array, Arrays
from ..reduction import Geometry, Queries, Reduction, References, as_block
from ..ties import distinct_rows
from .partition import Boxes, placed

Post = Iterator[tuple[str, Arrays]]  # Parcels, each with its address.
Parcels = Iterable[Arrays]  # In the order of their senders. Each is loaded when it is reached.
FILE_REFERENCES, FILE_QUERIES = "file_references", "file_queries"
_GUIDE_ROWS = 8192  # Of the reference. They bound the reach of a query whose own part holds too few.
_COPY_PROBES = 1000


class Inbox(NamedTuple):
    sender: str  # A stage.
    topic: str
    is_broadcast: bool = False

    def address(self, number: int) -> str:
        return _address(self.topic, 0 if self.is_broadcast else number)


class Stage(NamedTuple):
    """A unit's work takes its number, then the parcels of each inbox. One that files rows takes those."""

    name: str
    n_units: int
    work: Callable[..., Post]
    inboxes: tuple[Inbox, ...] = ()


def _address(topic: str, number: int) -> str:
    return f"{topic}/{number}"


def _take(arrays: Sequence[Array], chosen: Integers) -> Arrays:
    return tuple(array.take(chosen, axis=0) for array in arrays)


def _joined(parcels: Parcels) -> Arrays:
    return tuple(np.concatenate(arrays) for arrays in zip(*parcels, strict=True))


def _in_runs(topic: str, arrays: Arrays, edges: Integers) -> Post:
    for number in np.flatnonzero(np.diff(edges)).tolist():
        yield _address(topic, number), tuple(array[edges[number] : edges[number + 1]] for array in arrays)


def _as_references(parcel: Arrays) -> References:
    rows, points, *columns = parcel
    return References(frozen(points, points.dtype), tuple(columns), rows)


def _proxies(points: Array, radii: Floats) -> Integers:
    """For each query, one with the same ball to travel for it. Otherwise copies would each visit every part."""
    probes = points[:: len(points) // _COPY_PROBES + 1]
    if 2 * len(distinct_rows(probes)[0]) > len(probes):
        return np.arange(len(points))
    firsts, numbers = distinct_rows(np.column_stack([points, radii]))
    return firsts[numbers]


@dataclass(frozen=True, eq=False)
class BySpace:
    reduction: Reduction
    geometry: Geometry
    walls: Walls
    n_references: int
    n_queries: int | None  # None if each reference leaves itself out.
    block_edges: Integers  # Of the runs of queries whose results are gathered together.

    @property
    def n_parts(self) -> int:
        return len(self.walls.axes)

    def stages(self, n_reference_pieces: int, n_query_pieces: int) -> list[Stage]:
        references, atlas = Inbox(FILE_REFERENCES, "references"), Inbox("chart", "atlas", is_broadcast=True)
        return [
            Stage(FILE_REFERENCES, n_reference_pieces, self._file_references),
            Stage(FILE_QUERIES, n_query_pieces, self._file_queries),
            Stage("chart", 1, self._chart, (Inbox(FILE_REFERENCES, "extents"),)),
            Stage("search", self.n_parts, self._search, (atlas, references, Inbox(FILE_QUERIES, "queries"))),
            Stage("visit", self.n_parts, self._visit, (references, Inbox("search", "visitors"))),
            Stage("settle", self.n_parts, self._settle, (Inbox("search", "open"), Inbox("visit", "replies"))),
        ]

    result_inboxes = Inbox("search", "results"), Inbox("settle", "results")

    def _filed(self, topic: str, start: int, n_rows: int, arrays: Arrays) -> tuple[Boxes, Integers, Post]:
        """Within a part rows keep their order, so that ties still go to the lowest."""
        boxes, parts = Boxes.filing(placed(arrays[0], self.geometry), start, n_rows, self.walls)
        order = np.argsort(parts.astype(np.min_scalar_type(self.n_parts)), kind="stable")
        edges = np.append(0, np.cumsum(np.bincount(parts, minlength=self.n_parts)))
        return boxes, edges, _in_runs(topic, (order + start, *_take(arrays, order)), edges)

    def _file_references(self, start: int, *blocks: Array) -> Post:
        points, *columns = map(as_block, blocks)
        references = self.reduction.references(points, columns, start)
        arrays = references.points, *references.columns
        boxes, edges, post = self._filed("references", start, self.n_references, arrays)
        log_weights = np.full(self.n_parts, -np.inf)
        for part, (address, parcel) in zip(np.flatnonzero(np.diff(edges)), post, strict=True):
            log_weights[part] = self.reduction.log_weight(_as_references(parcel))
            yield address, parcel
        step = self.n_references // _GUIDE_ROWS + 1
        guides = np.arange(-start % step, len(points), step)
        yield _address("extents", 0), (boxes.corners, log_weights, guides + start, *_take(arrays, guides))

    def _file_queries(self, start: int, block: Array) -> Post:
        assert self.n_queries is not None
        points = self.reduction.prepare(as_block(block), "queries", start)
        yield from self._filed("queries", start, self.n_queries, (points,))[2]

    def _chart(self, _: int, extents: Parcels) -> Post:
        corners, log_weights, *guides = zip(*extents, strict=True)
        boxes = functools.reduce(Boxes.joined, map(Boxes, corners))
        weights = np.logaddexp.reduce(log_weights)
        yield _address("atlas", 0), (boxes.corners, weights, *map(np.concatenate, guides))

    def _results(self, rows: Integers, state: Arrays) -> Post:
        if len(rows):
            results = rows, *self.reduction.finalize(state)
            yield from _in_runs("results", results, np.searchsorted(rows, self.block_edges))

    def _answer_at_home(
        self, references: Parcels, queries: Parcels
    ) -> tuple[Integers, Queries, Arrays] | None:
        held = _joined(references)
        asked = held if self.n_queries is None else _joined(queries)
        if not asked:
            return None
        rows = asked[0]
        if not held:
            return rows, Queries(frozen(asked[1], asked[1].dtype)), self.reduction.blank(len(rows))
        own = _as_references(held)
        ours = Queries(own.points, rows) if asked is held else Queries(frozen(asked[1], asked[1].dtype))
        return rows, ours, self.reduction.searcher(own, 1)(ours)

    def _radii(self, queries: Queries, state: Arrays, guides: References, log_weight: float) -> Floats:
        radii = self.reduction.reach(state, log_weight).copy()
        unsure = np.flatnonzero(radii == np.inf)
        if len(unsure):
            own_rows = np.asarray(queries.own_rows)[unsure] if len(queries.own_rows) else NO_ROWS
            chosen = Queries(frozen(queries.points[unsure], queries.points.dtype), own_rows)
            by_guides = self.reduction.reach(self.reduction.searcher(guides, 1)(chosen), log_weight)
            radii[unsure] = np.minimum(radii[unsure], by_guides)
        return radii

    def _search(self, part: int, atlas: Parcels, references: Parcels, queries: Parcels) -> Post:
        if (answered := self._answer_at_home(references, queries)) is None:
            return
        rows, asked, state = answered
        ((corners, log_weights, *guides),) = atlas
        elsewhere = float(np.logaddexp.reduce(np.delete(log_weights, part), initial=-math.inf))
        state = self.reduction.with_unseen(state, elsewhere)
        radii = self._radii(asked, state, _as_references(tuple(guides)), elsewhere)
        proxies = _proxies(asked.points, radii)
        travellers = np.flatnonzero(proxies == np.arange(len(rows)))
        travels = np.zeros(len(rows), bool)
        places = placed(asked.points, self.geometry)
        for other, chosen in Boxes(corners).reached(places, radii, self.geometry, travellers, part):
            travels[chosen] = True
            yield (
                _address("visitors", other),
                (np.array([part]), chosen, *_take((asked.points, radii), chosen)),
            )
        is_open = travels[proxies]
        if is_open.any():
            yield _address("open", part), _take((rows, proxies, *state), np.flatnonzero(is_open))
        closed = np.flatnonzero(~is_open)
        yield from self._results(rows[closed], _take(state, closed))

    def _visit(self, _: int, references: Parcels, visitors: Parcels) -> Post:
        search = None
        for home, numbers, points, radii in visitors:
            search = search or self.reduction.searcher(_as_references(_joined(references)), 1)
            bounds = radii if self.reduction.prunes else NO_BOUNDS
            state = search(Queries(frozen(points, points.dtype), bounds=bounds))
            yield _address("replies", int(home[0])), (numbers, *self.reduction.as_visit(state))

    def _settle(self, _: int, opened: Parcels, replies: Parcels) -> Post:
        for rows, proxies, *at_home in opened:
            travellers, places = np.unique(proxies, return_inverse=True)
            abroad = self.reduction.blank(len(travellers))
            for numbers, *reply in replies:
                chosen = np.searchsorted(travellers, numbers)
                for whole, merged in zip(
                    abroad, self.reduction.merge(_take(abroad, chosen), tuple(reply)), strict=True
                ):
                    whole[chosen] = merged
            yield from self._results(rows, self.reduction.merge(tuple(at_home), _take(abroad, places)))

    def gather(self, block: int, *inboxes: Parcels) -> Arrays:
        """The results of one run of queries, in their order."""
        start, stop = self.block_edges[block : block + 2]
        results = tuple(np.empty((stop - start, *shape), dtype) for shape, dtype in self.reduction.outputs)
        n_gathered = 0
        for parcels in inboxes:
            for rows, *arrays in parcels:
                n_gathered += len(rows)
                for whole, array in zip(results, arrays, strict=True):
                    whole[rows - start] = array
        if n_gathered != stop - start:
            raise ValueError("The input gave other rows when it was read again. Save it, and use the copy.")
        return results
