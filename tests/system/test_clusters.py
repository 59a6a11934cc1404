"""The three ways to get Dask, and the check of its workers."""

import json
import os
import shutil
import signal
import time
import tomllib
from pathlib import Path

import dask
import httpx
import numpy as np
import psutil
import pytest
import xarray as xr
from commands import assert_same_stores, finish, free_port, is_gone, listeners, start, wait_until
from distributed import Client
from distributed.security import Security
from faults import STUDY, Cluster, fraction_done
from tornado.httpclient import HTTPClientError, HTTPRequest
from tornado.websocket import websocket_connect

import nnscale_dask
from nnscale_dask.jobs.cluster import connect
from nnscale_dask.jobs.job import Progress
from nnscale_dask.jobs.study import Study
from nnscale_dask.specs.cluster import ClusterSettings
from nnscale_dask.specs.study import load_spec

pytestmark = pytest.mark.slow
ROOT = Path(__file__).parents[2]
SBATCH = """#!/bin/sh
cp "$1" "$JOBS/script$$"
setsid bash "$JOBS/script$$" >/dev/null 2>&1 </dev/null &
echo $! >>"$JOBS/submitted"
echo "Submitted batch job $!"
"""
SCANCEL = """#!/bin/bash
echo "$1" >>"$JOBS/cancelled"
kill -- "-$1"
"""


@pytest.fixture
def points(nnscale):
    np.save("r.npy", np.random.default_rng(0).standard_normal((500, 3)))
    assert nnscale("neighbors", "r.npy", "-o", "plain.zarr")[0] == 0
    return "neighbors", "r.npy", "-o", "cluster.zarr"


def test_a_scheduler_behind_tls(points, nnscale):
    for name in ("ours", "strangers"):
        keys = Security.temporary()
        Path(f"{name}.pem").write_text(keys.tls_client_cert)
        Path(f"{name}.key").write_text(keys.tls_client_key)

    def files(name):
        return "--tls-ca-file", f"{name}.pem", "--tls-cert", f"{name}.pem", "--tls-key", f"{name}.key"

    with Cluster(protocol="tls", options=files("ours")).restart(1) as cluster:
        finish(start(*points, *files("ours"), env=os.environ | {"NNSCALE_CLUSTER": cluster.address}))
        assert_same_stores("plain.zarr", "cluster.zarr")
        other = *points[:-1], "other.zarr", "--scheduler", cluster.address
        assert "Cannot load the TLS files" in nnscale(*other)[2]
        assert "Cannot load the TLS files" in nnscale(*other, *files("missing"))[2]
        code, _, err = nnscale(*other, *files("strangers"))
        assert (code, "certificate" in err, err.count("\n")) == (1, True, 2), err


def test_slurm_through_stand_ins_for_sbatch_and_scancel(points, tmp_path):
    for name, script in {"sbatch": SBATCH, "scancel": SCANCEL}.items():
        Path(name).write_text(script)
        Path(name).chmod(0o755)
    shipped = (ROOT / "deploy/slurm.toml").read_text().replace("= 16", "= 1").replace("= 64", "= 1")
    on_loopback = shipped.replace("32GB", "2GB").replace('# interface = "ib0"', 'interface = "lo"')
    assert tomllib.loads(on_loopback)["cluster_options"]["interface"] == "lo"
    Path("slurm.toml").write_text(on_loopback)
    places = {"PATH": f"{tmp_path}:{os.environ['PATH']}", "JOBS": str(tmp_path), "HOME": str(tmp_path)}
    _, err = finish(start(*points, "--cluster", "slurm.toml", env=os.environ | places))
    assert "Dask dashboard: http://127.0.0.1:" in err
    assert_same_stores("plain.zarr", "cluster.zarr")
    (script,) = tmp_path.glob("script*")
    assert "#SBATCH -t 04:00:00" in script.read_text()
    assert "tls://127.0.0.1" in script.read_text()
    job = int(Path("submitted").read_text())
    assert int(Path("cancelled").read_text()) == job
    wait_until(lambda: not psutil.pid_exists(job) or is_gone(psutil.Process(job)), 30)
    assert not list(tmp_path.glob(".dask-jobqueue*"))

    Path("sbatch").write_text("#!/bin/sh\necho 'sbatch: error: Invalid account' >&2; exit 1")
    run = start(*points[:-1], "b.zarr", "--cluster", "slurm.toml", env=os.environ | places)
    _, err = run.communicate(timeout=60)
    assert (run.returncode, "Invalid account" in err, err.count("\n")) == (2, True, 2), err


def test_a_worker_with_other_code_is_refused_even_if_it_joins_late(tmp_path):
    shutil.copytree(Path(nnscale_dask.__file__).parent, tmp_path / "other/nnscale_dask")
    with (tmp_path / "other/nnscale_dask/rules.py").open("a") as file:
        file.write("# Another commit.\n")
    (tmp_path / "spec.toml").write_text(STUDY.format(target=0.0002))
    with Cluster().restart(1) as cluster:
        run = start("simulate", "spec.toml", "--no-prefect", "--scheduler", cluster.address, cwd=tmp_path)
        cluster.callback(run.kill)
        wait_until(lambda: fraction_done(tmp_path / "spec.zarr", run) > 0 or run.poll() is not None)
        cluster.add_worker(env=os.environ | {"PYTHONPATH": str(tmp_path / "other")}, cwd=tmp_path)
        _, err = run.communicate(timeout=90)
    assert run.returncode == 2
    assert err.endswith("Install the same on both.\n")


def test_a_worker_that_cannot_write_the_store_is_refused_before_computing(points, nnscale, tmp_path):
    # As on a node where the shared disk is mounted read-only.
    (tmp_path / "sitecustomize.py").write_text(
        "import pathlib\ndef refuse(*_): raise PermissionError(13, 'Read-only')\npathlib.Path.write_bytes = refuse"
    )
    with Cluster() as cluster:
        cluster.start_scheduler()
        cluster.add_worker(env=os.environ | {"PYTHONPATH": str(tmp_path)})
        code, _, err = nnscale(*points, "--scheduler", cluster.address)
    assert (code, "needs the same paths and keys" in err, "Read-only" in err) == (2, True, True), err
    assert not xr.open_zarr("cluster.zarr", group="units").done.any()


def test_a_cluster_without_workers_is_given_up(points, nnscale, monkeypatch):
    Path("empty.toml").write_text(
        'cluster_class = "distributed.LocalCluster"\nwait_seconds = 1\ncluster_options = {n_workers = 0}'
    )
    monkeypatch.setenv("NNSCALE_CLUSTER", "empty.toml")
    code, _, err = nnscale(*points)
    assert (code, "waiting for a worker" in err, "has had no worker for 1 s" in err) == (1, True, True)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ('cluster_class = "os.system"', "is not a Dask cluster class"),
        ('cluster_class = "nowhere.Cluster"', "Cannot import the cluster class"),
        ('cluster_class = "a.B"\nscheduler = "tcp://127.0.0.1:9"', "takes neither scheduler"),
        ('scheduler = "tcp://127.0.0.1:9"\ntls_cert = "a"\ntls_ca_file = "a"', "needs a tls:// scheduler"),
        ('[[cluster_options]]\npassword = "hush"', "must be one table"),
        ("worker = 3", "Unknown key 'worker'"),
        (
            'cluster_class = "dask_jobqueue.SLURMCluster"\n[cluster_options]\ninterface = "lo"\n'
            'cores = 1\nmemory = "1GB"\nsecurity = false\nqueu = "a"\njob_script_prologue = ["export KEY=hush"]',
            "unexpected keyword argument 'queu'",
        ),
    ],
    ids=lambda value: value[:24],
)
def test_bad_settings_are_named(points, nnscale, settings, message):
    Path("cluster.toml").write_text(settings)
    code, _, err = nnscale(*points, "--cluster", "cluster.toml")
    assert (code, message in err, "hush" in err) == (2, True, False), err


def test_prefect_is_not_told_the_options_of_a_cluster_class():
    from nnscale_flows.study import simulate

    settings = ClusterSettings(
        cluster_class="a.B", cluster_options={"job_script_prologue": ["export KEY=hush"]}
    )
    recorded = json.dumps(simulate.serialize_parameters({"cluster": settings}))
    assert "job_script_prologue" in recorded
    assert "hush" not in recorded + repr(settings)


def test_a_batch_job_that_reaches_its_wall_time_is_replaced(tmp_path, monkeypatch):
    for name, script in {"sbatch": SBATCH, "scancel": SCANCEL}.items():
        (tmp_path / name).write_text(script)
        (tmp_path / name).chmod(0o755)
    for name, value in {
        "PATH": f"{tmp_path}:{os.environ['PATH']}",
        "JOBS": tmp_path,
        "HOME": tmp_path,
    }.items():
        monkeypatch.setenv(name, str(value))
    quiet = ["--dashboard-address", "127.0.0.1:0"]
    options = {"cores": 2, "processes": 2, "memory": "2GB", "interface": "lo", "worker_extra_args": quiet}
    settings = ClusterSettings(cluster_class="dask_jobqueue.SLURMCluster", workers=2, cluster_options=options)
    with dask.config.set({"distributed.deploy.lost-worker-timeout": "1s"}), connect(settings) as client:
        client.wait_for_workers(2, 90)
        first = set(client.nthreads())
        time.sleep(1.5)  # Until the job has been seen at work.
        os.killpg(int((tmp_path / "submitted").read_text()), signal.SIGKILL)
        wait_until(lambda: len(set(client.nthreads()) - first) == 2, 90, 0.2)
    assert len((tmp_path / "submitted").read_text().split()) == 2


def test_only_the_run_can_use_its_local_cluster(client):
    address = client.scheduler.address
    assert address.startswith("tls://127.0.0.1:")
    with pytest.raises(OSError, match=r"(?i)tls|certificate|timed out"):
        Client(address, security=Security.temporary(), timeout=2, set_as_default=False)
    assert httpx.get(client.dashboard_link, trust_env=False, timeout=60).is_success
    socket = client.dashboard_link.replace("http", "ws") + "/ws"
    with pytest.raises(HTTPClientError, match="403"):
        client.sync(
            lambda: websocket_connect(HTTPRequest(socket, headers={"Origin": "http://other.example"}))
        )


def test_only_the_run_can_use_its_temporary_server_and_no_proxy_is_asked(nnscale):
    Path("spec.toml").write_text(STUDY.format(target=0.0002))
    plain = {name: value for name, value in os.environ.items() if "proxy" not in name.lower()}
    proxy = {"http_proxy": f"http://127.0.0.1:{free_port()}"}
    run = start("simulate", "spec.toml", "--workers", 1, env=plain | proxy)
    try:
        wait_until(lambda: fraction_done("spec.zarr", run) > 0 or run.poll() is not None)
        children = psutil.Process(run.pid).children()
        (server,) = (child for child in children if "temporary_server" in child.cmdline()[-1])
        (address,) = listeners(server)
        url, page = (
            f"http://127.0.0.1:{address.port}/api/flow_runs/filter",
            {"Origin": "http://other.example"},
        )
        assert httpx.post(url, trust_env=False).status_code == 401
        asked = httpx.options(url, headers=page | {"Access-Control-Request-Method": "POST"}, trust_env=False)
        assert "access-control-allow-origin" not in asked.headers
    finally:
        run.send_signal(signal.SIGINT)
        _, err = run.communicate(timeout=60)
    assert (run.returncode, "was lost" in err) == (130, False)


def test_working_ahead_on_a_large_cluster_changes_no_bit(tmp_path):
    (tmp_path / "spec.toml").write_text(STUDY.format(target=0.004).replace("0.1", "0.002"))
    n_rounds = {}
    for n_threads in (1, 200):
        with Study(load_spec(str(tmp_path / "spec.toml")), tmp_path / f"{n_threads}.zarr") as study:
            n_rounds[n_threads] = 0
            while not study.is_computed:
                units = list(iter(lambda study=study, count=n_threads: study.next_unit(count), None))
                for unit in reversed(units):
                    unit.on_receipt(unit.work())
                n_rounds[n_threads] += 1
            study.save(Progress(1, "", 0))
            study.finish()
    assert n_rounds[200] < n_rounds[1]
    assert_same_stores(tmp_path / "1.zarr", tmp_path / "200.zarr")
