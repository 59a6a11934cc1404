"""What each row is worth, and whether its label looks wrong."""

from typing import Any

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike

from .. import schema
from ..cores import thread_count, using_threads
from ..curves.exact.ranks import Ranker
from ..curves.learners.base import Features
from ..curves.model import Model
from ..curves.rows import LabelledPoints
from ..curves.target import Classes, Target
from ..kernels.losses.shapley import add_values
from ..kernels.runtime.jit import Floats, Integers, frozen
from ..kernels.runtime.threads import in_parts
from ..pairwise.checks import check_n_neighbors
from ..specs.reading import Task
from .given_arrays import table_of_arrays
from .suspects import groups_of, suspicion_of

_N_BINS = 5
_MOST_PAIRS = 2.5e9  # Of tested and ranked rows: all of them up to 50,000 rows.
_SECONDS_PER_PAIR = 5e-9
_PART_QUERIES = 256  # Fixed, so that the sums do not depend on the threads.


def _kinds(target: Target) -> Integers:
    """Shapley values need classes, so numbers are cut at their quantiles."""
    if isinstance(target, Classes):
        return target.values
    return np.searchsorted(np.quantile(target.values, np.arange(1, _N_BINS) / _N_BINS), target.values)


def _values(table: LabelledPoints, k: int, tested: Integers) -> Floats:
    n_rows, groups, kinds = len(table.points), groups_of(table), _kinds(table.target)
    exponent = int(np.frexp(abs(table.points).max())[1])
    ranker = Ranker(frozen(np.ldexp(table.points, -exponent)), 2.0)

    def add(part: int, _: int) -> Floats:
        queries, values = tested[part * _PART_QUERIES : (part + 1) * _PART_QUERIES], np.zeros(n_rows)
        for rows, ranked in ranker.sorted_scans(queries):
            add_values(ranked, ranker.point_mask, queries[rows], kinds, groups, k, values)
        return values

    n_parts, seconds = -(-len(tested) // _PART_QUERIES), _SECONDS_PER_PAIR * n_rows * len(tested)
    return np.sum(in_parts(add, n_parts, thread_count(), seconds, 1), axis=0) / len(tested)


def score_rows(
    table: LabelledPoints, features: Features, model: Model, k: int, *, values: bool = True
) -> xr.Dataset:
    """The result is in the order of the input."""
    (doubts, suggested), n_rows = suspicion_of(table, features, model), len(table.points)
    scores = {"label": table.target.labels, "suspicion": doubts, "suggested": suggested}
    tested = np.arange(0, n_rows, int(np.ceil(n_rows**2 / _MOST_PAIRS)))
    if values:
        scores["value"] = _values(table, k, tested)
    order = np.argsort(table.rows)
    result = schema.dataset_of({name: own[order] for name, own in scores.items()}, schema.ROW_SCORES)
    return result.assign_coords(row=table.rows[order]).assign_attrs(n_neighbors=k, n_tested=len(tested))


def row_scores(
    X: ArrayLike,
    y: ArrayLike,
    n_neighbors: int = 5,
    *,
    groups: Any = None,
    task: Task | None = None,
    values: bool = True,
    n_jobs: int | None = None,
) -> xr.Dataset:
    """How likely each row's label is to be wrong, a better one, and what the row is worth to k-NN.

    A label is judged by the row's neighbours, and by a linear model that was not trained on the row.

    Parameters
    ----------
    X : (n_rows, n_features)
        Used as given, with Euclidean distance. It must fit in memory.
    y : (n_rows,)
    n_neighbors : int
        The k of the Shapley values.
    groups : (n_rows,), optional
        A row is judged and tested without the others of its group.
    task : "classes" or "numbers", optional
        By default, the values of `y` decide.
    values : bool
        Whether to find the values, whose time grows with the square of the rows up to 50,000.
    n_jobs : int, optional
        The number of threads. By default, all cores.

    Returns
    -------
    xarray.Dataset
        Over `row`: `suspicion`, from 0 to 1 and higher where the label is likelier wrong; the `suggested`
        label; and `value`, the row's exact Shapley value for the share of right votes, averaged over each
        other row as a test. Above 50,000 rows, `n_tested` of them are the tests. For numbers, the votes are
        on the fifth of the target in which a row lies.

    Examples
    --------
    >>> scores = row_scores([0, 1, 2, 3, 4, 10, 11, 12, 13], list("aabaabbbb"), n_neighbors=1)
    >>> int(scores.suspicion.argmax("row")), scores.suggested.values[2].item(), int(scores.value.argmin("row"))
    (2, 'a', 2)
    """
    table = table_of_arrays(X, y, groups, task)
    k = check_n_neighbors(n_neighbors, len(table.points), leaves_one_out=True)
    with using_threads(n_jobs):
        return score_rows(table, Features(table.points), Model.linear(table.target), k, values=values)
