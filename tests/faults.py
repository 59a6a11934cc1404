"""Break running jobs, and check that they end well and resume to the undisturbed result.

python tests/faults.py kills --count 30 --seed 0
python tests/faults.py partition          # needs root and iproute2
"""

import argparse
import itertools
import os
import random
import signal
import subprocess
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import pandas as pd
import xarray as xr
from commands import DASK, assert_same_stores, finish, free_port, start, wait_until

from nnscale_dask.io.store.zarr_store import Store

STUDY = """
n_features = [2, 3, 5]
n_samples = [30, 100, 300, 1000, 3000]
target_rse = {target}
unit_seconds = 0.1
max_units = 400
[problem]
name = "GaussianPair"
"""
FAULTS = ("driver", "worker", "scheduler", "ctrl-c", "sigterm")


def make_jobs(folder, scale=1.0):
    """The arguments of three commands, each some seconds long."""
    rng = np.random.default_rng(0)
    (folder / "study.toml").write_text(STUDY.format(target=0.001 / scale**0.5))
    points = rng.standard_normal((int(150_000 * scale**0.5), 12))
    pd.DataFrame(points).add_prefix("x").assign(
        kind=points[:, 0] > rng.standard_normal(len(points))
    ).to_parquet(folder / "table.parquet")
    np.save(folder / "points.npy", rng.standard_normal((int(120_000 * scale**0.5), 24)))
    return {
        "study": ["simulate", folder / "study.toml", "--no-prefect"],
        "curve": ["curve", folder / "table.parquet", "--target", "kind", "--scale", "none"],
        "neighbors": ["neighbors", folder / "points.npy", "-k", 5],
    }


class Cluster(ExitStack):
    """A scheduler and workers as separate processes, without nannies: what is killed stays dead."""

    def __init__(self, host="127.0.0.1", protocol="tcp", options=()):
        super().__init__()
        self.host, self.options, self.port = host, list(options), free_port()
        self.address, self.workers = f"{protocol}://{host}:{self.port}", []

    def spawn(self, *command, **options):
        process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, **options)
        self.callback(process.wait)
        self.callback(process.kill)
        return process

    def start_scheduler(self, prefix=()):
        quiet = "--no-dashboard", "--dashboard-address", "127.0.0.1:0"
        self.scheduler = self.spawn(*prefix, DASK, "scheduler", "--host", self.address, *quiet, *self.options)

    def add_worker(self, prefix=(), host="127.0.0.1", **options):
        plain = "--no-nanny", "--nthreads", "1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"
        command = *prefix, DASK, "worker", self.address, "--host", host, *plain, *self.options
        self.workers.append(self.spawn(*command, **options))

    def restart(self, n_workers=2):
        self.close()
        self.workers = []
        self.start_scheduler()
        for _ in range(n_workers):
            self.add_worker()
        return self


def fraction_done(store, run):
    """As the running command reports it."""
    return max(
        (w.report.get("fraction", 0) for w in Store(store).writers() if w.report.get("pid") == run.pid),
        default=0,
    )


def saved_units(store):
    """Each stored unit's values, as one array in which NaN is missing."""
    (units,) = xr.open_zarr(store, group="units", consolidated=False, chunks=None).values()
    return units.where(units > 0).values if units.name == "done" else units.values


def assert_nothing_wrong(store, undisturbed):
    partial, whole = Store(store).load(), Store(undisturbed).load()
    name = "distance" if "distance" in whole else "error"
    if "rule" in whole.dims:  # The best model joins the rules only at the end.
        whole = whole.sel(rule=partial.rule)
    is_known = partial[name].notnull().values
    np.testing.assert_array_equal(partial[name].values[is_known], whole[name].values[is_known])


def strike(fault, run, cluster, rng):
    if fault == "worker":
        cluster.workers.pop(rng.randrange(len(cluster.workers))).kill()
        cluster.add_worker()
    elif fault == "scheduler":
        cluster.scheduler.kill()
    else:
        run.send_signal({"driver": signal.SIGKILL, "ctrl-c": signal.SIGINT, "sigterm": signal.SIGTERM}[fault])


def assert_ends_with_advice(run, timeout=90):
    _, err = run.communicate(timeout=timeout)
    message = [
        line
        for line in err.splitlines()
        if "%  " not in line and not line.startswith(("Writing", "Dask d", "Compiling"))
    ]
    assert run.returncode == 0 or (len(message) <= 2 and message[-1].endswith("command to resume.")), err


def disturb(command, store, undisturbed, faults, cluster, rng):
    """One store through a series of faults. Returns those that struck before the job ended."""
    struck, run = [], None
    moments = sorted(rng.uniform(0.02, 0.7) for _ in faults)
    for fault, moment in zip(faults, moments, strict=True):
        run = run or start(*command, "-o", store, "--scheduler", cluster.address)
        wait_until(
            lambda run=run, moment=moment: fraction_done(store, run) >= moment or run.poll() is not None
        )
        time.sleep(rng.uniform(0, 0.5))
        before = saved_units(store)
        if run.poll() is not None or Store(store).attributes()["status"] == "finished":
            break
        strike(fault, run, cluster, rng)
        struck.append(fault)
        if fault == "worker":
            continue
        run.communicate() if fault == "driver" else assert_ends_with_advice(run)
        run, is_saved = None, ~np.isnan(before)
        np.testing.assert_array_equal(saved_units(store)[is_saved], before[is_saved])
        assert_nothing_wrong(store, undisturbed)
        if fault == "scheduler":
            cluster.restart()
    finish(run or start(*command, "-o", store, "--scheduler", cluster.address))
    assert_same_stores(undisturbed, store)
    return struck


def kills(folder, count, seed, scale=1.0):
    rng, jobs, n_struck = random.Random(seed), make_jobs(folder, scale), 0
    for kind, command in jobs.items():
        finish(start(*command, "-o", folder / f"{kind}.zarr"))
    deck = (fault for _ in itertools.count() for fault in rng.sample(FAULTS, len(FAULTS)))
    with Cluster().restart() as cluster:
        for trial, kind in zip(range(count), itertools.cycle(jobs)):
            faults = list(itertools.islice(deck, min(3, count - n_struck)))
            struck = disturb(
                jobs[kind], folder / f"{trial}.zarr", folder / f"{kind}.zarr", faults, cluster, rng
            )
            n_struck += len(struck)
            print(
                f"{kind}: identical after {', '.join(struck) or 'no fault'} ({n_struck} of {count})",
                flush=True,
            )
            if n_struck == count:
                return
    raise AssertionError("The jobs ended before the faults struck.")


def partition(folder):
    """Three namespaces: the driver and scheduler in one, and a worker in each of the others."""
    command = make_jobs(folder)["study"]
    finish(start(*command, "-o", folder / "whole.zarr"))
    hub, *nodes = (f"nnscale{os.getpid()}{name}" for name in ("hub", "a", "b"))

    def ip(arguments):
        subprocess.run(["ip", *arguments.split()], check=True)

    with ExitStack() as network:
        for name in (hub, *nodes):
            ip(f"netns add {name}")
            network.callback(ip, f"netns delete {name}")
            ip(f"-n {name} link set lo up")
        ip(f"-n {hub} link add switch up type bridge")
        ip(f"-n {hub} address add 10.77.0.1/24 dev switch")
        cluster = network.enter_context(Cluster("10.77.0.1"))
        cluster.start_scheduler(["ip", "netns", "exec", hub])
        for number, node in enumerate(nodes, 2):
            ip(f"-n {hub} link add port{number} up master switch type veth peer name uplink netns {node}")
            ip(f"-n {node} address add 10.77.0.{number}/24 dev uplink")
            ip(f"-n {node} link set uplink up")
            cluster.add_worker(["ip", "netns", "exec", node], f"10.77.0.{number}")
        store = folder / "cut.zarr"
        run = start(
            *command, "-o", store, "--scheduler", cluster.address, prefix=["ip", "netns", "exec", hub]
        )
        network.callback(run.kill)
        wait_until(lambda: fraction_done(store, run) > 0.3 or run.poll() is not None)
        assert run.poll() is None, run.communicate()[1]
        ip(f"-n {hub} link set port3 nomaster")  # Its packets vanish, and nobody is told.
        cut = time.monotonic()
        finish(run, 420)
    assert_same_stores(folder / "whole.zarr", store)
    print(f"study: identical, {time.monotonic() - cut:.0f} s after a worker was cut off")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("trial", choices=["kills", "partition"])
    parser.add_argument("--count", type=int, default=30)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        if options.trial == "kills":
            kills(Path(scratch), options.count, options.seed)
        else:
            partition(Path(scratch))
