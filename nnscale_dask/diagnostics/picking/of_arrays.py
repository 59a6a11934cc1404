"""Picks from a user's arrays, by the best of the built-in models."""

from collections.abc import Iterator

import numpy as np

from ...curves.choice import best_of
from ...curves.fits import Entrant, Fits
from ...curves.learners import families_for
from ...curves.learners.base import Features
from ...curves.model import Model, expected_warnings_ignored
from ...curves.rows import LabelledPoints, sample_size
from ...curves.scores import score_named
from ...curves.train_only import part_of
from ...io.tables.encoding import Scale
from ...kernels.runtime.jit import Floats, Integers, frozen
from ...pairwise.arrays import MaybeLazy
from ...pairwise.checks import finite_points
from ...pairwise.reduction import as_block
from ..scaling import choose_scale
from .choice import Picker
from .pool import PIECE_VALUES, shortlist

_MOST_RACED_IN_FULL = 2**16  # Values. A larger table races its models on two halves, in place of ten folds.


def best_model(table: LabelledPoints, seed: int) -> Model:
    score, families = score_named(table.target.default_score).of(table.target), families_for(table.target)
    size = table.splits.largest if table.points.size <= _MOST_RACED_IN_FULL else table.splits.largest // 2
    entrants = {name: Entrant(own, np.array([size]), shares_fits=True) for name, own in families.items()}
    fits = Fits(table, Features(table.points), score, entrants, seed)
    with expected_warnings_ignored():
        receipts = [np.asarray(task.measure(*task.inputs or ())) for task in fits.tasks]
    raced = [
        (Model(families[name], setting, score), estimate)
        for name in families
        if (result := fits.result(name, receipts, size))
        for setting, estimate in enumerate(result.rivals)
    ]
    return raced[best_of([estimate for _, estimate in raced], fits.owners)[0]][0]


def _pieces(pool: MaybeLazy, scale: Scale) -> Iterator[Floats]:
    step = max(1, PIECE_VALUES // pool.shape[1])
    # A chunk of a Dask array is read whole, so it is read once.
    edges = np.cumsum([0, *getattr(pool, "chunks", [[]])[0]]).tolist()[:-1] or range(0, len(pool), step)
    for start, stop in zip(edges, [*edges[1:], len(pool)], strict=True):
        if stop > start:
            yield scale.apply(finite_points(as_block(pool[start:stop]), "pool", start))


def pick_from_arrays(table: LabelledPoints, pool: MaybeLazy, count: int, seed: int) -> Integers:
    n_features = table.points.shape[1]
    table = part_of(table, np.arange(min(len(table.points), sample_size(n_features))))
    scale = choose_scale("auto", table.points, np.zeros(n_features, bool), table.target)[0]
    table = table._replace(points=frozen(scale.apply(table.points)))
    listed = shortlist(_pieces(pool, scale), len(pool), table, count, seed)
    features, trained = Features(np.vstack([table.points, listed.points])), np.arange(len(table.points))
    picker = Picker(best_model(table, seed), features, trained, table.target)
    return listed.places[picker.pick(len(trained) + np.arange(len(listed.places)), count).places]
