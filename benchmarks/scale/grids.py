"""How a study scales: two workers against one, the cost of a unit, and a projection to large clusters."""

import asyncio
import heapq
import itertools
import logging
import multiprocessing
import resource
import tempfile
import time
from functools import partial
from typing import Literal
from unittest import mock

import dask
import numpy as np
import psutil
import xarray as xr
from distributed import Worker

import nnscale_dask as nn
from nnscale_dask.jobs import segment_queue
from nnscale_dask.jobs import study as study_job
from nnscale_dask.jobs.cluster import connect
from nnscale_dask.jobs.runner import run_units
from nnscale_dask.jobs.study import Study
from nnscale_dask.jobs.workers import code_version
from nnscale_dask.simulation.sums import N_BATCHES
from nnscale_dask.specs.cluster import ClusterSettings
from nnscale_dask.specs.study import load_spec

from ..harness import best_time, print_header, print_row

PROBLEM = nn.problems.GaussianPair()


def workers():
    grid = {"n_features": [2, 3, 5], "n_samples": [100, 1000, 10_000], "target_rse": 0.0006, "max_units": 24}
    seconds, studies = [], []
    for count in (1, 2):
        with connect(ClusterSettings(workers=count)), tempfile.TemporaryDirectory() as folder:
            nn.simulate(
                PROBLEM, [2, 3], [10, 1000, 10_000], target_rse=0.002, max_units=1
            )  # Load the kernels.
            start = time.perf_counter()
            studies.append(nn.simulate(PROBLEM, **grid, store=f"{folder}/a.zarr"))
            seconds.append(time.perf_counter() - start)
    xr.testing.assert_identical(*studies)
    print(f"One worker {seconds[0]:.1f} s, two {seconds[1]:.1f} s, ratio {seconds[0] / seconds[1]:.2f}")


def made_up_sums(cell, segment, _=None):
    """Too noisy for any target, so that every cell runs to its cap."""
    powers = cell.sets_per_block * np.array([1e-2, 2e-4, 4e-6, 1e-7])
    return segment.n_blocks * np.array([1, *powers, *np.full(N_BATCHES, powers[0] / N_BATCHES)])


def instant_units():
    """Units still carry their cell to the worker, but return at once."""
    return mock.patch.object(study_job, "segment_work", lambda *given: partial(made_up_sums, *given))


def capped_spec(max_units, unit_seconds=1.0):
    sizes = {"n_features": list(range(1, 11)), "n_samples": list(range(100, 2100, 100)), "rules": ["1-NN"]}
    limits = {"target_rse": None, "target_se": 1e-12, "max_units": max_units, "unit_seconds": unit_seconds}
    return load_spec("paper").model_copy(update=sizes | limits)


def driver():
    with tempfile.TemporaryDirectory() as folder, instant_units():
        cost = measure(capped_spec(480), f"{folder}/a.zarr")
        opening, _ = best_time(lambda: xr.open_zarr(f"{folder}/a.zarr").load(), repeats=1)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1000
    print(f"{cost['units']:,} units, peak memory {peak:.0f} MB, summary loads in {opening:.2f} s")


def measure(spec, store):
    """Seconds: of the driver's CPU, which a local scheduler shares; of the workers' CPU; and of saving."""
    cost = {"units": 0, "segments": 0, "saving": 0.0, "saving_cpu": 0.0}

    class Counted(Study):
        def next_unit(self, n_threads):
            unit = super().next_unit(n_threads)
            cost["units"] += unit is not None
            return unit

        def _record(self, parts, receipts):
            cost["segments"] += len(parts)
            super()._record(parts, receipts)

        def _save(self):
            start, cpu = time.perf_counter(), time.process_time()
            super()._save()
            cost["saving"] += time.perf_counter() - start
            cost["saving_cpu"] += time.process_time() - cpu

    def of_workers():
        return sum(sum(child.cpu_times()[:2]) for child in psutil.Process().children(recursive=True))

    with Counted(spec, store) as job:
        before = time.process_time(), of_workers()
        run_units(job)
        return cost | {"driver": time.process_time() - before[0], "workers": of_workers() - before[1]}


def project(spec, n_workers, serial, per_segment, on_worker):
    """Replay the real job's order of units on a virtual clock. One queue charges for units and segments."""

    def planned(cell, segment, _):
        return lambda: (made_up_sums(cell, segment), segment.n_blocks * cell.block_seconds)

    free, running, order = [0.0] * n_workers, [], itertools.count()
    now = 0.0
    with mock.patch.object(study_job, "segment_work", planned), Study(spec) as job:
        while not job.is_computed:
            while len(running) < 3 * n_workers and (unit := job.next_unit(n_workers)):
                sums, seconds = zip(*unit.work(), strict=True)
                now += serial + per_segment * (len(sums) - 1)
                end = max(now, heapq.heappop(free)) + on_worker + sum(seconds)
                heapq.heappush(free, end)
                heapq.heappush(running, (end, next(order), unit, sums))
            end, _, unit, sums = heapq.heappop(running)
            now = max(now, end)
            unit.on_receipt(sums)
        needed = job.work().total  # Without any work ahead that was not used.
    return needed, needed / (n_workers * now)


def units():
    with connect(ClusterSettings(workers=2)), tempfile.TemporaryDirectory() as folder:
        measure(load_spec("paper", quick=True), None)  # Load the kernels.
        with instant_units():
            idle = measure(capped_spec(24), f"{folder}/idle.zarr")
            with mock.patch.object(segment_queue, "_SHORTEST_UNIT", 20):
                joined = measure(capped_spec(240), f"{folder}/joined.zarr")
        serial, on_worker = idle["driver"] / idle["units"], idle["workers"] / idle["units"]
        per_segment = max(0, joined["driver"] - serial * joined["units"]) / (
            joined["segments"] - joined["units"]
        )
        print(
            f"CPU per unit, over {idle['units']:,} empty ones: scheduler, driver and store {1000 * serial:.2f} ms, "
            f"worker {1000 * on_worker:.2f} ms; "
            f"per segment of a joined unit {1000 * per_segment:.2f} ms\n"
        )
        print_header("study", "units", "compute, s", "scheduling", "store, CPU", "store, waiting")
        for name, spec in {
            "paper": load_spec("paper"),
            "grid --quick": load_spec("grid", quick=True),
        }.items():
            cost = measure(spec, f"{folder}/{len(name)}.zarr")
            compute = cost["workers"] - on_worker * cost["units"]
            shares = (serial + on_worker) * cost["units"], cost["saving_cpu"], cost["saving"]
            print_row(name, cost["units"], compute, *(f"{share / compute:.1%}" for share in shares))
    print()
    print_header("200 cells of", "CPU hours", "100 workers", "1,000 workers")
    for max_units, unit_seconds in ((60, 1.0), (480, 1.0), (480, 10.0)):
        spec = capped_spec(max_units, unit_seconds)
        seconds, efficiencies = zip(
            *(project(spec, count, serial, per_segment, on_worker) for count in (100, 1000)), strict=True
        )
        print_row(
            f"{max_units} units of {unit_seconds:g} s", seconds[0] / 3600, *(f"{e:.0%}" for e in efficiencies)
        )


def _sleep_for(cell, segment, _):
    time.sleep(segment.n_blocks * cell.block_seconds)
    return made_up_sums(cell, segment)


def _host_workers(address, security, count):
    async def serve():
        options = {"nthreads": 1, "memory_limit": 0, "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
        started = [await Worker(address, security=security, **options) for _ in range(count)]
        await asyncio.gather(*(worker.finished() for worker in started))

    logging.disable()
    # Each would otherwise sample this one process, all its threads, a hundred times a second.
    quiet = {
        "worker.profile.enabled": False,
        "admin.tick.interval": "5s",
        "admin.system-monitor.interval": "20s",
    }
    with dask.config.set({f"distributed.{key}": value for key, value in quiet.items()}):
        asyncio.run(serve())


def sleepers(count=200, max_units=60):
    """A real scheduler and real workers, all in one further process, whose units sleep for their nominal time."""
    empty = ClusterSettings(cluster_class="distributed.LocalCluster", cluster_options={"n_workers": 0})
    sleeping = mock.patch.object(study_job, "segment_work", lambda *given: partial(_sleep_for, *given))
    with connect(empty) as client, sleeping, tempfile.TemporaryDirectory() as folder:
        given = client.scheduler.address, client.security, count
        host = multiprocessing.get_context("spawn").Process(target=_host_workers, args=given, daemon=True)
        host.start()
        client.wait_for_workers(count)
        client.run(code_version)
        with Study(capped_spec(max_units), f"{folder}/a.zarr") as job:
            seconds, _ = best_time(lambda: run_units(job), repeats=1)
            needed = job.work().total
        host.kill()
    print(
        f"{count} workers, {needed / 3600:.2f} CPU hours in {seconds:.0f} s: {needed / count / seconds:.1%} busy"
    )


def main(part: Literal["workers", "driver", "units", "sleepers"]):
    globals()[part]()
