"""Bring up a Prefect server, a worker and a Dask cluster on loopback, with the deployments registered.

Ctrl-C tears it all down. Given a command after --, it runs that against the server and then tears down.
"""

import argparse
import json
import os
import secrets
import shlex
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

import httpx
import psutil
from distributed import Client

from nnscale_dask.jobs.batch_options import keys_on_disk
from nnscale_dask.jobs.cluster import connect
from nnscale_dask.jobs.janitor import Janitor
from nnscale_dask.specs.cluster import DEFAULT_VARIABLE, ClusterSettings
from nnscale_flows.display import note  # Importing that package turns Prefect's telemetry off.
from nnscale_flows.signals import stop_as_on_ctrl_c

PREFECT = [sys.executable, "-m", "prefect", "--no-prompt"]
START_SECONDS = 180
POOL = "nnscale"
RESUME = "deploy/local.py was stopped. Finished work is saved: a run with the same parameters resumes it."


@contextmanager
def service(arguments: str, is_ready: Callable[[], bool], *more: str) -> Iterator[subprocess.Popen[bytes]]:
    """In a session of its own, so that Ctrl-C reaches only this script, which ends things in order."""
    with tempfile.TemporaryFile() as log:
        command = [*PREFECT, *arguments.split(), *more]
        process = subprocess.Popen(command, stdout=log, stderr=log, start_new_session=True)
        try:
            deadline = time.monotonic() + START_SECONDS
            while not is_ready():
                if process.poll() is not None or time.monotonic() > deadline:
                    log.seek(0)
                    sys.exit(f"prefect {arguments} failed:\n{log.read().decode()[-2000:]}")
                time.sleep(0.2)
            yield process
        finally:
            if process.poll() is None:
                family = [psutil.Process(process.pid), *psutil.Process(process.pid).children(recursive=True)]
                for member in family:
                    with suppress(psutil.NoSuchProcess):
                        member.terminate()
                for survivor in psutil.wait_procs(family, timeout=15)[1]:
                    with suppress(psutil.NoSuchProcess):
                        survivor.kill()


def is_listening(port: int) -> bool:
    with socket.socket() as probe:
        return not probe.connect_ex(("127.0.0.1", port))


def ask(path: str, method: str = "GET", **body: object) -> Any:
    """The server's answer, or None."""
    from prefect.client.base import PrefectHttpxSyncClient  # It asks a busy server again.

    user, _, password = os.environ["PREFECT_API_AUTH_STRING"].partition(":")
    url = f"{os.environ['PREFECT_API_URL']}/{path}"
    with suppress(httpx.HTTPError), PrefectHttpxSyncClient(auth=(user, password), trust_env=False) as server:
        return server.request(method, url, json=body or None).json()
    return None


def end_orphaned_runs() -> None:
    """Their worker is gone, so they would be shown as running for ever."""
    unfinished = {"state": {"type": {"any_": ["PENDING", "RUNNING", "CANCELLING"]}}}
    for run in (
        ask("flow_runs/filter", "POST", flow_runs=unfinished, work_pools={"name": {"any_": [POOL]}}) or ()
    ):
        ask(
            f"flow_runs/{run['id']}/set_state",
            "POST",
            state={"type": "CRASHED", "message": RESUME},
            force=True,
        )


def cluster_file(client: Client, folder: Path) -> Path:
    """How runs reach the cluster. Only this account can read the folder, and so the keys."""
    keys = keys_on_disk(client.security, folder)
    settings = {
        "scheduler": client.scheduler.address,
        "tls_ca_file": keys.tls_ca_file,
        "tls_cert": keys.tls_client_cert,
        "tls_key": keys.tls_client_key,
    }
    path = folder / "cluster.toml"
    path.write_text("".join(f"{key} = {json.dumps(value)}\n" for key, value in settings.items()))
    return path


def bring_up(stack: ExitStack, port: int, workers: int | None) -> list[subprocess.Popen[bytes]]:
    if is_listening(port):
        sys.exit(f"Port {port} is in use. Stop what listens there, or pass --port.")
    page = f"http://127.0.0.1:{port}"
    api = f"{page}/api"
    # By default, any web page in the user's browser could start runs.
    os.environ |= {"PREFECT_API_URL": api, "PREFECT_SERVER_API_CORS_ALLOWED_ORIGINS": page}
    password = os.environ.setdefault("PREFECT_API_AUTH_STRING", f"nnscale:{secrets.token_urlsafe(12)}")
    os.environ["PREFECT_SERVER_API_AUTH_STRING"] = password
    note("1/4 Starting the Dask cluster ...")
    client = stack.enter_context(connect(ClusterSettings(workers=workers)))
    cluster = cluster_file(client, stack.enter_context(Janitor()).private_folder())
    os.environ[DEFAULT_VARIABLE] = str(cluster)
    server = service(
        f"server start --host 127.0.0.1 --port {port}", lambda: is_listening(port) and ask("health")
    )
    worker = service(
        f"worker start --pool {POOL} --type process --install-policy never",
        lambda: ask(f"work_pools/{POOL}/workers/filter", "POST"),
    )
    note("2/4 Starting the Prefect server. Its first start builds a database ...")
    processes = [stack.enter_context(server)]
    end_orphaned_runs()
    stack.callback(end_orphaned_runs)
    note("3/4 Starting the Prefect worker ...")
    processes.append(stack.enter_context(worker))
    note("4/4 Registering the deployments ...")
    deploy = [
        *PREFECT,
        "deploy",
        "--all",
        "--prefect-file",
        str(Path(__file__).resolve().with_name("prefect.yaml")),
    ]
    registered = subprocess.run(deploy, capture_output=True, text=True)
    if registered.returncode:
        sys.exit(f"prefect deploy failed:\n{registered.stdout}{registered.stderr}")
    note("Ready. Paste the export line into another shell to start runs from it. Ctrl-C stops everything.")
    exports = [
        f"{name}={os.environ[name]}"
        for name in ("PREFECT_API_URL", "PREFECT_API_AUTH_STRING", DEFAULT_VARIABLE)
    ]
    print(f"Prefect UI: {page}/deployments  Password: {password}")
    print(f"Dask dashboard: {client.dashboard_link}")
    print(shlex.join(["export", *exports]), flush=True)
    return processes


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--port", type=int, default=4200, help="of the Prefect server")
    parser.add_argument("--workers", type=int, help="Dask worker processes; by default one per core")
    parser.add_argument("command", nargs="*")
    options = parser.parse_args()
    stop_as_on_ctrl_c()
    with suppress(KeyboardInterrupt), ExitStack() as stack:
        processes = bring_up(stack, options.port, options.workers)
        if options.command:
            return subprocess.run(options.command).returncode
        while all(process.poll() is None for process in processes):
            time.sleep(0.5)
        sys.exit("The Prefect server or its worker has ended. Start this script again.")
    return 130 if options.command else 0


if __name__ == "__main__":
    sys.exit(main())
