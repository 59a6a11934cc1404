"""One call for a reduction, whether its arrays are in memory or lazy."""

from collections.abc import Sequence
from typing import Any

from .arrays import Matrix, MaybeLazy, is_lazy
from .reduction import Reduction


def reduce(
    reduction: Reduction,
    reference: Matrix,
    columns: Sequence[MaybeLazy],
    queries: Matrix | None,
    n_jobs: int | None = None,
) -> tuple[Any, ...]:
    """The results are lazy if any input is. Without queries, each row is one and leaves itself out."""
    if any(map(is_lazy, (reference, queries, *columns))):
        from .dask.graphs import reduce_lazily  # Importing Dask's arrays takes half a second.

        return reduce_lazily(reduction, reference, columns, queries)
    return reduction.apply(reference, columns, queries, n_jobs)  # type: ignore[arg-type]  # None is lazy.
