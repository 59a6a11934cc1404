"""Grouping rows into cells for the screened scan. Any grouping gives the same neighbours."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..runtime.jit import SPARE, Floats, Integers, aligned, frozen
from ..runtime.threads import in_parts
from .codes import ERROR, N_TERMS, NORM, Panels, encode_panels
from .direct_scan import scan_directly
from .screens import MANHATTAN, Screen
from .tiles import PANEL
from .topk import NO_BOUNDS, NO_ROWS
from .tree_search import make_metric

_SAMPLE = 1024
_SKETCH_FEATURES = 32
_MOST_CELLS = 128
_UNIT_RANGE = 2.0**60  # Either way from the common unit, so that float32 holds their ratios.


class Cells(NamedTuple):
    centres: Floats
    units: Floats  # Powers of two near the typical distance to the centre.
    sketch: Integers  # The features that decide membership.
    shares: Floats  # Of the rows.

    @property
    def unit(self) -> float:
        return float(np.sort(self.units)[len(self.units) // 2])

    @property
    def share(self) -> float:
        """Of the rows, in a typical query's own cell."""
        return float(np.sum(self.shares**2))

    def joined(self) -> "Cells":
        """As one cell."""
        centre = np.nan_to_num(np.sum(self.centres * self.shares[:, None], axis=0))
        return self._replace(centres=centre[None], units=np.array([self.unit]), shares=np.ones(1))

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
    cells = Cells(np.array(centres), np.array(units), sketch, np.unique_counts(owners).counts / len(owners))
    return cells._replace(units=cells.units.clip(cells.unit / _UNIT_RANGE, cells.unit * _UNIT_RANGE))


def build_panels(
    reference: NDArray[Any], cells: Cells, owners: Integers, screen: Screen, n_threads: int
) -> Panels:
    n_rows, n_features = reference.shape
    sizes = np.bincount(owners, minlength=len(cells.units))
    first = np.append(0, np.cumsum(-(-sizes // PANEL)))
    rows = np.full((first[-1], PANEL), -1)
    order = np.random.default_rng(0).permutation(n_rows)  # So that the rows seen so far are a fair sample.
    if len(sizes) > 1:
        order = order[np.argsort(owners.astype(np.uint8)[order], kind="stable")]
    rows.ravel()[np.arange(n_rows) + np.repeat(first[:-1] * PANEL - (np.cumsum(sizes) - sizes), sizes)] = (
        order
    )
    n_panels, n_words = len(rows), screen.n_words(n_features)
    codes = aligned(np.empty(n_panels * n_words * PANEL + SPARE, screen.dtype)).reshape(
        n_panels, n_words, PANEL
    )
    terms = aligned(np.empty(n_panels * N_TERMS * PANEL + SPARE, np.float32)).reshape(
        n_panels, N_TERMS, PANEL
    )
    radii = np.zeros(len(sizes))
    panels = Panels(codes, terms, rows, first, cells.centres, cells.units, radii, screen.rounding(n_features))
    in_parts(
        lambda *span: encode_panels(reference, panels, *span), len(rows), n_threads, 1e-9 * reference.size
    )
    if screen is MANHATTAN:  # Its terms give no radius, so no cell is skipped.
        radii[:] = np.inf
        return panels
    norms = terms[:, NORM] * ((1 + panels.rounding) / (1 - panels.rounding))
    extents = np.fmax.reduce(np.sqrt(norms) + terms[:, ERROR], axis=1)
    np.maximum.at(radii, np.repeat(np.arange(len(sizes)), np.diff(first)), extents)
    with np.errstate(over="ignore"):
        radii *= cells.units * 1.0001
    return panels
