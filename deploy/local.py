"""Bring up a Prefect server, a worker and a Dask cluster on loopback, with the deployments registered.

Ctrl-C tears it all down. Given a command after --, it runs that against the server and then tears down.
"""

import argparse
import os
import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import httpx
import psutil

import nnscale_flows  # noqa: F401  (It turns Prefect's telemetry off.)
from nnscale_dask.jobs.cluster import DEFAULT_VARIABLE, ClusterSettings, connect

PREFECT = [sys.executable, "-m", "prefect", "--no-prompt"]
START_SECONDS = 180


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
                os.killpg(process.pid, signal.SIGTERM)
                for survivor in psutil.wait_procs(family, timeout=15)[1]:
                    with suppress(psutil.NoSuchProcess):
                        survivor.kill()


def answers(url: str, method: str = "GET") -> bool:
    with suppress(httpx.HTTPError):
        response = httpx.request(method, url, trust_env=False)
        return response.is_success and bool(response.json())
    return False


def bring_up(stack: ExitStack, port: int, workers: int | None) -> list[subprocess.Popen[bytes]]:
    with socket.socket() as probe:
        if not probe.connect_ex(("127.0.0.1", port)):
            sys.exit(f"Port {port} is in use. Stop what listens there, or pass --port.")
    page = f"http://127.0.0.1:{port}"
    api = f"{page}/api"
    # By default, any web page in the user's browser could start runs.
    os.environ |= {"PREFECT_API_URL": api, "PREFECT_SERVER_API_CORS_ALLOWED_ORIGINS": page}
    client = stack.enter_context(connect(ClusterSettings(workers=workers)))
    os.environ[DEFAULT_VARIABLE] = client.scheduler.address
    server = service(f"server start --host 127.0.0.1 --port {port}", lambda: answers(f"{api}/health"))
    worker = service(
        "worker start --pool nnscale --type process --install-policy never",
        lambda: answers(f"{api}/work_pools/nnscale/workers/filter", "POST"),
    )
    processes = [stack.enter_context(server), stack.enter_context(worker)]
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
    print(f"Prefect UI: {page}/deployments\nDask dashboard: {client.dashboard_link}")
    print(f"export PREFECT_API_URL={api} {DEFAULT_VARIABLE}={client.scheduler.address}", flush=True)
    return processes


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--port", type=int, default=4200, help="of the Prefect server")
    parser.add_argument("--workers", type=int, help="Dask worker processes; by default one per core")
    parser.add_argument("command", nargs="*")
    options = parser.parse_args()
    for ending in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(ending, signal.default_int_handler)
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
