"""A reduction over references, written once for an array in memory, for chunks of rows and for parts of space."""

import math
import sys
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from ..cores import thread_count
from ..kernels.runtime.jit import Floats, Integers
from ..kernels.search.distance import Metric
from ..kernels.search.topk import NO_BOUNDS, NO_ROW, NO_ROWS
from .arrays import Array, Arrays, Layout, Points
from .checks import finite_points
from .sparse_rows import SparseRows, block_rows

if TYPE_CHECKING:
    from distributed import Client

RowNumbers = range | Integers  # Ascending.


def active_client() -> "Client | None":
    # Importing distributed takes a second, and until that has ended there can be no client.
    if default_client := getattr(sys.modules.get("distributed"), "default_client", None):
        with suppress(ValueError):
            return default_client()
    return None


def as_block(block: Array) -> Array:
    """A chunk of a Dask array, with NaN where it is masked."""
    return np.ma.filled(block, np.nan) if np.ma.is_masked(block) else np.asarray(block)


class References(NamedTuple):
    """Some prepared rows of the reference, with their labels or weights."""

    points: Points
    columns: Arrays
    rows: RowNumbers

    def places_of(self, rows: RowNumbers) -> Integers:
        """Where each row stands among these, or -1."""
        if rows is self.rows:
            return np.arange(len(rows))
        wanted = np.arange(rows.start, rows.stop) if isinstance(rows, range) else rows
        if isinstance(self.rows, range):
            places = wanted - self.rows.start
            return np.where((places >= 0) & (places < len(self.rows)), places, -1)
        places = np.searchsorted(self.rows, wanted).clip(max=len(self.rows) - 1)
        return np.where(self.rows[places] == wanted, places, -1)

    def rows_at(self, places: Integers) -> Integers:
        """It may overwrite `places`. NO_ROW stays."""
        if not isinstance(self.rows, range):
            return np.where(places == NO_ROW, NO_ROW, self.rows.take(places, mode="clip"))
        if self.rows.start:
            np.add(places, self.rows.start, out=places, where=places != NO_ROW)
        return places


class Queries(NamedTuple):
    points: Points
    own_rows: RowNumbers = NO_ROWS  # The row that each leaves out; empty if none does.
    bounds: Floats = NO_BOUNDS  # For each, a distance beyond which references need not be seen; or empty.


Searcher = Callable[[Queries], Arrays]


class Geometry(NamedTuple):
    """Where a query's reach is the radius of a ball: among points times `factors`, under this metric."""

    metric: Metric
    factors: Floats | None = None


class Reduction(ABC):
    name: str  # Its tasks' name on the dashboard.
    prunes = False  # Whether bounds save it work. If so, the order of merging changes no bit.

    @property
    @abstractmethod
    def outputs(self) -> Sequence[Layout]:
        """The shape and dtype of each result for one query."""

    @property
    def values_per_query(self) -> int:
        """In a state."""
        return sum(math.prod(shape) for shape, _ in self.outputs)

    def fewest_queries(self, n_rows: int, n_features: int) -> int:
        """That repay reading and indexing these references."""
        return 2048

    def prepare(self, points: Array, name: str, first_row: int = 0, n_threads: int = 1) -> Array:
        return finite_points(points, name, first_row)

    def prepare_columns(self, columns: Sequence[Array], first_row: int) -> Arrays:
        return ()

    @abstractmethod
    def searcher(self, references: References, n_threads: int) -> Searcher:
        """Index the references. The result gives the state of any queries against them."""

    @abstractmethod
    def blank(self, n_queries: int) -> Arrays:
        """The state against no references."""

    @abstractmethod
    def merge(self, first: Arrays, second: Arrays) -> Arrays: ...

    @abstractmethod
    def finalize(self, state: Arrays) -> Arrays: ...

    @abstractmethod
    def geometry(self, n_features: int) -> Geometry | None:
        """None if no ball bounds what a query needs."""

    @abstractmethod
    def reach(self, state: Arrays, log_weight: float) -> Floats:
        """For each query, how far further references can matter, if their weights add up to this."""

    def log_weight(self, references: References) -> float:
        return math.log(len(references.points))

    def with_unseen(self, state: Arrays, log_weight: float) -> Arrays:
        """Once references of this weight are known to exist, whether or not they will be visited."""
        return state

    def as_visit(self, state: Arrays) -> Arrays:
        """Without what `with_unseen` has counted."""
        return state

    def references(
        self, points: Array, columns: Sequence[Array], first_row: int, n_threads: int = 1
    ) -> References:
        return References(
            self.prepare(points, "reference", first_row, n_threads),
            self.prepare_columns(columns, first_row),
            range(first_row, first_row + len(points)),
        )

    def queries(self, points: Array, first_row: int, *, leaves_one_out: bool) -> Queries:
        if not leaves_one_out:
            return Queries(self.prepare(points, "queries", first_row))
        return Queries(
            self.prepare(points, "reference", first_row), range(first_row, first_row + len(points))
        )

    def apply(
        self,
        reference: Array | SparseRows,
        columns: Sequence[Array],
        queries: Array | SparseRows | None,
        n_jobs: int | None = None,
    ) -> Arrays:
        """On arrays in memory. Without queries, each row is one and leaves itself out."""
        if isinstance(reference, SparseRows) or isinstance(queries, SparseRows):
            return self._apply_in_blocks(reference, columns, queries, thread_count(n_jobs))
        references = self.references(reference, columns, 0, thread_count(n_jobs))
        if queries is None:
            asked = Queries(references.points, references.rows)
        elif queries is reference:
            asked = Queries(references.points)
        else:
            asked = self.queries(queries, 0, leaves_one_out=False)
        return self.finalize(self.searcher(references, thread_count(n_jobs))(asked))

    def continued(self, state: Arrays | None, search: Searcher, queries: Queries) -> Arrays:
        """The state after more references, which what is known so far may prune."""
        if state is None:
            return search(queries)
        bounds = self.reach(state, math.inf) if self.prunes else NO_BOUNDS
        return self.merge(state, search(queries._replace(bounds=bounds)))

    def _apply_in_blocks(
        self,
        reference: Array | SparseRows,
        columns: Sequence[Array],
        queries: Array | SparseRows | None,
        n_threads: int,
    ) -> Arrays:
        own, step, results = queries is None, block_rows(reference.shape[1]), []
        queries = reference if queries is None else queries
        for first in range(0, len(queries), step):
            batch, state = self.queries(queries[first : first + step], first, leaves_one_out=own), None
            for start in range(0, len(reference), step):
                block, *parts = (array[start : start + step] for array in (reference, *columns))
                search = self.searcher(self.references(block, parts, start), n_threads)
                state = self.continued(state, search, batch)
            assert state is not None
            results.append(self.finalize(state))
        return tuple(map(np.concatenate, zip(*results, strict=True)))
