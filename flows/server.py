"""Reaching Prefect from the command: the user's server if one is configured, else a temporary one."""

import atexit
import logging
import os
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any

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


def run_flow(job: Job, flow: Callable[[], Any]) -> bool:
    """Have the flow finish this open job. False if the server was lost, and with it perhaps the last stages."""
    # Logs still reach the server; the console is left to progress and results.
    os.environ.setdefault("PREFECT_LOGGING_HANDLERS_CONSOLE_LEVEL", "CRITICAL")
    os.environ.setdefault("PREFECT_CLIENT_MAX_RETRIES", "1")  # Five would wait a minute for each request.
    import httpx
    from prefect.exceptions import CancelledRun

    from .tasks import open_job

    # Without a server, each event and log line would print its own failure.
    logging.getLogger("prefect._internal").setLevel(logging.CRITICAL)
    logging.raiseExceptions = False
    token = open_job.set(job)
    try:
        with _prefect_api(job.warm_up):
            flow()
    except CancelledRun:
        raise KeyboardInterrupt from None
    except httpx.HTTPError as fault:
        cause: BaseException | None = fault
        while cause := cause and cause.__context__:
            if isinstance(cause, KeyboardInterrupt):  # Prefect failed while reporting it.
                raise cause from None
        return False
    finally:
        open_job.reset(token)
    return True
