"""Whether to cut space, and where, from a sample of the references and the queries."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ...kernels.runtime.jit import Floats, Integers, frozen
from ...kernels.search.parts import Walls
from ...kernels.search.topk import NO_ROWS
from ..arrays import Array, Points
from ..reduction import Geometry, Queries, Reduction, References
from ..ties import distinct_rows
from .by_space import BySpace
from .partition import Boxes, choose_walls, placed

FEWEST_ROWS = 200_000  # Fewer are searched in well under a second by any route.
_FEWEST_PARTS = 3
_MOST_VISITS = 24  # For each query. Each takes scratch space.
_PROBES = 512
_THINNING = 8


class Sample(NamedTuple):
    """Rows drawn evenly from a table, in its order."""

    points: Array
    columns: Sequence[Array]
    n_rows: int  # Of the whole table.


class Cut(NamedTuple):
    reduction: Reduction
    geometry: Geometry
    walls: Walls
    n_references: int
    n_queries: int | None
    scratch_bytes: int  # An estimate.

    def gathered_at(self, block_edges: Integers) -> BySpace:
        return BySpace(
            self.reduction, self.geometry, self.walls, self.n_references, self.n_queries, block_edges
        )


def part_rows(reduction: Reduction, n_features: int, chunk_bytes: int) -> int:
    """A part's search peaks at about four times the bytes of its points, row numbers and states."""
    return max(1, chunk_bytes // 2 // (8 * (n_features + 2 + reduction.values_per_query)))


def count_parts(
    reduction: Reduction, shape: tuple[int, ...], n_queries: int | None, chunk_bytes: int
) -> int | None:
    """None if cutting cannot pay, whatever the data: a few queries are better off reading the reference once."""
    n_references, n_features = shape
    n_parts = math.ceil((n_references + (n_queries or 0)) / part_rows(reduction, n_features, chunk_bytes))
    n_groups = 16 * n_references * (n_features + 1) / chunk_bytes
    is_large = n_references >= FEWEST_ROWS and n_parts >= _FEWEST_PARTS
    are_many = n_queries is None or (n_groups >= 2 and n_queries * n_groups >= 2 * n_references)
    return n_parts if is_large and are_many and reduction.geometry(n_features) else None


def _probe_radii(reduction: Reduction, sample: References, probes: Queries, n_references: int) -> Floats:
    """The reach among all the references, from how it shrinks between a thinned sample and the whole one."""
    thinned = References(
        frozen(sample.points[::_THINNING], sample.points.dtype),
        tuple(column[::_THINNING] for column in sample.columns),
        np.arange(0, len(sample.points), _THINNING),
    )
    coarse, fine = (
        reduction.reach(reduction.searcher(own, 1)(probes), reduction.log_weight(own))
        for own in (thinned, sample)
    )
    is_telling = (fine > 0) & (coarse < np.inf)
    shrinking = min(1.0, float(np.median(fine[is_telling] / coarse[is_telling]))) if is_telling.any() else 1.0
    return fine * shrinking ** math.log(max(1, n_references / len(sample.points)), _THINNING)


def _visits_per_query(
    reduction: Reduction,
    geometry: Geometry,
    walls: Walls,
    sample: References,
    n_rows: int,
    asked: Points | None,
) -> float:
    points = sample.points if asked is None else asked
    drawn = np.arange(0, len(points), len(points) // _PROBES + 1)
    chosen = np.sort(drawn[distinct_rows(points[drawn])[0]])  # Copies travel as one.
    probes = Queries(frozen(points[chosen], points.dtype), chosen if asked is None else NO_ROWS)
    radii = _probe_radii(reduction, sample, probes, n_rows)
    boxes, _ = Boxes.filing(placed(sample.points, geometry), 0, len(sample.points), walls)
    reached = boxes.reached(placed(probes.points, geometry), radii, geometry, np.arange(len(chosen)))
    return max(0.0, sum(len(visitors) for _, visitors in reached) - len(chosen)) / len(drawn)


def plan_cut(reduction: Reduction, reference: Sample, queries: Sample | None, n_parts: int) -> Cut | None:
    """None if a query would visit so many parts that it may as well meet every group of rows."""
    n_features = reference.points.shape[1]
    geometry = reduction.geometry(n_features)
    assert geometry is not None
    try:
        sample = reduction.references(reference.points, reference.columns, 0)
        asked = None if queries is None else reduction.prepare(queries.points, "queries")
    except ValueError:  # A search by rows names the bad value's place in the whole table.
        return None
    tables = [(sample.points, reference.n_rows)]
    if queries is not None and asked is not None:
        tables.append((asked, queries.n_rows))
    walls = choose_walls(
        np.concatenate([placed(points, geometry) for points, _ in tables]),
        np.concatenate([np.arange(len(points)) / len(points) for points, _ in tables]),
        np.concatenate([np.full(len(points), n_rows / len(points)) for points, n_rows in tables]),
        n_parts,
    )
    visits = _visits_per_query(reduction, geometry, walls, sample, reference.n_rows, asked)
    if visits > min(_MOST_VISITS, 0.6 * (n_parts - 1)):
        return None
    point_bytes = sample.points.itemsize * n_features + 8
    state_bytes = 8 * reduction.values_per_query + 16
    per_query = state_bytes * (1 + min(1, visits)) + visits * (point_bytes + state_bytes)
    filed = sum(n_rows for _, n_rows in tables) * point_bytes + 8 * len(sample.columns) * reference.n_rows
    scratch_bytes = int(filed + tables[-1][1] * per_query)
    return Cut(reduction, geometry, walls, reference.n_rows, queries and queries.n_rows, scratch_bytes)
