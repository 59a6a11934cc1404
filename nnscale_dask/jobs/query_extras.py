"""What the driver adds to a query job's finished answers: the inputs' own ids, and a score."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from .. import schema
from ..io.store.zarr_store import Store
from ..io.tables.table import NO_CLASS, Table
from ..pairwise.arrays import Array
from .query_inputs import Question

_HELD_IDS = 2**24  # More of the reference's are read again for each unit.

Score = dict[str, float]


def _units(store: Store, name: str) -> Iterator[tuple[slice, Array]]:
    array = store.array(name)
    for start in range(0, array.shape[0], array.chunks[0]):
        rows = slice(start, min(start + array.chunks[0], array.shape[0]))
        yield rows, array[rows]


def _id_array(store: Store, name: str, table: Table, like: str, is_text: bool) -> Any:
    assert table.choice.row_id is not None
    model, n_dims = store.array(like), len(schema.IDS[name].dims)
    store.require_array(
        name, schema.IDS[name], model.shape[:n_dims], model.chunks[:n_dims], str if is_text else np.int64
    )
    array = store.array(name)
    array.attrs["column"] = table.choice.row_id.name
    return array


def write_ids(store: Store, question: Question) -> list[str]:
    """Returns the names of the variables."""
    written = []
    if question.asked.choice.row_id:
        written.append("query_id")
        for start, ids in question.asked.id_pieces():
            if not start:
                array = _id_array(
                    store, "query_id", question.asked, question.variables[0], ids.dtype == object
                )
            array[start : start + len(ids)] = ids
    table = question.table
    if table.choice.row_id and "row" in question.variables:
        written.append("neighbor_id")
        held = list(table.id_pieces()) if table.n_rows <= _HELD_IDS else None
        is_text = next(iter(held or table.id_pieces()))[1].dtype == object
        array = _id_array(store, "neighbor_id", table, "row", is_text)
        for queries, rows in _units(store, "row"):
            found = np.full(rows.shape, "" if is_text else -1, object if is_text else np.int64)
            for start, ids in held or table.id_pieces():
                is_here = (rows >= start) & (rows < start + len(ids))
                found[is_here] = ids[rows[is_here] - start]
            array[queries] = found
    return written


def _class_score(store: Store, question: Question) -> Score | None:
    classes = question.table.classes
    # The first place is for labels that the reference lacks.
    n_asked, n_right = np.zeros((2, len(classes) + 1), np.int64)
    for rows, posteriors in _units(store, "posterior"):
        truths = question.asked.class_numbers_between(classes, rows.start, rows.stop)
        is_scored = (truths != NO_CLASS) & ~np.isnan(posteriors[:, 0])
        truths, answers = truths[is_scored], posteriors[is_scored].argmax(axis=1)
        n_asked += np.bincount(truths.clip(-1) + 1, minlength=len(n_asked))
        n_right += np.bincount(truths[truths == answers] + 1, minlength=len(n_asked))
    if not n_asked.any():
        return None
    n_scored = int(n_asked.sum())
    error = 1 - int(n_right.sum()) / n_scored
    return {
        "n_scored": n_scored,
        "accuracy": 1 - error,
        "error": error,
        "error_se": (error * (1 - error) / n_scored) ** 0.5,
        "balanced_error": 1 - float(np.mean(n_right[n_asked > 0] / n_asked[n_asked > 0])),
    }


def _value_score(store: Store, question: Question) -> Score | None:
    """R squared is left out if the queries' values are all alike."""
    parts = []
    for rows, predictions in _units(store, "prediction"):
        truths = question.asked.quantities_between(rows.start, rows.stop)
        if (is_scored := ~np.isnan(truths) & ~np.isnan(predictions)).any():
            truths, misses = truths[is_scored], (predictions - truths)[is_scored]
            errors = np.mean(misses**2), np.mean(abs(misses))
            parts.append((len(truths), *errors, truths.mean(), truths.var(), truths.min(), truths.max()))
    if not parts:
        return None
    sizes, squared, absolute, means, variances, lowest, highest = np.array(parts, float).T
    shares = sizes / sizes.sum()
    variance = shares @ (variances + (means - shares @ means) ** 2)
    mse = float(shares @ squared)
    scored = {"n_scored": int(sizes.sum()), "rmse": mse**0.5, "mae": float(shares @ absolute)}
    if lowest.min() < highest.max():
        scored["r2"] = float(1 - mse / variance)
    return scored


def score(store: Store, question: Question) -> Score | None:
    """Over the queries that have both a label and an answer."""
    if not question.columns or question.asked.choice.target is None:
        return None
    return _value_score(store, question) if question.task == "numbers" else _class_score(store, question)
