"""The engine through Dask on two workers: a reference set far beyond their memory, and the cost of chunking."""

import argparse
import tempfile
import time
from pathlib import Path

import dask
import dask.array as da
import numpy as np
import psutil
import zarr
from harness import best_time, make_points, print_header, print_row

import nnscale_dask as nn
from nnscale_dask.jobs.cluster import ClusterSettings, connect

N_FEATURES, CHUNK_ROWS = 32, 2**18


def _spilled_bytes(dask_worker):
    return sum(
        value for key, value in dask_worker.data.cumulative_metrics.items() if key == ("disk-write", "bytes")
    )


def _peak_bytes():
    status = Path(f"/proc/{psutil.Process().pid}/status").read_text()
    return 1024 * int(status.split("VmHWM:")[1].split()[0])


def beyond_memory(gigabytes, folder):
    path, n_rows = Path(folder) / "reference.zarr", int(gigabytes * 1e9 / 4 / N_FEATURES)
    generated = da.random.default_rng(0).random((n_rows, N_FEATURES), np.float32, chunks=(CHUNK_ROWS, -1))
    da.to_zarr(generated, path, compressors=None)
    reference, on_disk = (
        da.from_zarr(path),
        sum(file.stat().st_size for file in path.rglob("*") if file.is_file()),
    )
    print_header("on disk, GB", "queries", "query chunks", "seconds", "peak worker memory, MB", "spilled, MB")
    for n_queries, chunk in ((1024, 1024), (4096, 32)):
        # Each query is a reference row moved a little, so its answer is known.
        rows = np.linspace(0, min(n_rows, 3 * CHUNK_ROWS) - 1, n_queries).astype(int) + max(
            0, n_rows - 3 * CHUNK_ROWS
        )
        queries = da.from_array(reference[rows].compute() + np.float32(1e-3), (chunk, -1))
        with connect(ClusterSettings(workers=2, memory_limit="1GB")) as client:
            start = time.perf_counter()
            _, found = dask.compute(*nn.kneighbors(reference, queries, 10))
            seconds = time.perf_counter() - start
            np.testing.assert_array_equal(found[:, 0], rows)
            peak, spilled = max(client.run(_peak_bytes).values()), sum(client.run(_spilled_bytes).values())
        print_row(
            on_disk / 1e9, n_queries, queries.numblocks[0], seconds, round(peak / 1e6), round(spilled / 1e6)
        )


def overhead(shrink, folder):
    print_header("job", "references", "queries", "in memory, s", "Dask, s", "ratio")
    jobs = [
        ("10 neighbours", 500_000, 8, 500_000, lambda *pair: nn.kneighbors(*pair, 10)),
        ("10 neighbours", 1_000_000, 64, 40_000, lambda *pair: nn.kneighbors(*pair, 10)),
        ("Parzen", 1_000_000, 10, 25_000, lambda *pair: (nn.parzen_log_density(*pair, 1.0),)),
    ]
    with connect(ClusterSettings(workers=2)):
        for number, (name, n_rows, n_features, n_queries, job) in enumerate(jobs):
            points, path = (
                make_points("gaussian", (n_rows + n_queries) // shrink, n_features),
                f"{folder}/{number}.zarr",
            )
            zarr.create_array(path, data=points, chunks=(50_000, n_features))
            lazy, split = da.from_zarr(path), n_rows // shrink
            (
                dask.compute(job(lazy[: split // 10], lazy[:8000])),
                job(points[: split // 10], points[:8000]),
            )  # Load the kernels.
            plain, expected = best_time(lambda job=job, x=points, at=split: job(x[:at], x[at:]), repeats=1)
            chunked, found = best_time(
                lambda job=job, x=lazy, at=split: dask.compute(*job(x[:at], x[at:])), repeats=1
            )
            np.testing.assert_allclose(found, expected, atol=1e-9)
            print_row(
                name, f"{split:,} x {n_features}", f"{len(points) - split:,}", plain, chunked, chunked / plain
            )


def main(gigabytes=8.1, shrink=1):
    with tempfile.TemporaryDirectory() as folder:
        overhead(shrink, folder)
        print()
        beyond_memory(gigabytes, folder)
    points = make_points("gaussian", 100, 8)
    calls = lambda: nn.kneighbors(points, points, 5), lambda: nn.parzen_log_density(points, points)
    print(
        "\n100 rows, ms: neighbours {:.2f}, Parzen {:.2f}".format(
            *(1e3 * best_time(call, repeats=50)[0] for call in calls)
        )
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--gigabytes", type=float, default=8.1)
    main(**vars(parser.parse_args()))
