"""One screened scan of some queries: who meets which panels, and in what order."""

import math
from collections.abc import Iterator
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from ..kernels.runtime.jit import Floats, Integers
from ..kernels.runtime.threads import in_parts
from ..kernels.search.cells import Cells
from ..kernels.search.codes import Panels, Visitors
from ..kernels.search.screened_scan import cells_in_reach, hold_meetings
from ..kernels.search.shortlist import CANDIDATE, FEWEST_NEW, Exact, Shortlists, recheck_lists, settle_lists
from ..kernels.search.tiles import PANEL, TILE_MULTIPLE
from ..kernels.search.whole_codes import WholeCodes
from .arrays import Points

_BATCH_BYTES = 2**22  # Of the shortlists, or the codes, of queries that visit together.
_AMPLE_BYTES = 2**28  # Beyond this, shortlists are as short as they can be.
_BLOCKS = 32  # Of a cell. Pairs within a block are screened twice, and each block adds a round.
_FEWEST_BLOCK_ROWS = 256
_SPARE_RANKS = 2  # With these, a guess fell short for fewer than one query in 1,000.
_DEVIATIONS = 3  # Of a code's error along one direction.


def _capacity(k: int, n_features: int, n_lists: int = 1) -> int:
    """The wider the rows, the more of them lie within a code's error of the k-th distance."""
    least = 2 * (k + FEWEST_NEW)
    return max(
        least, min(least + (k + 4) * n_features // 100, _AMPLE_BYTES // (CANDIDATE.itemsize * n_lists))
    )


def most_visitors(k: int, n_features: int) -> int:
    return max(48, _BATCH_BYTES // max(CANDIDATE.itemsize * _capacity(k, n_features), n_features))


def _rounds(first: Integers, n_threads: int) -> Iterator[Integers]:
    """Meetings of blocks within each cell: each with itself, then every two once. No round has a block twice."""
    sizes = np.diff(first)
    # An odd number of blocks has as many meetings in every round, which the threads share evenly.
    most = 2 * n_threads * math.ceil(_BLOCKS / (2 * n_threads)) + 1
    counts = np.minimum(np.clip(sizes * PANEL // _FEWEST_BLOCK_ROWS, 1, most), sizes)
    cells = np.repeat(np.arange(len(sizes)), counts)
    own = np.arange(len(cells)) - (np.cumsum(counts) - counts)[cells]
    start, size, count = first[cells], sizes[cells], counts[cells]

    def meetings(other: Integers, n_seen: Integers) -> Integers:
        edges = [start + size * block // count for block in (own, own + 1, other, other + 1)]
        return np.column_stack([cells, PANEL * edges[0], PANEL * edges[1], *edges[2:], n_seen])

    yield meetings(own, -(-size // count))
    for turn in range(counts.max()):
        other = (turn - own) % count
        yield meetings(other, -(-size * (turn + 2) // count))[(turn < count) & (own < other)]


Coded = tuple[Visitors, WholeCodes]


class CodedReference(Protocol):
    cells: Cells
    panels: Panels

    def code(self, queries: Points, chosen: Integers, cells: Integers, n_threads: int) -> Coded:
        """Visitor i is queries[chosen[i]] in cells[i], or padding if that query is -1."""


class Scan:
    """Slot i answers query chosen[i], or is padding if that is -1."""

    def __init__(
        self,
        coded: CodedReference,
        exact: Exact,
        chosen: Integers,
        excluded: Integers,
        bounds: Floats,
        *,
        is_hopeful: bool,
    ) -> None:
        self._code, self._panels, self._exact = coded.code, coded.panels, exact
        unit = coded.cells.unit
        self._bounds = bounds[chosen] if bounds.size else np.full(len(chosen), np.inf)
        self._works: list[tuple[int, int, int]] = []
        size, k, n_features = len(chosen), exact.rows.shape[1], exact.queries.shape[1]
        finds_itself = exact.queries is exact.reference and not excluded.size
        self._lists = Shortlists(
            chosen,
            excluded[chosen] if excluded.size else np.full(size, -1),
            _in_unit(self._bounds, unit),
            np.zeros(size, np.int64),
            np.full(size, FEWEST_NEW),
            np.empty((size, _capacity(k, n_features, size)), CANDIDATE),
            k,
            unit,
            _SPARE_RANKS + finds_itself if is_hopeful else k,
            # A code's error points in no particular direction, so little of it lies along a given one.
            min(1.0, _DEVIATIONS / math.sqrt(n_features)) if is_hopeful else 1.0,
        )

    @property
    def work(self) -> Floats:
        """The pairs screened, passed and rechecked."""
        return np.sum(self._works, axis=0, dtype=float)

    def missed(self) -> Integers:
        """The queries whose reach ended short of their k-th distance."""
        lists = self._lists
        needed = np.minimum(self._exact.distances[lists.queries, -1], self._bounds)
        return lists.queries[(_in_unit(needed, lists.unit) > lists.reach) & (lists.queries >= 0)]

    def visit(self, homes: Integers) -> None:
        """Each query starts in its own cell, which brings its reach down before it meets the rest. They ascend."""
        self._visit_cells(np.arange(len(homes)), homes, is_home=True)
        self._recheck(self._settle(homes, 0, len(homes)), 1, 0)

    def meet_each_other(self, n_threads: int, seconds: float) -> None:
        """The slots are the panels' lanes."""
        first, n_slots = self._panels.first, len(self._lists.queries)
        homes = np.repeat(np.arange(len(first) - 1), PANEL * np.diff(first))
        slots = np.arange(n_slots)
        coded = self._code(self._exact.queries, self._lists.queries, homes, n_threads)
        rounds = list(_rounds(first, n_threads))
        for number, meetings in enumerate(rounds):

            def meet(start: int, stop: int, meetings: Integers = meetings, number: int = number) -> None:
                self._meet(coded, slots, meetings[start:stop], self if number else None)

            in_parts(meet, len(meetings), n_threads, seconds / len(rounds))
        largest = most_visitors(self._lists.k, self._exact.queries.shape[1])
        lowest = in_parts(lambda *span: self._settle(homes, *span), n_slots, n_threads, seconds, largest)
        self._recheck(np.concatenate(lowest), n_threads, seconds)

    def meet_lanes(self, lanes: "Scan") -> None:
        """There is one cell. The other scan's slots are its lanes, and their references are our queries."""
        slots, n_panels = np.arange(len(self._lists.queries)), len(self._panels.rows)
        coded = self._code(self._exact.queries, self._lists.queries, np.zeros_like(slots), 1)
        step = most_visitors(self._lists.k, self._exact.queries.shape[1])
        for start in range(0, len(slots), step):  # Python sees Ctrl-C only between calls.
            meeting = 0, start, min(start + step, len(slots)), 0, n_panels, n_panels
            self._meet(coded, slots, np.array([meeting]), lanes)
        for scan in (self, lanes):
            scan._recheck(settle_lists(scan._lists, 0, len(scan._lists.queries)), 1, 0)

    def _meet(self, coded: Coded, slots: Integers, meetings: Integers, lanes: "Scan | None" = None) -> None:
        """With `lanes`, the meetings are mutual."""
        slots = np.append(slots, np.zeros(TILE_MULTIPLE, np.int64))
        sides = self._lists, self._exact, (lanes or self)._lists, (lanes or self)._exact
        self._works.append(hold_meetings(self._panels, *coded, slots, meetings, lanes is not None, sides))

    def _visit_cells(self, slots: Integers, cells: Integers, *, is_home: bool) -> None:
        first = self._panels.first
        edges, sizes = np.searchsorted(cells, np.arange(len(first))), np.diff(first)
        # Away from home, no more of the nearest rows can be counted on to come.
        n_seen = sizes if is_home else 2 * sizes
        meetings = np.column_stack(
            [np.arange(len(sizes)), edges[:-1], edges[1:], first[:-1], first[1:], n_seen]
        )
        coded = self._code(self._exact.queries, self._lists.queries[slots], cells, 1)
        self._meet(coded, slots, meetings[edges[:-1] < edges[1:]])

    def _settle(self, homes: Integers, start: int, stop: int) -> Integers:
        """Visit the other cells within reach. Returns each list's lowest row."""
        panels, lists, queries = self._panels, self._lists, self._exact.queries
        if len(panels.units) > 1:
            are_due = cells_in_reach(panels, queries, lists, start, stop)
            are_due[homes[start:stop], np.arange(stop - start)] = False
            cells, slots = np.divmod(np.flatnonzero(are_due), stop - start)
            step = most_visitors(1, queries.shape[1])
            for at in range(0, len(slots), step):
                self._visit_cells(start + slots[at : at + step], cells[at : at + step], is_home=False)
        return settle_lists(lists, start, stop)

    def _recheck(self, lowest_rows: Integers, n_threads: int, seconds: float) -> None:
        slots = np.argsort(lowest_rows)
        slots = slots[self._lists.queries[slots] >= 0]

        def recheck(start: int, stop: int) -> int:
            return recheck_lists(self._lists, slots[start:stop], self._exact)

        self._works.append((0, 0, sum(in_parts(recheck, len(slots), n_threads, seconds))))


@np.errstate(over="ignore", under="ignore")
def _in_unit(distances: Floats, unit: float) -> NDArray[np.float32]:
    return (distances / unit).astype(np.float32)
