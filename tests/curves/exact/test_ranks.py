"""The regions, whole sorts and hashes under a curve, against brute force."""

import numpy as np
import pytest
from oracles import all_distances, awkward_points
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
