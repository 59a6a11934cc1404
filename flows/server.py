"""Reaching Prefect from the command: the user's server if one is configured, else a temporary one."""

import atexit
import logging
import os
import pkgutil
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any

import xarray as xr

from nnscale_dask.jobs.cluster import ClusterSettings
from nnscale_dask.jobs.job import Job

from .display import note

# Its input closes when this process ends, even by kill -9, which would otherwise orphan the server.
_REAPER = "import os, sys; sys.stdin.read() or os.kill(int(sys.argv[1]), 15)"


def _start_temporary_server(while_waiting: Callable[[], Any]) -> str:
    """Prefect stops it at exit, once the last logs are sent."""
    from prefect.server.api.server import SubprocessASGIServer

    server = SubprocessASGIServer()

    def start() -> None:
        # The server inherits this mask. If Ctrl-C reached it, the flow would wait minutes to report its end.
        if hasattr(signal, "pthread_sigmask"):
            signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})
        server.start()

    with ThreadPoolExecutor(1) as pool:
        started = pool.submit(start)
        while not (server.server_process or started.done()):
            time.sleep(0.01)
        if server.server_process:
            command = [sys.executable, "-S", "-c", _REAPER, str(server.server_process.pid)]
            reaper = subprocess.Popen(command, stdin=subprocess.PIPE, start_new_session=True)
            atexit.register(reaper.communicate, b"a normal exit")
            while_waiting()
        started.result()
    return server.api_url


@contextmanager
def _prefect_api(while_waiting: Callable[[], Any]) -> Iterator[None]:
    """`while_waiting` uses the seconds that a temporary server takes to start."""
    from prefect import get_client
    from prefect.settings import PREFECT_API_URL, temporary_settings

    if PREFECT_API_URL.value():
        with get_client(sync_client=True) as client:
            if client.api_healthcheck():
                raise ValueError(
                    "The configured Prefect server does not answer. Start it, or pass --no-prefect."
                )
        yield
        return
    note("Starting a temporary Prefect server (--no-prefect skips it) ...")
    with temporary_settings({PREFECT_API_URL: _start_temporary_server(while_waiting)}):
        yield


def run_flow(name: str, job: Job, spec: Any, cluster: ClusterSettings) -> xr.Dataset | None:
    """Have the flow named module:function finish this open job. None if the server was lost before it began."""
    # Logs still reach the server; the console is left to progress and results.
    os.environ.setdefault("PREFECT_LOGGING_HANDLERS_CONSOLE_LEVEL", "CRITICAL")
    os.environ.setdefault("PREFECT_INTERNAL_LOGGING_LEVEL", "CRITICAL")
    os.environ.setdefault("PREFECT_CLIENT_MAX_RETRIES", "1")  # Five would wait a minute for each request.
    import httpx
    from prefect.exceptions import CancelledRun, TerminationSignal

    from .tasks import Handover, handover

    # Without a server, each log line would print its own failure.
    logging.raiseExceptions = False
    given = Handover(job)
    token = handover.set(given)
    try:
        with _prefect_api(job.warm_up):
            pkgutil.resolve_name(f"{__package__}.{name}")(str(job.store), spec, cluster)
    except (httpx.HTTPError, CancelledRun, TerminationSignal) as error:
        fault = given.fault or error
        if isinstance(fault, CancelledRun | TerminationSignal):
            raise KeyboardInterrupt from None
        if given.fault:
            raise given.fault from None
        note(
            "The Prefect server was lost, so its record of this run is incomplete. The result does not depend on it."
        )
    finally:
        handover.reset(token)
    return given.result
