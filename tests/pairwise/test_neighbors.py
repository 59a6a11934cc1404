import os
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from oracles import DATA_KINDS, awkward_points, brute_neighbors
from scipy.spatial import cKDTree
from scipy.spatial.distance import cdist

import nnscale_dask as nn
from nnscale_dask.kernels.search.cells import find_cells
from nnscale_dask.kernels.search.screens import usable_screens
from nnscale_dask.kernels.search.tree_search import make_metric
from nnscale_dask.pairwise.checks import finite_points
from nnscale_dask.pairwise.index import NO_BOUNDS, NO_ROWS, NeighborIndex
from nnscale_dask.pairwise.metrics import Space
from nnscale_dask.pairwise.routes import DirectScan, Request, ScreenedScan, TreeSearch


def every_route(reference, p=2, period=None):
    metric = make_metric(p, period, reference.shape[1])
    yield DirectScan(reference, metric)
    yield TreeSearch(reference, metric)
    for screen in usable_screens(reference.shape[1], p) if period is None else ():
        yield ScreenedScan(reference, metric, screen, find_cells(reference, 1000))


def answer(route, queries, k, bounds=NO_BOUNDS):
    excluded = np.arange(len(route.reference)) if queries is None else NO_ROWS
    request = Request.new(route.reference if queries is None else queries, excluded, bounds, k)
    route.answer(request, 2, 1e5)
    return request.distances, request.rows


def assert_equal(found, expected):
    np.testing.assert_array_equal(found[1], expected[1])
    np.testing.assert_array_equal(found[0], expected[0])


@settings(max_examples=150, deadline=None, derandomize=True, database=None)
@given(
    kind=st.sampled_from(DATA_KINDS),
    n_rows=st.sampled_from([2, 31, 65, 300, 1400]),
    n_features=st.sampled_from([1, 2, 3, 8, 17, 40, 70]),
    k=st.sampled_from([1, 2, 4, 9, 16, 17, 60, 250, 1399]),
    geometry=st.sampled_from([(2, None), (2, None), (1, None), (np.inf, None), (2, 3.0), (1, 3.0)]),
    dtype=st.sampled_from([np.float32, np.float64]),
    leaves_one_out=st.booleans(),
)
def test_every_route_equals_brute_force(kind, n_rows, n_features, k, geometry, dtype, leaves_one_out):
    points = awkward_points(kind, n_rows + 50, n_features, k).astype(dtype)
    points = finite_points(points % geometry[1] if geometry[1] else points, "points")
    reference, queries, k = points[50:], None if leaves_one_out else points[:50], min(k, n_rows - 1)
    expected = brute_neighbors(reference, queries, k, *geometry)
    for route in every_route(reference, *geometry):
        assert_equal(answer(route, queries, k), expected)
        assert_equal(answer(route, queries, k, expected[0][:, -1].copy()), expected)


@pytest.mark.parametrize("kind", DATA_KINDS)
def test_long_lists_are_exact(kind):
    points = finite_points(awkward_points(kind, 2000, 70), "points")
    expected = brute_neighbors(points, None, 80)
    for route in every_route(points):
        assert_equal(answer(route, None, 80), expected)


@pytest.mark.parametrize("n_columns", [1, 2])
@pytest.mark.parametrize("k", [124, 500])
def test_long_lists_that_end_among_many_tied_rows(n_columns, k):
    levels = np.random.default_rng(0).integers(0, 30, (1500, n_columns))
    points = finite_points(np.eye(30)[levels].reshape(len(levels), -1), "points")
    expected = brute_neighbors(points, None, k)
    for route in every_route(points):
        assert_equal(answer(route, None, k), expected)


@pytest.mark.parametrize("k", [17, 120])
@pytest.mark.parametrize("p", [1, 2, np.inf])
def test_a_tree_recovers_where_the_density_changes_between_queries(k, p):
    rng = np.random.default_rng(0)
    clumps = [
        rng.standard_normal(2) + width * rng.standard_normal((150, 2)) for width in (0, 1e-9, 1e-3, 1, 50)
    ]
    points = finite_points(rng.permutation(np.vstack(clumps)), "points")
    tree = TreeSearch(points, make_metric(p, None, 2))
    assert_equal(answer(tree, None, k), brute_neighbors(points, None, k, p))


@pytest.mark.parametrize("kind", DATA_KINDS)
@pytest.mark.parametrize("n_features", [3, 20, 130])
@pytest.mark.slow
def test_the_chosen_route_on_threads(kind, n_features):
    points = awkward_points(kind, 40_000 // (1 + n_features // 50), n_features)
    distances, rows = nn.kneighbors(points[600:], points[:600], 5, n_jobs=3)
    assert_equal((distances[:20], rows[:20]), brute_neighbors(points[600:], points[:20], 5))


@pytest.mark.parametrize("p", [1.5, 3, 40])
@pytest.mark.parametrize("k", [3, 30])
def test_minkowski(p, k):
    points = finite_points(awkward_points("normal", 600, 5), "points")
    distances, rows = brute_neighbors(points, None, k, p)
    for route in every_route(points, p):
        found = answer(route, None, k)
        np.testing.assert_allclose(found[0], distances, rtol=1e-14)
        if p < 40:  # At 40, distances tie to the last digit.
            np.testing.assert_array_equal(found[1], rows)


@pytest.mark.parametrize("exponent", [-1000, -600, 600, 1000])
@pytest.mark.parametrize("n_rows", [100, 1500])
def test_scale_changes_nothing(exponent, n_rows):
    points = awkward_points("normal", n_rows, 20).astype(np.float32).astype(float)
    distances, rows = nn.kneighbors(points, None, 4)
    assert_equal(nn.kneighbors(np.ldexp(points, exponent), None, 4), (np.ldexp(distances, exponent), rows))


def test_an_outlier_whose_square_overflows():
    points = awkward_points("normal", 400, 20)
    points[7] = 1e250
    for route in every_route(finite_points(points, "points")):
        distances, rows = answer(route, None, 2)
        assert distances[7] == pytest.approx(20**0.5 * 1e250)
        np.testing.assert_array_equal(
            np.delete(rows, 7, 0)[:7], brute_neighbors(points.clip(max=1e9), None, 2)[1][:7]
        )


def test_cosine_and_periodic_against_scipy():
    points = awkward_points("normal", 500, 6)
    distances, rows = nn.kneighbors(points[50:] * 1e200, points[:50] * 1e-200, 3, "cosine")
    truth = cdist(points[:50], points[50:], "cosine")
    np.testing.assert_array_equal(rows, truth.argsort()[:, :3])
    np.testing.assert_allclose(distances, np.sort(truth)[:, :3], atol=1e-14)
    box = np.arange(1.0, 7)
    distances, rows = nn.kneighbors(points[50:], points[:50], 3, period=box)
    truth = cKDTree(points[50:] % box, boxsize=box).query(points[:50], 3)
    np.testing.assert_array_equal(rows, truth[1])
    np.testing.assert_allclose(distances, truth[0])


@pytest.mark.parametrize(
    "dtype", [bool, np.uint8, np.int32, np.uint64, np.float16, ">f8", np.longdouble, object]
)
def test_any_dtype_and_layout(dtype):
    points = np.asfortranarray(abs(awkward_points("ties", 200, 8) * 60).clip(max=255).astype(dtype))[
        ::2, ::-1
    ]
    assert_equal(nn.kneighbors(points, None, 3), brute_neighbors(points, None, 3))


def test_data_frames_are_matched_by_name():
    frame = pd.DataFrame({"a": [0, 1], "b": [5, 9]})
    assert not nn.kneighbors(frame, frame[["b", "a"]])[0].any()
    with pytest.raises(ValueError, match="Give both the same"):
        nn.kneighbors(frame, frame.rename(columns={"a": "c"}))
    with pytest.raises(ValueError, match="NaN in row 1"):
        nn.kneighbors(frame.assign(a=pd.array([1, None], "Int64")))


def test_the_route_follows_the_data_and_not_the_width():
    rng = np.random.default_rng(0)
    full = rng.standard_normal((30_000, 20))
    flat = full * np.append([1, 1], np.full(18, 1e-3))
    for points, kind in ((flat, TreeSearch), (full, ScreenedScan)):
        points = finite_points(points, "points")
        assert isinstance(
            NeighborIndex(points, Space())._plan(Request.new(points, NO_ROWS, NO_BOUNDS, 1), 30_000, 1)[0],
            kind,
        )


@pytest.mark.parametrize("kind", ["copies", "constant", "skewed"])
def test_duplicates_and_skew_leave_the_tree_cheap(kind):
    def cost(kind):
        points = finite_points(awkward_points(kind, 100_000, 2), "points")
        return TreeSearch(points, make_metric(2, None, 2)).cost(Request.new(points, NO_ROWS, NO_BOUNDS, 3))

    assert cost(kind) < 3 * cost("normal")


@pytest.mark.slow
def test_a_processor_without_avx512():
    script = (
        "from pairwise.test_neighbors import *\n"
        "points = finite_points(awkward_points('clusters', 900, 21), 'points')\n"
        "routes = list(every_route(points))\n"
        "assert len(routes) == 3\n"
        "assert_equal(answer(routes[2], None, 20), brute_neighbors(points, None, 20))"
    )
    environment = os.environ | {
        "NUMBA_CPU_NAME": "generic",
        "PYTHONPATH": os.path.dirname(os.path.dirname(__file__)),
    }
    subprocess.run([sys.executable, "-c", script], check=True, env=environment)


class TestFaultsOfOtherTools:
    def test_a_large_offset_loses_no_digits(self):
        assert_equal(nn.kneighbors(1.7e9 + np.array([0, 3, 7]), [1.7e9 + 6], 3), ([[1, 3, 6]], [[2, 1, 0]]))

    def test_a_point_is_at_distance_zero_from_its_copy(self):
        points = np.sin(np.arange(1600)).reshape(100, 16)
        assert not nn.kneighbors(points, points.copy())[0].any()

    @pytest.mark.parametrize("n_queries", [7999, 8000])
    def test_batch_size_changes_nothing(self, n_queries):
        reference = np.float32(1e5) + np.float32([[0], [3], [7]]) * np.ones(16, np.float32)
        found = nn.kneighbors(reference, np.full((n_queries, 16), 1e5 + 6, np.float32), 3)
        assert_equal(found, ([[4, 12, 24]] * n_queries, [[2, 1, 0]] * n_queries))

    def test_close_vectors_stay_apart(self):
        assert nn.kneighbors([1, 1 + 1e-9], [1 + 1e-9], 2)[1].tolist() == [[1, 0]]

    def test_ties_go_to_the_lowest_row(self):
        assert nn.kneighbors(np.arange(40, -1, -1), np.arange(40) + 0.5)[1].ravel().tolist() == list(
            range(39, -1, -1)
        )


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (([0, 2], [0.5], 3), "n_neighbors is 3, but the reference has only 2 rows"),
        (([0, 2], None, 2), "one is left out"),
        (([0, np.nan, 2], [0.5]), "reference has NaN in row 1"),
        (([0, 2], [0, 1, -np.inf]), "queries has -inf in row 2"),
        ((np.ma.masked_equal([0, 9, 2], 9), [1]), "row 1"),
        (([[0, 1]], [[0, 1, 2]]), "3 columns and reference has 2"),
        ((np.zeros((0, 2)), [[0, 1]]), "reference has no rows"),
        (([[0, 1]], np.zeros((0, 2))), "queries has no rows"),
        (([1j, 2j], None), "real numbers"),
        (([0, 2], None, 1.5), "whole number"),
        (([0, 2], None, 1, "hamming"), "Unknown metric"),
        (([[1, 1], [0, 0]], None, 1, "cosine"), "Row 1 of reference is all zeros"),
    ],
)
def test_bad_input_is_named(arguments, message):
    with pytest.raises(ValueError, match=message):
        nn.kneighbors(*arguments)
