"""The three ways to get Dask, and the check of its workers."""

import json
import os
import shutil
import signal
from pathlib import Path
from urllib import request

import dask
import httpx
import numpy as np
import pandas as pd
import psutil
import pytest
import xarray as xr
from commands import assert_same_stores, finish, free_port, listeners, start, wait_until
from distributed import Client, LocalCluster, Status
from distributed.security import Security
from faults import STUDY, Cluster, fraction_done
from sklearn.impute import SimpleImputer
from tornado.httpclient import HTTPClientError, HTTPRequest
from tornado.websocket import websocket_connect

import nnscale_dask
from nnscale_dask.jobs.job import Progress
from nnscale_dask.jobs.study import Study
from nnscale_dask.specs.cluster import ClusterSettings
from nnscale_dask.specs.study import load_spec
from nnscale_flows.proxy import exempt_loopback

pytestmark = pytest.mark.slow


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


def test_prefect_is_told_neither_a_clusters_options_nor_a_table():
    from nnscale_flows.study import simulate

    settings = ClusterSettings(
        cluster_class="a.B", cluster_options={"job_script_prologue": ["export KEY=hush"]}
    )
    recorded = json.dumps(simulate.serialize_parameters({"cluster": settings}))
    assert "job_script_prologue" in recorded
    assert "hush" not in recorded + repr(settings)
    table, rules = pd.DataFrame({"hush": [1.0]}), [SimpleImputer()]  # Its default is a NaN, which JSON lacks.
    given = {"cluster": settings.model_dump(), "spec": {"table": table, "rules": rules, "seed": 3}}
    recorded = simulate.with_options(name="other").serialize_parameters(given)
    assert recorded["spec"] == {"table": "<DataFrame>", "rules": ["<SimpleImputer>"], "seed": 3}
    assert "hush" not in json.dumps(recorded)


def test_only_the_run_can_use_its_local_cluster(client):
    address = client.scheduler.address
    assert address.startswith("tls://127.0.0.1:")
    with pytest.raises(OSError, match=r"(?i)tls|certificate|timed out"):
        Client(address, security=Security.temporary(), timeout=2, set_as_default=False)
    assert httpx.get(client.dashboard_link, trust_env=False, timeout=60).is_success
    root, secret, _ = client.dashboard_link.rsplit("/", 2)
    for page in (
        "",
        "status",
        "status/ws",
        "sitemap.json",
        "metrics",
        "json/identity.json",
        f"{secret[:-1]}/status",
    ):
        answer = httpx.get(f"{root}/{page}", trust_env=False)
        assert (answer.status_code, secret in answer.text + str(answer.headers)) == (403, False)
    for port in client.run(lambda dask_worker: dask_worker.http_server.port).values():
        assert httpx.get(f"http://127.0.0.1:{port}/metrics", trust_env=False).status_code == 404
    socket = client.dashboard_link.replace("http", "ws") + "/ws"
    with pytest.raises(HTTPClientError, match="403"):
        client.sync(
            lambda: websocket_connect(HTTPRequest(socket, headers={"Origin": "http://other.example"}))
        )


def test_the_dashboards_link_shows_live_pages_in_a_browser(client):
    if not (chromium := shutil.which("chromium")):
        pytest.skip("needs chromium")
    from playwright.sync_api import sync_playwright

    refused = []
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=chromium, args=["--no-proxy-server"]).new_page()
        page.set_default_timeout(120_000)
        page.route(lambda url: "//127.0.0.1:" not in url, lambda route: route.abort())
        page.on("response", lambda answer: answer.ok or refused.append(answer.url))
        page.goto(client.dashboard_link)
        page.wait_for_selector("canvas")
        page.get_by_role("link", name="Workers").first.click()
        page.get_by_text(next(iter(client.nthreads()))).first.wait_for()
    assert refused == []


def test_a_paused_worker_of_someones_cluster_works_and_pauses_again_afterwards(points, nnscale):
    limits = {"pause": 0.001, "spill": False, "target": False}
    options = {"host": "127.0.0.1", "protocol": "tcp://", "dashboard_address": "127.0.0.1:0"}
    with (
        dask.config.set({f"distributed.worker.memory.{key}": value for key, value in limits.items()}),
        LocalCluster(n_workers=1, processes=False, memory_limit="2GB", **options) as cluster,
    ):
        worker = cluster.workers[0]
        wait_until(lambda: worker.status == Status.paused)
        finish(start(*points, "--scheduler", cluster.scheduler_address))
        wait_until(lambda: worker.status == Status.paused)
    assert_same_stores("plain.zarr", "cluster.zarr")


@pytest.mark.parametrize("source", ["system", "variables"])
def test_loopback_is_never_proxied_and_other_hosts_still_are(source, monkeypatch):
    proxy = "http://127.0.0.1:9"
    plain = {name: value for name, value in os.environ.items() if not name.lower().endswith("_proxy")}
    plain["AWS_ENDPOINT_URL"] = "http://storage.example"
    if source == "variables":
        plain |= {"HTTP_PROXY": proxy, "NO_PROXY": "storage.example"}
    else:  # As Python behaves on macOS and Windows.
        monkeypatch.setattr(
            request, "getproxies", lambda: request.getproxies_environment() or {"http": proxy}
        )
        monkeypatch.setattr(request, "proxy_bypass", lambda host: host == "storage.example")
    monkeypatch.setattr(os, "environ", plain)
    monkeypatch.setattr("httpx._utils.getproxies", request.getproxies)
    exempt_loopback()
    with httpx.Client() as http:
        hosts = "127.0.0.1", "localhost", "[::1]", "storage.example", "other.example"
        is_direct = [
            http._transport_for_url(httpx.URL(f"http://{host}")) is http._transport for host in hosts
        ]
    assert is_direct == [True, True, True, True, False]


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
