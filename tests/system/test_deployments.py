"""Through a real Prefect server, worker and Dask cluster, as deploy/local.py brings them up."""

import json
import os
import signal
import sqlite3
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import httpx
import numpy as np
import pandas as pd
import psutil
import pytest
from commands import assert_same_stores, finish, free_port, is_gone, listeners, start, wait_until
from faults import STUDY, assert_ends_with_advice, fraction_done
from prefect.client.base import PrefectHttpxSyncClient

from nnscale_dask.io.store.zarr_store import Store

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("deployments")]


PASSWORD = {"PREFECT_API_AUTH_STRING": "tester:secret"}


@pytest.fixture(scope="module")
def stack(tmp_path_factory):
    with brought_up(tmp_path_factory.mktemp("stack")) as running:
        yield running


@contextmanager
def brought_up(home):
    port = free_port()
    script = [
        sys.executable,
        Path(__file__).parents[2] / "deploy/local.py",
        "--port",
        str(port),
        "--workers",
        "1",
    ]
    settings = {"PREFECT_HOME": str(home), "PREFECT_WORKER_QUERY_SECONDS": "1"}
    process = psutil.Popen(
        script, stdout=subprocess.PIPE, text=True, cwd=home, env=os.environ | settings | PASSWORD
    )
    try:
        assert [process.stdout.readline() for _ in range(3)][-1].startswith("export PREFECT_API_URL")
        # A server whose SQLite file is locked answers 503, and Prefect's own client then asks again.
        with PrefectHttpxSyncClient(
            base_url=f"http://127.0.0.1:{port}/api", auth=("tester", "secret"), trust_env=False, timeout=60
        ) as api:
            yield process, api
    finally:
        family = process.children(recursive=True)
        process.send_signal(signal.SIGINT)
        process.communicate(timeout=60)
    wait_until(lambda: all(map(is_gone, family)), 20)


def trigger(api, flow, **parameters):
    deployment = api.get(f"deployments/name/{flow}/nnscale").json()["id"]
    body = {"parameters": parameters, "state": {"type": "SCHEDULED"}}
    return api.post(f"deployments/{deployment}/create_flow_run", json=body).json()["id"]


def final_state(api, run):
    def ended():
        state = api.get(f"flow_runs/{run}").json()["state"]
        return state if state["type"] in ("COMPLETED", "FAILED", "CRASHED", "CANCELLED") else None

    return wait_until(ended, pause=0.5)


def of_run(api, kind, run):
    return api.post(f"{kind}/filter", json={kind: {"flow_run_id": {"any_": [run]}}}).json()


def cancel(api, run):
    api.post(f"flow_runs/{run}/set_state", json={"state": {"type": "CANCELLING"}})


def test_a_deployed_study_completes_with_its_artifacts(stack, nnscale, tmp_path):
    process, api = stack
    assert len(api.post("deployments/filter").json()) == 5
    Path("spec.toml").write_text(STUDY.format(target=0.02))
    run = trigger(api, "simulate", store=str(tmp_path / "deployed.zarr"), spec=str(tmp_path / "spec.toml"))
    nnscale("simulate", "spec.toml", "--no-prefect", "-o", "plain.zarr")
    assert final_state(api, run)["type"] == "COMPLETED"
    assert_same_stores("plain.zarr", "deployed.zarr")
    artifacts = {artifact["key"]: artifact["data"] for artifact in of_run(api, "artifacts", run)}
    assert artifacts["progress"] == 100
    assert "exponent" in artifacts["power-law"]
    addresses = listeners(process)
    assert {address.ip for address in addresses} == {"127.0.0.1"}
    assert any(f":{address.port}/status" in artifacts["dask-dashboard"] for address in addresses)
    wait_until(lambda: len(of_run(api, "task_runs", run)) == 3, pause=0.5)


def test_a_deployed_curve_says_what_the_command_says_and_writes_the_report(stack, nnscale, tmp_path):
    _, api = stack
    points = np.random.default_rng(0).normal(size=(300, 2))
    frame = pd.DataFrame(points, columns=["u", "v"]).assign(y=np.where(points[:, 0] > points[:, 1], "a", "b"))
    frame.assign(y=frame.y.mask(frame.index < 120), **{"<b>id</b>": range(300)}).to_csv("t.csv", index=False)
    spec = {"table": str(tmp_path / "t.csv"), "target": "y", "target_error": 0.02}
    run = trigger(api, "curve", store=f"{tmp_path}/deployed.zarr\n", spec=spec)
    relative = trigger(api, "curve", store=str(tmp_path / "c.zarr"), spec=spec | {"table": "t.csv"})
    unnamed = trigger(api, "curve", store=str(tmp_path / "b.zarr"), spec={"table": spec["table"]})
    out = nnscale("curve", "t.csv", "--target", "y", "--target-error", "2%", "--json", "-o", "plain.zarr")[1]
    assert final_state(api, run)["type"] == "COMPLETED"
    assert_same_stores("plain.zarr", "deployed.zarr")
    answer = {artifact["key"]: artifact["data"] for artifact in of_run(api, "artifacts", run)}["answer"]
    assert all(sentence in answer for sentence in json.loads(out)["summary"])
    assert all(
        text in answer for text in ("120 unlabelled rows", r"\<b\>id", "the Keep field", "deployed.zarr.html")
    )
    assert "An error of 2.00%" in Path("deployed.zarr.html").read_text()
    assert "Use the Target field" in final_state(api, unnamed)["message"]
    assert "needs the absolute path" in final_state(api, relative)["message"]
    assert httpx.post(f"{api.base_url}deployments/filter", trust_env=False).status_code == 401


def test_a_cancelled_deployed_run_stops_and_frees_its_store(stack, tmp_path):
    _, api = stack
    (tmp_path / "spec.toml").write_text(STUDY.format(target=0.0002))
    store = Store(tmp_path / "a.zarr")
    cluster = {"cluster_class": "distributed.LocalCluster", "cluster_options": {"n_workers": 1}}
    run = trigger(api, "simulate", store=str(store), spec=str(tmp_path / "spec.toml"), cluster=cluster)
    wait_until(lambda: any(writer.report.get("fraction") for writer in store.writers()))
    cancel(api, run)
    assert final_state(api, run)["type"] == "CANCELLED"
    wait_until(lambda: not any(writer.is_alive for writer in store.writers()), 30)
    wait_until(
        lambda: any("same parameters resumes" in log["message"] for log in of_run(api, "logs", run)), 30, 0.5
    )


def test_cancelling_the_flow_run_of_a_command_stops_it(stack, tmp_path):
    _, api = stack
    (tmp_path / "long.toml").write_text(STUDY.format(target=0.0002))
    run = start(
        "simulate",
        "long.toml",
        "--workers",
        1,
        cwd=tmp_path,
        env=os.environ | PASSWORD | {"PREFECT_API_URL": str(api.base_url)},
    )
    wait_until(lambda: fraction_done(tmp_path / "long.zarr", run) > 0 or run.poll() is not None)
    (found,) = api.post("flow_runs/filter", json={"flow_runs": {"name": {"any_": ["long.zarr"]}}}).json()
    cancel(api, found["id"])
    assert_ends_with_advice(run)
    assert (run.returncode, final_state(api, found["id"])["type"]) == (130, "CANCELLED")


def test_a_command_outlives_its_prefect_server(nnscale):
    Path("spec.toml").write_text(STUDY.format(target=0.003))
    nnscale("simulate", "spec.toml", "--no-prefect", "-o", "plain.zarr")
    run = start("simulate", "spec.toml", "--workers", 1)
    wait_until(lambda: fraction_done("spec.zarr", run) > 0 or run.poll() is not None)
    (server,) = (
        child for child in psutil.Process(run.pid).children() if "temporary_server" in child.cmdline()[-1]
    )
    server.kill()
    out, err = finish(run, 90)
    assert "The Prefect server was lost" in err
    assert "error" not in err.lower()
    assert "exponent" in out
    assert_same_stores("plain.zarr", "spec.zarr")


def test_a_run_that_is_stopped_with_its_stack_does_not_stay_running(tmp_path):
    (tmp_path / "spec.toml").write_text(STUDY.format(target=0.0002))
    store = Store(tmp_path / "a.zarr")
    with brought_up(tmp_path) as (_, api):
        trigger(api, "simulate", store=str(store), spec=str(tmp_path / "spec.toml"))
        wait_until(lambda: any(writer.report.get("fraction") for writer in store.writers()))
    with sqlite3.connect(tmp_path / "prefect.db") as database:
        query = "SELECT type, message FROM flow_run_state ORDER BY timestamp DESC"
        state, message = database.execute(query).fetchone()
    assert state in ("CRASHED", "CANCELLED")
    assert "resumes it" in message
