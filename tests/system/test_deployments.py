"""Through a real Prefect server, worker and Dask cluster, as deploy/local.py brings them up."""

import json
import os
import re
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
import xarray as xr
from batch_system import (
    assert_nothing_is_left,
    cancel_one_job_and_time_out_the_next,
    holding_cluster,
    needs_slurm,
)
from commands import assert_same_stores, finish, free_port, is_gone, listeners, start, wait_until
from faults import STUDY, assert_ends_with_advice, fraction_done
from oracles import brute_neighbors
from prefect import get_client
from prefect.client.base import PrefectHttpxSyncClient
from prefect.settings import PREFECT_API_AUTH_STRING, PREFECT_API_URL, temporary_settings

import nnscale_dask as nn
from nnscale_dask.api.study_job import study_job
from nnscale_dask.io.store.zarr_store import Store
from nnscale_dask.paths import UnreachableError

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
        page, _, exports = (process.stdout.readline() for _ in range(3))
        assert page.endswith("Password: tester:secret\n")
        assert exports.startswith("export PREFECT_API_URL")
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


def talking_to(api):
    return temporary_settings({PREFECT_API_URL: str(api.base_url), PREFECT_API_AUTH_STRING: "tester:secret"})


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
    link = re.search(r"http://127.0.0.1:(\d+)/\w+/status", artifacts["dask-dashboard"])
    assert int(link[1]) in {address.port for address in addresses}
    assert httpx.get(link[0], trust_env=False, timeout=60).is_success
    assert Path("deployed.zarr.html").is_file()
    with talking_to(api), get_client(sync_client=True) as caller:
        assert caller.read_flow_run(run).state.result() == str(tmp_path / "deployed.zarr")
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
    shown = re.sub(r"\\(.)", r"\1", answer)  # Without Markdown's escapes.
    for sentence in json.loads(out)["summary"]:
        assert sentence.replace("--keep", "the Keep field") in shown
    assert all(
        text in answer for text in ("120 unlabelled rows", r"\<b\>id", "the Keep field", "deployed.zarr.html")
    )
    assert "The target, an error of 2.00%" in Path("deployed.zarr.html").read_text()
    assert "Use the Target field" in final_state(api, unnamed)["message"]
    assert "needs the absolute path" in final_state(api, relative)["message"]
    assert httpx.post(f"{api.base_url}deployments/filter", trust_env=False).status_code == 401


@needs_slurm
def test_a_deployed_curve_on_slurm_survives_a_cancelled_job_and_a_wall_time(stack, nnscale, tmp_path):
    _, api = stack
    points = np.random.default_rng(0).normal(size=(2000, 3))
    pd.DataFrame(points).add_prefix("x").assign(y=points[:, 0] > points[:, 1] ** 2).to_csv(
        "t.csv", index=False
    )
    spec, store = {"table": str(tmp_path / "t.csv"), "target": "y"}, str(tmp_path / "batch.zarr")
    run = trigger(api, "curve", store=store, spec=spec, cluster=holding_cluster(tmp_path) | {"retries": 0})
    assert nnscale("curve", "t.csv", "--target", "y", "-o", "plain.zarr")[0] == 0
    cancel_one_job_and_time_out_the_next(tmp_path, "batch.zarr")
    assert final_state(api, run)["type"] == "COMPLETED"
    assert_same_stores("plain.zarr", store)
    assert len(list(Path("batch.zarr.logs").iterdir())) == 3
    assert_nothing_is_left(tmp_path, "batch.zarr")


def test_the_manuals_flow_gives_what_the_function_gives(stack, tmp_path):
    from sklearn.naive_bayes import GaussianNB

    _, api = stack
    manual = (Path(__file__).parents[2] / "docs/clusters.md").read_text()
    (tmp_path / "mine.py").write_text(re.search(r"```python\n(.*?)```", manual, re.DOTALL)[1])
    server = PASSWORD | {"PREFECT_API_URL": str(api.base_url)}
    ran = subprocess.run(
        [sys.executable, "mine.py"],
        cwd=tmp_path,
        env=os.environ | server,
        capture_output=True,
        text=True,
        timeout=400,
    )
    assert ran.returncode == 0, ran.stderr
    assert len(set(re.findall(r"Dask dashboard: (\S+)", ran.stderr))) == 1
    for mu, errors in zip((0.5, 1.0), json.loads(ran.stdout), strict=True):
        rules = {"1-NN": "1-NN", "bayes": GaussianNB()}
        expected = nn.simulate(nn.problems.GaussianPair(mu=mu), 2, [30, 100], rules, n_trials=40)
        xr.testing.assert_identical(expected, Store(tmp_path / f"mu-{mu}.zarr").load())
        assert errors == expected.error.values[:, 0, 1].tolist()
        assert (tmp_path / f"mu-{mu}.zarr.html").is_file()


@pytest.fixture
def in_my_flow(stack, tmp_path, monkeypatch):
    """This process talks to the server, and has a Dask client of its own."""
    from distributed import Client

    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("NNSCALE_CLUSTER", "no-such-file.toml")  # The active client comes first.
    on_loopback = {"host": "127.0.0.1", "protocol": "tcp://", "dashboard_address": "127.0.0.1:0"}
    with talking_to(stack[1]), Client(processes=False, n_workers=1, **on_loopback) as client:
        yield client


def test_flows_take_frames_estimators_and_paths_and_use_the_active_client(in_my_flow):
    from sklearn.naive_bayes import GaussianNB

    from nnscale_flows.curve import curve
    from nnscale_flows.queries import neighbors

    points = np.random.default_rng(0).normal(size=(200, 2))
    frame = pd.DataFrame(points, columns=["u", "v"]).assign(y=points[:, 0] > points[:, 1])
    np.save("r.npy", points)
    store = curve(Path("c.zarr"), {"table": frame, "target": "y", "rules": GaussianNB()})
    assert (store, Path("c.zarr.html").is_file()) == (str(Path("c.zarr").resolve()), True)
    assert in_my_flow.cluster.scheduler.n_tasks > 0
    xr.testing.assert_equal(Store(store).load().error, nn.assess(frame, "y", rules=GaussianNB()).error)
    found = Store(neighbors(Path("n.zarr"), {"reference": Path("r.npy"), "n_neighbors": 2})).load()
    np.testing.assert_array_equal(found.row, brute_neighbors(points, None, 2)[1])


def test_a_flow_resumes_after_a_fault_and_does_not_repeat_bad_input(in_my_flow, monkeypatch):
    from nnscale_dask.io.store.ledger import Ledger
    from nnscale_flows import study

    Path("spec.toml").write_text(STUDY.format(target=0.02))
    hurried, save, lock, calls = {"retry_seconds": 0}, Ledger.save, Store.lock, []

    def save_then_fail(ledger):
        had_news = bool(ledger._unsaved)
        save(ledger)
        if had_news and calls == ["open"]:
            raise OSError(5, "Input/output error")

    def still_down_once(store, resources):
        calls.append("open")
        if len(calls) == 2:
            raise UnreachableError("Cannot write it.")
        return lock(store, resources)

    with monkeypatch.context() as patch:
        patch.setattr(Ledger, "save", save_then_fail)
        patch.setattr(Store, "lock", still_down_once)
        study.simulate("faulty.zarr", Path("spec.toml"), hurried)
        assert len(calls) == 3
        calls.clear()
        with pytest.raises(OSError, match="Input/output"):
            study.simulate("unretried.zarr", Path("spec.toml"), {"retries": 0})
    assert_same_stores(study.simulate("plain.zarr", "spec.toml"), "faulty.zarr")

    calls.clear()
    monkeypatch.setattr(study, "study_job", lambda spec: calls.append(spec) or study_job(spec))
    with pytest.raises(ValueError, match="Unknown key 'sizes'"):
        study.simulate("bad.zarr", {"sizes": [1]}, hurried)
    assert len(calls) == 1


def test_a_form_shows_each_flows_settings():
    from nnscale_flows.curve import curve
    from nnscale_flows.queries import predict
    from nnscale_flows.study import simulate

    for flow, spec in {simulate: "StudySpec", curve: "FileCurveSpec", predict: "PredictSpec"}.items():
        form = flow.parameters.model_dump_for_openapi()
        assert form["properties"]["store"]["type"] == "string"
        assert f"#/definitions/{spec}" in json.dumps(form["properties"]["spec"])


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
