"""Which rows of a pool to label next."""

from numbers import Integral

from numpy.typing import ArrayLike

from ..diagnostics.given_arrays import table_of_arrays
from ..diagnostics.picking.of_arrays import pick_from_arrays
from ..kernels.runtime.jit import Integers
from ..pairwise.checks import as_table
from ..specs.reading import Task


def pick_rows(
    X: ArrayLike, y: ArrayLike, pool: ArrayLike, n_rows: int, *, task: Task | None = None, seed: int = 0
) -> Integers:
    """The rows of a pool whose labels would teach the best model most, with no near-twins among them.

    Neighbours, a linear model and boosted trees are tried on the labelled rows, and the best one's doubt ranks the
    pool. Picked rows are no random sample, so train on them and never test on them. This function always picks;
    `assess` with `pick` also measures whether that beats random rows on your table.

    Parameters
    ----------
    X : (n_labelled, n_features)
    y : (n_labelled,)
    pool : (n_unlabelled, n_features)
        A Dask or Zarr array is read in pieces, and may be beyond memory.
    n_rows : int
        How many to pick.
    task : "classes" or "numbers", optional
        By default, the values of `y` decide.
    seed : int
        Seeds the folds, the ties, and the sample of a large pool.

    Returns
    -------
    (n_rows,) array of int
        Row numbers of `pool`, best first.

    Examples
    --------
    >>> X = [[0.0], [1], [2], [3], [4], [10], [11], [12], [13], [14]]
    >>> pick_rows(X, list("aaaaabbbbb"), [[1.5], [7], [7.01], [12.5], [6]], 1).item() in (1, 2)
    True
    """
    table, rows = table_of_arrays(X, y, None, task, seed), as_table(pool, "pool")
    if rows.shape[1] != table.points.shape[1]:
        raise ValueError(
            f"pool has {rows.shape[1]} features, and X has {table.points.shape[1]}. Give both the same."
        )
    if isinstance(n_rows, bool) or not isinstance(n_rows, Integral) or not 1 <= n_rows <= len(rows):
        raise ValueError(
            f"n_rows must be a whole number from 1 to the pool's {len(rows):,}, but got {n_rows!r}."
        )
    if hasattr(X, "columns") and hasattr(pool, "columns") and list(X.columns) != list(pool.columns):
        raise ValueError("pool has other columns than X, or another order. Give it as pool[X.columns].")
    return pick_from_arrays(table, rows, int(n_rows), seed)
