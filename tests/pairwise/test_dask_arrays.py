import dask
import dask.array as da
import numpy as np
import pytest
from dask.callbacks import Callback
from hypothesis import given, settings
from hypothesis import strategies as st
from oracles import DATA_KINDS, awkward_points

import nnscale_dask as nn


def small_chunks(n_bytes=2000):
    return dask.config.set({"array.chunk-size": f"{n_bytes}B"})


def refuse_to_compute(*_, **__):
    raise AssertionError("computed too early")


@settings(max_examples=30, deadline=None, derandomize=True, database=None)
@given(
    kind=st.sampled_from(DATA_KINDS),
    cuts=st.lists(st.integers(0, 90), max_size=8),
    budget=st.sampled_from([300, 3000, 10**8]),
    k=st.sampled_from([1, 7, 40]),
    metric=st.sampled_from(["euclidean", "manhattan", "chebyshev"]),
    queries=st.sampled_from([None, "numpy", "dask", "only dask"]),
)
@pytest.mark.slow
def test_chunking_changes_nothing(kind, cuts, budget, k, metric, queries):
    points = awkward_points(kind, 110, 3)
    reference, plain = points[:90], None if queries is None else points[90:]
    lazy = da.from_array(reference, (tuple(np.diff([0, *sorted(cuts), 90]).tolist()), 2))
    given_pair = (
        reference if queries == "only dask" else lazy,
        da.from_array(plain, 7) if "dask" in str(queries) else plain,
    )
    weights, labels = np.arange(90) % 4, np.array(["x", "y", "z"])[np.arange(90) // 31]
    options = {"labels": labels, "scales": [1, 3]}
    with small_chunks(budget), dask.config.set(scheduler=refuse_to_compute):
        neighbors = nn.kneighbors(*given_pair, k, metric)
        logs = nn.parzen_log_density(*given_pair, weights=da.from_array(weights, 25), **options)
    neighbors, logs = dask.compute(neighbors, logs)
    np.testing.assert_array_equal(neighbors, nn.kneighbors(reference, plain, k, metric))
    np.testing.assert_allclose(
        logs, nn.parzen_log_density(reference, plain, weights=weights, **options), 1e-12, 1e-9
    )


@pytest.mark.slow
def test_zarr_generated_derived_and_persisted_arrays_on_a_cluster(client, tmp_path):
    generated = da.random.default_rng(0).normal(size=(900, 4), chunks=(100, 4))
    generated.to_zarr(tmp_path / "x.zarr")
    stored = da.from_zarr(tmp_path / "x.zarr")
    for lazy in (
        generated,
        stored,
        stored - stored.mean(axis=0),
        generated.persist(),
        stored[stored[:, 0] > 0],
    ):
        with small_chunks(10_000):
            found = nn.kneighbors(lazy, None, 3)
        np.testing.assert_array_equal(dask.compute(*found), nn.kneighbors(lazy.compute(), None, 3))


def test_no_reference_chunk_is_ever_held_between_tasks():
    reference = 2 * da.random.default_rng(0).normal(size=(40_000, 20), chunks=(2000, 20))
    with small_chunks(700_000):
        distances, _ = nn.kneighbors(reference, da.zeros((12, 20), chunks=3))
    sizes = []
    with Callback(posttask=lambda key, result, *_: sizes.append(dask.sizeof.sizeof(result))):
        distances.compute(optimize_graph=False)  # Dask would fuse some searches, and hide their results.
        assert len(sizes) >= 20  # One for each chunk, at least.
        distances.compute()
    assert max(sizes) < reference.nbytes / reference.npartitions / 20


def test_a_bad_value_is_named_by_its_row_in_the_whole_array():
    points = np.ones((300, 2))
    points[250, 1] = np.nan
    with small_chunks():
        distances, _ = nn.kneighbors(da.from_array(points, 40), [[0, 0]])
    with pytest.raises(ValueError, match="row 250, column 1"):
        distances.compute()
