import dask
import dask.array as da
import numpy as np
import pytest
from scipy.spatial.distance import cdist

from nnscale_dask.pairwise.averaging import AveragingIndex, NeighborMeans
from nnscale_dask.pairwise.dask import cutting
from nnscale_dask.pairwise.dispatch import reduce
from nnscale_dask.pairwise.index import NeighborIndex
from nnscale_dask.pairwise.metrics import Space
from nnscale_dask.pairwise.voting import Weighting


def table(n_levels, n_rows=400):
    rng = np.random.default_rng(n_levels)
    return rng.integers(n_levels, size=(n_rows, 3)).astype(float), rng.normal(size=(n_rows, 2))


def plain_means(points, values, queries, k, weights="uniform"):
    """Each row gets the chance that it is among the k nearest, times its weight."""
    distances = cdist(points if queries is None else queries, points)
    if queries is None:
        np.fill_diagonal(distances, np.inf)
    edges = np.sort(distances)[:, k - 1 : k]
    inside, at_edge = distances < edges, distances == edges
    shares = inside + at_edge * (k - inside.sum(1, keepdims=True)) / at_edge.sum(1, keepdims=True)
    if weights == "distance":
        on_query = distances == 0
        shares *= np.where(on_query.any(1, keepdims=True), on_query, 1 / np.where(on_query, 1, distances))
    return shares @ values / shares.sum(1, keepdims=True)


@pytest.mark.parametrize("weights", ["uniform", "distance"])
@pytest.mark.parametrize("n_levels", [2, 6, 10**6])
@pytest.mark.parametrize("k", [1, 2, 7])
def test_tied_rows_share_the_last_places_in_any_row_order(n_levels, k, weights):
    points, values = table(n_levels)
    means, order = NeighborMeans(k, Space(), 2, Weighting(weights)), np.random.default_rng(0).permutation(400)
    for queries in (points[:50] + 0.5, None):
        (found,) = reduce(means, points, values.T, queries)
        np.testing.assert_allclose(found, plain_means(points, values, queries, k, weights), atol=1e-12)
        (shuffled,) = reduce(means, points[order], values[order].T, queries)
        np.testing.assert_array_equal(shuffled, found[order] if queries is None else found)


@pytest.mark.parametrize("weights", ["uniform", "distance"])
@pytest.mark.parametrize("n_levels", [2, 6, 10**6])
def test_one_search_serves_every_k(n_levels, weights):
    points, values = table(n_levels)
    averager = AveragingIndex(NeighborIndex(Space().prepare(points, "X"), Space()), values)
    readings = averager.readings(averager.index.reference, 20, np.arange(400))
    for k, found in zip([1, 3, 20], readings.means_for([1, 3, 20], Weighting(weights)), strict=True):
        np.testing.assert_allclose(found, plain_means(points, values, None, k, weights), atol=1e-12)


@pytest.mark.parametrize("by_space", [False, True])
@pytest.mark.parametrize("n_levels", [2, 12, 10**6])
def test_chunks_change_no_mean(n_levels, by_space, monkeypatch):
    points, values = table(n_levels, 1500)
    if by_space:
        monkeypatch.setattr(cutting, "FEWEST_ROWS", 0)
    lazy = da.from_array(points, (170, 3))
    with dask.config.set({"array.chunk-size": "200kB" if by_space else "20kB"}):
        (found,) = reduce(NeighborMeans(5, Space(), 2), lazy, list(da.from_array(values.T, 300)), None)
    assert any("gather" in str(key) for key in found.dask) == by_space
    np.testing.assert_allclose(found.compute(), plain_means(points, values, None, 5), atol=1e-12)


def test_a_missing_value_is_named():
    with pytest.raises(ValueError, match="target is nan in row 1"):
        reduce(NeighborMeans(1, Space()), np.eye(3), [np.array([1, np.nan, 2])], None)
