"""What each row is worth, and whether its label looks wrong."""

from typing import Any, NamedTuple

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike

from .. import schema
from ..cores import thread_count
from ..curves.arrays import as_labelled
from ..curves.exact.ranks import Ranker
from ..curves.rows import LabelledPoints, labelled_points
from ..curves.target import Classes
from ..kernels.losses.shapley import add_values
from ..kernels.runtime.jit import Floats, Integers, frozen
from ..kernels.runtime.threads import in_parts
from ..pairwise.checks import check_n_neighbors
from ..pairwise.index import NeighborIndex
from ..pairwise.metrics import Space

N_VOTERS = 16
_ROUNDS = 3
_LEAST_TRUST = 0.05
_MOST_PAIRS = 2.5e9  # Of tested and ranked rows: all of them up to 50,000 rows.
_SECONDS_PER_PAIR = 5e-9
_PART_QUERIES = 256  # Fixed, so that the sums do not depend on the threads.


class Suspicion(NamedTuple):
    doubts: Floats
    suggested: Integers


def voter_weights(n_voters: int) -> Floats:
    return 1 / (np.arange(n_voters) + 3)


def _votes(labels: Integers, weights: Floats, n_classes: int) -> Floats:
    cells = np.arange(len(labels))[:, None] * n_classes + labels
    votes = np.bincount(cells.ravel(), weights.ravel(), len(labels) * n_classes).reshape(-1, n_classes)
    return votes / votes.sum(axis=1, keepdims=True).clip(1e-300)


def suspicion_of(classes: Integers, voters: Integers) -> Suspicion:
    """`voters` are each row's nearest, or -1. Rows that look wrong themselves lose their say, in a few rounds."""
    n_classes, rows = int(classes.max()) + 1, np.arange(len(classes))
    by_rank, trust = voter_weights(voters.shape[1]) * (voters >= 0), np.ones(len(classes))
    for _ in range(_ROUNDS):
        votes = _votes(classes[voters], by_rank * trust[voters], n_classes)
        own = votes[rows, classes]
        trust = np.maximum(own / votes.max(axis=1).clip(1e-300), _LEAST_TRUST)
    is_outvoted = own < votes.max(axis=1)
    suggested = np.where(is_outvoted, votes.argmax(axis=1), classes)
    votes[rows, classes] = 0
    return Suspicion(1 - 0.75 * own - 0.25 * (1 - votes.max(axis=1)), suggested)


def _voters(table: LabelledPoints, n_threads: int) -> Integers:
    """Without the row's own group, which would share its mistake."""
    points, groups, n_rows = table.points, table.splits.owners, len(table.points)
    index, voters = NeighborIndex(points, Space()), np.full((n_rows, N_VOTERS), -1)
    if table.splits.group_starts is None:
        return index.search(points, min(N_VOTERS, n_rows - 1), np.arange(n_rows), n_threads)[1]
    width = min(n_rows, N_VOTERS + int(np.diff(table.splits.group_starts).max()))
    step = max(16, 2**22 // width)
    for start in range(0, n_rows, step):
        rows = index.search(frozen(points[start : start + step]), width, n_threads=n_threads)[1]
        rows[groups[rows] == groups[start : start + step, None]] = -1
        others = np.argsort(rows < 0, axis=1, kind="stable")[:, :N_VOTERS]
        voters[start : start + step, : others.shape[1]] = np.take_along_axis(rows, others, axis=1)
    return voters


def _values(table: LabelledPoints, k: int, tested: Integers, n_threads: int) -> Floats:
    n_rows, groups = len(table.points), table.splits.owners
    exponent = int(np.frexp(abs(table.points).max())[1])
    ranker, mask = Ranker(frozen(np.ldexp(table.points, -exponent)), 2.0), 2 ** n_rows.bit_length() - 1

    def add(part: int, _: int) -> Floats:
        queries, values = tested[part * _PART_QUERIES : (part + 1) * _PART_QUERIES], np.zeros(n_rows)
        for rows, keys in ranker.scans(queries):
            # With its row in a key's last bits, a plain sort ranks them, three times as fast as argsort.
            ranked = keys[:, :n_rows].view(np.uint64) & ~np.uint64(mask)
            ranked |= np.arange(n_rows, dtype=np.uint64)
            ranked.sort(axis=1)
            add_values(ranked, mask, queries[rows], table.target.strata, groups, k, values)
        return values

    n_parts, seconds = -(-len(tested) // _PART_QUERIES), _SECONDS_PER_PAIR * n_rows * len(tested)
    return np.sum(in_parts(add, n_parts, n_threads, seconds, 1), axis=0) / len(tested)


def score_rows(table: LabelledPoints, k: int, n_threads: int, *, values: bool = True) -> xr.Dataset:
    """In the order of the input."""
    doubts, suggested = suspicion_of(table.target.strata, _voters(table, n_threads))
    names, n_rows = table.target.names, len(table.points)
    scores = {"label": names[table.target.strata], "suspicion": doubts, "suggested": names[suggested]}
    tested = np.arange(0, n_rows, int(np.ceil(n_rows**2 / _MOST_PAIRS)))
    if values:
        scores["value"] = _values(table, k, tested, n_threads)
    order = np.argsort(table.rows)
    result = schema.dataset_of({name: own[order] for name, own in scores.items()}, schema.ROW_SCORES)
    return result.assign_coords(row=table.rows[order]).assign_attrs(n_neighbors=k, n_tested=len(tested))


def row_scores(
    X: ArrayLike,
    y: ArrayLike,
    n_neighbors: int = 5,
    *,
    groups: Any = None,
    values: bool = True,
    n_jobs: int | None = None,
) -> xr.Dataset:
    """How likely each row's label is to be wrong, a better one, and what the row is worth to k-NN.

    Parameters
    ----------
    X : (n_rows, n_features)
        Used as given, with Euclidean distance. It must fit in memory.
    y : (n_rows,)
    n_neighbors : int
        The k of the Shapley values.
    groups : (n_rows,), optional
        A row is judged and tested without the others of its group.
    values : bool
        Whether to find the values, whose time grows with the square of the rows up to 50,000.

    Returns
    -------
    xarray.Dataset
        Over `row`: `suspicion`, from 0 to 1 and higher where the label is likelier wrong; the `suggested`
        label; and `value`, the row's exact Shapley value for the share of right votes, averaged over each
        other row as a test. Above 50,000 rows, `n_tested` of them are the tests.

    Examples
    --------
    >>> scores = row_scores([0, 1, 2, 3, 4, 10, 11, 12, 13], list("aabaabbbb"), n_neighbors=1)
    >>> int(scores.suspicion.argmax("row")), scores.suggested.values[2].item(), int(scores.value.argmin("row"))
    (2, 'a', 2)
    """
    points, labels, groups = as_labelled(X, y, groups)
    table = labelled_points(points[:], Classes.of(np.asarray(labels)), 0, groups)
    k = check_n_neighbors(n_neighbors, len(table.points), leaves_one_out=True)
    return score_rows(table, k, thread_count(n_jobs), values=values)
