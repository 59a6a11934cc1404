"""Neighbours in a block of reference sets."""

import numpy as np

from ..kernels.runtime.jit import Floats, Integers, frozen
from ..kernels.search.distance import all_finite
from ..kernels.search.topk import NO_BOUNDS
from ..kernels.search.tree import build_tree
from ..kernels.search.tree_search import leaf_size_for, make_metric, search_tree
from ..pairwise.index import NeighborIndex
from ..pairwise.metrics import Space
from .cell import Cell


def space_of(cell: Cell) -> Space:
    period = cell.problem.period
    return Space(cell.rule.p, np.full(cell.n_features, period) if period else None)


def leading_rows(cell: Cell) -> Integers:
    """The rows to query in a block of leave-one-out sets: the first n_queries of each."""
    return (
        np.arange(cell.sets_per_block)[:, None] * (cell.n_samples + 1) + np.arange(cell.n_queries)
    ).ravel()


def nearest_in_sets(
    cell: Cell, points: Floats, queries: Floats, excluded: Integers
) -> tuple[Floats, Integers]:
    """`points` and `queries` each hold the block's sets one after another. Rows count through `points`."""
    points, n_sets, k = frozen(points), cell.sets_per_block, cell.n_neighbors
    queries = points if len(excluded) == len(points) else frozen(queries)
    if not all_finite(points):
        raise ValueError(f"The problem's sample has NaN or infinity at {cell.key}.")
    if n_sets == 1:
        return NeighborIndex(points, space_of(cell)).search(queries, k, excluded)
    # Small sets share one call, as a forest.
    tree = build_tree(points, leaf_size_for(cell.n_features), np.arange(n_sets + 1) * (len(points) // n_sets))
    order = tree.points.rows[: len(points)] if queries is points else np.arange(len(queries))
    distances, rows = np.empty((len(queries), k)), np.empty((len(queries), k), np.int64)
    metric = make_metric(cell.rule.p, cell.problem.period, cell.n_features)
    search_tree(tree, queries, order, excluded, NO_BOUNDS, len(queries) // n_sets, metric, distances, rows)
    return distances, rows


def warm_up() -> None:
    """Compile the search."""
    points = frozen(np.random.default_rng(0).random((4096, 2)))
    NeighborIndex(points, Space()).search(points, 1)
    all_finite(points)
