"""Searches that cut space, through Dask arrays and the commands, against brute force."""

import os
import shutil
import signal
import sys
from pathlib import Path
from unittest import mock

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from commands import assert_same_stores, wait_until
from hypothesis import given, settings
from hypothesis import strategies as st
from oracles import DATA_KINDS, awkward_points, brute_log_density, brute_neighbors

import nnscale_dask as nn
from nnscale_dask.jobs import queries as query_jobs
from nnscale_dask.pairwise.dask import cutting, kept
from nnscale_dask.pairwise.dask import graphs as lazily
from nnscale_dask.pairwise.dask.cutting import Sample, plan_cut
from nnscale_dask.pairwise.dask.partition import Boxes
from nnscale_dask.pairwise.dispatch import reduce
from nnscale_dask.pairwise.metrics import Space
from nnscale_dask.pairwise.neighbors import Neighbors
from nnscale_dask.pairwise.voting import NeighborVotes, Weighting

PROPERTY = settings(max_examples=60, deadline=None, derandomize=True, database=None)
LAYOUTS = {
    "kind": st.sampled_from([*DATA_KINDS, "sorted"]),
    "n_features": st.integers(1, 5),
    "chunk": st.integers(20, 300),
    "n_parts": st.integers(2, 9),
    "queries": st.sampled_from([None, "alike", "far"]),
}


def tables(kind, n_features, queries):
    points = awkward_points(kind, 360, n_features)
    if kind == "sorted":
        points.sort(axis=0)
    asked = {None: None, "alike": points[::6], "far": points[::6] + 40}[queries]
    return np.delete(points, np.s_[::6], axis=0), asked


def in_parts(n_parts, compute):
    """Whatever the planner thinks of it. So small a chunk size also puts the parcels on disk."""
    with (
        mock.patch.object(lazily, "count_parts", return_value=n_parts),
        mock.patch.object(cutting, "_visits_per_query", return_value=0),
        dask.config.set({"array.chunk-size": "20kB" if n_parts % 2 else "4kB"}),
    ):
        lazy = compute()
    assert "_gather-" in str(list((lazy[0] if isinstance(lazy, tuple) else lazy).dask))
    return dask.compute(lazy)[0]


@PROPERTY
@given(
    **LAYOUTS,
    k=st.sampled_from([1, 5, 170]),
    p=st.sampled_from([1, 2, np.inf]),
    period=st.sampled_from([None, 4]),
)
@pytest.mark.slow
def test_neighbours_equal_brute_force(kind, n_features, chunk, n_parts, queries, k, p, period):
    reference, asked = tables(kind, n_features, queries)
    if period:
        reference, asked = reference % period, None if asked is None else asked % period
    lazy = da.from_array(reference, (chunk, 2))
    found = in_parts(n_parts, lambda: nn.kneighbors(lazy, asked, k, "minkowski", p=p, period=period))
    np.testing.assert_array_equal(found, brute_neighbors(reference, asked, k, p, period))


@PROPERTY
@given(**LAYOUTS, k=st.sampled_from([1, 4, 60]), weights=st.sampled_from(["uniform", "distance", "samworth"]))
@pytest.mark.slow
def test_votes_keep_their_bits(kind, n_features, chunk, n_parts, queries, k, weights):
    reference, asked = tables(kind, n_features, queries)
    labels = np.random.default_rng(1).integers(3, size=len(reference))
    votes = NeighborVotes(k, Space(), np.arange(3), Weighting(weights, Space(), n_features))
    found = in_parts(n_parts, lambda: reduce(votes, da.from_array(reference, chunk), [labels], asked))
    np.testing.assert_array_equal(found, reduce(votes, reference, [labels], asked))


@PROPERTY
@given(
    **LAYOUTS,
    window=st.sampled_from(["gaussian", "hypercube", "epanechnikov"]),
    width=st.sampled_from([0.05, 2]),
)
@pytest.mark.slow
def test_densities_keep_their_tolerance(kind, n_features, chunk, n_parts, queries, window, width):
    reference, asked = tables(kind, n_features, queries)
    weights, labels = np.arange(300) % 4, reference[:, 0] > np.median(reference[:, 0])
    widths = width * (1 + np.arange(n_features))
    options = {"weights": weights, "labels": labels, "classes": [False, True]}
    lazy = da.from_array(reference, chunk)
    found = in_parts(n_parts, lambda: nn.parzen_log_density(lazy, asked, widths, window, **options))
    expected = [brute_log_density(reference, asked, widths, window, weights, labels == own) for own in (0, 1)]
    np.testing.assert_allclose(found.T, expected, 1e-12, 1e-9)


@pytest.mark.parametrize("kind", [*DATA_KINDS, "sorted"])
def test_parts_are_balanced_and_the_planner_cuts_only_few_dimensions(kind):
    points = awkward_points(kind, 200_000, 3)
    if kind == "sorted":
        points.sort(axis=0)
    reduction = Neighbors(1, Space())
    cut = plan_cut(reduction, Sample(points[::10], (), len(points)), None, 23)
    sizes = np.bincount(Boxes.filing(reduction.prepare(points, ""), 0, len(points), cut.walls)[1])
    assert len(sizes) == 23
    assert sizes.max() < 1.2 * sizes.mean()
    wide = awkward_points("normal", 5000, 40)
    assert plan_cut(reduction, Sample(wide, (), 10**6), None, 23) is None


def test_the_planner_cuts_a_large_dask_array_and_removes_its_scratch(tmp_path):
    points = awkward_points("skewed", 250_000, 2)
    with dask.config.set({"array.chunk-size": "2MB", "temporary-directory": str(tmp_path)}):
        lazy = nn.kneighbors(da.from_array(points, 30_000), None, 2)
        assert "_gather-" in str(list(lazy[0].dask))
        np.testing.assert_array_equal(dask.compute(*lazy), nn.kneighbors(points, None, 2))
    assert not list(tmp_path.iterdir())


@pytest.mark.slow
def test_parts_and_shuffled_inputs_on_a_cluster(client):
    points = awkward_points("ties", 600, 3) + np.arange(600)[:, None] * [1e-6, 0, 0]
    found = in_parts(5, lambda: nn.kneighbors(da.from_array(points, 100), None, 3))
    np.testing.assert_array_equal(found, brute_neighbors(points, None, 3))
    frame = dd.from_pandas(pd.DataFrame(points, columns=list("abc")), npartitions=3)
    for shuffled in (
        da.from_array(points, (600, 1)).rechunk((200, 3), method="p2p"),
        frame.sort_values("a"),
        frame[["a", "b"]].merge(frame[["a", "c"]], on="a"),
    ):
        distances = client.compute(nn.kneighbors(shuffled, points[:20] + 0.1, 2)[0]).result(60)
        np.testing.assert_array_equal(distances, brute_neighbors(points, points[:20] + 0.1, 2)[0])


def test_a_group_is_read_once_for_all_batches_and_then_let_go(monkeypatch):
    monkeypatch.setattr(kept, "_IDLE_SECONDS", 0.5)
    points, reads = awkward_points("normal", 4000, 30), []

    def read(block):
        reads.append(len(block))
        return block

    lazy = da.from_array(points, 1000).map_blocks(read, meta=points[:0])
    with dask.config.set({"array.chunk-size": "500kB"}):
        found = nn.kneighbors(lazy, points[:2000] + 0.1, 20)
    assert found[0].numblocks[0] > 2
    np.testing.assert_array_equal(dask.compute(*found), nn.kneighbors(points, points[:2000] + 0.1, 20))
    assert reads == [1000] * 4
    wait_until(lambda: not kept._searchers, 10)


@pytest.fixture
def small_parts(monkeypatch):
    monkeypatch.setattr(query_jobs, "_CHUNK_BYTES", 60_000)
    monkeypatch.setattr(cutting, "FEWEST_ROWS", 0)


@pytest.mark.slow
def test_the_commands_cut_space_and_keep_row_numbers(nnscale, small_parts):
    points = awkward_points("normal", 4000, 2).round(2)
    frame = pd.DataFrame(points, columns=["u", "v"]).assign(y=np.where(points[:, 0] > 0.1, "a", "b"))
    frame.loc[5::50, "y"] = None
    frame.loc[7, ["u", "v"]] = np.nan
    frame.to_parquet("t.parquet", row_group_size=700)
    frame.iloc[:3000, :2].mul(0.9).to_parquet("q.parquet")
    for at, command in enumerate(
        [
            ("neighbors", "t.parquet", "-k", 3, "--ignore", "y"),
            ("neighbors", "t.parquet", "q.parquet", "--ignore", "y"),
            ("predict", "t.parquet", "--target", "y", "-k", 4),
            ("predict", "t.parquet", "--target", "y", "--bandwidth", 0.02),
            ("density", "t.parquet", "--ignore", "y", "--bandwidth", 0.02),
        ]
    ):
        code, _, err = nnscale(*command, "-o", f"cut{at}.zarr")
        assert (code, "stage file references" in err) == (0, True), err
        with mock.patch.object(query_jobs, "cut_of", return_value=None):
            nnscale(*command, "-o", f"rows{at}.zarr")
        cut, by_rows = (xr.open_zarr(f"{name}{at}.zarr").load() for name in ("cut", "rows"))
        xr.testing.assert_allclose(cut, by_rows, rtol=0, atol=1e-9 * ("--bandwidth" in command))
        assert not Path(f"cut{at}.zarr/units/done/scratch").exists()


def test_too_small_a_disk_is_refused_before_any_work(nnscale, small_parts, monkeypatch):
    np.save("r.npy", awkward_points("normal", 4000, 2))
    monkeypatch.setattr(shutil, "disk_usage", lambda _: mock.Mock(free=100_000))
    code, _, err = nnscale("neighbors", "r.npy", "-o", "a.zarr")
    assert (code, "GB free" in err, "stage" in err) == (2, True, False)


KILLED = """
import os, sys
from nnscale_dask.jobs import exchange, queries
from nnscale_dask.pairwise.dask import cutting
from nnscale_flows.cli import main

queries._CHUNK_BYTES, cutting.FEWEST_ROWS = 60_000, 0
for module, name in ((exchange, "save_slips"), (queries, "_write_unit")):
    def fatal(*given, work=getattr(module, name)):
        if sys.argv[1] in (getattr(given[0], "stem", ""), f"write-{bool(given[1])}"):
            os.kill(os.getpid(), 9)
        return work(*given)
    setattr(module, name, fatal)
main(sys.argv[2:])
"""


@pytest.mark.slow
def test_a_job_killed_in_each_stage_resumes_to_the_same_bits(nnscale, small_parts):
    np.save("r.npy", awkward_points("normal", 4000, 2))
    np.save("q.npy", awkward_points("normal", 3000, 2, seed=1))
    command = "density", "r.npy", "q.npy", "--bandwidth", "0.02", "-o"
    nnscale(*command, "whole.zarr")
    written = {}
    for moment in (
        "file_references-2",
        "file_queries-2",
        "chart-0",
        "search-4",
        "visit-4",
        "settle-4",
        "write-True",
    ):
        process = os.spawnv(
            os.P_WAIT, sys.executable, [sys.executable, "-c", KILLED, moment, *command, "cut.zarr"]
        )
        assert process == -signal.SIGKILL
        slips = list(Path("cut.zarr/units/done/scratch").glob("*/*.json"))
        assert all(path.stat().st_mtime_ns == stamp for path, stamp in written.items())
        written = {path: path.stat().st_mtime_ns for path in slips if path.stat().st_size}
    assert len(written) > 20
    (torn,) = Path("cut.zarr/units/done/scratch").glob("*/search-1.parcels")
    torn.write_bytes(bytes(torn.stat().st_size))
    assert nnscale(*command, "cut.zarr")[0] == 0
    assert_same_stores("whole.zarr", "cut.zarr")
    assert not Path("cut.zarr/units/done/scratch").exists()
