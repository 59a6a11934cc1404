"""Screening each pair once, screening on leading directions, and the guesses of both, against brute force."""

from functools import cache

import dask
import dask.array as da
import numpy as np
import pytest
from oracles import DATA_KINDS, all_distances, awkward_points, brute_neighbors

from nnscale_dask.kernels.runtime.jit import frozen
from nnscale_dask.kernels.search.cells import find_cells
from nnscale_dask.kernels.search.projection import Projection, orthonormal_columns
from nnscale_dask.kernels.search.screens import BYTES, usable_screens
from nnscale_dask.kernels.search.topk import NO_BOUNDS, NO_ROWS
from nnscale_dask.kernels.search.tree_search import make_metric
from nnscale_dask.pairwise import routes, scans
from nnscale_dask.pairwise.averaging import NeighborMeans
from nnscale_dask.pairwise.dask import in_pairs
from nnscale_dask.pairwise.dispatch import reduce
from nnscale_dask.pairwise.index import NeighborIndex
from nnscale_dask.pairwise.leading import LeadingScan, Trial
from nnscale_dask.pairwise.metrics import Space
from nnscale_dask.pairwise.neighbors import Neighbors
from nnscale_dask.pairwise.routes import Request, ScreenedScan
from nnscale_dask.pairwise.voting import NeighborVotes

N_ROWS, N_FEATURES = 700, 37
KINDS = [*DATA_KINDS, "low rank", "sorted"]
HAS_BYTES = BYTES in usable_screens(N_FEATURES)
needs_bytes = pytest.mark.skipif(not HAS_BYTES, reason="Leading directions need the 8-bit screen.")


@pytest.fixture(autouse=True)
def small_tables_meet_in_blocks(monkeypatch):
    monkeypatch.setattr(routes, "FEWEST_MUTUAL", 2)
    monkeypatch.setattr(in_pairs, "FEWEST_MUTUAL", 2)
    monkeypatch.setattr(scans, "_FEWEST_BLOCK_ROWS", 1)


def low_rank(n_rows, n_features, noise=0.01):
    rng = np.random.default_rng(0)
    points = rng.standard_normal((n_rows, 20)) @ rng.standard_normal((20, n_features))
    return points + noise * rng.standard_normal(points.shape)


@cache
def table(kind):
    if kind == "low rank":
        return frozen(low_rank(N_ROWS, N_FEATURES, noise=0))
    if kind == "sorted":
        return frozen(awkward_points("normal", N_ROWS, N_FEATURES).cumsum(axis=0))
    return frozen(awkward_points(kind, N_ROWS, N_FEATURES))


def every_scan(reference, power=2, *, as_one_cell=False):
    metric, cells = make_metric(power, None, reference.shape[1]), find_cells(reference, 1000)
    for screen in usable_screens(reference.shape[1], power):
        yield ScreenedScan(reference, metric, screen, cells.joined() if as_one_cell else cells)
    if power == 2 and HAS_BYTES:
        yield LeadingScan(
            reference, metric, Trial(reference, cells.joined(), [24]).projection(24), cells.joined()
        )


def assert_answers(request, expected):
    k = request.rows.shape[1]
    np.testing.assert_array_equal(request.rows, expected[1][:, :k])
    np.testing.assert_array_equal(request.distances, expected[0][:, :k])


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("power", [1, 2])
@pytest.mark.parametrize("leaves_one_out", [True, False])
def test_rows_against_each_other(kind, power, leaves_one_out):
    points = table(kind)
    excluded = np.arange(N_ROWS) if leaves_one_out else NO_ROWS
    expected = brute_neighbors(points, None if leaves_one_out else points, 90, power)
    for scan in every_scan(points, power):
        for k, n_threads in ((1, 1), (1, 2), (9, 1), (17, 2), (90, 2)):
            for bounds in (NO_BOUNDS, expected[0][:, k - 1].copy()):
                request = Request.new(points, excluded, bounds, k)
                assert request.is_mutual(points)
                scan.answer(request, n_threads, 1e6)
                assert_answers(request, expected)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("power", [1, 2])
def test_two_groups_against_each_other(kind, power):
    first, second = table(kind)[:450], table(kind)[450:]
    expected = brute_neighbors(first, second, 40, power), brute_neighbors(second, first, 40, power)
    for scan in every_scan(first, power, as_one_cell=True):
        for k, is_bounded in ((1, False), (5, True), (40, False)):
            requests = [
                Request.new(queries, NO_ROWS, own[0][:, k - 1].copy() if is_bounded else NO_BOUNDS, k)
                for queries, own in zip((second, first), expected, strict=True)
            ]
            scan.answer_both(*requests)
            assert_answers(requests[0], expected[0])
            assert_answers(requests[1], expected[1])


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("n_threads", [1, 2])
def test_guesses_that_fall_short_are_repeated(kind, n_threads, monkeypatch):
    monkeypatch.setattr(scans, "_SPARE_RANKS", -2)
    monkeypatch.setattr(scans, "_DEVIATIONS", 0)
    points, missed, find_missed = table(kind), [], scans.Scan.missed
    monkeypatch.setattr(scans.Scan, "missed", lambda scan: missed.append(find_missed(scan)) or missed[-1])
    for queries, excluded in ((points, np.arange(N_ROWS)), (frozen(points[:99] * 1.01), NO_ROWS)):
        expected = brute_neighbors(points, None if excluded.size else queries, 30)
        for scan in every_scan(points):
            request = Request.new(queries, excluded, NO_BOUNDS, 30)
            scan.answer(request, n_threads, 1e6)
            assert_answers(request, expected)
    assert kind != "normal" or sum(map(len, missed)) > 100


def test_each_pair_is_screened_about_once_and_few_guesses_fall_short():
    points = frozen(
        np.sort(awkward_points("normal", 6000, 64), axis=0)[:, :1] + awkward_points("normal", 6000, 64, 1)
    )
    scan = ScreenedScan(
        points, make_metric(2, None, 64), usable_screens(64)[0], find_cells(points, 6000).joined()
    )
    n_screened, _, _ = scan._work(Request.new(points, np.arange(6000), NO_BOUNDS, 20), 1, 0)
    assert n_screened < 0.55 * 6000


def test_a_copy_of_the_rows_is_searched_as_they_are(monkeypatch):
    points, calls, meet = frozen(awkward_points("normal", 1500, 64)), [], scans.Scan.meet_each_other
    monkeypatch.setattr(scans.Scan, "meet_each_other", lambda *given: calls.append(meet(*given)))
    found = NeighborIndex(points, Space()).search(frozen(points.copy()), 3)
    assert len(calls) == 1
    np.testing.assert_array_equal(found, brute_neighbors(points, points, 3))


def test_other_exclusions_are_not_mistaken_for_leaving_one_out():
    points = table("normal")
    distances = all_distances(points, points)
    excluded = distances.argsort(axis=1)[:, 1].copy()
    distances[np.arange(N_ROWS), excluded] = np.inf
    for scan in every_scan(points):
        request = Request.new(points, excluded, NO_BOUNDS, 3)
        scan.answer(request, 1, 0)
        np.testing.assert_array_equal(request.rows, distances.argsort(axis=1)[:, :3])


@pytest.mark.parametrize("scale", [1e-290, 1, 1e290])
@pytest.mark.parametrize("noise", [0, 1e-4, 1])
def test_a_shadow_lies_within_its_drift_of_the_exact_one(scale, noise):
    points = low_rank(300, 200, noise)
    directions = np.linalg.svd(points)[2][:31].T
    along = points @ directions
    exact = np.column_stack([along, np.linalg.norm(points - along @ directions.T, axis=1)])
    shadows = Projection(directions, np.zeros(200), scale).shadows(frozen(points * scale))
    assert (np.linalg.norm(shadows.points / scale - exact, axis=1) <= shadows.drifts).all()
    assert (shadows.drifts < 0.03 * np.linalg.norm(points, axis=1)).all()


@pytest.mark.parametrize("kind", KINDS)
def test_directions_are_orthonormal_or_zero_and_span_their_rows(kind):
    rows = table(kind)[:30]
    columns = orthonormal_columns(rows)
    np.testing.assert_allclose(columns.T @ columns, np.diag(columns.any(axis=0)), atol=1e-12)
    left_over = np.linalg.norm(rows - rows @ columns @ columns.T, axis=1)
    assert (left_over <= 1e-12 * np.linalg.norm(rows, axis=1)).all()


@pytest.mark.parametrize("n_copies", [1, 3, 40])
@pytest.mark.parametrize("k", [1, 5, 45])
def test_a_first_reach_taken_from_copies_of_the_query_loses_no_neighbour(n_copies, k):
    points = frozen(np.repeat(table("normal")[: N_ROWS // n_copies], n_copies, axis=0))
    for queries, excluded in ((points, np.arange(len(points))), (frozen(points[::7]), NO_ROWS)):
        expected = brute_neighbors(points, None if excluded.size else queries, k)
        for scan in every_scan(points):
            request = Request.new(queries, excluded, NO_BOUNDS, k)
            scan.answer(request, 1, 0)
            assert_answers(request, expected)


@needs_bytes
@pytest.mark.parametrize("is_flat", [False, True])
@pytest.mark.slow
def test_leading_directions_are_chosen_only_where_they_pay(is_flat):
    points = frozen(low_rank(30_000, 256, noise=10 if is_flat else 0.01), np.float32)
    index = NeighborIndex(points, Space())
    distances, rows = index.search(points, 5, np.arange(len(points)), 2)
    assert isinstance(index._choices[5][1], LeadingScan) != is_flat
    expected = brute_neighbors(points, points[:20], 6)
    np.testing.assert_array_equal((distances[:20], rows[:20]), (expected[0][:, 1:], expected[1][:, 1:]))


@pytest.mark.parametrize("kind", ["normal", "ties", "copies", "clusters", "sorted"])
@pytest.mark.parametrize("n_threads", [1, 2])
def test_dask_groups_meet_once_for_both(kind, n_threads, monkeypatch):
    monkeypatch.setattr(in_pairs, "available_threads", lambda: n_threads)
    points = (
        awkward_points("normal", 3000, 60).cumsum(axis=0)
        if kind == "sorted"
        else awkward_points(kind, 3000, 60)
    )
    lazy, labels = da.from_array(points, ((3, 900, 0, 1097, 1000), 16)), np.arange(3000) % 3
    for reduction, columns in (
        (Neighbors(3, Space()), []),
        (NeighborVotes(3, Space(), np.arange(3)), [labels]),
        (NeighborMeans(3, Space()), [labels * 1.0]),
    ):
        with dask.config.set({"array.chunk-size": "1MB"}):
            results = reduce(reduction, lazy, columns, None)
        assert any("_pair" in key[0] for key in results[0].dask if isinstance(key, tuple))
        found = dask.compute(*results, num_workers=n_threads)
        np.testing.assert_allclose(
            found, reduce(reduction, points, columns, None), rtol=1e-14 * bool(columns)
        )
