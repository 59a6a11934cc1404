"""The screens of the processor at hand against brute force, in few enough cases for emulate_arm.sh to run."""

import os
import re

import numba
import numpy as np
import pytest
from oracles import awkward_points, brute_neighbors

from nnscale_dask.kernels.runtime.jit import frozen
from nnscale_dask.kernels.runtime.simd import store
from nnscale_dask.kernels.search import screened_scan
from nnscale_dask.kernels.search.cells import find_cells
from nnscale_dask.kernels.search.screens import BYTES, FLOATS, MANHATTAN, usable_screens
from nnscale_dask.kernels.search.tiles import IS_PAIRED, IS_SIGNED, PANEL, TILE_MULTIPLE, tile_sums
from nnscale_dask.kernels.search.topk import NO_BOUNDS, NO_ROWS
from nnscale_dask.kernels.search.tree_search import make_metric
from nnscale_dask.pairwise.routes import Request, ScreenedScan

NAMES = {BYTES: "bytes", FLOATS: "floats", MANHATTAN: "manhattan"}
SCREENS = [*usable_screens(1, 2), *usable_screens(1, 1)]
BYTE_SCREENS = [screen for screen in SCREENS if screen is not FLOATS]


def corners(n_rows, n_features):
    """Every level is at an end of its range, the first rows are opposite, and most distances tie."""
    points = np.random.default_rng(0).choice([-1.0, 1.0], (n_rows, n_features))
    points[0::50], points[1::50] = 1, -1
    return points


def assert_exact(screen, reference, queries, k):
    power = 1 if screen is MANHATTAN else 2
    reference = frozen(reference)
    metric = make_metric(power, None, reference.shape[1])
    if queries is None:
        request = Request.new(reference, np.arange(len(reference)), NO_BOUNDS, k)
    else:
        request = Request.new(frozen(queries), NO_ROWS, NO_BOUNDS, k)
    ScreenedScan(reference, metric, screen, find_cells(reference, 1000)).answer(request, 1, 0)
    distances, rows = brute_neighbors(reference, queries, k, power)
    np.testing.assert_array_equal(request.rows, rows)
    np.testing.assert_array_equal(request.distances, distances)


@pytest.mark.parametrize("screen", BYTE_SCREENS, ids=NAMES.get)
def test_a_tile_adds_up_every_byte_exactly(screen):
    @numba.njit
    def first_tile(panels, codes, starts, found):
        sums = tile_sums(panels, 0, codes, 0, starts)
        for query in range(len(sums)):
            store(found, query * PANEL, sums[query])
        return len(sums)

    rng, n_words = np.random.default_rng(0), 70
    row_type = np.int8 if IS_SIGNED and screen is BYTES else np.uint8
    query_type = np.int8 if screen is BYTES else np.uint8
    rows = rng.integers(256, size=(PANEL, 4 * n_words), dtype=np.uint8)
    queries = rng.integers(256, size=(TILE_MULTIPLE, 4 * n_words), dtype=np.uint8)
    rows[:4] = queries[:4] = np.array([[0], [127], [128], [255]])
    queries[0] = rng.integers(256, size=4 * n_words)
    rows, queries = rows.view(row_type), queries.view(query_type)
    if IS_PAIRED and screen is BYTES:
        queries //= 4  # Four products must fit 16 bits.
    starts, found = np.arange(TILE_MULTIPLE), np.zeros((TILE_MULTIPLE, PANEL), np.int32)
    panels = rows.view(screen.dtype).T[None].copy()
    n_queries = first_tile(panels, queries.view(screen.dtype), starts.astype(screen.dtype), found)
    combine = np.multiply if screen is BYTES else np.maximum
    expected = starts[:, None] + combine(queries[:, None].astype(int), rows).sum(axis=2)
    np.testing.assert_array_equal(found[:n_queries], expected[:n_queries])


@pytest.mark.parametrize("screen", SCREENS, ids=NAMES.get)
@pytest.mark.parametrize(
    ("kind", "n_rows", "n_features", "k"),
    [
        ("normal", 300, 129, 5),
        ("normal", 17, 1, 16),
        ("ties", 300, 7, 20),
        ("copies", 700, 17, 3),
        ("offset", 200, 40, 1),
        ("outliers", 300, 33, 4),
        ("clusters", 1400, 18, 40),
        ("one wide column", 200, 70, 2),
        ("skewed", 300, 21, 9),
        ("constant", 65, 3, 2),
    ],
)
def test_awkward_rows_equal_brute_force(screen, kind, n_rows, n_features, k):
    points = awkward_points(kind, n_rows + 25, n_features)
    assert_exact(screen, points[25:], points[:25], k)
    assert_exact(screen, points[: min(n_rows, 150)], None, k)


@pytest.mark.parametrize("screen", SCREENS, ids=NAMES.get)
def test_a_longer_tables_own_neighbours_equal_brute_force(screen):
    assert_exact(screen, awkward_points("ties", 2100, 6), None, 3)


@pytest.mark.parametrize("screen", SCREENS, ids=NAMES.get)
@pytest.mark.parametrize("n_features", [13, 1030, 60_000])  # The last is the longest that bytes may code.
def test_extreme_levels_equal_brute_force(screen, n_features):
    points = corners(60, n_features)
    assert_exact(screen, points, points[:3] * [[1], [1], [1e6]], 7)


@pytest.mark.skipif("EXPECTED_BYTE_INSTRUCTIONS" not in os.environ, reason="It needs emulate_arm.sh.")
def test_the_search_uses_the_instructions_that_the_processor_has():
    expected = os.environ["EXPECTED_BYTE_INSTRUCTIONS"].split()
    assert ([BYTES, FLOATS, MANHATTAN] if expected else [FLOATS]) == SCREENS
    kernels = [own for own in vars(screened_scan).values() if getattr(own, "targetoptions", {}).get("nogil")]
    for screen, instruction in zip(BYTE_SCREENS, expected, strict=True):
        assert_exact(screen, corners(60, 13), None, 1)
        codes = str(numba.typeof(np.empty((1, 1, 1), screen.dtype)))
        assembly = "".join(
            kernel.inspect_asm(signature)
            for kernel in kernels
            for signature in kernel.signatures
            if codes in str(list(map(str, signature)))
        )
        uses = re.findall(rf"^\s+{instruction}\s", assembly, re.MULTILINE)
        assert len(uses) >= 24  # A tile is six queries by four registers.
