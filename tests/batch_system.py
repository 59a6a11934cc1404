"""Driving the real SLURM that .ci/with-slurm starts."""

import os
import subprocess
import tomllib
from pathlib import Path

import pytest
from commands import wait_until

_CONFIGURATION = Path(os.environ.get("SLURM_CONF", os.devnull))
needs_slurm = pytest.mark.skipif(
    not (_CONFIGURATION.is_file() and "ClusterName=nnscale-test\n" in _CONFIGURATION.read_text()),
    reason="needs SLURM: run the tests under .ci/with-slurm",
)
# While a file `hold` exists, the run's workers stop after one task between them, and say so.
_HOLDING = """
import os, pathlib, time
from concurrent.futures import ThreadPoolExecutor

HERE = pathlib.Path({folder!r})

def held(task, *arguments, **options):
    if (HERE / "started").exists():
        (HERE / f"holding-{{os.environ['SLURM_JOB_ID']}}").touch()
        while (HERE / "hold").exists():
            time.sleep(0.1)
    (HERE / "started").touch()
    return task(*arguments, **options)

class Holding(ThreadPoolExecutor):
    def submit(self, *arguments, **options):
        return super().submit(held, *arguments, **options)

def dask_setup(worker):
    worker.executors["default"] = Holding(1)
"""


def slurm(*command):
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout.split()


def jobs_named(name, field="%i", states="pending,running,completing"):
    return slurm("squeue", "--noheader", f"--name={name}", f"--states={states}", f"--format={field}")


def small_cluster(folder, workers=1, **options):
    """The settings that we ship, at the size of one worker a job. Keys go into `folder`."""
    shipped = tomllib.loads((Path(__file__).parents[1] / "deploy/slurm.toml").read_text())
    small = {"cores": 1, "processes": 1, "memory": "4GB", "interface": "lo"}
    options = shipped["cluster_options"] | small | {"shared_temp_directory": str(folder)} | options
    return shipped | {"workers": workers, "cluster_options": options}


def holding_cluster(folder):
    (folder / "hold").touch()
    (folder / "holding.py").write_text(_HOLDING.format(folder=str(folder)))
    return small_cluster(folder, worker_extra_args=["--preload", str(folder / "holding.py")])


def cancel_one_job_and_time_out_the_next(folder, name):
    """Each ends in the middle of a unit of a run on `holding_cluster`."""

    def at_work(others):
        found = {file.name.removeprefix("holding-") for file in folder.glob("holding-*")}
        return next(iter(found - others), None)

    first = wait_until(lambda: at_work(set()), 300, 0.2)
    assert jobs_named(name) == [first]
    slurm("scancel", first)
    second = wait_until(lambda: at_work({first}), 300, 0.2)
    slurm("scontrol", "update", f"JobId={second}", "EndTime=now+2")  # A limit is at least a minute.
    wait_until(lambda: second in jobs_named(name, states="timeout"), pause=0.5)
    (folder / "hold").unlink()


def assert_nothing_is_left(folder, name):
    wait_until(lambda: not jobs_named(name) and not list(folder.glob(".nnscale-keys-*")), 60, 0.2)
