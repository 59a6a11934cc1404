"""A reference in memory that several units search."""

import threading
from collections.abc import Sequence

from .arrays import Array, Arrays
from .reduction import Reduction, Searcher


class Held:
    """Each process indexes it once."""

    def __init__(self, reduction: Reduction, points: Array, columns: Sequence[Array]) -> None:
        self._reduction = reduction
        self._points = points
        self._columns = columns
        self._search: Searcher | None = None
        self._indexing = threading.Lock()

    def __reduce__(self) -> tuple[object, ...]:
        return Held, (self._reduction, self._points, self._columns)

    def answer(self, queries: Array, first_row: int, *, leaves_one_out: bool) -> Arrays:
        reduction = self._reduction
        with self._indexing:
            self._search = self._search or reduction.searcher(
                reduction.references(self._points, self._columns, 0), 1
            )
        return reduction.finalize(
            self._search(reduction.queries(queries, first_row, leaves_one_out=leaves_one_out))
        )
