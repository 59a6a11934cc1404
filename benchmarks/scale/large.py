"""The commands on large tables: against the same work in memory, and on workers far smaller than the table."""

import json
import resource
import shutil
import sys
import tempfile
import time
from pathlib import Path
from typing import Literal

import dask.array as da
import numpy as np
import pyarrow as pa
import xarray as xr
from pyarrow import parquet
from scipy.spatial import cKDTree

import nnscale_dask as nn

from ..features.ours import NNSCALE
from ..features.processes import own_environment, time_process
from ..harness import make_points, plain_log_density, print_header, print_row

SMALL_WORKERS = "--workers", 2, "--memory-limit", "1GB"
PIECE_ROWS = 2**20


def run(folder, *arguments):
    """Seconds, CPU seconds, peak MB of all its processes, what it printed, and its store."""
    store = folder / "result.zarr"
    shutil.rmtree(store, ignore_errors=True)
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    command = [*NNSCALE, *map(str, arguments), "-o", str(store)]
    seconds, megabytes, printed = time_process(command, own_environment(folder), interval=0.1)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return seconds, sum(after[:2]) - sum(before[:2]), megabytes, printed, xr.open_zarr(store, chunks=None)


def timed(call):
    start, cpu = time.perf_counter(), time.process_time()
    result = call()
    return time.perf_counter() - start, time.process_time() - cpu, result


def leaving_one_out(folder, n_rows):
    print_header("job", "rows", "in memory, CPU s", "command, CPU s", "ratio", "command, s", "cKDTree, s")
    for n_features, is_parzen in ((2, False), (3, False), (8, False), (3, True)):
        for count in (n_rows // 10, n_rows):
            points, path, width = make_points("gaussian", count, n_features), folder / "points.npy", 0.003
            np.save(path, points)
            options = ["density", path, "--bandwidth", width] if is_parzen else ["neighbors", path]
            seconds, cpu, _, _, stored = run(folder, *options)
            peer = ""
            if is_parzen:
                _, plain, logs = timed(lambda: nn.parzen_log_density(points, None, width))  # noqa: B023
                np.testing.assert_allclose(stored.log_density, logs, 1e-12, 1e-9)
                truth = plain_log_density(points[1:], points[:1], width)
                np.testing.assert_allclose(logs[:1], truth, 1e-12, 1e-9)
            else:
                _, plain, found = timed(lambda: nn.kneighbors(points))  # noqa: B023
                np.testing.assert_array_equal([stored.distance, stored.row], found)
                peer = _tree_seconds(points)
            name = f"{'Parzen' if is_parzen else 'nearest'}, {n_features} features"
            print_row(name, f"{count:,}", plain, cpu, cpu / plain, seconds, peer)


def _tree_seconds(points):
    """It gets its queries in its own order, which is its fastest. In many features they are timed on a tenth."""
    building, _, tree = timed(lambda: cKDTree(points, 32, False, balanced_tree=False))
    share = 1 if points.shape[1] < 6 else 10
    runs = np.array_split(tree.indices, 1000)[::share]
    return building + share * timed(lambda: tree.query(points[np.concatenate(runs)], 2, workers=-1))[0]


def wide(folder, n_rows):
    print_header("references", "queries", "in memory, s", "command, s", "ratio")
    for count, n_features, n_queries in ((n_rows // 10, 64, n_rows // 50), (n_rows // 40, 384, n_rows // 80)):
        points = make_points("gaussian", count + n_queries, n_features, np.float32)
        np.save(folder / "points.npy", points[:count])
        np.save(folder / "queries.npy", points[count:])
        nn.kneighbors(points[:20_000], points[:2000], 10)
        plain, _, found = timed(lambda: nn.kneighbors(points[:count], points[count:], 10))  # noqa: B023
        seconds, *_, stored = run(
            folder, "neighbors", folder / "points.npy", folder / "queries.npy", "-k", 10
        )
        np.testing.assert_array_equal([stored.distance, stored.row], found)
        print_row(f"{count:,} x {n_features}", f"{n_queries:,}", plain, seconds, seconds / plain)


def huge_search(folder, n_rows):
    path = folder / "points.zarr"
    da.random.default_rng(0).normal(size=(n_rows, 3), chunks=(PIECE_ROWS, 3)).to_zarr(path, compressors=None)
    seconds, _, megabytes, _, stored = run(folder, "neighbors", path, *SMALL_WORKERS)
    points, rows = da.from_zarr(path), np.sort(np.random.default_rng(1).integers(n_rows, size=20))
    for row, query in zip(rows, points[rows].compute(), strict=True):
        squares = points.map_blocks(
            lambda block, at=query: ((block - at) ** 2).sum(axis=1), drop_axis=1, dtype=float
        )
        _, nearest = squares.argtopk(-2).compute()
        assert stored.row[row, 0] == nearest
    print(
        f"{n_rows:,} x 3: {seconds:.0f} s, {megabytes:,.0f} MB for driver and workers; 20 rows equal brute force"
    )


def huge_curve(folder, n_rows):
    problem, path, rng = nn.problems.GaussianPair(), folder / "table.parquet", np.random.default_rng(0)
    schema = pa.schema({**{f"x{at}": pa.float32() for at in range(16)}, "label": pa.int64()})
    with parquet.ParquetWriter(path, schema, use_dictionary=["label"]) as writer:
        for start in range(0, n_rows, PIECE_ROWS):
            points, labels = problem.sample(rng, min(PIECE_ROWS, n_rows - start), 16)
            writer.write_table(pa.table([*np.ascontiguousarray(points.T, np.float32), labels], schema=schema))
    options = "--target", "label", "--rules", "1-NN", "--scale", "none", "--json", *SMALL_WORKERS
    seconds, _, megabytes, printed, _ = run(folder, "curve", path, *options)
    answer, exact = json.loads(printed.splitlines()[-1]), nn.theory.exact_error(problem, 16, n_rows)
    assert abs(answer["error"] - exact) < 4 * answer["error_se"]
    print(
        f"{n_rows:,} x 16: {seconds:.0f} s, {megabytes:,.0f} MB for driver and workers; "
        f"error {answer['error']:.4f} ± {answer['error_se']:.4f} against the exact {exact:.4f}"
    )


PARTS = {
    "few": (leaving_one_out, 10**7),
    "wide": (wide, 10**7),
    "search": (huge_search, 2 * 10**8),
    "curve": (huge_curve, 5 * 10**7),
}


def main(part: Literal["few", "wide", "search", "curve"], n_rows: int | None = None):
    """`search` needs 25 GB in the temporary folder."""
    function, usual = PARTS[part]
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        np.save(folder / "small.npy", make_points("gaussian", 20_000, 3))
        run(folder, "neighbors", folder / "small.npy")
        nn.kneighbors(make_points("gaussian", 20_000, 3))
        nn.parzen_log_density(make_points("gaussian", 2000, 3))
        function(folder, n_rows or usual)
    sys.stdout.flush()
