"""A reference set too large for memory: generated in Dask chunks, and searched by the engine."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import dask
import dask.array as da
import numpy as np

from ..kernels.runtime.jit import Floats
from ..pairwise.dask.by_rows import ByRows
from ..pairwise.neighbors import Neighbors, merge_with_payload
from ..pairwise.parzen import Density
from ..pairwise.reduction import Arrays, Queries, Reduction, References, Searcher
from ..problems.base import draw_classes
from ..rules import ParzenRule
from .cell import Cell
from .density_errors import Probes, draw_probes, neighbor_errors
from .neighbor_votes import excess_losses
from .search import space_of
from .window_votes import regrets, window_of

_QUERIES, _REFERENCE, _SCORES = range(3)


@dataclass(frozen=True, eq=False)
class _NearestPoints(Neighbors):
    """The neighbours' coordinates, which spares generating the reference set a second time."""

    n_features: int

    @property
    def outputs(self) -> Sequence[tuple[tuple[int, ...], Any]]:
        return ((self.k,), np.float64), ((self.k, self.n_features), np.float64)

    def searcher(self, references: References, n_threads: int) -> Searcher:
        search_rows = super().searcher(references._replace(rows=range(len(references.points))), n_threads)

        def search(queries: Queries) -> Arrays:
            distances, places = search_rows(queries)
            return distances, references.points.take(places, axis=0, mode="clip")

        return search

    def merge(self, first: Arrays, second: Arrays) -> Arrays:
        return merge_with_payload(first, second, self.k)


def _generate(cell: Cell, path: tuple[int, ...], block_info: Any) -> Floats:
    """A chunk of points, with the class as one more column for the Parzen classifier."""
    (chunk, _), (n_rows, n_columns) = block_info[None]["chunk-location"], block_info[None]["chunk-shape"]
    rng = cell.nearest.rng(*path, _REFERENCE, chunk)
    points = np.asarray(cell.problem.sample_points(rng, n_rows, cell.n_features), float)
    if n_columns == cell.n_features:
        return points
    return np.column_stack(
        [points, draw_classes(np.asarray(cell.problem.posterior(points)), rng.random(n_rows))]
    )


def _probes(cell: Cell, path: tuple[int, ...]) -> Probes:
    rng = cell.nearest.rng(*path, _QUERIES)
    if cell.rule.estimates_density:
        return draw_probes(cell, cell.n_queries, rng)
    return Probes(
        np.asarray(cell.problem.sample_points(rng, cell.n_queries, cell.n_features), float), *np.zeros((2, 0))
    )


def _score(cell: Cell, path: tuple[int, ...], *found: Floats) -> Floats:
    probes, rng = _probes(cell, path), cell.rng(*path, _SCORES)
    if cell.rule.estimates_density:
        scores = neighbor_errors(cell, probes, found[0][:, -1], rng)
    elif isinstance(cell.rule, ParzenRule):
        scores = regrets(np.asarray(cell.problem.posterior(probes.points)), found[0])
    else:
        scores = excess_losses(cell, probes.points, found[1], rng)
    return scores.mean(keepdims=True)


def large_set_score(cell: Cell, stream: int, block: int) -> Any:
    """The delayed score of one replicate."""
    path, n_features, is_parzen = (stream, block), cell.n_features, isinstance(cell.rule, ParzenRule)
    chunks = da.core.normalize_chunks((cell.chunk_rows, -1), (cell.n_samples, n_features + is_parzen))
    name = f"sample-{dask.base.tokenize(cell.key, cell.spec.model_dump(), path, id(cell))}"
    table = da.map_blocks(partial(_generate, cell, path), name=name, chunks=chunks, meta=np.empty((0, 0)))
    queries = da.from_delayed(dask.delayed(_probes)(cell, path).points, (cell.n_queries, n_features), float)
    columns: list[Any] = []
    reduction: Reduction = _NearestPoints(cell.n_neighbors, space_of(cell), n_features)
    if cell.rule.estimates_density:
        reduction = Neighbors(cell.n_neighbors, space_of(cell))
    elif is_parzen:
        n_classes = np.shape(cell.problem.posterior(cell.problem.sample_points(cell.rng(), 1, n_features)))[1]
        reduction = Density(window_of(cell), classes=np.arange(n_classes), period=cell.problem.period)
        columns = [table[:, n_features]]
    found = ByRows(reduction, table[:, :n_features], columns, 8 * cell.spec.max_set_values).answer(queries)
    return dask.delayed(partial(_score, cell, path), name="score")(*found)
