"""The losses of single rows against one training set, as reductions whose states merge over its chunks."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, partial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ...kernels.losses.hashes import row_hashes
from ...kernels.runtime.jit import Floats, Integers, frozen
from ...pairwise.averaging import NeighborMeans, Readings
from ...pairwise.index import NeighborIndex
from ...pairwise.reduction import Arrays, Queries, References, Searcher
from ...pairwise.voting import NeighborVotes, vote_losses
from .tied_values import TiedValues

_RESIDUAL, _SQUARE, _ABSOLUTE, _LOT = range(4)  # What is kept of each neighbour.


def lots(rows: Integers, *salts: Integers | int) -> Floats:
    """A uniform number for each row, whatever chunk it lies in."""
    columns = np.broadcast_arrays(rows, *(salt % 2**63 if isinstance(salt, int) else salt for salt in salts))
    patterns = np.stack(columns, axis=-1).reshape(-1, len(columns))
    hashes = row_hashes(frozen(patterns, np.uint64))
    return hashes.astype(np.float64).reshape(columns[0].shape) * 2.0**-64


class Scored(NamedTuple):
    """A query is known by the row that it leaves out."""

    rows: Integers  # Ascending.
    truths: Floats

    def truths_of(self, queries: Queries) -> Floats:
        return self.truths[np.searchsorted(self.rows, queries.own_rows)]


class Standardiser(NamedTuple):
    """It brings values near one, so that their squares stay in range and their means lose no digits."""

    origin: float
    exponent: int  # Of two, by which scaling is exact.

    @classmethod
    def of(cls, values: Floats) -> "Standardiser":
        origin = float(np.quantile(values, 0.5, method="lower"))
        return cls(origin, int(np.frexp(abs(values - origin).max())[1]))

    def applied(self, values: NDArray[np.generic]) -> Floats:
        return np.ldexp(values.astype(np.float64) - self.origin, -self.exponent)


@dataclass(frozen=True, eq=False)
class VoteLosses(NeighborVotes):
    def prepare_columns(self, columns: Sequence[NDArray[np.generic]], first_row: int) -> Arrays:
        return (np.asarray(columns[0], np.int64),)

    def losses(self, state: Arrays, truths: Floats) -> Floats:
        """(1, query): the chance of a mistake."""
        return vote_losses(self.finalize(state)[0], truths.astype(np.int64), self.k)[None]


def _kept(residuals: Floats, own_lots: Floats) -> Floats:
    return np.stack([residuals, residuals**2, abs(residuals), own_lots], axis=-1)


def _least_lots(sizes: Floats, uniforms: Floats) -> Floats:
    """(query, rank): the least of so many uniform numbers, in order (Rényi's representation)."""
    n_left = (sizes[:, None] - np.arange(uniforms.shape[1])).clip(1)
    return -np.expm1(np.cumsum(np.log(uniforms) / n_left, axis=1))


@dataclass(frozen=True, eq=False, kw_only=True)
class MeanLosses(NeighborMeans):
    """Tied rows fall in a random order, as in the sums over all subsets, and each query has its own order.

    The state's totals give the mean over those orders. Its list follows one of them, by giving each row a lot.
    """

    scored: Scored
    standardiser: Standardiser
    seed: int
    n_outputs: int = _LOT + 1

    def prepare_columns(self, columns: Sequence[NDArray[np.generic]], first_row: int) -> Arrays:
        return tuple(map(self.standardiser.applied, super().prepare_columns(columns, first_row)))

    def _complete(
        self,
        readings: Readings,
        tied: Integers,
        queries: Queries,
        references: References,
        values: TiedValues,
        n_threads: int,
    ) -> None:
        """For the queries whose tie goes on beyond the list: sum all of it, and list a random part."""
        edges, truths = readings.distances[:, -1], self.scored.truths_of(queries)
        rows, own = np.asarray(queries.own_rows), references.places_of(queries.own_rows)
        for tie in values.ties(queries.points[tied], edges[tied], 2 * self.k + 2, n_threads):
            chosen = tied[tie.queries]
            totals = values.totals(tie, truths[chosen], own[chosen])
            readings.at_edge[chosen, :-1] = totals
            turns = np.arange(2 * self.k)
            uniforms = lots(rows[chosen, None], turns, int(references.rows[0]), self.seed)
            residuals = (
                values.drawn(tie, truths[chosen], own[chosen], uniforms[:, ::2]) - truths[chosen, None]
            )
            drawn = _kept(residuals, _least_lots(totals[:, 0], uniforms[:, 1::2]))
            is_at_edge = readings.distances[chosen] == edges[chosen, None]
            places, ranks = np.nonzero(is_at_edge)
            readings.values[chosen[places], ranks] = drawn[is_at_edge[:, ::-1]]

    def searcher(self, references: References, n_threads: int) -> Searcher:
        index, (values,) = NeighborIndex(references.points, self.space), references.columns
        tied_values = cache(partial(TiedValues, index, values))

        def search(queries: Queries) -> Arrays:
            own = references.places_of(queries.own_rows)
            distances, places = index.search(queries.points, self.k + 1, own, n_threads, queries.bounds)
            residuals = values.take(places[:, :-1], mode="clip") - self.scored.truths_of(queries)[:, None]
            own_lots = lots(
                np.asarray(queries.own_rows)[:, None], references.rows_at(places)[:, :-1], self.seed
            )
            edges, kept = distances[:, -2], _kept(residuals, own_lots)
            is_at_edge = distances[:, :-1] == edges[:, None]
            at_edge = np.column_stack([is_at_edge.sum(axis=1), kept.sum(axis=1, where=is_at_edge[..., None])])
            readings = Readings(distances[:, :-1], kept, at_edge)
            if (tied := np.flatnonzero((distances[:, -1] == edges) & np.isfinite(edges))).size:
                self._complete(readings, tied, queries, references, tied_values(), n_threads)
            return readings

        return search

    def merge(self, first: Arrays, second: Arrays) -> Arrays:
        distances, kept = (np.concatenate([first[field], second[field]], axis=1) for field in range(2))
        nearest = np.arange(len(kept))[:, None], np.lexsort((kept[..., _LOT], distances))[:, : self.k]
        edges = distances[nearest][:, -1]
        at_edge = Readings(*first).totals_at(edges) + Readings(*second).totals_at(edges)
        return distances[nearest], kept[nearest], at_edge

    def losses(self, state: Arrays, truths: Floats) -> Floats:
        """(squared or absolute, query). Only the absolute loss of several voters follows the one order."""
        distances, kept, at_edge = state
        is_inside = distances < distances[:, -1:]
        n_tied, means = at_edge[:, 0], at_edge[:, 1:] / at_edge[:, :1]
        n_drawn = self.k - np.count_nonzero(is_inside, axis=1)
        total = np.sum(kept[..., _RESIDUAL], axis=1, where=is_inside) + n_drawn * means[:, _RESIDUAL]
        spread = (means[:, _SQUARE] - means[:, _RESIDUAL] ** 2).clip(0)
        variance = n_drawn * spread * (n_tied - n_drawn) / (n_tied - 1).clip(1)
        absolute = means[:, _ABSOLUTE] if self.k == 1 else abs(kept[..., _RESIDUAL].mean(axis=1))
        return np.array([(total**2 + variance) / self.k**2, absolute])


RowLosses = VoteLosses | MeanLosses
