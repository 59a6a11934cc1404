"""Rows seen along their leading principal directions, with the length of the rest as one more coordinate.

The distance between two such shadows is at most that between their rows. The products are our own, since a BLAS
would leave its threads spinning against ours, and promises no bound on its rounding.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..runtime.jit import Floats, frozen, inline, kernel
from ..runtime.simd import fma, lane_sum, load, splat, store
from ..runtime.threads import in_parts
from .screens import SCRATCH_PADDING, STEP, WILD, centre_point
from .tiles import PANEL, TILE_MULTIPLE, tile_sums

Singles = NDArray[np.float32]
_ROUNDING = 2.0**-24  # Of one float32 operation.
_BATCH_ROWS = 20 * TILE_MULTIPLE


@kernel
def _centre_rows(points: NDArray[Any], centre: Floats, inverse_unit: float, centred: Singles) -> Floats:
    """Returns their squared lengths. A row too wild for float32 stays zero, with an infinite length."""
    scratch, squares = np.zeros(points.shape[1] + SCRATCH_PADDING, np.float32), np.full(len(points), np.inf)
    for row in range(len(points)):
        if centre_point(points, row, centre, inverse_unit, scratch) < WILD:
            sums = splat(np.float32(0), STEP)
            for feature in range(0, points.shape[1], STEP):
                values = load(scratch, feature, STEP)
                sums = fma(values, values, sums)
                store(centred, row * centred.shape[1] + feature, values)
            squares[row] = lane_sum(sums)
    return squares


@kernel
def _multiply(left: Singles, panels: Singles, products: Singles) -> None:
    starts = np.zeros(len(left), np.float32)
    for panel in range(len(panels)):
        first = 0
        while first < len(left):
            sums = tile_sums(panels, panel, left, first, starts)
            for step in range(len(sums)):
                store(products, (first + step) * products.shape[1] + panel * PANEL, sums[step])
            first += len(sums)


def _padded(size: int, multiple: int) -> int:
    return -(-size // multiple) * multiple


def _packed(right: NDArray[Any]) -> Singles:
    """Its columns as panels."""
    whole = np.zeros((len(right), _padded(right.shape[1], PANEL)), np.float32)
    whole[:, : right.shape[1]] = right
    return whole.reshape(len(right), -1, PANEL).swapaxes(0, 1).copy()


def _product(left: Singles, panels: Singles) -> Singles:
    """`left` has whole tiles of rows."""
    products = np.empty((len(left), len(panels) * PANEL), np.float32)
    _multiply(left, panels, products)
    return products


def _centred(points: NDArray[Any], centre: Floats, unit: float) -> tuple[Singles, Floats]:
    """Padded with zeros, and with their squared lengths."""
    centred = np.zeros((_padded(len(points), TILE_MULTIPLE), _padded(points.shape[1], STEP)), np.float32)
    return centred, _centre_rows(frozen(points, points.dtype), centre, 1 / unit, centred)


@inline
def _product_of_rows(vectors: Floats, first: int, second: int) -> float:
    sums, length = splat(0.0, STEP), vectors.shape[1]
    for at in range(0, length, STEP):
        sums = fma(load(vectors, first * length + at, STEP), load(vectors, second * length + at, STEP), sums)
    return lane_sum(sums)


@kernel
def _orthonormalize(vectors: Floats) -> None:
    """By Gram and Schmidt's method, twice, which is enough for a row that keeps half its length the second time."""
    length = vectors.shape[1]
    for row in range(len(vectors)):
        for shortest in (1 / WILD, 0.5):
            for earlier in range(row):
                share = -_product_of_rows(vectors, row, earlier)
                for at in range(0, length, STEP):
                    own, other = (
                        load(vectors, row * length + at, STEP),
                        load(vectors, earlier * length + at, STEP),
                    )
                    store(vectors, row * length + at, fma(other, share, own))
            norm = math.sqrt(_product_of_rows(vectors, row, row))
            for at in range(length):
                vectors[row, at] = vectors[row, at] / norm if shortest < norm < np.inf else 0.0


def orthonormal_columns(rows: NDArray[Any]) -> Floats:
    """They span these rows, in turn. A row that adds no direction may give a column of zeros."""
    vectors = np.zeros((len(rows), _padded(rows.shape[1], STEP)))
    vectors[:, : rows.shape[1]] = rows
    _orthonormalize(vectors)
    return vectors[:, : rows.shape[1]].T


def leading_directions(sample: NDArray[Any], centre: Floats, unit: float, count: int) -> Floats:
    """Orthonormal columns, roughly the widest first, by one step of subspace iteration from the first rows."""
    centred, squares = _centred(sample, centre, unit)
    # At unit length, no outlier claims a direction.
    centred[: len(sample)] /= np.sqrt(np.maximum(squares, 1 / WILD), dtype=np.float32)[:, None]
    overlaps = _product(centred, _packed(centred[: _padded(count, TILE_MULTIPLE)].T))
    spanning = _product(overlaps.T[: _padded(count, TILE_MULTIPLE)].copy(), _packed(centred))
    return orthonormal_columns(spanning[:count, : sample.shape[1]])


class Shadows(NamedTuple):
    points: Floats
    drifts: Floats  # How far rounding may have moved each, in the projection's unit.


class Projection:
    def __init__(self, directions: Floats, centre: Floats, unit: float) -> None:
        self.centre, self.unit = centre, unit
        n_features, self.n_directions = directions.shape
        self._panels = _packed(directions)
        # Shares of a row's length. Each coordinate is a float32 sum over the features, of rounded factors.
        self._drift = 1.01 * math.sqrt(self.n_directions) * (n_features + 4) * _ROUNDING
        # The rest is the root of a difference of two squared lengths, each of them rounded too.
        self._square_drift = (2 + self._drift) * self._drift + 2 * (n_features + 4) * _ROUNDING

    def shadows(self, points: NDArray[Any], n_threads: int = 1) -> Shadows:
        shadows = Shadows(np.empty((len(points), self.n_directions + 1)), np.empty(len(points)))

        def project(start: int, stop: int) -> None:
            self._fill(points[start:stop], shadows.points[start:stop], shadows.drifts[start:stop])

        in_parts(project, len(points), n_threads, 2e-11 * points.size * self.n_directions, _BATCH_ROWS)
        return shadows._replace(points=frozen(shadows.points))

    @np.errstate(all="ignore")  # A wild row gets an infinite drift.
    def _fill(self, points: NDArray[Any], shadows: Floats, drifts: Floats) -> None:
        centred, squares = _centred(points, self.centre, self.unit)
        along = _product(centred, self._panels)[: len(points), : self.n_directions]
        are_wild = np.isinf(squares)
        squares[are_wild] = 0
        rests = np.sqrt(np.maximum(squares - np.einsum("ij,ij->i", along, along), 0))
        doubts = self._square_drift * squares + WILD**-2  # Smaller squares may have underflowed.
        drifts[:] = self._drift * np.sqrt(squares) + doubts / np.maximum(rests, np.sqrt(doubts))
        drifts[are_wild] = np.inf
        shadows[:, :-1], shadows[:, -1] = along, rests
        shadows *= self.unit
