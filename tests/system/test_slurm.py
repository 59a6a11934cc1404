"""On a real SLURM. The deployed run is in test_deployments.py."""

import json
import os
import signal
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

import dask
import httpx
import psutil
import pytest
from batch_system import (
    assert_nothing_is_left,
    cancel_one_job_and_time_out_the_next,
    holding_cluster,
    jobs_named,
    needs_slurm,
    slurm,
    small_cluster,
)
from commands import NNSCALE, assert_same_stores, finish, free_port, listeners, start, wait_until
from faults import STUDY

from nnscale_dask.io.store.zarr_store import Store
from nnscale_dask.jobs.batch import jobs_of
from nnscale_dask.jobs.cluster import _cluster_class, connect
from nnscale_dask.specs.cluster import ClusterSettings

pytestmark = [pytest.mark.slow, needs_slurm]
HELD = ["--hold"]  # Such a job stays queued, and costs nothing.


def study_on(settings, store):
    """The arguments of a command."""
    Path("spec.toml").write_text(STUDY.format(target=0.02))
    lines = [f"{key} = {json.dumps(value)}" for key, value in settings.items() if key != "cluster_options"]
    lines += [
        f"cluster_options.{key} = {json.dumps(value)}" for key, value in settings["cluster_options"].items()
    ]
    Path("cluster.toml").write_text("\n".join(lines))
    return "simulate", "spec.toml", "--no-prefect", "--cluster", "cluster.toml", "-o", store


@pytest.fixture
def begin(nnscale):
    """Start a command that a failing test does not leave behind."""
    with ExitStack() as stack:

        def started(*arguments, **options):
            stack.callback((run := start(*arguments, **options)).kill)
            return run

        yield started


def cluster_of(store):
    return "".join(writer.report.get("cluster", "") for writer in Store(store).writers())


def test_a_study_survives_a_cancelled_job_and_a_wall_time(nnscale, begin, tmp_path):
    store = "100% of runs/survivor.zarr"
    run = begin(*study_on(holding_cluster(tmp_path), store))
    assert nnscale("simulate", "spec.toml", "--no-prefect", "-o", "plain.zarr")[0] == 0
    cancel_one_job_and_time_out_the_next(tmp_path, "survivor.zarr")
    _, err = finish(run)
    assert_same_stores("plain.zarr", store)
    assert "1 worker, 2 jobs resubmitted" in err
    logs = [log.read_text() for log in Path(f"{store}.logs").iterdir()]
    assert (len(logs), sum("DUE TO TIME LIMIT" in log for log in logs)) == (3, 1)
    assert all("tls://127.0.0.1" in log for log in logs)
    assert_nothing_is_left(tmp_path, "survivor.zarr")


def test_a_failing_job_script_is_reported_with_its_log_within_a_minute(nnscale, tmp_path):
    broken = small_cluster(tmp_path, 2, job_script_prologue=["set -e", "load-a-module python"])
    began = time.monotonic()
    code, _, err = nnscale(*study_on(broken, "broken.zarr"))
    assert time.monotonic() - began < 60
    last = err.splitlines()[-1]
    assert (code, "load-a-module: command not found" in last, "broken.zarr.logs" in last) == (
        2,
        True,
        True,
    ), err
    assert_nothing_is_left(tmp_path, "broken.zarr")


def test_a_refused_job_is_reported_in_slurms_words(nnscale, tmp_path):
    code, _, err = nnscale(*study_on(small_cluster(tmp_path, queue="nowhere"), "refused.zarr"))
    assert (code, "invalid partition" in err, err.count("\n")) == (2, True, 2), err
    assert_nothing_is_left(tmp_path, "refused.zarr")


@pytest.mark.parametrize(
    ("ending", "code"), [("SIGINT", 130), ("SIGTERM", 130), ("SIGHUP", 130), ("SIGKILL", -9)]
)
def test_any_ending_leaves_no_job_and_no_key(nnscale, begin, tmp_path, ending, code):
    store = f"{ending}.zarr"
    command = study_on(small_cluster(tmp_path, 2, job_extra_directives=HELD), store)
    run = begin(*command, start_new_session=True, env=os.environ | {"SQUEUE_NAMES": "other"})
    wait_until(lambda: "queued" in cluster_of(store) or run.poll() is not None, pause=0.1)
    assert "Cluster: 2 jobs queued (JobHeld" in nnscale("status", store)[1]
    (keys,) = tmp_path.glob(".nnscale-keys-*")
    assert (keys.stat().st_mode & 0o077, len(jobs_named(store))) == (0, 2)
    os.killpg(run.pid, getattr(signal, ending))
    _, err = run.communicate(timeout=90)
    assert (run.returncode, "Traceback" in err) == (code, False), err
    assert_nothing_is_left(tmp_path, store)


def test_closing_the_terminal_ends_the_run_as_ctrl_c_does(nnscale, tmp_path):
    command = study_on(small_cluster(tmp_path, job_extra_directives=HELD), "closed.zarr")
    window, terminal = os.openpty()
    streams = dict.fromkeys(("stdin", "stdout", "stderr"), terminal)
    run = subprocess.Popen(["setsid", "--ctty", NNSCALE, *command], **streams)
    os.close(terminal)
    with open(window, "rb", buffering=0) as screen:
        shown = b""
        while b"JobHeld" not in shown:
            shown += screen.read(4096)
    assert run.wait(90) == 130
    assert_nothing_is_left(tmp_path, "closed.zarr")


def test_a_job_of_several_workers_is_replaced_from_any_thread(tmp_path):
    settings = small_cluster(tmp_path, 2, cores=2)
    del settings["cluster_options"]["processes"]
    handler = signal.getsignal(signal.SIGINT)

    def lose_a_job():
        with connect(ClusterSettings(**settings), Store(tmp_path / "pair.zarr")) as client:
            client.wait_for_workers(2, 180)
            first = client.run(os.getpid)
            addresses = listeners(psutil.Process(next(iter(first.values()))))
            assert {address.ip for address in addresses} == {"127.0.0.1"}
            for port in client.run(lambda dask_worker: dask_worker.http_server.port).values():
                for page in ("status", "metrics"):
                    assert httpx.get(f"http://127.0.0.1:{port}/{page}", trust_env=False).status_code == 404
            slurm("scancel", *jobs_named("pair.zarr"))
            wait_until(lambda: len(client.nthreads().keys() - first.keys()) == 2, pause=0.2)
            assert len(jobs_named("pair.zarr", states="all")) == 2

    with ThreadPoolExecutor(1) as thread:
        thread.submit(lose_a_job).result()
    assert signal.getsignal(signal.SIGINT) is handler
    assert_nothing_is_left(tmp_path, "pair.zarr")


def test_a_sites_settings_are_respected_and_a_job_cancelled_in_the_queue_is_replaced(tmp_path):
    port, (keys, logs) = free_port(), (tmp_path / "keys", tmp_path / "logs")
    keys.mkdir()
    site = {
        "name": "site-name",
        "scheduler-options": {"port": port},
        "shared-temp-directory": str(keys),
        "log-directory": str(logs),
        "job-script-prologue": ["module load python"],
        "job-extra-directives": HELD,
        "worker-extra-args": ["--lifetime", "1h"],
    }
    settings = small_cluster(tmp_path)
    del settings["cluster_options"]["shared_temp_directory"]
    _cluster_class(settings["cluster_class"])  # Its defaults are then loaded, and outlast those of the site.
    config = {f"jobqueue.slurm.{key}": value for key, value in site.items()}
    with dask.config.set(config), connect(ClusterSettings(**settings), Store(tmp_path / "a.zarr")) as client:
        assert client.scheduler.address == f"tls://127.0.0.1:{port}"
        script = client.cluster.job_script()
        assert all(text in script for text in (str(keys), str(logs), "module load python", "--lifetime 1h"))
        slurm("scancel", *jobs_named("site-name"))
        wait_until(lambda: "1 job resubmitted" in jobs_of(client).describe(), pause=0.2)
        assert len(jobs_named("site-name")) == 1
    assert_nothing_is_left(keys, "site-name")
