"""How a study scales: two workers against one, and the driver's cost at 100,000 units."""

import argparse
import resource
import tempfile
import time
from unittest import mock

import numpy as np
import xarray as xr
from harness import best_time

import nnscale_dask as nn
from nnscale_dask.jobs.cluster import ClusterSettings, connect
from nnscale_dask.simulation import units

PROBLEM = nn.problems.GaussianPair()


def workers():
    grid, seconds, studies = (
        {"n_features": [2, 3, 5], "n_samples": [100, 1000, 10_000], "target_rse": 0.0006, "max_units": 24},
        [],
        [],
    )
    for count in (1, 2):
        with connect(ClusterSettings(workers=count)), tempfile.TemporaryDirectory() as folder:
            nn.simulate(PROBLEM, [2, 3], [10, 1000, 10_000], target_rse=0.1)  # Load the kernels.
            start = time.perf_counter()
            studies.append(nn.simulate(PROBLEM, **grid, store=f"{folder}/a.zarr"))
            seconds.append(time.perf_counter() - start)
    xr.testing.assert_identical(*studies)
    print(f"One worker {seconds[0]:.1f} s, two {seconds[1]:.1f} s, ratio {seconds[0] / seconds[1]:.2f}")


def driver():
    """Units return at once with made-up sums, so that only the driver and the store are measured."""
    count = 0

    def instant(cell, segment, stored):
        nonlocal count
        count += 1
        return segment.n_blocks * np.array([1, *cell.sets_per_block * np.array([1e-2, 2e-4, 4e-6, 1e-7])])

    with tempfile.TemporaryDirectory() as folder, mock.patch.object(units, "run_segment", instant):
        start = time.perf_counter()
        nn.simulate(
            PROBLEM,
            range(1, 11),
            range(100, 2100, 100),
            target_se=1e-12,
            max_units=480,
            store=f"{folder}/a.zarr",
        )
        seconds = time.perf_counter() - start
        opening, _ = best_time(lambda: xr.open_zarr(f"{folder}/a.zarr").load(), repeats=1)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1000
    print(f"{count:,} units in {seconds:.0f} s, peak memory {peak:.0f} MB, summary loads in {opening:.2f} s")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=["workers", "driver"])
    {"workers": workers, "driver": driver}[parser.parse_args().part]()
