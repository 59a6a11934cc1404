"""Grouping rows into cells for the screened scan. Any grouping gives the same neighbours."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..runtime.jit import SPARE, Floats, Integers, aligned, frozen
from ..runtime.threads import in_parts
from .direct_scan import scan_directly
from .screened_scan import ERROR, NORM, Panels, encode_panels
from .screens import MANHATTAN, Screen
from .tiles import PANEL
from .topk import NO_BOUNDS, NO_ROWS
from .tree_search import make_metric

_SAMPLE = 1024
_SKETCH_FEATURES = 32
_MOST_CELLS = 128


class Cells(NamedTuple):
    centres: Floats
    units: Floats  # Powers of two near the typical distance to the centre.
    sketch: Integers  # The features that decide membership.
    share: float  # Of the rows, in a typical query's own cell.

    def assign(self, points: NDArray[Any], n_threads: int = 1) -> Integers:
        if len(self.centres) == 1:
            return np.zeros(len(points), np.int64)
        centres, metric = frozen(self.centres[:, self.sketch]), make_metric(2, None, len(self.sketch))

        def nearest(start: int, stop: int) -> Integers:
            sketched, rows = (
                frozen(points[start:stop].take(self.sketch, axis=1)),
                np.empty((stop - start, 1), np.int64),
            )
            scan_directly(centres, sketched, NO_ROWS, NO_BOUNDS, metric, np.empty(rows.shape), rows)
            return rows[:, 0]

        return np.concatenate(in_parts(nearest, len(points), n_threads, 3e-7 * len(points), 4096))


def _pivots(sample: Floats, most: int) -> Integers:
    """Each row's pivot. Farthest-first pivots are kept up to the last count that shrinks the cells sharply."""
    norms = np.einsum("ij,ij->i", sample, sample)
    nearest, owners, pivot = np.full(len(sample), np.inf), np.zeros(len(sample), np.int64), 0
    history = []
    for count in range(most):
        squares = norms + norms[pivot] - 2 * np.einsum("ij,j->i", sample, sample[pivot])
        owners = np.where(squares < nearest, count, owners)
        nearest = np.minimum(nearest, squares)
        pivot = int(nearest.argmax())
        history.append((nearest.mean(), owners))
    spreads = np.array([spread for spread, _ in history]) * np.arange(1, most + 1) ** 0.45
    return history[int(spreads.argmin()) if spreads.min() < 0.8 * spreads[0] else 0][1]


@np.errstate(all="ignore")  # Wild values can spoil only the speed.
def find_cells(reference: NDArray[Any], n_queries: int) -> Cells:
    n_rows = len(reference)
    most = max(1, min(_MOST_CELLS, n_rows // 256, n_queries // 4))
    sample = reference[
        np.random.default_rng(0).integers(n_rows, size=max(128, _SAMPLE * most // _MOST_CELLS))
    ]
    middle = np.sort(sample[:15], axis=0)[7].astype(float)
    sample = sample - middle
    spread = abs(sample).max(axis=1)
    sample = sample[spread <= 100 * np.quantile(spread, 0.9, method="lower")]
    sketch = np.sort(np.argsort(-sample[:128].var(axis=0))[:_SKETCH_FEATURES])
    owners = _pivots(sample[:, sketch], most)
    centres, units = [], []
    for owner in np.unique(owners):
        members = sample[owners == owner]
        centres.append(np.nan_to_num(middle + members.mean(axis=0)))
        typical = abs(members[:16] - (centres[-1] - middle)).max() or abs(sample[:64]).max() or 1.0
        units.append(np.ldexp(1.0, np.clip(np.frexp(typical)[1], -900, 900)))
    return Cells(np.array(centres), np.array(units), sketch, np.sum((np.bincount(owners) / len(owners)) ** 2))


def build_panels(
    reference: NDArray[Any], cells: Cells, owners: Integers, screen: Screen, n_threads: int
) -> Panels:
    n_rows, n_features = reference.shape
    sizes = np.bincount(owners, minlength=len(cells.units))
    first = np.append(0, np.cumsum(-(-sizes // PANEL)))
    rows = np.full((first[-1], PANEL), -1)
    order = np.argsort(owners.astype(np.uint8), kind="stable")
    rows.ravel()[np.arange(n_rows) + np.repeat(first[:-1] * PANEL - (np.cumsum(sizes) - sizes), sizes)] = (
        order
    )
    n_panels, n_words = len(rows), screen.n_words(n_features)
    codes = aligned(np.empty(n_panels * n_words * PANEL + SPARE, screen.dtype)).reshape(
        n_panels, n_words, PANEL
    )
    terms = aligned(np.empty(n_panels * 4 * PANEL + SPARE, np.float32)).reshape(n_panels, 4, PANEL)
    radii = np.zeros(len(sizes))
    panels = Panels(codes, terms, rows, first, cells.centres, cells.units, radii, screen.rounding(n_features))
    in_parts(
        lambda *span: encode_panels(reference, panels, *span), len(rows), n_threads, 1e-9 * reference.size
    )
    if screen is MANHATTAN:  # Its terms give no radius, so no cell is skipped.
        radii[:] = np.inf
        return panels
    extents = (np.sqrt(terms[:, NORM] * (1 + panels.rounding)) + terms[:, ERROR]).max(axis=1)
    np.maximum.at(radii, np.repeat(np.arange(len(sizes)), np.diff(first)), extents)
    with np.errstate(over="ignore"):
        radii *= cells.units * 1.0001
    return panels
