"""A study's segments that wait for a worker, and how many of them make one unit."""

import heapq
import itertools
import math
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, field

from ..kernels.runtime.jit import Floats
from ..simulation.cell import Cell
from ..simulation.grid import Index
from ..simulation.stopping import PILOT, Quota, Segment

# Nominal seconds of a unit for each thread, of which the one driver and scheduler need about 0.005.
_USUAL_SECONDS_PER_THREAD, _FEWEST_SECONDS_PER_THREAD = 0.03, 0.004
_SHORTEST_UNIT = 0.25
_NO_QUOTA = Quota(PILOT, 0, 0, False)


@dataclass
class CellState:
    cell: Cell
    index: Index
    key: str
    quota: Quota = _NO_QUOTA
    blocks_left: float = 0
    awaited: set[Segment] = field(default_factory=set)  # By its present quota.
    sent: set[Segment] = field(default_factory=set)
    early: dict[Segment, Floats] = field(default_factory=dict)  # Computed before any quota asked for them.
    has_looked_ahead: bool = False


Part = tuple[CellState, Segment]


class SegmentQueue:
    """Cheap cells go first, so that a long study shows most of its curves early."""

    def __init__(self, unit_seconds: float) -> None:
        self._shortest = _SHORTEST_UNIT * min(unit_seconds, 1)
        self._heap: list[tuple[float, int, CellState, deque[Segment]]] = []
        self._arrivals = itertools.count()
        self._seconds = 0.0

    def put(self, state: CellState, segments: Sequence[Segment]) -> None:
        if segments:
            seconds = sum(segment.n_blocks for segment in segments) * state.cell.block_seconds
            self._seconds += seconds
            heapq.heappush(self._heap, (seconds, next(self._arrivals), state, deque(segments)))

    def take(self, n_threads: int) -> list[Part]:
        """Segments are joined until a unit repays its scheduling. Towards the end units shrink, to end together."""
        share = max(self._seconds / n_threads, _FEWEST_SECONDS_PER_THREAD * n_threads)
        room = max(self._shortest, min(_USUAL_SECONDS_PER_THREAD * n_threads, share))
        parts: list[Part] = []
        while self._heap and room > 0:
            *_, state, segments = self._heap[0]
            if parts and state.cell.is_chunked:
                break
            segment = segments.popleft()
            seconds = segment.n_blocks * state.cell.block_seconds
            self._seconds -= seconds
            if not segments:
                heapq.heappop(self._heap)
            if segment not in state.sent and state.awaited:
                state.sent.add(segment)
                parts.append((state, segment))
                room -= math.inf if state.cell.is_chunked else seconds
        return parts
