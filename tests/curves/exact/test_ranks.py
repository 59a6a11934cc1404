"""The regions, whole sorts, packed lists and hashes under a curve, against brute force."""

import numpy as np
import pytest
from oracles import all_distances, awkward_points, brute_neighbors
from scipy import stats
from scipy.spatial import cKDTree

import nnscale_dask as nn
from nnscale_dask.curves.exact.ranks import Ranker
from nnscale_dask.kernels.losses.hashes import point_hashes
from nnscale_dask.kernels.losses.rank_losses import TIE_TOLERANCE
from nnscale_dask.kernels.runtime.jit import frozen


@pytest.mark.parametrize("kind", ["normal", "ties", "constant"])
@pytest.mark.parametrize("n_parts", [1, 3, 7])
def test_each_point_lies_in_one_region(kind, n_parts):
    ranker = Ranker(frozen(awkward_points(kind, 5000, 3)), 2.0)
    regions = [ranker.region(part, n_parts) for part in range(n_parts)]
    np.testing.assert_array_equal(np.sort(np.concatenate(regions)), np.arange(5000))
    assert all((np.diff(region) > 0).all() for region in regions)


@pytest.mark.parametrize("kind", ["normal", "ties", "clusters"])
@pytest.mark.parametrize("p", [1, 2, np.inf])
def test_a_whole_list_has_every_point_in_order(kind, p):
    points, queries = frozen(awkward_points(kind, 900, 5)), np.arange(0, 900, 7)
    ranker, truth = Ranker(points, p), all_distances(points, points[queries], p)
    assert ranker.is_long(900)
    distances, listed = ranker.lists(queries, 900)
    assert (np.sort(listed) == np.arange(900)).all()
    np.testing.assert_allclose(distances, np.sort(truth), rtol=TIE_TOLERANCE)
    np.testing.assert_allclose(distances, np.take_along_axis(truth, listed, 1), rtol=TIE_TOLERANCE)


def one_hot(n_rows, n_levels):
    rng = np.random.default_rng(0)
    return np.hstack([np.eye(count)[rng.integers(0, count, n_rows)] for count in n_levels]) * 0.5**0.5


@pytest.mark.parametrize("width", [1, 3, 17, 200])
@pytest.mark.parametrize("p", [1, 2])
def test_packed_lists_of_categories_are_those_of_a_search(width, p):
    points, queries = frozen(one_hot(1001, [3, 40, 70])), np.arange(0, 1001, 9)
    ranker = Ranker(points, p)
    assert ranker.is_cheaper_packed(width)
    distances, listed = ranker.lists(queries, width)
    expected = brute_neighbors(points, points[queries], width, p)
    np.testing.assert_allclose(distances, expected[0], rtol=1e-14)
    np.testing.assert_array_equal(listed, expected[1])


@pytest.mark.parametrize("width", [5, 150, 1001])
@pytest.mark.parametrize("p", [1, 2])
def test_bits_of_several_steps_beside_numbers(width, p):
    rng = np.random.default_rng(1)
    flags = (rng.random((1001, 6)) < 0.3) * [1, 1, 2.5, -4, 0.1, 0] - 7
    third_value_comes_late = np.r_[rng.integers(0, 2, 1000), 5]
    points = np.column_stack([flags, one_hot(1001, [33, 64]), rng.random(1001), third_value_comes_late])
    points, queries = frozen(rng.permutation(points, axis=1)), np.arange(0, 1001, 8)
    ranker, truth = Ranker(points, p), all_distances(points, points[queries], p)
    assert ranker.is_cheaper_packed(width)
    distances, listed = ranker.lists(queries, width)
    np.testing.assert_allclose(distances, np.sort(truth)[:, :width], rtol=TIE_TOLERANCE)
    np.testing.assert_allclose(distances, np.take_along_axis(truth, listed, 1), rtol=TIE_TOLERANCE)
    assert (np.diff(np.sort(listed)) > 0).all()


def test_a_curve_of_categories_splits_its_long_ties_evenly():
    n_rows, size = 3000, 400
    points = one_hot(n_rows, [4, 30, 60])
    labels = (points[:, 0] + np.random.default_rng(1).random(n_rows) > 0.8).astype(int)
    n_differing = 3 - np.rint(2 * points @ points.T)
    np.fill_diagonal(n_differing, np.inf)
    none_among_first = stats.hypergeom(n_rows - 1, np.arange(n_rows), size).pmf(0)
    error = 0
    for count in range(4):
        is_tied, n_nearer = n_differing == count, (n_differing < count).sum(axis=1)
        chance = none_among_first[n_nearer] - none_among_first[n_nearer + is_tied.sum(axis=1)]
        n_wrong = (is_tied & (labels != labels[:, None])).sum(axis=1)
        error += np.mean(chance * n_wrong / np.maximum(is_tied.sum(axis=1), 1))
    assert nn.learning_curve(points, labels, n_samples=[size]).error.item() == pytest.approx(error, abs=1e-6)


@pytest.mark.slow
def test_a_curve_summed_over_regions_equals_one_sum_over_ranks(monkeypatch):
    n_rows, size, parts, region = 40_000, 20_000, set(), Ranker.region
    monkeypatch.setattr(Ranker, "region", lambda own, *part: parts.add(part) or region(own, *part))
    points, labels = nn.problems.GaussianPair().sample(np.random.default_rng(0), n_rows, 3)
    curve = nn.learning_curve(points, labels, n_samples=[size])
    is_wrong = labels[cKDTree(points).query(points, 41)[1][:, 1:]] != labels[:, None]
    chances = stats.nhypergeom(n_rows - 1, n_rows - 1 - size, 1).pmf(np.arange(40))
    assert (1, 2) in parts or len(parts) > 2
    assert curve.error.item() == pytest.approx(is_wrong.mean(axis=0) @ chances, abs=1e-6)


def test_rows_share_a_hash_only_if_they_are_equal():
    points = awkward_points("ties", 1001, 3)
    assert np.signbit(points[points == 0]).any()
    kinds = np.unique(points + 0.0, axis=0, return_inverse=True)[1]
    hashes = point_hashes(points)
    np.testing.assert_array_equal(hashes[:, None] == hashes, kinds[:, None] == kinds)
