"""A reference set too large for memory: generated in Dask chunks, and searched by the engine."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial

import dask
import dask.array as da
import numpy as np
from dask.delayed import Delayed
from numpy.typing import DTypeLike

from ..kernels.runtime.jit import Floats
from ..kernels.search.topk import NO_ROWS
from ..pairwise.dask.by_rows import ByRows
from ..pairwise.neighbors import Neighbors, merge_with_payload
from ..pairwise.parzen import Density
from ..pairwise.reduction import Arrays, Queries, Reduction, References, Searcher
from ..problems.base import draw_classes
from ..rules import ParzenRule
from . import neighbor_means, neighbor_votes, window_means
from .cell import Cell
from .density_errors import Probes, draw_probes, neighbor_errors
from .search import space_of
from .window_votes import regrets, window_of

_QUERIES, _REFERENCE, _SCORES = range(3)


@dataclass(frozen=True, eq=False)
class _NearestPoints(Neighbors):
    """The neighbours' coordinates, which spares generating the reference set a second time."""

    n_features: int

    @property
    def outputs(self) -> Sequence[tuple[tuple[int, ...], DTypeLike]]:
        return ((self.k,), np.float64), ((self.k, self.n_features), np.float64)

    def searcher(self, references: References, n_threads: int) -> Searcher:
        search_rows = super().searcher(references._replace(rows=range(len(references.points))), n_threads)

        def search(queries: Queries) -> Arrays:
            distances, places = search_rows(queries)
            return distances, references.points.take(places, axis=0, mode="clip")

        return search

    def merge(self, first: Arrays, second: Arrays) -> Arrays:
        return merge_with_payload(first, second, self.k)


@dataclass(frozen=True, eq=False, kw_only=True)
class _WindowMoments(Density):
    """The window sums of a regression, and the sums over all rows of its two columns, the targets' moments."""

    cell: Cell

    @property
    def outputs(self) -> Sequence[tuple[tuple[int, ...], DTypeLike]]:
        return ((window_means.N_WINDOW_SUMS,), np.float64), ((2,), np.float64)

    def prepare_columns(self, columns: Sequence[Floats], first_row: int) -> Arrays:
        return (np.column_stack(columns),)

    def searcher(self, references: References, n_threads: int) -> Searcher:
        (moments,) = references.columns

        def search(queries: Queries) -> Arrays:
            points, asked = (own.points.astype(np.float64, copy=False) for own in (references, queries))
            logs = window_means.log_window_sums(self.cell, points, moments, asked, NO_ROWS, 1)
            return logs, np.tile(moments.sum(axis=0), (len(logs), 1))

        return search

    def blank(self, n_queries: int) -> Arrays:
        return np.full((n_queries, window_means.N_WINDOW_SUMS), -np.inf), np.zeros((n_queries, 2))

    def merge(self, first: Arrays, second: Arrays) -> Arrays:
        return np.logaddexp(first[0], second[0]), first[1] + second[1]

    def finalize(self, state: Arrays) -> Arrays:
        return state


def _generate(
    cell: Cell, path: tuple[int, ...], block_info: Mapping[None, Mapping[str, tuple[int, int]]]
) -> Floats:
    """A chunk of points. For a window, further columns hold the class, or the target's mean and variance."""
    (chunk, _), (n_rows, n_columns) = block_info[None]["chunk-location"], block_info[None]["chunk-shape"]
    rng = cell.nearest.rng(*path, _REFERENCE, chunk)
    points = np.asarray(cell.problem.sample_points(rng, n_rows, cell.n_features), float)
    if n_columns == cell.n_features:
        return points
    if cell.averages_targets:
        return np.hstack([points, window_means.target_moments(cell, points, rng)])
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
    elif isinstance(cell.rule, ParzenRule) and cell.averages_targets:
        scores = window_means.excess_losses(cell, probes.points, *found)
    elif isinstance(cell.rule, ParzenRule):
        scores = regrets(np.asarray(cell.problem.posterior(probes.points)), found[0])
    elif cell.averages_targets:
        scores = neighbor_means.excess_losses(cell, probes.points, found[1], rng)
    else:
        scores = neighbor_votes.excess_losses(cell, probes.points, found[1], rng)
    return scores.mean(keepdims=True)


def large_set_score(cell: Cell, stream: int, block: int) -> Delayed:
    """The delayed score of one replicate."""
    path, n_features, is_parzen = (stream, block), cell.n_features, isinstance(cell.rule, ParzenRule)
    n_columns = n_features
    if is_parzen:
        n_columns += 2 if cell.averages_targets else 1
    chunks = da.core.normalize_chunks((cell.chunk_rows, -1), (cell.n_samples, n_columns))
    name = f"sample-{dask.base.tokenize(cell.key, cell.spec.model_dump(), path, id(cell))}"
    table = da.map_blocks(partial(_generate, cell, path), name=name, chunks=chunks, meta=np.empty((0, 0)))
    queries = da.from_delayed(dask.delayed(_probes)(cell, path).points, (cell.n_queries, n_features), float)
    columns = [table[:, column] for column in range(n_features, n_columns)]
    reduction: Reduction = _NearestPoints(cell.n_neighbors, space_of(cell), n_features)
    if cell.rule.estimates_density:
        reduction = Neighbors(cell.n_neighbors, space_of(cell))
    elif is_parzen and cell.averages_targets:
        reduction = _WindowMoments(window_of(cell), period=cell.problem.period, cell=cell)
    elif is_parzen:
        n_classes = np.shape(cell.problem.posterior(cell.problem.sample_points(cell.rng(), 1, n_features)))[1]
        reduction = Density(window_of(cell), classes=np.arange(n_classes), period=cell.problem.period)
    found = ByRows(reduction, table[:, :n_features], columns, 8 * cell.spec.max_set_values).answer(queries)
    return dask.delayed(partial(_score, cell, path), name="score")(*found)
