"""What a study will cost, from the cost model alone."""

import math
from collections.abc import Iterable
from typing import NamedTuple

from ..theory.shape import shape_of
from . import stopping
from .cell import Cell

_PILOT_AND_MARGIN = 2.3
_IDLE_WORKER_BYTES = 300e6


class Budget(NamedTuple):
    n_cells: int
    n_chunked_cells: int
    n_units: int
    cpu_hours: float
    cpu_hours_at_least: float
    cpu_hours_at_most: float
    worker_memory_bytes: int
    store_bytes: int


def _likely_blocks(cell: Cell, *, has_tails: bool) -> float:
    """With the variances typical of the paper's problem."""
    if not cell.rule.has_limit:  # A target is then a share of the error.
        variance = 0.2 if cell.n_queries == 1 else 0.03 / cell.n_samples
        return _PILOT_AND_MARGIN * variance / stopping.target(cell, 0.2) ** 2 / cell.sets_per_block
    excess = 0.3 * cell.n_samples ** min(0, cell.rule.exponent(cell.dimension))
    in_tails = {1: 0.07, 2: 0.004}.get(cell.dimension, 0)
    if not has_tails:
        in_tails = 0
    variance = 0.2 if cell.is_plain else excess**2 * (3 + in_tails * cell.n_samples) / cell.n_queries
    if not cell.rule.has_fixed_k and not cell.is_plain:
        variance = excess**2 * (0.3 + 10 / cell.n_queries)
    return _PILOT_AND_MARGIN * variance / stopping.target(cell, excess) ** 2 / cell.sets_per_block


def _memory(cell: Cell) -> float:
    values = min(cell.set_size * cell.n_features, cell.spec.max_set_values // (1 + cell.is_chunked))
    return _IDLE_WORKER_BYTES + 8 * (
        3 * values + 2 * values / cell.n_features + 4 * cell.n_queries * cell.n_neighbors
    )


def estimate_budget(cells: Iterable[Cell]) -> Budget:
    cells, hours, n_units = list(cells), [0.0, 0.0, 0.0], 0
    with_tails = shape_of(cells[0].problem, cells[0].n_features).has_tails
    for cell in cells:
        if cell.spec.n_trials:
            least = most = likely = cell.spec.n_trials / cell.sets_per_block
        else:
            least = stopping.first_pilot_blocks(cell) + stopping.fewest_blocks(cell)
            most = max(least, 1.15 * stopping.most_blocks(cell))
            likely = min(max(least, _likely_blocks(cell, has_tails=with_tails)), most)
        n_units += 2 + math.ceil(likely / cell.blocks_per_unit)
        hours = [
            total + blocks * cell.block_seconds / 3600
            for total, blocks in zip(hours, (likely, least, most), strict=True)
        ]
    on_disk = 4096 * (
        200 + 6 * len(cells) + n_units // 16
    )  # Small files and their folders take a block each.
    likely, least_hours, most_hours = hours
    n_chunked, memory = sum(cell.is_chunked for cell in cells), round(max(map(_memory, cells)))
    return Budget(len(cells), n_chunked, n_units, likely, least_hours, most_hours, memory, on_disk)
